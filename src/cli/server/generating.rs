//! Running a request's texts on a thread of its own, and sending them whole or as a stream.
//!
//! The thread never waits for the client: what it has written queues here. A client that leaves cancels its texts.

use std::convert::Infallible;
use std::sync::Arc;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use marline::Native;
use marline::pretrained::{Canceller, Completion, Finish, Generation, Generator, Piece, Prompt, Tokenizer};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::body::{self, Body};
use super::models::Worker;
use super::refusal::{Refusal, Reply};
use super::settings::Settings;
use super::{Server, limits};

pub const EVENT_STREAM: &str = "text/event-stream";
/// JSON has no infinity, and OpenAI writes this.
pub const LEAST_LOGPROB: f32 = -9999.0;

/// What differs between the two routes.
pub trait Route: Sized + Send + 'static {
    const ID_PREFIX: &'static str;
    /// The `object` of a whole reply, and of a chunk.
    const OBJECTS: [&'static str; 2];

    fn read(body: &Body) -> Reply<(Self, Settings)>;
    fn prompts(&self) -> Vec<Prompt<'_>>;
    /// A choice of a whole reply, less its index.
    fn whole(&self, choice: usize, completion: &Completion, tokenizer: &Tokenizer) -> Value;
    /// The same for the first chunk of a choice, for one with a piece, and for its last.
    fn opening(&self, choice: usize) -> Option<Value>;
    fn piece(&mut self, choice: usize, piece: &Piece, tokenizer: &Tokenizer) -> Option<Value>;
    fn closing(&self, completion: &Completion) -> Vec<Value>;
}

pub fn finish_reason(completion: &Completion) -> &'static str {
    match completion.finish {
        Finish::MaxTokens | Finish::ContextFull => "length",
        _ if !completion.tool_calls.is_empty() => "tool_calls",
        _ => "stop",
    }
}

/// Cancels the texts when the request's future or its stream is dropped.
struct Presence(Vec<Canceller>);

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.iter().for_each(Canceller::cancel);
    }
}

pub async fn answer<R: Route>(server: Arc<Server>, body: Body) -> Reply<Response> {
    let model = server.model(&body)?;
    let Worker::Generator(generator) = &model.worker else { return Err(model.cannot("generate")) };
    let (route, settings) = R::read(&body)?;
    drop(body);
    Refusal::unless_at_most(
        route.prompts().len().saturating_mul(settings.choices),
        limits::CHOICES,
        "texts asked for",
    )?;
    let place = model.admit()?;
    let streams = settings.streams;
    let id: String = std::iter::repeat_with(fastrand::alphanumeric).take(24).collect();
    let envelope = json!({
        "id": format!("{}-{id}", R::ID_PREFIX),
        "object": R::OBJECTS[usize::from(streams)],
        "created": jiff::Timestamp::now().as_second(),
        "model": model.name,
    });

    let (started, presence) = oneshot::channel();
    let (sender, mut replies) = mpsc::unbounded_channel();
    let mut work = Work {
        route,
        settings,
        envelope,
        generator: generator.clone(),
        model: model.name.clone(),
        server: server.clone(),
        sender,
    };
    tokio::task::spawn_blocking(move || {
        let _place = place;
        match work.start() {
            Err(refusal) => drop(started.send(Err(refusal))),
            Ok(generations) => {
                // If nobody takes this, dropping it cancels the texts.
                drop(started.send(Ok(Presence(generations.iter().map(Generation::canceller).collect()))));
                if let Err(refusal) = work.write(generations) {
                    let _ = work.sender.send(Err(refusal));
                }
            }
        }
    });
    let presence = presence.await.map_err(Refusal::internal)??;
    if !streams {
        return Ok(body::json(
            &replies.recv().await.ok_or_else(|| Refusal::internal("the request's thread panicked"))??,
        ));
    }
    let events = futures_util::stream::unfold(Some((replies, presence)), async |state| {
        let (mut replies, presence) = state?;
        let (data, rest) = match replies.recv().await {
            Some(chunk) => (chunk.unwrap_or_else(|refusal| refusal.to_json()).to_string(), Some((replies, presence))),
            None => ("[DONE]".into(), None),
        };
        Some((Ok::<_, Infallible>(format!("data: {data}\n\n")), rest))
    });
    Ok((
        [(header::CONTENT_TYPE, EVENT_STREAM), (header::CACHE_CONTROL, "no-cache")],
        axum::body::Body::from_stream(events),
    )
        .into_response())
}

struct Work<R> {
    route: R,
    settings: Settings,
    /// What every reply or chunk starts with.
    envelope: Value,
    generator: Arc<Generator<Native>>,
    model: String,
    server: Arc<Server>,
    sender: mpsc::UnboundedSender<Reply<Value>>,
}

impl<R: Route> Work<R> {
    fn start(&self) -> Reply<Vec<Generation>> {
        let asked = self
            .route
            .prompts()
            .into_iter()
            .flat_map(|prompt| (0..self.settings.choices).map(move |choice| (prompt, choice)));
        asked
            .map(|(prompt, choice)| {
                self.generator.start(prompt, &self.settings.for_choice(choice)).map_err(Refusal::of_request)
            })
            .collect()
    }

    fn write(&mut self, generations: Vec<Generation>) -> Reply<()> {
        let generator = self.generator.clone();
        let mut choices = Vec::new();
        let mut prompt = 0;
        let mut cached = 0;
        let mut written = 0;
        for (index, mut generation) in generations.into_iter().enumerate() {
            if self.settings.streams {
                self.send_chunks(index, self.route.opening(index));
                for piece in generation.by_ref() {
                    let piece = piece.map_err(Refusal::of_work)?;
                    let choice = self.route.piece(index, &piece, generator.tokenizer());
                    self.send_chunks(index, choice);
                }
            }
            let completion = generation.finish().map_err(Refusal::of_work)?;
            match self.settings.streams {
                true => self.send_chunks(index, self.route.closing(&completion)),
                false => choices.push(indexed(index, self.route.whole(index, &completion, generator.tokenizer()))),
            }
            written += completion.tokens.len();
            if index % self.settings.choices == 0 {
                prompt += completion.prompt_tokens.len();
                cached += completion.cached_tokens;
            }
        }
        for (kind, count) in [("prompt", prompt), ("cached", cached), ("generated", written)] {
            self.server.metrics.add_tokens(&self.model, kind, count);
        }
        if !self.settings.streams || self.settings.streams_usage {
            let details = json!({"cached_tokens": cached});
            self.send(choices, Some(json!({"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written, "prompt_tokens_details": details})));
        }
        Ok(())
    }

    fn send_chunks(&self, index: usize, choices: impl IntoIterator<Item = Value>) {
        choices.into_iter().for_each(|choice| self.send(vec![indexed(index, choice)], None));
    }

    fn send(&self, choices: Vec<Value>, usage: Option<Value>) {
        let mut reply = self.envelope.clone();
        reply["choices"] = choices.into();
        if let Some(usage) = usage {
            reply["usage"] = usage;
        }
        // A client that has left has cancelled the texts already.
        let _ = self.sender.send(Ok(reply));
    }
}

fn indexed(index: usize, mut choice: Value) -> Value {
    choice["index"] = index.into();
    choice
}
