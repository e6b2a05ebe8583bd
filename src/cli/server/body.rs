//! JSON in and out, within the limits on size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::{Refusal, Reply};
use super::{Server, limits};
use crate::cli::json_line;

/// A request's JSON object.
pub struct Body(pub Value);

impl Body {
    /// `None` if the key is absent or null.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Reply<Option<T>> {
        Option::deserialize(&self.0[key]).map_err(|cause| Refusal::invalid(format!("`{key}` is wrong: {cause}")))
    }

    pub fn need<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Reply<T> {
        self.get(key)?.ok_or_else(|| Refusal::invalid(format!("`{key}` is missing")))
    }

    /// One string, or a list of them.
    pub fn strings(&self, key: &str) -> Reply<Vec<String>> {
        Ok(if self.0[key].is_string() { vec![self.need(key)?] } else { self.get(key)?.unwrap_or_default() })
    }

    /// How long the list under a key is.
    pub fn count(&self, key: &str) -> usize {
        self.0[key].as_array().map_or(0, Vec::len)
    }
}

impl FromRequest<Arc<Server>> for Body {
    type Rejection = Refusal;

    async fn from_request(request: Request, server: &Arc<Server>) -> Reply<Body> {
        let (bytes, _) = read(request, &server.body_bytes, limits::BODY_BYTES, limits::PATIENCE).await?;
        let text = str::from_utf8(&bytes)
            .map_err(|_| Refusal::invalid("the body is not UTF-8"))?
            .trim_start_matches('\u{feff}');
        // JavaScript and Python both write half a surrogate pair when a text is cut.
        let json = serde_json::from_str(text).or_else(|cause| match cause.to_string().contains("escape") {
            true => serde_json::from_slice(&json_line::mended(text)),
            false => Err(cause),
        });
        match json {
            Ok(json @ Value::Object(_)) => Ok(Body(json)),
            Ok(_) => Err(Refusal::invalid("the body has to be a JSON object")),
            Err(cause) => Err(Refusal::invalid(format!("the body is not JSON: {cause}"))),
        }
    }
}

/// A body of up to `most` bytes, with a permit of `room` for each.
pub async fn read(
    request: Request,
    room: &Arc<Semaphore>,
    most: usize,
    time: Duration,
) -> Reply<(Vec<u8>, OwnedSemaphorePermit)> {
    let late = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive in time");
    tokio::time::timeout(time, read_chunks(request, room, most)).await.map_err(late)?
}

async fn read_chunks(request: Request, room: &Arc<Semaphore>, most: usize) -> Reply<(Vec<u8>, OwnedSemaphorePermit)> {
    let too_large = || {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "body_too_large",
            format!("the body is larger than the limit of {most} bytes"),
        )
    };
    let stated =
        request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if stated.is_some_and(|length| length > most as u64) {
        return Err(too_large());
    }
    let mut chunks = request.into_body().into_data_stream();
    let mut bytes = Vec::new();
    let full = |_| Refusal::busy("the server is receiving too much at once");
    let mut held = room.clone().try_acquire_many_owned(0).map_err(full)?;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Refusal::invalid("the body was cut short"))?;
        if bytes.len() + chunk.len() > most {
            return Err(too_large());
        }
        held.merge(room.clone().try_acquire_many_owned(chunk.len() as u32).map_err(full)?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, held))
}

pub fn json(value: &impl Serialize) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(value).unwrap_or_default()).into_response()
}
