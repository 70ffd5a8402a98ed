//! `--mcp`: other programs' tools, which is how the assistant reaches live accounts.

use clap::Args;
use throughline::Result;
use throughline::nodes::{McpConnection, McpServer, Toolbox, Trust};

/// Secrets are named by their variables, because a command line shows in the list of processes.
#[derive(Args)]
pub(crate) struct Mcp {
    /// Add an MCP server's tools, from a command line or an http(s) URL. Repeatable; it needs a model
    #[arg(long = "mcp", value_name = "[NAME=]COMMAND|URL")]
    servers: Vec<String>,

    /// Pass this environment variable to a server's command, which otherwise gets no secrets. Repeatable
    #[arg(long = "mcp-env", value_name = "[NAME=]VARIABLE", requires = "servers")]
    variables: Vec<String>,

    /// Send a server's URL the bearer token in this environment variable
    #[arg(long = "mcp-token", value_name = "[NAME=]VARIABLE", requires = "servers")]
    tokens: Vec<String>,
}

impl Mcp {
    pub(crate) fn is_used(&self) -> bool {
        !self.servers.is_empty()
    }

    /// Those that were connected before an error stay in `connections`, to be closed.
    pub(crate) async fn connect(&self, tools: &Toolbox, connections: &mut Vec<McpConnection>) -> Result<()> {
        for server in self.configured()? {
            // To MCP, sending a mail or an invitation is a plain write, which the assistant would let through.
            connections.push(server.trust(Trust::ReadOnlyHint).connect(tools).await?);
        }
        Ok(())
    }

    fn configured(&self) -> Result<Vec<McpServer>> {
        let mut servers = Vec::new();
        for text in &self.servers {
            let (name, target) = split_name(text.trim());
            // Not its position, so that a yes cannot reach another server when the options come in another order.
            let name = name.map_or_else(|| format!("mcp-{:08x}", crc32fast::hash(target.as_bytes())), String::from);
            if servers.iter().any(|(taken, _)| *taken == name) {
                return Err(format!("two --mcp servers are named `{name}`").into());
            }
            servers.push((name.clone(), server(&name, target)?));
        }
        for text in &self.variables {
            let (server, variable) = recipient(&mut servers, "--mcp-env", text)?;
            *server = server.clone().inherit_env(variable);
        }
        for text in &self.tokens {
            let (server, variable) = recipient(&mut servers, "--mcp-token", text)?;
            *server = server.clone().with_token(std::env::var(variable)?);
        }
        Ok(servers.into_iter().map(|(_, server)| server).collect())
    }
}

fn server(name: &str, target: &str) -> Result<McpServer> {
    if ["http://", "https://"].iter().any(|scheme| target.to_lowercase().starts_with(scheme)) {
        return Ok(McpServer::url(name, target));
    }
    let words = shlex::split(target).ok_or("an --mcp command has a quote that is not closed")?;
    if words.first().is_some_and(|program| program.contains('=')) {
        return Err("an --mcp NAME must be in lower case, and a variable is passed with --mcp-env".into());
    }
    Ok(McpServer::command(name, words))
}

/// Names are in lower case, which tells `mail=server` from `TOKEN=abc server`.
fn split_name(text: &str) -> (Option<&str>, &str) {
    let is_name = |name: &str| name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'));
    text.split_once('=').filter(|(name, _)| is_name(name)).map_or((None, text), |(name, rest)| (Some(name), rest))
}

/// The server that an option is for, and its variable. No error quotes the variable, which may be the secret itself.
fn recipient<'a>(
    servers: &'a mut [(String, McpServer)],
    option: &str,
    text: &'a str,
) -> Result<(&'a mut McpServer, &'a str)> {
    let (name, variable) = split_name(text);
    let server = match (name, servers) {
        (None, [(_, only)]) => Some(only),
        (name, all) => all.iter_mut().find(|(known, _)| Some(known.as_str()) == name).map(|(_, server)| server),
    };
    let server = server.ok_or_else(|| format!("{option} must name one of the --mcp servers, as in NAME=VARIABLE"))?;
    if std::env::var_os(variable).is_none_or(|value| value.is_empty()) {
        return Err(format!("{option} takes the name of an environment variable that is set").into());
    }
    Ok((server, variable))
}
