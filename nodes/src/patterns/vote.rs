//! Asking several times, and counting the answers.

use std::cmp::Reverse;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use throughline::{Command, Ctx, Error, Node, Result, State, Update};

use super::ModelCall;

const AT_ONCE: usize = 8;

/// Makes several [`ModelCall`]s on one input, eight at a time, and counts equal answers.
///
/// A voter that fails abstains, and still counts towards the size of the vote, so failures never let a minority win.
/// If all fail, or a budget is used up, the vote fails.
#[must_use]
pub struct Vote<I, T> {
    voters: Vec<ModelCall<I, T>>,
    needed: usize,
}

/// How a [`Vote`] came out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally<T> {
    /// Each answer with its votes, most first.
    pub counts: Vec<(T, usize)>,
    /// The errors of the voters that abstained.
    pub failures: Vec<String>,
    /// The votes that a winner needs.
    pub needed: usize,
}

/// Why a [`Tally`] has no winner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Undecided {
    /// Several answers share the most votes.
    #[error("the vote was tied")]
    Tie,
    /// The leading answer has fewer votes than it needs.
    #[error("no answer had enough votes")]
    TooFewVotes,
}

impl<T> Tally<T> {
    /// The one answer that leads with enough votes. A tie is never broken.
    pub fn winner(&self) -> Result<&T, Undecided> {
        match self.counts.as_slice() {
            [(_, first), (_, second), ..] if first == second => Err(Undecided::Tie),
            [(answer, votes), ..] if *votes >= self.needed => Ok(answer),
            _ => Err(Undecided::TooFewVotes),
        }
    }
}

impl<I: Serialize + Send + Sync + 'static, T: PartialEq + Send + 'static> Vote<I, T> {
    /// A vote among calls that may differ in their prompts and models. For one call thrice, pass `vec![call; 3]`.
    pub fn new(voters: impl IntoIterator<Item = ModelCall<I, T>>) -> Self {
        let voters: Vec<_> = voters.into_iter().map(ModelCall::quiet).collect();
        Self { needed: voters.len() / 2 + 1, voters }
    }

    /// Sets the votes that a winner needs (more than half of all the voters).
    pub fn needs(self, needed: usize) -> Self {
        Self { needed, ..self }
    }

    /// Holds the vote inside a node of your own, recorded under `key`.
    pub async fn call(&self, ctx: &Ctx, key: &str, input: &I) -> Result<Tally<T>> {
        let (voters, needed) = (self.voters.len(), self.needed);
        if !(1..=voters).contains(&needed) {
            return Err(format!("a vote that needs {needed} of {voters} voters cannot be held").into());
        }
        let keys: Vec<_> = (0..voters).map(|place| format!("{key}/{place}")).collect();
        let calls: Vec<_> = self.voters.iter().zip(&keys).map(|(voter, key)| voter.call(ctx, key, input)).collect();
        let ballots: Vec<_> = stream::iter(calls).buffered(AT_ONCE).collect().await;

        let (mut counts, mut errors) = (Vec::<(T, usize)>::new(), Vec::new());
        for ballot in ballots {
            match ballot {
                Ok(answer) => match counts.iter_mut().find(|(known, _)| *known == answer) {
                    Some((_, votes)) => *votes += 1,
                    None => counts.push((answer, 1)),
                },
                // Trouble with the thread or a budget is the run's, and not the voter's.
                Err(error) if error.is::<Error>() => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        if counts.is_empty() {
            return Err(errors.swap_remove(0));
        }
        counts.sort_by_key(|(_, votes)| Reverse(*votes));
        Ok(Tally { counts, failures: errors.iter().map(ToString::to_string).collect(), needed })
    }

    /// A node whose input is the state. `update` says where the tally goes.
    pub fn node<U, F>(self, update: F) -> impl Node<I> + use<I, T, U, F>
    where
        I: State<Update = U>,
        U: Update<State = I>,
        F: Fn(Tally<T>) -> U + Send + Sync + 'static,
    {
        Poll(self, update)
    }
}

struct Poll<S, T, F>(Vote<S, T>, F);

impl<S: State, T: PartialEq + Send + 'static, F> Node<S> for Poll<S, T, F>
where
    F: Fn(Tally<T>) -> S::Update + Send + Sync + 'static,
{
    async fn run(&self, state: Arc<S>, ctx: Ctx) -> Result<Command<S>> {
        let tally = self.0.call(&ctx, "vote", &state).await?;
        Ok(Command::update(self.1(tally)))
    }
}
