//! Models that are an ONNX graph and a tokenizer.

use marline::Native;
use marline::pretrained::{Embedder, Model, Reranker, Tagger, Task};
use serde_json::json;

use super::fixture::{Tiny, assert_close};
use crate::onnx_writer::Graph;
use crate::scratch::assert_refused;

pub const INPUTS: &str = "attention_mask: i64[n, s]; input_ids: i32[n, s]; token_type_ids: i64[n, s]";

/// A token's state is its id, and the number of its text in a pair. `[CLS]` is 2, `[SEP]` 3, `a` 4 and `b` 5.
pub fn graph(inputs: &str, nodes: &str, outputs: &str) -> Graph {
    let states = "ids = Cast input_ids to=1; types = Cast token_type_ids to=1; mask = Cast attention_mask to=1;
        x = Unsqueeze ids [2]; y = Unsqueeze types [2]; states = Concat x y axis=2";
    Graph::new(inputs).nodes(states).nodes(nodes).outputs(outputs)
}

/// Of a family that is not known.
pub fn repository(file: &str, graph: &Graph) -> Tiny {
    let tiny = Tiny::new("bert");
    tiny.set(json!({"model_type": "novel", "novelty": 1}));
    std::fs::remove_file(tiny.folder.path("model.safetensors")).unwrap();
    tiny.folder.with(file, graph.file(17));
    tiny
}

fn embed(tiny: &Tiny) -> Vec<f32> {
    let embedder = Embedder::load(Native::new(), tiny.path()).unwrap();
    assert_eq!(embedder.warnings(), [""; 0]);
    embedder.embed(["a", "b b b"]).unwrap().rows().flatten().copied().collect()
}

#[test]
fn states_are_pooled_as_the_settings_say_and_by_their_mean_without_any() {
    let tiny =
        repository("onnx/model.onnx", &graph(INPUTS, "last_hidden_state = Identity states", "last_hidden_state"));
    assert_close(&embed(&tiny), &[3.0, 0.0, 4.0, 0.0], 1e-6);
    for (positions, limit) in [(16, 16), (514, 512)] {
        tiny.set(json!({"max_position_embeddings": positions}));
        assert_eq!(Embedder::load(Native::new(), tiny.path()).unwrap().max_tokens(), limit);
    }
    std::fs::remove_file(tiny.folder.path("config.json")).unwrap();
    tiny.write("1_Pooling/config.json", json!({"pooling_mode": "max"}));
    assert_eq!(embed(&tiny), [4.0, 0.0, 5.0, 0.0]);
}

#[test]
fn a_graph_that_pools_gives_its_own_embedding() {
    let nodes = "token_embeddings = Identity states; sentence_embedding = ReduceMax states axes=[1] keepdims=0";
    let tiny = repository("model.onnx", &graph(INPUTS, nodes, "token_embeddings sentence_embedding"));
    assert_eq!(embed(&tiny), [4.0, 0.0, 5.0, 0.0]);
}

#[test]
fn logits_rerank_or_tag() {
    let nodes = "second = Mul ids types; real = Mul second mask; logits = ReduceSum real [1]";
    let tiny = repository("onnx/model.onnx", &graph(INPUTS, nodes, "logits"));
    assert_eq!(Model::new(tiny.path()).task().unwrap(), Task::Rerank);
    let scores = Reranker::load(Native::new(), tiny.path()).unwrap().score("a", ["b", "a a"]).unwrap();
    assert_eq!(scores.as_slice(), [5.0 + 3.0, 4.0 + 4.0 + 3.0]);

    let tiny = repository("model.onnx", &graph(INPUTS, "logits = Add states [0.0,4.5]", "logits"));
    tiny.set(json!({"id2label": {"0": "I-LATE", "1": "O"}}));
    assert_eq!(
        Tagger::load(Native::new(), tiny.path()).unwrap().tag(["a b c a"]).unwrap().rows().next().unwrap()[0].text,
        "b c"
    );
}

#[test]
fn weights_in_another_form_win() {
    let tiny = Tiny::new("bert");
    tiny.write("onnx/model.onnx", "not a graph");
    assert_eq!(Embedder::load(Native::new(), tiny.path()).unwrap().dimensions(), 32);
}

#[test]
fn graphs_that_are_no_text_encoders_are_refused() {
    let loaded = |inputs: &str, output: &str| {
        let tiny = repository("model.onnx", &graph(inputs, &format!("{output} = Identity states"), output));
        Embedder::load(Native::new(), tiny.path())
    };
    assert_refused(loaded(INPUTS, "other"), &["`other`", "last_hidden_state"]);
    assert_refused(loaded(&format!("{INPUTS}; past: f32[n]"), "last_hidden_state"), &["`past`"]);
    assert_refused(loaded(&INPUTS.replace(", s]", ", 8]"), "last_hidden_state"), &["dynamic"]);
    assert_refused(loaded(INPUTS, "logits"), &["last_hidden_state"]);
}
