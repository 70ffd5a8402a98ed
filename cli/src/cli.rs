//! The commands, and the options that they share.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{decide, graph, history, new, pending, prune, show, threads, transfer, ui, usage};

/// Read, decide on, move and prune the threads in any Throughline database
#[derive(Parser)]
#[command(name = "throughline", version)]
#[command(after_help = "An encrypted database needs THROUGHLINE_KEYS, as NUMBER:HEX with commas between keys.")]
pub(crate) struct Cli {
    /// A SQLite file or a postgres:// URL
    #[arg(long, global = true, env = "THROUGHLINE_DB", hide_env_values = true, value_name = "PATH|URL")]
    #[arg(display_order = 100)]
    pub(crate) db: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 100)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    OnDatabase(OnDatabase),
    /// Write a small project that builds and runs
    New(new::New),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum OnDatabase {
    /// List threads, the last written first
    Threads(threads::Threads),
    /// Show a thread's status, what it waits for, and its state
    Show(show::Show),
    /// List a thread's checkpoints, with the changes, calls, decisions and errors that led to each
    History(history::History),
    /// Show how a thread's state differs between two checkpoints
    Diff(history::Diff),
    /// List the graphs that have run here, or show one
    Graph(graph::Graph),
    /// List the gates, questions and steps in doubt that wait for a person
    Pending(pending::Pending),
    /// Let gated work start
    Approve(decide::Approve),
    /// Turn gated work down
    Reject(decide::Reject),
    /// Answer a question, or say whether a step in doubt happened
    Answer(decide::Answer),
    /// Sum calls, tokens and cost
    Usage(usage::Report),
    /// Write threads with their history as JSON Lines, in the clear
    Export(transfer::Export),
    /// Create the threads in an export
    Import(transfer::Import),
    /// Drop old history, or delete threads that ended long ago
    Prune(prune::Prune),
    /// Serve the inspector on this machine's loopback
    Ui(ui::Ui),
}
