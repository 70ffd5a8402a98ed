//! Parallel sections: three calls that do not depend on each other run at once, and a fourth reads them all.
//!
//! `cargo run --features providers --example sections`

mod common;

use serde::{Deserialize, Serialize};
use throughline::nodes::patterns::ModelCall;
use throughline::nodes::{Reply, Request, printable};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Review {
    proposal: String,
    #[state(append, per_run)]
    sections: Vec<String>,
    advice: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Section {
    aspect: String,
    proposal: String,
}

fn sections(review: &Review) -> [Section; 3] {
    ["cost", "security", "speed"].map(|aspect| Section { aspect: aspect.into(), proposal: review.proposal.clone() })
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let assess = ModelCall::text(model.clone(), "In a sentence, assess the {{ aspect }} of this: {{ proposal }}")?
        .worker(|section: Section, text| Review::update().push_sections(format!("{}: {text}", section.aspect)));
    let advise = ModelCall::text(model, "Advise for or against, in a sentence:\n{{ sections | join('\n') }}")?
        .node(|advice| Review::update().advice(advice));

    // The sections merge in the order of the list, whichever finishes first.
    let graph = StateGraph::<Review>::new("sections")
        .add_worker("assess", assess)
        .add_node("advise", advise)
        .fan_out(START, "assess", sections)
        .add_edge("assess", "advise")
        .compile()?;

    let review = graph.invoke(Review::update().proposal("Cache every page at the edge for a day.")).await?;
    println!("{}\n\n{}", printable(&review.sections.join("\n")), printable(&review.advice));
    Ok(())
}

fn script(request: &Request) -> Reply {
    Reply::text(match request.last_user_text() {
        text if text.contains("the cost") => "Fewer requests reach the servers.",
        text if text.contains("the security") => "One user's page could be shown to another.",
        text if text.contains("the speed") => "Pages load sooner.",
        _ => "Do it for public pages only.",
    })
}
