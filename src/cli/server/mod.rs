//! The HTTP server. One thread moves the bytes; models run on others.

mod access;
mod audio;
mod batcher;
mod body;
mod chat;
mod completions;
mod connections;
mod embeddings;
mod form;
mod generating;
mod limits;
mod metrics;
mod models;
mod refusal;
mod rerank;
mod settings;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Router, middleware};
use marline::ErrorKind;
use serde_json::json;
use tokio::sync::{Notify, Semaphore};

pub use self::access::Access;
use self::metrics::Metrics;
pub use self::models::Served;
use self::refusal::{Refusal, Reply};
use super::failure::{Failure, Outcome};
use super::{interrupt, output};

/// Masking by a grammar recurses along it. The memory is touched only as far as it is used.
const WORKER_STACK: usize = 64 << 20;

struct Server {
    access: Access,
    /// Set once all have loaded.
    models: OnceLock<Vec<Served>>,
    metrics: Metrics,
    /// A permit for each byte of the bodies that are being read.
    body_bytes: Arc<Semaphore>,
    upload_bytes: Arc<Semaphore>,
}

type Shared = State<Arc<Server>>;

/// Serves until a signal comes. It answers at once, with status 503 until `load` has given the models.
pub fn run(
    address: SocketAddr,
    access: Access,
    load: impl FnOnce() -> Outcome<Vec<Served>> + Send + 'static,
) -> Outcome {
    let failed = |what: &str, cause: std::io::Error| Failure::fault(ErrorKind::Io, format!("cannot {what}: {cause}"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(WORKER_STACK)
        .max_blocking_threads(limits::THREADS)
        .build();
    let runtime = runtime.map_err(|cause| failed("start the server", cause))?;
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(address))
        .map_err(|cause| failed(&format!("listen on {address}"), cause))?;
    let address = listener.local_addr().unwrap_or(address);
    let [body_bytes, upload_bytes] =
        [limits::ALL_BODY_BYTES, limits::ALL_UPLOAD_BYTES].map(|bytes| Arc::new(Semaphore::new(bytes)));
    let server =
        Arc::new(Server { access, models: OnceLock::new(), metrics: Metrics::default(), body_bytes, upload_bytes });

    let stop = Arc::new(Notify::new());
    let ready = (server.clone(), stop.clone());
    let loading = runtime.spawn_blocking(move || {
        let (server, stop) = ready;
        let models = load().inspect_err(|_| stop.notify_one())?;
        server.models.get_or_init(|| models);
        interrupt::on_first_signal(move |_| {
            output::note("finishing the running requests");
            stop.notify_one();
        });
        output::note(format_args!("listening on http://{address}"));
        Ok(())
    });
    runtime.block_on(connections::serve(listener, routes(server), &stop));
    runtime.block_on(loading).unwrap_or_else(|cause| Err(failed("load the models", cause.into())))
}

fn routes(server: Arc<Server>) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(metrics::report))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*name}", get(models::describe))
        .route("/v1/chat/completions", post(chat::answer))
        .route("/v1/completions", post(completions::answer))
        .route("/v1/embeddings", post(embeddings::answer))
        .route("/v1/rerank", post(rerank::answer))
        .route("/v1/audio/transcriptions", post(audio::transcribe))
        .route("/v1/audio/translations", post(audio::translate))
        .fallback(async || {
            Refusal::new(StatusCode::NOT_FOUND, "unknown_url", "there is no such route; OpenAI's start with /v1")
        })
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route takes another method")
        })
        .layer(middleware::from_fn_with_state(server.clone(), access::guard))
        .layer(middleware::from_fn_with_state(server.clone(), metrics::record))
        .with_state(server)
}

async fn health(State(server): Shared) -> Reply<Response> {
    server.all_models().map(|_| body::json(&json!({"status": "ok"})))
}
