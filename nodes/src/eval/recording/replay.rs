//! Standing in for a model with what it once said.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use regex::Regex;
use throughline::Result;

use super::fingerprint::Fingerprint;
use super::secrets::Secrets;
use super::{Answer, Call, Caller, Line};
use crate::eval::file::{self, FileError};
use crate::{Model, Request, Response, printable};

/// The calls that a [`Recorder`](super::Recorder) wrote, from which models are made that need no network.
///
/// A request gets the reply, usage and cost that were recorded for an equal request, or the error. Of equal requests,
/// each gets what the same step of the same thread got, however they race. Any other request is an error that says
/// where it differs from the nearest.
pub struct Recording {
    path: PathBuf,
    /// Whether each model has a price.
    models: BTreeMap<String, bool>,
    calls: Vec<Call>,
    ignored: Vec<Regex>,
}

impl Recording {
    /// Reads a file of up to 1 GiB. A last line that a crash cut short is left out.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let (mut models, mut calls) = (BTreeMap::new(), Vec::new());
        for (number, line) in file::lines(&file::read(path)?) {
            match serde_json::from_slice(line) {
                Ok(Line::Model { name, has_price }) => *models.entry(name).or_insert(true) &= has_price,
                Ok(Line::Call(call)) => calls.push(*call),
                Err(error) if !error.is_data() && !line.ends_with(b"\n") => {}
                Err(error) => {
                    let problem = format!("it is not part of a recording: {}", file::in_line(&error));
                    return Err(FileError::of(path, FileError::on_line(number, problem)));
                }
            }
        }
        calls.sort_by_key(|call| call.number);
        Ok(Self { path: path.into(), models, calls, ignored: Vec::new() })
    }

    /// Leaves what matches a regular expression out of the comparison of requests, such as the time in a prompt.
    ///
    /// It also matches a secret that the recorder hid. Keep it narrow: requests that differ only there count as equal.
    pub fn ignore(mut self, pattern: &str) -> Result<Self> {
        self.ignored.push(Regex::new(pattern)?);
        Ok(self)
    }

    /// Stands in for the only model that was recorded. Each model made by this starts from the beginning.
    pub fn replay(&self) -> Result<impl Model + Clone + use<>, FileError> {
        match self.models.keys().collect::<Vec<_>>()[..] {
            [name] => self.replay_of(name),
            _ => Err(self.lacks("exactly one model")),
        }
    }

    /// Stands in for the model with this [`name`](Model::name).
    pub fn replay_of(&self, name: &str) -> Result<impl Model + Clone + use<>, FileError> {
        let has_price = *self.models.get(name).ok_or_else(|| self.lacks(&format!("the model `{name}`")))?;
        let (secrets, mut answers) = (Secrets::in_environment(), BTreeMap::<_, Mutex<Answers>>::new());
        for call in self.calls.iter().filter(|call| call.model == name) {
            let mut request = call.request.clone();
            secrets.hide(&mut request);
            let answers = answers.entry(Fingerprint::of(&request, &self.ignored)).or_default();
            let Caller { place, thread } = call.caller.clone();
            answers.get_mut().0.insert((place, thread, call.number), call.answer.clone());
        }
        Ok(Arc::new(Replay { name: name.into(), has_price, answers, secrets, ignored: self.ignored.clone() }))
    }

    fn lacks(&self, wanted: &str) -> FileError {
        let names: Vec<_> = self.models.keys().map(String::as_str).collect();
        FileError::of(&self.path, format_args!("expected {wanted}, but the recording has [{}]", names.join(", ")))
    }
}

struct Replay {
    name: String,
    has_price: bool,
    answers: BTreeMap<Fingerprint, Mutex<Answers>>,
    secrets: Secrets,
    ignored: Vec<Regex>,
}

/// The answers to equal requests, by place, thread and number.
#[derive(Default)]
struct Answers(BTreeMap<(String, String, u64), Answer>);

impl Answers {
    /// The caller's own, or else one from its place in another thread, or else any.
    fn take(&mut self, Caller { place, thread }: &Caller) -> Option<Answer> {
        let first_from = |thread: &str| self.0.range((place.clone(), thread.into(), 0)..).next().map(|(key, _)| key);
        let own = first_from(thread).filter(|key| (&key.0, &key.1) == (place, thread));
        let key = own.or(first_from("").filter(|key| key.0 == *place)).or(self.0.keys().next())?.clone();
        self.0.remove(&key)
    }
}

impl Replay {
    fn answer(&self, request: &Request) -> Result<Answer> {
        let (caller, mut request) = (&request.caller, serde_json::to_value(request)?);
        self.secrets.hide(&mut request);
        let asked = Fingerprint::of(&request, &self.ignored);
        if let Some(answers) = self.answers.get(&asked) {
            let spent = "this request is made more often than it was recorded";
            return Ok(answers.lock().take(caller).ok_or(spent)?);
        }
        let neighbours =
            self.answers.range(..&asked).next_back().into_iter().chain(self.answers.range(&asked..).next());
        let why = match neighbours.map(|(recorded, _)| recorded).max_by_key(|recorded| asked.likeness(recorded)) {
            Some(nearest) => format!("against the nearest that was, {}", asked.difference(nearest)),
            None => format!("the recording has no call of `{}`", self.name),
        };
        Err(printable(&format!("this request was not recorded: {why}")).into())
    }
}

#[async_trait]
impl Model for Replay {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let response = match self.answer(request)? {
            Answer::Response(response) => response,
            Answer::Error(error) => return Err(error.into()),
        };
        for word in response.reply.content().split_inclusive(' ') {
            request.tokens.send(word).await;
        }
        Ok(response)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn has_price(&self) -> bool {
        self.has_price
    }
}
