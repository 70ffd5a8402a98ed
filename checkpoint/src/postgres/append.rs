//! A batch of appends as one statement.

use std::collections::HashSet;

use sqlx::{PgConnection, SqlStr, query_as};
use throughline_core::storage::Append;

use crate::sql::batch::{COLUMNS, Columns, Parts, column_names, for_each_column};
use crate::sql::dialect::{Dialect, Locks};
use crate::sql::statements::{Tables, held};

pub(super) async fn write(
    connection: &mut PgConnection,
    tables: &Tables,
    batch: &[Append],
    locks: Locks,
) -> sqlx::Result<Vec<bool>> {
    let rows: Vec<_> = batch.iter().map(Columns::from).collect();
    let applied = run(connection, statement(tables, Parts::of(batch), rows.len() == 1, locks), &rows).await?;
    if rows.len() == 1 {
        return Ok(vec![!applied.is_empty()]);
    }
    let applied = HashSet::<_>::from_iter(applied);
    Ok(rows.iter().map(|row| applied.contains(&(row.fence, row.sequence))).collect())
}

/// A new server process reads its catalogues when it first plans a statement, which takes as long as ten commits.
pub(super) async fn warm(connection: &mut PgConnection, tables: &Tables) -> sqlx::Result<()> {
    // It creates nothing, and no thread has an empty id.
    let nothing = [(); 2].map(|()| Columns { after_fence: 1, ..Columns::default() });
    for parts in [Parts { creates: true, shapes: true, ..Parts::default() }, Parts::MOVES] {
        run(connection, statement(tables, parts, true, Locks::GiveWay), &nothing[..1]).await?;
    }
    run(connection, statement(tables, Parts::MOVES, false, Locks::GiveWay), &nothing).await.map(drop)
}

async fn run(connection: &mut PgConnection, statement: SqlStr, rows: &[Columns<'_>]) -> sqlx::Result<Vec<(i64, i64)>> {
    let mut statement = query_as(statement);
    macro_rules! bind {
        ($($column:ident)+) => {$(
            statement = match rows {
                [row] => statement.bind(&row.$column),
                rows => statement.bind(rows.iter().map(|row| &row.$column).collect::<Vec<_>>()),
            };
        )+};
    }
    for_each_column!(bind);
    statement.fetch_all(connection).await
}

fn statement(tables: &Tables, parts: Parts, lone: bool, locks: Locks) -> SqlStr {
    // Each statement is planned afresh for its first five runs, which costs a batch more than its spare parts do.
    let parts = if lone { parts } else { Parts { creates: true, moves: true, shapes: true, ..parts } };
    tables.append((parts, usize::from(lone), locks), || text(tables, parts, lone, locks))
}

/// `a` is the batch, and `w` the appends that took effect. A lone append's columns are plain parameters, which leaves
/// the planner no join to weigh.
fn text(Tables { threads, log, inbox, keyed, .. }: &Tables, parts: Parts, lone: bool, locks: Locks) -> String {
    let (now, held) = (sqlx::Postgres::NOW, held::<sqlx::Postgres>());
    let [thread, graph, sequence, after_fence, fence, snapshot, status, lease, wake_at, metadata, consume, shape, body] =
        std::array::from_fn(|n| if lone { format!("${}", n + 1) } else { format!("a.{}", COLUMNS[n].0) });
    let in_batch = |text: &'static str| if lone { "" } else { text };
    let from = in_batch("FROM a");
    let (mut steps, mut written) = (Vec::new(), Vec::new());
    if !lone {
        // The subqueries hide the arrays' lengths, or the planner would plan each batch afresh.
        let arrays: Vec<_> = (1..).zip(COLUMNS).map(|(n, (_, ty))| format!("(SELECT ${n}::{ty}[])")).collect();
        steps.push(format!("a ({}) AS (SELECT * FROM unnest({}))", column_names(), arrays.join(", ")));
    }
    let entry = format!(
        "{sequence} AS sequence, {fence} AS fence, {snapshot} AS snapshot, {body} AS body, {consume} AS consume,
         {graph} AS graph, {shape} AS shape"
    );
    // Set inside the statement, so that it ends with it and holds through a pooler.
    let impatient = "AND (SELECT set_config('lock_timeout', '50ms', true)) IS NOT NULL";
    let impatient = if locks == Locks::GiveWay { impatient } else { "" };
    if parts.creates {
        steps.push(format!(
            "made AS (
                INSERT INTO {threads} (id, graph, head, base, fence, lease_until, status, wake_at, metadata, created_at, updated_at)
                SELECT {thread}, {graph}, {sequence}, {sequence}, {fence}, {now} + {lease}, {status}, {wake_at},
                    coalesce({metadata}, '{{}}'), {now}, {now}
                {from} WHERE {after_fence} = 0 {impatient} ON CONFLICT DO NOTHING RETURNING number, id, head, fence)"
        ));
        let join = in_batch("JOIN a ON (a.thread, a.sequence, a.fence) = (made.id, made.head, made.fence)");
        written.push(format!("SELECT number, {entry} FROM made {join}"));
    }
    let letters = |thread: &str, last: &str| format!("i.thread = {thread} AND i.body IS NOT NULL AND i.id <= {last}");
    if parts.moves {
        let count = format!("t.mail - (SELECT count(*) FROM {inbox} i WHERE {})", letters("t.number", &consume));
        let mail = if parts.consumes { &count } else { "t.mail" };
        let indexed = in_batch("AND t.id = ANY ((SELECT $1)::text[])");
        steps.push(format!(
            "moved AS (
                UPDATE {threads} t SET head = {sequence}, base = CASE WHEN {snapshot} THEN {sequence} ELSE t.base END,
                    fence = {fence}, lease_until = {now} + {lease}, status = {status}, mail = {mail},
                    wake_at = CASE WHEN {mail} > 0 THEN 0 ELSE {wake_at} END,
                    metadata = coalesce({metadata}, t.metadata), updated_at = {now}
                {from} WHERE t.id = {thread} {indexed} AND t.head = {sequence} - 1 AND t.fence = {after_fence}
                    AND (t.fence = {fence} OR NOT {held}) {impatient}
                RETURNING t.number, {entry})"
        ));
        written.push("SELECT * FROM moved".into());
    }
    let applied = format!("({}) w", written.join(" UNION ALL "));
    if parts.consumes {
        let letters = letters("w.number", "w.consume");
        steps.push(format!("dropped AS (DELETE FROM {inbox} i USING {applied} WHERE {letters} AND i.key IS NULL)"));
        steps.push(format!(
            "kept AS (UPDATE {inbox} i SET body = NULL FROM {applied} WHERE {letters} AND i.key IS NOT NULL)"
        ));
    }
    if parts.shapes {
        let (once, space) = (in_batch("DISTINCT ON (w.graph)"), Append::SHAPES);
        steps.push(format!(
            "drawn AS (
                INSERT INTO {keyed} SELECT {once} '{space}', w.graph, w.shape FROM {applied} WHERE w.shape IS NOT NULL
                ON CONFLICT (space, key) DO UPDATE SET value = excluded.value)"
        ));
    }
    format!(
        "WITH {} INSERT INTO {log} SELECT number, sequence, fence, snapshot, body FROM {applied} RETURNING fence, sequence",
        steps.join(", ")
    )
}
