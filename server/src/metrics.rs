//! What Prometheus is told.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::App;

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    latency: Family<Labels, Histogram>,
    runs: Family<Labels, Counter>,
    running: Gauge,
    pub(crate) readers: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let (requests, runs, running, readers) = Default::default();
        let latency = Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 2.0, 16)));
        let mut it = Self { registry: Registry::with_prefix("throughline"), requests, latency, runs, running, readers };
        it.registry.register("http_requests", "Requests, by route and status", it.requests.clone());
        it.registry.register("http_request_seconds", "Time until a response's headers", it.latency.clone());
        it.registry.register("runs_accepted", "Runs that this server has committed", it.runs.clone());
        it.registry.register("runs_executing", "Runs that this server is executing", it.running.clone());
        it.registry.register("open_streams", "Streams, waits and joins that are open", it.readers.clone());
        it
    }
}

impl Metrics {
    pub(crate) fn accepted(&self, graph: &str) {
        self.runs.get_or_create(&vec![("graph", graph.escape_debug().to_string())]).inc();
    }

    pub(crate) fn text(&self, running: usize) -> String {
        self.running.set(running as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

/// The labels are those of the routes, so no client can add to them.
pub(crate) async fn measure(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str);
    let (mut labels, started) = (vec![("route", route.to_owned())], Instant::now());
    let response = next.run(request).await;
    app.metrics.latency.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    labels.push(("status", response.status().as_str().to_owned()));
    app.metrics.requests.get_or_create(&labels).inc();
    response
}
