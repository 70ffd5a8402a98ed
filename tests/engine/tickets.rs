//! Calls that are submitted to a worker, and followed in the log.

use serde_json::json;
use throughline::prelude::*;
use throughline::{News, Ticket};

use crate::harness::{Database, Job, eventually, on_stores};

on_stores!([memory, sqlite, postgres]: a_ticket_lasts_until_its_thread_rests, a_tail_reads_across_snapshots);

fn ticket(key: &str) -> Ticket {
    Ticket::new(key, &json!({ "of": key })).unwrap()
}

fn counting(storage: Storage) -> Graph<Job> {
    StateGraph::<Job>::new("counting")
        .add_node("add", async || Ok(Job::update().add_total(1)))
        .add_edge(START, "add")
        .add_conditional_edges("add", ["add", END], |job: &Job| if job.total < 0 { "add" } else { END })
        .gate("add", Gate::before().when(|job: &Job| job.note == "gate").named_only())
        .compile()
        .unwrap()
        .with_checkpointer(storage)
}

async fn a_ticket_lasts_until_its_thread_rests(database: Database) {
    let graph = counting(database.open().await);
    let (thread, stopped) = (graph.thread("t"), Worker::new().graph(&graph).start().await.unwrap());
    stopped.stop().await;
    for (key, note) in [("gated", "gate"), ("dropped", ""), ("gated", "a repeat"), ("last", "")] {
        let call = thread.invoke(Job::update().note(note)).if_busy(IfBusy::Enqueue).supersede();
        call.submit(&stopped, ticket(key)).await.unwrap();
    }
    thread.cancel_ticket("dropped").await.unwrap();
    let rival = thread.invoke(Job::update()).supersede().submit(&stopped, ticket("rival")).await;
    assert_eq!(rival.unwrap_err().kind(), ErrorKind::Busy);

    let worker = Worker::new().graph(&graph).start().await.unwrap();
    eventually(async || !thread.survey().await.unwrap().busy).await;
    let survey = thread.survey().await.unwrap();
    let ends: Vec<_> = survey.tickets.iter().map(|it| (it.key.as_str(), it.closed.unwrap().0)).collect();
    assert_eq!(ends, [("gated", Status::Paused), ("dropped", Status::Cancelled), ("last", Status::Done)]);
    assert_eq!((survey.tickets[2].note(), &survey.state.values["total"]), (Some(json!({ "of": "last" })), &json!(1)));

    assert_eq!(thread.retry().submit(&worker, ticket("idle")).await.unwrap_err().kind(), ErrorKind::Stale);
    assert_eq!(thread.undo_ticket("gated").await.err().unwrap().kind(), ErrorKind::Stale);
    assert_eq!(thread.undo_ticket("last").await.unwrap().values.total, 0);

    let pause = thread.invoke(Job::update().note("gate")).await.unwrap().paused().unwrap();
    thread.set_metadata([("team".into(), "blue".into())].into()).await.unwrap();
    assert!(pause.gates()[0].named_only && thread.state().await.unwrap().pause.as_ref() == Some(&*pause));
    assert!(thread.copy("copy").await.unwrap().survey().await.unwrap().tickets.is_empty());
}

async fn a_tail_reads_across_snapshots(database: Database) {
    let thread = counting(database.open().await).thread("t");
    thread.seed(Job::update().add_total(-600), Default::default()).await.unwrap();
    thread.invoke(Job::update()).await.unwrap();
    let totals = async |from| {
        let (mut tail, mut totals, mut more) = (thread.tail(from), Vec::new(), true);
        while more {
            more = tail.fetch().await.unwrap();
            while let Some(logged) = tail.advance(u64::MAX).unwrap() {
                totals.extend(tail.values("").unwrap()["total"].as_i64().filter(|_| logged.news == News::State));
            }
        }
        totals
    };
    assert_eq!(totals(2).await, Vec::from_iter(-600..=0));
    assert_eq!(totals(302).await, Vec::from_iter(-300..=0));
    thread.prune(Keep::Last(2)).await.unwrap();
    assert_eq!(totals(2).await, [-1, 0]);
}
