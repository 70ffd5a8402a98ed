//! A planner made of rules, for when there is no model: a grammar of verb, object, filter and time over the tools.
//!
//! A message is split into clauses ([`sentence`]), and each becomes an [`Intent`](intent::Intent) ([`grammar`]).
//! [`pursue`] turns intents into tool calls, round by round, and [`reply`] words the results. Like any model it keeps
//! nothing between calls: all it knows is in the conversation ([`transcript`]).

mod due;
mod filter;
mod follow_up;
mod grammar;
mod intent;
mod lexicon;
mod lookup;
mod pursue;
mod reply;
mod sentence;
mod transcript;

use async_trait::async_trait;
use throughline::Result;
use throughline::nodes::{Model, Part, Reply, Report, Request, Response};

use self::follow_up::Recall;
use self::pursue::{Next, pursue};
use self::transcript::{AUTHOR, Memory, Transcript};
use crate::time::Clock;

/// The rule-based planner.
#[derive(Clone, Debug)]
pub struct Rules {
    clock: Clock,
}

impl Rules {
    /// A planner that reads times by this clock.
    pub fn new(clock: Clock) -> Self {
        Self { clock }
    }

    fn plan(&self, request: &Request) -> Result<Reply> {
        let mut turns = Transcript::latest_first(&request.messages);
        let turn = turns.next().ok_or("there is no message to plan for")?;
        // The message is read once: by the next round, "in an hour" could mean another minute.
        let (memory, mut parts) = match turn.memory() {
            Some(memory) => (memory, Vec::new()),
            None => {
                let now = self.clock.now();
                let recall = turns.next().map(|turn| Recall::of(&turn, &self.clock)).unwrap_or_default();
                let memory = match follow_up::understand(turn.said, &now, &recall) {
                    Ok(intents) => Memory { now: now.timestamp(), intents },
                    Err(remark) => {
                        return Ok(Reply::new([Part::Text(remark)].into_iter().chain(recall.still_open(&now))));
                    }
                };
                let part = memory.to_part();
                (memory, vec![part])
            }
        };
        match pursue(&memory, &turn, &self.clock).next {
            Next::Call(calls) => parts.extend(calls.into_iter().map(Part::ToolCall)),
            Next::Ask { text, .. } | Next::Say(text) => parts.push(Part::Text(text)),
            Next::Ready => {}
        }
        Ok(Reply::new(parts))
    }
}

#[async_trait]
impl Model for Rules {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let reply = match Report::in_request(request) {
            Some(report) => Reply::text(reply::from_report(&report)),
            // Only a summary is asked for without tools, and rules cannot tell what matters.
            None if request.tools.is_empty() => Reply::text("The user asked about their calendar, tasks or mail."),
            None => self.plan(request)?,
        };
        Ok(reply.by(AUTHOR).into())
    }

    fn name(&self) -> &str {
        AUTHOR
    }

    fn has_price(&self) -> bool {
        true
    }
}
