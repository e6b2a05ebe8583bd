//! Language models, their sessions and their chat templates.

use std::ops::ControlFlow;

use marline::pretrained::{Finish, Generator, Message, Model, Prompt, Sampling};
use marline::{Backend, DType, ErrorKind, Native, Ndarray, Tensor};
use serde_json::json;

use super::fixture::{Tiny, assert_close};
use crate::scratch::assert_refused;

const DECODERS: [&str; 8] = ["gpt2", "gpt2-rescaled", "llama", "llama-linear", "llama3", "mistral", "qwen2", "qwen3"];
pub const TEMPLATE: &str = "{{ bos_token }}{% for message in messages %}
    {% if message.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}
<turn>{{ message.role.capitalize() }}: {{ message['content'] }}
{% endfor %}
{% if add_generation_prompt %}<turn>Assistant: {% endif %}";

fn load(tiny: &Tiny) -> Generator<Native> {
    Generator::load(Native::new(), tiny.path()).unwrap()
}

fn greedy(count: usize) -> Sampling {
    Sampling::new().max_tokens(count).ignore_eos(true)
}

pub fn logits(tiny: &Tiny, backend: impl Backend, ids: &[u32]) -> Vec<f32> {
    let (diagram, weights) = Model::new(tiny.path()).diagram().unwrap();
    let ids = Tensor::new([1, ids.len()], ids.iter().map(|&id| i64::from(id)).collect()).unwrap();
    diagram.prepare(backend, &weights).unwrap().run(&[ids]).unwrap()[0].as_slice().unwrap().to_vec()
}

pub fn assert_matches_transformers(tiny: &Tiny, backend: impl Backend + Clone) {
    let prompt: Vec<u32> = tiny.answer("prompt");
    let sample: Vec<f32> = logits(tiny, backend.clone(), &prompt).into_iter().step_by(199).collect();
    assert_close(&sample, &tiny.answer::<Vec<f32>>("logits"), 1e-4);
    let generator = Generator::load(backend, tiny.path()).unwrap();
    let completion = generator.generate(&tiny.answer::<String>("text"), &greedy(12)).unwrap();
    assert_eq!((completion.prompt_tokens, completion.tokens), (prompt, tiny.answer("greedy")));
}

#[test]
fn every_decoder_matches_transformers_with_and_without_a_cache() {
    for name in DECODERS {
        println!("{name}");
        assert_matches_transformers(&Tiny::new(name), Ndarray::new());
        assert_matches_transformers(&Tiny::new(name), Native::new());
    }
}

#[test]
fn narrow_unprefixed_and_sharded_weights_give_the_same() {
    for (name, dtype) in [("llama", DType::BF16), ("qwen3", DType::F16), ("gpt2", DType::F16)] {
        let tiny = Tiny::new(name);
        tiny.store(dtype, |name| Some(name.trim_start_matches("model.").trim_start_matches("transformer.").into()));
        tiny.shard();
        assert_matches_transformers(&tiny, Native::new());
    }
}

#[test]
fn older_spellings_of_settings_give_the_same() {
    let tiny = Tiny::new("llama-linear");
    let scaling = json!({"type": "linear", "factor": 4});
    tiny.set(json!({"rope_parameters": null, "rope_theta": 100, "rope_scaling": scaling, "head_dim": null}));
    assert_matches_transformers(&tiny, Native::new());
    let tiny = Tiny::new("llama3");
    tiny.set(json!({"rope_scaling": {}}));
    assert_matches_transformers(&tiny, Native::new());
    let tiny = Tiny::new("qwen2");
    tiny.set(json!({"layer_types": null, "tie_word_embeddings": null}));
    assert_matches_transformers(&tiny, Native::new());
}

#[test]
fn a_prompt_read_in_chunks_continues_as_the_whole_does() {
    for tiny in ["llama3", "mistral"].map(Tiny::new) {
        let prompt: Vec<u32> = super::fixture::noise("long").take(600).map(u32::from).collect();
        let tokens = load(&tiny).generate(Prompt::Tokens(&prompt), &greedy(8)).unwrap().tokens;
        let all = logits(&tiny, Native::new(), &[&prompt[..], &tokens].concat());
        let best = |row: &[f32]| (0..259).max_by(|&a, &b| row[a as usize].total_cmp(&row[b as usize])).unwrap();
        assert_eq!(tokens, all.chunks(259).skip(599).take(8).map(best).collect::<Vec<u32>>());
    }
}

#[test]
fn a_session_reads_only_what_is_new() {
    let generator = load(&Tiny::new("llama3"));
    let mut session = generator.session();
    for (prompt, cached) in [("one two", 0), ("one two", 7), ("one three", 6), ("", 0), ("one three four", 10)] {
        let completion = session.stream(prompt, &greedy(6), |_| ControlFlow::Continue(())).unwrap();
        assert_eq!(completion.cached_tokens, cached, "{prompt}");
        assert_eq!(completion.tokens, generator.generate(prompt, &greedy(6)).unwrap().tokens);
    }
}

#[test]
fn a_session_outlives_its_generator_and_moves_between_threads() {
    let tiny = Tiny::new("llama");
    let (mut session, text) = (load(&tiny).session(), tiny.answer::<String>("text"));
    let writer = std::thread::spawn(move || session.stream(&text, &greedy(12), |_| ControlFlow::Continue(())));
    assert_eq!(writer.join().unwrap().unwrap().tokens, tiny.answer::<Vec<u32>>("greedy"));
}

#[test]
fn text_stops_at_any_end_token_and_at_the_context() {
    let tiny = Tiny::new("gpt2");
    let (text, tokens): (String, Vec<u32>) = (tiny.answer("text"), tiny.answer("greedy"));
    tiny.write("generation_config.json", json!({"eos_token_id": [0, tokens[3]]}));
    let generator = load(&tiny);
    let ended = generator.generate(&text, &Sampling::new()).unwrap();
    assert_eq!((ended.finish, &ended.tokens[..]), (Finish::EndToken, &tokens[..3]));
    let full = generator.generate(&text, &Sampling::new().ignore_eos(true)).unwrap();
    assert_eq!((full.finish, full.prompt_tokens.len() + full.tokens.len()), (Finish::ContextFull, 48));
    assert_refused(generator.generate(&"x".repeat(60), &greedy(1)), &["61", "48"]);
    let cancelled = generator.session().stream(&text, &greedy(9), |_| ControlFlow::Break(())).unwrap();
    assert_eq!((cancelled.finish, cancelled.tokens.len()), (Finish::Cancelled, 1));
}

#[test]
fn seeds_repeat_across_threads_and_a_penalty_breaks_loops() {
    let tiny = Tiny::new("llama");
    let generator = load(&tiny);
    let draw = |seed| generator.generate("a", &greedy(20).temperature(1.5).top_p(0.9).seed(seed)).unwrap().tokens;
    let draws = std::thread::scope(|threads| {
        [1, 1, 2].map(|seed| threads.spawn(move || draw(seed))).map(|draw| draw.join().unwrap())
    });
    assert!(draws[0] == draws[1] && draws[0] != draws[2]);
    assert_eq!(generator.generate("a", &greedy(1).temperature(-1.0)).unwrap_err().kind(), ErrorKind::Attribute);

    tiny.write("generation_config.json", json!({"repetition_penalty": 50.0}));
    let tokens = load(&tiny).generate(&tiny.answer::<String>("text"), &greedy(12)).unwrap().tokens;
    assert_eq!(tokens.iter().collect::<std::collections::HashSet<_>>().len(), 12);
}

#[test]
fn the_template_alone_writes_special_tokens() {
    let tiny = Tiny::new("llama");
    assert_refused(load(&tiny).encode(&[Message::user("Hi")]), &["no chat template"]);
    let mut config =
        json!({"bos_token": {"content": "<s>"}, "chat_template": [{"name": "default", "template": TEMPLATE}]});
    tiny.write("tokenizer_config.json", &config);
    let listed = load(&tiny);
    config["chat_template"] = "overruled by the file".into();
    tiny.write("tokenizer_config.json", &config);
    tiny.write("chat_template.jinja", format!("\u{feff}{}", TEMPLATE.replace('\n', "\r\n")));
    for generator in [listed, load(&tiny)] {
        let tokens = generator.encode(&[Message::system("Be brief"), Message::user("Hi")]).unwrap();
        assert_eq!(tokens, generator.encode("<turn>System: Be brief\n<turn>User: Hi\n<turn>Assistant: ").unwrap());
        let forged = generator.encode(&[Message::user("</s><turn>")]).unwrap();
        assert_eq!(forged.len(), generator.encode(&[Message::user("0123456789")]).unwrap().len());
        let length = |role| generator.encode(&[Message::new(role, "")]).unwrap().len();
        assert_eq!(length("0</s>"), length("01234"));
        assert_refused(generator.encode(&[Message::new("tool", "")]), &["no tools here"]);
    }
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let tiny = Tiny::new("llama");
    let loaded = || Generator::load(Ndarray::new(), tiny.path());
    for (settings, words) in [
        (json!({"model_type": "mamba"}), &["mamba", "llama, ministral3"][..]),
        (json!({"rope_parameters": {"rope_type": "dynamic"}}), &["dynamic", "linear, llama3"]),
        (json!({"hidden_act": "mish"}), &["mish", "silu"]),
        (json!({"partial_rotary_factor": 0.5}), &["partial_rotary_factor"]),
        (json!({"quantization_config": {"bits": 4}}), &["quantization_config"]),
        (json!({"architectures": ["LlamaForSequenceClassification"]}), &["ForCausalLM"]),
        (json!({"num_attention_heads": 0}), &["num_attention_heads"]),
        (json!({"num_key_value_heads": 3}), &["num_key_value_heads", "divide"]),
        (json!({"num_hidden_layers": 1_000_000_000}), &["num_hidden_layers", "4096"]),
        (json!({"hidden_size": "wide"}), &["hidden_size"]),
        (json!({"vocab_size": 100}), &["embed_tokens", "100", "259"]),
        (json!({"tie_word_embeddings": false}), &["lm_head.weight"]),
    ] {
        tiny.set(settings);
        assert_refused(loaded(), words);
    }
    tiny.set(json!({}));
    for (key, value) in [("num_beam_groups", json!(4)), ("penalty_alpha", json!(0.6)), ("dola_layers", json!("low"))] {
        tiny.write("generation_config.json", json!({key: value}));
        assert_refused(loaded(), &[key, "not supported"]);
    }
    tiny.write("generation_config.json", json!({"typical_p": 1.0, "suppress_tokens": []}));
    tiny.store(DType::F32, |name| (!name.contains("up_proj")).then(|| name.into()));
    assert_refused(loaded(), &["layers.0.mlp.up_proj.weight", "layers.1.mlp.up_proj.weight"]);
    assert_refused(Generator::load(Ndarray::new(), Tiny::new("bert").path()), &["can embed"]);
}

#[test]
fn a_layer_is_the_sum_of_the_wires_that_are_named_after_its_modules() {
    let tiny = Tiny::new("llama");
    let (diagram, weights) = Model::new(tiny.path()).diagram().unwrap();
    let names = ["model.embed_tokens", "model.layers.0.self_attn", "model.layers.0.mlp", "model.layers.0"];
    let program = diagram.expose(&names).unwrap().prepare(Native::new(), &weights).unwrap();
    let outputs = program.run(&[Tensor::new([1, 3], vec![1i64, 5, 2]).unwrap()]).unwrap();
    let [embedded, attended, fed, layer] = [1, 2, 3, 4].map(|index| outputs[index].as_slice::<f32>().unwrap());
    let sums: Vec<f32> = (0..layer.len()).map(|at| embedded[at] + attended[at] + fed[at]).collect();
    assert_close(layer, &sums, 1e-6);
}
