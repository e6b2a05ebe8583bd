//! T5, BART and Marian, beam search and SentencePiece files, beside what `encoder_decoders.py` got from Transformers.

use std::sync::LazyLock;

use marline::pretrained::*;
use marline::{Backend, Native, Ndarray, Quantization, Tensor, Weights};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::fixture::{Tiny, assert_close, noise};
use crate::scratch::assert_refused;

static ANSWERS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("encoder_decoders.json")).unwrap());

const FAMILIES: [&str; 4] = ["t5", "mt5", "bart", "marian"];
const PROMPT: &str = "A rope of three strands";

pub fn answer<T: DeserializeOwned>(name: &str, key: &str) -> T {
    T::deserialize(&ANSWERS[name][key]).unwrap()
}

/// Its tokenizer is GPT-2's, of single bytes, unless it has its own.
pub fn tiny(name: &str) -> Tiny {
    let tiny = Tiny::new("gpt2");
    ANSWERS[name]["files"].as_object().unwrap().iter().for_each(|(file, json)| tiny.write(file, json));
    tiny.write_tensors("model.safetensors", &ANSWERS[name]["tensors"]);
    tiny
}

fn load(tiny: &Tiny, options: EngineOptions) -> Generator<Native> {
    Generator::with_options(Native::new(), tiny.path(), options).unwrap()
}

fn assert_searches(name: &str, backend: impl Backend + Clone, count: usize) {
    let tiny = tiny(name);
    for (settings, tokens) in answer::<Vec<(Value, Vec<u32>)>>(name, "searches").into_iter().take(count) {
        tiny.write("generation_config.json", &settings);
        let generator = Generator::load(backend.clone(), tiny.path()).unwrap();
        let source = generator.encode(PROMPT).unwrap();
        // A decoder's length is the caller's to set.
        let length = settings["max_new_tokens"].as_u64().map_or(34 - source.len(), |count| count as usize);
        let sampling = if name == "gpt2" { Sampling::new().max_tokens(length) } else { Sampling::new() };
        let completion = generator.generate(PROMPT, &sampling).unwrap();
        assert_eq!((completion.tokens, completion.prompt_tokens), (tokens, source), "{name}: {settings}");
        assert_eq!(generator.warnings(), [""; 0]);
    }
}

#[test]
fn the_graph_gives_transformers_logits_for_a_padded_batch() {
    for name in FAMILIES {
        let tiny = tiny(name);
        let source = Tokenizer::load(tiny.path()).unwrap().encode(PROMPT).unwrap();
        let shape = [2, source.len()];
        let ids = Tensor::new(shape, source.repeat(2).into_iter().map(i64::from).collect()).unwrap();
        let mask = Tensor::new(shape, (0..2 * source.len()).map(|at| i64::from(at < source.len() + 9)).collect());
        let (diagram, weights) = Model::new(tiny.path()).diagram().unwrap();
        let logits = diagram.prepare(Native::new(), &weights).unwrap().run(&[ids.clone(), mask.unwrap(), ids]).unwrap();
        let sample = Vec::from_iter(logits[0].to_vec::<f32>().unwrap().into_iter().step_by(499));
        assert_close(&sample, &answer::<Vec<f32>>(name, "logits"), 1e-4);
    }
}

#[test]
fn the_checkpoints_own_search_gives_transformers_tokens() {
    FAMILIES.into_iter().chain(["gpt2"]).for_each(|name| assert_searches(name, Native::new(), usize::MAX));
    assert_searches("t5", Ndarray::new(), 2);
}

#[test]
fn barts_head_reads_the_last_end_token() {
    let tiny = tiny("bart-classifier");
    let ids: Vec<i64> = answer("bart-classifier", "ids");
    let mask = ids.iter().map(|&id| i64::from(id != 258)).collect();
    let (diagram, weights) = Model::new(tiny.path()).diagram().unwrap();
    let inputs = [ids, mask].map(|values| Tensor::new([2, 7], values).unwrap());
    let logits = diagram.prepare(Native::new(), &weights).unwrap().run(&inputs).unwrap();
    assert_close(logits[0].as_slice().unwrap(), &answer::<Vec<f32>>("bart-classifier", "logits"), 1e-4);
    assert_refused(Generator::load(Native::new(), tiny.path()), &["cannot generate", "classify"]);
}

#[test]
fn a_text_has_the_same_bits_among_other_sources_and_beams() {
    let sources =
        [1, 40, 17, 200, 40, 16].map(|length| Vec::from_iter(noise(&format!("{length}")).take(length).map(u32::from)));
    let sampling = |index: usize| Sampling::new().max_tokens(90).ignore_eos(true).beams(1 + index % 3).logprobs(1);
    // The budgets are too small for all at once, so that beams lose their places and read their tokens again.
    for (tiny, budget) in [
        (tiny("t5"), 300_000),
        (tiny("bart"), 400_000),
        (Tiny::new("mistral"), 250_000),
        (Tiny::new("nemotron"), 900_000),
    ] {
        let start = |generator: &Generator<Native>, index: usize| {
            generator.start(Prompt::Tokens(&sources[index]), &sampling(index)).unwrap()
        };
        let alone = (0..sources.len()).map(|index| start(&load(&tiny, EngineOptions::new()), index).finish().unwrap());
        let alone = Vec::from_iter(alone.map(|completion| completion.logprobs));
        assert!(alone.iter().all(|logprobs| logprobs.len() == 90));
        for options in
            [EngineOptions::new(), EngineOptions::new().prompt_lookup(true), EngineOptions::new().cache_bytes(budget)]
        {
            let generator = load(&tiny, options);
            let started = Vec::from_iter((0..sources.len()).map(|index| start(&generator, index)));
            assert!(Vec::from_iter(started.into_iter().map(|text| text.finish().unwrap().logprobs)) == alone);
        }
    }
}

#[test]
fn the_cache_does_not_grow_with_the_number_of_sources() {
    let generator = load(&tiny("bart"), EngineOptions::new());
    let after = |count: usize| {
        (0..count).for_each(|_| drop(generator.generate(PROMPT, &Sampling::new().max_tokens(30).beams(3)).unwrap()));
        generator.activity().cache_bytes
    };
    assert_eq!(after(1), after(10));
}

#[test]
fn both_parts_can_be_quantized() {
    let tiny = tiny("marian");
    let first = |model: Model| {
        let sampling = Sampling::new().max_tokens(1).logprobs(1);
        Generator::load(Native::new(), model).unwrap().generate(PROMPT, &sampling).unwrap().logprobs[0].logprob
    };
    let (exact, rounded) = (first(Model::new(tiny.path())), first(Model::new(tiny.path()).quantized(Quantization::Q8)));
    assert!(exact != rounded && (exact - rounded).abs() < 0.3, "{exact} and {rounded}");
}

#[test]
fn a_head_that_was_trained_apart_is_used_and_a_copy_is_not() {
    let tiny = tiny("t5");
    let path = tiny.path().join("model.safetensors");
    let mut weights = Weights::open(&path).unwrap();
    let shared = weights.get("shared.weight").unwrap();
    for (head, is_read) in [(shared.clone(), false), (Tensor::zeros(shared.dtype(), shared.shape()).unwrap(), true)] {
        weights.insert("lm_head.weight", head);
        weights.save(&path).unwrap();
        let params = Model::new(tiny.path()).diagram().unwrap().0.params();
        assert_eq!(params.iter().any(|param| param.name() == "lm_head.weight"), is_read);
        assert_eq!(Model::new(tiny.path()).warnings().unwrap(), [""; 0]);
    }
}

#[test]
fn what_a_search_cannot_do_is_refused() {
    let tiny = tiny("bart");
    tiny.write("generation_config.json", json!({"num_beams": 4, "do_sample": true, "max_length": 5}));
    let generator = load(&tiny, EngineOptions::new());
    let generate = |sampling: Sampling| generator.generate(PROMPT, &sampling);
    assert_refused(generate(Sampling::new()), &["do_sample", "num_beams"]);
    assert_refused(generate(Sampling::new().beams(2).temperature(0.5)), &["beam search cannot sample"]);
    assert_refused(generate(Sampling::new().beams(65)), &["65 beams"]);
    assert_eq!(generate(Sampling::new().temperature(0.5).ignore_eos(true)).unwrap().tokens.len(), 4);
    assert_eq!(generate(Sampling::new().beams(2).max_tokens(0)).unwrap().finish, Finish::MaxTokens);
    assert_refused(generator.generate(&"a".repeat(300), &Sampling::new()), &["301 tokens", "256"]);
    assert_refused(generator.generate(Prompt::Tokens(&[259]), &Sampling::new()), &["259", "out of range"]);
    let drafted = EngineOptions::new().draft(tiny.path());
    assert_refused(Generator::with_options(Native::new(), tiny.path(), drafted), &["draft"]);
}

#[test]
fn the_command_takes_the_checkpoints_length_and_other_beams() {
    let tiny = tiny("bart");
    let (mut settings, tokens) = answer::<Vec<(Value, Vec<u32>)>>("bart", "searches").remove(1);
    settings["num_beams"] = 1.into();
    tiny.write("generation_config.json", settings);
    tiny.write("source.txt", PROMPT);
    assert_eq!(tiny.folder.json("generate . --file source.txt --beams 3")["tokens"], json!(tokens));
}

#[test]
fn sentencepiece_files_give_transformers_tokens() {
    for entry in ANSWERS["tokenizers"].as_array().unwrap() {
        let tiny = tiny("t5");
        std::fs::remove_file(tiny.path().join("tokenizer.json")).unwrap();
        let files = entry["files"].as_object().unwrap();
        let bytes = |name: &str| {
            let hex = files[name].as_str().unwrap();
            Vec::from_iter((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()))
        };
        files.keys().for_each(|name| drop(tiny.folder.with(name, bytes(name))));
        let tokenizer = Tokenizer::load(tiny.path()).unwrap();
        for (text, ids, decoded) in
            serde_json::from_value::<Vec<(String, Vec<u32>, String)>>(entry["cases"].clone()).unwrap()
        {
            assert_eq!(tokenizer.encode(&text).unwrap(), ids, "{text}");
            assert_eq!(tokenizer.decode(&ids).unwrap(), decoded);

            // Written token by token, it has the same spaces.
            let sampling = Sampling::new().max_tokens(ids.len()).logits_processor(move |written, logits| {
                logits[ids[written.len() - 1] as usize] = 1e9;
            });
            assert_eq!(load(&tiny, EngineOptions::new()).generate("a", &sampling).unwrap().text, decoded);
        }
        let name = files.keys().next().unwrap();
        for length in [0, 9, bytes(name).len() - 1] {
            tiny.folder.with(name, &bytes(name)[..length]);
            assert_refused(Tokenizer::load(tiny.path()), &[name, "no SentencePiece model"]);
        }
    }
}

#[test]
#[ignore = "downloads a model"]
fn t5_translates() {
    let generator = Generator::load(Native::new(), "google-t5/t5-small").unwrap();
    assert_eq!(generator.warnings(), [""; 0]);
    let source = "translate English to German: The rope is made of three strands.";
    assert_eq!(generator.generate(source, &Sampling::new()).unwrap().text, "Das Seil ist aus drei Strömen.");
}
