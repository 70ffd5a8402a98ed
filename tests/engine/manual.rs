//! The README and the pages under `docs/`: their Rust is compiled, and their links lead somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
struct Page {
    /// The tag of each code block, such as `rust,no_run`.
    blocks: Vec<String>,
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let (mut page, mut heading) = (Self::default(), String::new());
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(tag))) => page.blocks.push(tag.to_string()),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => page.blocks.push(String::new()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(text) | Event::Code(text) => heading.push_str(&text),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&heading),
                _ => {}
            }
        }
        page
    }

    /// As GitHub names it, which numbers the repeats of a heading.
    fn add_anchor(&mut self, heading: &str) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !self.anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let root = Path::new(ROOT);
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain([root.join("README.md")])
}

/// The files that the workspace's libraries include as documentation.
fn doctested() -> BTreeSet<PathBuf> {
    let manifest = fs::read_to_string(Path::new(ROOT).join("Cargo.toml")).unwrap();
    let (members, _) = manifest.split_once("\nmembers = [").and_then(|(_, rest)| rest.split_once(']')).unwrap();
    let mut files = BTreeSet::new();
    for member in members.split('"').skip(1).step_by(2).chain(["."]) {
        let folder = Path::new(ROOT).join(member).join("src");
        let source = fs::read_to_string(folder.join("lib.rs")).unwrap_or_default();
        let attributes = source.lines().filter(|line| line.trim_start().starts_with("#["));
        let included = attributes.filter_map(|line| line.split_once("doc = include_str!(\"")?.1.split_once('"'));
        files.extend(included.map(|(file, _)| folder.join(file).canonicalize().unwrap()));
    }
    files
}

#[test]
fn every_rust_block_is_a_doctest() {
    let (doctested, mut faults) = (doctested(), Vec::new());
    for path in pages() {
        for tag in Page::read(&path).blocks {
            let fault = match tag.as_str() {
                "rust" | "rust,no_run" if doctested.contains(&path.canonicalize().unwrap()) => continue,
                "rust" | "rust,no_run" => "no library's doctests include this page",
                "console" | "json" | "mermaid" | "python" | "sh" | "sql" | "text" | "toml" => continue,
                _ => "tag it `rust`, `rust,no_run` or with another language that this test lists",
            };
            faults.push(format!("{}: a block tagged `{tag}`: {fault}", path.display()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_relative_link_leads_somewhere() {
    let mut broken = Vec::new();
    for path in pages() {
        for link in Page::read(&path).links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            if !(target.exists() && (anchor.is_empty() || Page::read(&target).anchors.contains(anchor))) {
                broken.push(format!("{}: {link} leads nowhere", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
