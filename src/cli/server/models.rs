//! The models that are served. A request can only pick one of them by name.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use marline::pretrained::{Embedder, EngineOptions, Generator, Model, Reranker, Task, Transcriber};
use marline::{ErrorKind, Native};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batcher::{Batcher, Scored};
use super::body::{self, Body};
use super::refusal::{Refusal, Reply};
use super::{Server, Shared};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::model;

pub struct Served {
    pub(super) name: String,
    pub(super) worker: Worker,
    created: i64,
    max_requests: usize,
    places: Arc<Semaphore>,
}

pub(super) enum Worker {
    Generator(Arc<Generator<Native>>),
    Transcriber(Arc<Transcriber<Native>>),
    /// From a text to its vector.
    Embedder(Batcher<String>),
    /// From a query and a text to one logit.
    Reranker(Batcher<(Arc<str>, String)>),
}

impl Served {
    pub fn load(
        name: String,
        model: Model,
        backend: Native,
        options: EngineOptions,
        max_requests: usize,
    ) -> Outcome<Served> {
        let worker = match model.task()? {
            Task::Generate => {
                let generator = Generator::with_options(backend, model, options)?;
                model::warn(generator.warnings());
                Worker::Generator(Arc::new(generator))
            }
            Task::Transcribe => {
                let transcriber = Transcriber::with_options(backend, model, options)?;
                model::warn(transcriber.warnings());
                Worker::Transcriber(Arc::new(transcriber))
            }
            Task::EmbedText | Task::EmbedTextAndImage => {
                let embedder = Embedder::load(backend, model)?;
                model::warn(embedder.warnings());
                Worker::Embedder(Batcher::start(move |texts: &[&String]| {
                    let all = embedder.embed(texts)?;
                    Ok(Scored::rows(all.rows(), all.token_counts(), all.truncated()))
                })?)
            }
            Task::Rerank => {
                let reranker = Reranker::load(backend, model)?;
                model::warn(reranker.warnings());
                Worker::Reranker(Batcher::start(move |pairs: &[&(Arc<str>, String)]| {
                    let all = reranker.score_pairs(pairs.iter().map(|(query, text)| (query, text)))?;
                    Ok(Scored::rows(all.as_slice().chunks(1), all.token_counts(), all.truncated()))
                })?)
            }
            _ => {
                return Err(Failure::fault(
                    ErrorKind::Unsupported,
                    format!("{name} cannot be served: it neither generates, embeds, reranks nor transcribes"),
                ));
            }
        };
        Ok(Served {
            name,
            worker,
            created: jiff::Timestamp::now().as_second(),
            max_requests,
            places: Arc::new(Semaphore::new(max_requests)),
        })
    }

    /// A place in its queue, for as long as the request's work lasts.
    pub(super) fn admit(&self) -> Reply<OwnedSemaphorePermit> {
        let full = |_| {
            Refusal::busy(format!(
                "the model has {} requests in progress already; try again shortly",
                self.max_requests
            ))
        };
        self.places.clone().try_acquire_owned().map_err(full)
    }

    pub(super) fn in_progress(&self) -> usize {
        self.max_requests - self.places.available_permits()
    }

    pub(super) fn cannot(&self, task: &str) -> Refusal {
        let route = match self.worker {
            Worker::Generator(_) => "/v1/chat/completions or /v1/completions",
            Worker::Transcriber(_) => "/v1/audio/transcriptions",
            Worker::Embedder(_) => "/v1/embeddings",
            Worker::Reranker(_) => "/v1/rerank",
        };
        Refusal::invalid(format!("the model `{}` cannot {task}; it is for {route}", self.name))
    }

    fn to_json(&self) -> Value {
        json!({"id": self.name, "object": "model", "created": self.created, "owned_by": "marline"})
    }
}

impl Server {
    pub(super) fn all_models(&self) -> Reply<&[Served]> {
        self.models
            .get()
            .map(Vec::as_slice)
            .ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "loading", "the models are still loading"))
    }

    fn model_named(&self, name: &str) -> Reply<&Served> {
        let models = self.all_models()?;
        models.iter().find(|model| model.name == name).ok_or_else(|| {
            let names = Vec::from_iter(models.iter().map(|model| format!("`{}`", model.name))).join(", ");
            Refusal::new(
                StatusCode::NOT_FOUND,
                "model_not_found",
                format!("that model is not served; these are: {names}"),
            )
        })
    }

    /// The one that a request names. It need not if there is only one.
    pub(super) fn model(&self, body: &Body) -> Reply<&Served> {
        match self.all_models()? {
            [only] if body.0["model"].is_null() => Ok(only),
            _ => self.model_named(body.need("model")?),
        }
    }
}

pub(super) async fn list(State(server): Shared) -> Reply<Response> {
    Ok(body::json(
        &json!({"object": "list", "data": server.all_models()?.iter().map(Served::to_json).collect::<Value>()}),
    ))
}

pub(super) async fn describe(State(server): Shared, Path(name): Path<String>) -> Reply<Response> {
    Ok(body::json(&server.model_named(&name)?.to_json()))
}
