CREATE TABLE IF NOT EXISTS cases (
    id TEXT PRIMARY KEY COLLATE NOCASE,
    title TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS records (
    case_id TEXT PRIMARY KEY REFERENCES cases,
    priority TEXT NOT NULL,
    reason TEXT NOT NULL,
    plan TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS audit (
    case_id TEXT NOT NULL REFERENCES cases,
    at TEXT NOT NULL,
    line TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS audit_by_case ON audit (case_id);
