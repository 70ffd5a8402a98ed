//! Requests a second and latencies, from this server or any other that speaks LangGraph's protocol.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use serde_json::json;
use throughline::Result;
use tokio::runtime::Runtime;

use crate::client::Client;
use crate::process::{Process, scratch};

const RUN: &str =
    r#"{"assistant_id":"post","input":{"topic":"tea"},"stream_mode":["updates"],"if_not_exists":"create"}"#;

/// Each run makes a thread of its own, so that its cost does not depend on how many came before.
#[derive(Clone, Copy)]
enum Workload {
    Create,
    Read,
    Wait,
    /// Two requests, as most clients make them.
    CreateAndWait,
    Stream,
    /// The time until a stream has this text.
    Until(&'static str),
}

const WORKLOADS: [(&str, Workload); 7] = [
    ("create", Workload::Create),
    ("read", Workload::Read),
    ("wait", Workload::Wait),
    ("create_and_wait", Workload::CreateAndWait),
    ("stream", Workload::Stream),
    ("first_event", Workload::Until("event: metadata")),
    ("first_update", Workload::Until("event: updates")),
];

fn new_thread() -> String {
    format!("/threads/00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48))
}

impl Workload {
    /// Makes one request and checks its answer. `old` is a thread that has run.
    async fn request(self, client: &mut Client, old: &str) -> Result<Duration> {
        let began = Instant::now();
        let (route, body, expected) = match self {
            Self::Create => ("POST /threads".into(), "{}", "thread_id"),
            Self::Read => (format!("GET {old}/state"), "", "publish tea"),
            Self::Wait => (format!("POST {}/runs/wait", new_thread()), RUN, "publish tea"),
            Self::CreateAndWait => {
                let thread = client.json("POST /threads", "{}").await?["thread_id"].take();
                (format!("POST /threads/{}/runs/wait", thread.as_str().unwrap_or_default()), RUN, "publish tea")
            }
            Self::Stream | Self::Until(_) => (format!("POST {}/runs/stream", new_thread()), RUN, "publish tea"),
        };
        let (mut text, mut latency) = (String::new(), None);
        let mut answer = client.open(&route, body).await?;
        while let Some(frame) = answer.frame().await {
            text.push_str(str::from_utf8(&frame?.into_data().unwrap_or_default())?);
            if matches!(self, Self::Until(event) if latency.is_none() && text.contains(event)) {
                latency = Some(began.elapsed());
            }
        }
        assert!(text.contains(expected), "{route} gave {text}");
        Ok(latency.unwrap_or_else(|| began.elapsed()))
    }

    /// How long the clients take to make `rounds` requests each, or for a latency, its sum over one client's on average.
    async fn repeat(self, address: SocketAddr, old: &str, clients: u32, rounds: u64) -> Result<Duration> {
        let mut connected = try_join_all((0..clients).map(|_| Client::connect(address))).await?;
        let began = Instant::now();
        let each = async |client| {
            let (client, mut sum): (&mut Client, _) = (client, Duration::ZERO);
            for _ in 0..rounds {
                sum += self.request(client, old).await?;
            }
            Result::<_>::Ok(sum)
        };
        let sum: Duration = try_join_all(connected.iter_mut().map(each)).await?.into_iter().sum();
        Ok(if matches!(self, Self::Until(_)) { sum / clients } else { began.elapsed() })
    }
}

async fn thread_that_has_run(address: SocketAddr) -> Result<String> {
    let thread = new_thread();
    let values = Client::connect(address).await?.json(&format!("POST {thread}/runs/wait"), RUN).await?;
    assert_eq!(values, json!({ "topic": "tea", "log": ["draft tea", "review tea", "publish tea"] }));
    Ok(thread)
}

pub(crate) fn time(runtime: &Runtime, target: &str) -> Result<()> {
    let (folder, own);
    let address = match target.strip_prefix("http://") {
        Some(address) => address.trim_end_matches('/').parse()?,
        None => {
            folder = scratch()?;
            own = Process::start(if target == "sqlite" { folder.path().join("server.db") } else { target.into() })?;
            own.address
        }
    };
    let old = runtime.block_on(thread_that_has_run(address))?;
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300));
    let mut criterion = criterion.measurement_time(Duration::from_secs(1)).configure_from_args();
    for (name, workload) in WORKLOADS {
        let mut group = criterion.benchmark_group(name);
        for clients in [1, 64] {
            if !matches!(workload, Workload::Until(_)) {
                group.throughput(Throughput::Elements(clients.into()));
            }
            group.sampling_mode(SamplingMode::Flat).bench_function(BenchmarkId::from_parameter(clients), |bencher| {
                let repeat = |rounds| runtime.block_on(workload.repeat(address, &old, clients, rounds));
                bencher.iter_custom(|rounds| repeat(rounds).expect("every request succeeds"));
            });
        }
    }
    Ok(())
}
