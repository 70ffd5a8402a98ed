//! A batch of appends as one statement.

use sqlx::{Executor, SqlStr, SqliteConnection, query};
use throughline_core::storage::Append;

use crate::sql::batch::{COLUMNS, Columns, Parts, column_names, for_each_column};
use crate::sql::dialect::{Dialect, Locks};
use crate::sql::statements::{Tables, held};

/// The code of `RAISE(ABORT)` in a trigger.
const SQLITE_CONSTRAINT_TRIGGER: &str = "1811";

const ALL: Parts = Parts { creates: true, moves: true, consumes: true, shapes: true };

pub(super) async fn write(
    connection: &mut SqliteConnection,
    tables: &Tables,
    batch: &[Append],
) -> sqlx::Result<Vec<bool>> {
    let parts = if Parts::of(batch) == Parts::MOVES { Parts::MOVES } else { ALL };
    let mut statement = query(statement(tables, parts, batch.len()));
    for row in batch.iter().map(Columns::from) {
        macro_rules! bind {
            ($($column:ident)+) => { statement = statement$(.bind(row.$column))+ };
        }
        for_each_column!(bind);
    }
    applied(statement.execute(connection).await, batch.len())
}

/// What came of a batch whose triggers refuse by aborting it. Which of several did that is not known.
pub(super) fn applied<T>(outcome: sqlx::Result<T>, length: usize) -> sqlx::Result<Vec<bool>> {
    match outcome {
        Ok(_) => Ok(vec![true; length]),
        Err(sqlx::Error::Database(error))
            if length == 1 && error.code().as_deref() == Some(SQLITE_CONSTRAINT_TRIGGER) =>
        {
            Ok(vec![false])
        }
        Err(error) => Err(error),
    }
}

pub(super) async fn warm(connection: &mut SqliteConnection, tables: &Tables) -> sqlx::Result<()> {
    connection.prepare(statement(tables, ALL, 1)).await?;
    connection.prepare(statement(tables, Parts::MOVES, 1)).await.map(drop)
}

fn statement(tables: &Tables, parts: Parts, rows: usize) -> SqlStr {
    let row = || format!("({})", ["?"; COLUMNS.len()].join(","));
    let text = || format!("INSERT INTO {} VALUES {}", name(parts), vec![row(); rows].join(","));
    tables.append((parts, rows, Locks::Await), text)
}

fn name(parts: Parts) -> &'static str {
    if parts == ALL { "throughline_append" } else { "throughline_move" }
}

/// Views whose triggers turn one inserted row into one append. They are temporary: they belong to the connection, and
/// are no part of the file's format.
pub(super) fn views() -> String {
    // A trigger's body does not make SQLite reload a schema that was read before the tables existed. The SELECT does.
    format!("SELECT 1 FROM throughline_threads WHERE FALSE; {}; {}", view(ALL), view(Parts::MOVES))
}

fn view(parts: Parts) -> String {
    let (now, held, name, shapes) = (sqlx::Sqlite::NOW, held::<sqlx::Sqlite>(), name(parts), Append::SHAPES);
    let number = "(SELECT number FROM throughline_threads WHERE id = NEW.thread)";
    let consumed = format!("thread = {number} AND body IS NOT NULL AND id <= NEW.consume");
    // If the append is not a thread's first, a row that this makes has the wrong fence, and goes with the refusal.
    let create = format!(
        "INSERT INTO throughline_threads (id, number, graph, head, base, fence, status, created_at, updated_at)
             VALUES (NEW.thread, (SELECT coalesce(max(number), 0) + 1 FROM throughline_threads), NEW.graph,
                 NEW.sequence - 1, NEW.sequence, 0, NEW.status, {now}, {now})
             ON CONFLICT DO NOTHING;"
    );
    let consume = format!(
        "UPDATE throughline_threads SET mail = mail - (SELECT count(*) FROM throughline_inbox WHERE {consumed})
             WHERE NEW.consume IS NOT NULL AND id = NEW.thread;
         DELETE FROM throughline_inbox WHERE NEW.consume IS NOT NULL AND key IS NULL AND {consumed};
         UPDATE throughline_inbox SET body = NULL WHERE NEW.consume IS NOT NULL AND {consumed};"
    );
    // The lack of a shape breaks a constraint, and is ignored.
    let shape = format!(
        "INSERT OR IGNORE INTO throughline_keyed VALUES ('{shapes}', NEW.graph, NEW.shape)
             ON CONFLICT (space, key) DO UPDATE SET value = excluded.value;"
    );
    let [create, consume, shape] = [(parts.creates, create), (parts.consumes, consume), (parts.shapes, shape)]
        .map(|(wanted, part)| if wanted { part } else { String::new() });
    let (columns, blanks) = (column_names(), ["NULL"; COLUMNS.len()].join(", "));
    format!(
        "CREATE TEMP VIEW IF NOT EXISTS {name} ({columns}) AS SELECT {blanks};
         CREATE TEMP TRIGGER IF NOT EXISTS {name} INSTEAD OF INSERT ON {name} BEGIN
             {create}
             UPDATE throughline_threads
                 SET head = NEW.sequence, base = iif(NEW.snapshot, NEW.sequence, base), fence = NEW.fence,
                     lease_until = {now} + NEW.lease, updated_at = {now}, metadata = coalesce(NEW.metadata, metadata)
                 WHERE id = NEW.thread AND head = NEW.sequence - 1 AND fence = NEW.after_fence
                     AND (fence = NEW.fence OR NOT {held});
             SELECT RAISE(ABORT, 'refused') WHERE changes() = 0;
             INSERT INTO throughline_log VALUES ({number} * 4294967296 + NEW.sequence, NEW.fence, NEW.snapshot, NEW.body);
             {consume} {shape}
             UPDATE throughline_threads SET status = NEW.status, wake_at = iif(mail > 0, 0, NEW.wake_at)
                 WHERE id = NEW.thread AND (status <> NEW.status OR wake_at IS NOT iif(mail > 0, 0, NEW.wake_at));
         END"
    )
}
