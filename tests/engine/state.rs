//! The derive, its reducers, and what can be stored.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;

use crate::harness::{Compile, Database, Expect, fails, on_stores};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    #[serde(rename = "key")]
    pub(crate) id: u8,
    pub(crate) value: i32,
}

impl Keyed for Item {
    type Id = u8;

    fn id(&self) -> &u8 {
        &self.id
    }
}

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Every {
    pub(crate) plain_text: String,
    #[state(append)]
    #[serde(skip_serializing_if = "Vec::is_empty", default)]
    pub(crate) list: Vec<i32>,
    #[state(add)]
    pub(crate) sum: u8,
    #[state(add, per_run)]
    pub(crate) tries: f64,
    #[state(merge)]
    pub(crate) map: BTreeMap<u8, String>,
    #[state(by_id)]
    pub(crate) items: Vec<Item>,
    #[state(reduce = Ord::max)]
    #[serde(skip_serializing_if = "is_seven", default = "seven")]
    pub(crate) best: i32,
}

fn seven() -> i32 {
    7
}

fn is_seven(number: &i32) -> bool {
    *number == seven()
}

/// A graph whose nodes run in one step, each returning its update.
fn parallel<S: State>(updates: impl IntoIterator<Item = S::Update>) -> StateGraph<S> {
    updates.into_iter().enumerate().fold(StateGraph::new("parallel"), |graph, (index, update)| {
        let name = format!("n{index}");
        graph.add_node(&name, async move || Ok(update)).add_edge(START, &name)
    })
}

async fn live_and_stored<S: State + PartialEq + std::fmt::Debug>(thread: &Thread<S>, input: S::Update) -> S {
    let live = thread.invoke(input).await.done();
    assert_eq!(thread.state().await.unwrap().values, live);
    live
}

#[tokio::test]
async fn each_reducer_combines_parallel_updates_in_order() {
    let item = |id, value| Item { id, value };
    let first = Every::update().plain_text("x").push_list(1).add_sum(2).merge_map([(1, "b".into()), (2, "c".into())]);
    let first = first.upsert_items(item(2, 20)).remove_items(1).reduce_best(7);
    let second = Every::update().extend_list([2, 3]).add_sum(3).add_sum(4).merge_map([(2, "d".into())]);
    let second = second.upsert_items(item(1, 11)).upsert_items(item(3, 30)).remove_items(9).reduce_best(5);
    let input = Every::update().merge_map([(0, "a".into())]).upsert_items(item(1, 1)).upsert_items(item(2, 2));

    let state = live_and_stored(&parallel::<Every>([first, second]).in_memory(), input).await;
    assert_eq!((state.plain_text.as_str(), state.list, state.sum, state.best), ("x", vec![1, 2, 3], 9, 7));
    assert_eq!(state.map, BTreeMap::from([(0, "a".into()), (1, "b".into()), (2, "d".into())]));
    assert_eq!(state.items, [item(2, 20), item(1, 11), item(3, 30)]);
}

#[tokio::test]
async fn an_overwrite_bypasses_the_reducer_but_only_alone() {
    let overwrite = Every::update().push_list(9).overwrite_list(vec![1]).push_list(2).overwrite_best(-1);
    let state =
        live_and_stored(&parallel::<Every>([overwrite.clone()]).in_memory(), Every::update().push_list(0)).await;
    assert_eq!((state.list, state.best), (vec![1, 2], -1));

    let thread = parallel::<Every>([Every::update().push_list(5), overwrite]).in_memory();
    fails(thread.invoke(Every::update()).await, ErrorKind::Conflict, &["`list`", "`n0`", "`n1`"]);
    assert_eq!(thread.state().await.unwrap().values, Every::default());
}

#[tokio::test]
async fn a_per_run_field_resets_with_each_run_but_not_at_a_pause() {
    let thread = parallel::<Every>([Every::update().add_tries(1.0).add_sum(1)]).interrupt_before("n0").in_memory();
    for run in 1..=2 {
        let pause = thread.invoke(Every::update().add_tries(0.5)).await.paused();
        let state = thread.resume(Decision::approve(pause.id())).await.done();
        assert_eq!((state.tries, state.sum), (1.5, run));
    }
}

#[tokio::test]
async fn a_sum_that_overflows_fails_its_step_and_changes_nothing() {
    let thread = parallel::<Every>([Every::update().push_list(1).add_sum(200)]).in_memory();
    fails(thread.invoke(Every::update().add_sum(100)).await, ErrorKind::Failed, &["`n0`", "`sum`", "out of range"]);
    assert_eq!(thread.state().await.unwrap().values, Every { sum: 100, ..Every::default() });
}

#[test]
fn json_input_follows_serde_names_and_refuses_unknown_keys() {
    let mut state = Every { list: vec![1], sum: 1, ..Every::default() };
    let update = EveryUpdate::from_json(&json!({"plainText": "x", "list": [2], "sum": 2})).unwrap();
    assert_eq!(update.to_json(), json!({"plainText": {"set": "x"}, "list": {"append": [2]}, "sum": {"add": [2]}}));
    state.apply(update).unwrap();
    assert_eq!((state.plain_text.as_str(), state.list, state.sum), ("x", vec![1, 2], 3));

    let replacing = EveryUpdate::from_json(&json!({"list": {"__overwrite__": [7]}})).unwrap();
    assert_eq!(replacing.to_json(), json!({"list": {"set": [7]}}));
    fails(EveryUpdate::from_json(&json!({"plain_text": "x"})), ErrorKind::InvalidInput, &["`plain_text`"]);
    fails(EveryUpdate::from_json(&json!({"sum": "two"})), ErrorKind::InvalidInput, &["`sum`"]);
    let nested = json!({"items": [{"key": 1, "value": 1, "extra": 1}]});
    fails(EveryUpdate::from_json(&nested), ErrorKind::InvalidInput, &["`items`", "extra"]);
}

#[derive(State, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
struct Generic<T: throughline::Storable> {
    r#type: T,
    #[state(append)]
    seen: Vec<T>,
}

#[tokio::test]
async fn a_state_without_a_default_starts_whole_and_goes_on_by_updates() {
    let thread = parallel::<Generic<char>>([Generic::update().push_seen('n')]).in_memory();
    fails(thread.invoke(Generic::update()).await, ErrorKind::InvalidInput, &["no `Default`"]);
    let whole = Generic { r#type: 'a', seen: vec!['s'] };
    thread.invoke(whole.clone()).await.done();
    fails(thread.invoke(whole).await, ErrorKind::ThreadExists, &["pass an update"]);
    let state = live_and_stored(&thread, Generic::update().r#type('b')).await;
    assert_eq!(state, Generic { r#type: 'b', seen: vec!['s', 'n', 'n'] });
}

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Awkward {
    big: u64,
    real: f64,
    maybe: Option<f64>,
    twice: Option<Option<u8>>,
    text: String,
    #[state(merge)]
    numbered: HashMap<i32, String>,
    #[state(append)]
    trees: Vec<Value>,
    #[state(reduce = |a, b| a / b)]
    ratio: f32,
    lopsided: Option<Lopsided>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Lopsided {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<u8>,
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!([inner]))
}

on_stores!([memory, sqlite, postgres]: awkward_values_read_back_exactly);

async fn awkward_values_read_back_exactly(database: Database) {
    let text = "nul \0 🦀 \"\\\n\u{2028}";
    let update = Awkward::update().big(u64::MAX).real(0.1 + 0.2).maybe(None).text("").push_trees(nested(90));
    let ask = async move |_: Arc<Awkward>, ctx: Ctx| {
        Ok(Awkward::update().merge_numbered([(-1, ctx.ask(text, text).await?), (7, String::new())]))
    };
    let thread = parallel::<Awkward>([update]).add_node("ask", ask).add_edge(START, "ask").on(database.open().await);
    thread.invoke(Awkward::update().maybe(1.0).text(text)).metadata(text, text).await.paused();

    let stored = thread.state().await.unwrap();
    let pause = stored.pause.unwrap();
    assert_eq!((stored.values.text.as_str(), &stored.metadata[text]), (text, &json!(text)));
    assert_eq!((pause.questions()[0].key.as_str(), &pause.questions()[0].payload), (text, &json!(text)));
    thread.resume(Decision::answer(pause.id(), text)).await.done();
    let numbered = HashMap::from([(-1, text.into()), (7, String::new())]);
    let expected = Awkward { big: u64::MAX, real: 0.1 + 0.2, numbered, trees: vec![nested(90)], ..Awkward::default() };
    assert_eq!(thread.state().await.unwrap().values, expected);
    assert_eq!(database.open().await.threads(&Query::new().metadata(text, text)).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_value_that_would_not_read_back_fails_its_step_by_name() {
    let update = Awkward::update;
    for (update, field) in [
        (update().real(f64::NAN), "`real`"),
        (update().maybe(Some(f64::INFINITY)), "`maybe`"),
        (update().twice(Some(None)), "`twice`"),
        (update().push_trees(nested(200)), "`trees`"),
        (update().reduce_ratio(0.0), "`ratio`"),
        (update().lopsided(Some(Lopsided { required: vec![] })), "`lopsided`"),
    ] {
        let thread = parallel::<Awkward>([update.clone()]).in_memory();
        fails(thread.invoke(update).await, ErrorKind::Unstorable, &[field]);
        fails(thread.invoke(Awkward::update().big(1)).await, ErrorKind::Unstorable, &["`n0`", field]);
        let stored = thread.state().await.unwrap();
        assert_eq!((stored.status, stored.values), (Status::Failed, Awkward { big: 1, ..Awkward::default() }));
    }
}

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
struct Old {
    #[state(append)]
    notes: Vec<String>,
}

#[derive(State, Clone, Debug, Serialize, Deserialize)]
struct New {
    #[state(append)]
    #[serde(alias = "notes")]
    remarks: Vec<String>,
    #[state(append)]
    #[serde(default = "seeded")]
    tags: Vec<u8>,
}

fn seeded() -> Vec<u8> {
    vec![1]
}

#[tokio::test]
async fn newer_code_carries_a_thread_on_and_older_code_then_refuses_it() {
    let store = Memory::new();
    let old = parallel::<Old>([Old::update().push_notes("old")]).on(store.clone());
    old.invoke(Old::update()).await.done();

    let new = parallel::<New>([New::update().push_remarks("new").push_tags(2)]).on(store);
    new.invoke(New::update()).await.done();
    fails(old.invoke(Old::update()).await, ErrorKind::Mismatch, &["Old"]);
    let stored = new.state().await.unwrap().values;
    assert_eq!((stored.remarks, stored.tags), (vec!["old".into(), "new".into()], vec![1, 2]));
}
