use std::sync::Mutex;

use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::*;
use tokio::sync::Notify;

use crate::shelf::*;

/// A tool named `send` whose first call does as told, and whose later calls succeed.
#[derive(Default)]
struct Sender {
    keys: Mutex<Vec<String>>,
    started: Notify,
}

#[derive(Clone, Copy)]
enum First {
    Hangs,
    Fails,
    IsDeclined,
}

impl Sender {
    fn tool(self: &Arc<Self>, first: First) -> Tool {
        let sender = self.clone();
        Tool::new("send", Effect::Write, move |Nothing {}, call: Invocation| {
            let sender = sender.clone();
            async move {
                sender.keys.lock().unwrap().push(call.key().into());
                sender.started.notify_one();
                match first {
                    _ if sender.calls() > 1 => Ok("sent"),
                    First::Hangs => std::future::pending().await,
                    First::Fails => Err("connection reset".into()),
                    First::IsDeclined => Err(did_not_happen("no such address")),
                }
            }
        })
    }

    fn calls(&self) -> usize {
        self.keys.lock().unwrap().len()
    }

    /// Starts a turn, and cancels it while the tool is running.
    async fn interrupt(&self, thread: &Thread<Chat>) {
        let run = thread.start(Chat::say("go")).await.unwrap();
        self.started.notified().await;
        thread.cancel().await.unwrap();
        run.await.unwrap();
    }
}

fn sending(shelf: &Shelf, send: Tool) -> (Thread<Chat>, ScriptedModel) {
    let model =
        script([vec![add("first"), after(invoke_tool("send", json!({})), "a1"), add(Reference::new("a2", ""))]]);
    let tools = Toolbox::new(shelf.tools().into_iter().chain([send])).unwrap();
    (thread(&Agent::new(model.clone(), tools).confirm(Confirm::Destructive)), model)
}

#[tokio::test]
async fn a_retry_repeats_no_model_call_and_no_read() {
    let model = ScriptedModel::new([Reply::calls([list()])]).then_fail("overloaded");
    let (shelf, model) = (Shelf::default(), model.then(Reply::text("ready")).then(Reply::text("done")));
    let thread = thread(&shelf.agent(&model));
    assert!(thread.invoke(Chat::say("go")).await.unwrap_err().to_string().contains("overloaded"));

    thread.retry().await.unwrap().done().unwrap();
    assert_eq!((shelf.calls().len(), model.requests().len(), thread.usage().await.unwrap().run.model_calls), (1, 4, 4));
}

#[tokio::test]
async fn an_idempotent_tool_that_was_interrupted_runs_again_under_the_same_key() {
    let (shelf, sender) = (Shelf::default(), Arc::new(Sender::default()));
    let (thread, _) = sending(&shelf, sender.tool(First::Hangs).idempotent());
    sender.interrupt(&thread).await;

    thread.recover().await.unwrap().done().unwrap();
    let keys = sender.keys.lock().unwrap();
    assert_eq!((keys.len(), &keys[0]), (2, &keys[1]));
    assert_eq!(shelf.calls(), ["add first", "add sent"]);
}

#[tokio::test]
async fn any_other_change_that_was_interrupted_waits_for_a_person() {
    let (shelf, sender) = (Shelf::default(), Arc::new(Sender::default()));
    let (thread, _) = sending(&shelf, sender.tool(First::Hangs));
    sender.interrupt(&thread).await;

    let paused = thread.recover().await.unwrap().paused().unwrap();
    assert_eq!((paused.doubts()[0].key.as_str(), sender.calls()), ("a2", 1));
    assert_eq!(paused.doubts()[0].idempotency_key, sender.keys.lock().unwrap()[0]);
    let settled = thread.resume(Decision::happened(paused.id(), "by hand")).await.unwrap();
    assert_eq!(settled.status(), Status::Cancelled, "the cancel outlasts the doubt");
    thread.recover().await.unwrap().done().unwrap();
    assert_eq!((shelf.notes(), sender.calls()), (vec!["first".to_owned(), "by hand".to_owned()], 1));
}

#[tokio::test]
async fn an_error_from_such_a_change_is_a_doubt_unless_it_did_not_happen() {
    let (shelf, sender) = (Shelf::default(), Arc::new(Sender::default()));
    let (thread, model) = sending(&shelf, sender.tool(First::Fails));
    let paused = pause(&thread).await;
    assert_eq!(paused.doubts()[0].problem.as_deref(), Some("connection reset"));
    thread.resume(Decision::did_not_happen(paused.id())).await.unwrap();
    assert_eq!((outcomes(&model), sender.calls()), (vec!["done".to_owned(); 3], 2));

    let (thread, model) = sending(&shelf, Arc::new(Sender::default()).tool(First::IsDeclined));
    thread.invoke(Chat::say("go")).await.unwrap().done().unwrap();
    assert_eq!(outcomes(&model), ["done", "failed", "skipped"]);
}

#[tokio::test]
async fn a_turn_cancelled_during_a_call_leaves_no_call_unanswered() {
    let sender = Arc::new(Sender::default());
    let (thread, model) = sending(&Shelf::default(), sender.tool(First::Hangs).idempotent());
    sender.interrupt(&thread).await;

    thread.invoke(Chat::say("never mind")).supersede().await.unwrap();
    assert_eq!(answers(&model.requests().last().unwrap().messages).len(), 3);
}
