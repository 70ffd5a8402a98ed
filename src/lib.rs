//! Durable state graphs.
