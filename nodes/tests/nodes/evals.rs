//! Data sets, the runner and baselines.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline_nodes::eval::Report;
use throughline_nodes::eval::*;
use throughline_nodes::*;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Case {
    text: String,
    answers: Vec<Answer>,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Job {
    text: String,
}

fn input(case: &Case) -> JobUpdate {
    Job::update().text(case.text.clone())
}

fn cases(lines: impl IntoIterator<Item = Value>) -> DataSet<Case> {
    DataSet::parse(&lines.into_iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap()
}

fn named(texts: &[&str]) -> DataSet<Case> {
    cases(texts.iter().map(|text| json!({ "id": text, "text": text })))
}

fn priced(reply: Reply, tokens: u64) -> impl Model {
    ScriptedModel::from_fn(move |_| Response::from(reply.clone()).with_tokens(tokens, 0))
        .priced(Price::per_million(1000.0, 0.0))
}

/// Pays for a call of a model, and then does what the text says.
fn obedient(tokens: u64) -> Graph<Job> {
    async fn work(job: Arc<Job>, ctx: Ctx, model: Arc<Box<dyn Model>>) -> Result<JobUpdate> {
        call_model(&ctx, "think", &**model, Request::ask("", "")).await?;
        match &*job.text {
            "fail" => return Err("\x1b[2Jbroken\nPassed: all".into()),
            "panic" => panic!("oh no"),
            "ask" => return Ok(Job::update().text(ctx.ask::<String>("name", "Who?").await?)),
            text => tokio::time::sleep(Duration::from_millis(text.parse().unwrap_or_default())).await,
        }
        Ok(Job::update())
    }
    StateGraph::new("jobs")
        .with_deps(Box::new(priced(Reply::text("ok"), tokens)) as Box<dyn Model>)
        .add_node("work", work)
        .add_node("ship", async || Ok(Job::update()))
        .add_edge(START, "work")
        .add_edge("work", "ship")
        .gate("ship", Gate::before().when(|job: &Job| job.text == "gated"))
        .compile()
        .unwrap()
}

fn reasons(report: &Report) -> Vec<String> {
    let of = |case: &CaseResult| case.failures.iter().map(|it| format!("{}: {};", it.scorer, it.reason)).collect();
    report.cases.iter().map(of).collect()
}

#[track_caller]
fn assert_reasons(report: &Report, expected: &[&str]) {
    let actual = reasons(report);
    let fits =
        |(actual, expected): (&String, &&str)| actual.contains(expected) && actual.is_empty() == expected.is_empty();
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(fits), "{actual:#?}");
}

#[test]
fn a_data_set_reads_the_same_however_it_was_saved() {
    let clean = "{\"id\": \"a\", \"text\": \"é\"}\n{\"id\": 2}\n";
    let windows = format!("\u{feff}\r\n{}  \r\n", clean.replace('\n', "\r\n\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [clean.trim().as_bytes(), clean.replace('\n', "\r").as_bytes(), windows.as_bytes(), &utf16] {
        std::fs::write(&file, bytes).unwrap();
        let read = DataSet::<Case>::read(&file).unwrap();
        assert_eq!(read.iter().map(|(id, case)| (id, &*case.text)).collect::<Vec<_>>(), [("a", "é"), ("2", "")]);
    }
    std::fs::write(&file, b"{\"id\": \"\xe9\"}").unwrap();
    assert!(DataSet::<Case>::read(&file).unwrap_err().to_string().contains("line 1: it is not UTF-8"));
}

#[test]
fn a_bad_data_set_is_refused_with_its_line() {
    for (third, expected) in [
        (r#"{"id": "1"}"#, "the id `1` is used on line 1 too"),
        (r#"{"text": "x"}"#, "a case needs an `id`"),
        (r#"{"id": "\u001b[2J"}"#, "an id needs 1 to 512 bytes and no control characters"),
        (r#"{"id": 2, "te\u001bxt": "x"}"#, "unknown field `te\u{fffd}xt`"),
        (r#"{"id": 2, "text": 5}"#, "`text`: invalid type: integer `5`, expected a string at column 19"),
        (r#"{"id": 2, "text": "a", "text": "b"}"#, "duplicate field `text`"),
        (r#"{"id": 2,"#, "each line must be one JSON object"),
        ("[2]", "each line must be one JSON object"),
    ] {
        let error = DataSet::<Case>::parse(&format!("{{\"id\": 1}}\n\n{third}\n")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line 3: {expected}")), "{error}");
    }
    assert_eq!(DataSet::<Case>::parse(" \n").unwrap_err().to_string(), "the data set has no cases");
}

#[tokio::test(start_paused = true)]
async fn a_case_that_goes_wrong_fails_alone_and_keeps_its_cost() {
    let set = named(&["fail", "panic", "9000", "scorer", "input", "fine"]);
    let report =
        Eval::new(obedient(10), |case: &Case| if case.text == "input" { panic!("no input") } else { input(case) })
            .score("first", |trial| if trial.case.text == "scorer" { panic!("no score") } else { Ok(()) })
            .score_async("second", async |trial| avoids(&trial.state().text, &["SCORER"]))
            .timeout(Duration::from_secs(1))
            .run(&set)
            .await;
    let scorers = "first: it panicked: no score;second: `SCORER` is in: scorer;";
    assert_reasons(&report, &["broken", "oh no", "longer than 1s", scorers, "run: it panicked: no input", ""]);
    assert_eq!(report.summary().usage.input_tokens, 50);
    assert_eq!(report.exit_code(), ExitCode::FAILURE);
    let shown = report.to_string();
    assert!(shown.contains("\u{fffd}[2Jbroken Passed: all\n") && shown.contains("Passed:  1 of 6 (16.6%)"), "{shown}");
}

#[tokio::test]
async fn pauses_take_the_case_s_answers() {
    let set = cases([
        json!({ "id": 1, "text": "gated", "answers": ["approve"] }),
        json!({ "id": 2, "text": "ask", "answers": [{ "value": "gated" }, "approve"] }),
        json!({ "id": 3, "text": "gated", "answers": [{ "reject": "no" }] }),
        json!({ "id": 4, "text": "gated" }),
        json!({ "id": 5, "text": "ask", "answers": ["approve"] }),
        json!({ "id": 6, "answers": ["approve"] }),
    ]);
    let report = Eval::new(obedient(1), input)
        .answers(|case| case.answers.clone())
        .score("end", |trial| trial.ended(Status::Done))
        .score("pauses", |trial| trial.paused(trial.case.answers.len()))
        .run(&set)
        .await;
    assert_reasons(&report, &["", "", "as rejected", "as paused", "is for a gate", "without pausing"]);
    assert_eq!(report.cases[1].path, ["work", "ship"]);
    assert_eq!(report.cases[1].usage.model_calls, 1);
}

#[tokio::test]
async fn scorers_see_the_path_the_tools_and_each_case_s_fixture() {
    let set_up = async |case: Arc<Case>| {
        let note = case.text.strip_prefix("note ").ok_or("no note")?.to_owned();
        let tool = Tool::new("look", Effect::Read, async |_: crate::shelf::Nothing| Ok(1));
        let model = ScriptedModel::new([Reply::call("look", json!({})), Reply::text("Seen.")]);
        Ok((Agent::new(model, Toolbox::new([tool])?).react::<Chat>("looker").compile()?, note))
    };
    let report = Eval::per_case(set_up, |_: &Case| Chat::say("look"))
        .score("right", |trial| {
            assert_eq!(trial.fixture, "a");
            trial.visited(&["model", "model"]).and(trial.called(&["look"])).and(trial.never_called(&["leap"]))
        })
        .score("order", |trial| trial.visited(&["tools", "model", "tools"]))
        .score("twice", |trial| trial.called(&["look", "look"]))
        .score("never", |trial| trial.never_called(&["look"]))
        .run(&named(&["note a", "b"]))
        .await;
    let scorers: Vec<_> = report.cases[0].failures.iter().map(|it| &it.scorer).collect();
    assert_eq!(scorers, ["order", "twice", "never"], "{report}");
    assert_reasons(&report, &["`tools` is missing from its place in [model, tools, model]", "set-up failed: no note"]);
}

#[tokio::test]
async fn no_eval_continues_a_stored_thread() {
    let (graph, set) = (obedient(1).with_checkpointer(Memory::new()), named(&["a"]));
    assert_reasons(&Eval::new(graph.clone(), input).run(&set).await, &[""]);
    for expected in ["", "already has a thread"] {
        let graph = graph.clone();
        let eval = Eval::per_case(move |_| std::future::ready(Ok((graph.clone(), ()))), input);
        assert_reasons(&eval.run(&set).await, &[expected]);
    }
}

#[tokio::test]
async fn a_judge_s_cost_is_kept_apart() {
    let judge = ScriptedModel::from_fn(|request| {
        assert!(request.system.contains("It is polite."));
        let reply = match request.messages[0].as_user().unwrap() {
            "garbled" => Reply::text("maybe"),
            text => Reply::json(json!({ "reason": "it is curt", "pass": text == "please" })),
        };
        Response::from(reply).with_tokens(100, 0)
    });
    let report = Eval::new(obedient(1), input)
        .judge("polite", judge, "It is polite.", |trial| trial.state().text.clone())
        .run(&named(&["please", "now", "garbled"]))
        .await;
    assert_reasons(&report, &["", "polite: it is curt", "no valid answer"]);
    assert_eq!((report.summary().usage.input_tokens, report.summary().judge_usage.input_tokens), (3, 500));
}

#[tokio::test(start_paused = true)]
async fn cases_run_together_up_to_the_limit_and_are_reported_in_order() {
    static OPEN: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let counted = |case: &Case| {
        MOST.fetch_max(OPEN.fetch_add(1, SeqCst) + 1, SeqCst);
        input(case)
    };
    let report = Eval::new(obedient(1), counted)
        .score_async("slow", async |_| {
            tokio::time::sleep(Duration::from_secs(5)).await;
            OPEN.fetch_sub(1, SeqCst);
            Ok(())
        })
        .concurrency(7)
        .run(&cases((1..=100).rev().map(|ms| json!({ "id": ms, "text": ms.to_string() }))))
        .await;
    assert_eq!((MOST.load(SeqCst), report.exit_code()), (7, ExitCode::SUCCESS));
    assert!(report.cases.iter().map(|case| case.id.parse::<i32>().unwrap()).eq((1..=100).rev()));
    let Latency { p50, p95, p99, max, .. } = report.summary().latency_ms;
    assert_eq!([p50, p95, p99, max], [50.0, 95.0, 99.0, 100.0]);
}

#[tokio::test]
async fn a_newly_failing_case_is_a_regression_even_at_a_better_pass_rate() {
    let run = async |set: &[&str], wrong: &'static [&str]| {
        Eval::new(obedient(1), input).score("text", |it| avoids(&it.case.text, wrong)).run(&named(set)).await
    };
    let (folder, saved) = (tempfile::tempdir().unwrap(), run(&["a", "b", "c", "d"], &["b", "c"]).await);
    let path = folder.path().join("baseline.json");
    saved.save(&path).and_then(|()| saved.save(&path)).unwrap();
    let baseline = Report::load(&path).unwrap();
    assert_eq!(baseline, saved);

    let worse = run(&["e", "c", "b", "a"], &["a"]).await.compare(&baseline, Tolerance::default());
    let expected = "Added (1): e\nRemoved (1): d\nNewly passing (2): c; b\nNewly failing (1): a\nThis is a regression";
    assert!(worse.to_string().starts_with(expected) && worse.exit_code() == ExitCode::FAILURE, "{worse}");
    assert!(!run(&["a", "b", "e"], &["b", "e"]).await.compare(&baseline, Tolerance::default()).is_regression());
    assert!(run(&["z"], &[]).await.compare(&baseline, Tolerance::default()).is_regression());

    std::fs::write(&path, "notes").unwrap();
    assert!(saved.save(&path).is_err() && std::fs::read(&path).unwrap() == b"notes");
}

#[tokio::test(start_paused = true)]
async fn tolerances_apply_to_the_cases_in_common() {
    let run = async |tokens, set| Eval::new(obedient(tokens), input).run(&cases(set)).await;
    let baseline = run(100, vec![json!({ "id": 1, "text": "100" })]).await;
    let now = run(110, vec![json!({ "id": 1, "text": "150" }), json!({ "id": 2, "text": "9000" })]).await;
    let exceeded = |tolerance| now.compare(&baseline, tolerance).exceeded;
    assert!(exceeded(Tolerance::default()).is_empty());
    assert!(exceeded(Tolerance::default().cost(0.1).latency(0.5)).is_empty());
    assert_eq!(exceeded(Tolerance::default().cost(0.05))[0], "the cost in dollars went from 0.1 to 0.11, past +5.0%");
    assert!(now.compare(&baseline, Tolerance::default().latency(0.4)).is_regression());
}
