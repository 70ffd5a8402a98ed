//! The harness: tools over a shelf of notes, which log every call.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::{Call, Paused};
use throughline_nodes::*;

#[derive(Clone, Default)]
pub(crate) struct Shelf(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    notes: BTreeMap<u32, String>,
    calls: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Nothing {}

/// Add a note.
#[derive(Deserialize, JsonSchema)]
struct Text {
    /// What it says.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: u32,
}

impl Shelf {
    /// The notes have the ids 1, 2 and so on.
    pub(crate) fn of(notes: &[&str]) -> Self {
        let notes = (1..).zip(notes.iter().map(|note| note.to_string())).collect();
        Self(Arc::new(Mutex::new(Inner { notes, calls: Vec::new() })))
    }

    pub(crate) fn calls(&self) -> Vec<String> {
        self.0.lock().unwrap().calls.clone()
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.0.lock().unwrap().notes.values().cloned().collect()
    }

    pub(crate) fn rewrite(&self, id: u32, text: &str) {
        self.0.lock().unwrap().notes.insert(id, text.into());
    }

    fn tool<A>(&self, name: &str, effect: Effect, run: fn(&mut Inner, A) -> Result<Value>) -> Tool
    where
        A: serde::de::DeserializeOwned + JsonSchema + Send + 'static,
    {
        let shelf = self.clone();
        let handler = move |args: A| std::future::ready(run(&mut shelf.0.lock().unwrap(), args));
        Tool::new(name, effect, handler).with_category("notes").idempotent()
    }

    pub(crate) fn tools(&self) -> Vec<Tool> {
        let shelf = self.clone();
        let describe = move |Id { id }| {
            let note = shelf.0.lock().unwrap().notes.get(&id).cloned();
            async move { Ok(format!("Delete \"{}\"", note.ok_or("no such note")?)) }
        };
        vec![
            self.tool("list_notes", Effect::Read, |shelf, Nothing {}| {
                shelf.calls.push("list".into());
                let notes = shelf.notes.iter().map(|(id, text)| json!({ "id": id, "text": text }));
                Ok(json!({ "notes": Vec::from_iter(notes) }))
            }),
            self.tool("add_note", Effect::Write, |shelf, Text { text }| {
                shelf.calls.push(format!("add {text}"));
                let id = shelf.notes.keys().last().unwrap_or(&0) + 1;
                shelf.notes.insert(id, Some(text).filter(|text| text != "broken").ok_or("the shelf is broken")?);
                Ok(json!({ "id": id }))
            }),
            self.tool("pin_note", Effect::Write, |shelf, Id { id }| {
                shelf.calls.push(format!("pin {id}"));
                Ok(Value::Null)
            }),
            self.tool("delete_note", Effect::Destructive, |shelf, Id { id }| {
                shelf.calls.push(format!("delete {id}"));
                Ok(json!(shelf.notes.remove(&id)))
            })
            .described_by(describe),
        ]
    }

    pub(crate) fn agent(&self, model: &ScriptedModel) -> Agent {
        Agent::new(model.clone(), Toolbox::new(self.tools()).unwrap())
    }
}

pub(crate) fn list() -> ToolCall {
    invoke_tool("list_notes", json!({}))
}

pub(crate) fn add(text: impl serde::Serialize) -> ToolCall {
    invoke_tool("add_note", json!({ "text": text }))
}

pub(crate) fn pin(id: impl serde::Serialize) -> ToolCall {
    invoke_tool("pin_note", json!({ "id": id }))
}

pub(crate) fn delete(id: impl serde::Serialize) -> ToolCall {
    invoke_tool("delete_note", json!({ "id": id }))
}

pub(crate) fn after(mut call: ToolCall, id: &str) -> ToolCall {
    call.args["depends_on"] = json!([id]);
    call
}

/// A model that makes these rounds of calls, says that it is ready, and then writes the reply `done`.
pub(crate) fn script(rounds: impl IntoIterator<Item = Vec<ToolCall>>) -> ScriptedModel {
    ScriptedModel::new(rounds.into_iter().map(Reply::calls)).then(Reply::text("ready")).then(Reply::text("done"))
}

pub(crate) fn thread(agent: &Agent) -> Thread<Chat> {
    agent.graph::<Chat>("test").compile().unwrap().with_checkpointer(Memory::new()).thread("t")
}

pub(crate) fn react(agent: &Agent) -> Thread<Chat> {
    agent.react::<Chat>("test").compile().unwrap().with_checkpointer(Memory::new()).thread("t")
}

pub(crate) async fn finish(agent: &Agent) -> Chat {
    thread(agent).invoke(Chat::say("go")).await.unwrap().done().expect("the turn paused")
}

pub(crate) async fn pause(thread: &Thread<Chat>) -> Paused<Chat> {
    thread.invoke(Chat::say("go")).await.unwrap().paused().expect("the turn did not pause")
}

/// The nodes that a call ran.
pub(crate) async fn path(call: Call<Chat>) -> Vec<String> {
    let (mut events, mut path) = (call.stream(), Vec::new());
    while let Some(event) = events.next().await {
        let event = event.unwrap();
        path.extend(event.node().filter(|_| matches!(event.kind, EventKind::TaskFinished)).map(String::from));
    }
    path
}

pub(crate) fn asked(paused: &Paused<Chat>) -> Confirmation {
    Confirmation::deserialize(&paused.gates()[0].prompt).unwrap()
}

/// What the model's calls were answered, having checked that each has exactly one answer, straight after it.
pub(crate) fn answers(messages: &[Message]) -> Vec<Value> {
    let (mut open, mut answers) = (Vec::new(), Vec::new());
    for message in messages {
        if let Some(result) = message.as_tool_result() {
            assert_eq!(open.remove(0), &result.call_id);
            answers.push(result.content.clone());
        } else {
            assert_eq!(open, Vec::<&String>::new(), "unanswered calls");
            open.extend(message.as_reply().into_iter().flat_map(Reply::tool_calls).map(|call| &call.id));
        }
    }
    assert_eq!(open, Vec::<&String>::new(), "unanswered calls");
    answers
}

/// What the model was told when it wrote the reply.
pub(crate) fn report(model: &ScriptedModel) -> Report {
    Report::in_request(model.requests().last().unwrap()).expect("the last request was not for the reply")
}

/// How each action came out, as `done`, `failed` and so on.
pub(crate) fn outcomes(model: &ScriptedModel) -> Vec<String> {
    let name = |action: Reported| json!(action.result).as_object().unwrap().keys().next().unwrap().clone();
    report(model).actions.into_iter().map(name).collect()
}

/// A tool that runs at most once and is slow. Its error on the text `lost` leaves it in doubt.
pub(crate) fn mailer(shelf: &Shelf) -> Tool {
    let shelf = shelf.clone();
    Tool::new("mail", Effect::Write, move |Text { text }| {
        shelf.0.lock().unwrap().calls.push(format!("mail {text}"));
        async move {
            tokio::time::sleep(std::time::Duration::from_secs(10)).await;
            if text == "lost" { Err("no answer".into()) } else { Ok("sent") }
        }
    })
}

pub(crate) fn mails(texts: &[&str]) -> Reply {
    Reply::calls(texts.iter().map(|text| ToolCall::new("mail", json!({ "text": text }))))
}
