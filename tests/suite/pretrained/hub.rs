//! Downloads, against a mock of the Hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use tempfile::TempDir;

use super::fixture::Tiny;
use crate::scratch::{assert_mentions, marline};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves one folder as `tiny/NAME`, where the name says how the server behaves.
struct Hub {
    endpoint: String,
    home: TempDir,
    requests: Arc<AtomicUsize>,
    /// Receives the connection of a download that has been left half done.
    stalled: mpsc::Receiver<TcpStream>,
}

fn respond(mut stream: TcpStream, folder: &Path, stalled: &mpsc::Sender<TcpStream>) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = request[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{request:?}") };
    let [_, _, name, _, revision, file] = path.splitn(6, '/').collect::<Vec<_>>()[..] else { panic!("{path}") };
    let has_token = request.iter().any(|line| line.ends_with("Bearer letmein"));
    let body = std::fs::read(folder.join(file)).unwrap_or_default();
    let head = match name {
        "absent" => "401 Unauthorized\r\nx-error-code: RepoNotFound".into(),
        "gated" if !has_token => "401 Unauthorized\r\nx-error-code: GatedRepo".into(),
        "renamed" => format!("307 Temporary Redirect\r\nlocation: {}", path.replace("renamed", "model")),
        _ if !["main", "refs%2Fpr%2F1", COMMIT].contains(&revision) => {
            "404 No\r\nx-error-code: RevisionNotFound".into()
        }
        _ if body.is_empty() => "404 Not Found\r\nx-error-code: EntryNotFound".into(),
        _ => format!("200 OK\r\nx-repo-commit: {COMMIT}\r\netag: \"of-{file}\""),
    };
    write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())?;
    if method == "GET" {
        let breaks = ["cut", "stalled"].contains(&name) && file.ends_with(".safetensors");
        stream.write_all(&body[..if breaks { body.len() / 2 } else { body.len() }])?;
        if breaks && name == "stalled" {
            stalled.send(stream).unwrap();
        }
    }
    Ok(())
}

impl Hub {
    fn serving(tiny: Tiny) -> Hub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (requests, (sender, stalled)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
        let count = requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                count.fetch_add(1, SeqCst);
                // The client may hang up once it has read an error's status.
                let _ = respond(stream.unwrap(), tiny.path(), &sender);
            }
        });
        Hub { endpoint, home: tempfile::tempdir().unwrap(), requests, stalled }
    }

    fn generate(&self, model: &str) -> Command {
        let mut command = marline(&["generate", model, "--prompt", "a", "--max-tokens", "1"]);
        command.env("HF_ENDPOINT", &self.endpoint).env("HF_HOME", self.home.path());
        command
    }

    fn cache(&self, name: &str) -> PathBuf {
        self.home.path().join(format!("hub/models--tiny--{name}"))
    }

    fn holds_part_of_the_weights(&self, name: &str) -> bool {
        let mut blobs = std::fs::read_dir(self.cache(name).join("blobs")).unwrap();
        blobs.any(|blob| blob.unwrap().path().extension().is_none_or(|extension| extension != "json"))
    }
}

#[track_caller]
fn succeeds(command: &mut Command) {
    let Output { status, stderr, .. } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
}

#[track_caller]
fn fails(command: &mut Command, words: &[&str]) {
    let Output { status, stderr, .. } = command.output().unwrap();
    assert_mentions(String::from_utf8_lossy(&stderr), words);
    assert_eq!(status.code(), Some(1));
}

#[test]
fn shards_arrive_in_the_standard_layout_and_a_warm_cache_needs_no_network() {
    let tiny = Tiny::new("llama");
    tiny.shard();
    let shard = std::fs::read(tiny.path().join("odd.safetensors")).unwrap();
    let hub = Hub::serving(tiny);
    succeeds(&mut hub.generate("tiny/model"));
    let cache = hub.cache("model");
    assert_eq!(std::fs::read_to_string(cache.join("refs/main")).unwrap(), COMMIT);
    assert!(std::fs::read(cache.join("snapshots").join(COMMIT).join("odd.safetensors")).unwrap() == shard);
    let cold = hub.requests.load(SeqCst);
    succeeds(&mut hub.generate("tiny/model"));
    succeeds(&mut hub.generate(&format!("hf:tiny/model@{COMMIT}")));
    assert_eq!(hub.requests.load(SeqCst), cold);
}

#[test]
fn revisions_renames_and_tokens_are_followed() {
    let hub = Hub::serving(Tiny::new("gpt2"));
    succeeds(hub.generate("tiny/model").args(["--revision", "refs/pr/1"]));
    succeeds(&mut hub.generate("tiny/renamed"));
    fails(&mut hub.generate("tiny/gated"), &["gated", "HF_TOKEN"]);
    succeeds(hub.generate("tiny/gated").env("HF_TOKEN", "letmein"));
}

#[test]
fn each_failure_names_its_cause() {
    let hub = Hub::serving(Tiny::new("gpt2"));
    fails(hub.generate("tiny/model").env("HF_HUB_OFFLINE", "1"), &["config.json", "HF_HUB_OFFLINE"]);
    fails(&mut hub.generate("./no/such/folder"), &["neither a folder nor"]);
    assert_eq!(hub.requests.load(SeqCst), 0);
    fails(&mut hub.generate("tiny/absent"), &["tiny/absent", "no such model"]);
    fails(&mut hub.generate("tiny/model@v9"), &["no revision `v9`"]);

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", mute.local_addr().unwrap());
    std::thread::spawn(move || mute.incoming().for_each(drop));
    fails(hub.generate("tiny/model").env("HF_ENDPOINT", &endpoint), &["cannot reach", &endpoint]);
}

#[test]
fn a_download_that_is_cut_or_killed_leaves_nothing() {
    let hub = Hub::serving(Tiny::new("gpt2"));
    fails(&mut hub.generate("tiny/cut"), &["model.safetensors", "interrupted"]);
    assert!(!hub.holds_part_of_the_weights("cut"));

    let mut child = hub.generate("tiny/stalled").stderr(std::process::Stdio::null()).spawn().unwrap();
    let _connection = hub.stalled.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!hub.holds_part_of_the_weights("stalled"));
}
