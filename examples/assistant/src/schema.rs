//! The assistant's tables and indexes.

use throughline::Result;

use crate::db::Db;
use crate::sql::Sql;

/// Times are seconds since the Unix epoch. A `words` column holds the row's search terms between spaces. Ids are never
/// reused, so an approval cannot come to mean another row.
const TABLES: &str = "
CREATE TABLE IF NOT EXISTS assistant_events (
    id {id}, title TEXT NOT NULL, words TEXT NOT NULL, starts_at BIGINT NOT NULL, ends_at BIGINT NOT NULL,
    sample BIGINT NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS assistant_tasks (
    id {id}, title TEXT NOT NULL, words TEXT NOT NULL, created_at BIGINT NOT NULL, due TEXT,
    done BIGINT NOT NULL DEFAULT 0, sample BIGINT NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS assistant_mail (
    id {id}, sender TEXT NOT NULL, sender_words TEXT NOT NULL, subject TEXT NOT NULL, body TEXT NOT NULL,
    words TEXT NOT NULL, received_at BIGINT NOT NULL, unread BIGINT NOT NULL, sample BIGINT NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS assistant_writes (step_key TEXT PRIMARY KEY, result TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS assistant_imports (item_key TEXT PRIMARY KEY, record TEXT NOT NULL, last_year BIGINT)";

/// An index by time also holds what a list filters by, so that few rows are read but those it shows.
const INDEXES: &str = "
CREATE INDEX IF NOT EXISTS assistant_events_by_time ON assistant_events (starts_at, id, ends_at);
CREATE INDEX IF NOT EXISTS assistant_imports_by_year ON assistant_imports (last_year) WHERE last_year IS NOT NULL";

/// The terms are already folded, so the tokenizer must split at spaces and do no more. Mail's words never change.
const SQLITE_MAIL_INDEXES: &str = r##"
CREATE INDEX IF NOT EXISTS assistant_mail_by_time ON assistant_mail (received_at, id, unread, sender_words);
CREATE VIRTUAL TABLE IF NOT EXISTS assistant_mail_terms USING fts5(
    words, content = assistant_mail, content_rowid = id, detail = none, columnsize = 0,
    tokenize = "ascii tokenchars '!#$%&()*+,-./:;<=>?@[\]^_`{|}~'");
CREATE TRIGGER IF NOT EXISTS assistant_mail_added AFTER INSERT ON assistant_mail BEGIN
    INSERT INTO assistant_mail_terms (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER IF NOT EXISTS assistant_mail_deleted AFTER DELETE ON assistant_mail BEGIN
    INSERT INTO assistant_mail_terms (assistant_mail_terms, rowid, words) VALUES ('delete', old.id, old.words);
END;
INSERT INTO assistant_mail_terms (assistant_mail_terms) VALUES ('rebuild')"##;

/// A long sender would not fit an index entry here.
const POSTGRES_MAIL_INDEXES: &str = "
CREATE INDEX IF NOT EXISTS assistant_mail_by_time ON assistant_mail (received_at, id, unread);
ALTER TABLE assistant_mail ADD COLUMN IF NOT EXISTS terms tsvector
    GENERATED ALWAYS AS (array_to_tsvector(array_remove(string_to_array(words, ' '), ''))) STORED;
CREATE INDEX IF NOT EXISTS assistant_mail_terms ON assistant_mail USING gin (terms)";

/// `IF NOT EXISTS` races with itself on Postgres. A script is one transaction there, which holds the lock to its end.
/// The number is arbitrary.
const LOCK_TABLES: &str = "SELECT pg_advisory_xact_lock(7243019554)";

/// Creates what is missing.
pub(crate) async fn create(db: &Db) -> Result<()> {
    let (tables, indexed, mail_indexes) = match db {
        Db::Sqlite(_) => (
            TABLES.replace("{id}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
            "SELECT 1 FROM sqlite_schema WHERE name = 'assistant_mail_terms'",
            SQLITE_MAIL_INDEXES,
        ),
        Db::Postgres(_) => (
            format!("{LOCK_TABLES};{}", TABLES.replace("{id}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY")),
            "SELECT 1 WHERE to_regclass('assistant_mail_terms') IS NOT NULL",
            POSTGRES_MAIL_INDEXES,
        ),
    };
    db.script(tables).await?;
    // These statements wait for writers even when they have nothing to do, so they are not run on every start.
    if db.fetch::<()>(Sql::new(indexed, [])).await?.is_empty() {
        let mut transaction = db.exclusive().await?;
        transaction.script(format!("{INDEXES};{mail_indexes}")).await?;
        transaction.commit().await?;
    }
    Ok(())
}

/// Tells Postgres's planner of a bulk load at once, rather than at the next autovacuum.
pub(crate) async fn analyze(db: &Db) -> Result<()> {
    match db {
        Db::Sqlite(_) => Ok(()),
        Db::Postgres(_) => db.script("ANALYZE assistant_events, assistant_tasks, assistant_mail".into()).await,
    }
}
