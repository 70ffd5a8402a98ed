//! The SQL that both databases share.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};
use throughline_core::{Query, Status};

use super::batch::{Parts, pairs};
use super::dialect::{Dialect, Locks};

/// How many entries one statement of a rewrite can put. A few sizes keep the statements few, and prepared.
pub(super) const PUT_SIZES: [usize; 3] = [32, 6, 1];

/// The tables' names, qualified and quoted.
pub struct Tables {
    pub(crate) threads: String,
    pub(crate) log: String,
    pub(crate) inbox: String,
    pub(crate) keyed: String,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(crate) schema: String,
    appends: Mutex<HashMap<Variant, SqlStr>>,
}

/// All that the text of a batch's statement depends on. Each dialect gives the number its own meaning.
type Variant = (Parts, usize, Locks);

impl Tables {
    pub(crate) fn new(qualifier: &str) -> Self {
        let [threads, log, inbox, keyed, schema] =
            ["threads", "log", "inbox", "keyed", "schema"].map(|table| format!("{qualifier}throughline_{table}"));
        Self { threads, log, inbox, keyed, schema, appends: Mutex::default() }
    }

    /// The statement for a batch, which is built only once.
    pub(crate) fn append(&self, variant: Variant, text: impl FnOnce() -> String) -> SqlStr {
        self.appends.lock().entry(variant).or_insert_with(|| sql(text())).clone()
    }
}

/// Statements are built from table names and constants. Users' text is only ever bound.
pub(crate) fn sql(text: String) -> SqlStr {
    AssertSqlSafe(Arc::<str>::from(text)).into_sql_str()
}

pub(super) struct Statements {
    pub(super) load: SqlStr,
    pub(super) load_until: SqlStr,
    pub(super) load_after: SqlStr,
    pub(super) load_some: SqlStr,
    pub(super) writer_of: SqlStr,
    pub(super) make_due: SqlStr,
    pub(super) post: SqlStr,
    pub(super) inbox: SqlStr,
    pub(super) delete_row: SqlStr,
    pub(super) delete_rest: [SqlStr; 2],
    pub(super) exists: SqlStr,
    pub(super) lock_row: SqlStr,
    pub(super) entry: SqlStr,
    /// One for each of `PUT_SIZES`.
    pub(super) put_entries: [SqlStr; 3],
    pub(super) raise_base: SqlStr,
    pub(super) drop_entries: SqlStr,
    pub(super) get: SqlStr,
    pub(super) scan: SqlStr,
    pub(super) scan_until: SqlStr,
    pub(super) put: SqlStr,
    pub(super) remove: SqlStr,
    pub(super) insert: SqlStr,
    pub(super) swap: SqlStr,
    pub(super) remove_if: SqlStr,
    pub(super) next_space: SqlStr,
}

impl Statements {
    pub(super) fn new<DB: Dialect>(Tables { threads, log, inbox, keyed, .. }: &Tables) -> Self {
        let (held, sequence) = (held::<DB>(), DB::SEQUENCE);
        let load = |first: &str, last: &str, condition: &str| {
            sql(format!(
                "SELECT t.head, t.fence, {held}, t.mail, {sequence}, l.body
                 FROM {threads} t LEFT JOIN {log} l ON {} WHERE t.id = $1 {condition}",
                DB::entries("t.number", first, last)
            ))
        };
        let last = "CASE WHEN $2 < t.head THEN $2 ELSE t.head END";
        let (order, (key, key_values)) = (DB::ORDER, DB::ENTRY_KEY);
        let put_entries = |count: usize| {
            let row = |first: usize| {
                format!("({}, 0, ${}, ${})", key_values.replace("$2", &format!("${first}")), first + 1, first + 2)
            };
            let rows = Vec::from_iter((0..count).map(|index| row(2 + 3 * index))).join(", ");
            sql(format!(
                "INSERT INTO {log} ({key}, fence, snapshot, body) VALUES {rows}
                 ON CONFLICT ({key}) DO UPDATE SET snapshot = excluded.snapshot, body = excluded.body"
            ))
        };
        let snapshot = format!(
            "coalesce((SELECT {sequence} FROM {log} l WHERE {} AND l.snapshot ORDER BY {order} DESC LIMIT 1), 1)",
            DB::entries("t.number", "1", last)
        );
        let has_seen =
            format!("AND ($4 = 0 OR $4 = (SELECT l.fence FROM {log} l WHERE {}))", DB::entries("t.number", "$3", "$3"));
        // The subquery hides the limit. If Postgres expected fewer rows than that, it would sort the whole range for
        // each page.
        let scan = |until: &str| {
            let rows = format!("SELECT key, value FROM {keyed} WHERE space = $1 AND key >= $2 {until}");
            sql(format!("{rows} ORDER BY key LIMIT (SELECT $3)"))
        };
        let row = "space = $1 AND key = $2";
        let insert = format!("INSERT INTO {keyed} VALUES ($1, $2, $3) ON CONFLICT (space, key)");
        Self {
            load: load("t.base", "t.head", ""),
            load_until: load(&snapshot, last, ""),
            load_after: load("$3 + 1", last, &has_seen),
            // It bounds the number of a thread's entries, and the size of each.
            // A long log comes with no entries, and a large entry with no body.
            load_some: sql(DB::for_each_text(
                &format!("t.id, t.head, t.fence, {held}, t.mail, {sequence}, CASE WHEN length(l.body) < $1 THEN l.body END"),
                &format!(
                    "{threads} t LEFT JOIN {log} l ON {} WHERE t.id = w.value",
                    DB::entries("t.number", "t.base", "CASE WHEN t.head - t.base < 64 THEN t.head ELSE 0 END")
                ),
            )),
            writer_of: sql(format!(
                "SELECT l.fence FROM {threads} t JOIN {log} l ON {} WHERE t.id = $1",
                DB::entries("t.number", "$2", "$2")
            )),
            make_due: sql(format!("UPDATE {threads} SET mail = mail + 1, wake_at = 0 WHERE id = $1 RETURNING number")),
            post: sql(format!(
                "INSERT INTO {inbox} (thread, key, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id"
            )),
            inbox: sql(format!(
                "SELECT i.id, i.body FROM {threads} t JOIN {inbox} i ON i.thread = t.number
                 WHERE t.id = $1 AND i.body IS NOT NULL ORDER BY i.id"
            )),
            delete_row: sql(format!("DELETE FROM {threads} WHERE id = $1 AND NOT {held} AND ($2 = 0 OR (head = $2 AND fence = $3 AND mail = 0))
                 RETURNING number")),
            delete_rest: [
                sql(format!("DELETE FROM {log} AS l WHERE {}", DB::entries("$1", "0", DB::LAST_SEQUENCE))),
                sql(format!("DELETE FROM {inbox} WHERE thread = $1")),
            ],
            exists: sql(format!("SELECT number FROM {threads} WHERE id = $1")),
            lock_row: sql(format!("UPDATE {threads} SET base = base WHERE id = $1 RETURNING number")),
            entry: sql(format!("SELECT l.body FROM {log} l WHERE {}", DB::entries("$1", "$2", "$2"))),
            put_entries: PUT_SIZES.map(put_entries),
            raise_base: sql(format!("UPDATE {threads} SET base = $2 WHERE id = $1 AND base < $2")),
            drop_entries: sql(format!("DELETE FROM {log} AS l WHERE {}", DB::entries("$1", "0", "$2 - 1"))),
            get: sql(format!(
                "SELECT w.value, (SELECT r.value FROM {keyed} r WHERE r.space = $1 AND r.key = w.value) FROM {} w",
                DB::TEXTS
            )),
            scan: scan(""),
            scan_until: scan("AND key < $4"),
            put: sql(format!("{insert} DO UPDATE SET value = excluded.value RETURNING 1")),
            remove: sql(format!("DELETE FROM {keyed} WHERE {row} RETURNING 1")),
            insert: sql(format!("{insert} DO NOTHING RETURNING 1")),
            swap: sql(format!("UPDATE {keyed} SET value = $4 WHERE {row} AND value = $3 RETURNING 1")),
            remove_if: sql(format!("DELETE FROM {keyed} WHERE {row} AND value = $3 RETURNING 1")),
            next_space: sql(format!("SELECT space FROM {keyed} WHERE space > $1 ORDER BY space LIMIT 1")),
        }
    }
}

/// Whether a thread row has a live lease.
pub(crate) fn held<DB: Dialect>() -> String {
    format!("(coalesce(lease_until, 0) > {})", DB::NOW)
}

/// A query's filters, apart from the condition for being due, and the texts to bind after the first `bound` values.
fn filters<DB: Dialect>(query: &Query, bound: usize) -> (String, Vec<String>) {
    let held = held::<DB>();
    let (mut filters, mut texts) = (vec!["TRUE".to_owned()], Vec::new());
    let mut bind = |text: &str| {
        texts.push(text.to_owned());
        format!("${}", texts.len() + bound)
    };
    filters.extend(query.graph.as_ref().map(|graph| format!("graph = {}", bind(graph))));
    filters.extend(query.after.as_ref().map(|after| format!("id > {}", bind(after))));
    filters.extend(query.older_than.as_ref().map(|(time, id)| {
        let time = format!("CAST({} AS bigint)", bind(&time.as_millis().to_string()));
        format!("(updated_at < {time} OR (updated_at = {time} AND id > {}))", bind(id))
    }));
    filters.extend(pairs(&query.metadata).iter().map(|pair| format!("{}(metadata, {}) > 0", DB::FIND, bind(pair))));
    filters.extend(query.status.map(|status| match status {
        Status::Running => format!("status = 'running' AND {held}"),
        Status::Crashed => format!("status = 'running' AND NOT {held}"),
        stored => format!("status = {}", bind(&stored.to_string())),
    }));
    filters.extend(query.waking.then(|| "wake_at IS NOT NULL".into()));
    filters.extend(query.due.then(|| format!("NOT {held}")));
    (filters.join(" AND "), texts)
}

/// The statement for the number of threads with each status, and the texts to bind.
pub(super) fn count<DB: Dialect>(Tables { threads, .. }: &Tables, query: &Query) -> (SqlStr, Vec<String>) {
    let (held, now, (filters, texts)) = (held::<DB>(), DB::NOW, filters::<DB>(query, 0));
    let woken = if query.due { format!("wake_at <= {now}") } else { "TRUE".into() };
    // Only running threads need their leases read, so the index alone can count the rest.
    let statement = format!(
        "SELECT status, count(*) FROM {threads} WHERE status <> 'running' AND {woken} AND {filters} GROUP BY 1
         UNION ALL
         SELECT CASE WHEN {held} THEN 'running' ELSE 'crashed' END, count(*)
         FROM {threads} WHERE status = 'running' AND {filters} GROUP BY 1"
    );
    (sql(statement), texts)
}

/// The statement for a page of threads, and the texts to bind after its limit.
pub(super) fn list<DB: Dialect>(Tables { threads, .. }: &Tables, query: &Query) -> (SqlStr, Vec<String>) {
    let (held, now, (filters, texts)) = (held::<DB>(), DB::NOW, filters::<DB>(query, 1));
    let order = if query.newest_first { "updated_at DESC, id" } else { "id" };
    // Each arm follows its own index and stops at a page, however many threads there are and however many are due.
    let source = match query.due {
        false => format!("{threads} t WHERE {filters}"),
        true => {
            let arm = |condition: &str, order: &str| {
                format!(
                    "SELECT * FROM (SELECT * FROM {threads} WHERE {condition} AND {filters} ORDER BY {order} LIMIT $1) arm"
                )
            };
            let woken = arm(&format!("wake_at <= {now} AND status <> 'running'"), "wake_at");
            format!("({} UNION ALL {woken}) t", arm("status = 'running'", "id"))
        }
    };
    let statement = format!(
        "SELECT id, graph, CASE WHEN status = 'running' AND NOT {held} THEN 'crashed' ELSE status END,
                metadata, created_at, updated_at
         FROM {source} ORDER BY {order} LIMIT $1"
    );
    (sql(statement), texts)
}
