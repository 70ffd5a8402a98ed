//! Approving, rejecting and answering.

use serde_json::json;
use throughline::prelude::*;

use crate::harness::{Database, Order, Shop, column, has, on_both};

on_both!(a_gate_is_decided_once_and_by_its_id, questions_and_doubts_are_settled);

async fn a_gate_is_decided_once_and_by_its_id(database: Database) {
    let shop = Shop::new(database, &[("a", "gate one"), ("b", "gate two"), ("c", "plain")]).await;
    let (a, b) = (shop.pending("a"), shop.pending("b"));
    has(&shop.text(&["pending"]), &[&format!("a {a} approval before ship gate one b {b}")]);
    assert_eq!(column(&shop.json(&["pending", "-n", "1"]), "kind"), json!(["gate"]));
    shop.refuses(&["approve", "a"], "there is no terminal");
    shop.refuses(&["approve", "a", &b], "belongs to another thread");
    shop.refuses(&["approve", "c"], "is done");
    shop.refuses(&["answer", "a", &a, "--text", "yes"], "has none");

    has(&shop.text(&["approve", "a", &a]), &["Recorded", "a worker, or `recover`"]);
    shop.refuses(&["reject", "a", &a, "--reason", "late"], "decided already");
    assert_eq!(shop.json(&["history", "a"])["latest"]["decisions"][0]["by"], whoami::username().unwrap());
    assert_eq!(shop.graph.thread("a").recover().await.unwrap().done().unwrap().log, ["forty", "shipped"]);

    shop.text(&["reject", "b", &b, "--reason", "too dear", "--by", "ops"]);
    let Ok(Outcome::Rejected(_, no)) = shop.graph.thread("b").recover().await else { panic!("it was not rejected") };
    assert_eq!((no.reason.as_str(), no.by.as_deref()), ("too dear", Some("ops")));
    assert_eq!(shop.json(&["pending"]), json!([]));
}

async fn questions_and_doubts_are_settled(database: Database) {
    let shop = Shop::new(database, &[("ask", "ask"), ("doubt", "doubt")]).await;
    let (asking, doubting) = (shop.graph.thread("ask"), shop.graph.thread("doubt"));
    has(&shop.text(&["pending"]), &["an answer to quote How many boxes?", "the outcome of a step in quote"]);

    shop.refuses(&["answer", "ask", &shop.pending("ask"), "--value", "three"], "not JSON");
    shop.text(&["answer", "ask", &shop.pending("ask"), "--text", "3"]);
    asking.recover().await.unwrap();
    has(&shop.text(&["show", "ask"]), &["Problem:"]);
    shop.text(&["answer", "ask", &shop.pending("ask"), "--value", "3"]);
    assert_eq!(asking.recover().await.unwrap().done().unwrap().log[0], "3 boxes");

    let first = shop.pending("doubt");
    shop.text(&["answer", "doubt", &first, "--did-not-happen"]);
    doubting.recover().await.unwrap();
    assert_ne!(shop.pending("doubt"), first, "the step ran again");
    shop.text(&["answer", "doubt", &shop.pending("doubt"), "--happened", "\"receipt 7\""]);
    assert_eq!(doubting.recover().await.unwrap().done().unwrap().log[0], "receipt 7");
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn on_a_terminal_a_yes_is_for_the_pause_that_was_shown() {
    use std::fs::File;
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    let shop = Shop::new(Database::sqlite(), &[("t", "gate one")]).await;
    let thread = shop.graph.thread("t");
    for (reply, edit, status) in
        [("", false, Status::Paused), ("y", true, Status::Paused), ("Yes", false, Status::Stopped)]
    {
        let mut person = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&person).and_then(|()| unlockpt(&person)).unwrap();
        let name = ptsname(&person, Vec::new()).unwrap();
        let terminal = || File::options().read(true).write(true).open(name.to_str().unwrap()).unwrap();
        let mut command =
            shop.command(&["approve", "t"]).stdin(terminal()).stderr(terminal()).stdout(Stdio::null()).spawn().unwrap();

        let lines = BufReader::new(&person).lines().map(Result::unwrap);
        let shown: String = lines.take_while(|line| !line.contains("[y/N]")).collect();
        has(&shown, &["Waits for approval before ship", &format!("│ {}", thread.state().await.unwrap().values.note)]);
        if edit {
            thread.update_state(crate::harness::Order::update().note("gate two")).await.unwrap();
        }
        writeln!(person, "{reply}").unwrap();
        assert_eq!(command.wait().unwrap().success(), status == Status::Stopped);
        assert_eq!(thread.status().await.unwrap(), status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pending_shows_the_question_of_a_prompt_that_has_one() {
    let shop = Shop::new(Database::sqlite(), &[]).await;
    let gate = Gate::before().prompt(|_: &Order| json!({ "actions": ["refund"], "question": "Refund order 7?" }));
    let graph = StateGraph::new("refunds").add_node("pay", async || Ok(())).add_edge(START, "pay").gate("pay", gate);
    let graph = graph.compile().unwrap().with_checkpointer(shop.database.open().await);
    graph.thread("t").invoke(Order::update()).await.unwrap();
    has(&shop.text(&["pending"]), &["approval before pay Refund order 7?"]);
}
