//! `new`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use serde_json::{Value, json};
use throughline::Result;

use crate::output::Output;

const FILES: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../template/Cargo.toml.in")),
    (".gitignore", include_str!("../template/gitignore")),
    ("src/main.rs", include_str!("../template/main.rs")),
];

/// The project's dependencies, and the folders that Cargo keeps beside a binary.
const TAKEN: [&str; 7] = ["throughline", "serde", "tokio", "build", "deps", "examples", "incremental"];

#[derive(Args)]
pub(crate) struct New {
    /// The name of the package, and of the new folder that holds it
    #[arg(value_parser = name)]
    name: String,
    /// Depend on the Throughline checkout in this folder [default: where this command was installed from]
    #[arg(long, value_name = "FOLDER")]
    path: Option<PathBuf>,
    /// Depend on the Throughline repository at this URL
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
}

fn name(text: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if !(text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(allowed)) {
        return Err("a name starts with a letter, and has only letters, digits, `-` and `_`".into());
    }
    if TAKEN.contains(&text) {
        Err("Cargo could not build a package of that name here".into())
    } else {
        Ok(text.into())
    }
}

impl New {
    pub(crate) fn run(self, out: Output) -> Result<()> {
        let (name, source) = (&self.name, self.source()?);
        let failed = |cause| format!("cannot create `{name}`: {cause}");
        // This refuses a folder that exists, so nothing is overwritten.
        fs::create_dir(name).and_then(|()| fs::create_dir(Path::new(name).join("src"))).map_err(failed)?;
        for (file, template) in FILES {
            let text = template.replace("PROJECT", name).replace("{ SOURCE }", &format!("{{ {source} }}"));
            fs::write(Path::new(name).join(file), text).map_err(failed)?;
        }
        out.print(&json!({ "created": name }), || format!("Created {name}. To try it:\n\n    cd {name}\n    cargo run"))
    }

    /// The keys of the dependency's table. A JSON string is also a TOML string.
    fn source(&self) -> Result<String> {
        let built_from = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        match (&self.path, &self.git, installed_from_git()) {
            (Some(folder), ..) => checkout(folder).ok_or_else(|| "--path is not a checkout of Throughline".into()),
            (_, Some(url), _) => Ok(format!("git = {}", json!(url))),
            // Cargo's own checkout of a repository is a cache, which it clears in time.
            (.., Some((url, commit))) => Ok(format!("git = {}, rev = {}", json!(url), json!(commit))),
            _ => checkout(&built_from).ok_or_else(|| "say where Throughline is, with --path or --git".into()),
        }
    }
}

fn checkout(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok().filter(|folder| folder.join("graph-core/Cargo.toml").is_file())?;
    Some(format!("path = {}", json!(folder.to_str()?)))
}

/// The URL and the commit, from the record that `cargo install` keeps beside its `bin` folder.
fn installed_from_git() -> Option<(String, String)> {
    let record = fs::read(env::current_exe().ok()?.parent()?.with_file_name(".crates2.json")).ok()?;
    let record: Value = serde_json::from_slice(&record).ok()?;
    let package = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (git+");
    let source = record["installs"].as_object()?.keys().find_map(|id| id.strip_prefix(package)?.strip_suffix(')'))?;
    let (url, commit) = source.rsplit_once('#')?;
    Some((url.split('?').next()?.into(), commit.into()))
}
