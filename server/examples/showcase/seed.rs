//! The threads.

use throughline::prelude::*;
use throughline_nodes::Chat;

use crate::graphs::{self, Refund, Research, Tally};
use crate::notes;

const MARKUP: &str = r#"<img src=x onerror="document.title='ran'"><script>document.title='ran'</script><b>bold</b>"#;

pub(crate) async fn everyday(storage: &Storage) -> Result<()> {
    let refunds = graphs::refunds()?.with_checkpointer(storage.clone());
    let refund =
        |cents, account| Refund::update().cents(cents).order(70_412_u64).reason("Arrived damaged").account(account);
    refunds.thread("<i>markup</i>").invoke(refund(6_000, Some(7)).reason(MARKUP).order(u64::MAX)).await?;
    refunds.thread("refund-1037").invoke(refund(1_250, Some(7))).metadata("owner", "blue").await?;
    refunds.thread("refund-1038").invoke(refund(0, Some(7))).await.expect_err("nothing is to be refunded");
    refunds.thread("refund-1039").invoke(refund(2_400, Some(0))).await?;
    refunds.thread("refund-1040").invoke(refund(3_100, None)).await?;
    refunds.thread("refund-1041").invoke(refund(18_900, Some(7))).metadata("owner", "green").await?;

    let notes = notes::agent()?.with_checkpointer(storage.clone());
    notes.thread("find-recipes").invoke(Chat::say("Find my notes on bread")).await?;
    notes.thread("tidy-notes").invoke(Chat::say("Delete my note on the budget")).await?;

    let research = graphs::research()?.with_checkpointer(storage.clone());
    research.thread("brief-tidal-power").invoke(Research::update().topic("tidal power")).await?;
    Ok(())
}

pub(crate) async fn large(storage: &Storage) -> Result<()> {
    let refunds = graphs::refunds()?.with_checkpointer(storage.clone());
    for number in 0..60 {
        refunds.thread(format!("refund-{number}")).invoke(Refund::update().cents(9_000_u64)).await?;
    }
    let counter = graphs::counter()?.with_checkpointer(storage.clone());
    counter.thread("long").invoke(Tally::update().until(10_000_u64)).await?;
    let rows = (0..50_000).map(|row| [("name".into(), format!("row {row:>60}"))].into()).collect::<Vec<_>>();
    counter.thread("heavy").invoke(Tally::update().until(3_u64).text("word ".repeat(400_000)).rows(rows)).await?;
    Ok(())
}
