//! A set of tools, and finding one in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Effect, PendingCall, Tool};

/// Tools with distinct names.
///
/// Clones and views share the tools, so a change through any of them reaches a running agent at its next node.
#[derive(Clone, Default)]
pub struct Toolbox {
    shared: Arc<Mutex<Tools>>,
    view: Option<Arc<View>>,
}

type View = dyn Fn(Tool) -> Option<Tool> + Send + Sync;

/// A toolbox at one moment. A node works from one, so that the tool which it checked is the tool that it runs.
#[derive(Clone, Default)]
pub(crate) struct Tools(Arc<BTreeMap<String, Tool>>);

/// Why tools cannot form a [`Toolbox`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolboxError {
    /// Two tools have this name.
    #[error("two tools are named `{0}`")]
    Duplicate(String),
    /// Providers would refuse this name.
    #[error("the tool name {0:?} must be 1 to {max} letters, digits, `_` or `-`, and start with a letter or `_`", max = Toolbox::MAX_NAME_LEN)]
    InvalidName(String),
    /// This tool's arguments are not a JSON object.
    #[error("the tool `{0}` must take a struct with named fields; for no arguments, write `struct Args {{}}`")]
    NotAnObject(String),
}

impl Toolbox {
    /// The longest name that every provider accepts.
    pub(crate) const MAX_NAME_LEN: usize = 64;

    pub(crate) fn fits_a_name(c: char) -> bool {
        c.is_ascii_alphanumeric() || "_-".contains(c)
    }

    /// Checks the tools and collects them.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self, ToolboxError> {
        let toolbox = Self::default();
        toolbox.replace([""; 0], tools).map(|()| toolbox)
    }

    /// Adds a tool.
    pub fn insert(&self, tool: Tool) -> Result<(), ToolboxError> {
        self.replace([""; 0], [tool])
    }

    /// Takes a tool out, and says whether it was there. A call of it that is waiting for approval then fails.
    pub fn remove(&self, name: &str) -> bool {
        Arc::make_mut(&mut self.shared.lock().0).remove(name).is_some()
    }

    /// Takes out the tools with these names and adds `tools`, all at once or, on an error, not at all.
    pub fn replace(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        tools: impl IntoIterator<Item = Tool>,
    ) -> Result<(), ToolboxError> {
        let names: BTreeSet<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let mut added = BTreeMap::new();
        for tool in tools {
            if let Some(twin) = added.insert(checked_name(&tool)?, tool) {
                return Err(ToolboxError::Duplicate(twin.name().into()));
            }
        }
        let Tools(by_name) = &mut *self.shared.lock();
        if let Some(taken) = added.keys().find(|name| by_name.contains_key(*name) && !names.contains(*name)) {
            return Err(ToolboxError::Duplicate(taken.clone()));
        }
        let by_name = Arc::make_mut(by_name);
        names.iter().for_each(|name| _ = by_name.remove(name));
        by_name.extend(added);
        Ok(())
    }

    /// A view of the tools that change nothing.
    #[must_use]
    pub fn read_only(&self) -> Self {
        self.only(|tool| tool.effect() == Effect::Read)
    }

    /// A view of the tools for which `keep` holds, now or later. The others can be neither seen nor called.
    #[must_use]
    pub fn only(&self, keep: impl Fn(&Tool) -> bool + Send + Sync + 'static) -> Self {
        self.viewed(move |tool| Some(tool).filter(&keep))
    }

    /// A view in which every tool has this [middleware](Tool::around).
    #[must_use]
    pub fn around<F, Fut>(&self, middleware: F) -> Self
    where
        F: FnOnce(PendingCall) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = throughline::Result<Value>> + Send + 'static,
    {
        self.viewed(move |tool| Some(tool.around(middleware.clone())))
    }

    fn viewed(&self, outer: impl Fn(Tool) -> Option<Tool> + Send + Sync + 'static) -> Self {
        let inner = self.clone();
        Self { shared: self.shared.clone(), view: Some(Arc::new(move |tool| outer(inner.show(tool)?))) }
    }

    fn show(&self, tool: Tool) -> Option<Tool> {
        match &self.view {
            Some(view) => view(tool),
            None => Some(tool),
        }
    }

    pub(crate) fn snapshot(&self) -> Tools {
        let all = self.shared.lock().clone();
        if self.view.is_none() {
            return all;
        }
        Tools(Arc::new(all.iter().filter_map(|tool| Some((tool.name().into(), self.show(tool.clone())?))).collect()))
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<Tool> {
        let tool = self.shared.lock().get(name)?.clone();
        self.show(tool)
    }

    /// Every tool, by name.
    pub fn tools(&self) -> Vec<Tool> {
        self.snapshot().iter().cloned().collect()
    }

    /// The tools in any of `categories`, with any of `actions`, that mention a word of `query`, best first.
    ///
    /// An empty filter admits every tool. Letter case is ignored.
    pub fn search(&self, categories: &[String], actions: &[String], query: &str) -> Vec<Tool> {
        self.snapshot().search(categories, actions, query).into_iter().cloned().collect()
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.snapshot().iter()).finish()
    }
}

fn checked_name(tool: &Tool) -> Result<String, ToolboxError> {
    let name = tool.name().to_owned();
    // Gemini refuses any other start.
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well || !name.chars().all(Toolbox::fits_a_name) || name.len() > Toolbox::MAX_NAME_LEN {
        return Err(ToolboxError::InvalidName(name));
    }
    if tool.spec().parameters.get("type").is_some_and(|kind| kind != "object") {
        return Err(ToolboxError::NotAnObject(name));
    }
    Ok(name)
}

impl Tools {
    pub(crate) fn with<'a>(mut self, tools: impl Iterator<Item = &'a Tool>) -> Self {
        tools.for_each(|tool| _ = Arc::make_mut(&mut self.0).insert(tool.name().into(), tool.clone()));
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Tool> {
        self.0.get(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.0.values()
    }

    pub(crate) fn categories(&self) -> BTreeSet<&str> {
        self.iter().map(Tool::category).collect()
    }

    pub(crate) fn search(&self, categories: &[String], actions: &[String], query: &str) -> Vec<&Tool> {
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
