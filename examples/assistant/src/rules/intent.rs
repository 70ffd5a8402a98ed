//! What a clause asks for.

use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};

use crate::time::When;
use crate::tools::tasks::Status;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Intent {
    Show(Filter),
    Schedule { title: String, when: When },
    AddTask { title: String, due: When },
    Act(Act, Object),
}

/// What is done to something that exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Act {
    Read,
    Delete,
    Complete,
    Reopen,
    Move(When),
    Rename(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Object {
    Search(Filter),
    /// Things that the last turn listed.
    Known(Vec<Item>, Pick),
    /// "It" or "them": what the clause before was about.
    Previous(Pick),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Event,
    Task,
    Mail,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Filter {
    /// With none, both events and tasks are searched.
    pub(super) kind: Option<Kind>,
    pub(super) words: String,
    pub(super) sender: String,
    pub(super) when: When,
    /// The last day on which a task may be due.
    #[serde(default)]
    pub(super) due_by: Option<Date>,
    /// All the words as a title, in case those read as a time or a pick are part of it: "Sunday brunch planning".
    #[serde(default)]
    pub(super) literal: String,
    /// For mail, open means unread.
    pub(super) status: Option<Status>,
    pub(super) pick: Pick,
}

/// Which of the matches are meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Pick {
    /// There must be just one.
    #[default]
    One,
    All,
    Oldest,
    Newest,
    Next,
    /// Counted from zero.
    Nth(usize),
    Last,
}

/// An event, task or email that a tool returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) id: i64,
    /// The words by which a person would tell it from others.
    pub(super) name: String,
    pub(super) label: String,
    pub(super) start: Option<DateTime>,
}

impl Kind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Task => "task",
            Self::Mail => "email",
        }
    }
}

impl Intent {
    pub(super) fn changes_something(&self) -> bool {
        !matches!(self, Self::Show(_) | Self::Act(Act::Read, _))
    }
}

impl Filter {
    /// Whether it says nothing but the kind and the pick, as "the second one" does.
    pub(super) fn is_bare(&self) -> bool {
        self.words.is_empty() && self.sender.is_empty() && self.when.is_empty() && self.due_by.is_none()
    }

    /// The filter to try if this one finds nothing.
    pub(super) fn literally(&self) -> Option<Self> {
        let differs = !self.words.is_empty() && (!self.when.is_empty() || self.pick != Pick::One);
        let Self { kind, status, .. } = *self;
        (differs && !self.literal.is_empty()).then(|| Self {
            kind,
            status,
            words: self.literal.clone(),
            ..Self::default()
        })
    }
}
