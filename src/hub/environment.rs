//! The environment variables of the Hub's own clients, under their present and their older names.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// A variable that is set to something.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The first of these that is set.
fn first<'a>(names: &[&'a str]) -> Option<(&'a str, String)> {
    names.iter().find_map(|&name| Some((name, variable(name)?)))
}

fn is_true(value: &str) -> bool {
    ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn path(names: &[&str]) -> Option<PathBuf> {
    let value = names.iter().filter_map(std::env::var_os).find(|value| !value.is_empty())?;
    Some(expanded(Path::new(&value)))
}

/// Replaces a leading `~` or `$NAME`, which no shell has seen in a value from a Dockerfile or an `.env` file.
pub(super) fn expanded(path: &Path) -> PathBuf {
    let mut parts = path.iter();
    let start = match parts.next().and_then(|part| part.to_str()) {
        Some("~") => std::env::home_dir(),
        Some(part) if part.starts_with('$') => variable(part.trim_matches(['$', '{', '}'])).map(PathBuf::from),
        _ => None,
    };
    start.map_or_else(|| path.into(), |start| start.join(parts.as_path()))
}

/// The folder that holds the token and, by default, the cache.
fn home() -> Option<PathBuf> {
    let caches = || path(&["XDG_CACHE_HOME"]).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path(&["HF_HOME"]).or_else(|| Some(caches()?.join("huggingface")))
}

pub(super) fn cache_root() -> Option<PathBuf> {
    path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).or_else(|| Some(home()?.join("hub")))
}

/// The variable that forbids the network, if one does.
pub(super) fn offline_switch() -> Option<&'static str> {
    let (name, value) = first(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])?;
    is_true(&value).then_some(name)
}

pub(super) fn token() -> Option<String> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(|value| is_true(&value)) {
        return None;
    }
    let token = match first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]) {
        Some((_, token)) => token,
        None => std::fs::read_to_string(path(&["HF_TOKEN_PATH"]).or_else(|| Some(home()?.join("token")))?).ok()?,
    };
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub(super) fn endpoint() -> String {
    variable("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').into()
}

/// How long a server may stay silent.
pub(super) fn patience() -> Duration {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(30).into())
}

/// The variable that names the proxy for a host, and its value. A proxy for the other scheme is better than none.
pub(super) fn proxy(is_https: bool, host: &str, port: u16) -> Option<(&'static str, String)> {
    const HTTPS: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
    const HTTP: [&str; 2] = ["http_proxy", "HTTP_PROXY"];
    if first(&["no_proxy", "NO_PROXY"]).is_some_and(|(_, hosts)| lists_host(&hosts, host, port)) {
        return None;
    }
    let (own, other) = if is_https { (HTTPS, HTTP) } else { (HTTP, HTTPS) };
    first(&[own, ["all_proxy", "ALL_PROXY"], other].concat())
}

/// Whether a list such as `localhost:8080, .example.com` has this host, or a domain above it.
fn lists_host(list: &str, host: &str, port: u16) -> bool {
    let host = host.to_lowercase();
    list.to_lowercase().split(',').map(str::trim).any(|entry| {
        let domain = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_start_matches(['*', '.']);
        let is_below = !domain.is_empty() && host.ends_with(&format!(".{domain}"));
        let is_prefix = entry.strip_suffix('*').is_some_and(|prefix| host.starts_with(prefix));
        is_below || is_prefix || host == domain || host == format!("[{domain}]")
    })
}

#[cfg(test)]
mod tests {
    use super::lists_host;

    #[test]
    fn no_proxy_lists_whole_domains() {
        for list in ["*", "hub.example", "a, EXAMPLE", ".example", "*.example", "hub.*", "hub.example:443"] {
            assert!(lists_host(list, "hub.example", 443), "{list}");
        }
        for list in [",", "ample", "hub", "hub.example:80"] {
            assert!(!lists_host(list, "hub.example", 443), "{list}");
        }
    }
}
