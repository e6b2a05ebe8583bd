//! The keys of the JSON that is new. A later release may print more.

use marline::{Builder, Tensor, Weights};
use serde_json::{Value, json};

use crate::pretrained::fixture::Tiny;
use crate::scratch::{Folder, assert_mentions};

const REPORT: &str = "epoch step steps loss learning_rate seconds validation";
const COMPLETION: &str = "text content reasoning tool_calls tokens prompt_tokens finish prefill_tokens_per_s
    decode_tokens_per_s cached_tokens guessed_tokens";

#[track_caller]
fn assert_keys(object: &Value, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(object.get(key).is_some(), "`{key}` is lost from {object}");
    }
}

/// What a command prints, if it ends with this status.
#[track_caller]
fn lines(folder: &Folder, command: &str, status: i32) -> Vec<Value> {
    let output = folder.command(command).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn check_and_verify() {
    let folder = Folder::new();
    let g = Builder::new();
    g.finish([("y", g.input("x", "f32[n]").softmax(0))]).unwrap().save(folder.path("g.json")).unwrap();
    assert_keys(&folder.json("check g.json"), "computed_symbols");
    let verify = "verify g.json --random --dim n=1000";
    assert_eq!(folder.json(verify)["agree"], true);
    let [parting] = &lines(&folder, &format!("{verify} --tolerance 0 --json"), 1)[..] else { panic!() };
    assert_eq!([&parting["agree"], &parting["wire"]], [&json!(false), &json!("y")]);
}

#[test]
fn train() {
    let folder = Folder::new();
    let g = Builder::new();
    let miss = g.input("x", "f32[n]") - g.param("centre", ());
    g.finish([("loss", (miss * miss).mean(..))]).unwrap().save(folder.path("g.json")).unwrap();
    Weights::from_iter([("x", Tensor::vector(vec![1f32, 2.0, 3.0]))]).save(folder.path("x.npz")).unwrap();
    let train = "train g.json --loss loss --data x.npz -o w.npz --batch-size 1 --epochs 2 --json";
    for (flags, steps) in [("", &[3, 6][..]), (" --report-every 2", &[2, 3, 4, 6])] {
        let reports = lines(&folder, &format!("{train}{flags}"), 0);
        reports.iter().for_each(|report| assert_keys(report, REPORT));
        assert_eq!(Vec::from_iter(reports.iter().map(|report| &report["step"])), steps);
    }
}

#[test]
fn finetune() {
    let tiny = Tiny::new("llama");
    tiny.write("data.jsonl", json!({"text": "ab"}));
    let reports = lines(&tiny.folder, "finetune . --data data.jsonl --validation-data data.jsonl --steps 1 --json", 0);
    assert_eq!(reports.len(), 2);
    for report in &reports {
        assert_keys(report, REPORT);
        assert_keys(report, "tokens");
        assert_keys(&report["validation"], "loss accuracy");
    }
    assert_eq!(reports[1]["learning_rate"], 2e-4);
}

#[test]
fn generate() {
    let tiny = Tiny::new("llama");
    let completion = tiny.folder.json("generate . --prompt a --max-tokens 1 --logprobs 1");
    assert_keys(&completion, COMPLETION);
    assert_keys(&completion["logprobs"][0], "token logprob top");
    assert_keys(&completion["logprobs"][0]["top"][0], "token logprob");

    tiny.write("batch.jsonl", format!("{}\n{}", json!({"id": 7, "prompt": "a"}), json!({"prompt": "a", "colour": 1})));
    let answers = lines(&tiny.folder, "generate . --batch-file batch.jsonl --max-tokens 1", 1);
    assert_keys(&answers[0], COMPLETION);
    assert_eq!(answers[0]["id"], 7);
    assert_mentions(&answers[1]["error"], &["`colour`"]);
}

#[test]
fn a_call_of_a_tool() {
    let tiny = Tiny::new("llama");
    tiny.write("chat_template.jinja", "{% for message in messages %}{{ message.content }}{% endfor %}");
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let choice = json!({"type": "function", "function": {"name": "f"}});
    tiny.write(
        "chat.json",
        json!({"messages": [{"role": "user", "content": "a"}], "tools": tools, "tool_choice": choice}),
    );
    let call = &tiny.folder.json("generate . --messages chat.json")["tool_calls"][0];
    assert_keys(call, "id type function");
    assert_keys(&call["function"], "name arguments");
}
