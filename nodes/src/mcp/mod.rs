//! The tools of a Model Context Protocol server, kept current in a toolbox.

mod connection;
mod content;
mod failure;
mod link;
mod process;
mod schema;
mod session;
mod tool;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use self::connection::McpConnection;
use self::process::Program;
pub use self::tool::Trust;
use crate::remote::{self, Credentials};
use crate::{Tool, Toolbox, ToolboxError};

const TIMEOUT: Duration = Duration::from_secs(60);

/// How to reach an MCP server. [`connect`](Self::connect) adds its tools to a toolbox.
///
/// Its name, of up to 24 letters, digits, `_` or `-`, is their category and the prefix of their names.
#[derive(Clone)]
#[must_use = "a server does nothing until it is connected"]
pub struct McpServer {
    name: String,
    /// A mistake in the settings waits here for `connect`.
    endpoint: Result<Endpoint, String>,
    timeout: Duration,
    start_timeout: Duration,
    max_result_bytes: usize,
    trust: Trust,
    adapt: Arc<dyn Fn(Tool) -> Option<Tool> + Send + Sync>,
}

#[derive(Clone)]
enum Endpoint {
    Program(Program),
    Url(reqwest::Url, Credentials),
}

/// Why a server's tools could not be added. It holds no token, header or variable that the server was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// The settings cannot be used.
    #[error("the MCP server `{server}` is not set up right: {problem}")]
    Setup {
        /// Its name.
        server: String,
        /// What is wrong.
        problem: String,
    },
    /// It did not start, answer or list its tools.
    #[error("cannot use the MCP server `{server}`: {cause}")]
    Unavailable {
        /// Its name.
        server: String,
        /// What went wrong, with the end of a program's standard error.
        cause: String,
    },
    /// The toolbox refused a tool, as when another has its name.
    #[error(transparent)]
    Toolbox(#[from] ToolboxError),
}

impl McpServer {
    /// A program and its arguments, spoken to over standard input and output. No shell reads them.
    ///
    /// It inherits only the variables that any program needs, such as `PATH` and `HOME`.
    pub fn command(name: &str, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::new(name, Program::new(command.into_iter().map(Into::into)).map(Endpoint::Program))
    }

    /// A streamable HTTP server. Redirects are followed only within its scheme, host and port.
    pub fn url(name: &str, url: &str) -> Self {
        Self::new(name, remote::parse_url(url).map(|url| Endpoint::Url(url, Credentials::default())))
    }

    fn new(name: &str, endpoint: Result<Endpoint, String>) -> Self {
        Self {
            name: name.into(),
            endpoint: tool::check_prefix(name).and(endpoint),
            timeout: TIMEOUT,
            start_timeout: TIMEOUT,
            max_result_bytes: remote::MAX_RESULT_BYTES,
            trust: Trust::default(),
            adapt: Arc::new(Some),
        }
    }

    /// Gives a program a variable.
    pub fn with_env(self, name: &str, value: impl Into<OsString>) -> Self {
        self.program(|program| program.env.push((name.into(), value.into())))
    }

    /// Gives a program one of this process's variables, which must be set.
    pub fn inherit_env(self, name: &str) -> Self {
        match std::env::var_os(name) {
            Some(value) => self.with_env(name, value),
            None => Self { endpoint: Err(format!("the variable {name} is not set")), ..self },
        }
    }

    /// Starts a program in this folder.
    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        self.program(|program| program.folder = Some(folder.into()))
    }

    /// Sends an HTTP server a bearer token, which is hidden in errors and from models.
    pub fn with_token(self, token: impl AsRef<str>) -> Self {
        self.credentials(|credentials| credentials.add_token(token.as_ref()))
    }

    /// Sends an HTTP server a header, whose value is hidden in errors and from models.
    pub fn with_header(self, name: &str, value: impl AsRef<str>) -> Self {
        self.credentials(|credentials| credentials.add_secret(name, value.as_ref()))
    }

    /// Sends an HTTP server a header that is no secret, so that its value is left as it is in results.
    pub fn with_public_header(self, name: &str, value: impl AsRef<str>) -> Self {
        self.credentials(|credentials| credentials.add_public(name, value.as_ref()))
    }

    /// Limits each call of a tool. The default is a minute.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Limits starting the server, and listing its tools. The default is a minute for each.
    pub fn with_start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// Limits how much of a result a model is shown. The default is 100,000 bytes.
    pub fn with_max_result_bytes(self, max_result_bytes: usize) -> Self {
        Self { max_result_bytes, ..self }
    }

    /// Sets how far to believe what the server says of its tools' effects. The default is to believe nothing.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Changes each tool before it is added, or leaves it out, whenever the server lists them.
    pub fn adapt(self, adapt: impl Fn(Tool) -> Option<Tool> + Send + Sync + 'static) -> Self {
        Self { adapt: Arc::new(adapt), ..self }
    }

    /// Starts or reaches the server, and keeps its tools in `tools` for as long as the connection is kept.
    pub async fn connect(self, tools: &Toolbox) -> Result<McpConnection, McpError> {
        McpConnection::open(self, tools.clone()).await
    }

    fn program(mut self, edit: impl FnOnce(&mut Program)) -> Self {
        match &mut self.endpoint {
            Ok(Endpoint::Program(program)) => edit(program),
            Ok(Endpoint::Url(..)) => self.endpoint = Err("a URL takes a token, not variables or a folder".into()),
            Err(_) => {}
        }
        self
    }

    fn credentials(mut self, edit: impl FnOnce(&mut Credentials)) -> Self {
        match &mut self.endpoint {
            Ok(Endpoint::Url(_, credentials)) => edit(credentials),
            Ok(Endpoint::Program(_)) => self.endpoint = Err("a command takes variables, not a token or headers".into()),
            Err(_) => {}
        }
        self
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}
