//! A call that runs a thread, and its options.

use std::marker::PhantomData;

use futures_util::future::BoxFuture;

use super::open::Opened;
use super::{RunHandle, Thread};
use crate::error::error;
use crate::events::Sink;
use crate::log::{Book, End, Image, Path, Record};
use crate::machine::Machine;
use crate::run::{Owner, outcome};
use crate::state::codec;
use crate::storage::{Head, busy, check_name};
use crate::{Decision, Durability, Error, ErrorKind, Events, Input, Metadata, Outcome, State};

/// A call that runs a thread. Await it for the [`Outcome`], or [`stream`](Self::stream) or [`detach`](Self::detach) it.
///
/// Dropping the future cancels the run: its tasks are aborted, and the thread is released as cancelled.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<S: State, Mode = Attached> {
    thread: Thread<S>,
    request: Request<S>,
    options: Options,
    mode: PhantomData<Mode>,
}

/// Marks a [`Call`] that returns when the run stops.
pub struct Attached;

/// Marks a [`Call`] that returns a [`RunHandle`] once its input or decision is on disk.
pub struct Detached;

pub(super) enum Request<S: State> {
    Input(Input<S>),
    Decide(Decision),
    Recover,
    Retry,
}

#[derive(Default)]
struct Options {
    key: Option<String>,
    supersede: bool,
    metadata: Metadata,
    durability: Option<Durability>,
}

/// What came of asking for the thread.
pub(super) enum Begun<S: State> {
    Claimed(Box<Owner<S>>),
    /// There was nothing to run.
    Standing(Outcome<S>),
    /// An earlier call had this key.
    Duplicate(String),
}

impl<S: State> Call<S> {
    pub(super) fn new(thread: Thread<S>, request: Request<S>) -> Self {
        Self { thread, request, options: Options::default(), mode: PhantomData }
    }

    /// Runs in the background. The call returns once its input or decision is on disk.
    pub fn detach(self) -> Call<S, Detached> {
        Call { thread: self.thread, request: self.request, options: self.options, mode: PhantomData }
    }

    /// Runs as a stream of events.
    pub fn stream(self) -> Events<S> {
        Events::new(|sink| self.run(Some(sink)))
    }

    async fn run(self, sink: Option<Sink>) -> Result<Outcome<S>, Error> {
        let thread = self.thread.clone();
        match self.begin(sink).await? {
            Begun::Claimed(owner) => owner.run().await,
            Begun::Standing(outcome) => Ok(outcome),
            Begun::Duplicate(key) => thread.follow(key).await,
        }
    }
}

impl<S: State, Mode> Call<S, Mode> {
    /// Makes new input safe to send twice: a repeat with the same key starts nothing, and finds the first call's run.
    ///
    /// A thread remembers its last 1,000 keys. Decisions need none, since each can be spent only once.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.options.key = Some(key.into());
        self
    }

    /// Lets new input drop the pending work of a run that is paused, failed or stopped. A step in doubt still refuses.
    pub fn supersede(mut self) -> Self {
        self.options.supersede = true;
        self
    }

    /// Attaches a value to the thread, by which [`Storage::threads`](crate::Storage::threads) can find it.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.options.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets when this call's steps reach the disk.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.options.durability = Some(durability);
        self
    }

    pub(super) async fn begin(self, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        let Self { thread, request, options, .. } = self;
        thread.named(thread.begin(request, options, sink)).await
    }
}

impl<S: State> Thread<S> {
    /// Loads and checks the thread, and then claims it on that head, in the same commit as the input or decision.
    async fn begin(&self, request: Request<S>, options: Options, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        let key = options.key.clone().filter(|_| matches!(request, Request::Input(_)));
        key.iter().try_for_each(|key| check_name("a key", key))?;
        let opened = self.open_if_exists().await?;
        if let Some(key) = key.clone().filter(|key| has_key(opened.as_ref(), key)) {
            return Ok(Begun::Duplicate(key));
        }
        let (mut opened, mut machine) = match (request, opened) {
            (Request::Input(input), None) => self.first_run(input, &options)?,
            (Request::Input(input), Some(opened)) => self.next_run(opened.unless_held()?, input, &options)?,
            (_, None) => return Err(super::open::unknown()),
            (Request::Decide(decision), Some(mut opened)) => {
                // A decision that has been made already says so, even while its run is under way.
                decision.record(&mut opened.book)?;
                self.restored(opened.unless_held()?)?
            }
            (request, Some(mut opened)) => match (&opened.book.image().end, request) {
                (None | Some(End::Cancelled | End::Stopped), _) | (Some(End::Failed(_)), Request::Retry) => {
                    opened.book.write(Record::Resume)?;
                    self.restored(opened.unless_held()?)?
                }
                _ => return standing(opened.book.image()).map(Begun::Standing),
            },
        };
        opened.write_from(&mut machine)?;
        if !options.metadata.is_empty() {
            crate::json::Json::encode(&options.metadata)?;
            opened.book.write(Record::Metadata(options.metadata))?;
        }
        let has_mail = opened.has_mail;
        match (Owner::claim(machine, self.journal(opened, options.durability)?, sink, has_mail).await, key) {
            (Err(error), Some(key)) if error.kind() == ErrorKind::Busy => {
                let raced_by_itself = has_key(self.open_if_exists().await?.as_ref(), &key);
                if raced_by_itself { Ok(Begun::Duplicate(key)) } else { Err(busy()) }
            }
            (claimed, _) => claimed.map(|owner| Begun::Claimed(Box::new(owner))),
        }
    }

    fn first_run(&self, input: Input<S>, options: &Options) -> Result<(Opened, Machine<S>), Error> {
        let (plan, (mut state, update)) = (self.graph.plan.clone(), Machine::first_state(input)?);
        let mut book = Book::fresh(Image::new(self.id.clone(), Machine::first_frame(&plan, &mut state, &[])?));
        book.write(Record::Run { key: options.key.clone(), after: 0, reset: Vec::new() })?;
        let mut machine = Machine::new(plan, Path::ROOT, state, 0, true);
        machine.start(update)?;
        Ok((Opened::unheld(book, Head::default()), machine))
    }

    fn next_run(&self, mut opened: Opened, input: Input<S>, options: &Options) -> Result<(Opened, Machine<S>), Error> {
        let Input::Update(update) = input else {
            return Err(error!(
                ThreadExists,
                "it exists already, so pass an update: a whole state would discard its own"
            ));
        };
        let image = opened.book.image();
        if !image.is_finished() && !options.supersede {
            let status = super::view::status(image, false);
            return Err(error!(
                Unfinished,
                "its run is {status}: carry that on, or use `supersede` to drop its pending work"
            ));
        }
        image.refuse_doubt()?;
        let mut machine = Machine::idle(self.graph.plan.clone(), &mut opened.book, Path::ROOT)?;
        opened.book.write(Record::Run {
            key: options.key.clone(),
            after: opened.head.sequence,
            reset: machine.reset()?,
        })?;
        machine.start(update)?;
        Ok((opened, machine))
    }

    pub(super) fn restored(&self, mut opened: Opened) -> Result<(Opened, Machine<S>), Error> {
        let machine = Machine::restore(self.graph.plan.clone(), &mut opened.book, Path::ROOT)?;
        Ok((opened, machine))
    }
}

fn has_key(opened: Option<&Opened>, key: &str) -> bool {
    opened.is_some_and(|opened| opened.book.image().keys.iter().any(|run| run.key == key))
}

pub(super) fn standing<S: State>(image: &Image) -> Result<Outcome<S>, Error> {
    outcome(image, codec::from_document(&image.root.state)?)
}

impl<S: State> IntoFuture for Call<S> {
    type Output = Result<Outcome<S>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run(None))
    }
}

impl<S: State> IntoFuture for Call<S, Detached> {
    type Output = Result<RunHandle<S>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let thread = self.thread.clone();
        Box::pin(async move { self.begin(None).await.map(|begun| RunHandle::new(thread, begun)) })
    }
}
