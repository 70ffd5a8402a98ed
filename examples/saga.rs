//! A trip is booked in steps. A failure, a rejection, a deadline or a cancel undoes those that finished, last first.
//!
//! `cargo run --example saga` shows each of the four.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Trip {
    sold_out: String,
    /// A stack of what there is to undo.
    booked: Vec<String>,
}

/// Stands in for the outside world.
#[derive(Clone, Default)]
struct Agency(Arc<Mutex<Vec<String>>>);

impl Agency {
    async fn send(&self, order: String) -> Result<()> {
        self.0.lock().map_err(|_| "the agency is down")?.push(order);
        Ok(())
    }
}

async fn book(trip: Arc<Trip>, ctx: Ctx, agency: Arc<Agency>) -> Result<TripUpdate> {
    let item = ctx.node();
    let order = async |_| match trip.sold_out == item {
        true => Err(did_not_happen(format!("no {item} is left"))),
        false => agency.send(format!("book {item}")).await,
    };
    ctx.step("book", order).at_most_once().await?;
    Ok(Trip::update().booked([&trip.booked[..], &[item.into()]].concat()))
}

/// Each undoing is a recorded step, so a crash half way repeats none of them.
async fn undo(trip: Arc<Trip>, ctx: Ctx, agency: Arc<Agency>) -> Result<TripUpdate> {
    for item in trip.booked.iter().rev() {
        ctx.step(item, |_| agency.send(format!("cancel {item}"))).at_most_once().await?;
    }
    Ok(Trip::update().booked(Vec::new()))
}

fn saga(agency: Agency) -> Result<Graph<Trip>> {
    let graph = StateGraph::<Trip>::new("trip")
        .with_deps(agency)
        .add_node("flight", book)
        .add_node("hotel", book)
        .add_node("car", book)
        .add_node("undo", undo)
        .add_sequence([START, "flight", "hotel", "car"])
        .gate("car", Gate::before().on_reject("undo"))
        .on_any_error(["undo"], |_, _| Ok(Command::goto("undo")))
        .deadline(Duration::from_hours(48))
        .on_timeout("undo")
        .on_cancel("undo");
    Ok(graph.compile()?.with_checkpointer(Memory::new()))
}

const ENDINGS: [&str; 4] = ["failure", "rejection", "deadline", "cancel"];

/// Books a trip that goes wrong at the car, and returns what the agency was sent.
async fn go_wrong(how: &str) -> Result<Vec<String>> {
    let agency = Agency::default();
    let thread = saga(agency.clone())?.thread(how);
    let (booking, brief) = (thread.invoke(Trip::update().sold_out("car")), Duration::from_secs(1));
    let pause = if how == "deadline" { booking.deadline(brief) } else { booking }.await?.paused().ok_or("no pause")?;
    match how {
        "failure" => thread.decide(Decision::approve(pause.id())).await?,
        "rejection" => thread.decide(Decision::reject(pause.id(), "too dear")).await?,
        "deadline" => tokio::time::sleep(brief * 11 / 10).await,
        _ => _ = thread.cancel().await?,
    }
    // In a service, a `Worker` does this.
    thread.recover().await?;
    Ok(agency.0.lock().map_err(|_| "the agency is down")?.clone())
}

#[tokio::main]
async fn main() -> Result<()> {
    for how in ENDINGS {
        println!("{how}: {}", go_wrong(how).await?.join(", "));
    }
    Ok(())
}

#[tokio::test]
async fn each_ending_undoes_the_finished_steps_in_reverse_and_once() {
    for how in ENDINGS {
        assert_eq!(
            go_wrong(how).await.unwrap(),
            ["book flight", "book hotel", "cancel hotel", "cancel flight"],
            "{how}"
        );
    }
}
