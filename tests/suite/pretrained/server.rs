//! `marline serve` on the loopback address, through plain HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::control::PLAIN;
use super::encoder_decoders::tiny;
use super::fixture::Tiny;
use super::speech::{sound, wav};
use crate::scratch::{assert_mentions, marline};

struct Server {
    process: Child,
    log: BufReader<ChildStderr>,
    address: String,
    models: [Tiny; 4],
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Server {
    fn start(flags: &[&str]) -> Server {
        let models = [Tiny::new("llama3"), Tiny::new("bert"), Tiny::new("cross-encoder"), tiny("whisper")];
        models[0].write("chat_template.jinja", PLAIN);
        models[0].set(json!({"max_position_embeddings": 1_000_000}));
        let names = models.each_ref().map(Tiny::name);
        let mut process =
            marline(&[&["serve", "--port", "0"], &names[..], flags].concat()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap());
        let address =
            log.by_ref().lines().find_map(|line| Some(line.unwrap().strip_prefix("listening on http://")?.to_owned()));
        Server { process, log, address: address.unwrap_or_default(), models }
    }

    fn send(&self, start: &str, headers: &str, body: impl AsRef<[u8]>) -> TcpStream {
        let body = body.as_ref();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let length = if headers.contains("Content-Length") {
            String::new()
        } else {
            format!("Content-Length: {}\r\n", body.len())
        };
        write!(stream, "{start} HTTP/1.0\r\n{length}{headers}\r\n").unwrap();
        stream.write_all(body).unwrap();
        stream
    }

    fn get(&self, path: &str, headers: &str) -> (u16, String) {
        whole(self.send(&format!("GET {path}"), headers, ""))
    }

    fn open(&self, route: &str, model: usize, mut body: Value) -> TcpStream {
        body["model"] = self.models[model].name().into();
        self.send(&format!("POST /v1/{route}"), "", body.to_string())
    }

    fn post(&self, route: &str, model: usize, body: Value) -> (u16, Value) {
        let (status, reply) = whole(self.open(route, model, body));
        (status, serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap())
    }

    /// The status and the body of the reply to a form with a recording.
    fn upload(&self, route: &str, fields: &[(&str, &str)], file: &[u8]) -> (u16, String) {
        let part = |name: &str| format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
        let all = [&[("model", self.models[3].name())], fields].concat();
        let start: String = all.iter().map(|(name, value)| part(name) + value + "\r\n").chain([part("file")]).collect();
        let form = [start.as_bytes(), file, b"\r\n--edge--\r\n"].concat();
        let kind = "Content-Type: multipart/form-data; boundary=edge\r\n";
        let (status, reply) = whole(self.send(&format!("POST /v1/audio/{route}"), kind, form));
        (status, reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn await_metric(&self, name: &str, value: usize) {
        let line = format!("marline_{name}{{model=\"{}\"}} {value}\n", self.models[0].name());
        let is_there = (0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            self.get("/metrics", "").1.contains(&line)
        });
        assert!(is_there, "{line}");
    }
}

fn whole(mut stream: TcpStream) -> (u16, String) {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply)
}

fn chunks(stream: TcpStream) -> Vec<Value> {
    let (_, reply) = whole(stream);
    let data = reply.strip_suffix("data: [DONE]\n\n").unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|chunk| serde_json::from_str(chunk).unwrap()).collect()
}

fn hello(more: Value) -> Value {
    let mut body = json!({"messages": [{"role": "user", "content": "A secret"}], "max_tokens": 12, "ignore_eos": true});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

#[test]
fn each_route_gives_what_its_command_gives() {
    let server = Server::start(&[]);
    let wanted = server.models[0].folder.json("generate . --prompt rope --max-tokens 16 --logprobs 1");
    let (_, reply) = server.post("completions", 0, json!({"prompt": ["rope", "knot"], "logprobs": 1}));
    assert_eq!((&reply["choices"][0]["text"], &reply["choices"][1]["index"]), (&wanted["text"], &json!(1)));
    assert_eq!(reply["choices"][0]["logprobs"]["token_logprobs"][3], wanted["logprobs"][3]["logprob"]);

    let (_, reply) = server.post("chat/completions", 0, hello(json!({})));
    let streamed = chunks(server.open(
        "chat/completions",
        0,
        hello(json!({"stream": true, "stream_options": {"include_usage": true}})),
    ));
    let text: String = streamed.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect();
    assert_eq!(reply["choices"][0]["message"]["content"], text);
    let usage = &streamed.last().unwrap()["usage"];
    assert_eq!((&usage["total_tokens"], &usage["prompt_tokens_details"]["cached_tokens"]), (&json!(29), &json!(16)));

    let tools = json!([{"type": "function", "function": {"name": "quit"}}]);
    let asked = json!({"stream": true, "tools": tools, "tool_choice": "required", "parallel_tool_calls": false, "max_tokens": 99});
    let [.., call, last] = &chunks(server.open("chat/completions", 0, hello(asked)))[..] else { panic!() };
    let call = &call["choices"][0]["delta"]["tool_calls"][0];
    assert_eq!((&call["index"], &call["function"]), (&json!(0), &json!({"name": "quit", "arguments": "{}"})));
    assert_eq!(last["choices"][0]["finish_reason"], "tool_calls");

    let texts: Vec<String> = (0..70).map(|index| "a b ".repeat(index % 5)).chain(["c".into()]).collect();
    let (_, reply) = server.post("embeddings", 1, json!({"input": texts}));
    assert_eq!(reply["data"][70]["embedding"], server.models[1].folder.json("embed . c")["embeddings"][0]);
    let (_, reply) = server.post("rerank", 2, json!({"query": "a", "documents": ["b", {"text": "c"}], "top_k": 1}));
    let scores = server.models[2].folder.json("rerank . --query a b c")["scores"].take();
    assert_eq!(reply["data"][0]["index"], usize::from(scores[1].as_f64() > scores[0].as_f64()));
    assert_eq!(reply["results"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let server = Server::start(&[]);
    let schema = json!({"type": "json_schema", "json_schema": {"schema": {"type": "nothing"}}});
    for (route, model, body, word) in [
        ("chat/completions", 0, hello(json!({"temperature": -1})), "temperature"),
        ("chat/completions", 0, hello(json!({"max_tokens": "many"})), "max_tokens"),
        ("chat/completions", 0, hello(json!({"n": 17})), "limit is 16"),
        ("chat/completions", 0, hello(json!({"logit_bias": {"999": 1}})), "999"),
        ("chat/completions", 0, hello(json!({"response_format": schema})), "nothing"),
        ("chat/completions", 0, json!({"messages": [{"role": "user", "text": "Hi"}]}), "no `content`"),
        ("chat/completions", 0, json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}), "images"),
        ("chat/completions", 1, hello(json!({})), "/v1/embeddings"),
        ("completions", 0, json!({"prompt": [1, 300]}), "300"),
        ("embeddings", 1, json!({"input": [[1, 2]]}), "check_embedding_ctx_length"),
        ("embeddings", 1, json!({"input": vec![""; 2049]}), "2048"),
        ("rerank", 2, json!({"query": "a", "documents": [7]}), "documents"),
    ] {
        let (status, reply) = server.post(route, model, body);
        assert_mentions(&reply["error"]["message"], &[word]);
        assert_eq!(status, 400, "{reply}");
    }
    assert_eq!(whole(server.send("POST /v1/embeddings", "Content-Length: 9000000\r\n", "")).0, 413);
    let unserved = Tiny::new("bert");
    let named = json!({"model": unserved.name(), "input": "a"}).to_string();
    assert_eq!(whole(server.send("POST /v1/embeddings", "", &named)).0, 404);
    assert_eq!([server.get("/embeddings", "").0, server.get("/v1/embeddings", "").0], [404, 405]);
}

#[test]
fn only_the_key_and_the_listed_origins_get_in() {
    let server = Server::start(&["--api-key", "sesame", "--allow-origin", "https://example.org"]);
    let key = "Authorization: Bearer sesame\r\n";
    for (path, headers, status) in [
        ("/health", String::new(), 200),
        ("/metrics", String::new(), 401),
        ("/v1/models", "Authorization: Bearer sesamf\r\n".into(), 401),
        ("/v1/models", key.into(), 200),
        ("/v1/models", format!("{key}Origin: https://example.org.example\r\n"), 403),
        ("/v1/models", format!("{key}Origin: https://example.org\r\n"), 200),
    ] {
        assert_eq!(server.get(path, &headers).0, status, "{path} {headers}");
    }
    let (status, reply) = whole(server.send("OPTIONS /v1/embeddings", "Origin: https://example.org\r\n", ""));
    assert!(status == 204 && reply.contains("access-control-allow-origin: https://example.org"), "{reply}");
}

#[test]
fn a_full_queue_refuses_and_a_client_that_leaves_frees_its_place() {
    let server = Server::start(&["--max-requests", "2"]);
    let _stalled = server.send("POST /v1/completions", "Content-Length: 99\r\n", "{");
    let endless = [true, false]
        .map(|stream| server.open("chat/completions", 0, hello(json!({"max_tokens": null, "stream": stream}))));
    server.await_metric("texts_running", 2);
    assert_eq!(server.post("chat/completions", 0, hello(json!({}))).0, 429);
    assert_eq!(server.post("embeddings", 1, json!({"input": "a"})).0, 200);
    drop(endless);
    server.await_metric("requests_in_progress", 0);
    assert_eq!(server.post("chat/completions", 0, hello(json!({}))).0, 200);
}

#[test]
#[cfg(unix)]
fn a_signal_lets_running_requests_finish_and_the_log_holds_no_prompt() {
    let mut server = Server::start(&[]);
    let mut running = server.open("chat/completions", 0, hello(json!({"max_tokens": 3000, "stream": true})));
    running.read_exact(&mut [0]).unwrap();
    assert!(std::process::Command::new("kill").arg(server.process.id().to_string()).status().unwrap().success());
    let [mut reply, mut log] = [String::new(), String::new()];
    running.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(r#""finish_reason":"length""#) && server.process.wait().unwrap().success());
    server.log.read_to_string(&mut log).unwrap();
    assert!(log.contains("/v1/chat/completions 200") && !log.contains("secret"), "{log}");
}

#[test]
fn a_recording_is_transcribed_as_the_command_does_it() {
    let (server, file) = (Server::start(&[]), wav(&sound(2), 16_000));
    let folder = &server.models[3].folder;
    folder.with("a.wav", &file);
    let reply = |route, format| server.upload(route, &[("response_format", format), ("language", "fr")], &file).1;
    let command = |flags: &str| folder.stdout(&format!("transcribe . a.wav --language fr {flags}"));
    assert_eq!(reply("transcriptions", "srt"), command("--output-format srt"));
    assert_eq!(reply("translations", "vtt"), command("--output-format vtt --translate"));
    let [plain, verbose] =
        ["json", "verbose_json"].map(|format| reply("transcriptions", format).parse::<Value>().unwrap());
    assert_eq!(reply("transcriptions", "text"), format!("{}\n", plain["text"].as_str().unwrap()));
    assert_eq!(
        [&verbose["text"], &verbose["language"], &verbose["duration"]],
        [&plain["text"], &json!("french"), &json!(2.0)]
    );
    assert!(verbose["segments"][0]["avg_logprob"].as_f64().unwrap() < 0.0);

    for (field, file, word) in [
        (("language", "Klingon"), &file[..], "Klingon"),
        (("temperature", "warm"), &file, "temperature"),
        (("response_format", "mp3"), &file, "verbose_json"),
        (("timestamp_granularities[]", "word"), &file, "segments only"),
        (("model", server.models[0].name()), &file, "cannot transcribe"),
        (("prompt", ""), b"no sound", "WAV"),
    ] {
        let (status, reply) = server.upload("transcriptions", &[field], file);
        assert!(status == 400 && reply.contains(word), "{status} {reply}");
    }
    assert_eq!(server.post("audio/transcriptions", 3, json!({})).0, 400);
    let too_large = "Content-Type: multipart/form-data; boundary=edge\r\nContent-Length: 70000000\r\n";
    assert_eq!(whole(server.send("POST /v1/audio/transcriptions", too_large, "")).0, 413);
}
