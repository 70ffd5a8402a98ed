//! The budgets in force at one place in a run.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::error;
use crate::log::{Book, Meter, Path, Record};
use crate::{Budget, Error, ErrorKind, Limit, Name, Overrun, Usage, strings};

/// A graph's two budgets.
#[derive(Default)]
pub(crate) struct Budgets {
    pub(crate) run: Budget,
    pub(crate) thread: Budget,
}

/// The root graph's account, or that of a subgraph with a budget. Any other subgraph shares its caller's.
pub(crate) struct Account {
    path: Path,
    subgraph: Arc<[Name]>,
    budgets: Option<Arc<Budgets>>,
    parent: Option<Arc<Self>>,
    unbooked: Mutex<Unbooked>,
}

/// What the log does not hold yet.
struct Unbooked {
    since: Instant,
    /// Calls that are under way. They count already, so that parallel ones cannot slip past a limit together.
    calls: Usage,
}

impl Account {
    pub(crate) fn new(
        path: Path,
        subgraph: Arc<[Name]>,
        budgets: Option<Arc<Budgets>>,
        parent: Option<Arc<Self>>,
    ) -> Self {
        let unbooked = Mutex::new(Unbooked { since: Instant::now(), calls: Usage::default() });
        Self { path, subgraph, budgets, parent, unbooked }
    }

    #[inline]
    pub(crate) fn is_limited(&self) -> bool {
        self.budgets.is_some() || self.parent.is_some()
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |account| account.parent.as_deref())
    }

    fn spent(&self, booked: Usage) -> Usage {
        let unbooked = self.unbooked.lock();
        booked + Usage { running_ms: millis(unbooked.since.elapsed()), ..unbooked.calls }
    }

    /// Fails if any budget has no room for `wanted`. It names the outermost, since no graph within that can go on.
    pub(crate) fn check(&self, meter: &Meter, wanted: &Usage) -> Result<(), Error> {
        let root = self.chain().last().unwrap_or(self);
        let overruns = self.chain().filter_map(|account| {
            let Budgets { run, thread } = account.budgets.as_deref()?;
            // The node that wraps up needs steps and time to do so.
            let lifted = |limit: &&Limit| {
                matches!(limit, Limit::Steps(_) | Limit::RunningTime(_)) && meter.wrapping_up.contains(&account.path)
            };
            let refusal = |budget: &Budget, spent: Usage, lifetime| {
                let limit = *budget.limits().iter().find(|limit| limit.refuses(&spent, wanted) && !lifted(limit))?;
                Some(Overrun { limit, spent, lifetime, subgraph: strings(&account.subgraph) })
            };
            refusal(thread, root.spent(meter.spending.thread), true)
                .or_else(|| refusal(run, account.spent(meter.of(&account.path).unwrap_or_default()), false))
        });
        overruns.last().map_or(Ok(()), |overrun| Err(Error::new(ErrorKind::OverBudget, "").caused_by(overrun)))
    }

    pub(crate) fn require_price(&self, model: &str) -> Result<(), Error> {
        let budgets = self.chain().filter_map(|account| account.budgets.as_deref());
        let mut limits = budgets.flat_map(|budgets| [&budgets.run, &budgets.thread]).flat_map(Budget::limits);
        if limits.any(|limit| matches!(limit, Limit::Cost(_))) {
            return Err(error!(InvalidInput, "a budget limits dollars, so the model `{model}` needs a price"));
        }
        Ok(())
    }

    /// Adds a call to those under way, or takes it off again.
    pub(crate) fn adjust(&self, call: Usage, each: fn(u64, u64) -> u64) {
        for account in self.chain() {
            let calls = &mut account.unbooked.lock().calls;
            *calls = calls.combine(call, each);
        }
    }

    /// Books the time of every graph with a budget, of which a crash in a long step would otherwise lose much.
    pub(crate) fn book_all_time(&self, book: &mut Book) -> Result<(), Error> {
        self.chain().filter(|_| self.is_limited()).try_for_each(|account| account.book_time(book, &account.path))
    }

    /// Writes the time that the graph at `path` has run, if this account is its own. The first write opens it.
    pub(crate) fn book_time(&self, book: &mut Book, path: &Path) -> Result<(), Error> {
        if self.path != *path {
            return Ok(());
        }
        let ms = {
            let since = &mut self.unbooked.lock().since;
            let ms = millis(since.elapsed());
            *since += Duration::from_millis(ms);
            ms
        };
        let is_new = book.image().meter.of(path).is_none();
        if ms > 0 || is_new { book.write(Record::Ran { path: path.clone(), ms }) } else { Ok(()) }
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
