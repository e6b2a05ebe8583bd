//! Who may call: the API key, and the origins of pages in a browser.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Shared;
use super::refusal::Refusal;

pub struct Access {
    pub key: Option<String>,
    pub origins: Vec<String>,
}

impl Access {
    fn allows(&self, origin: &HeaderValue) -> bool {
        self.origins
            .iter()
            .any(|own| own == "*" || origin.as_bytes().eq_ignore_ascii_case(own.trim_end_matches('/').as_bytes()))
    }

    fn admits(&self, request: &Request) -> bool {
        let Some(key) = &self.key else { return true };
        let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer") && are_equal(given.trim().as_bytes(), key.trim().as_bytes())
        })
    }
}

/// In a time that does not tell where they differ.
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |difference, (a, b)| std::hint::black_box(difference | (a ^ b))) == 0
}

/// A browser states the page's origin with every POST, and this server has no pages. So refusing the origins that are
/// not listed also stops a page that has pointed its own name at this address.
pub async fn guard(State(server): Shared, request: Request, next: Next) -> Response {
    let origin = request.headers().get(header::ORIGIN).cloned();
    if origin.as_ref().is_some_and(|origin| !server.access.allows(origin)) {
        return Refusal::new(
            StatusCode::FORBIDDEN,
            "origin_not_allowed",
            "pages of this origin may not call; see --allow-origin",
        )
        .into_response();
    }
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        let asked = request
            .headers()
            .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .cloned()
            .unwrap_or(HeaderValue::from_static("*"));
        let methods = HeaderValue::from_static("GET, POST");
        (
            StatusCode::NO_CONTENT,
            [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked), (header::ACCESS_CONTROL_ALLOW_METHODS, methods)],
        )
            .into_response()
    } else if request.uri().path() == "/health" || server.access.admits(&request) {
        next.run(request).await
    } else {
        Refusal::new(StatusCode::UNAUTHORIZED, "invalid_api_key", "the API key is missing or wrong").into_response()
    };
    if let Some(origin) = origin {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.headers_mut().insert(header::VARY, HeaderValue::from_static("Origin"));
    }
    response
}
