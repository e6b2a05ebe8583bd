//! The Hub's HTTP interface.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::{cache, variable};
use crate::error::{Error, Result, bail, ensure, error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 5;

pub(super) struct Remote {
    agent: Agent,
    endpoint: String,
    id: String,
    token: Option<String>,
}

/// What the Hub says of a file.
pub(super) struct Entry {
    pub(super) commit: String,
    pub(super) etag: String,
    pub(super) size: Option<u64>,
}

fn token() -> Option<String> {
    let path = || variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(cache::home()?.join("token")));
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(path()?).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// One segment of a URL's path.
fn escaped(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Remote {
    /// `None` if the user has asked to stay offline.
    pub(super) fn new(id: &str) -> Option<Remote> {
        if variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
        {
            return None;
        }
        let patience =
            variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok()).unwrap_or(30);
        // ring compiles in seconds, where ureq's default provider takes minutes.
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("marline/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(Duration::from_secs(patience.into())))
            .build();
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = endpoint.trim_end_matches('/').into();
        Some(Remote { agent: agent.new_agent(), endpoint, id: id.into(), token: token() })
    }

    fn url(&self, revision: &str, name: &str) -> String {
        let name: Vec<String> = name.split('/').map(escaped).collect();
        format!("{}/{}/resolve/{}/{}", self.endpoint, self.id, escaped(revision), name.join("/"))
    }

    fn signed<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header("Authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn unreachable(&self, name: &str, cause: impl Display) -> Error {
        error!(Network, "cannot reach {} for {name} of {}: {cause}", self.endpoint, self.id)
            .note("with no network, give the model's folder, or set HF_HUB_OFFLINE=1 to use only what is cached")
    }

    /// `None` if there is no such file.
    pub(super) fn look_up(&self, revision: &str, name: &str) -> Result<Option<Entry>> {
        let mut url = self.url(revision, name);
        for _ in 0..MOST_REDIRECTS {
            let request = self.signed(self.agent.head(&url)).config().max_redirects(0).build();
            let response = request.call().map_err(|cause| self.unreachable(name, cause))?;
            // A renamed model redirects within the Hub. A large file redirects to storage, and is described here.
            match header(&response, "location") {
                Some(path) if response.status().is_redirection() && path.starts_with('/') => {
                    let origin: Vec<&str> = self.endpoint.splitn(4, '/').take(3).collect();
                    url = origin.join("/") + path;
                }
                _ => return self.describe(&response, revision, name),
            }
        }
        Err(self.unreachable(name, "too many redirects"))
    }

    fn describe(&self, response: &Response<Body>, revision: &str, name: &str) -> Result<Option<Entry>> {
        if response.status() == 404 && matches!(header(response, "x-error-code"), None | Some("EntryNotFound")) {
            return Ok(None);
        }
        self.check(response, revision, name)?;
        let commit = header(response, "x-repo-commit").filter(|commit| cache::is_commit(commit));
        let etag = header(response, "x-linked-etag").or_else(|| header(response, "etag"));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let etag = etag.filter(|etag| !etag.is_empty() && escaped(etag) == *etag && !etag.starts_with('.'));
        let (Some(commit), Some(etag)) = (commit, etag) else {
            bail!(Network, "{} does not answer as the Hub does: {name} came with no commit or ETag", self.endpoint)
        };
        let own_length = || header(response, "content-length").filter(|_| response.status().is_success());
        let size = header(response, "x-linked-size").or_else(own_length).and_then(|size| size.parse().ok());
        Ok(Some(Entry { commit: commit.into(), etag: etag.into(), size }))
    }

    fn check(&self, response: &Response<Body>, revision: &str, name: &str) -> Result<()> {
        let Remote { endpoint, id, .. } = self;
        match (response.status().as_u16(), header(response, "x-error-code")) {
            (200..=399, _) => Ok(()),
            (_, Some("GatedRepo")) => {
                bail!(Model, "{id} is gated: accept its terms at {endpoint}/{id}, and set HF_TOKEN to your token")
            }
            (_, Some("RevisionNotFound")) => bail!(Model, "{id} has no revision `{revision}`"),
            (status @ (401 | 403), _) | (status, Some("RepoNotFound")) => {
                Err(error!(Model, "{id} is not a folder, and {endpoint} has no such model open to you (HTTP {status})")
                    .note("check the name; for a private or gated model, set HF_TOKEN to a token that has access"))
            }
            _ => bail!(Network, "{endpoint} answered {} for {name} of {id}", response.status()),
        }
    }

    pub(super) fn download(&self, entry: &Entry, name: &str, file: &mut File, report: &dyn Fn(u64)) -> Result<()> {
        let request = self.signed(self.agent.get(self.url(&entry.commit, name)));
        let response = request.call().map_err(|cause| self.unreachable(name, cause))?;
        self.check(&response, &entry.commit, name)?;
        let (mut body, mut buffer, mut done) = (response.into_body().into_reader(), vec![0; 1 << 18], 0);
        let interrupted = |done| format!("the download of {name} of {} was interrupted after {done} bytes", self.id);
        loop {
            report(done);
            let count = body.read(&mut buffer).map_err(|cause| error!(Network, "{}: {cause}", interrupted(done)))?;
            if count == 0 {
                break;
            }
            file.write_all(&buffer[..count])
                .map_err(|cause| error!(Io, "cannot write {name} to the cache: {cause}"))?;
            done += count as u64;
        }
        let size = entry.size.unwrap_or(done);
        ensure!(done == size, Network, "{}, where the file has {size}", interrupted(done));
        Ok(())
    }
}
