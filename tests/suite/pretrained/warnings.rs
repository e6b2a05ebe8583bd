//! What a model says of the settings and tensors that it leaves unread.

use marline::pretrained::{Classifier, Embedder, Generator, Model};
use marline::{Ndarray, Tensor, Weights};
use serde_json::json;

use super::fixture::Tiny;
use crate::scratch::assert_mentions;

fn add_tensors(tiny: &Tiny, add: impl FnOnce(&mut Weights)) {
    let path = tiny.folder.path("model.safetensors");
    let mut weights = Weights::open(&path).unwrap();
    add(&mut weights);
    weights.save(&path).unwrap();
}

/// Of a command that succeeds.
fn stderr(tiny: &Tiny, arguments: &str) -> String {
    let output = tiny.folder.command(arguments).output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{errors}");
    errors
}

#[test]
fn checkpoints_as_transformers_saves_them_give_none() {
    for name in ["gpt2", "llama3", "mistral", "qwen2", "qwen3", "bert", "cross-encoder", "resnet", "vit"] {
        assert_eq!(Model::new(Tiny::new(name).path()).warnings().unwrap(), [""; 0], "{name}");
    }
    for tiny in ["resnet", "vit"].map(Tiny::new) {
        assert_eq!(Classifier::load(Ndarray::new(), tiny.path()).unwrap().warnings(), [""; 0]);
    }
}

#[test]
fn unknown_settings_are_named_in_every_file() {
    let tiny = Tiny::new("llama");
    tiny.set(json!({"logit_cap": 3, "unset": null, "rope_parameters": {"twist": 2}}));
    tiny.write("generation_config.json", json!({"top_z": 0.5}));
    tiny.write("tokenizer_config.json", json!({"reverse": true}));
    let warnings = Generator::load(Ndarray::new(), tiny.path()).unwrap().warnings().to_vec();
    let names =
        [["logit_cap", "config.json"], ["twist", "rope_parameters"], ["top_z", "generation_"], ["reverse", "tok"]];
    assert_eq!(warnings.len(), names.len());
    warnings.iter().zip(names).for_each(|(warning, words)| assert_mentions(warning, &words));
    assert!(!warnings[0].contains("unset"));

    let tiny = Tiny::new("bert");
    tiny.write("1_Pooling/config.json", json!({"pooling_mode_median": true}));
    tiny.write("sentence_bert_config.json", json!({"stride": 2}));
    tiny.write("tokenizer_config.json", json!({"padding_side": "left"}));
    let embedder = Embedder::load(Ndarray::new(), tiny.path()).unwrap();
    assert_mentions(embedder.warnings().concat(), &["pooling_mode_median", "stride", "padding_side"]);
}

#[test]
fn unread_tensors_are_named_but_a_copy_of_tied_embeddings_is_not() {
    let tiny = Tiny::new("llama");
    add_tensors(&tiny, |weights| weights.insert("lm_head.weight", weights.get("model.embed_tokens.weight").unwrap()));
    let model = Model::new(tiny.path());
    assert_eq!(model.warnings().unwrap(), [""; 0]);
    assert!(model.diagram().unwrap().0.params().iter().all(|param| param.name() != "lm_head.weight"));
    add_tensors(&tiny, |weights| weights.insert("model.layers.0.lora_A.weight", Tensor::vector(vec![0f32])));
    tiny.write("adapter_config.json", "{}");
    assert_mentions(model.warnings().unwrap().concat(), &["lora_A", "adapter_config.json"]);
}

#[test]
fn every_command_prints_them() {
    for (name, arguments) in [
        ("llama", "generate . --prompt a --max-tokens 1"),
        ("llama", "chat ."),
        ("llama", "export . --cache -o graph.json"),
        ("bert", "embed . a"),
        ("cross-encoder", "rerank . --query a b"),
        ("vit", "classify . a.png"),
        ("vit", "embed . --image a.png"),
        ("clip", "classify . a.png --labels a"),
        ("roberta", "classify . a"),
        ("roberta-tagger", "tag . a"),
    ] {
        let tiny = Tiny::new(name);
        tiny.set(json!({"novelty": 1}));
        tiny.write("chat_template.jinja", "a");
        super::vision::picture().save(tiny.folder.path("a.png")).unwrap();
        assert_mentions(stderr(&tiny, arguments), &["warning: ", "`novelty`"]);
    }
}

#[test]
fn results_that_are_nan_are_counted() {
    for (name, prefix, arguments) in
        [("bert", "", "embed . a b a -o a.npy"), ("cross-encoder", "bert.", "rerank . -q a a b a")]
    {
        let tiny = Tiny::new(name);
        add_tensors(&tiny, |weights| {
            let name = format!("{prefix}embeddings.word_embeddings.weight");
            let mut table = weights.get(&name).unwrap().as_slice::<f32>().unwrap().to_vec();
            // The row of `b`.
            table[5 * 32] = f32::NAN;
            weights.insert(name, Tensor::new([30, 32], table).unwrap());
        });
        assert_mentions(stderr(&tiny, arguments), &["1 of 3", "NaN"]);
    }
}
