//! Errors as OpenAI's clients read them.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use marline::ErrorKind;
use serde_json::{Value, json};

use super::body;

pub type Reply<T> = Result<T, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Refusal {
        Refusal { status, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn busy(message: impl Into<String>) -> Refusal {
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
    }

    pub fn internal(message: impl ToString) -> Refusal {
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", message.to_string())
    }

    /// For an error that came before any work, and so lies in what was asked.
    pub fn of_request(error: marline::Error) -> Refusal {
        let is_too_long = error.kind() == ErrorKind::Limit && error.to_string().contains("context holds");
        Refusal::new(
            StatusCode::BAD_REQUEST,
            if is_too_long { "context_length_exceeded" } else { "invalid_request" },
            error.to_string(),
        )
    }

    /// For an error during the work, where only a grammar or settings that leave no token are the request's fault.
    pub fn of_work(error: marline::Error) -> Refusal {
        if matches!(error.kind(), ErrorKind::Attribute | ErrorKind::Model) {
            Refusal::of_request(error)
        } else {
            Refusal::internal(error)
        }
    }

    pub fn unless_at_most(count: usize, most: usize, what: &str) -> Reply<()> {
        if count > most {
            Err(Refusal::invalid(format!("there are {count} {what}; the limit is {most}")))
        } else {
            Ok(())
        }
    }

    pub fn to_json(&self) -> Value {
        let kind = if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        json!({"error": {"message": self.message, "type": kind, "param": null, "code": self.code}})
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, body::json(&self.to_json())).into_response();
        if matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
