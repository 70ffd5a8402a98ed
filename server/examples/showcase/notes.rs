//! An agent that finds and deletes notes, with a scripted model.

use serde::Deserialize;
use serde_json::{Value, json};
use throughline::{Graph, Result};
use throughline_nodes::{
    Agent, Chat, Effect, JsonSchema, ModelExt, Price, Reply, Request, Response, ScriptedModel, Tool, Toolbox, schemars,
};

/// Finds notes.
#[derive(Deserialize, JsonSchema)]
struct Search {
    text: String,
}

/// Deletes a note for good.
#[derive(Deserialize, JsonSchema)]
struct Delete {
    title: String,
}

pub(crate) fn agent() -> Result<Graph<Chat>> {
    let search = async |Search { text }| Ok(json!([{ "title": format!("Old {text} draft"), "words": 412 }]));
    let delete = async |Delete { title }| Ok(json!({ "deleted": title }));
    let describe = async |Delete { title }| Ok(format!("Delete the note “{title}”"));
    let tools = Toolbox::new([
        Tool::new("search_notes", Effect::Read, search),
        Tool::new("delete_note", Effect::Destructive, delete).described_by(describe),
    ])?;
    let respond =
        |request: &Request| Response::from(reply(request)).with_tokens(640 + 90 * request.messages.len() as u64, 38);
    let model = ScriptedModel::from_fn(respond).priced(Price::per_million(3.0, 15.0));
    Ok(Agent::new(model, tools).react("notes").compile()?)
}

/// Searches for the request's last word, and deletes what it finds if it was asked to.
fn reply(request: &Request) -> Reply {
    let asked = request.last_user_text();
    let Some(result) = request.messages.last().and_then(|message| message.as_tool_result()) else {
        return Reply::call("search_notes", json!({ "text": asked.split_whitespace().last() }));
    };
    match (&result.content[0]["title"], result.failed) {
        (_, true) => Reply::text("All right, I have left it alone."),
        (Value::Null, _) => Reply::text("Done. That note is gone."),
        (title, _) if asked.to_lowercase().contains("delete") => Reply::call("delete_note", json!({ "title": title })),
        (title, _) => Reply::text(format!("I found one note, {title}, of 412 words.")),
    }
}
