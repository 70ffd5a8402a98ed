//! Every pattern, on a model and tools that can be made to hang at any call. The root crate's crash tests use it too.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline_nodes::patterns::*;
use throughline_nodes::*;

/// Each pattern, and how many model and tool calls it makes.
pub(crate) const PATTERNS: [(&str, usize); 13] = [
    ("chain", 4),
    ("router", 3),
    ("sections", 4),
    ("voting", 3),
    ("orchestrator", 4),
    ("evaluator_optimizer", 5),
    ("agent", 5),
    ("plan_and_execute", 13),
    ("subagent", 7),
    ("handoff", 6),
    ("round_robin", 9),
    ("random", 9),
    ("chosen_by", 12),
];

/// Notes `done CALL` for each call before the cut, and `cut CALL` for that one. It and all later calls hang.
pub(crate) struct Probe {
    calls: AtomicUsize,
    cut: usize,
    note: Box<dyn Fn(String) + Send + Sync>,
}

impl Probe {
    pub(crate) fn new(cut: Option<usize>, note: impl Fn(String) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { calls: AtomicUsize::new(0), cut: cut.unwrap_or(usize::MAX), note: Box::new(note) })
    }

    async fn call(&self, call: String) {
        let number = self.calls.fetch_add(1, Ordering::SeqCst);
        if number < self.cut {
            return (self.note)(format!("done {call}"));
        }
        if number == self.cut {
            (self.note)(format!("cut {call}"));
        }
        std::future::pending().await
    }

    fn model(self: &Arc<Self>, rule: fn(&Request) -> Reply) -> Arc<dyn Model> {
        let probe = self.clone();
        Arc::new(ScriptedModel::from_fn(rule).around(async move |request, next| {
            probe.call(format!("model {}", json!([request.system, request.messages]))).await;
            next.complete(&request).await
        }))
    }

    fn tool(self: &Arc<Self>, name: &str, effect: Effect) -> Tool {
        let probe = self.clone();
        Tool::new(name, effect, move |Nothing {}, call: Invocation| {
            let probe = probe.clone();
            async move {
                probe.call(format!("tool {}", call.key())).await;
                Ok("ok")
            }
        })
    }

    /// An agent that reads, then destroys once it may, and then answers.
    fn worker(self: &Arc<Self>) -> Result<Agent> {
        let model = self.model(|request| match results(request) {
            0 => Reply::calls([call("read"), call("ask_user")]),
            2 => Reply::calls([call("destroy")]),
            _ => Reply::text("worked"),
        });
        let tools = [self.tool("read", Effect::Read), self.tool("destroy", Effect::Destructive), Tool::ask_user()];
        Ok(Agent::new(model, Toolbox::new(tools)?))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Sheet {
    items: Vec<String>,
    #[state(append)]
    written: Vec<String>,
}

fn call(tool: &str) -> ToolCall {
    ToolCall::new(tool, if tool == "ask_user" { json!({ "question": "Which?" }) } else { json!({}) })
}

fn results(request: &Request) -> usize {
    request.messages.iter().filter_map(Message::as_tool_result).count()
}

/// Echoes its prompt. Asked for a list, it gives one that is too long, and then a right one.
fn echo(request: &Request) -> Reply {
    match (&request.schema, request.messages.len()) {
        (None, turn) => Reply::text(format!("{} {turn}", request.last_user_text())),
        (_, 1) if request.system.contains("1 to 1") => Reply::json(json!({ "value": ["a", "b"] })),
        (_, 1) => Reply::json(json!({ "value": ["a", "b", "c"] })),
        _ => Reply::json(json!({ "value": ["b"] })),
    }
}

fn workflow(pattern: &str, probe: &Arc<Probe>) -> Result<StateGraph<Sheet>> {
    let (model, graph) = (probe.model(echo), StateGraph::<Sheet>::new(pattern));
    let keep = |text: String| Sheet::update().push_written(text);
    let text = |template| ModelCall::<Sheet, _>::text(model.clone(), template);
    let list = |most| ModelCall::list(model.clone(), "list", most).map(|it| it.node(|it| Sheet::update().items(it)));
    let work = ModelCall::text(model.clone(), "do {{ input }}")?.worker(move |_: String, text| keep(text));
    Ok(match pattern {
        "chain" => {
            let second = |_: &Sheet, text: &String| if text.ends_with('1') { Err("again".into()) } else { Ok(()) };
            let graph = graph.add_node("a", list(1)?).add_node("b", text("{{ items }}")?.check(second).node(keep));
            graph.add_sequence([START, "a", "b"])
        }
        "router" => graph
            .add_node("choose", list(1)?)
            .add_node("a", text("a")?.node(keep))
            .add_node("b", text("b")?.node(keep))
            .add_edge(START, "choose")
            .add_conditional_edges("choose", ["a", "b"], |sheet| sheet.items[0].clone()),
        "sections" => graph
            .add_worker("work", work)
            .add_node("sum", text("{{ written }}")?.node(keep))
            .fan_out(START, "work", |_| ["x", "y", "z"].map(String::from))
            .add_edge("work", "sum"),
        "voting" => {
            let vote = Vote::new([text("no")?, text("yes")?, text("yes")?.instructions("Think.")]);
            graph.add_node("vote", vote.node(move |tally| keep(json!(tally).to_string()))).add_edge(START, "vote")
        }
        "orchestrator" => graph
            .add_node("divide", list(3)?)
            .add_worker("work", work)
            .add_edge(START, "divide")
            .fan_out("divide", "work", |sheet| sheet.items.clone()),
        "evaluator_optimizer" => {
            let judge = probe.model(|request| {
                let passed = request.last_user_text().contains("draft 5");
                Reply::json(json!({ "feedback": "more", "score": 5, "passed": passed }))
            });
            let refine = Refine::new(ModelCall::text(model.clone(), "{{ input }}")?)
                .check(|_, draft| if draft.ends_with('1') { Err("again".into()) } else { Ok(()) })
                .judge(judge, "good");
            let leave = move |refined: Refinement<String, String>| keep(refined.result().unwrap());
            let refine = refine.graph("refine").compile()?;
            graph.add_subgraph("write", refine, |_| Refinement::of("draft".to_owned()), leave).add_edge(START, "write")
        }
        _ => return Err("no such pattern".into()),
    })
}

fn team(team: Team, probe: &Arc<Probe>) -> Result<StateGraph<Chat>> {
    let model = probe.model(|request| match request.messages.last().and_then(Message::as_tool_result) {
        None => Reply::calls([call("read")]),
        Some(_) => Reply::text("said"),
    });
    let agent = Agent::new(model, Toolbox::new([probe.tool("read", Effect::Read)])?);
    Ok(["a", "b", "c"].iter().fold(team, |team, name| team.member(name, "talks", agent.clone())).graph("team"))
}

/// Builds the pattern's graph afresh, and takes the thread from wherever it stands to its final state.
pub(crate) async fn run(pattern: &str, probe: Arc<Probe>, storage: Storage, id: &str) -> Result<Value> {
    let chat = async |graph: StateGraph<Chat>| finish(graph, Chat::say("go"), storage.clone(), id).await;
    match pattern {
        "agent" => chat(probe.worker()?.react("agent")).await,
        "subagent" => {
            let model = probe.model(|request| match results(request) {
                0 => Reply::call("helper", json!({ "task": "help" })),
                _ => Reply::text("helped"),
            });
            chat(Agent::new(model, Toolbox::new([probe.worker()?.as_tool("helper", "Helps.")])?).react("boss")).await
        }
        "handoff" => {
            let first = Agent::new(probe.model(|_| Reply::calls([call("transfer_to_b")])), Toolbox::default());
            chat(Team::handoff().member("a", "greets", first).member("b", "works", probe.worker()?).graph("desk")).await
        }
        "round_robin" => chat(team(Team::round_robin(3), &probe)?).await,
        // Who speaks differs from run to run. The ledger shows that the one who was cut off carries on.
        "random" => Ok(json!(chat(team(Team::random(3), &probe)?).await?["messages"].as_array().map(Vec::len))),
        "chosen_by" => {
            let chair =
                probe.model(|request| Reply::json(json!({ "value": (["c", "a"][request.messages.len() % 2]) })));
            chat(team(Team::chosen_by(chair, 3), &probe)?).await
        }
        "plan_and_execute" => {
            let planner = probe.model(|request| {
                Reply::json(match request.last_user_text().matches("worked").count() {
                    0 => json!({ "status": "continue", "steps": ["one", "two"] }),
                    1 => json!({ "status": "continue", "steps": ["three"] }),
                    _ => json!({ "status": "done", "answer": "reached" }),
                })
            });
            finish(PlanAndExecute::new(planner, probe.worker()?).graph("mission"), Mission::of("go"), storage, id).await
        }
        _ => finish(workflow(pattern, &probe)?, Sheet::update(), storage, id).await,
    }
}

async fn finish<S: State>(
    graph: StateGraph<S>,
    input: impl Into<throughline::Input<S>>,
    storage: Storage,
    id: &str,
) -> Result<Value> {
    let thread = graph.compile()?.with_checkpointer(storage).thread(id);
    while thread.status().await.is_ok_and(|status| status == Status::Running) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let mut call = if thread.status().await.is_ok() { thread.recover() } else { thread.invoke(input) };
    for _ in 0..20 {
        call = match call.await? {
            Outcome::Done(state) => return Ok(serde_json::to_value(state)?),
            Outcome::Paused(pause) => thread.resume(match (pause.doubts(), pause.questions()) {
                ([doubt, ..], _) => Decision::did_not_happen(&doubt.id),
                (_, [question, ..]) => Decision::answer(&question.id, "this"),
                _ => Decision::approve(pause.id()),
            }),
            _ => thread.recover(),
        };
    }
    Err("the run does not end".into())
}

/// Whether the cut has been reached, and the model calls that finished beside it are stored.
pub(crate) async fn is_cut(ledger: &[String], storage: &Storage, id: &str) -> bool {
    let finished = ledger.iter().filter(|line| line.starts_with("done model")).count() as u64;
    ledger.iter().any(|line| line.starts_with("cut"))
        && storage.thread(id).usage().await.is_ok_and(|usage| usage.thread.model_calls >= finished)
}

/// Checks that each of the pattern's calls finished once, and that the one which was cut was among them.
pub(crate) fn assert_no_repeat(ledger: &[String], calls: usize, case: &str) {
    let done: Vec<_> = ledger.iter().filter_map(|line| line.strip_prefix("done ")).collect();
    let distinct: std::collections::BTreeSet<_> = done.iter().collect();
    assert_eq!((done.len(), distinct.len()), (calls, calls), "{case}: {ledger:#?}");
    for cut in ledger.iter().filter_map(|line| line.strip_prefix("cut ")) {
        assert!(done.contains(&cut), "{case}: the call that was cut was not made again as it stood: {ledger:#?}");
    }
}
