//! Which failures are retried, and after how long.

use serde_json::{Value, json};
use throughline_nodes::*;

use crate::providers_samples::*;
use crate::providers_server::*;

fn failure(status: u16, error: Value) -> Canned {
    Canned::json(status, &json!({ "error": error }))
}

fn busy(status: u16) -> Canned {
    failure(status, json!({ "message": "busy" })).header("retry-after", "0")
}

#[tokio::test]
async fn failures_that_may_pass_are_retried_streamed_or_not() {
    for sample in samples() {
        let failures = [408, 409, 429, 500, 503, 529].map(busy);
        let answers = [&failures[..], &[Canned::json(200, &sample.whole)], &failures, &[sample.stream(&sample.events)]];
        let model = Server::start(answers.concat()).await.model(sample.dialect).with_retries(6);
        assert_eq!(model.complete(&question()).await.unwrap().reply.content(), TEXT);
        assert_eq!(streamed(model, question()).await.1, PIECES);
    }
}

#[tokio::test]
async fn retries_run_out() {
    let server = Server::start([busy(503)]).await;
    let error = server.model("openai").complete(&question()).await.unwrap_err();
    assert!(error.to_string().ends_with("answered 503: busy"), "{error}");
    assert_eq!(server.requests().len(), 4);
    server.model("openai").with_retries(0).complete(&question()).await.unwrap_err();
    assert_eq!(server.requests().len(), 5);
}

#[tokio::test]
async fn a_refusal_or_a_spent_quota_is_not_retried() {
    let daily = json!({ "details": [{ "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }] }] });
    for answer in [400, 401, 403, 404, 413, 501].map(busy).into_iter().chain([
        failure(429, json!({ "code": "insufficient_quota" })),
        failure(429, json!({ "details": { "error_code": "enforced_spend_limit_reached" } })),
        failure(429, json!({ "code": "credit_balance_exhausted" })),
        failure(429, json!({ "code": "project_spend_limit_exceeded" })),
        failure(429, daily),
    ]) {
        let server = Server::start([answer]).await;
        server.model("openai").complete(&question()).await.unwrap_err();
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_wait_past_the_cap_fails_at_once_however_it_is_stated() {
    let limited = failure(429, json!({ "message": "slow down" }));
    let dated = limited.clone().header("date", "Fri, 01 Jan 2027 10:00:00 GMT");
    let info = json!({ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "90.5s" });
    for answer in [
        limited.clone().header("retry-after", "90"),
        limited.header("retry-after-ms", "90000").header("retry-after", "1"),
        dated.header("retry-after", "Fri, 01 Jan 2027 10:01:30 GMT"),
        failure(429, json!({ "details": [info] })),
        Canned::json(429, &json!([{ "error": { "details": [info] } }])),
    ] {
        let server = Server::start([answer]).await;
        for dialect in ["openai", "gemini"] {
            let plain = server.model(dialect).complete(&question()).await.unwrap_err().to_string();
            for error in [plain, streamed(server.model(dialect), question()).await.0.unwrap_err()] {
                assert!(error.contains("a wait of 90 seconds"), "{error}");
            }
        }
        assert_eq!(server.requests().len(), 4);
    }
}

#[tokio::test]
async fn an_overload_in_a_stream_or_under_status_200_is_retried() {
    let (sample, overloaded) = (openai(), json!({ "type": "error", "error": { "type": "overloaded_error" } }));
    for first in [Canned::json(200, &overloaded), sample.stream(std::slice::from_ref(&overloaded))] {
        let server = Server::start([first, sample.stream(&sample.events)]).await;
        assert_eq!(streamed(server.model("openai"), question()).await.1, PIECES);
    }
}

#[tokio::test]
async fn the_servers_own_word_on_retrying_outranks_its_status() {
    for (status, verdict, requests) in [(503, "false", 1), (400, "true", 4)] {
        let server = Server::start([busy(status).header("x-should-retry", verdict)]).await;
        server.model("anthropic").complete(&question()).await.unwrap_err();
        assert_eq!(server.requests().len(), requests, "{status}");
    }
}

#[tokio::test]
async fn an_error_in_a_stream_is_judged_by_its_own_code() {
    for (code, requests) in [("bio_policy", 1), ("credit_balance_exhausted", 1), ("server_error", 2)] {
        let event = json!({ "error": { "code": code }, "instructions": "Explain insufficient_quota." });
        let server = Server::start([openai().stream(&[event])]).await;
        streamed(server.model("openai").with_retries(1), question()).await.0.unwrap_err();
        assert_eq!(server.requests().len(), requests, "{code}");
    }
}
