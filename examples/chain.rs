//! A prompt chain: each call works on the reply before it, and code checks what passes between them.
//!
//! `cargo run --features providers --example chain`

mod common;

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::nodes::patterns::ModelCall;
use throughline::nodes::{Reply, Request, printable};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Note {
    topic: String,
    points: Vec<String>,
    english: String,
    french: String,
}

fn is_short(text: &str) -> Result<(), String> {
    let words = text.split_whitespace().count();
    if words <= 60 { Ok(()) } else { Err(format!("it has {words} words, and may have 60")) }
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let outline = ModelCall::list(model.clone(), "List the main points to make about {{ topic }}.", 3)?;
    let write = ModelCall::text(model.clone(), "Write two sentences that say: {{ points | join('; ') }}")?
        .check(|_, text| is_short(text));
    let translate = ModelCall::text(model, "Translate into French: {{ english }}")?;

    let graph = StateGraph::<Note>::new("chain")
        .add_node("outline", outline.node(|points| Note::update().points(points)))
        .add_node("write", write.node(|text| Note::update().english(text)))
        .add_node("translate", translate.node(|text| Note::update().french(text)))
        .add_sequence([START, "outline", "write", "translate"])
        .compile()?;

    let note = graph.invoke(Note::update().topic("testing backups")).await?;
    println!("{}\n{}", printable(&note.english), printable(&note.french));
    Ok(())
}

/// Its first text is too long, and is sent back.
fn script(request: &Request) -> Reply {
    match request.last_user_text().split(' ').next() {
        Some("List") => Reply::json(json!({ "value": ["backups fail in silence", "restore one every month"] })),
        Some("Write") if request.messages.len() == 1 => Reply::text("Backups matter very much. ".repeat(20)),
        Some("Write") => Reply::text("Backups fail in silence. Restore one every month."),
        _ => Reply::text("Les sauvegardes échouent en silence. Restaurez-en une chaque mois."),
    }
}
