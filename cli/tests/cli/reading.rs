//! The commands that change nothing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Database, Shop, column, has, on_both, succeeds, throughline};

on_both!(threads_are_listed_and_filtered, a_thread_is_shown_with_its_past, graphs_and_usage_are_reported);

async fn threads_are_listed_and_filtered(database: Database) {
    let shop = Shop::new(database, &[("b", "plain"), ("c", "gate"), ("a", "7")]).await;
    let ids = |filters: &[&str]| column(&shop.json(&[&["threads"], filters].concat()), "id");
    assert_eq!(ids(&[]), json!(["a", "c", "b"]));
    assert_eq!(ids(&["-n", "1"]), json!(["a"]));
    assert_eq!(ids(&["--status", "Done", "--graph", "orders", "--all"]), json!(["a", "b"]));
    assert_eq!((ids(&["--meta", "note=7"]), ids(&["--meta", "note:=7"])), (json!(["a"]), json!([])));
    assert_eq!(shop.json(&["threads", "--count"]), json!({ "paused": 1, "done": 2 }));
    has(&shop.text(&["threads"]), &["THREAD GRAPH STATUS WRITTEN METADATA a orders done", "c orders paused"]);
    shop.refuses(&["threads", "--status", "busy"], "timed_out");
}

async fn a_thread_is_shown_with_its_past(database: Database) {
    let shop = Shop::new(database, &[("t", "gate"), ("broken", "fail loudly")]).await;
    let shown = ["│ \"note\": \"gate\"", "Status paused", "Next ship", "Waits for approval before ship", "$0.25"];
    has(&shop.text(&["show", "t"]), &shown);
    shop.text(&["approve", "t", &shop.pending("t"), "--by", "ops"]);
    shop.graph.thread("t").recover().await.unwrap();

    let told = ["ran ship", "ops approved", "tool courier in ship", "+ /log gains [\"shipped\"]", "paused at ship"];
    has(&shop.text(&["history", "t"]), &told);
    has(
        &shop.text(&["history", "t", "--full"]),
        &["model small in quote: 100 tokens in, 20 out, $0.2500 -> \"forty\""],
    );
    has(&shop.text(&["history", "broken"]), &["since", "the run failed: node `quote`: fail loudly"]);
    let newer = shop.json(&["history", "t", "-n", "2"]);
    let older = shop.json(&["history", "t", "--before", newer["older"].as_str().unwrap()]);
    assert_eq!(column(&newer["moments"], "kind"), json!(["step", "pause"]));
    assert_eq!((column(&older["moments"], "kind"), &older["older"]), (json!(["step", "input"]), &Value::Null));

    let [first, second] = [1, 0].map(|place| older["moments"][place]["id"].as_str().unwrap());
    assert_eq!(shop.json(&["show", "t", "--at", first])["values"], json!({ "note": "gate", "log": [] }));
    assert_eq!(shop.text(&["diff", "t", first]), "+ /log gains [\"forty\",\"shipped\"]\n");
    assert_eq!(shop.json(&["diff", "t", second, first]), json!([{ "path": "/log/0", "op": "remove", "old": "forty" }]));
    shop.refuses(&["diff", "t", "99.1"], "there is no checkpoint 99.1");
    shop.refuses(&["show", "nobody"], "thread `nobody`: there is no such thread");
}

async fn graphs_and_usage_are_reported(database: Database) {
    let shop = Shop::new(database, &[("a", "gate"), ("b", "plain")]).await;
    has(&shop.text(&["graph"]), &["orders 0 2"]);
    has(&shop.text(&["graph", "orders"]), &["quote ship always before ship"]);
    assert_eq!(shop.json(&["graph", "orders"]), json!(shop.graph.shape()));
    assert_eq!(shop.text(&["graph", "orders", "--format", "dot"]).trim(), shop.graph.shape().to_dot().trim());
    shop.refuses(&["graph", "bills"], "no graph `bills`");

    has(&shop.text(&["usage"]), &["quote 2 0 200 40 $0.5000 ship 0 1 0 0 $0.00 (total) 2 1 200 40 $0.5000"]);
    assert_eq!(column(&shop.json(&["usage", "--by", "model"])["rows"], "name"), json!(["small", null]));
    assert_eq!(column(&shop.json(&["usage", "--by", "thread"])["rows"], "tool_calls"), json!([0, 1]));
    assert_eq!(shop.json(&["usage", "a", "a"])["total"]["nanodollars"], 250_000_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn stored_text_cannot_move_the_cursor_or_forge_a_line() {
    let nasty = "\x1b[2J\u{9b}\u{7f}\u{202e}\r\x07\nFORGED";
    let [gated, failed, gate, fail] = ["g", "f", "gate", "fail"].map(|start| format!("{start}{nasty}"));
    let shop = Shop::new(Database::sqlite(), &[(&gated, &gate), (&failed, &fail)]).await;
    let id = shop.pending(&gated);
    let commands: [&[&str]; 12] = [
        &["threads"],
        &["pending"],
        &["show", &gated],
        &["show", &failed],
        &["show", nasty],
        &["approve", &failed],
        &["usage", "--by", "thread"],
        &["export"],
        &["reject", &gated, &id, "--reason", nasty, "--by", nasty],
        &["history", &gated, "--full"],
        &["history", &failed],
        &["graph", nasty],
    ];
    for (arguments, form) in commands.iter().flat_map(|it| [(it, None), (it, Some("--json"))]) {
        let output = shop.command(arguments).args(form).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{arguments:?}: {text:?}");
        assert!(!text.lines().any(|line| line.trim_start().starts_with("FORGED")), "{arguments:?}: {text}");
        assert!(form.is_some() || text.contains("FORGED"), "{arguments:?}: {text}");
    }
    assert_eq!(shop.json(&["show", &gated])["values"]["note"], gate, "JSON loses nothing");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_pipe_ends_a_command_quietly() {
    let shop = Shop::new(Database::sqlite(), &[("t", "plain")]).await;
    for arguments in [&["threads"][..], &["show", "t", "--json"], &["export"], &["completions", "zsh"], &["--help"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = shop.command(arguments).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_thread_is_reported_and_hides_no_other() {
    let shop = Shop::new(Database::sqlite(), &[("a", "gate"), ("b", "gate")]).await;
    shop.database
        .execute("UPDATE throughline_log SET body = x'00' WHERE id = (SELECT min(id) FROM throughline_log)")
        .await;
    shop.refuses(&["pending"], "thread `a`: entry 1 of the log is damaged");
    let listed = shop.command(&["pending", "--json"]).output().unwrap().stdout;
    assert_eq!(column(&serde_json::from_slice(&listed).unwrap(), "thread"), json!(["b"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_inspector_is_served_on_loopback() {
    let shop = Shop::new(Database::sqlite(), &[("t", "plain")]).await;
    let mut server = shop.command(&["ui", "--port", "0", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut visit = || -> throughline::Result<_> {
        let said: Value =
            BufReader::new(server.stdout.take().ok_or("no pipe")?).lines().next().ok_or("silent")??.parse()?;
        let address = said["url"].as_str().ok_or("no URL")?.trim_start_matches("http://").trim_end_matches('/');
        let (mut connection, mut reply) = (TcpStream::connect(address)?, String::new());
        write!(connection, "GET /inspector/api/threads HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")?;
        connection.read_to_string(&mut reply)?;
        Ok((address.to_owned(), reply))
    };
    let visited = visit();
    server.kill().and_then(|()| server.wait()).unwrap();
    let (address, reply) = visited.unwrap();
    assert!(
        address.starts_with("127.0.0.1:") && reply.starts_with("HTTP/1.1 200") && reply.contains("\"id\":\"t\""),
        "{address}: {reply}"
    );
}

#[test]
fn completions_need_no_database() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        has(&succeeds(&mut throughline(&["completions", shell])), &["throughline", "did-not-happen"]);
    }
}
