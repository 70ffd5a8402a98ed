//! Agents, planners and patterns, with a model that costs nothing.

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::nodes::patterns::ModelCall;
use throughline::nodes::{
    Agent, Chat, Effect, JsonSchema, Message, Model, Reply, Request, Response, Team, Tool, ToolCall, Toolbox,
    invoke_tool, schemars,
};
use throughline::prelude::*;

use crate::runner::{Runner, Store};
use crate::suite::Suite;

/// Unlike a `ScriptedModel`, it keeps no copy of its requests.
pub(crate) struct Script<F: Fn(&Request) -> Reply>(pub(crate) F);

#[async_trait::async_trait]
impl<F: Fn(&Request) -> Reply + Send + Sync + 'static> Model for Script<F> {
    async fn complete(&self, request: &Request) -> Result<Response> {
        Ok(self.0(request).into())
    }
}

/// Repeats a text ten times.
#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// What to repeat.
    text: String,
}

pub(crate) fn echo(name: &str) -> Tool {
    Tool::new(name, Effect::Read, async |echo: Echo| Ok(echo.text.repeat(10)))
}

/// An agent that makes `rounds` replies of `calls` calls each, and then answers. `call` names its tool.
fn agent(tools: usize, rounds: usize, calls: usize, call: fn(&str, serde_json::Value) -> ToolCall) -> Result<Agent> {
    let model = Script(move |request| {
        // The round is in the last call's arguments, since the start of a long turn is trimmed.
        let turn = request.messages.iter().rev().take_while(|message| message.as_user().is_none());
        let last = turn.filter_map(Message::as_reply).find_map(|reply| reply.tool_calls().next());
        let round = last.and_then(|call| call.id.split_once('-')?.0.parse::<usize>().ok()).map_or(0, |it| it + 1);
        if round == rounds || request.tools.is_empty() {
            return Reply::text("ready");
        }
        let ids = (0..calls).map(|index| format!("{round}-{index}"));
        Reply::calls(ids.map(|id| call("echo_0", json!({ "text": format!("{id:20}") })).with_id(id)))
    });
    let tools = Toolbox::new((0..tools).map(|number| echo(&format!("echo_{number}"))))?;
    Ok(Agent::new(model, tools).budget(Budget::new().model_calls(10_000).tool_calls(10_000)))
}

fn turn(suite: &mut Suite, name: String, graph: impl Fn() -> Result<StateGraph<Chat>>, messages: usize) {
    for store in Store::IN_MEMORY {
        let prepare = async || Runner::new(graph()?, store).await;
        suite.case(format!("agents/{name}/{store}"), prepare, async |runner| {
            let (took, chat) = runner.invoke(Chat::say("Go")).await?;
            assert_eq!((chat.stopped(), chat.messages.len()), (None, messages));
            Ok(took)
        });
    }
}

pub(crate) fn add(suite: &mut Suite) {
    let direct = |tool: &str, args| ToolCall::new(tool, args);
    let react = |tools, rounds, calls| Ok(agent(tools, rounds, calls, direct)?.react("agent"));
    for rounds in [20, 500] {
        turn(suite, format!("rounds/{rounds}"), || react(1, rounds, 1), 2 * rounds + 2);
    }
    turn(suite, "tools/500".into(), || react(500, 20, 1), 42);
    for calls in [10, 200] {
        turn(suite, format!("calls/{calls}"), || react(1, 1, calls), calls + 3);
        let planner = || Ok(agent(500, 1, calls, invoke_tool)?.graph("planner"));
        turn(suite, format!("plan/{calls}"), planner, calls + 3);
    }
    for replies in [10, 1_000] {
        let team = || {
            let member = agent(0, 0, 0, direct)?;
            let team = Team::round_robin(replies).member("a", "speaks", member.clone()).member("b", "speaks", member);
            Ok(team.graph("team"))
        };
        turn(suite, format!("team/{replies}"), team, replies + 1);
    }
    model_call(suite);
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Post {
    topic: String,
    sources: Vec<String>,
    title: String,
}

/// The prompt reads one small field of the state.
fn model_call(suite: &mut Suite) {
    for (size, sources) in [("1KB", 1), ("10MB", 10_000)] {
        let prepare = async || {
            let call = ModelCall::text(Script(|request| Reply::text(request.last_user_text())), "On {{ topic }}")?;
            let graph = StateGraph::new("post").add_node("title", call.node(|title| Post::update().title(title)));
            Runner::<Post>::new(graph.add_edge(START, "title"), Store::None).await
        };
        suite.case(format!("agents/model_call/{size}"), prepare, async |runner| {
            let post = Post { topic: "tides".into(), sources: vec!["s".repeat(1_000); sources], ..Post::default() };
            let (took, post) = runner.invoke(post).await?;
            assert_eq!(post.title, "On tides");
            Ok(took)
        });
    }
}
