//! Single requests: through the right proxy, and with the token for the Hub's own origin alone.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ureq::http::{self, Method, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::environment;
use super::retry::Setback;
use crate::error::{Result, error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Response = http::Response<ureq::Body>;

pub(super) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

#[derive(PartialEq)]
struct Origin {
    is_https: bool,
    host: String,
    port: u16,
}

impl Origin {
    fn of(url: &str) -> Option<Origin> {
        let url: Uri = url.parse().ok()?;
        let is_https = url.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))? == "https";
        let port = url.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        Some(Origin { is_https, host: url.host()?.to_lowercase(), port })
    }
}

/// Where a redirect from `url` leads; `None` for any other response.
pub(super) fn redirect(url: &str, response: &Response) -> Option<String> {
    let location = header(response, "location").filter(|_| response.status().is_redirection())?;
    joined(url, location)
}

fn joined(url: &str, location: &str) -> Option<String> {
    let base: Uri = url.parse().ok()?;
    let scheme = base.scheme_str()?;
    let origin = format!("{scheme}://{}", base.authority()?);
    let folder = base.path().rsplit_once('/')?.0;
    let has_scheme = location.split(['/', '?']).next()?.ends_with(':');
    Some(match location {
        _ if has_scheme => location.into(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.starts_with('?') => format!("{origin}{}{location}", base.path()),
        _ => format!("{origin}{folder}/{location}"),
    })
}

pub(super) struct Client {
    agent: Agent,
    pub(super) endpoint: String,
    token: Option<String>,
    has_been_answered: AtomicBool,
}

impl Client {
    pub(super) fn new() -> Client {
        // ring compiles in seconds, where ureq's default provider takes minutes.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("marline/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(environment::patience()))
            .build();
        Client {
            agent: config.new_agent(),
            endpoint: environment::endpoint(),
            token: environment::token(),
            has_been_answered: AtomicBool::new(false),
        }
    }

    pub(super) fn has_been_answered(&self) -> bool {
        self.has_been_answered.load(Relaxed)
    }

    /// Whether a URL has the endpoint's scheme, host and port.
    pub(super) fn is_own(&self, url: &str) -> bool {
        Origin::of(url) == Origin::of(&self.endpoint)
    }

    /// Asks for the bytes from `start` on, and follows no redirect. `what` names the file in messages.
    pub(super) fn send(&self, method: Method, url: &str, start: u64, what: &str) -> Result<Response, Setback> {
        // Only its host is ever shown: the rest of a URL may hold a signature.
        let origin = Origin::of(url)
            .ok_or_else(|| error!(Network, "cannot fetch {what}: {} leads to no HTTP address", self.endpoint))?;
        let proxy = environment::proxy(origin.is_https, &origin.host, origin.port);
        let mut route = if self.is_own(url) { self.endpoint.clone() } else { origin.host };
        if let Some((variable, _)) = &proxy {
            route += &format!(" through the proxy in {variable}");
        }
        let unreachable = |cause: &dyn std::fmt::Display| {
            error!(Network, "cannot reach {route} for {what}: {cause}")
                .note("with no network, give the model's folder, or set HF_HUB_OFFLINE=1 to use only what is cached")
        };
        // Left to itself, ureq would pass over a proxy that it cannot read, and go direct.
        let proxy = proxy.map(|(_, address)| Proxy::new(address.trim())).transpose();
        let proxy = proxy.map_err(|_| unreachable(&"its value is not the URL of an HTTP or SOCKS proxy"))?;

        let mut request = http::Request::builder().method(method).uri(url).header("Accept-Encoding", "identity");
        if let Some(token) = self.token.as_ref().filter(|_| self.is_own(url)) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if start > 0 {
            request = request.header("Range", format!("bytes={start}-"));
        }
        let request = request.body(()).map_err(|_| error!(Network, "the token has characters that no token has"))?;
        match self.agent.run(self.agent.configure_request(request).proxy(proxy).build()) {
            Ok(response) => {
                self.has_been_answered.store(true, Relaxed);
                Ok(response)
            }
            Err(cause) if self.has_been_answered() || is_dropped(&cause) => Err(Setback::passing(unreachable(&cause))),
            // With no network at all, say so at once.
            Err(cause) => Err(unreachable(&cause).into()),
        }
    }
}

fn is_dropped(cause: &ureq::Error) -> bool {
    let ureq::Error::Io(cause) = cause else { return false };
    matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

#[cfg(test)]
mod tests {
    use super::{Origin, joined};

    #[test]
    fn a_location_takes_what_it_lacks_from_the_url() {
        for (location, target) in [
            ("http://other.example/x", "http://other.example/x"),
            ("//other.example/x", "https://other.example/x"),
            ("/x?from=http://y", "https://hub.example:8/x?from=http://y"),
            ("x/y", "https://hub.example:8/a/x/y"),
            ("?x", "https://hub.example:8/a/b?x"),
        ] {
            assert_eq!(joined("https://hub.example:8/a/b?c/d", location).unwrap(), target);
        }
    }

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        let is_own = |url| Origin::of(url) == Origin::of("https://hub.example");
        assert!(is_own("https://HUB.example:443/a"));
        for url in ["http://hub.example:443", "https://hub.example:8", "https://cdn.hub.example"] {
            assert!(!is_own(url), "{url}");
        }
    }
}
