//! `export` and `import`.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use tempfile::NamedTempFile;
use throughline::{Result, Storage, StoredThread};

use crate::output::{Output, escaped};
use crate::selection::{Failures, Selection};
use crate::text::{counted, line};

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    selection: Selection,
    /// Write to this new file, which only you can read [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let Some(path) = &self.output else { return self.write(storage, io::stdout()).await?.1.check() };
        let failed = |cause: io::Error| format!("cannot write `{}`: {cause}", path.display());
        if path.exists() {
            return Err(format!("`{}` exists already", path.display()).into());
        }
        // The file appears whole or not at all, since one that stopped between two threads would look complete.
        let file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("."))).map_err(failed)?;
        let (count, failures) = self.write(storage, file.as_file()).await?;
        file.as_file().sync_all().map_err(failed)?;
        file.persist_noclobber(path).map_err(|refusal| failed(refusal.error))?;
        let text = || line(&format!("Exported {} to {}.", counted(count, "thread"), path.display()));
        out.print(&json!({ "exported": count }), text)?;
        failures.check()
    }

    async fn write(&self, storage: &Storage, sink: impl Write) -> Result<(usize, Failures)> {
        let (mut sink, mut count) = (BufWriter::new(sink), 0);
        let write = |_, lines| {
            count += 1;
            sink.write_all(escaped(lines).as_bytes())?;
            Ok(ControlFlow::Continue(()))
        };
        let failures = self.selection.each(storage, async |thread: StoredThread| thread.export().await, write).await?;
        sink.flush()?;
        Ok((count, failures))
    }
}

#[derive(Args)]
pub(crate) struct Import {
    /// A file that `export` wrote, or - for standard input
    file: PathBuf,
    /// Create the database's file or tables if they are missing
    #[arg(long)]
    pub(crate) create: bool,
}

impl Import {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let lines = self.read().map_err(|cause| format!("cannot read `{}`: {cause}", self.file.display()))?;
        let style = ProgressStyle::with_template("{spinner} importing, {elapsed}")?;
        let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(100));
        let ids = storage.import(&lines).await?;
        drop(spinner);
        out.print(&json!({ "imported": ids }), || {
            format!("Imported {}. Pauses keep their ids, so stop using the originals.", counted(ids.len(), "thread"))
        })
    }

    fn read(&self) -> io::Result<String> {
        let source: Box<dyn Read> =
            if self.file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(&self.file)?) };
        // PowerShell's `>` writes UTF-16.
        io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source))
    }
}
