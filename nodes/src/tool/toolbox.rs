//! A set of tools, and finding one in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Tool;

/// The longest name that every provider accepts.
const MAX_NAME_LEN: usize = 64;

/// Tools with distinct names. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Toolbox(Arc<BTreeMap<String, Tool>>);

/// Why tools cannot form a [`Toolbox`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolboxError {
    /// Two tools have this name.
    #[error("two tools are named `{0}`")]
    Duplicate(String),
    /// Providers would refuse this name.
    #[error("the tool name {0:?} must be 1 to {MAX_NAME_LEN} letters, digits, `_` or `-`")]
    InvalidName(String),
    /// This tool's arguments are not a JSON object.
    #[error("the tool `{0}` must take a struct with named fields; for no arguments, write `struct Args {{}}`")]
    NotAnObject(String),
}

impl Toolbox {
    /// Checks the tools and collects them.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self, ToolboxError> {
        let mut by_name = BTreeMap::new();
        for tool in tools {
            let name = tool.name().to_owned();
            let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            if !plain || !(1..=MAX_NAME_LEN).contains(&name.len()) {
                return Err(ToolboxError::InvalidName(name));
            }
            if tool.spec().parameters.get("type").is_some_and(|kind| kind != "object") {
                return Err(ToolboxError::NotAnObject(name));
            }
            if by_name.insert(name.clone(), tool).is_some() {
                return Err(ToolboxError::Duplicate(name));
            }
        }
        Ok(Self(Arc::new(by_name)))
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.get(name)
    }

    /// Every tool, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.0.values()
    }

    /// The categories in use.
    pub fn categories(&self) -> BTreeSet<&str> {
        self.iter().map(Tool::category).collect()
    }

    /// The tools in any of `categories`, with any of `actions`, that mention a word of `query`, best first.
    ///
    /// An empty filter admits every tool. Letter case is ignored.
    pub fn search(&self, categories: &[String], actions: &[String], query: &str) -> Vec<&Tool> {
        let admits = |wanted: &[String], actual: &str| {
            wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(actual))
        };
        let query = query.to_lowercase();
        let words: Vec<_> = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut found: Vec<_> = self
            .iter()
            .filter(|tool| admits(categories, tool.category()) && admits(actions, tool.action()))
            .map(|tool| (relevance(tool, &words), tool))
            .filter(|(score, _)| words.is_empty() || *score > 0)
            .collect();
        found.sort_by_key(|(score, _)| Reverse(*score));
        found.into_iter().map(|(_, tool)| tool).collect()
    }
}

/// A word in a tool's name or labels counts for more than one in its description.
fn relevance(tool: &Tool, words: &[&str]) -> usize {
    let labels = format!("{} {} {}", tool.name(), tool.category(), tool.action()).to_lowercase();
    let description = tool.spec().description.to_lowercase();
    let singular = words.iter().map(|word| word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word));
    singular.map(|word| 3 * usize::from(labels.contains(word)) + usize::from(description.contains(word))).sum()
}
