//! Streams and tracing spans.

use std::sync::Mutex;

use serde_json::json;
use throughline::prelude::*;
use tracing::instrument::WithSubscriber;

use crate::harness::{Compile, Effects, Job, JobUpdate, chain, eventually, fails, mark, nest, single, with_effects};

fn describe(event: &throughline::Event<Job>) -> String {
    let what = match &event.kind {
        EventKind::Update(update) => format!("update {:?}", update.log.items()),
        EventKind::Values(job) => format!("values {:?}", job.log),
        EventKind::SubgraphUpdate(update) => format!("update {:?}", update.get::<JobUpdate>().unwrap().log.items()),
        EventKind::SubgraphValues(job) => format!("values {}", job.to_json()["log"]),
        EventKind::ToolCall { name, .. } => format!("tool {name}"),
        EventKind::Custom(value) => format!("custom {value}"),
        EventKind::Paused(pause) => format!("paused at {}", pause.gates()[0].node),
        EventKind::Finished(outcome) => format!("finished {}", outcome.status()),
        other => format!("{other:?}"),
    };
    let path: Vec<_> = event.path().iter().map(|node| node.as_str()).chain(event.node()).collect();
    format!("{} {}: {what}", event.depth(), path.join("/"))
}

#[tokio::test]
async fn a_stream_reports_everything_in_order_with_its_place() {
    let speak = async |_: Arc<Job>, ctx: Ctx| {
        ctx.emit_token("Hi").await;
        ctx.emit_tool_call("search", "c1", &json!({})).await;
        ctx.emit(7).await;
        Ok(Job::update().push_log("x"))
    };
    let thread =
        nest("child", single(speak)).add_node("b", mark).add_edge("child", "b").interrupt_before("b").in_memory();
    let (mut events, mut seen) = (thread.invoke(Job::update()).stream().values(), Vec::new());
    while let Some(event) = events.next().await {
        seen.push(describe(&event.unwrap()));
    }
    let expected = r#"0 : RunStarted
0 : values []
0 : StepStarted { step: 1, nodes: ["child"] }
0 child: TaskStarted
1 child: values []
1 child: StepStarted { step: 1, nodes: ["only"] }
1 child/only: TaskStarted
1 child/only: Token("Hi")
1 child/only: tool search
1 child/only: custom 7
1 child/only: update ["x"]
1 child/only: TaskFinished
1 child: values ["x"]
1 child: StepFinished { step: 1 }
0 child: update ["x"]
0 child: TaskFinished
0 : values ["x"]
0 : StepFinished { step: 1 }
0 : paused at b
0 : finished paused"#;
    assert_eq!(seen.join("\n"), expected);
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_ends_its_stream_with_the_error() {
    let graph = single(async || Err::<(), _>("broken".into())).default_policy(Policy::new().retry(Retry::attempts(2)));
    let mut events: Vec<_> = futures_util::StreamExt::collect(graph.in_memory().invoke(Job::update()).stream()).await;
    fails(events.pop().unwrap(), ErrorKind::Failed, &["broken"]);
    let kinds: Vec<_> = events.into_iter().map(|event| event.unwrap().kind).collect();
    assert!(
        matches!(kinds[..], [.., EventKind::TaskRetrying { attempt: 1, .. }, EventKind::TaskFailed(_)]),
        "{kinds:?}"
    );
}

#[tokio::test]
async fn an_update_is_in_the_store_before_the_reader_hears_of_it() {
    let database = crate::harness::Database::sqlite();
    let thread = chain(&["a", "b", "c"]).on(database.open().await);
    let (mut events, mut updates) = (thread.invoke(Job::update()).stream(), 0);
    while let Some(event) = events.next().await {
        updates += usize::from(matches!(event.unwrap().kind, EventKind::Update(_)));
        assert!(thread.state().await.unwrap().values.log.len() >= updates);
    }
    assert_eq!(updates, 3);
}

#[tokio::test]
async fn a_slow_reader_holds_the_run_back_and_a_dropped_one_cancels_it() {
    let flood = async |_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        for _ in 0..5_000 {
            ctx.emit_token("x").await;
            effects.record("sent");
        }
        Ok(())
    };
    let effects = Effects::default();
    let thread = with_effects(&effects, flood).in_memory();
    let mut events = thread.invoke(Job::update()).stream();
    events.next().await.unwrap().unwrap();
    for _ in 0..1_000 {
        tokio::task::yield_now().await;
    }
    assert!((200..=257).contains(&effects.count("sent")), "{} were sent", effects.count("sent"));
    drop(events);
    eventually(async || thread.status().await.unwrap() == Status::Cancelled).await;
}

#[tokio::test]
async fn each_run_step_and_node_has_a_span() {
    #[derive(Default)]
    struct Output(Mutex<Vec<u8>>);
    impl std::io::Write for &Output {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let output = Arc::new(Output::default());
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(output.clone()).finish();
    let subscriber = tracing::Dispatch::new(subscriber);
    // With only one subscriber, tracing would cache the "off" that another test's thread reports for these spans.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _default = tracing::dispatcher::set_default(&subscriber);
    let speak = async || {
        tracing::info!("hello");
        Ok(())
    };
    let thread =
        chain(&["a"]).add_node("b", speak).add_node("c", speak).add_edge("a", "b").add_edge("a", "c").in_memory();
    thread.invoke(Job::update()).into_future().with_subscriber(subscriber.clone()).await.unwrap();

    let text = String::from_utf8(output.0.lock().unwrap().clone()).unwrap();
    for node in ["b", "c"] {
        let spans = format!(r#"run{{graph="job" thread="t"}}:step{{step=2}}:node{{node="{node}"}}"#);
        assert!(text.contains(&spans), "no {spans} in:\n{text}");
    }
}
