//! What a thread waits for, and which of it an id names.

use std::collections::HashMap;

use uuid::Uuid;

use super::{End, Frame, Hold, Image, Memo, Path, Standing};
use crate::error::error;
use crate::{Doubt, Error, Pause, PauseId, Question, WaitingGate, strings};

/// The kinds of thing that a decision can be about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Gate,
    Question,
    Doubt,
}

impl Image {
    pub(crate) fn id(&self, number: u64) -> PauseId {
        format!("{:016x}-{number}", self.incarnation.as_u64_pair().1).into()
    }

    pub(crate) fn idempotency_key(&self, path: &Path) -> Uuid {
        Uuid::new_v5(&self.incarnation, path.as_str().as_bytes())
    }

    fn open_holds(&self) -> impl Iterator<Item = (&Path, &Frame, &Hold)> {
        static ROOT: Path = Path::ROOT;
        let frames = [(&ROOT, &self.root)].into_iter().chain(&self.children);
        let holds = frames.filter_map(|(path, frame)| Some((path, frame, frame.hold.as_ref()?)));
        holds.filter(|(_, _, hold)| hold.standing == Standing::Open)
    }

    fn waits(&self) -> impl Iterator<Item = (u64, (Target, &Path))> {
        let memos = self.memos.iter().filter_map(|(path, memo)| match memo {
            Memo::Question { number, .. } => Some((*number, (Target::Question, path))),
            Memo::Intent { number, .. } => Some((*number, (Target::Doubt, path))),
            _ => None,
        });
        self.open_holds().map(|(path, _, hold)| (hold.number, (Target::Gate, path))).chain(memos)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.waits().next().is_some()
    }

    /// Whether an at-most-once step at or beneath `path` has an intent and no result.
    pub(crate) fn has_doubt(&self, path: &Path) -> bool {
        self.memos.range(path.subtree()).any(|(_, memo)| matches!(memo, Memo::Intent { .. }))
    }

    /// Guards whatever would discard the pending tasks.
    pub(crate) fn refuse_doubt(&self) -> Result<(), Error> {
        let Some(Doubt { key, node, .. }) = self.describe_waits().doubts.into_iter().next() else { return Ok(()) };
        Err(error!(
            InDoubt,
            "step `{key}` of node `{node}` is in doubt: `recover` the thread and say whether it happened"
        ))
    }

    pub(crate) fn pause(&self) -> Option<Pause> {
        matches!(self.end, Some(End::Paused)).then(|| self.describe_waits())
    }

    pub(crate) fn describe_waits(&self) -> Pause {
        let mut pause = Pause { id: self.id(self.numbered), gates: vec![], questions: vec![], doubts: vec![] };
        for (_, frame, hold) in self.open_holds() {
            pause.gates.extend(hold.gates.iter().map(|gate| WaitingGate {
                id: self.id(hold.number),
                subgraph: strings(&frame.subgraph),
                node: gate.node.to_string(),
                side: gate.side,
                prompt: gate.prompt.to_value(),
            }));
        }
        for (path, memo) in &self.memos {
            match memo {
                Memo::Question { number, origin, payload, problem } => pause.questions.push(Question {
                    id: self.id(*number),
                    subgraph: strings(&origin.subgraph),
                    node: origin.node.to_string(),
                    key: origin.key.clone(),
                    payload: payload.to_value(),
                    problem: problem.clone(),
                }),
                Memo::Intent { number, origin, problem } => pause.doubts.push(Doubt {
                    id: self.id(*number),
                    subgraph: strings(&origin.subgraph),
                    node: origin.node.to_string(),
                    key: origin.key.clone(),
                    idempotency_key: self.idempotency_key(path).to_string(),
                    problem: problem.clone(),
                }),
                _ => {}
            }
        }
        pause
    }

    /// Finds what each id names: its number, and the paths of the waits of that kind which it covers.
    pub(crate) fn resolve<'a>(
        &self,
        ids: impl Iterator<Item = (&'a PauseId, Target)>,
    ) -> Result<Vec<(u64, Vec<Path>)>, Error> {
        let mut open: HashMap<_, _> = self.waits().collect();
        let mut resolved = Vec::new();
        for (id, target) in ids {
            let number = self.number_of(id)?;
            let covered: Vec<_> = if matches!(self.end, Some(End::Paused)) && number == self.numbered {
                self.waits().filter(|(_, (kind, _))| *kind == target).map(|(number, _)| number).collect()
            } else if let Some((kind, _)) = open.get(&number) {
                Vec::from_iter((*kind == target).then_some(number))
            } else if self.decided.contains(&number) || self.waits().any(|(waiting, _)| waiting == number) {
                return Err(error!(AlreadyDecided, "`{id}` has been decided already"));
            } else {
                return Err(error!(Stale, "`{id}` is no longer open: read the thread's current pause"));
            };
            let noun = format!("{target:?}").to_lowercase();
            if covered.is_empty() {
                return Err(error!(InvalidInput, "this decision is for a {noun}, and `{id}` has none"));
            }
            if covered.len() > 1 && target != Target::Gate {
                return Err(error!(InvalidInput, "`{id}` has several {noun}s: name one by its own id"));
            }
            let paths = covered.iter().map(|number| open.remove(number).map(|(_, path)| path.clone()));
            let paths =
                paths.collect::<Option<_>>().ok_or_else(|| error!(AlreadyDecided, "`{id}` is decided twice"))?;
            resolved.push((number, paths));
        }
        Ok(resolved)
    }

    fn number_of(&self, id: &PauseId) -> Result<u64, Error> {
        let parts = id.split_once('-').filter(|(life, _)| life.len() == 16 && u64::from_str_radix(life, 16).is_ok());
        match parts.and_then(|(_, number)| number.parse().ok()) {
            Some(number) if self.id(number) != *id => Err(error!(
                Stale,
                "`{id}` belongs to another thread, or to this one before it was remade or rolled back"
            )),
            Some(number) if (1..=self.numbered).contains(&number) => Ok(number),
            _ => Err(error!(UnknownPause, "there is no pause `{}`", id.escape_debug())),
        }
    }
}
