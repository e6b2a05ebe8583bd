//! Every family of text encoders at every task, against what `tasks.py` recorded from Transformers' pipelines.

use marline::pretrained::{Embedder, Labels, Model, Prediction, Reranker, Tagger, Task, TextClassifier};
use marline::{Backend, Native, Ndarray, Quantization};
use serde_json::{Value, json};

use super::fixture::{Tiny, assert_close};
use crate::scratch::assert_refused;

/// Each has three labels for entailment, and a twin that tags.
pub const FAMILIES: [&str; 12] = [
    "plain-bert",
    "roberta",
    "xlm-roberta",
    "camembert",
    "distilbert",
    "electra",
    "mpnet",
    "modernbert",
    "modernbert-biased",
    "nomic",
    "deberta-v2",
    "deberta-v3",
];
pub const LABELS: [&str; 3] = ["ab", "c d", "xyz"];

fn families() -> impl Iterator<Item = Tiny> {
    FAMILIES.into_iter().inspect(|name| println!("{name}")).map(Tiny::new)
}

fn texts(tiny: &Tiny) -> Vec<String> {
    tiny.answer("texts")
}

/// In the order of their labels.
pub fn scores(predictions: &[Prediction]) -> Vec<f32> {
    assert!(predictions.is_sorted_by(|a, b| a.score >= b.score));
    let mut predictions = predictions.to_vec();
    predictions.sort_by_key(|prediction| prediction.index);
    predictions.iter().map(|prediction| prediction.score).collect()
}

fn assert_embeds(tiny: &Tiny, backend: impl Backend) {
    let embeddings = Embedder::load(backend, tiny.path()).unwrap().embed(texts(tiny)).unwrap();
    assert_close(embeddings.tensor().as_slice().unwrap(), &tiny.answer::<Vec<f32>>("mean"), 1e-5);
}

fn own_scores(tiny: &Tiny, model: Model) -> Vec<f32> {
    let classifier = TextClassifier::load(Native::new(), model).unwrap();
    assert_eq!(classifier.warnings(), [""; 0]);
    classifier.classify(texts(tiny)).unwrap().rows().flat_map(scores).collect()
}

#[test]
fn every_family_embeds() {
    for tiny in families() {
        assert_embeds(&tiny, Ndarray::new());
        assert_embeds(&tiny, Native::new());
    }
}

#[test]
fn every_family_classifies_by_its_own_labels_even_when_quantized() {
    for tiny in families() {
        let (model, wanted) = (Model::new(tiny.path()), tiny.answer::<Vec<f32>>("own"));
        assert_eq!(model.task().unwrap(), Task::ClassifyText);
        assert_close(&own_scores(&tiny, model.clone()), &wanted, 1e-4);
        assert_close(&own_scores(&tiny, model.quantized(Quantization::Q8)), &wanted, 0.1);
    }
}

#[test]
fn every_family_classifies_by_the_callers_labels() {
    for tiny in families() {
        let classifier = TextClassifier::load(Native::new(), tiny.path()).unwrap();
        let among = |labels| scores(classifier.classify_among(&labels, texts(&tiny)).unwrap().rows().next().unwrap());
        let alone: Vec<f32> = tiny.answer("alone");
        assert_close(&among(Labels::new(LABELS)), &tiny.answer::<Vec<f32>>("chosen"), 1e-5);
        assert_close(&among(Labels::new(LABELS).multi_label(true)), &alone, 1e-5);
        assert_close(&among(Labels::new([LABELS[1]])), &alone[1..2], 1e-5);
    }
}

#[test]
fn every_family_reranks() {
    for tiny in families() {
        // A tensor's values follow from its name, so a head of one label is the first row of that of three.
        let mut shapes: Value = tiny.answer("tensors");
        shapes
            .as_object_mut()
            .unwrap()
            .values_mut()
            .filter(|shape| shape[0] == 3)
            .for_each(|shape| shape[0] = json!(1));
        tiny.write_tensors("model.safetensors", &shapes);
        tiny.set(json!({"id2label": {"0": "relevant"}}));
        let scores = Reranker::load(Native::new(), tiny.path()).unwrap().score("a b", texts(&tiny)).unwrap();
        assert_close(scores.as_slice(), &tiny.answer::<Vec<f32>>("first_logits"), 1e-4);
    }
}

#[test]
fn every_family_tags() {
    for name in FAMILIES {
        let tiny = Tiny::new(&format!("{name}-tagger"));
        let text: String = tiny.answer("text");
        let tagger = Tagger::load(Native::new(), tiny.path()).unwrap();
        assert_eq!(tagger.warnings(), [""; 0], "{name}");
        let tagged = tagger.tag([" ", &text, &text[..text.len() - 4]]).unwrap();
        let [blank, found, _] = Vec::from_iter(tagged.rows())[..] else { panic!() };
        let spans = found.iter().map(|entity| json!([entity.label, entity.characters.start, entity.characters.end]));
        assert_eq!(spans.collect::<Value>(), tiny.answer::<Value>("entities"), "{name}");
        assert_close(
            &Vec::from_iter(found.iter().map(|entity| entity.score)),
            &tiny.answer::<Vec<f32>>("scores"),
            1e-4,
        );
        assert!(blank.is_empty() && found.iter().all(|entity| text[entity.bytes.clone()] == entity.text));
    }
}

#[test]
fn a_long_text_is_tagged_in_windows_that_overlap() {
    let tiny = Tiny::new("modernbert-tagger");
    tiny.set(json!({"id2label": {"0": "B-a", "1": "B-b", "2": "B-c", "3": "B-d", "4": "B-e"}}));
    tiny.write("tokenizer_config.json", json!({"model_max_length": 18}));
    let tagger = Tagger::load(Native::new(), tiny.path()).unwrap();
    let letters = Vec::from_iter(('a'..='z').map(String::from));
    let tagged = |letters: &[String]| {
        let entities = tagger.tag([letters.join(" ")]).unwrap().rows().next().unwrap().to_vec();
        Vec::from_iter(entities.into_iter().map(|entity| (entity.text, entity.label, entity.score)))
    };
    // A window holds 16 letters, and the first leaves its last two to the next.
    assert_eq!(tagged(&letters), [&tagged(&letters[..16])[..14], &tagged(&letters[10..])[4..]].concat());
}

#[test]
fn positions_that_count_from_the_padding_leave_room_for_fewer_tokens() {
    for (name, limit) in [("plain-bert", 170), ("roberta", 168), ("xlm-roberta", 167), ("mpnet", 168)] {
        let embedder = Embedder::load(Native::new(), Tiny::new(name).path()).unwrap();
        assert_eq!(embedder.embed(["a ".repeat(200)]).unwrap().token_counts(), [limit]);
    }
}

#[test]
fn the_kind_of_problem_sets_the_scores() {
    let tiny = Tiny::new("distilbert");
    tiny.set(json!({"problem_type": "regression"}));
    let logits = own_scores(&tiny, Model::new(tiny.path()));
    let softmax =
        |row: &[f32]| Vec::from_iter(row.iter().map(|x| 1.0 / row.iter().map(|y| (y - x).exp()).sum::<f32>()));
    assert_close(&Vec::from_iter(logits.chunks(3).flat_map(softmax)), &tiny.answer::<Vec<f32>>("own"), 1e-4);
    tiny.set(json!({"problem_type": "multi_label_classification"}));
    let sigmoids = Vec::from_iter(logits.iter().map(|logit| 1.0 / (1.0 + (-logit).exp())));
    assert_close(&own_scores(&tiny, Model::new(tiny.path())), &sigmoids, 1e-6);
}

#[test]
fn settings_have_their_older_names_too() {
    let tiny = Tiny::new("modernbert");
    tiny.set(
        json!({"layer_types": null, "rope_parameters": null, "global_rope_theta": 160_000, "local_rope_theta": 1e4}),
    );
    assert_embeds(&tiny, Native::new());

    let tiny = Tiny::new("nomic");
    let own_names = json!({
        "model_type": "nomic_bert", "vocab_size": 58, "n_embd": 16, "n_head": 2, "n_layer": 2, "n_inner": 24,
        "activation_function": "swiglu", "rotary_emb_base": 1000, "rotary_emb_fraction": 1.0, "prenorm": false,
    });
    tiny.write("config.json", own_names);
    assert_embeds(&tiny, Native::new());
}

#[test]
fn settings_that_are_not_implemented_are_refused_by_name() {
    for (name, key, value) in [
        ("nomic", "prenorm", json!(true)),
        ("nomic", "moe_every_n_layers", json!(2)),
        ("mpnet", "relative_attention_num_buckets", json!(16)),
        ("modernbert", "layer_types", json!(["full_attention"])),
        ("modernbert", "global_attn_every_n_layers", json!(0)),
        ("deberta-v3", "pos_att_type", json!("c2p")),
        ("deberta-v3", "position_buckets", json!(1)),
        ("roberta", "pad_token_id", json!(u64::MAX)),
        ("roberta", "is_decoder", json!(true)),
    ] {
        let tiny = Tiny::new(name);
        tiny.set(json!({key: value}));
        assert_refused(TextClassifier::load(Ndarray::new(), tiny.path()), &[key]);
    }
}

#[test]
fn a_model_is_refused_for_a_task_that_is_not_its_own() {
    let (classifier, tagger) = (Tiny::new("roberta"), Tiny::new("roberta-tagger"));
    assert_refused(Reranker::load(Ndarray::new(), classifier.path()), &["cannot rerank", "classify texts"]);
    assert_refused(TextClassifier::load(Ndarray::new(), tagger.path()), &["cannot classify", "can tag"]);
    assert_refused(Tagger::load(Ndarray::new(), Tiny::new("bert").path()), &["cannot tag", "can embed"]);

    let among =
        |labels| TextClassifier::load(Ndarray::new(), classifier.path()).unwrap().classify_among(&labels, ["a"]);
    assert_refused(among(Labels::new([""; 0])), &["no labels"]);
    assert_refused(among(Labels::new(LABELS).template("a")), &["`{}`"]);
    classifier.set(json!({"id2label": {"0": "sad", "1": "calm", "2": "glad"}}));
    assert_refused(among(Labels::new(LABELS)), &["entailment", "sad, calm, glad"]);
}
