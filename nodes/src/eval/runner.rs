//! Running a data set through a graph.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use throughline::{ErrorKind, Graph, Input, Memory, Result, State, Thread};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::judge::Judge;
use super::trial::Trace;
use super::{Answer, CaseResult, DataSet, Failure, Report, Trial};
use crate::{Model, printable};

const PROGRESS: &str = "Evaluating {wide_bar} {pos} of {len}, {msg}{eta} left";

/// The name in a [`Failure`] that is no scorer's.
const RUN: &str = "run";

/// How to run and score cases of the type `C` on a graph of the state `S`, each with a fixture `F`.
///
/// A case passes if its run does not fail and every scorer returns `Ok`. Its thread has the case's id.
#[must_use = "no case runs until `run` is awaited"]
pub struct Eval<C, S: State, F = ()> {
    set_up: AsyncOf<C, (Graph<S>, F)>,
    input: Of<C, Input<S>>,
    answers: Of<C, Vec<Answer>>,
    scorers: Vec<(String, Scorer<C, S, F>)>,
    timeout: Duration,
    concurrency: usize,
}

type AsyncOf<A, R> = Box<dyn Fn(Arc<A>) -> BoxFuture<'static, Result<R>> + Send + Sync>;
type Of<A, R> = Box<dyn Fn(&A) -> R + Send + Sync>;

enum Scorer<C, S, F> {
    Code(AsyncOf<Trial<C, S, F>, ()>),
    Judge(Judge, Of<Trial<C, S, F>, String>),
}

/// What is known of a case so far.
#[derive(Default)]
struct Notes {
    run: Trace,
    judges: Trace,
    started: Option<Instant>,
    ended: Option<Instant>,
    failures: Vec<Failure>,
}

impl<C: Send + Sync + 'static, S: State> Eval<C, S> {
    /// Runs each case on `graph`, from what `input` makes of it. Threads are kept in memory, never in the graph's store.
    pub fn new<I: Into<Input<S>>>(graph: Graph<S>, input: impl Fn(&C) -> I + Send + Sync + 'static) -> Self {
        Self::per_case(move |_| std::future::ready(Ok((graph.clone().with_checkpointer(Memory::new()), ()))), input)
    }
}

impl<C: Send + Sync + 'static, S: State, F: Send + Sync + 'static> Eval<C, S, F> {
    /// Like [`new`](Eval::new), with a graph and a fixture that `set_up` makes for each case, such as a database.
    ///
    /// Scorers find the fixture in the [`Trial`]. A graph that has a checkpointer keeps it.
    pub fn per_case<Fut, I: Into<Input<S>>>(
        set_up: impl Fn(Arc<C>) -> Fut + Send + Sync + 'static,
        input: impl Fn(&C) -> I + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<(Graph<S>, F)>> + Send + 'static,
    {
        Self {
            set_up: Box::new(move |case| set_up(case).boxed()),
            input: Box::new(move |case| input(case).into()),
            answers: Box::new(|_| Vec::new()),
            scorers: Vec::new(),
            timeout: Duration::from_secs(300),
            concurrency: 8,
        }
    }

    /// Gives a case's answers to its pauses, in order. One that is left over, or is of the wrong kind, fails the case.
    pub fn answers(self, answers: impl Fn(&C) -> Vec<Answer> + Send + Sync + 'static) -> Self {
        Self { answers: Box::new(answers), ..self }
    }

    /// Adds a scorer. Its error is the reason that the report gives.
    pub fn score(self, name: &str, scorer: impl Fn(&Trial<C, S, F>) -> Result<()> + Send + Sync + 'static) -> Self {
        self.score_async(name, move |trial| std::future::ready(scorer(&trial)))
    }

    /// Like [`score`](Self::score), for a scorer that waits, as on a database.
    pub fn score_async<Fut>(
        mut self,
        name: &str,
        scorer: impl Fn(Arc<Trial<C, S, F>>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<()>> + Send + 'static,
    {
        self.scorers.push((name.into(), Scorer::Code(Box::new(move |trial| scorer(trial).boxed()))));
        self
    }

    /// Adds a scorer that asks `model` whether the text from `work` meets `rubric`. What it uses is reported apart.
    pub fn judge(
        mut self,
        name: &str,
        model: impl Model,
        rubric: &str,
        work: impl Fn(&Trial<C, S, F>) -> String + Send + Sync + 'static,
    ) -> Self {
        self.scorers.push((name.into(), Scorer::Judge(Judge::new(model, rubric), Box::new(work))));
        self
    }

    /// Limits a case's time, from its set-up to its last scorer (5 minutes).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how many cases run at once (8, and at least 1).
    pub fn concurrency(self, cases: usize) -> Self {
        Self { concurrency: cases.max(1), ..self }
    }

    /// Runs every case, with a progress bar if standard error is a terminal. Dropping the future stops them all.
    ///
    /// A case that fails, panics or runs out of time is a failed case, and the others go on.
    pub async fn run(self, cases: &DataSet<C>) -> Report {
        let style = ProgressStyle::with_template(PROGRESS).expect("the template is valid");
        let bar = ProgressBar::new(cases.cases.len() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        bar.tick();
        let eval = Arc::new(self);
        let (mut waiting, mut running) = (cases.cases.iter().cloned().enumerate(), JoinSet::new());
        let (mut results, mut failed) = (Vec::new(), 0);
        loop {
            for (position, (id, case)) in waiting.by_ref().take(eval.concurrency - running.len()) {
                running.spawn(eval.clone().result(id, case).map(move |result| (position, result)));
            }
            let Some(joined) = running.join_next().await else { break };
            let (position, result) = joined.expect("a case catches its own panics");
            if !result.passed() {
                failed += 1;
                bar.set_message(format!("{failed} failed, "));
            }
            bar.inc(1);
            results.push((position, result));
        }
        results.sort_by_key(|(position, _)| *position);
        Report { cases: results.into_iter().map(|(_, result)| result).collect() }
    }

    async fn result(self: Arc<Self>, id: String, case: Arc<C>) -> CaseResult {
        let mut notes = Notes::default();
        let attempt = tokio::time::timeout(self.timeout, unless_panic(self.attempt(&id, case, &mut notes))).await;
        let attempt = attempt.unwrap_or_else(|_| Err(format!("it took longer than {:?}", self.timeout).into()));
        notes.failures.extend(attempt.err().map(|error| Failure::new(RUN, error)));
        let ran = notes.started.map(|started| notes.ended.unwrap_or_else(Instant::now) - started);
        CaseResult {
            id,
            failures: notes.failures,
            path: notes.run.path.iter().map(|node| printable(node)).collect(),
            tools: notes.run.tool_calls.iter().map(|call| printable(&call.name)).collect(),
            usage: notes.run.usage,
            judge_usage: notes.judges.usage,
            latency_ms: ran.map(|ran| ran.as_micros() as f64 / 1e3),
        }
    }

    async fn attempt(&self, id: &str, case: Arc<C>, notes: &mut Notes) -> Result<()> {
        let (graph, fixture) = (self.set_up)(case.clone()).await.map_err(|error| format!("set-up failed: {error}"))?;
        let thread = new_thread(graph, id).await?;
        let (input, mut answers) = ((self.input)(&case), (self.answers)(&case).into_iter());

        notes.started = Some(Instant::now());
        let outcome = notes.run.drive(&thread, input, &mut answers).await?;
        notes.ended = Some(Instant::now());
        if answers.len() > 0 {
            notes.failures.push(Failure::new(RUN, "it ended without pausing for an answer that the case has"));
        }

        let Trace { path, tool_calls, pauses, usage } = &notes.run;
        let (path, tool_calls, pauses) = (path.clone(), tool_calls.clone(), pauses.clone());
        let trial = Arc::new(Trial { case, fixture, outcome, path, tool_calls, pauses, usage: *usage });
        for (name, scorer) in &self.scorers {
            let scored = unless_panic(async {
                match scorer {
                    Scorer::Code(score) => score(trial.clone()).await,
                    Scorer::Judge(judge, work) => judge.hear(id, work(&trial), &mut notes.judges).await,
                }
            });
            let failure = scored.await.err().map(|error| Failure::new(name, error));
            notes.failures.extend(failure);
        }
        Ok(())
    }
}

/// A thread that an earlier eval left in the store would carry its state into this one.
async fn new_thread<S: State>(graph: Graph<S>, id: &str) -> Result<Thread<S>> {
    let thread = graph.thread(id.to_owned());
    match thread.status().await {
        Ok(_) => Err("its store already has a thread with the case's id: give each eval a fresh store".into()),
        Err(error) => match error.kind() {
            ErrorKind::UnknownThread => Ok(thread),
            ErrorKind::NoCheckpointer => Ok(graph.with_checkpointer(Memory::new()).thread(id.to_owned())),
            _ => Err(error.into()),
        },
    }
}

async fn unless_panic(work: impl Future<Output = Result<()>>) -> Result<()> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(format!("it panicked: {}", text.unwrap_or("no message")).into())
    })
}
