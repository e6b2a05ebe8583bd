//! The language models after Llama: experts, recurrent layers, and the ways in which they are published.

use marline::pretrained::{Completion, EngineOptions, Generator, Model, Prompt, Sampling};
use marline::{DType, Native, Ndarray, Quantization, Tensor, Weights};
use serde_json::{Value, json};

use super::decoders::{assert_matches_transformers, logits};
use super::fixture::{Tiny, assert_close, noise};
use crate::scratch::assert_refused;

#[rustfmt::skip]
const FAMILIES: &[&str] = &[
    "deepseek", "gemma2", "gemma3", "gemma4", "gemma4-experts", "gpt-oss", "granite", "granite-experts", "granite-hybrid",
    "lfm2", "lfm2-experts", "llama-yarn", "ministral3", "mixtral", "nemotron", "olmo-hybrid", "olmo2", "olmo3", "phi3",
    "qwen3-experts", "qwen3.5", "qwen3.5-experts", "smollm3",
];
const VOCABULARY: usize = 259;

fn load(tiny: &Tiny, options: EngineOptions) -> Generator<Native> {
    Generator::with_options(Native::with_threads(2), tiny.path(), options).unwrap()
}

fn scored(count: usize) -> Sampling {
    Sampling::new().max_tokens(count).ignore_eos(true).temperature(0.0).logprobs(2)
}

fn tokens(name: &str, count: usize) -> Vec<u32> {
    noise(name).take(count).map(u32::from).collect()
}

#[test]
fn every_family_matches_transformers_and_knows_its_settings() {
    for name in FAMILIES {
        println!("{name}");
        let tiny = Tiny::new(name);
        assert_matches_transformers(&tiny, Ndarray::new());
        assert_matches_transformers(&tiny, Native::new());
        assert_eq!(Model::new(tiny.path()).warnings().unwrap(), [""; 0]);
    }
}

#[test]
fn an_exported_step_carries_all_of_the_state() {
    for name in ["gemma2", "gemma4", "gpt-oss", "deepseek", "lfm2", "nemotron", "qwen3.5"] {
        let (tiny, text) = (Tiny::new(name), tokens("text", 12));
        let (diagram, weights) = Model::new(tiny.path()).decoding_step().unwrap();
        let step = diagram.prepare(Native::new(), &weights).unwrap();
        let empty = |port: &marline::Port| {
            let size = |(axis, size): (usize, &marline::Dim)| {
                size.constant().map_or(usize::from(axis == 0), |size| size as usize)
            };
            Tensor::zeros(DType::F32, Vec::from_iter(port.ty().shape().iter().enumerate().map(size))).unwrap()
        };
        let mut ports = Vec::from_iter(diagram.inputs().iter().map(empty));
        for chunk in text.chunks(9) {
            ports[0] = Tensor::new([1, chunk.len()], chunk.iter().map(|&id| i64::from(id)).collect()).unwrap();
            ports = step.run(&ports).unwrap();
        }
        assert_close(ports[0].as_slice().unwrap(), &logits(&tiny, Native::new(), &text)[11 * VOCABULARY..], 1e-4);
    }
}

#[test]
fn a_text_has_the_same_bits_in_company_from_the_cache_and_with_guesses() {
    let shared = tokens("shared", 150);
    let prompts = [20, 150, 70, 70, 5]
        .map(|length| [&shared[..length], &tokens(&format!("own {length}"), 3), &shared[..4]].concat());
    for name in ["deepseek", "gemma2", "gemma4", "gpt-oss", "lfm2-experts", "nemotron", "phi3", "qwen3.5-experts"] {
        let tiny = Tiny::new(name);
        let one = |prompt: &Vec<u32>| {
            load(&tiny, EngineOptions::new()).generate(Prompt::Tokens(prompt), &scored(24)).unwrap()
        };
        let alone: Vec<Completion> = prompts.iter().map(one).collect();
        let (looking_up, draft) = (EngineOptions::new().prompt_lookup(true), Tiny::new("granite-hybrid"));
        let cramped = EngineOptions::new().cache_bytes(400_000);
        for options in
            [looking_up, EngineOptions::new().draft(tiny.path()), EngineOptions::new().draft(draft.path()), cramped]
        {
            let generator = load(&tiny, options);
            for _ in 0..2 {
                let started =
                    prompts.each_ref().map(|prompt| generator.start(Prompt::Tokens(prompt), &scored(24)).unwrap());
                for (index, generation) in started.into_iter().enumerate() {
                    assert!(
                        generation.finish().unwrap().logprobs == alone[index].logprobs,
                        "{name}: text {index} changed"
                    );
                }
            }
        }
    }
}

#[test]
fn a_recurrent_state_is_found_where_a_text_ended_or_two_parted() {
    let (tiny, start) = (Tiny::new("qwen3.5"), tokens("start", 100));
    let generator = load(&tiny, EngineOptions::new());
    let ask = |parts: &[&[u32]]| {
        let prompt = parts.concat();
        let completion = generator.generate(Prompt::Tokens(&prompt), &scored(5)).unwrap();
        let fresh = load(&tiny, EngineOptions::new()).generate(Prompt::Tokens(&prompt), &scored(5)).unwrap();
        assert!(completion.logprobs == fresh.logprobs);
        completion
    };
    let first = ask(&[&start]);
    assert_eq!(ask(&[&start, &first.tokens, &[1, 2]]).cached_tokens, 104);
    assert_eq!(ask(&[&start[..97], &[1, 2, 3]]).cached_tokens, 91);
    let cached = ["a", "b"].map(|own| ask(&[&start[..50], &tokens(own, 30)]).cached_tokens);
    assert_eq!(cached, [0, 50]);
}

#[test]
fn texts_on_either_side_of_longropes_threshold_share_nothing() {
    let (tiny, text) = (Tiny::new("phi3"), tokens("text", 40));
    let generator = load(&tiny, EngineOptions::new());
    let cached = |length: usize| generator.generate(Prompt::Tokens(&text[..length]), &scored(1)).unwrap().cached_tokens;
    assert_eq!([20, 28, 29, 40, 25].map(cached), [0, 20, 0, 29, 24]);
}

#[test]
fn a_text_model_is_taken_out_of_a_multimodal_checkpoint() {
    for (name, whole, prefix) in
        [("gemma3", "gemma3", "language_model.model."), ("qwen3.5-experts", "qwen3_5_moe", "model.language_model.")]
    {
        let tiny = Tiny::new(name);
        let text = &tiny.answer::<Value>("files")["config.json"];
        tiny.write("config.json", json!({"model_type": whole, "text_config": text, "vision_config": {"depth": 1}}));
        tiny.store(DType::F32, |name| Some(name.replacen("model.", prefix, 1)));
        let path = tiny.path().join("model.safetensors");
        let mut weights = Weights::open(&path).unwrap();
        weights.insert("model.visual.patches", Tensor::vector(vec![1f32]));
        weights.save(path).unwrap();
        assert_matches_transformers(&tiny, Native::new());
        assert_eq!(Model::new(tiny.path()).warnings().unwrap(), [""; 0]);
    }
}

#[test]
fn gpt_oss_computes_on_its_four_bit_experts() {
    const VALUES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let (narrow, wide) = (Tiny::new("gpt-oss"), Tiny::new("gpt-oss"));
    let stored = Weights::open(narrow.path()).unwrap();
    let (mut blocks, mut floats) = (Weights::new(), Weights::new());
    for name in stored.names() {
        let tensor = stored.get(name).unwrap();
        let [experts, inputs, outputs] = *tensor.shape() else {
            blocks.insert(name, tensor.clone());
            floats.insert(name, tensor);
            continue;
        };
        let codes: Vec<u8> = noise(name).take(tensor.len() / 2).collect();
        let scales: Vec<u8> = noise("scales").take(tensor.len() / 32).map(|byte| 122 + byte % 2).collect();
        let value = |index: usize| {
            let at = (index / (inputs * outputs) * outputs + index % outputs) * inputs + index / outputs % inputs;
            let code = usize::from(codes[at / 2] >> (at % 2 * 4) & 15);
            VALUES[code % 8] * if code < 8 { 1.0 } else { -1.0 } * 2f32.powi(i32::from(scales[at / 32]) - 127)
        };
        floats.insert(name, Tensor::new(tensor.shape(), (0..tensor.len()).map(value).collect()).unwrap());
        blocks.insert(format!("{name}_blocks"), Tensor::new([experts, outputs, inputs / 32, 16], codes).unwrap());
        blocks.insert(format!("{name}_scales"), Tensor::new([experts, outputs, inputs / 32], scales).unwrap());
    }
    blocks.save(narrow.path().join("model.safetensors")).unwrap();
    floats.save(wide.path().join("model.safetensors")).unwrap();
    narrow.set(json!({"quantization_config": {"quant_method": "mxfp4"}}));
    assert_close(&logits(&narrow, Native::new(), &[5]), &logits(&wide, Native::new(), &[5]), 0.02);
    let (diagram, weights) = Model::new(narrow.path()).diagram().unwrap();
    assert!(diagram.prepare(Native::new(), &weights).unwrap().to_string().contains("routed.mxfp4"));
}

#[test]
fn experts_are_quantized_with_the_rest() {
    let tiny = Tiny::new("qwen3-experts");
    let exact = logits(&tiny, Native::new(), &[5]);
    for (quantization, kernel, tolerance) in [
        (Quantization::Q8, "routed.q8_0", 0.03),
        (Quantization::Bf16, "routed(", 0.03),
        (Quantization::Q4, "routed.q5_0", 0.15),
    ] {
        let (diagram, weights) = Model::new(tiny.path()).quantized(quantization).diagram().unwrap();
        assert!(diagram.params().iter().all(|param| param.ty().rank() < 3 || param.ty().dtype() != DType::F32));
        let program = diagram.prepare(Native::new(), &weights).unwrap();
        assert!(program.to_string().contains(kernel), "{program}");
        assert_close(
            program.run(&[Tensor::new([1, 1], vec![5i64]).unwrap()]).unwrap()[0].as_slice().unwrap(),
            &exact,
            tolerance,
        );
    }
}

#[test]
fn a_missing_expert_and_impossible_settings_are_named() {
    let tiny = Tiny::new("mixtral");
    tiny.store(DType::F32, |name| (!name.ends_with("0.block_sparse_moe.experts.1.w2.weight")).then(|| name.into()));
    assert_refused(Model::new(tiny.path()).diagram(), &["lack an expert", "down_proj"]);
    tiny.set(json!({"num_experts_per_tok": 4}));
    assert_refused(Model::new(tiny.path()).diagram(), &["num_experts_per_tok", "only 3 experts"]);
    let tiny = Tiny::new("gemma3");
    tiny.set(json!({"layer_types": ["mamba", "full_attention"]}));
    assert_refused(Model::new(tiny.path()).diagram(), &["layer_types", "sliding_attention"]);
}
