//! A server's description of a tool, made into a [`Tool`].

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{JsonObject, ToolAnnotations};

use super::link::Link;
use super::schema;
use crate::{Effect, Tool, ToolSpec, Toolbox};

const MAX_PREFIX_LEN: usize = 24;

/// How far to believe a server's hints. A tool without hints is destructive, and runs at most once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// `readOnlyHint` makes a read, a false `destructiveHint` a write, and `idempotentHint` lets a change run again.
    AllHints,
    /// Only `readOnlyHint` counts. To MCP, sending a mail is not destructive, since it only adds.
    ReadOnlyHint,
    /// Every tool is destructive. The default, since a hint could otherwise spare a call its approval.
    #[default]
    NoHints,
}

impl Trust {
    /// The effect, and whether a repeat is harmless. A step repeats with the same arguments, which is all that
    /// `idempotentHint` covers.
    fn judge(self, hints: &ToolAnnotations) -> (Effect, bool) {
        match self {
            Self::AllHints | Self::ReadOnlyHint if hints.read_only_hint == Some(true) => (Effect::Read, true),
            Self::AllHints => {
                let effect = if hints.destructive_hint == Some(false) { Effect::Write } else { Effect::Destructive };
                (effect, hints.idempotent_hint == Some(true))
            }
            _ => (Effect::Destructive, false),
        }
    }
}

/// A name that is listed twice with hints that differ counts as having none.
pub(super) fn convert(link: &Arc<Link>, listed: Vec<rmcp::model::Tool>) -> Vec<Tool> {
    let mut by_name = BTreeMap::new();
    for tool in listed {
        let hints = tool.annotations.clone();
        let first = by_name.entry(tool.name.clone()).or_insert(tool);
        if first.annotations != hints {
            first.annotations = None;
        }
    }
    by_name.into_values().filter_map(|listed| (link.server.adapt)(tool(link, listed))).collect()
}

fn tool(link: &Arc<Link>, listed: rmcp::model::Tool) -> Tool {
    let server = &link.server;
    let (effect, idempotent) = server.trust.judge(&listed.annotations.unwrap_or_default());
    let spec = ToolSpec {
        name: name(&server.name, &listed.name),
        description: listed.description.map(String::from).or(listed.title).unwrap_or_default(),
        parameters: schema::portable(&listed.input_schema),
    };
    let action = listed.name.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().to_owned();
    let caller = link.clone();
    let call = move |args: JsonObject| {
        let (link, name) = (caller.clone(), listed.name.to_string());
        async move { link.call(name, args).await }
    };
    let tool = Tool::from_spec(spec, effect, call).with_category(server.name.as_str()).with_action(action);
    if idempotent { tool.idempotent() } else { tool }
}

/// A name that must be altered ends in a checksum of the original. It depends on no other tool, so an approval that
/// waits through a change of the list still names the same one.
fn name(prefix: &str, original: &str) -> String {
    let whole = format!("{prefix}_{original}");
    if whole.len() <= Toolbox::MAX_NAME_LEN && whole.chars().all(Toolbox::fits_a_name) {
        return whole;
    }
    let checksum = format!("_{:08x}", crc32fast::hash(original.as_bytes()));
    let plain = whole.chars().map(|c| if Toolbox::fits_a_name(c) { c } else { '_' });
    plain.take(Toolbox::MAX_NAME_LEN - checksum.len()).chain(checksum.chars()).collect()
}

pub(super) fn check_prefix(name: &str) -> Result<(), String> {
    if name.starts_with(char::is_alphabetic) && name.len() <= MAX_PREFIX_LEN && name.chars().all(Toolbox::fits_a_name) {
        return Ok(());
    }
    Err(format!("its name must start with a letter, and have at most {MAX_PREFIX_LEN} letters, digits, `_` or `-`"))
}
