//! SQLite and Postgres checkpointers for Throughline.
