//! Counting calls of models and tools against budgets.

use super::Ctx;
use crate::events::Happening;
use crate::log::Record;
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
    pub fn permit_model_call(&self, model: &str, has_price: bool) -> Result<Permit<'_>, Error> {
        if !has_price {
            self.scope.place.account.require_price(model)?;
        }
        self.permit(Usage::model_call(0, 0))
    }

    /// Like [`permit_model_call`](Self::permit_model_call), for a tool.
    pub fn permit_tool_call(&self) -> Result<Permit<'_>, Error> {
        self.permit(Usage::tool_call())
    }

    fn permit(&self, call: Usage) -> Result<Permit<'_>, Error> {
        let account = &self.scope.place.account;
        // Under the book's lock, so that no other call comes between the check and the count.
        self.scope.with_book(|book| {
            account.check(&book.image().meter, &call).map(|()| account.adjust(call, u64::saturating_add))
        })?;
        Ok(Permit { ctx: self, call })
    }
}

/// Room in the budgets for one call, which is given back if this is dropped.
#[derive(Debug)]
#[must_use = "record what the call used"]
pub struct Permit<'a> {
    ctx: &'a Ctx,
    call: Usage,
}

impl Permit<'_> {
    /// Stores what the call of the model or the tool `name` used, and tells the run's stream.
    pub async fn record(mut self, name: &str, usage: Usage) -> Result<(), Error> {
        let (ctx, call) = (self.ctx, self.call);
        let node = ctx.path().iter().map(|name| name.as_str()).chain([ctx.node()]).collect::<Vec<_>>().join("/");
        let (model, tool) = if call.tool_calls > 0 { (None, Some(name.into())) } else { (Some(name.into()), None) };
        let (path, spent) = (ctx.enclosing()?, Spent { node, model, usage });
        ctx.scope.with_book(|book| {
            self.give_back();
            ctx.scope.place.account.book_all_time(book)?;
            book.write(Record::Spend { path, tool, spent: Box::new(spent.clone()) })
        })?;
        ctx.send(|| Happening::Spent(spent)).await;
        Ok(())
    }

    fn give_back(&mut self) {
        self.ctx.scope.place.account.adjust(std::mem::take(&mut self.call), u64::saturating_sub);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.give_back();
    }
}
