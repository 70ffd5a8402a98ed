//! Writing a model's calls to a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use throughline::Result;

use super::secrets::Secrets;
use super::{Answer, Call, Line};
use crate::eval::FileError;
use crate::{Model, Request, Response};

/// Writes the calls of the models that it wraps to one file, for a [`Recording`](super::Recording) to replay.
///
/// A call is written before its reply is returned, so a killed process loses none that was used. The file holds
/// prompts, replies and errors, and never a provider's headers. Values of 16 bytes or more are hidden if they are those
/// of environment variables with `KEY`, `TOKEN`, `SECRET` or `PASSWORD` as a word of their name.
#[derive(Clone)]
pub struct Recorder {
    tape: Arc<Tape>,
    secrets: Secrets,
}

struct Tape {
    path: PathBuf,
    /// `None` once a write has failed, because a line after half of another could not be read.
    file: Mutex<Option<File>>,
    calls: AtomicU64,
}

impl Recorder {
    /// Starts a file. It refuses one that has anything in it, since that was paid for or is something else.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let file = File::options().create(true).append(true).open(path).map_err(|error| FileError::of(path, error))?;
        if file.metadata().map_err(|error| FileError::of(path, error))?.len() > 0 {
            return Err(FileError::of(path, "it exists already: delete it, or record to another file"));
        }
        let tape = Tape { path: path.into(), file: Mutex::new(Some(file)), calls: AtomicU64::new(0) };
        Ok(Self { tape: Arc::new(tape), secrets: Secrets::in_environment() })
    }

    /// Also hides this text, in the calls of the models that are wrapped from now on.
    #[must_use]
    pub fn hide(self, secret: impl Into<String>) -> Self {
        Self { secrets: self.secrets.and(secret.into()), ..self }
    }

    /// A model that behaves as `model` does, and records. Give it its price first, so that costs are recorded too.
    pub fn wrap<M: Model>(&self, model: M) -> Result<impl Model + Clone + use<M>, FileError> {
        self.write(&Line::Model { name: model.name().into(), has_price: model.has_price() })?;
        Ok(Arc::new(Recorded { model, recorder: self.clone() }))
    }

    fn write(&self, line: &Line) -> Result<(), FileError> {
        let write = || -> io::Result<()> {
            let mut line = serde_json::to_value(line)?;
            self.secrets.hide(&mut line);
            let text = format!("{line}\n");
            let mut slot = self.tape.file.lock();
            let mut file = slot.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
            file.write_all(text.as_bytes())?;
            *slot = Some(file);
            Ok(())
        };
        write().map_err(|error| FileError::of(&self.tape.path, format_args!("cannot record: {error}")))
    }
}

struct Recorded<M> {
    model: M,
    recorder: Recorder,
}

#[async_trait]
impl<M: Model> Model for Recorded<M> {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let number = self.recorder.tape.calls.fetch_add(1, Ordering::Relaxed);
        let answered = self.model.complete(request).await;
        let answer = match &answered {
            Ok(response) => Answer::Response(response.clone()),
            Err(error) => Answer::Error(error.to_string()),
        };
        let (caller, model) = (request.caller.clone(), self.name().into());
        let call = Call { number, caller, model, request: serde_json::to_value(request)?, answer };
        self.recorder.write(&Line::Call(Box::new(call)))?;
        answered
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn has_price(&self) -> bool {
        self.model.has_price()
    }
}
