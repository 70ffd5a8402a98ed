//! The Throughline engine: state, graphs, the step machine and its log. Use it through the `throughline` crate.

// The derive names its crate as users know it.
extern crate self as throughline;

mod budget;
mod cause;
mod channel;
mod ctx;
mod decision;
mod delta;
mod error;
mod events;
pub mod fleet;
mod graph;
mod json;
mod limits;
mod log;
mod machine;
mod name;
mod observer;
mod outcome;
mod pause;
mod run;
mod state;
pub mod storage;
mod stored;
mod survey;
mod tail;
mod thread;
mod timestamp;
mod usage;
mod worker;

pub use budget::{Budget, Limit, Overrun};
pub use cause::{Approval, Cause, Rejection, Timeout};
pub use channel::{Channel, Signal, Topic};
pub use ctx::{Ctx, Permit, RecordedStep, Step, did_not_happen};
pub use decision::Decision;
pub use delta::{Delta, DeltaKind};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use events::{Event, EventKind, Events};
pub use graph::{
    Command, END, Edge, EdgeKind, Gate, Graph, IntoNode, Node, NodeShape, Policy, Retry, Route, START, Shape,
    StateGraph, Target, dispatch,
};
pub use json::{Dynamic, Storable};
pub use name::Name;
use name::strings;
pub use outcome::{Outcome, Paused, Status};
pub use pause::{Doubt, Listener, Pause, PauseId, Question, Side, Timer, WaitingGate};
pub use run::Durability;
pub use state::reducer::{NoItem, Summable};
pub use state::{Change, Input, Keyed, ListEdit, State, Update};
#[cfg(feature = "encryption")]
pub use storage::Keyring;
pub use storage::topics::{Publish, Published};
pub use storage::{Memory, Query, Rows, Storage, ThreadInfo};
pub use stored::view::{PartialText, SubgraphState, ThreadState};
pub use stored::{
    Activity, CallKind, CallMade, Checkpoint, CheckpointId, CheckpointKind, DecisionMade, Failure, History, Hop, Keep,
    Moment, Parent, Past, PastState, Post, Ruling, StoredThread, Timeline, Trail,
};
pub use thread::{Attached, Call, Detached, Edit, IfBusy, RunHandle, Thread};
pub use throughline_derive::State;
pub use timestamp::Timestamp;
pub use usage::{Cost, Spending, Spent, Usage};
pub use worker::{Worker, WorkerHandle};

/// Values attached to a thread, by which it can be found.
pub type Metadata = std::collections::BTreeMap<String, serde_json::Value>;

/// For a service in front of the engine, such as the HTTP server: accepting calls, and following runs from outside.
pub mod service {
    pub use crate::log::Ticket;
    pub use crate::observer::{Notice, Observer, Payload, Sent};
    pub use crate::survey::Survey;
    pub use crate::tail::{Logged, News, Tail};
}

/// What most programs need.
pub mod prelude {
    pub use std::sync::Arc;

    pub use crate::{
        Budget, Cause, Command, Ctx, Decision, Durability, END, ErrorKind, EventKind, Gate, Graph, IfBusy, Keep, Keyed,
        Memory, Node, Outcome, Policy, Query, Result, Retry, Route, START, Signal, State, StateGraph, Status, Storage,
        Thread, Topic, Update, Worker, did_not_happen, dispatch,
    };
}

#[doc(hidden)]
pub mod __private {
    pub use crate::state::reducer::{Add, Append, Custom, Merge, Reduce, Replace};
    pub use crate::state::{ById, Field, Initial, NoDefault, Visitor};
}
