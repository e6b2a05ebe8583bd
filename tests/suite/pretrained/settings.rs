//! Settings that change a model's results, against what `settings.py` recorded from the Python libraries.

use std::collections::BTreeMap;

use marline::pretrained::{Embedder, Generator, Message, Reranker, Sampling};
use marline::{Native, Ndarray};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::fixture::{Tiny, assert_close};

#[derive(Deserialize)]
struct Case<T> {
    model: String,
    files: Map<String, Value>,
    #[serde(default)]
    text: String,
    #[serde(default)]
    texts: Vec<String>,
    answer: T,
}

fn cases<T: DeserializeOwned>(group: &str) -> impl Iterator<Item = (Tiny, Case<T>)> {
    let groups: Value = serde_json::from_str(include_str!("settings.json")).unwrap();
    Vec::<Case<T>>::deserialize(&groups[group]).unwrap().into_iter().map(|case| {
        println!("{}", json!(case.files));
        let tiny = Tiny::new(&case.model);
        for (name, contents) in &case.files {
            match contents {
                Value::Null => std::fs::remove_file(tiny.folder.path(name)).unwrap(),
                Value::String(text) => tiny.write(name, text),
                shapes if name.ends_with(".safetensors") => tiny.write_tensors(name, shapes),
                json => tiny.write(name, json),
            }
        }
        (tiny, case)
    })
}

fn generator(tiny: &Tiny) -> Generator<Native> {
    let generator = Generator::load(Native::new(), tiny.path()).unwrap();
    assert_eq!(generator.warnings(), [""; 0]);
    generator
}

#[test]
fn greedy_text_follows_the_models_settings_and_its_stored_head() {
    for (tiny, case) in cases::<Vec<u32>>("greedy") {
        assert_eq!(generator(&tiny).generate(&case.text, &Sampling::new().max_tokens(12)).unwrap().tokens, case.answer);
    }
}

#[test]
fn draws_follow_the_models_cuts() {
    const DRAWS: u64 = 1000;
    for (tiny, case) in cases::<BTreeMap<String, f64>>("sampling") {
        let generator = generator(&tiny);
        let mut shares = BTreeMap::<String, f64>::new();
        for seed in 0..DRAWS {
            let sampling = Sampling::new().max_tokens(1).ignore_eos(true).seed(seed);
            let token = generator.generate(&case.text, &sampling).unwrap().tokens[0];
            *shares.entry(token.to_string()).or_default() += 1.0 / DRAWS as f64;
        }
        assert!(shares.keys().eq(case.answer.keys()), "{shares:?}\nis not\n{:?}", case.answer);
        for (got, want) in shares.values().zip(case.answer.values()) {
            assert!((got - want).abs() < 4.0 * (want / DRAWS as f64).sqrt(), "{got} for {want}");
        }
    }
}

#[test]
fn prompts_follow_the_tokenizers_settings_and_template() {
    for (tiny, case) in cases::<Vec<u32>>("prompts") {
        let tokens = match case.files["tokenizer_config.json"].get("chat_template") {
            Some(_) => generator(&tiny).encode(&[Message::user(&case.text)]),
            None => generator(&tiny).encode(&case.text),
        };
        assert_eq!(tokens.unwrap(), case.answer);
    }
}

#[test]
fn embeddings_follow_the_models_limits_and_modules() {
    for (tiny, case) in cases::<Vec<f32>>("sentences") {
        let embedder = Embedder::load(Native::new(), tiny.path()).unwrap();
        assert_eq!(embedder.warnings(), [""; 0]);
        assert_close(embedder.embed(&case.texts).unwrap().tensor().as_slice().unwrap(), &case.answer, 1e-4);
    }
}

#[test]
fn an_exported_sentence_model_brings_the_weights_of_its_dense_modules() {
    let has_dense = |(_, case): &(Tiny, Case<Vec<f32>>)| case.files.contains_key("2_Dense/config.json");
    let (tiny, case) = cases("sentences").find(has_dense).unwrap();
    tiny.folder.stdout("export . -o graph.json");
    let inputs = json!({"input_ids": [[2, 7, 3]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]});
    tiny.write("inputs.json", inputs);
    let outputs = tiny.folder.json("run graph.json --inputs inputs.json");
    let embedding = Vec::<f32>::deserialize(&outputs["sentence_embedding"]["data"]).unwrap();
    assert_close(&embedding, &case.answer[4..8], 1e-4);
}

#[test]
fn scores_follow_the_models_limit_and_prompt() {
    for (tiny, case) in cases::<Vec<f32>>("cross-encoders") {
        let reranker = Reranker::load(Ndarray::new(), tiny.path()).unwrap();
        assert_eq!(reranker.warnings(), [""; 0]);
        assert_close(reranker.score(&case.texts[0], &case.texts).unwrap().as_slice(), &case.answer, 1e-4);
    }
}

#[test]
fn a_message_that_spells_a_special_token_gains_no_space() {
    let tiny = Tiny::new("llama");
    let vocabulary = json!({"<unk>": 0, "<s>": 1, "▁": 2, "<": 3, "s": 4, ">": 5, "<s": 6, "§": 7});
    let model = json!({"type": "BPE", "vocab": vocabulary, "merges": ["< s"], "byte_fallback": true});
    tiny.write("tokenizer.json", json!({"model": model}));
    let template = "<s>{{ messages[0].content }}§";
    let config =
        json!({"tokenizer_class": "LlamaTokenizer", "legacy": true, "eos_token": "§", "chat_template": template});
    tiny.write("tokenizer_config.json", config);
    assert_eq!(generator(&tiny).encode(&[Message::user("s<s>§s")]).unwrap(), [1, 2, 4, 6, 5, 7, 4, 7]);
}

#[test]
fn a_reply_alone_ends_at_the_tokenizers_end_token() {
    let tiny = Tiny::new("llama");
    tiny.write("tokenizer_config.json", json!({"eos_token": "<turn>", "chat_template": "a"}));
    tiny.write("generation_config.json", json!({"eos_token_id": -1, "sequence_bias": [[[258], 99]], "top_p": -1}));
    let sampling = Sampling::new().max_tokens(2);
    assert_eq!(generator(&tiny).generate("a", &sampling).unwrap().tokens, [258, 258]);
    assert!(generator(&tiny).generate(&[Message::user("a")], &sampling).unwrap().tokens.is_empty());
}

#[test]
fn each_model_type_has_its_own_usual_context() {
    for (name, context) in [("llama", 2048), ("mistral", 131_072), ("qwen2", 32_768), ("qwen3", 32_768)] {
        let tiny = Tiny::new(name);
        tiny.set(json!({"max_position_embeddings": null}));
        assert_eq!(generator(&tiny).context_length(), context);
    }
}
