//! A batch of writes to the keyed table as one statement.

use sqlx::{AssertSqlSafe, SqliteConnection, query};
use throughline_core::storage::RowWrite;

use super::append::applied;
use crate::sql::work::RowWrites;

/// Its trigger turns one inserted row into one write. Both belong to the connection.
pub(super) const VIEW: &str = "
    CREATE TEMP VIEW IF NOT EXISTS throughline_row (space, key, checks, expected, value) AS SELECT 1, 2, 3, 4, 5;
    CREATE TEMP TRIGGER IF NOT EXISTS throughline_row INSTEAD OF INSERT ON throughline_row BEGIN
        SELECT RAISE(ABORT, 'refused') WHERE NEW.checks
            AND NEW.expected IS NOT (SELECT value FROM throughline_keyed WHERE space = NEW.space AND key = NEW.key);
        DELETE FROM throughline_keyed WHERE NEW.value IS NULL AND space = NEW.space AND key = NEW.key;
        INSERT INTO throughline_keyed SELECT NEW.space, NEW.key, NEW.value WHERE NEW.value IS NOT NULL
            ON CONFLICT (space, key) DO UPDATE SET value = excluded.value;
    END";

pub(super) async fn write(connection: &mut SqliteConnection, batch: &[RowWrites]) -> sqlx::Result<Vec<bool>> {
    let rows = || batch.iter().flat_map(|it| it.writes.iter().map(|(key, write)| (&it.space, key, write)));
    let values = vec!["(?,?,?,?,?)"; rows().count()].join(",");
    let mut statement = query(AssertSqlSafe(format!("INSERT INTO throughline_row VALUES {values}")));
    for (space, key, write) in rows() {
        let (checks, expected) = match write {
            RowWrite::Put(_) | RowWrite::Remove => (false, None),
            RowWrite::Insert(_) => (true, None),
            RowWrite::Swap { old, .. } => (true, Some(old)),
        };
        statement = statement.bind(space).bind(key).bind(checks).bind(expected).bind(write.outcome());
    }
    applied(statement.execute(connection).await, batch.len())
}
