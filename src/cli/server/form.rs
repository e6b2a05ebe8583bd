//! Forms with a file in them, as `multipart/form-data`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::body::{self, Body};
use super::refusal::{Refusal, Reply};
use super::{Server, limits};

const MOST_FIELDS: usize = 64;

pub struct Form {
    /// All but the file, as strings. An empty one counts as absent, and of several of one name the last counts.
    pub fields: Body,
    pub file: Option<Bytes>,
    /// Its bytes count against the server's limit for as long as the file is kept.
    pub held: OwnedSemaphorePermit,
}

impl FromRequest<Arc<Server>> for Form {
    type Rejection = Refusal;

    async fn from_request(request: Request, server: &Arc<Server>) -> Reply<Form> {
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let boundary = multer::parse_boundary(kind.unwrap_or_default())
            .map_err(|_| Refusal::invalid("the body has to be multipart/form-data, with the recording as `file`"))?;
        let (bytes, held) =
            body::read(request, &server.upload_bytes, limits::UPLOAD_BYTES, limits::UPLOAD_TIME).await?;
        let mut parts = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(bytes)]), boundary);
        let malformed = |cause| Refusal::invalid(format!("the form is malformed: {cause}"));
        let mut form = Form { fields: Body(json!({})), file: None, held };
        while let Some(part) = parts.next_field().await.map_err(malformed)? {
            Refusal::unless_at_most(part.index() + 1, MOST_FIELDS, "fields")?;
            let name = part.name().unwrap_or_default().to_owned();
            let value = part.bytes().await.map_err(malformed)?;
            if name == "file" {
                form.file = Some(value);
            } else if !value.is_empty() {
                form.fields.0[name] = String::from_utf8_lossy(&value).into();
            }
        }
        Ok(form)
    }
}
