//! A refund that waits for a person if it is large. `cargo run -- ID` starts another.

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

const DATABASE: &str = "PROJECT.db";

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Refund {
    cents: u64,
    #[state(append)]
    notes: Vec<String>,
}

async fn check(refund: Arc<Refund>) -> Result<RefundUpdate> {
    Ok(Refund::update().push_notes(format!("the order covers {} cents", refund.cents)))
}

async fn pay(refund: Arc<Refund>, ctx: Ctx) -> Result<RefundUpdate> {
    // Call a payment service here. The result is recorded, and no crash repeats the call unasked.
    let transfer = async |_| Ok(format!("paid {} cents", refund.cents));
    let receipt: String = ctx.step("transfer", transfer).at_most_once().await?;
    Ok(Refund::update().push_notes(receipt))
}

#[tokio::main]
async fn main() -> Result<()> {
    let if_large = Gate::before()
        .when(|refund: &Refund| refund.cents > 5_000)
        .prompt(|refund: &Refund| format!("Pay back {} cents?", refund.cents));
    let graph = StateGraph::<Refund>::new("refunds")
        .add_node("check", check)
        .add_node("pay", pay)
        .add_sequence([START, "check", "pay"])
        .gate("pay", if_large)
        .compile()?
        .with_checkpointer(checkpoint::open(DATABASE).await?);

    let id = std::env::args().nth(1).unwrap_or_else(|| "refund-1".into());
    let thread = graph.thread(&id);
    let outcome = match thread.recover().await {
        Err(error) if error.kind() == ErrorKind::UnknownThread => thread.invoke(Refund::update().cents(12_000)).await?,
        recovered => recovered?,
    };
    match outcome {
        Outcome::Paused(pause) => {
            println!("{id} waits for a person. Approve it, and then run this again:");
            println!("  throughline --db {DATABASE} approve {id} {}", pause.id());
        }
        ended => println!("{id} is {}: {}", ended.status(), ended.state().notes.join("; ")),
    }
    Ok(())
}
