//! Keeping a toolbox in step with a server's list.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::link::Link;
use super::session::RETRY_DELAY;
use super::{McpError, McpServer, tool};
use crate::{Tool, Toolbox, ToolboxError};

/// Gathers a burst of changes into one listing.
const SETTLE: Duration = Duration::from_millis(50);

/// A server whose tools are in a toolbox. If the server dies, the next call starts or reaches it again.
///
/// Dropping it takes the tools out, and ends a program along with the processes that it started.
#[must_use = "dropping the connection removes its tools"]
pub struct McpConnection {
    link: Arc<Link>,
    shelf: Arc<Shelf>,
    watcher: AbortHandle,
}

/// The part of a toolbox that is this server's.
struct Shelf {
    tools: Toolbox,
    /// `None` once the connection is dropped, so that a listing in flight adds nothing back.
    names: Mutex<Option<BTreeSet<String>>>,
}

impl McpConnection {
    pub(super) async fn open(server: McpServer, tools: Toolbox) -> Result<Self, McpError> {
        let link = Arc::new(Link::open(server).await?);
        let listed = link.list().await.unwrap_or_else(|| Err(link.unavailable("it closed the connection".into())))?;
        let shelf = Arc::new(Shelf { tools, names: Mutex::new(Some(BTreeSet::new())) });
        shelf.stock(tool::convert(&link, listed))?;
        let watcher = tokio::spawn(watch(link.clone(), shelf.clone())).abort_handle();
        Ok(Self { link, shelf, watcher })
    }

    /// The names of the server's tools in the toolbox.
    pub fn tool_names(&self) -> Vec<String> {
        self.shelf.names.lock().iter().flatten().cloned().collect()
    }

    /// As dropping it, but waits while the server stops in its own way. A runtime that ends first kills it.
    pub async fn close(self) {
        self.link.close().await;
    }
}

impl Drop for McpConnection {
    fn drop(&mut self) {
        self.watcher.abort();
        _ = self.shelf.tools.replace(self.shelf.names.lock().take().unwrap_or_default(), []);
        // A tool that was cloned out of the toolbox would otherwise keep the server alive.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let link = self.link.clone();
            runtime.spawn(async move { link.close().await });
        }
    }
}

impl fmt::Debug for McpConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpConnection").field("server", &self.link.server.name).finish_non_exhaustive()
    }
}

impl Shelf {
    fn stock(&self, tools: Vec<Tool>) -> Result<(), ToolboxError> {
        let mut names = self.names.lock();
        let Some(names) = names.as_mut() else { return Ok(()) };
        let new_names = tools.iter().map(|tool| tool.name().to_owned()).collect();
        self.tools.replace(names.clone(), tools)?;
        *names = new_names;
        Ok(())
    }

    /// Leaves out a tool whose name another has, so that the rest stay current.
    fn restock(&self, mut tools: Vec<Tool>) -> Result<(), ToolboxError> {
        let own = self.names.lock().clone().unwrap_or_default();
        tools.retain(|tool| {
            let free = own.contains(tool.name()) || self.tools.get(tool.name()).is_none();
            if !free {
                tracing::warn!(target: "throughline::mcp", tool = tool.name(), "left out, since its name is taken");
            }
            free
        });
        self.stock(tools)
    }
}

async fn watch(link: Arc<Link>, shelf: Arc<Shelf>) {
    loop {
        link.changed.notified().await;
        tokio::time::sleep(SETTLE).await;
        let Some(listed) = link.list().await else { continue };
        if let Err(error) = listed.and_then(|listed| Ok(shelf.restock(tool::convert(&link, listed))?)) {
            tracing::warn!(target: "throughline::mcp", %error, "the old list of tools is kept for now");
            tokio::time::sleep(RETRY_DELAY).await;
            link.changed.notify_one();
        }
    }
}
