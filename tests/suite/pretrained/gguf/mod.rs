//! GGUF files give what the checkpoints that they were made from give.

pub mod writer;

use std::path::Path;

use marline::pretrained::{Embedder, Generator, Model, Reranker, Sampling, Tokenizer};
use marline::{Native, Ndarray, Quantization, Tensor, Weights};
use serde_json::json;

use self::writer::{File, Stored};
use super::fixture::{Tiny, assert_close};
use crate::scratch::{assert_mentions, assert_refused};

fn logits(model: impl Into<Model>) -> Vec<f32> {
    let (diagram, weights) = model.into().diagram().unwrap();
    let ids = [Tensor::new([1, 6], vec![5i64, 200, 17, 5, 99, 256]).unwrap()];
    let native = diagram.prepare(Native::new(), &weights).unwrap().run(&ids).unwrap()[0].to_vec().unwrap();
    assert_close(
        &native,
        &diagram.prepare(Ndarray::new(), &weights).unwrap().run(&ids).unwrap()[0].to_vec().unwrap(),
        0.02,
    );
    native
}

fn continuation(model: &Path) -> (Vec<u32>, Vec<u32>) {
    let generator = Generator::load(Native::new(), model).unwrap();
    assert_eq!(generator.warnings(), [""; 0]);
    let completion = generator.generate("Åland", &Sampling::new().max_tokens(8).temperature(0.0)).unwrap();
    (completion.prompt_tokens, completion.tokens)
}

#[test]
fn decoders_give_their_checkpoints_results_whole_split_or_in_blocks() {
    for name in ["gpt2", "llama", "qwen3"] {
        let tiny = Tiny::new(name);
        let (wanted, plain) = (logits(tiny.path()), File::of(&tiny, false));
        assert_close(&logits(plain.write_split(&tiny, "parts")), &wanted, 1e-5);
        assert_eq!(continuation(&plain.write(&tiny, "plain.gguf")), continuation(tiny.path()), "{name}");

        let blocks = File::of(&tiny, true).write(&tiny, "blocks.gguf");
        assert_close(&logits(&blocks), &wanted, 0.05);
        let (diagram, weights) = Model::new(&blocks).diagram().unwrap();
        let plan = diagram.prepare(Native::new(), &weights).unwrap().to_string();
        assert!(plan.contains("linear.q8_0") && !plan.contains("linear.f32"), "{plan}");
        tiny.folder.stdout("export blocks.gguf -o graph.json");
        assert_mentions(tiny.folder.stdout("verify graph.json --input input_ids=[[1,2,3]]"), &["logits"]);
    }
}

#[test]
fn it_is_a_source_of_weights_under_either_name() {
    let tiny = Tiny::new("llama");
    let (file, published) = (File::of(&tiny, true).write(&tiny, "a.gguf"), Weights::open(tiny.path()).unwrap());
    let weights = Weights::open(file).unwrap();
    assert_eq!(weights.names().len(), published.names().len());
    published.names().for_each(|name| assert!(weights.get(name).unwrap() == published.get(name).unwrap(), "{name}"));
    assert!(weights.get("token_embd.weight").unwrap() == published.get("model.embed_tokens.weight").unwrap());
}

#[test]
fn frequencies_are_divided_by_the_files_own() {
    let tiny = Tiny::new("llama-linear");
    let factor =
        tiny.answer::<serde_json::Value>("files")["config.json"]["rope_parameters"]["factor"].as_f64().unwrap();
    let mut file = File::of(&tiny, false);
    let bytes = (factor as f32).to_le_bytes().repeat(4);
    file.tensors.push(Stored { name: "rope_freqs.weight".into(), shape: vec![4], kind: 0, bytes });
    assert_close(&logits(file.write(&tiny, "a.gguf")), &logits(tiny.path()), 1e-5);
}

#[test]
fn encoders_embed_and_rerank() {
    let (tiny, texts) = (Tiny::new("bert"), ["a rope", "Hi there"]);
    let embed = |path: &Path| Embedder::load(Native::new(), path).unwrap().embed(texts).unwrap();
    let got = embed(&File::of(&tiny, false).write(&tiny, "a.gguf"));
    for (got, wanted) in got.rows().zip(embed(tiny.path()).rows()) {
        let length = wanted.iter().map(|x| x * x).sum::<f32>().sqrt();
        assert_close(got, &Vec::from_iter(wanted.iter().map(|x| x / length)), 1e-5);
    }
    let tiny = Tiny::new("cross-encoder");
    let score = |path: &Path| Reranker::load(Native::new(), path).unwrap().score("rope", texts).unwrap();
    let mut file = File::of(&tiny, false);
    assert_close(score(&file.write(&tiny, "a.gguf")).as_slice(), score(tiny.path()).as_slice(), 1e-5);
    file.tensors.retain(|tensor| tensor.name != "cls.weight");
    assert_refused(Reranker::load(Native::new(), file.write(&tiny, "a.gguf")), &["without its pooler"]);
}

#[test]
fn each_kind_of_tokenizer_is_rebuilt() {
    let tiny = Tiny::new("llama");
    let encode = |settings: &[(&str, serde_json::Value)], text: &str| {
        let mut file = File::of(&tiny, false);
        for (key, value) in settings.iter().chain(&[("eos_token_id", json!(1)), ("add_bos_token", json!(null))]) {
            file.set(json!({format!("tokenizer.ggml.{key}"): value}));
        }
        let tokenizer = Tokenizer::load(file.write(&tiny, "a.gguf")).unwrap();
        let ids = tokenizer.encode(text).unwrap();
        assert_eq!(tokenizer.decode(&ids).unwrap(), text.replace("</s>", ""));
        ids
    };
    let mut pieces = vec![
        ("model", json!("llama")),
        ("tokens", json!(["<s>", "</s>", "<unk>", "<0x21>", "▁", "a", "b", "▁a", "ab", "bb"])),
        ("token_type", json!([3, 3, 2, 6, 1, 1, 1, 1, 1, 1])),
        ("scores", json!([0.5, 0.5, 0.5, 0.5, -9.0, -9.0, -9.0, -3.0, -2.0, -1.0])),
        ("bos_token_id", json!(0)),
        ("unknown_token_id", json!(2)),
    ];
    assert_eq!(encode(&pieces, "abb ab!</s>"), [0, 7, 9, 4, 8, 3, 1]);
    pieces[0].1 = json!("t5");
    assert_eq!(encode(&pieces, "abb a"), [7, 9, 7]);

    let mut pairs = vec![
        ("pre", json!("gpt-2")),
        ("tokens", json!(["<s>", "</s>", "Ġ", "1", "11", "1111", "a", "Ġa"])),
        ("token_type", json!([3, 3, 1, 1, 1, 1, 1, 1])),
        ("merges", json!(["1 1", "11 11", "Ġ a"])),
        ("bos_token_id", json!(0)),
    ];
    for (rules, ids) in [
        ("gpt-2", &[5, 7][..]),
        ("qwen2", &[3, 3, 3, 3, 7]),
        ("smollm", &[3, 3, 3, 3, 7]),
        ("llama-bpe", &[0, 4, 3, 3, 7]),
    ] {
        pairs[0].1 = json!(rules);
        assert_eq!(encode(&pairs, "1111 a"), ids, "{rules}");
    }
}

#[test]
fn what_is_not_supported_or_not_consistent_is_refused_by_name() {
    let tiny = Tiny::new("llama");
    let good = File::of(&tiny, true);
    let refused = |bytes: &[u8], words: &[&str]| {
        assert_refused(Generator::load(Native::new(), tiny.folder.with("a.gguf", bytes)), words)
    };
    for (settings, word) in [
        (json!({"general.architecture": "mamba"}), "`mamba`"),
        (json!({"tokenizer.ggml.pre": "viking"}), "`viking`"),
        (json!({"llama.rope.scaling.type": "dynamic", "llama.rope.scaling.factor": 4}), "dynamic"),
        (json!({"llama.expert_count": 8}), "block_sparse_moe"),
        (json!({"llama.attention.head_count_kv": 3}), "num_key_value_heads"),
        (json!({"llama.block_count": 3}), "layers.2"),
        (json!({"general.alignment": 0}), "power of two"),
        (json!({"split.count": 2}), "-00001-of-00002.gguf"),
    ] {
        refused(&good.clone().set(settings).bytes(), &[word]);
    }
    let matrix = good.tensors.iter().position(|tensor| tensor.kind == 8).unwrap();
    type Change = fn(&mut Stored);
    let changes: [(Change, &str); 4] = [
        (|tensor| tensor.kind = 10, "Q2_K"),
        (|tensor| tensor.shape[1] = 33, "whole q8_0 blocks"),
        (|tensor| tensor.shape[0] = usize::MAX / 2, "impossible shape"),
        (|tensor| tensor.bytes.truncate(64), "overlap"),
    ];
    for (change, word) in changes {
        let mut file = good.clone();
        change(&mut file.tensors[matrix]);
        refused(&file.bytes(), &[word]);
    }
    let bytes = good.bytes();
    (24..bytes.len()).step_by(997).for_each(|length| refused(&bytes[..length], &["cut short"]));
    refused(&[&bytes[..8], &[255; 8], &bytes[16..]].concat(), &["promises a list of tensors"]);
    refused(b"version https://", &["git lfs pull"]);
}

#[test]
fn q4_keeps_the_logits_close() {
    for name in ["gpt2", "llama"] {
        let tiny = Tiny::new(name);
        let (exact, narrow) = (logits(tiny.path()), logits(Model::new(tiny.path()).quantized(Quantization::Q4)));
        assert_ne!(exact, narrow);
        // Only the first token's, since random attention is so sharp that any error redirects it.
        assert_close(&narrow[..259], &exact[..259], 0.15);
    }
}
