//! The pictures in `docs/pictures`. `MARLINE_REDRAW=1 cargo test pictures` draws them again.

use std::fs;
use std::path::{Path, PathBuf};

use marline::draw::{Drawing, Format};
use marline::pretrained::Model;
use marline::{Attention, Builder, Diagram, nn};
use serde_json::{Map, json};

use crate::scratch::Folder;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn assert_current(name: &str, drawing: Drawing) {
    let path = project(&format!("docs/pictures/{name}.svg"));
    if std::env::var_os("MARLINE_REDRAW").is_some() {
        drawing.save(&path).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap().lines().eq(drawing.render(Format::Svg).unwrap().lines());
    assert!(is_current, "{name}.svg is stale: run `MARLINE_REDRAW=1 cargo test pictures`, and look at it");
}

#[test]
fn the_digit_classifier() {
    assert_current("digits", Drawing::load(project("models/digits/classifier.json")).unwrap());
}

#[test]
fn the_digit_classifiers_gradient() {
    let scored = Diagram::load(project("models/digits/scored.json")).unwrap();
    let gradient = scored.grad("loss", &["hidden.weight", "hidden.bias", "head.weight", "head.bias"]).unwrap();
    assert_current("digits-grad", Drawing::new(&gradient));
}

#[test]
fn an_attention_layer() {
    let g = Builder::new();
    let x = g.input("x", "f32[batch, length, 512]");
    let normed = nn::layer_norm(g.scope("norm"), x, 1e-5);
    let [q, k, v] =
        ["query", "key", "value"].map(|name| nn::split_heads(nn::linear_no_bias(g.scope(name), normed, 512), 8));
    let attended = nn::merge_heads(q.attention(k, v, None, Attention::default().causal(true)));
    let layer = g.finish([("y", x + nn::linear_no_bias(g.scope("output"), attended, 512))]).unwrap();
    assert_current("attention", Drawing::new(&layer));
}

#[test]
fn a_whole_decoder() {
    let folder = hollow_llama();
    let (decoder, _) = Model::new(folder.0.path()).diagram().unwrap();
    assert_current("decoder", Drawing::new(&decoder).depth(1));
}

/// A checkpoint with the sizes of SmolLM2-135M, whose weights are a hole in a sparse file.
fn hollow_llama() -> Folder {
    let (folder, [layers, words, width, keys, hidden]) = (Folder::new(), [30, 49152, 576, 192, 1536u64]);
    let config = json!({
        "model_type": "llama", "num_hidden_layers": layers, "vocab_size": words, "hidden_size": width,
        "intermediate_size": hidden, "num_attention_heads": 9, "num_key_value_heads": 3, "rope_theta": 100000,
        "rms_norm_eps": 1e-5, "tie_word_embeddings": true,
    });
    folder.with("config.json", config.to_string());
    let layer: [(&str, &[u64]); 9] = [
        ("input_layernorm", &[width]),
        ("self_attn.q_proj", &[width, width]),
        ("self_attn.k_proj", &[keys, width]),
        ("self_attn.v_proj", &[keys, width]),
        ("self_attn.o_proj", &[width, width]),
        ("post_attention_layernorm", &[width]),
        ("mlp.gate_proj", &[hidden, width]),
        ("mlp.up_proj", &[hidden, width]),
        ("mlp.down_proj", &[width, hidden]),
    ];
    let (mut header, mut end) = (Map::new(), 0);
    let mut add = |name: &str, shape: &[u64]| {
        let offsets = [end, end + 2 * shape.iter().product::<u64>()];
        header
            .insert(format!("model.{name}.weight"), json!({"dtype": "BF16", "shape": shape, "data_offsets": offsets}));
        end = offsets[1];
    };
    add("embed_tokens", &[words, width]);
    add("norm", &[width]);
    (0..layers).for_each(|index| layer.iter().for_each(|(name, shape)| add(&format!("layers.{index}.{name}"), shape)));
    let header = serde_json::to_vec(&header).unwrap();
    let start = [&(header.len() as u64).to_le_bytes()[..], &header].concat();
    let file = fs::File::options().write(true).open(folder.with("model.safetensors", &start)).unwrap();
    file.set_len(start.len() as u64 + end).unwrap();
    folder
}
