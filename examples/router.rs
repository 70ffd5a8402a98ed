//! A router: a model picks one variant of an enum, and code picks the edge. With no valid choice, a person gets it.
//!
//! `cargo run --features providers --example router`

mod common;

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::nodes::patterns::ModelCall;
use throughline::nodes::{InvalidOutput, JsonSchema, Reply, Request, printable, schemars};
use throughline::prelude::*;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
enum Desk {
    /// Charges, invoices and refunds.
    Billing,
    /// Errors and outages.
    Technical,
    /// Anything else.
    #[default]
    Person,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Ticket {
    text: String,
    desk: Desk,
    reply: String,
}

fn route(ticket: &Ticket) -> &'static str {
    match ticket.desk {
        Desk::Billing => "billing",
        Desk::Technical => "technical",
        Desk::Person => "person",
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let classify = ModelCall::typed(model.clone(), "Which desk should take this ticket?\n{{ text }}")?;
    let answer = ModelCall::text(model, "{{ text }}")?;
    let desk = |role: &str| answer.clone().instructions(role).node(|reply| Ticket::update().reply(reply));

    let graph = StateGraph::<Ticket>::new("router")
        .add_node("classify", classify.node(|desk| Ticket::update().desk(desk)))
        .add_node("billing", desk("You answer questions on billing, in one sentence."))
        .add_node("technical", desk("You suggest one thing to try, in one sentence."))
        .add_node("person", async || Ok(Ticket::update().reply("A person will write to you.")))
        .add_edge(START, "classify")
        .add_conditional_edges("classify", ["billing", "technical", "person"], route)
        .on_error("classify", [], |_, error| match error.find::<InvalidOutput>() {
            Some(_) => Ok(Ticket::update().desk(Desk::Person)),
            None => Err(error.into()),
        })
        .compile()?;

    for text in ["I was charged twice.", "The app crashes when it starts.", "Do you sell gift cards?"] {
        let ticket = graph.invoke(Ticket::update().text(text)).await?;
        println!("{text}\n  {:?}: {}", ticket.desk, printable(&ticket.reply));
    }
    Ok(())
}

/// For the last ticket it names a desk that does not exist.
fn script(request: &Request) -> Reply {
    let (desk, reply) = match request.last_user_text() {
        text if text.contains("charged") => ("Billing", "Send us the invoice's number, and we will look into it."),
        text if text.contains("crashes") => ("Technical", "Please install the latest version."),
        _ => ("Sales", ""),
    };
    if request.schema.is_some() { Reply::json(json!({ "value": desk })) } else { Reply::text(reply) }
}
