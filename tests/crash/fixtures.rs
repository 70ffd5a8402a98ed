//! Databases that were written by each format version, with a thread stopped in every way.
//!
//! `tests/fixtures/README.md` says how they are made. Later versions may add to this graph, but must keep the rest.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;
use throughline::service::Ticket;
use throughline::{Keyring, Usage};

use crate::common::probe::{Fault, Probe};
use crate::common::{Database, eventually};
use crate::stage::{Actor, Stage};

const WAYS: [&str; 20] = [
    // First, so that its worker finds nothing else to run.
    "submitted",
    "gate before",
    "gate after",
    "gate deadline",
    "question",
    "doubt",
    "sleep",
    "retry",
    "signal",
    "signal sent",
    "topic",
    "failed",
    "cancelled",
    "crashed",
    "decided",
    "queued",
    "pruned",
    "encrypted",
    "forked",
    "run deadline",
];
const GO: Signal<u8> = Signal::new("go");
const NEWS: Topic<u8> = Topic::new("news");
const BRIEF: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item(u8, String);

impl Keyed for Item {
    type Id = u8;

    fn id(&self) -> &u8 {
        &self.0
    }
}

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Kept {
    way: String,
    #[state(append)]
    log: Vec<String>,
    #[state(add)]
    sum: u8,
    #[state(merge)]
    map: BTreeMap<u8, f64>,
    #[state(by_id)]
    items: Vec<Item>,
    #[state(reduce = Ord::max)]
    most: u8,
}

/// Stops inside a subgraph, beside finished dispatches, a half-filled join and a deferred node.
fn graph(writing: bool) -> Result<Graph<Kept>> {
    let stop = async move |kept: Arc<Kept>, ctx: Ctx| {
        let call = async |step: throughline::Step| {
            step.permit_model_call("model", true).await?.record("model", Usage::model_call(3, 4)).await?;
            Ok(writing)
        };
        let recorded = ctx.step("recorded", call).await?;
        let value = match kept.way.as_str() {
            "question" => ctx.ask("number", "Which?").await?,
            "doubt" => ctx.step("pay", async |_| Err::<u8, _>("lost".into())).at_most_once().await?,
            "sleep" => ctx.sleep("nap", BRIEF).await.map(|()| 7)?,
            "signal" | "signal sent" => ctx.receive(&GO).await?,
            "topic" => ctx.receive(&NEWS).await?,
            "failed" | "retry" if writing => return Err(kept.way.clone().into()),
            _ => 7,
        };
        Ok(Kept::update().push_log(format!("{recorded} {value}")))
    };
    let gated = |kept: &Kept| {
        ["submitted", "gate before", "cancelled", "decided", "queued", "pruned", "encrypted", "forked", "run deadline"]
            .contains(&&*kept.way)
    };
    let retry = Retry::attempts(2)
        .backoff(Duration::from_secs(121), Duration::from_secs(121))
        .when(|it| it.to_string() == "retry");
    let child = StateGraph::<Kept>::new("child")
        .add_node("stop", stop)
        .add_node("last", async || Ok(()))
        .add_sequence([START, "stop", "last"])
        .policy("stop", Policy::new().retry(retry))
        .gate("stop", Gate::after().when(|kept: &Kept| kept.way == "gate after"))
        .gate("last", Gate::before().when(gated).prompt(|kept| kept.log.clone()))
        .add_node("timed", async || Ok(()))
        .add_conditional_edges("last", ["timed", END], |kept| if kept.way == "gate deadline" { "timed" } else { END })
        .gate("timed", Gate::before().deadline(BRIEF).on_timeout(END));
    let item = async |id: u8| {
        Ok(Kept::update()
            .add_sum(id)
            .merge_map([(id, 0.1)])
            .upsert_items(Item(id, "\0🦀".into()))
            .remove_items(id - 1)
            .reduce_most(id))
    };
    let mark = async |_: Arc<Kept>, ctx: Ctx| Ok(Kept::update().push_log(ctx.node()));
    Ok(StateGraph::<Kept>::new("kept")
        .add_node("first", mark)
        .add_node("joined", mark)
        .add_node("deferred", mark)
        .add_worker("item", item)
        .add_subgraph(
            "child",
            child.compile()?,
            |kept| Kept::update().way(&kept.way),
            |kept| Kept::update().extend_log(kept.log),
        )
        .add_sequence([START, "first", "child"])
        .fan_out("first", "item", |_| [1_u8, 3, 4])
        .add_join(["first", "child"], "joined")
        .add_edge("first", "deferred")
        .defer("deferred")
        .compile()?)
}

fn keyed(storage: &Storage, way: &str) -> Storage {
    if way == "encrypted" { storage.clone().with_encryption(Keyring::new(1, &[7; 32])) } else { storage.clone() }
}

pub(crate) async fn write(actor: Actor) -> Result<()> {
    let storage = actor.store().await?.storage();
    for way in WAYS {
        let storage = if way == "crashed" {
            Probe::new(storage.clone(), Fault::DiesAfterAppends(5)).into()
        } else {
            keyed(&storage, way)
        };
        let graph = graph(true)?.with_checkpointer(storage);
        let thread = graph.thread(if way == "forked" { "parent" } else { way });
        let call = thread.invoke(Kept::update().way(way)).key("first").metadata("way", way);
        if way == "submitted" {
            let worker = Worker::new().graph(&graph).start().await?;
            call.submit(&worker, Ticket::new("first", &"note")?).await?;
            eventually(|| async { thread.status().await.ok() == Some(Status::Paused) }).await;
            worker.shutdown().await;
            continue;
        }
        let pause =
            if way == "run deadline" { call.deadline(BRIEF) } else { call }.await.ok().and_then(Outcome::paused);
        let approval = pause.map(|pause| Decision::approve(pause.id())).unwrap_or_default();
        match way {
            "signal sent" => thread.signal(&GO, 7).await?,
            "cancelled" => _ = thread.cancel().await?,
            "decided" => thread.decide(approval.by("ops")).await?,
            "queued" => _ = thread.start(Kept::update().way("next")).if_busy(IfBusy::Enqueue).key("second").await?,
            "pruned" => thread.prune(Keep::Last(1)).await?,
            "forked" => _ = thread.fork(thread.history().await?[0].id, way).await?,
            _ => {}
        }
    }
    storage.close().await;
    Ok(())
}

pub(crate) async fn every_stored_format_opens_and_resumes(stage: Stage) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    match &stage.database {
        Database::Postgres(_) => {
            stage.database.execute(&std::fs::read_to_string(folder.join("postgres.sql")).unwrap()).await
        }
        _ => _ = std::fs::copy(folder.join("threads.sqlite"), stage.database.location()).unwrap(),
    }
    let storage = stage.database.open().await;
    assert_eq!(storage.publish(&NEWS, 7).await.unwrap().reached, ["topic"]);
    storage.thread("signal").signal(&GO, 7).await.unwrap();
    let survey = storage.thread("submitted").survey().await.unwrap();
    assert_eq!(Vec::from_iter(survey.tickets().map(Ticket::note::<String>)), [Some("note".into())]);
    assert_eq!(storage.thread("submitted").inspect().await.unwrap().usage.run.tokens(), 7);
    for way in WAYS {
        let thread = graph(false).unwrap().with_checkpointer(keyed(&storage, way)).thread(way);
        assert!(!thread.history().await.unwrap().is_empty() && thread.state().await.unwrap().metadata["way"] == way);
        let mut outcome = thread.retry().await.unwrap();
        while let Outcome::Paused(pause) = outcome {
            let decision = match (pause.questions(), pause.doubts()) {
                ([question], _) => Decision::answer(&question.id, 7),
                (_, [doubt]) => Decision::happened(&doubt.id, 7),
                _ => Decision::approve(pause.id()),
            };
            outcome = thread.resume(decision).await.unwrap_or_else(|error| panic!("{error}"));
        }
        let Outcome::Done(kept) = outcome else {
            assert_eq!((way, outcome.status()), ("run deadline", Status::TimedOut));
            continue;
        };
        let expected = Kept {
            way: way.into(),
            log: ["first", "true 7", "joined", "deferred"].map(Into::into).into(),
            sum: 8,
            map: [(1, 0.1), (3, 0.1), (4, 0.1)].into(),
            items: [1, 4].map(|id| Item(id, "\0🦀".into())).into(),
            most: 4,
        };
        assert_eq!(kept, expected);
        assert_eq!(thread.recover().await.unwrap().state().way, if way == "queued" { "next" } else { way });
    }
}
