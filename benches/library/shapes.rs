//! The shapes of LangGraph's own benchmarks. `../langgraph_shapes.py` has the same graphs, inputs and checks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::nodes::{Agent, Chat, Context, Reply, Toolbox};
use throughline::prelude::*;

use crate::agents::{Script, echo};
use crate::runner::{Runner, Store};
use crate::suite::Suite;

const NODES: usize = 1_000;
const SUBJECTS: usize = 100;
const POLISHES: usize = 10;
const CALLS: usize = 100;
const ROUNDS: usize = 300;

pub(crate) fn add(suite: &mut Suite) {
    shape(suite, "chain", chain, Jokes::update, |jokes| jokes.jokes.is_empty());

    let subjects = || Jokes::update().subjects(vec!["s".repeat(1_000); SUBJECTS]);
    shape(suite, "subgraphs", subgraphs, subjects, |jokes| {
        jokes.jokes.len() == SUBJECTS && jokes.jokes.iter().all(|joke| is_polished(joke))
    });

    shape(suite, "agent", agent, || Chat::say("Go"), |chat| chat.messages.len() == 2 * CALLS + 2);

    let message = || Desk::update().push_messages(document());
    shape(suite, "wide", wide, message, |desk| desk.messages.len() == ROUNDS + 1 && desk.drafts.len() == ROUNDS);
}

fn shape<S: State>(
    suite: &mut Suite,
    name: &str,
    graph: fn() -> Result<StateGraph<S>>,
    input: fn() -> S::Update,
    is_right: fn(&S) -> bool,
) {
    for (store, call) in Store::all().flat_map(|store| [(store, "invoke"), (store, "stream")]) {
        let prepare = async || Runner::new(graph()?, store).await;
        suite.case(format!("shapes/{name}/{store}/{call}"), prepare, async |runner| {
            let (took, state) =
                if call == "invoke" { runner.invoke(input()).await? } else { runner.stream(input()).await? };
            assert!(is_right(&state));
            Ok(took)
        });
    }
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Jokes {
    subjects: Vec<String>,
    #[state(append)]
    jokes: Vec<String>,
}

/// Its nodes do nothing.
fn chain() -> Result<StateGraph<Jokes>> {
    let names = (0..NODES).map(|node| format!("node_{node}"));
    let graph = StateGraph::new("chain").add_sequence([START.into()].into_iter().chain(names.clone()));
    Ok(names.fold(graph, |graph, name| graph.add_node(name, async || Ok(()))))
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Joke {
    subject: String,
    text: String,
}

fn is_polished(text: &str) -> bool {
    text.ends_with(&"!".repeat(POLISHES))
}

fn subgraphs() -> Result<StateGraph<Jokes>> {
    let joke = StateGraph::<Joke>::new("joke")
        .add_node("edit", async |joke: Arc<Joke>| Ok(Joke::update().subject(format!("{}, edited", joke.subject))))
        .add_node("write", async |joke: Arc<Joke>| Ok(Joke::update().text(format!("A joke on {}", joke.subject))))
        .add_node("polish", async |joke: Arc<Joke>| Ok(Joke::update().text(format!("{}!", joke.text))))
        .add_sequence([START, "edit", "write", "polish"])
        .add_conditional_edges("polish", ["polish", END], |joke| if is_polished(&joke.text) { END } else { "polish" });
    let enter = |subject: String| Joke::update().subject(subject);
    Ok(StateGraph::<Jokes>::new("jokes")
        .add_subgraph_worker("joke", joke.compile()?, enter, |joke| Jokes::update().push_jokes(joke.text))
        .fan_out(START, "joke", |jokes| jokes.subjects.clone()))
}

/// Each call has 3.6 KB of arguments and 36 KB of result. Like LangGraph's, this agent sends its whole history.
fn agent() -> Result<StateGraph<Chat>> {
    let model = Script(|request| match request.messages.len() / 2 {
        CALLS => Reply::text("answer".repeat(100)),
        call => Reply::call("echo", json!({ "text": format!("{call:036}").repeat(100) })),
    });
    let agent = Agent::new(model, Toolbox::new([echo("echo")])?).context(Context::Trim(usize::MAX));
    Ok(agent.budget(Budget::new().model_calls(CALLS as u64 + 1)).react("agent"))
}

/// Shared, as a Python object is.
type Document = Arc<Value>;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Desk {
    #[state(append)]
    messages: Vec<Document>,
    #[state(append)]
    events: Vec<Document>,
    #[state(append)]
    labels: Vec<Document>,
    #[state(append)]
    drafts: Vec<Document>,
    rules: Vec<Document>,
    memories: Vec<Document>,
    receipt: Document,
    issue: Document,
    customer: Document,
    company: Document,
    #[state(merge)]
    members: BTreeMap<String, Document>,
    #[state(merge)]
    notified: BTreeMap<String, Document>,
    medium: String,
    topic: String,
    bot: String,
}

/// About 7 KB of JSON, in 625 values.
fn document() -> Document {
    let values = [json!("word ".repeat(6)), json!(true), json!(1), json!(1_234_567_890_123_u64), Value::Null];
    let five = |value: Value| Value::from_iter((0..5).map(|key| (key.to_string().repeat(10), value.clone())));
    Arc::new(five(five(values.iter().cycle().take(25).cloned().collect())))
}

/// Six nodes, two of them in parallel, pass a document round fifteen fields.
fn wide() -> Result<StateGraph<Desk>> {
    let last = |list: &[Document]| list[list.len() - 1].clone();
    let text = || "t".repeat(ROUNDS);
    let receive = async move |desk: Arc<Desk>| Ok(Desk::update().push_events(last(&desk.messages)).medium(text()));
    let file = async move |desk: Arc<Desk>| Ok(Desk::update().receipt(last(&desk.events)).issue(last(&desk.events)));
    let look_up = async |desk: Arc<Desk>| Ok(Desk::update().rules(vec![desk.receipt.clone()]));
    let draft = async move |desk: Arc<Desk>| {
        let event = last(&desk.events);
        Ok(Desk::update().push_labels(event.clone()).push_drafts(event.clone()).memories(vec![event]))
    };
    let enrich = async move |desk: Arc<Desk>| {
        let label = last(&desk.labels);
        let entry = || BTreeMap::from([("latest".to_owned(), label.clone())]);
        let update = Desk::update().merge_members(entry()).merge_notified(entry()).topic(text()).bot(text());
        Ok(update.customer(label.clone()).company(label))
    };
    let again = |desk: &Desk| if desk.messages.len() > ROUNDS { END } else { "receive" };
    Ok(StateGraph::<Desk>::new("wide")
        .add_node("receive", receive)
        .add_node("file", file)
        .add_node("look_up", look_up)
        .add_node("draft", draft)
        .add_node("enrich", enrich)
        .add_node("answer", async move |desk: Arc<Desk>| Ok(Desk::update().push_messages(last(&desk.drafts))))
        .add_sequence([START, "receive", "file", "look_up"])
        .add_edge("file", "draft")
        .add_join(["look_up", "draft"], "enrich")
        .add_edge("enrich", "answer")
        .add_conditional_edges("answer", ["receive", END], again))
}
