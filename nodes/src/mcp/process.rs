//! A server that is a child process: what it inherits, and what it writes to standard error.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::{TokioChildProcess, Transport};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::sync::watch;

use crate::remote::Secrets;

/// What programs need in order to run at all, on Unix and on Windows. None is a secret.
const INHERITED: &str = "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER APPDATA COMSPEC HOMEDRIVE HOMEPATH \
    LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE";
const MAX_LINE_BYTES: u64 = 16 << 10;
/// Enough for an error and a short stack trace after it.
const KEPT_LINES: usize = 20;
/// How long a dying program's last lines may lag behind its standard output.
const LAST_WORDS: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Program {
    path: OsString,
    args: Vec<OsString>,
    pub(super) env: Vec<(String, OsString)>,
    pub(super) folder: Option<PathBuf>,
}

impl Program {
    pub(super) fn new(mut words: impl Iterator<Item = OsString>) -> Result<Self, String> {
        let path = words.next().ok_or("the command is empty")?;
        Ok(Self { path, args: words.collect(), env: Vec::new(), folder: None })
    }

    pub(super) fn spawn(&self, server: &str, secrets: &Secrets) -> Result<(Child, Stderr), String> {
        let mut command = Command::new(&self.path);
        let inherited = INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(&self.args).env_clear().envs(inherited).envs(self.env.iter().cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let spawned = TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn();
        let (child, pipe) = spawned.map_err(|error| format!("cannot start {}: {error}", self.path.display()))?;
        let (lines, kept) = watch::channel(VecDeque::new());
        if let Some(pipe) = pipe {
            tokio::spawn(drain(pipe, lines, server.into(), secrets.clone()));
        }
        Ok((Child(Some(child)), Stderr(Some(kept))))
    }
}

/// Kills its process group when dropped. rmcp leaves that to a task, which a runtime that is shutting down never runs.
pub(super) struct Child(Option<TokioChildProcess>);

impl Child {
    fn process(&mut self) -> &mut TokioChildProcess {
        self.0.as_mut().expect("only dropping takes the process")
    }
}

impl Transport<RoleClient> for Child {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.process().send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.process().receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.process().close().await
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(mut group) = self.0.take().and_then(TokioChildProcess::into_inner) {
            _ = group.start_kill();
        }
    }
}

/// The last lines of a program's standard error. An HTTP server has none.
#[derive(Clone, Default)]
pub(super) struct Stderr(Option<watch::Receiver<VecDeque<String>>>);

impl Stderr {
    /// Adds the lines to the reason why the program stopped answering.
    pub(super) async fn explain(&self, cause: String) -> String {
        let Some(mut lines) = self.0.clone() else { return cause };
        _ = tokio::time::timeout(LAST_WORDS, async { while lines.changed().await.is_ok() {} }).await;
        let lines = Vec::from_iter(lines.borrow().iter().cloned()).join(" ");
        if lines.is_empty() { cause } else { format!("{cause}; its last words were: {lines}") }
    }
}

/// A pipe that nobody reads would block the program, and an inherited one would write over the user's terminal.
async fn drain(pipe: ChildStderr, lines: watch::Sender<VecDeque<String>>, server: String, secrets: Secrets) {
    let (mut pipe, mut bytes, mut overlong) = (BufReader::new(pipe), Vec::new(), false);
    while let Ok(length @ 1..) = (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await {
        // A line that had to be split is dropped whole, because the split could fall inside a secret.
        let split = length as u64 == MAX_LINE_BYTES && !bytes.ends_with(b"\n");
        let line = secrets.excerpt(&String::from_utf8_lossy(&bytes));
        if !(split || overlong || line.is_empty()) {
            tracing::debug!(target: "throughline::mcp", server, "{line}");
            lines.send_modify(|lines| {
                lines.push_back(line);
                lines.drain(..lines.len().saturating_sub(KEPT_LINES));
            });
        }
        overlong = split;
        bytes.clear();
    }
}
