//! The commands on published models, run as a user runs them.

use std::fs::File;

use marline::{Diagram, Weights};
use serde_json::{Value, json};

use super::decoders::TEMPLATE;
use super::fixture::{Tiny, assert_close};
use super::tasks::FAMILIES;
use crate::scratch::{assert_mentions, marline};

/// The exit status, standard output and standard error.
fn call(tiny: &Tiny, arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, String, String) {
    let path = tiny.folder.with("input", input);
    let done = marline(arguments).current_dir(tiny.path()).stdin(File::open(path).unwrap()).output().unwrap();
    (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
}

#[track_caller]
fn ask(tiny: &Tiny, arguments: &[&str], input: &str) -> Value {
    let (status, out, errors) = call(tiny, &[arguments, &["--json"]].concat(), input);
    assert_eq!(status, 0, "{errors}");
    serde_json::from_str(&out).unwrap()
}

fn numbers(value: &Value) -> Vec<f32> {
    value
        .as_array()
        .map_or_else(|| vec![value.as_f64().unwrap() as f32], |items| items.iter().flat_map(numbers).collect())
}

#[test]
fn generate_streams_what_its_json_says() {
    let tiny = Tiny::new("gpt2");
    let prompt: String = tiny.answer("text");
    let command = ["generate", tiny.name(), "--prompt", &prompt, "--max-tokens", "12"];
    let reply = ask(&tiny, &command, "");
    assert_eq!((&reply["tokens"], &reply["finish"]), (&tiny.answer("greedy"), &json!("length")));
    assert_eq!(call(&tiny, &command, "").1, format!("{}\n", reply["text"].as_str().unwrap()));

    assert_mentions(call(&tiny, &["generate", ".", "--prompt", "a", "--ignore-eos"], "").2, &["context of 48"]);
    assert_eq!(call(&tiny, &["generate", ".", "--prompt", &"a".repeat(48)], "").0, 1);
    assert_eq!(call(&tiny, &["generate", ".", "--prompt", "a", "--top-p", "2"], "").0, 2);
}

#[test]
fn generate_reads_a_prompt_a_conversation_or_a_batch() {
    let tiny = Tiny::new("llama3");
    tiny.write("chat_template.jinja", TEMPLATE);
    let tokens = |flags: &[&str], input| {
        ask(&tiny, &[&["generate", ".", "--max-tokens", "6"], flags].concat(), input)["tokens"].take()
    };
    let (text, chat) = (tokens(&["--prompt", "a\nb"], ""), tokens(&["--chat", "--prompt", "Hi"], ""));
    assert_eq!(tokens(&["--file", "-"], "\u{feff}a\r\nb\r\n"), text);
    assert_eq!(
        tokens(&["--messages", "input"], r#"[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]"#),
        chat
    );
    assert_eq!(tokens(&["--prompt", "a", "--regex", "[ab]!", "--logit-bias", "64=-inf"], ""), json!([65, 0]));

    let lines =
        "\"a\\nb\"\r\n\n{\"id\": 7, \"promt\": \"a\"}\n{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}";
    let (status, out, errors) = call(&tiny, &["generate", ".", "--max-tokens", "6", "--batch-file", "-"], lines);
    let replies: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&replies[0]["tokens"], &replies[1]["id"], &replies[2]["tokens"], status), (&text, &json!(7), &chat, 1));
    assert_mentions(format!("{} {errors}", replies[1]["error"]), &["`prompt`", "1 of 3"]);
}

#[test]
fn chat_remembers_until_cleared_or_full() {
    let tiny = Tiny::new("llama3");
    tiny.write("tokenizer_config.json", json!({"bos_token": "<s>", "chat_template": TEMPLATE}));
    let chat = |input: &str| call(&tiny, &["chat", ".", "--max-tokens", "8"], input);
    let first = call(&tiny, &["generate", ".", "--chat", "--prompt", "Hi", "--max-tokens", "8"], "").1;
    assert_eq!(chat("Hi\r\n\n/clear\nHi\n/exit\nHi\n").1, first.repeat(2));
    let twice = chat("Hi\nHi\n").1;
    assert!(twice.starts_with(&first) && twice != first.repeat(2));
    let (status, _, errors) = chat(&format!("{}\n", "word ".repeat(50)).repeat(4));
    assert_mentions(errors, &["forgotten"]);
    assert_eq!(status, 0);
}

#[test]
fn embed_reads_files_as_people_save_them() {
    let tiny = Tiny::new("bert");
    let want = ask(&tiny, &["embed", ".", "a b", "c"], "")["embeddings"].take();
    for input in [
        "a b\nc",
        "\u{feff}a b\r\nc\r\n\r\n",
        "{\"id\": 1, \"text\": \"a b\"}\n\n{\"text\": \"\\u0063\"}\n",
        "\u{feff}\n{ \"text\": \"a b\" }\r\n\"c\"",
        "{ \"x\": [NaN, -Infinity, 1e999, \"\\udc00\"], \"text\": \"a b\" }\n{\"text\": \"c\\ud83d\"}",
    ] {
        assert_eq!(ask(&tiny, &["embed", ".", "--file", "-"], input)["embeddings"], want, "{input:?}");
    }
    assert_eq!(ask(&tiny, &["embed", ".", "--file", "-", "--prefix", "a "], "b")["embeddings"][0], want[0]);
    assert_eq!(ask(&tiny, &["embed", ".", "--file", "-"], "a b\n\nc")["embeddings"][2], want[1]);
    assert_eq!(ask(&tiny, &["embed", ".", "--file", "-"], "")["embeddings"], json!([]));
    for (input, words) in [
        (&b"a\ncaf\xe9\n"[..], ["line 2", "UTF-8"]),
        (b"{\"text\": NaN}", ["line 1", "no string"]),
        (b"a\rb\r", ["line 1", "carriage return"]),
        (b"{\"text\": \"a\"}\n{\"body\": \"b\"}", ["line 2", "--field"]),
        (b"{\"text\": \"a\"}\n{\"text\"", ["line 2", "not JSON"]),
    ] {
        let (status, _, errors) = call(&tiny, &["embed", ".", "--file", "-", "--output", "out.npy"], input);
        assert_mentions(errors, &words);
        assert!(status == 1 && !tiny.path().join("out.npy").exists());
    }
}

#[test]
fn embed_keeps_the_order_across_windows_and_counts_what_it_cuts() {
    let tiny = Tiny::new("bert");
    let lines = format!("{}\n", tiny.answer::<Vec<String>>("texts").join("\n")).repeat(400);
    let (_, _, errors) = call(&tiny, &["embed", ".", "--file", "input", "--output", "out.npy"], &lines);
    assert_mentions(errors, &["400 of 1200", "16 tokens"]);
    let rows = Weights::open(tiny.path().join("out.npy")).unwrap().get("out").unwrap();
    assert_eq!(rows.shape(), [1200, 32]);
    assert_close(rows.as_slice().unwrap(), &tiny.answer::<Vec<f32>>("mean").repeat(400), 1e-4);
    assert!(
        numbers(&ask(&tiny, &["embed", ".", "--file", "-"], &lines)["embeddings"]) == rows.as_slice::<f32>().unwrap()
    );
}

#[test]
fn rerank_and_classify_give_the_models_answers() {
    let tiny = Tiny::new("cross-encoder");
    let texts: Vec<String> = tiny.answer("texts");
    let command = ["rerank", ".", "--query", &texts[0], &texts[0], &texts[1], &texts[2]];
    assert_close(&numbers(&ask(&tiny, &command, "")["scores"]), &tiny.answer::<Vec<f32>>("scores"), 1e-4);
    assert_eq!(ask(&tiny, &[&command[..4], &["--file", "-"]].concat(), &texts.join("\r\n")), ask(&tiny, &command, ""));
    assert!(call(&tiny, &command, "").1.lines().next().unwrap().ends_with(&texts[2]));
    let (_, reply, errors) = call(&tiny, &["rerank", ".", "--json", "--query", "a", "b", &"b ".repeat(99)], "");
    assert_mentions(errors, &["1 of 2", "truncated"]);
    assert_eq!(serde_json::from_str::<Value>(&reply).unwrap()["truncated"], 1);

    let tiny = Tiny::new("vit");
    tiny.set(json!({"id2label": {"4": "e", "3": "d", "2": "c", "1": "b", "0": "a"}}));
    super::vision::picture().save_with_format(tiny.path().join("IMG 1.JPG"), image::ImageFormat::Png).unwrap();
    let reply = ask(&tiny, &["classify", ".", "IMG 1.JPG", "--top", "2"], "");
    let [_, second] = &reply["predictions"][0].as_array().unwrap()[..] else { panic!("{reply}") };
    assert_eq!((&second["index"], &second["label"]), (&json!(3), &json!("d")));
    assert_close(&numbers(&second["score"]), &[tiny.answer::<Vec<f32>>("log_probabilities")[3].exp()], 1e-4);
}

/// Each input's scores, in the order of their labels.
fn scores(reply: &Value) -> Vec<f32> {
    let mut rows: Vec<Vec<Value>> = serde_json::from_value(reply["predictions"].clone()).unwrap();
    rows.iter_mut().for_each(|row| row.sort_by_key(|guess| guess["index"].as_u64()));
    rows.iter().flatten().flat_map(|guess| numbers(&guess["score"])).collect()
}

#[test]
fn classify_gives_a_text_the_models_labels_or_the_callers() {
    let tiny = Tiny::new("roberta");
    let texts: Vec<String> = tiny.answer("texts");
    let own = ask(&tiny, &["classify", ".", "--file", "-"], &texts.join("\r\n"));
    assert_close(&scores(&own), &tiny.answer::<Vec<f32>>("own"), 1e-4);
    assert_eq!(ask(&tiny, &["classify", ".", &texts[0], &texts[1], &texts[2]], ""), own);
    assert_eq!(call(&tiny, &["classify", ".", "d", "--top", "1"], "").1, "d\n  54.01%  neutral\n");
    assert_eq!(ask(&tiny, &["classify", ".", &"a ".repeat(200), "b"], "")["truncated"], 1);

    let among = |flags: &[&str]| scores(&ask(&tiny, &[&["classify", ".", &texts[0], "--labels"], flags].concat(), ""));
    assert_close(&among(&["ab, c d,,xyz"]), &tiny.answer::<Vec<f32>>("chosen"), 1e-5);
    assert_close(&among(&["ab,c d,xyz", "--multi-label"]), &tiny.answer::<Vec<f32>>("alone"), 1e-5);
    assert_eq!(among(&["is ab.", "--template", "This example {}"]), among(&["ab"]));
    assert_eq!(among(&["a,b,c,d,e,f,g"]).len(), 7);
    tiny.folder.assert_fails("classify . a --labels ,", 2, &["no label"]);
    tiny.folder.assert_fails("classify . a --labels a --template b", 2, &["{}"]);
    tiny.folder.assert_fails("tag . a", 1, &["cannot tag", "classify texts"]);
}

#[test]
fn tag_counts_in_characters() {
    let tiny = Tiny::new("distilbert-tagger");
    let text: String = tiny.answer("text");
    let reply = ask(&tiny, &["tag", ".", "--file", "-"], &format!("\n{text}"));
    let found = reply["entities"][1].as_array().unwrap();
    assert_eq!(
        found.iter().map(|one| json!([one["label"], one["start"], one["end"]])).collect::<Value>(),
        tiny.answer::<Value>("entities")
    );
    assert_eq!((&reply["entities"][0], &found[0]["text"]), (&json!([]), &json!("Ábc")));
    assert_mentions(call(&tiny, &["tag", ".", &text], "").1, &["%  X  Ábc\n"]);
    assert_eq!(ask(&tiny, &["tag", ".", "--file", "-"], ""), json!({"entities": []}));
}

#[test]
fn clip_embeds_texts_then_images_and_classifies_by_the_callers_labels() {
    let tiny = Tiny::new("clip");
    super::vision::picture().save(tiny.folder.path("a.png")).unwrap();
    let wanted = [&tiny.answer::<Vec<f32>>("text_embeds")[12..24], &tiny.answer::<Vec<f32>>("image_embeds")].concat();
    assert_close(&numbers(&tiny.folder.json("embed . --image a.png d")["embeddings"]), &wanted, 1e-4);
    let counts = tiny.folder.json("embed . d --image a.png -o out.npy");
    assert_eq!(counts, json!({"texts": 1, "images": 1, "dimensions": 12, "truncated": 0}));
    assert_close(
        Weights::open(tiny.folder.path("out.npy")).unwrap().get("out").unwrap().as_slice().unwrap(),
        &wanted,
        1e-4,
    );
    assert_mentions(call(&tiny, &["embed", ".", "--image", "a.png", "a.png"], "").2, &["embedded as a text"]);

    let reply = ask(&tiny, &["classify", ".", "a.png", "--labels", "ab,c d,xyz"], "");
    assert_close(&scores(&reply), &tiny.answer::<Vec<f32>>("chosen"), 1e-5);
    tiny.folder.assert_fails("classify . a.png", 2, &["--labels"]);
    let (status, out, _) = call(&tiny, &["classify", ".", "a.png", "absent.png", "--labels", "a", "--json"], "");
    assert_eq!((status, out.as_str()), (1, ""));
}

#[test]
fn an_exported_graph_finds_its_checkpoint_and_calls_one_definition() {
    let tiny = Tiny::new("mistral");
    std::fs::create_dir(tiny.path().join("graphs")).unwrap();
    tiny.folder.stdout("export . -o graphs/whole.json");
    let file: Value = serde_json::from_reader(File::open(tiny.path().join("graphs/whole.json")).unwrap()).unwrap();
    let layers = file["definitions"].as_object().unwrap().keys().filter(|name| *name != "rotary_tables");
    assert_eq!((&file["weights"], layers.count()), (&json!(".."), 1));
    let input = format!("input_ids=[{}]", tiny.answer::<Value>("prompt"));
    let logits = numbers(&ask(&tiny, &["run", "graphs/whole.json", "--input", &input], "")["logits"]["data"]);
    assert_close(&logits.into_iter().step_by(199).collect::<Vec<_>>(), &tiny.answer::<Vec<f32>>("logits"), 1e-4);

    tiny.folder.assert_fails("export . -o config.json", 2, &["would replace a file of the model"]);
    tiny.folder.stdout("export . -o step.json");
    tiny.folder.stdout("export . --cache -o step.json");
    let outputs = Diagram::load(tiny.path().join("step.json")).unwrap().outputs();
    assert_eq!(outputs[0].ty(), &"f32[batch, 1, 259]".parse().unwrap());
    assert_eq!(
        (outputs[4].name(), outputs[4].ty()),
        ("present.1.value", &"f32[batch, 2, past + length, 8]".parse().unwrap())
    );
}

#[test]
fn json_files_with_a_byte_order_mark_and_windows_line_ends_give_the_same() {
    let tiny = Tiny::new("bert");
    tiny.write("1_Pooling/config.json", json!({"pooling_mode_cls_token": true}));
    tiny.shard();
    let want = tiny.folder.json("embed . a");
    for name in ["config.json", "tokenizer.json", "1_Pooling/config.json", "model.safetensors.index.json"] {
        let json: Value = serde_json::from_reader(File::open(tiny.folder.path(name)).unwrap()).unwrap();
        tiny.write(name, format!("\u{feff}{json:#}\n").replace('\n', "\r\n"));
    }
    assert_eq!(tiny.folder.json("embed . a"), want);
}

#[test]
fn every_architecture_survives_its_graph_file() {
    let names =
        ["bert", "cross-encoder", "gpt2", "qwen2", "llama3", "resnet", "vit", "dinov2", "convnext", "clip", "siglip"];
    for tiny in names.into_iter().chain(FAMILIES).map(Tiny::new) {
        let (diagram, _) = marline::pretrained::Model::new(tiny.path()).diagram().unwrap();
        assert!(Diagram::from_json(&diagram.to_json().unwrap()).unwrap().equivalent(&diagram));
    }
}

#[test]
fn a_quantized_export_has_its_own_weights_and_gives_what_embed_gives() {
    let tiny = Tiny::new("bert");
    let exact = numbers(&ask(&tiny, &["embed", ".", "a"], "")["embeddings"]);
    let quantized = numbers(&ask(&tiny, &["embed", ".", "a", "--quantize", "q8"], "")["embeddings"]);
    assert_ne!(exact, quantized);
    assert_close(&quantized, &exact, 0.05);
    tiny.folder.stdout("export . --quantize q8 -o model.json");
    std::fs::remove_file(tiny.path().join("model.safetensors")).unwrap();
    let inputs = json!({"input_ids": [[2, 4, 3]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]});
    tiny.write("inputs.json", inputs);
    let outputs = ask(&tiny, &["run", "model.json", "--inputs", "inputs.json"], "");
    assert_close(&numbers(&outputs["sentence_embedding"]["data"]), &quantized, 1e-5);
}
