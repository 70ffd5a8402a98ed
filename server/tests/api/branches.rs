//! Edited messages, copies and prunes.

use serde_json::Value::Null;
use serde_json::{Value, json};
use throughline::{Keep, Memory, Storage};
use throughline_nodes::Message;

use crate::graphs;
use crate::harness::{Api, labelled, run};

fn human(text: &str, id: Option<&str>) -> Value {
    json!({ "messages": [{ "type": "human", "content": text, "id": id }] })
}

fn each(values: &Value, field: &str) -> Vec<Value> {
    values["messages"].as_array().unwrap().iter().map(|message| message[field].clone()).collect()
}

impl Api {
    async fn history(&self, thread: &str) -> Vec<Value> {
        let page = self.ok(&format!("POST /threads/{thread}/history"), json!({ "limit": 100 })).await;
        page.as_array().unwrap().clone()
    }

    /// As `useStream` finds it: the parent of the oldest state that has the id of the thread's `nth` message.
    async fn before_message(&self, nth: usize) -> Value {
        let history = self.history("t").await;
        let id = &each(&history[0]["values"], "id")[nth];
        history.iter().rfind(|state| each(&state["values"], "id").contains(id)).unwrap()["parent_checkpoint"].clone()
    }

    async fn redo(&self, nth: usize, input: Value) -> Vec<Value> {
        let at = json!({ "checkpoint": self.before_message(nth).await });
        each(&self.wait("t", run("chat", input, at)).await, "content")
    }
}

#[tokio::test]
async fn any_message_can_be_edited_or_answered_again_on_its_own_branch() {
    for ids in [[None, None], [Some("old"), Some("new")]] {
        let api = Api::start().await;
        api.wait("t", run("chat", human("tea", None), Null)).await;
        api.wait("t", run("chat", human("more", ids[0]), Null)).await;
        let origin = api.before_message(0).await;
        let state = api.ok("POST /threads/t/state/checkpoint", json!({ "checkpoint": origin })).await;
        assert_eq!((&state["values"]["messages"], &state["checkpoint"]), (&json!([]), &origin));
        api.refuses("POST /threads/t/runs", run("chat", Null, json!({ "checkpoint": origin })), 422, "`input`").await;

        assert_eq!(api.redo(0, human("milk", None)).await, ["milk", "You said milk"]);
        assert_eq!(api.redo(1, Null).await, ["milk", "You said milk"]);
        api.wait("t", run("chat", human("more", ids[1]), Null)).await;
        assert_eq!(api.redo(2, human("less", None)).await, ["milk", "You said milk", "less", "You said less"]);
        assert_eq!(api.redo(0, human("rum", None)).await, ["rum", "You said rum"]);
    }
}

#[tokio::test]
async fn a_message_that_a_thread_was_made_with_is_not_edited_by_appending() {
    use serde::{Deserialize, Serialize};
    use throughline::prelude::*;

    #[derive(State, Clone, Serialize, Deserialize)]
    struct NoDefault {
        #[state(append)]
        messages: Vec<Message>,
    }
    let graph = StateGraph::<NoDefault>::new("whole").add_node("idle", async || Ok(())).add_edge(START, "idle");
    let api = Api::serving(crate::harness::server().graph(&graph.compile().unwrap())).await;
    api.wait("t", run("whole", human("tea", None), Null)).await;
    let edit = run("whole", human("milk", None), json!({ "checkpoint": api.before_message(0).await }));
    api.refuses("POST /threads/t/runs", edit, 409, "made with").await;
}

#[tokio::test]
async fn a_copy_keeps_the_branches_and_the_ids_that_a_client_gave() {
    let api = Api::start().await;
    api.ok("POST /threads", json!({ "thread_id": "t", "metadata": { "graph_id": "chat" } })).await;
    api.ok("POST /threads/t/state", json!({ "values": human("hello", Some("seeded")) })).await;
    api.ok("POST /threads/t/state", json!({ "values": human("there", Some("edited")) })).await;
    api.wait("t", run("chat", human("tea", None), Null)).await;
    api.redo(2, human("delete", Some("sent"))).await;
    assert_eq!(api.get("/threads/t/runs").await.as_array().unwrap().len(), 2);
    let parents = async |thread: &str| -> Vec<Value> {
        let oldest_first = api.history(thread).await.into_iter().rev();
        oldest_first.map(|state| state["parent_checkpoint"]["checkpoint_id"].clone()).collect()
    };

    let mut thread = "t".to_owned();
    for _ in 0..2 {
        let copy = api.ok(&format!("POST /threads/{thread}/copy"), Null).await;
        thread = copy["thread_id"].as_str().unwrap().into();
        assert_eq!(each(&copy["values"], "id")[..3], ["seeded", "edited", "sent"]);
        assert_eq!(copy["status"], "interrupted");
        assert_eq!(api.get(&format!("/threads/{thread}/runs")).await, json!([]));
        assert!(parents(&thread).await.starts_with(&parents("t").await));
    }
    for run in api.get("/threads/t/runs").await.as_array().unwrap() {
        api.ok(&format!("DELETE /threads/t/runs/{}", run["run_id"].as_str().unwrap()), Null).await;
    }
    assert_eq!(each(&api.get("/threads/t/state").await["values"], "id")[..3], ["seeded", "edited", "sent"]);
    let approval = json!({ "assistant_id": "chat", "command": { "resume": true } });
    assert_eq!(each(&api.wait(&thread, approval).await, "content").last().unwrap(), "That is settled");
    let again = api.wait(&thread, run("chat", human("hello", Some("seeded")), Null)).await;
    assert_eq!(each(&again, "content").iter().filter(|text| *text == "hello").count(), 1);
}

#[tokio::test]
async fn a_long_conversation_can_be_set_with_its_ids() {
    let api = Api::start().await;
    let ids: Vec<_> = (0..1_500).map(|nth| format!("{nth:036}")).collect();
    let messages: Vec<_> = ids.iter().map(|id| json!({ "type": "human", "content": "hi", "id": id })).collect();
    let supersteps = json!([{ "updates": [{ "values": { "messages": messages } }] }]);
    let made = api.ok("POST /threads", json!({ "metadata": { "graph_id": "chat" }, "supersteps": supersteps })).await;
    assert_eq!(each(&made["values"], "id"), ids);
}

#[tokio::test]
async fn no_state_names_a_parent_that_another_process_has_pruned() {
    let memory = Storage::from(Memory::new());
    let (api, thread) = (Api::serving(graphs::server(memory.clone()).unwrap()).await, memory.thread("t"));
    for rolls_back in [false, true] {
        api.wait("t", labelled("jobs", "a")).await;
        let end = api.get("/threads/t/state").await["checkpoint"].clone();
        api.wait("t", labelled("jobs", "b")).await;
        if rolls_back {
            api.wait("t", run("jobs", Null, json!({ "checkpoint": end }))).await;
        }
        assert_ne!(api.get("/threads/t/state").await["parent_checkpoint"], Null);
        thread.prune(Keep::Last(1)).await.unwrap();
        let state = api.get("/threads/t/state").await;
        assert_eq!(state["parent_checkpoint"], Null);
        assert_eq!(api.history("t").await, [state]);
    }
}

#[tokio::test]
async fn a_message_that_is_sent_again_to_a_busy_thread_is_neither_lost_nor_doubled() {
    let api = Api::start().await;
    let running = api.create("t", run("chat", human("hang", Some("first")), Null)).await;
    let queued = api.create("t", run("chat", human("tea", Some("second")), Null)).await;
    api.refuses("POST /threads/t/runs", run("chat", human("tea", Some("second")), Null), 409, "queued").await;
    api.refuses(&format!("POST {running}/cancel?action=rollback"), Null, 409, "queued").await;
    assert_eq!(api.get(&queued).await["status"], "pending");

    let again = run("chat", human("milk", Some("first")), json!({ "multitask_strategy": "rollback" }));
    assert_eq!(each(&api.wait("t", again).await, "content"), ["milk", "You said milk"]);
}
