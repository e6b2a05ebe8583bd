//! Downloads, against a mock of the Hub.

mod mock;

use std::fs;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;

use self::mock::{COMMIT, Hub, Reply, Request, mute, sha256};
use super::fixture::Tiny;
use super::gguf::writer::File;
use super::onnx_only;
use crate::onnx_writer::{Message, tensor, tensor_header};
use crate::scratch::{assert_mentions, marline};

const MODEL: &str = "tiny/model";
const PATIENCE: Duration = Duration::from_secs(120);

/// Gives what the command wrote to standard error.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{message}");
    message
}

#[track_caller]
fn fails(command: &mut Command, words: &[&str]) {
    let Output { status, stderr, .. } = command.output().unwrap();
    assert_mentions(String::from_utf8_lossy(&stderr), words);
    assert_eq!(status.code(), Some(1));
}

fn gpt2() -> Tiny {
    Tiny::new("gpt2")
}

/// Where each request for the weights' bytes began.
fn starts(hub: &Hub) -> Vec<Option<usize>> {
    hub.requests().into_iter().filter(Request::gets_weights).map(|request| request.start).collect()
}

#[test]
fn an_adapter_is_downloaded_and_a_refused_one_costs_no_tensors() {
    let (base, published) = (gpt2(), gpt2());
    super::adapters::write(&published, "gpt2", ".", json!({"base_model_name_or_path": base.name()}));
    for file in ["config.json", "model.safetensors"] {
        fs::remove_file(published.path().join(file)).unwrap();
    }
    let hub = Hub::serving(published);
    succeeds(hub.generate(base.name()).args(["--adapter", MODEL]));
    assert!(hub.cache().join("snapshots").join(COMMIT).join("adapter_model.safetensors").is_file());
    succeeds(hub.generate(MODEL).env("HF_HUB_OFFLINE", "1"));

    let published = gpt2();
    super::adapters::write(&published, "gpt2", ".", json!({"use_dora": true}));
    let hub = Hub::serving(published);
    fails(hub.generate(base.name()).args(["--adapter", MODEL]), &["use_dora"]);
    assert!(!hub.requests().iter().any(Request::gets_weights));
}

#[test]
fn shards_arrive_in_the_standard_layout_and_a_warm_cache_needs_no_network() {
    let tiny = Tiny::new("llama");
    tiny.shard();
    let shard = fs::read(tiny.path().join("odd.safetensors")).unwrap();
    let hub = Hub::serving(tiny);
    succeeds(&mut hub.generate(MODEL));
    assert_eq!(fs::read_to_string(hub.cache().join("refs/main")).unwrap(), COMMIT);
    assert!(fs::read(hub.cache().join("snapshots").join(COMMIT).join("odd.safetensors")).unwrap() == shard);
    assert!(hub.cache().join(".no_exist").join(COMMIT).join("model.safetensors").is_file());
    let cold = hub.requests().len();
    succeeds(&mut hub.generate(MODEL));
    succeeds(&mut hub.generate(&format!("hf:{MODEL}@{COMMIT}")));
    assert_eq!(hub.requests().len(), cold);
    assert!(!succeeds(hub.generate(MODEL).env("HF_HUB_OFFLINE", "1")).contains("cannot tell"));
}

#[test]
fn a_type_downloads_its_gguf_file_alone() {
    let tiny = Tiny::new("llama");
    File::of(&tiny, false).write(&tiny, "tiny-F32.gguf");
    File::of(&tiny, true).write_split(&tiny, "tiny-Q8_0");
    let hub = Hub::serving(tiny);
    succeeds(&mut hub.generate("tiny/model:q8_0"));
    let fetched = hub.requests().into_iter().filter(|request| request.method == "GET").skip(1);
    assert_eq!(fetched.map(|request| request.path.contains("Q8_0")).collect::<Vec<_>>(), [true; 2]);
    let cold = hub.requests().len();
    succeeds(&mut hub.generate("tiny/model:q8_0"));
    succeeds(hub.generate("tiny/model:Q8_0").env("HF_HUB_OFFLINE", "1"));
    assert_eq!(hub.requests().len(), cold);
    fails(&mut hub.generate("tiny/model:Q6_K"), &["Q6_K", "tiny-F32.gguf"]);
}

#[test]
fn revisions_renames_and_tokens_are_followed() {
    let hub = Hub::altering(gpt2(), |request, reply| match request.path.split('/').nth(2).unwrap() {
        "renamed" => Reply::empty(format!("307 Moved\r\nlocation: {}", request.path.replace("renamed", "gated"))),
        "gated" if request.token.as_deref() != Some("letmein") => Reply::empty("401 No\r\nx-error-code: GatedRepo"),
        _ => reply,
    });
    succeeds(hub.generate(MODEL).args(["--revision", "refs/pr/1"]));
    fails(&mut hub.generate("tiny/gated"), &["gated", "HF_TOKEN"]);
    succeeds(hub.generate("tiny/gated").env("HF_TOKEN", "letmein"));
    succeeds(hub.generate("tiny/renamed").env("HUGGING_FACE_HUB_TOKEN", "letmein"));
}

#[test]
fn each_failure_names_its_cause() {
    let hub = Hub::altering(gpt2(), |request, reply| match request.path.split('/').nth(2).unwrap() {
        "absent" => Reply::empty("401 No\r\nx-error-code: RepoNotFound"),
        "bare" => Reply::empty("404 No"),
        "circular" => Reply::empty(format!("302 Found\r\nlocation: {}", request.path)),
        "limited" => Reply::empty("429 Slow down\r\nratelimit: \"resolvers\";r=0;t=240"),
        _ => reply,
    });
    for variable in ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"] {
        fails(hub.generate(MODEL).env(variable, "1"), &["config.json", variable]);
    }
    fails(&mut hub.generate("./no/such/folder"), &["neither a folder nor"]);
    assert!(hub.requests().is_empty());
    fails(&mut hub.generate("tiny/absent"), &["tiny/absent", "no such model"]);
    fails(&mut hub.generate("tiny/bare"), &["tiny/bare", "check the model's id"]);
    fails(&mut hub.generate("tiny/circular"), &["too many redirects"]);
    fails(&mut hub.generate("tiny/limited"), &["429", "240 seconds"]);
    fails(&mut hub.generate("tiny/model@v9"), &["no revision `v9`"]);
    let endpoint = mute();
    fails(hub.generate(MODEL).env("HF_ENDPOINT", &endpoint), &["cannot reach", &endpoint]);
}

#[test]
fn only_the_hubs_own_word_is_recorded_as_absence() {
    for head in
        ["404 No".into(), format!("404 No\r\nx-repo-commit: {COMMIT}"), "404 No\r\nx-error-code: EntryNotFound".into()]
    {
        let hub = Hub::altering(gpt2(), move |request, reply| {
            let is_lost =
                request.path.ends_with("model.safetensors") && request.method == "HEAD" && request.repeats == 0;
            if is_lost || reply.head.starts_with("404") { Reply::empty(&head) } else { reply }
        });
        fails(&mut hub.generate(MODEL), &["has no model.safetensors"]);
        succeeds(&mut hub.generate(MODEL));
        assert!(!hub.cache().join(".no_exist").exists());
    }
}

#[test]
fn a_cached_model_runs_with_no_network_and_warns_of_what_the_cache_cannot_tell() {
    let hub = Hub::serving(gpt2());
    hub.tiny.write("generation_config.json", "{}");
    succeeds(&mut hub.generate(MODEL));
    fs::remove_file(hub.cache().join(format!("snapshots/{COMMIT}/generation_config.json"))).unwrap();
    let forbidden = succeeds(hub.generate(MODEL).env("HF_HUB_OFFLINE", "1"));
    assert_mentions(forbidden, &["warning", "HF_HUB_OFFLINE", "generation_config.json"]);
    let unreachable = succeeds(hub.generate(MODEL).env("HF_ENDPOINT", mute()));
    assert_mentions(unreachable, &["warning", "cannot be reached", "generation_config.json"]);
}

#[test]
fn a_corrupt_download_is_not_kept() {
    let hub = Hub::altering(gpt2(), |request, mut reply| {
        if request.gets_weights() && request.repeats == 0 {
            *reply.body.last_mut().unwrap() ^= 1;
        }
        reply
    });
    fails(&mut hub.generate(MODEL), &["model.safetensors", "corrupt", &sha256(&hub.weights())]);
    assert!(!hub.holds_part_of_the_weights());
    succeeds(&mut hub.generate(MODEL));
    assert!(hub.has_delivered_the_weights());
}

#[test]
fn a_busy_server_is_asked_again() {
    let hub = Hub::altering(gpt2(), |request, reply| match request.repeats {
        0 if request.path.ends_with(".safetensors") => Reply::empty("429 Slow down\r\nretry-after: 1"),
        1 if request.path.ends_with(".safetensors") => Reply::empty("503 Busy"),
        _ => reply,
    });
    succeeds(&mut hub.generate(MODEL));
    assert!(hub.has_delivered_the_weights());
}

#[test]
fn a_download_resumes_for_as_long_as_it_gains_ground() {
    let hub = Hub::altering(gpt2(), |request, reply| match request.gets_weights() && request.repeats < 7 {
        true => Reply { cut: 100, ..reply },
        false => reply,
    });
    succeeds(&mut hub.generate(MODEL));
    assert!(hub.has_delivered_the_weights());
    assert_eq!(starts(&hub), [None].into_iter().chain((1..=7).map(|cuts| Some(100 * cuts))).collect::<Vec<_>>());
}

#[test]
fn a_download_starts_again_if_the_server_cannot_resume_it() {
    for head in ["200 OK", "416 No", "206 Part\r\ncontent-range: bytes 0-1/2"] {
        let tiny = gpt2();
        let whole = fs::read(tiny.path().join("model.safetensors")).unwrap();
        let hub = Hub::altering(tiny, move |request, reply| match request.start {
            Some(_) => Reply { body: whole.clone(), ..Reply::empty(head) },
            None if request.gets_weights() && request.repeats == 0 => Reply { cut: 100, ..reply },
            None => reply,
        });
        succeeds(&mut hub.generate(MODEL));
        assert!(hub.has_delivered_the_weights(), "{head}");
    }
}

#[test]
fn a_download_that_is_cut_for_good_leaves_nothing() {
    let hub = Hub::altering(gpt2(), |request, reply| match request.gets_weights() {
        true => Reply { cut: if request.repeats == 0 { 100 } else { 0 }, ..reply },
        false => reply,
    });
    fails(&mut hub.generate(MODEL), &["model.safetensors", "interrupted after 100 bytes"]);
    assert!(!hub.holds_part_of_the_weights());
}

#[test]
fn a_download_that_is_killed_leaves_nothing_and_holds_no_lock() {
    let (stalling, stalled) = mpsc::channel();
    let hub = Hub::altering(gpt2(), move |request, reply| match request.repeats {
        0 if request.gets_weights() => Reply { cut: 100, ..reply },
        1 if request.gets_weights() => {
            stalling.send(()).unwrap();
            std::thread::sleep(PATIENCE);
            reply
        }
        _ => reply,
    });
    let mut child = hub.generate(MODEL).stderr(Stdio::null()).spawn().unwrap();
    stalled.recv_timeout(PATIENCE).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!hub.holds_part_of_the_weights());
    succeeds(&mut hub.generate(MODEL));
}

#[test]
fn two_processes_fetch_once() {
    // Neither learns of the weights before the other, and the first download lasts until the second could begin.
    let both_ask = std::sync::Barrier::new(2);
    let hub = Hub::altering(gpt2(), move |request, reply| {
        if request.gets_weights() {
            std::thread::sleep(Duration::from_millis(300));
        } else if request.path.ends_with("model.safetensors") {
            both_ask.wait();
        }
        reply
    });
    std::thread::scope(|scope| {
        scope.spawn(|| succeeds(&mut hub.generate(MODEL)));
        succeeds(&mut hub.generate(MODEL));
    });
    assert_eq!(starts(&hub), [None]);
}

#[test]
fn redirects_lead_anywhere_and_the_token_stays_with_its_origin() {
    for describes_the_file in [false, true] {
        let storage = Hub::serving(gpt2());
        let target = storage.endpoint.clone();
        let hub = Hub::altering(gpt2(), move |request, reply| {
            let mut head = format!("302 Found\r\nlocation: {target}{}", request.path);
            if describes_the_file && !reply.body.is_empty() {
                let (etag, size) = (sha256(&reply.body), reply.body.len());
                head += &format!("\r\nx-repo-commit: {COMMIT}\r\nx-linked-etag: \"{etag}\"\r\nx-linked-size: {size}");
            }
            Reply::empty(head)
        });
        succeeds(hub.generate(MODEL).env("HF_TOKEN", "letmein"));
        assert!(hub.has_delivered_the_weights());
        assert!(hub.requests().iter().all(|request| request.token.is_some()));
        assert!(storage.requests().iter().all(|request| request.token.is_none()));
    }
}

#[test]
fn nothing_goes_direct_when_a_proxy_is_set() {
    let hub = Hub::serving(gpt2());
    let proxy = Hub::serving(gpt2());
    fails(hub.generate(MODEL).env("http_proxy", "gopher://127.0.0.1"), &["http_proxy", "not the URL"]);
    fails(hub.generate(MODEL).env("ALL_PROXY", mute().replace("http", "socks5h")), &["cannot reach", "ALL_PROXY"]);
    succeeds(hub.generate(MODEL).env("HTTP_PROXY", &proxy.endpoint).env("ALL_PROXY", "not a URL"));
    assert!(hub.requests().is_empty() && proxy.requests().iter().all(|request| request.is_proxied));
    succeeds(hub.generate("tiny/near").env("HTTP_PROXY", "not a URL").env("NO_PROXY", "localhost, 127.0.0.1"));
}

#[cfg(unix)]
#[test]
fn the_cache_is_where_the_variables_say() {
    let hub = Hub::serving(gpt2());
    for (variable, value, root) in [
        ("HF_HOME", "~/a", "a/hub"),
        ("HF_HUB_CACHE", "${HOME}/b", "b"),
        ("HUGGINGFACE_HUB_CACHE", "~/c", "c"),
        ("XDG_CACHE_HOME", "~/d", "d/huggingface/hub"),
    ] {
        let home = hub.home.path();
        succeeds(hub.generate(MODEL).current_dir(home).env("HOME", home).env_remove("HF_HOME").env(variable, value));
        assert!(home.join(root).join("models--tiny--model/refs/main").is_file(), "{variable}");
    }
}

#[cfg(unix)]
#[test]
fn a_blob_may_be_a_link_into_a_shared_store() {
    let hub = Hub::serving(gpt2());
    let blob = hub.cache().join("blobs").join(sha256(&hub.weights()));
    let shared = hub.home.path().join("hub/blobs/shared");
    for file in [&blob, &shared] {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
    }
    fs::write(&shared, hub.weights()).unwrap();
    std::os::unix::fs::symlink("../../blobs/shared", &blob).unwrap();
    succeeds(&mut hub.generate(MODEL));
    assert_eq!(starts(&hub), []);
    fs::remove_file(shared).unwrap();
    succeeds(&mut hub.generate(MODEL));
    assert!(hub.has_delivered_the_weights());
}

#[test]
fn a_lone_onnx_graph_arrives_with_its_external_data() {
    let scale = tensor("f32[2]", "[10, 1]");
    let location = Message::default().bytes(1, "location").bytes(2, "model.onnx_data");
    let graph = onnx_only::graph(onnx_only::INPUTS, "last_hidden_state = Mul states scale", "last_hidden_state");
    let graph = graph.initializer(tensor_header("scale", &scale).int(14, 1).bytes(13, location));
    let tiny = onnx_only::repository("model.onnx", &graph);
    tiny.folder.with("model.onnx_data", scale.as_bytes());
    let hub = Hub::serving(tiny);
    for is_offline in ["0", "1"] {
        let mut embed = marline(&["embed", MODEL, "a"]);
        embed.env("HF_ENDPOINT", &hub.endpoint).env("HF_HOME", hub.home.path()).env("HF_HUB_OFFLINE", is_offline);
        let Output { stdout, stderr, .. } = embed.output().unwrap();
        assert_eq!([stdout, stderr].map(|text| String::from_utf8(text).unwrap()), ["30 0\n", ""]);
    }
}
