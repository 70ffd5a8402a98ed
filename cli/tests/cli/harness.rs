//! An application's graph, and a way to run the command on its database.

use std::process::{Command, Output, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::prelude::*;
use throughline::{Cost, Usage};

pub(crate) use crate::common::Database;

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) note: String,
    #[state(append)]
    pub(crate) log: Vec<String>,
}

async fn quote(order: Arc<Order>, ctx: Ctx) -> Result<OrderUpdate> {
    let call = ctx.step("price", async |step| {
        let mut usage = Usage::model_call(100, 20);
        usage.cost = Cost::dollars(0.25);
        step.permit_model_call("small", true).await?.record("small", usage).await?;
        Ok("forty".to_owned())
    });
    let price = call.await?;
    Ok(Order::update().push_log(match order.note.as_str() {
        "ask" => format!("{} boxes", ctx.ask::<u32>("boxes", "How many boxes?").await?),
        "doubt" => ctx.step("charge", async |_| Err::<String, _>("the line went dead".into())).at_most_once().await?,
        note if note.starts_with("fail") => return Err(note.into()),
        _ => price,
    }))
}

async fn ship(_: Arc<Order>, ctx: Ctx) -> Result<OrderUpdate> {
    ctx.permit_tool_call().await?.record("courier", Usage::tool_call()).await?;
    Ok(Order::update().push_log("shipped"))
}

/// An order whose note starts with `gate` waits for approval. `ask`, `doubt` and `fail` do as they say.
pub(crate) fn orders(storage: Storage) -> Graph<Order> {
    let gate = Gate::before().when(|it: &Order| it.note.starts_with("gate")).prompt(|it: &Order| it.note.clone());
    let graph = StateGraph::new("orders").add_node("quote", quote).add_node("ship", ship);
    graph.add_sequence([START, "quote", "ship"]).gate("ship", gate).compile().unwrap().with_checkpointer(storage)
}

pub(crate) struct Shop {
    pub(crate) database: Database,
    pub(crate) graph: Graph<Order>,
}

impl Shop {
    /// Runs a thread for each id and note, in that order.
    pub(crate) async fn new(database: Database, threads: &[(&str, &str)]) -> Self {
        let graph = orders(database.open().await);
        for (id, note) in threads {
            let ran = graph.thread(*id).invoke(Order::update().note(*note)).metadata("note", *note).await;
            assert_eq!(ran.is_err(), note.starts_with("fail"));
            tokio::time::sleep(std::time::Duration::from_millis(3)).await;
        }
        Self { database, graph }
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = throughline(&["--db", &self.database.location()]);
        command.args(arguments);
        command
    }

    #[track_caller]
    pub(crate) fn text(&self, arguments: &[&str]) -> String {
        succeeds(&mut self.command(arguments))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        succeeds(self.command(arguments).arg("--json")).parse().unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &[&str], words: &str) {
        fails(&mut self.command(arguments), words);
    }

    /// The id of the first thing that the thread waits for.
    pub(crate) fn pending(&self, thread: &str) -> String {
        let all = self.json(&["pending"]);
        all.as_array().unwrap().iter().find(|item| item["thread"] == thread).unwrap()["id"].as_str().unwrap().into()
    }
}

pub(crate) fn throughline(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_throughline"));
    command.env_remove("THROUGHLINE_DB").env_remove("THROUGHLINE_KEYS").env_remove("THROUGHLINE_USER");
    command.args(arguments).stdin(Stdio::null());
    command
}

/// Returns what it printed.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Returns its complaint, which has `words` in it.
#[track_caller]
pub(crate) fn fails(command: &mut Command, words: &str) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)) && complaint.contains(words), "{command:?}: {complaint}");
    complaint
}

/// Asserts that each of `parts` is in the text, however its columns are spaced.
#[track_caller]
pub(crate) fn has(text: &str, parts: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    parts.iter().for_each(|part| assert!(words.contains(part), "expected `{part}` in:\n{text}"));
}

/// One field of each object in a list.
pub(crate) fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Turns each `async fn name(Database)` into a test on SQLite and one on Postgres.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$test(crate::harness::Database::sqlite()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres: run scripts/test"]
            async fn postgres() {
                super::$test(crate::harness::Database::postgres().await).await;
            }
        }
    )+};
}
pub(crate) use on_both;
