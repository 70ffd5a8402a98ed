//! Questions from inside a node.

use std::time::Duration;

use throughline::Pause;
use throughline::prelude::*;

use crate::harness::{Compile, Effects, Expect, Job, JobUpdate, fails, single, with_effects};

fn keys(pause: &Pause) -> Vec<&str> {
    pause.questions().iter().map(|question| question.key.as_str()).collect()
}

#[tokio::test]
async fn a_node_that_asks_twice_has_one_question_open_at_a_time() {
    let node = async |_: Arc<Job>, ctx: Ctx| {
        let name: String = ctx.ask("name", "Who?").await?;
        Ok(Job::update().add_total(ctx.ask("age", format!("How old is {name}?")).await?))
    };
    let thread = single(node).in_memory();
    let first = thread.invoke(Job::update()).await.paused();
    let second = thread.resume(Decision::answer(first.id(), "the cat")).await.paused();
    assert_eq!((keys(&second), second.questions()[0].payload.as_str()), (vec!["age"], Some("How old is the cat?")));
    fails(thread.resume(Decision::answer(&first.questions()[0].id, "the dog")).await, ErrorKind::AlreadyDecided, &[]);

    let id = &second.questions()[0].id;
    let mistyped = thread.resume(Decision::answer(id, "seven")).await.paused();
    assert!(mistyped.questions()[0].problem.as_ref().unwrap().contains("wrong type"));
    assert_eq!(thread.resume(Decision::answer(id, 7)).await.done().total, 7);
}

#[tokio::test(start_paused = true)]
async fn concurrent_questions_keep_their_own_answers_and_wait_for_a_running_step() {
    let node = async |_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        let ask = |key| ctx.ask::<String>(key, "Which?");
        let slow = ctx.step("slow", async |_| {
            effects.record("started");
            tokio::time::sleep(Duration::from_secs(60)).await;
            Ok("worked".to_string())
        });
        let (a, b, c, d) = tokio::try_join!(ask("a"), ask("b"), ask("c"), slow)?;
        Ok(Job::update().extend_log([a, b, c, d]))
    };
    let effects = Effects::default();
    let thread = with_effects(&effects, node).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    fails(thread.resume(Decision::answer(pause.id(), "?")).await, ErrorKind::InvalidInput, &["several questions"]);
    let [a, b, c] = pause.questions() else { panic!("expected three questions: {pause:?}") };
    assert_eq!(keys(&thread.resume(Decision::answer(&c.id, "C")).await.paused()), ["a", "b"]);
    let rest = Decision::answer(&b.id, "B").and(Decision::answer(&a.id, "A"));
    assert_eq!(thread.resume(rest).await.done().log, ["A", "B", "C", "worked"]);
    assert_eq!(effects.count("started"), 1);
}

#[tokio::test]
async fn a_changed_question_is_asked_again_and_one_no_longer_asked_is_withdrawn() {
    let node = async |job: Arc<Job>, ctx: Ctx| {
        let key = if job.note.is_empty() { "pay" } else { &job.note };
        Ok(Job::update().push_log(ctx.ask::<String>(key, format!("Pay {}?", job.total)).await?))
    };
    let thread = single(node).in_memory();
    let five = thread.invoke(Job::update().add_total(5)).await.paused();
    thread.update_state(Job::update().add_total(500)).await.unwrap();
    let more = thread.resume(Decision::answer(&five.questions()[0].id, "yes")).await.paused();
    assert_eq!(more.questions()[0].payload, "Pay 505?");

    thread.update_state(Job::update().note("other")).await.unwrap();
    assert_eq!(keys(&thread.resume(Decision::answer(&more.questions()[0].id, "yes")).await.paused()), ["other"]);
}

#[tokio::test]
async fn node_code_cannot_swallow_a_pause() {
    let impatient = async |_: Arc<Job>, ctx: Ctx| {
        let answer =
            tokio::select! { biased; answer = ctx.ask("sure", ()) => answer?, () = async {} => "skipped".to_string() };
        Ok(Job::update().push_log(answer))
    };
    let thread = single(impatient).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::answer(pause.id(), "yes")).await.done().log, ["yes"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_can_ask_through_any_handle_and_from_a_spawned_task() {
    async fn node(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
        let outer = ctx.step("outer", async |_| ctx.ask::<String>("q", 1).await);
        let own = ctx.step("own", async |step| tokio::spawn(async move { step.ask::<String>("q", 2).await }).await?);
        let (outer, own) = tokio::try_join!(outer, own)?;
        Ok(Job::update().extend_log([outer, own]))
    }
    let thread = single(node).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    let answers = pause.questions().iter().map(|question| Decision::answer(&question.id, question.payload.to_string()));
    assert_eq!(thread.resume(answers.collect()).await.done().log, ["1", "2"]);
}

#[tokio::test]
async fn an_approval_lasts_through_its_nodes_questions() {
    let node = async |_: Arc<Job>, ctx: Ctx| Ok(Job::update().note(ctx.ask::<String>("why", ()).await?));
    let thread = single(node).interrupt_before("only").in_memory();
    let gate = thread.invoke(Job::update()).await.paused();
    let question = thread.resume(Decision::approve(gate.id())).await.paused();
    assert_eq!((question.gates().len(), keys(&question)), (0, vec!["why"]));
    assert_eq!(thread.resume(Decision::answer(question.id(), "because")).await.done().note, "because");
}
