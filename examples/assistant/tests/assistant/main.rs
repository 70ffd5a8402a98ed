//! The assistant, mostly as a person runs it: one process for each message.

/// Makes a module with one test for each database, from `async fn NAME(app: App)`.
macro_rules! on_both_databases {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$name(crate::app::App::on_sqlite()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres: run scripts/test"]
            async fn postgres() {
                super::$name(crate::app::App::on_postgres().await).await;
            }
        }
    )+};
}

mod app;
mod errors;
mod eval;
mod flows;
mod grammar;
mod import;
mod mcp;
mod over_http;
mod processes;
mod provider;
mod schema_cost;
mod serve;
mod tools;
