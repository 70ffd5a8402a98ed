//! Errors, each with a kind that a caller can act on.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::Name;
use crate::log::End;

/// Any error. Nodes and steps return it, so `?` works on everything, as does `Err("why".into())`.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a node or a step. The engine's own calls return `Result<T, Error>`.
pub type Result<T, E = BoxError> = std::result::Result<T, E>;

/// An error from the engine. It names the thread and the node, where there is one, and keeps its cause.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    thread: Option<Name>,
    node: Option<Name>,
    /// It is how some whole run ended, so a node that passes it on is not speaking of its own run.
    of_a_run: bool,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What went wrong, in terms that a web handler can map to a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// `compile` found defects in the graph.
    InvalidGraph,
    /// The input, edit, decision or id cannot be used. Nothing was changed.
    InvalidInput,
    /// No thread has this id.
    UnknownThread,
    /// The thread never had this pause, gate, question or doubt.
    UnknownPause,
    /// The thread has no such checkpoint.
    UnknownCheckpoint,
    /// A thread with this id exists already.
    ThreadExists,
    /// Someone else is running the thread.
    Busy,
    /// The pause has been replaced, so a decision on it no longer counts.
    Stale,
    /// The pause has been decided already.
    AlreadyDecided,
    /// The thread's last run has not ended, so it takes no new input.
    Unfinished,
    /// An at-most-once step may or may not have happened, and someone must say which first.
    InDoubt,
    /// A node, router, reducer or gate function failed or panicked.
    Failed,
    /// A node outlasted its timeout.
    Timeout,
    /// Two tasks of one step wrote a field that cannot combine their values.
    Conflict,
    /// A route named a node that was not declared as its target, or sent it the wrong input.
    InvalidRoute,
    /// The run took more steps than its limit.
    StepLimit,
    /// A [`Budget`](crate::Budget) had no room for the next step or call. [`Error::overrun`] says which.
    OverBudget,
    /// The run ran out of work while a join was still waiting.
    StuckJoin,
    /// A gate in a called graph was rejected.
    Rejected,
    /// A gate, a question or a run has passed its deadline.
    Expired,
    /// Something is past one of the stated limits.
    LimitExceeded,
    /// The data is encrypted, and the key is missing or wrong.
    Encrypted,
    /// A value would not read back from storage as it was written.
    Unstorable,
    /// The call needs a checkpointer and a thread.
    NoCheckpointer,
    /// The stored thread does not fit the running code. It was left untouched.
    Mismatch,
    /// The data was written by a newer version of Throughline.
    NewerFormat,
    /// A stored record is damaged or missing.
    Corrupt,
    /// The run's lease expired and someone else took the thread.
    LeaseLost,
    /// The checkpointer failed.
    Storage,
}

impl Error {
    /// Makes an error, for checkpointers and other extensions of the engine.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            thread: None,
            node: None,
            of_a_run: false,
            source: None,
        }))
    }

    /// Attaches the cause.
    #[must_use]
    pub fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The thread that the error concerns.
    pub fn thread(&self) -> Option<&str> {
        self.0.thread.as_deref()
    }

    /// The node that the error concerns. For a failure inside a subgraph, it is the root graph's node.
    pub fn node(&self) -> Option<&str> {
        self.0.node.as_deref()
    }

    /// The first error of type `E` among this error's causes.
    pub fn find<E: std::error::Error + 'static>(&self) -> Option<&E> {
        std::iter::successors(std::error::Error::source(self), |cause| cause.source())
            .find_map(|cause| cause.downcast_ref())
    }

    /// The budget that was used up, if that is what went wrong.
    pub fn overrun(&self) -> Option<&crate::Overrun> {
        self.find().filter(|_| self.kind() == ErrorKind::OverBudget)
    }

    /// The same kind of error, said to be about `what`, such as a field or a step.
    pub(crate) fn about(self, what: String) -> Self {
        Self::new(self.kind(), what).caused_by(self)
    }

    pub(crate) fn in_thread(mut self, thread: &Name) -> Self {
        self.0.thread = Some(thread.clone());
        self
    }

    pub(crate) fn of_a_run(mut self) -> Self {
        self.0.of_a_run = true;
        self
    }

    pub(crate) fn in_node(self, node: &Name) -> Self {
        let mut error = if self.0.node.is_some() { self.about(String::new()) } else { self };
        error.0.node = Some(node.clone());
        error
    }

    /// Wraps what user code returned. This run's own errors keep their kind on the way out of a node; another
    /// thread's do not, or its `Busy` would pass for ours.
    pub(crate) fn from_user(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(own) if own.0.thread.is_none() && !own.0.of_a_run => *own,
            Ok(foreign) => Self::new(ErrorKind::Failed, "").caused_by(*foreign),
            Err(other) => Self::new(ErrorKind::Failed, "").caused_by(other),
        }
    }

    /// How the run ends for good, if this is no failure but a rejection or a deadline on its way to the root.
    pub(crate) fn ending(&self) -> Option<End> {
        match self.kind() {
            ErrorKind::Rejected => self.find().cloned().map(End::Rejected),
            ErrorKind::Expired => self.find().cloned().map(End::TimedOut),
            _ => None,
        }
    }

    fn from_panic(what: &str, panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Self::new(ErrorKind::Failed, format!("{what} panicked: {}", text.unwrap_or("no message")))
    }
}

/// Runs user code, so that its panic fails the run and not the process.
#[inline]
pub(crate) fn guard<T>(what: &str, user_code: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(user_code)).map_err(|panic| Error::from_panic(what, &*panic))
}

/// Builds an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($format:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+)) };
}
pub(crate) use error;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, thread, node, source, .. } = &*self.0;
        let parts = [
            thread.as_ref().map(|thread| format!("thread `{}`", thread.escape_debug())),
            node.as_ref().map(|node| format!("node `{node}`")),
            Some(message.clone()).filter(|message| !message.is_empty()),
            source.as_ref().map(ToString::to_string),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
    }
}

/// Reads like `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
