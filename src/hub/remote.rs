//! What the Hub's answers mean.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Method;

use super::cache::is_commit;
use super::http::{Client, Response, header, redirect};
use super::retry::{Backoff, Setback};
use crate::error::{Result, error};

const MOST_REDIRECTS: usize = 10;

/// One model on the Hub.
pub(super) struct Remote {
    client: Client,
    id: String,
}

/// What the Hub says of a file.
pub(super) enum Answer {
    Found(Entry),
    /// The Hub's own word that this commit has no such file.
    Absent {
        commit: String,
    },
    /// Any other 404, which may come from a mirror or a proxy, and may not hold tomorrow.
    NotFound,
}

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) commit: String,
    pub(super) etag: String,
    pub(super) size: Option<u64>,
}

impl Entry {
    /// A large file's ETag is its SHA-256. A small file, which Git itself holds, has none.
    pub(super) fn sha256(&self) -> Option<&str> {
        let is_hash = self.etag.len() == 64 && self.etag.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_hash.then_some(&self.etag)
    }
}

/// One segment of a URL's path.
fn escaped(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn commit(response: &Response) -> Option<String> {
    header(response, "x-repo-commit").filter(|commit| is_commit(commit)).map(String::from)
}

/// The ETag, if it can be a file's name.
fn etag(response: &Response) -> Option<String> {
    let etag = header(response, "x-linked-etag").or_else(|| header(response, "etag"))?;
    let etag = etag.trim_start_matches("W/").trim_matches('"');
    (!etag.is_empty() && escaped(etag) == etag && !etag.starts_with('.')).then(|| etag.into())
}

fn entry(response: &Response, name: &str) -> Option<Entry> {
    let own_length = || header(response, "content-length").filter(|_| response.status().is_success());
    let size = header(response, "x-linked-size").or_else(own_length).and_then(|size| size.parse().ok());
    Some(Entry { name: name.into(), commit: commit(response)?, etag: etag(response)?, size })
}

/// From `Retry-After: SECONDS`, or the Hub's `RateLimit: "resolvers";r=0;t=SECONDS` once the limit is met.
fn requested_wait(response: &Response) -> Duration {
    let rate_limit = header(response, "ratelimit").filter(|_| response.status() == 429);
    let until_reset = || rate_limit?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    let seconds = header(response, "retry-after").or_else(until_reset).and_then(|seconds| seconds.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0))
}

fn patiently<T>(attempt: impl Fn() -> Result<T, Setback>) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match attempt() {
            Ok(answer) => return Ok(answer),
            Err(setback) => backoff.wait(setback)?,
        }
    }
}

impl Remote {
    pub(super) fn new(id: &str) -> Remote {
        Remote { client: Client::new(), id: id.into() }
    }

    /// Whether any request has had an answer.
    pub(super) fn has_answered(&self) -> bool {
        self.client.has_been_answered()
    }

    /// A file as messages name it.
    pub(super) fn describe(&self, name: &str) -> String {
        format!("{name} of {}", self.id)
    }

    pub(super) fn look_up(&self, revision: &str, name: &str) -> Result<Answer> {
        patiently(|| self.look_up_once(revision, name))
    }

    /// The names of a revision's files.
    pub(super) fn list(&self, revision: &str) -> Result<Vec<String>> {
        const WHAT: &str = "the list of files";
        let url = format!("{}/api/models/{}/revision/{}", self.client.endpoint, self.id, escaped(revision));
        patiently(|| {
            let response = self.follow_from(Method::GET, url.clone(), WHAT, 0)?;
            if !response.status().is_success() {
                return Err(self.refusal(&response, revision, WHAT));
            }
            let text = response.into_body().read_to_string().unwrap_or_default();
            let model: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
            let garbled = || error!(Network, "{} gave no list of the files of {}", self.client.endpoint, self.id);
            let files = model["siblings"].as_array().ok_or_else(garbled)?;
            Ok(files.iter().filter_map(|file| file["rfilename"].as_str().map(String::from)).collect())
        })
    }

    fn look_up_once(&self, revision: &str, name: &str) -> Result<Answer, Setback> {
        let response = self.follow(Method::HEAD, revision, name, 0)?;
        match (response.status().as_u16(), header(&response, "x-error-code"), commit(&response)) {
            (404, Some("EntryNotFound"), Some(commit)) => Ok(Answer::Absent { commit }),
            (404, Some("EntryNotFound") | None, _) => Ok(Answer::NotFound),
            (200..=399, ..) => entry(&response, name).map(Answer::Found).ok_or_else(|| {
                let endpoint = &self.client.endpoint;
                error!(Network, "{endpoint} does not answer as the Hub does: {name} came with no commit or ETag").into()
            }),
            _ => Err(self.refusal(&response, revision, name)),
        }
    }

    /// The file's bytes: from `start` if the status is 206, and else all of them.
    pub(super) fn get(&self, entry: &Entry, start: u64) -> Result<Response, Setback> {
        let response = self.follow(Method::GET, &entry.commit, &entry.name, start)?;
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            416 if start > 0 => self.get(entry, 0),
            _ => Err(self.refusal(&response, &entry.commit, &entry.name)),
        }
    }

    fn follow(&self, method: Method, revision: &str, name: &str, start: u64) -> Result<Response, Setback> {
        let path: Vec<String> = name.split('/').map(escaped).collect();
        let url = format!("{}/{}/resolve/{}/{}", self.client.endpoint, self.id, escaped(revision), path.join("/"));
        self.follow_from(method, url, name, start)
    }

    /// Follows redirects: of a renamed model, of a mirror, and of a large file to its storage.
    fn follow_from(&self, method: Method, mut url: String, name: &str, start: u64) -> Result<Response, Setback> {
        let what = self.describe(name);
        for _ in 0..=MOST_REDIRECTS {
            let response = self.client.send(method.clone(), &url, start, &what)?;
            let Some(target) = redirect(&url, &response) else { return Ok(response) };
            // The redirect to storage describes the file. Storage knows no commit, and has ETags of its own.
            let is_described =
                entry(&response, name).is_some_and(|entry| entry.size.is_some() || !self.client.is_own(&target));
            if method == Method::HEAD && is_described {
                return Ok(response);
            }
            url = target;
        }
        Err(error!(Network, "cannot reach {} for {what}: too many redirects", self.client.endpoint).into())
    }

    fn refusal(&self, response: &Response, revision: &str, name: &str) -> Setback {
        let endpoint = &self.client.endpoint;
        let id = &self.id;
        let unexpected = error!(Network, "{endpoint} answered {} for {}", response.status(), self.describe(name));
        Setback::Final(match (response.status().as_u16(), header(response, "x-error-code")) {
            (408 | 429 | 500..=599, _) => {
                return Setback::Passing { error: unexpected, wait: requested_wait(response) };
            }
            (_, Some("GatedRepo")) => {
                error!(Model, "{id} is gated: accept its terms at {endpoint}/{id}, and set HF_TOKEN to your token")
            }
            (_, Some("RevisionNotFound")) => error!(Model, "{id} has no revision `{revision}`"),
            (status @ (401 | 403), _) | (status, Some("RepoNotFound")) => {
                error!(Model, "{id} is not a folder, and {endpoint} has no such model open to you (HTTP {status})")
                    .note("check the name; for a private or gated model, set HF_TOKEN to a token that has access")
            }
            _ => unexpected,
        })
    }
}
