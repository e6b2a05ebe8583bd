//! Adapters that PEFT saved, against what `adapters.py` recorded from it.

use std::path::PathBuf;
use std::sync::LazyLock;

use marline::lora::Adapter;
use marline::pretrained::{Embedder, Generator, Model, Sampling, TextClassifier};
use marline::{Native, Ndarray, Quantization, Tensor, Weights};
use serde_json::{Map, Value, json};

use super::fixture::{Tiny, assert_close};
use super::gguf::writer::File;
use crate::scratch::{assert_mentions, assert_refused};

static CASES: LazyLock<Map<String, Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("adapters.json")).unwrap());

/// Writes a case's adapter into a folder of the checkpoint's, with some settings changed.
pub fn write(tiny: &Tiny, case: &str, folder: &str, changes: Value) -> PathBuf {
    let mut config = CASES[case]["config"].as_object().unwrap().clone();
    config.extend(changes.as_object().unwrap().clone());
    tiny.write(&format!("{folder}/adapter_config.json"), Value::Object(config));
    tiny.write_tensors(&format!("{folder}/adapter_model.safetensors"), &CASES[case]["tensors"]);
    tiny.folder.path(folder)
}

fn case(name: &str) -> (Tiny, Model) {
    let tiny = Tiny::new(CASES[name]["checkpoint"].as_str().unwrap());
    let model = Model::new(tiny.path()).adapter(write(&tiny, name, "adapter", json!({})));
    (tiny, model)
}

/// Those that were recorded.
fn logits(model: impl Into<Model>) -> Vec<f32> {
    let (diagram, weights) = model.into().diagram().unwrap();
    let input = |port: &marline::Port| match port.name() {
        "input_ids" => vec![2i64, 5, 17, 5, 29, 3],
        other => vec![i64::from(other == "attention_mask"); 6],
    };
    let inputs = Vec::from_iter(diagram.inputs().iter().map(|port| Tensor::new([1, 6], input(port)).unwrap()));
    let all = diagram.prepare(Native::new(), &weights).unwrap().run(&inputs).unwrap().remove(0);
    all.to_vec().unwrap().into_iter().step_by(if all.shape().len() == 3 { 53 } else { 1 }).collect()
}

fn wanted(name: &str) -> Vec<f32> {
    serde_json::from_value(CASES[name]["logits"].clone()).unwrap()
}

#[test]
fn they_give_pefts_logits_apart_merged_or_saved_again() {
    for name in CASES.keys() {
        println!("{name}");
        let (tiny, model) = case(name);
        assert_close(&logits(model.clone()), &wanted(name), 1e-4);
        assert_eq!(model.warnings().unwrap(), [""; 0]);
        assert_close(&logits(model.clone().merged()), &wanted(name), 1e-4);

        let [whole, again] = ["whole", "again"].map(|folder| tiny.folder.path(folder));
        model.save_merged(&whole).unwrap();
        assert_close(&logits(&whole), &wanted(name), 1e-4);
        assert_eq!(Model::new(&whole).warnings().unwrap(), [""; 0]);
        assert_refused(model.save_merged(&whole), &["not empty"]);
        Adapter::open(tiny.folder.path("adapter")).unwrap().with_base_model(tiny.name()).save(&again).unwrap();
        assert_eq!(logits(&again), logits(model));
    }
}

#[test]
fn they_go_onto_quantized_weights_and_gguf_files() {
    for name in ["llama", "gpt2", "tied-factors", "tied-head"] {
        let (tiny, model) = case(name);
        let blocks = Model::new(File::of(&tiny, true).write(&tiny, "a.gguf")).adapter(tiny.folder.path("adapter"));
        for (narrow, tolerance) in [
            (model.clone().quantized(Quantization::Bf16), 0.05),
            (model.clone().quantized(Quantization::Q8), 0.08),
            (model.clone().quantized(Quantization::Q8).merged(), 0.08),
            (blocks.clone(), 0.08),
            (blocks.merged(), 0.08),
        ] {
            println!("{name}: {narrow:?}");
            assert_close(&logits(narrow), &wanted(name), tolerance);
        }
    }
}

#[test]
fn the_engine_writes_what_the_merged_model_would() {
    let (tiny, model) = case("llama");
    let tokens = |model: Model| {
        let generator = Generator::load(Native::new(), model).unwrap();
        generator.generate("A rope", &Sampling::new().max_tokens(8).temperature(0.0)).unwrap().tokens
    };
    assert_eq!(tokens(model.clone()), tokens(model.clone().merged()));
    assert_ne!(tokens(model.clone()), tokens(tiny.path().into()));
    assert_eq!(tokens(model.quantized(Quantization::Q8)).len(), 8);
}

#[test]
fn a_head_comes_with_its_labels_and_other_tasks_pass_over_it() {
    let (tiny, model) = case("bert");
    tiny.write("adapter/labels.json", json!(["w", "x", "y", "z"]));
    let classifier = TextClassifier::load(Ndarray::new(), model.clone()).unwrap();
    let labelled = classifier.classify(["a b"]).unwrap();
    assert!(labelled.rows().flatten().all(|one| one.label == ["w", "x", "y", "z"][one.index]));
    tiny.write("adapter/labels.json", json!(["w"]));
    assert_refused(TextClassifier::load(Ndarray::new(), model), &["labels.json", "head has 4"]);

    let adapter = write(&tiny, "bert", "plain", json!({"task_type": "FEATURE_EXTRACTION"}));
    let vector = |model: Model| {
        Embedder::load(Ndarray::new(), model).unwrap().embed(["a b"]).unwrap().rows().next().unwrap().to_vec()
    };
    assert_ne!(vector(Model::new(tiny.path()).adapter(adapter)), vector(tiny.path().into()));
}

#[test]
fn what_would_give_other_results_is_refused_by_name() {
    let tiny = Tiny::new("llama");
    let with = |changes: Value| Model::new(tiny.path()).adapter(write(&tiny, "llama", "adapter", changes));
    for (key, value) in [
        ("use_dora", json!(true)),
        ("peft_type", json!("IA3")),
        ("init_lora_weights", json!("pissa_niter_4")),
        ("layer_replication", json!([[0, 2], [1, 2]])),
        ("trainable_token_indices", json!([3])),
    ] {
        assert_refused(with(json!({key: value})).diagram(), &[key, "adapter_config.json"]);
    }
    assert_refused(with(json!({"r": 5})).diagram(), &["rank 2", "say 5"]);
    assert_refused(with(json!({"alpha_pattern": {"(?!x)": 1}})).diagram(), &["(?!x)"]);
    assert_mentions(with(json!({"use_novelty": true})).warnings().unwrap().concat(), &["`use_novelty`"]);

    let model = with(json!({}));
    assert_refused(Model::new(tiny.folder.path("adapter")).diagram(), &["does not name its model"]);
    assert_refused(Model::new(tiny.path()).merged().diagram(), &["no adapter"]);
    assert_refused(Model::new(Tiny::new("gpt2").path()).adapter(tiny.folder.path("adapter")).diagram(), &["none such"]);
    assert_refused(Model::new(Tiny::new("qwen3").path()).adapter(tiny.folder.path("adapter")).diagram(), &["another"]);
    let path = tiny.folder.path("adapter/adapter_model.safetensors");
    let all = Weights::open(&path).unwrap();
    Weights::from_iter(all.names().skip(1).map(|name| (name, all.get(name).unwrap()))).save(&path).unwrap();
    assert_refused(model.diagram(), &["lora_B"]);
}

#[test]
fn commands_take_one_as_a_flag_or_as_the_model() {
    let tiny = Tiny::new("llama");
    write(&tiny, "llama", "adapter", json!({"base_model_name_or_path": "."}));
    let tokens =
        |model: &str| tiny.folder.json(&format!("generate {model} --prompt a --max-tokens 6"))["tokens"].take();
    tiny.folder.stdout("merge adapter -o whole");
    for model in [". --adapter adapter", ". --adapter adapter --merge", "whole"] {
        assert_eq!(tokens(model), tokens("adapter"));
    }
    assert_ne!(tokens("."), tokens("adapter"));
    for flags in ["", " --merge"] {
        tiny.folder.stdout(&format!("export adapter{flags} -o graph.json"));
        let all = tiny.folder.json("run graph.json --input input_ids=[[2,5,17,5,29,3]]")["logits"]["data"].take();
        let all: Vec<f32> = serde_json::from_value(all).unwrap();
        assert_close(&Vec::from_iter(all.into_iter().step_by(53)), &wanted("llama"), 1e-4);
    }
    tiny.folder.assert_fails("export . --adapter adapter -o adapter/adapter_config.json", 2, &["replace"]);
    tiny.folder.assert_fails("generate adapter --adapter adapter --prompt a", 1, &["itself an adapter"]);
}
