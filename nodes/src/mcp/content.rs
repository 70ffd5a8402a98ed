//! A tool's result, as a model is shown it. Images, sound and other bytes are named and left out.

use std::collections::BTreeMap;

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

/// Shorter data costs little, and could equal some other string by chance.
const MIN_REPLACED_BYTES: usize = 64;

/// The structured result if there is one, since the text then repeats it. Otherwise, the text.
pub(super) fn value(mut result: CallToolResult) -> Value {
    let Some(mut structured) = take_structured(&mut result) else { return text(&result.content).into() };
    // Some servers repeat the bytes there too.
    let blobs = result.content.iter().filter_map(blob).filter(|(data, _)| data.len() >= MIN_REPLACED_BYTES);
    replace(&mut structured, &blobs.collect());
    structured
}

/// For an error the text comes first, since it is written to be read.
pub(super) fn complaint(mut result: CallToolResult) -> Value {
    match text(&result.content) {
        text if !text.trim().is_empty() => text.into(),
        _ => take_structured(&mut result).unwrap_or_else(|| "the tool failed and gave no reason".into()),
    }
}

/// Some servers write a null for each field that they do not use.
fn take_structured(result: &mut CallToolResult) -> Option<Value> {
    result.structured_content.take().filter(|structured| !structured.is_null())
}

fn text(blocks: &[ContentBlock]) -> String {
    let line = |block: &ContentBlock| match block {
        ContentBlock::Text(it) => it.text.clone(),
        ContentBlock::ResourceLink(it) => format!("[link to {}: {}]", it.name, it.uri),
        ContentBlock::Resource(it) if let ResourceContents::TextResourceContents { uri, text, .. } = &it.resource => {
            format!("[{uri}]\n{text}")
        }
        other => blob(other).map_or_else(|| "[content that is not shown]".into(), |(_, note)| note),
    };
    Vec::from_iter(blocks.iter().map(line)).join("\n")
}

/// A block's Base64, and the note that stands for it.
fn blob(block: &ContentBlock) -> Option<(&str, String)> {
    let (data, what) = match block {
        ContentBlock::Image(it) => (&it.data, &it.mime_type),
        ContentBlock::Audio(it) => (&it.data, &it.mime_type),
        ContentBlock::Resource(it) if let ResourceContents::BlobResourceContents { blob, uri, .. } = &it.resource => {
            (blob, uri)
        }
        _ => return None,
    };
    Some((data, format!("[{what}: {} bytes, not shown]", data.trim_end_matches('=').len() * 3 / 4)))
}

fn replace(value: &mut Value, notes: &BTreeMap<&str, String>) {
    match value {
        Value::String(text) if let Some(note) = notes.get(text.as_str()) => text.clone_from(note),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, notes)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, notes)),
        _ => {}
    }
}
