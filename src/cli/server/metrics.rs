//! The log of requests, and their counts in Prometheus's format. Neither holds anything that a client wrote.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;

use super::models::Worker;
use super::{Server, Shared};
use crate::cli::output;

const ROUTES: [&str; 9] = [
    "/health",
    "/metrics",
    "/v1/models",
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/embeddings",
    "/v1/rerank",
    "/v1/audio/transcriptions",
    "/v1/audio/translations",
];
/// Monitors call these all the time, and would drown the log.
const UNLOGGED: [&str; 2] = ["/health", "/metrics"];
const BUCKETS: [f64; 9] = [0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, f64::INFINITY];
/// As nginx logs a client that left before its reply.
const LEFT: u16 = 499;

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    requests: BTreeMap<(&'static str, u16), u64>,
    /// By route.
    durations: BTreeMap<&'static str, Histogram>,
    /// By model, and by what became of them.
    tokens: BTreeMap<(String, &'static str), usize>,
}

#[derive(Default)]
struct Histogram {
    /// The requests that took up to each bucket's seconds.
    buckets: [u64; BUCKETS.len()],
    /// The seconds of all.
    total: f64,
}

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_tokens(&self, model: &str, kind: &'static str, count: usize) {
        *self.counts().tokens.entry((model.to_owned(), kind)).or_default() += count;
    }
}

/// A request, which is logged when its reply has been sent or its client has left.
struct Entry {
    server: std::sync::Arc<Server>,
    route: &'static str,
    status: u16,
    started: Instant,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Entry { route, status, .. } = &*self;
        let seconds = self.started.elapsed().as_secs_f64();
        let mut counts = self.server.metrics.counts();
        *counts.requests.entry((route, *status)).or_default() += 1;
        let Histogram { buckets, total } = counts.durations.entry(route).or_default();
        buckets.iter_mut().zip(BUCKETS).for_each(|(count, most)| *count += u64::from(seconds <= most));
        *total += seconds;
        drop(counts);
        if !UNLOGGED.contains(route) {
            output::note(format!(
                "{} {route} {status} {:.1} ms",
                jiff::Timestamp::now().strftime("%FT%TZ"),
                seconds * 1e3
            ));
        }
    }
}

pub async fn record(State(server): Shared, request: Request, next: Next) -> Response {
    let route = ROUTES.into_iter().find(|route| request.uri().path().starts_with(route)).unwrap_or("other");
    let mut entry = Entry { server, route, status: LEFT, started: Instant::now() };
    let response = next.run(request).await;
    entry.status = response.status().as_u16();
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != super::generating::EVENT_STREAM) {
        return response;
    }
    response.map(|body| axum::body::Body::from_stream(body.into_data_stream().inspect(move |_| _ = &entry)))
}

pub async fn report(State(server): Shared) -> Response {
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
        let _ = writeln!(text, "# HELP marline_{name} {help}\n# TYPE marline_{name} {kind}");
        samples.iter().for_each(|(labels, value)| _ = writeln!(text, "marline_{name}{labels} {value}"));
    };
    let counts = server.metrics.counts();
    let requests = counts
        .requests
        .iter()
        .map(|((route, status), &count)| (format!(r#"{{route="{route}",status="{status}"}}"#), count as f64));
    family("requests_total", "counter", "Requests that have ended.", requests.collect());
    let mut durations = Vec::new();
    for (route, Histogram { buckets, total }) in &counts.durations {
        for (count, most) in buckets.iter().zip(BUCKETS) {
            durations.push((
                format!(r#"_bucket{{route="{route}",le="{}"}}"#, most.to_string().replace("inf", "+Inf")),
                *count as f64,
            ));
        }
        durations.push((format!(r#"_sum{{route="{route}"}}"#), *total));
        durations.push((format!(r#"_count{{route="{route}"}}"#), buckets[BUCKETS.len() - 1] as f64));
    }
    family("request_duration_seconds", "histogram", "From a request's headers to the end of its reply.", durations);
    let tokens = counts
        .tokens
        .iter()
        .map(|((model, kind), &count)| (format!(r#"{{model={},kind="{kind}"}}"#, json!(model)), count as f64));
    family(
        "tokens_total",
        "counter",
        "Tokens of prompts, those of them that were cached, and generated ones.",
        tokens.collect(),
    );

    let models =
        server.models.get().into_iter().flatten().map(|model| (format!("{{model={}}}", json!(model.name)), model));
    family(
        "requests_in_progress",
        "gauge",
        "Requests that have a place in a model's queue.",
        models.clone().map(|(label, model)| (label, model.in_progress() as f64)).collect(),
    );
    let activities = Vec::from_iter(models.filter_map(|(label, model)| match &model.worker {
        Worker::Generator(generator) => Some((label, generator.activity())),
        Worker::Transcriber(transcriber) => Some((label, transcriber.activity())),
        _ => None,
    }));
    let gauge = |value: fn(&marline::pretrained::Activity) -> usize| {
        activities.iter().map(|(label, each)| (label.clone(), value(each) as f64)).collect()
    };
    family("texts_running", "gauge", "Texts that have a place in the KV cache.", gauge(|activity| activity.running));
    family("texts_waiting", "gauge", "Texts that wait for one.", gauge(|activity| activity.waiting));
    family("cache_bytes", "gauge", "The size of the KV cache.", gauge(|activity| activity.cache_bytes));
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response()
}
