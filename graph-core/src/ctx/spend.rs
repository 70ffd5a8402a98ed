//! Counting calls of models and tools against budgets.

use super::Ctx;
use crate::events::Happening;
use crate::log::Record;
use crate::name::qualified;
use crate::run::Uplink;
use crate::{Error, Spending, Spent, Usage};

impl Ctx {
    /// What the run and its thread have used so far. A run with no thread counts steps only under a budget.
    pub fn usage(&self) -> Spending {
        self.scope.place.run.journal.read(|book| book.image().meter.spending.clone())
    }

    /// Asks the budgets for one call of a model. Only a client of your own needs this: `call_model` does it.
    ///
    /// Ask inside the [`step`](Self::step) that makes the call, and pass an error on with `?`. A model with no price
    /// is refused if a budget limits dollars.
    pub async fn permit_model_call(&self, model: &str, has_price: bool) -> Result<Permit<'_>, Error> {
        self.permit(Usage::model_call(0, 0), (!has_price).then_some(model)).await
    }

    /// Like [`permit_model_call`](Self::permit_model_call), for a tool.
    pub async fn permit_tool_call(&self) -> Result<Permit<'_>, Error> {
        self.permit(Usage::tool_call(), None).await
    }

    pub(crate) async fn permit(&self, call: Usage, unpriced: Option<&str>) -> Result<Permit<'_>, Error> {
        let (account, journal) = (&self.scope.place.account, &self.scope.place.run.journal);
        unpriced.into_iter().try_for_each(|model| account.require_price(model))?;
        // Under the book's lock, so that no other call comes between the check and the count.
        self.scope.with_book(|book| {
            account.check(&book.image().meter, &call).map(|()| account.adjust(call, u64::saturating_add))
        })?;
        let mut permit = Permit { ctx: self, call, lender: None };
        // The thread's owner keeps the budgets that a placed task shares with its siblings.
        if let Some(uplink) = journal.uplink().filter(|uplink| uplink.is_limited) {
            Box::pin(async { journal.commit().await.and(uplink.permit(call, unpriced).await) }).await?;
            permit.lender = Some(uplink);
        }
        Ok(permit)
    }
}

/// Room in the budgets for one call, which is given back if this is dropped.
#[must_use = "record what the call used"]
pub struct Permit<'a> {
    ctx: &'a Ctx,
    call: Usage,
    lender: Option<&'a Uplink>,
}

impl Permit<'_> {
    /// Stores what the call of the model or the tool `name` used, and tells the run's stream.
    pub async fn record(mut self, name: &str, usage: Usage) -> Result<(), Error> {
        let ctx = self.ctx;
        let node = qualified(ctx.path(), ctx.node());
        let (model, tool) = if self.is_for_tool() { (None, Some(name.into())) } else { (Some(name.into()), None) };
        let (path, spent) = (ctx.enclosing()?, Spent { node, model, usage });
        ctx.scope.with_book(|book| {
            self.give_back();
            ctx.scope.place.account.book_all_time(book)?;
            book.write(Record::Spend { path, tool, spent: Box::new(spent.clone()) })
        })?;
        ctx.send(|| Happening::Spent(spent)).await;
        Ok(())
    }

    pub(crate) fn is_for_tool(&self) -> bool {
        self.call.tool_calls > 0
    }

    /// Makes way for the call's record, which a lender takes as the return of its room too.
    pub(crate) fn give_back(&mut self) {
        self.lender = None;
        self.ctx.scope.place.account.adjust(std::mem::take(&mut self.call), u64::saturating_sub);
    }
}

impl std::fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Permit").field("call", &self.call).finish_non_exhaustive()
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.lender.into_iter().for_each(|lender| lender.give_back(self.call));
        self.give_back();
    }
}
