//! An agent that remembers, recalls and forgets.

use serde_json::{Value, json};
use throughline::nodes::{
    Agent, Chat, Confirm, Effect, Message, Reply, Request, ScriptedModel, Store, ToolCall, Toolbox,
};
use throughline::prelude::*;

use super::ABC;
use crate::harness::{Database, Expect, on_stores};

on_stores!([memory, sqlite, postgres]: a_persons_threads_share_memories_and_nobody_else_sees_them);

/// Makes the call that the user's message spells out, and then replies with its result.
fn obey(request: &Request) -> Reply {
    match request.messages.last().and_then(Message::as_tool_result) {
        Some(result) => Reply::text(result.content.to_string()),
        None => {
            let (tool, args): (String, Value) = serde_json::from_str(request.last_user_text()).unwrap();
            Reply::calls([ToolCall::new(tool, args)])
        }
    }
}

async fn a_persons_threads_share_memories_and_nobody_else_sees_them(database: Database) {
    let storage = database.open().await;
    let tools = Store::new(storage.clone()).with_embedder(ABC).tools_by(|ctx| {
        let (user, _) = ctx.thread().and_then(|id| id.split_once('/')).ok_or("the thread has no owner")?;
        Ok(["users", user].into())
    });
    let agent = Agent::new(ScriptedModel::from_fn(obey), Toolbox::new(tools).unwrap()).confirm(Confirm::Destructive);
    let graph = agent.react::<Chat>("notes").compile().unwrap().with_checkpointer(storage);
    let call = |thread: &str, tool: &str, args| graph.thread(thread).invoke(Chat::say(json!([tool, args]).to_string()));
    let result = |chat: Chat| serde_json::from_str::<Value>(&chat.reply().unwrap()).unwrap();
    let recall = async |thread| result(call(thread, "recall", json!({"query": "b"})).await.done())["facts"].take();

    for text in ["aa", "bb", "aa"] {
        call("1/first", "remember", json!({"text": text})).await.done();
    }
    assert_eq!((recall("1/second").await, recall("12/first").await), (json!(["bb", "aa"]), json!([])));
    let reached = result(call("12/first", "recall", json!({"namespace": ["users", "1"]})).await.done());
    assert!(reached.to_string().contains("unknown argument"), "{reached}");
    assert!(result(call("stray", "recall", json!({})).await.done()).to_string().contains("no owner"));

    let pause = call("1/second", "forget", json!({"text": "bb"})).await.paused();
    assert!(pause.gates()[0].prompt["question"].as_str().unwrap().contains("Forget \"bb\""));
    assert_eq!(recall("1/first").await, json!(["bb", "aa"]));
    graph.thread("1/second").resume(Decision::approve(pause.id())).await.done();
    assert_eq!(recall("1/first").await, json!(["aa"]));
}

#[tokio::test]
async fn the_tools_can_be_repeated_and_keep_to_one_namespace() {
    let store = Store::new(Memory::new());
    store.put(["team", "private"], "k", json!({"text": "7"})).await.unwrap();
    store.put(["team"], "own key", json!({"text": "7"})).await.unwrap();
    let [remember, recall, forget] = store.tools(["team"]);
    assert_eq!([&remember, &recall, &forget].map(|it| it.effect()), [Effect::Write, Effect::Read, Effect::Destructive]);
    for n in (0..52).chain(0..52) {
        remember.call_unrecorded("key", &json!({"text": n.to_string()})).await.unwrap();
    }
    assert!(remember.call_unrecorded("key", &json!({"text": " "})).await.is_err());
    for _ in 0..2 {
        forget.call_unrecorded("key", &json!({"text": "7"})).await.unwrap();
    }
    for (offset, count, more) in [(0, 50, true), (50, 1, false)] {
        let page = recall.call_unrecorded("key", &json!({"offset": offset})).await.unwrap();
        assert_eq!((page["facts"].as_array().unwrap().len(), &page["more"]), (count, &json!(more)));
    }
    assert!(store.get(["team", "private"], "k").await.unwrap().is_some());
}
