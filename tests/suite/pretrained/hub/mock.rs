//! A mock of the Hub on the loopback interface. It is also a proxy, to itself.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::pretrained::fixture::Tiny;
use crate::scratch::marline;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub token: Option<String>,
    /// The first byte that `Range` asks for.
    pub start: Option<usize>,
    pub is_proxied: bool,
    /// How many like it came before.
    pub repeats: usize,
}

impl Request {
    fn read(stream: &mut TcpStream) -> Option<Request> {
        let lines = BufReader::new(&*stream).lines().map_while(Result::ok);
        let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let mut words = lines.first()?.split(' ');
        let method = words.next()?.to_owned();
        if method == "CONNECT" {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
            return Some(Request { is_proxied: true, ..Request::read(stream)? });
        }
        let after = |prefix: &str| lines.iter().find_map(|line| line.strip_prefix(prefix));
        let token = after("authorization: Bearer ").map(String::from);
        let start = after("range: bytes=").map(|range| range.trim_end_matches('-').parse().unwrap());
        Some(Request { method, path: words.next()?.into(), token, start, is_proxied: false, repeats: 0 })
    }

    pub fn gets_weights(&self) -> bool {
        self.method == "GET" && self.path.ends_with(".safetensors")
    }
}

pub struct Reply {
    /// The status, and any headers but the length.
    pub head: String,
    pub body: Vec<u8>,
    /// The connection closes after this many bytes of the body.
    pub cut: usize,
}

impl Reply {
    pub fn empty(head: impl Into<String>) -> Reply {
        Reply { head: head.into(), body: Vec::new(), cut: usize::MAX }
    }

    /// What the Hub would say, for any model's name.
    fn faithful(request: &Request, folder: &Path) -> Reply {
        if request.path.starts_with("/api/models/") {
            let names =
                std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
            let files = Vec::from_iter(names.map(|name| serde_json::json!({"rfilename": name})));
            return Reply { body: serde_json::json!({"siblings": files}).to_string().into(), ..Reply::empty("200 OK") };
        }
        let (revision, file) = request.path.split_once("/resolve/").unwrap().1.split_once('/').unwrap();
        if !["main", "refs%2Fpr%2F1", COMMIT].contains(&revision) {
            return Reply::empty("404 No\r\nx-error-code: RevisionNotFound");
        }
        let Ok(whole) = std::fs::read(folder.join(file)) else {
            return Reply::empty(format!("404 No\r\nx-error-code: EntryNotFound\r\nx-repo-commit: {COMMIT}"));
        };
        let etag = if file.ends_with(".safetensors") { sha256(&whole) } else { format!("of-{file}") };
        let status = match request.start {
            Some(start) => format!("206 Part\r\ncontent-range: bytes {start}-{}/{}", whole.len() - 1, whole.len()),
            None => "200 OK".into(),
        };
        let head = format!("{status}\r\nx-repo-commit: {COMMIT}\r\netag: \"{etag}\"");
        Reply { body: whole[request.start.unwrap_or(0)..].into(), ..Reply::empty(head) }
    }

    fn send(&self, mut stream: TcpStream, has_body: bool) -> io::Result<()> {
        write!(stream, "HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", self.head, self.body.len())?;
        stream.write_all(&self.body[..if has_body { self.cut.min(self.body.len()) } else { 0 }])
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Hub {
    pub endpoint: String,
    pub home: TempDir,
    pub tiny: Arc<Tiny>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Hub {
    pub fn serving(tiny: Tiny) -> Hub {
        Hub::altering(tiny, |_, reply| reply)
    }

    /// Sends what `alter` makes of each faithful reply.
    pub fn altering(tiny: Tiny, alter: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) -> Hub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let hub = Hub { endpoint, home: tempfile::tempdir().unwrap(), tiny: tiny.into(), requests: Arc::default() };
        let folder = hub.tiny.path().to_owned();
        let requests = hub.requests.clone();
        let respond = move |mut stream: TcpStream| {
            let Some(mut request) = Request::read(&mut stream) else { return };
            let mut seen = requests.lock().unwrap();
            request.repeats =
                seen.iter().filter(|old| old.method == request.method && old.path == request.path).count();
            seen.push(request.clone());
            drop(seen);
            // The client may hang up once it has read an error's status.
            let _ = alter(&request, Reply::faithful(&request, &folder)).send(stream, request.method == "GET");
        };
        std::thread::spawn(move || {
            std::thread::scope(|scope| {
                for stream in listener.incoming() {
                    scope.spawn(|| respond(stream.unwrap()));
                }
            })
        });
        hub
    }

    pub fn generate(&self, model: &str) -> Command {
        let mut command = marline(&["generate", model, "--prompt", "a", "--max-tokens", "1"]);
        command.env("HF_ENDPOINT", &self.endpoint).env("HF_HOME", self.home.path());
        command
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The folder of `tiny/model`.
    pub fn cache(&self) -> PathBuf {
        self.home.path().join("hub/models--tiny--model")
    }

    pub fn holds_part_of_the_weights(&self) -> bool {
        let mut blobs = std::fs::read_dir(self.cache().join("blobs")).unwrap();
        blobs.any(|blob| !blob.unwrap().file_name().to_string_lossy().starts_with("of-"))
    }

    pub fn weights(&self) -> Vec<u8> {
        std::fs::read(self.tiny.path().join("model.safetensors")).unwrap()
    }

    pub fn has_delivered_the_weights(&self) -> bool {
        std::fs::read(self.cache().join(format!("snapshots/{COMMIT}/model.safetensors"))).unwrap() == self.weights()
    }
}

/// An address that hangs up on whoever speaks to it.
pub fn mute() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    address
}
