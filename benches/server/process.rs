//! The server, in a process of its own.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use throughline::prelude::*;
use tokio::net::TcpListener;

use crate::graphs;

/// Dropping it ends the process.
pub(crate) struct Process {
    child: Child,
    pub(crate) address: SocketAddr,
}

impl Process {
    pub(crate) fn start(store: impl AsRef<OsStr>) -> Result<Self> {
        let mut child =
            Command::new(std::env::current_exe()?).arg("serve").arg(store).stdout(Stdio::piped()).spawn()?;
        let line = child.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        Ok(Self { address: line.ok_or("the server did not start")??.parse()?, child })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Prints its address once it listens.
pub(crate) async fn serve(store: &str) -> Result<()> {
    let storage = if store == "memory" { Memory::new().into() } else { checkpoint::open(store).await? };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    graphs::server(storage)?.serve_on(listener, std::future::pending()).await
}

/// A new folder in `$BENCH_DIR`, or else in the temporary one.
pub(crate) fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(std::env::var_os("BENCH_DIR").map_or_else(std::env::temp_dir, Into::into))?)
}
