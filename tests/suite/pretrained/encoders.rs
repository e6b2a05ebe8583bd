//! Embedders and cross-encoders.

use marline::pretrained::{Embedder, Model, Reranker, Task};
use marline::{Backend, DType, Native, Ndarray, Tensor};
use serde_json::{Value, json};

use super::fixture::{Tiny, assert_close};
use super::gguf::writer::File;
use crate::scratch::{assert_mentions, assert_refused};

fn embed(tiny: &Tiny, backend: impl Backend) -> Vec<f32> {
    let embeddings = Embedder::load(backend, tiny.path()).unwrap().embed(tiny.answer::<Vec<String>>("texts")).unwrap();
    embeddings.rows().flatten().copied().collect()
}

fn describe_modules(tiny: &Tiny, last: &str) {
    let module = |path, kind| json!({"path": path, "type": format!("sentence_transformers.models.{kind}")});
    tiny.write("modules.json", json!([module("", "Transformer"), module("1_Pooling", "Pooling"), module("2", last)]));
}

#[test]
fn each_pooling_matches_transformers() {
    let tiny = Tiny::new("bert");
    assert_close(&embed(&tiny, Ndarray::new()), &tiny.answer::<Vec<f32>>("mean"), 1e-4);
    for (mode, config) in [
        ("mean", json!({"pooling_mode_mean_tokens": true, "pooling_mode_lasttoken": false})),
        ("cls", json!({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})),
        ("max", json!({"pooling_mode_max_tokens": true})),
        ("max", json!({"pooling_mode": "max"})),
    ] {
        tiny.write("1_Pooling/config.json", config);
        assert_close(&embed(&tiny, Native::new()), &tiny.answer::<Vec<f32>>(mode), 1e-4);
    }
    describe_modules(&tiny, "Normalize");
    let mut unit: Vec<f32> = tiny.answer("max");
    for row in unit.chunks_mut(32) {
        let length = row.iter().map(|value| value * value).sum::<f32>().sqrt();
        row.iter_mut().for_each(|value| *value /= length);
    }
    assert_close(&embed(&tiny, Native::new()), &unit, 1e-4);
}

#[test]
fn a_decoder_embeds_by_its_last_token() {
    let tiny = Tiny::new("qwen3-embedding");
    let loaded = || Embedder::load(Native::new(), tiny.path()).unwrap();
    assert_mentions(loaded().warnings().concat(), &["names no pooling"]);
    assert_close(&embed(&tiny, Ndarray::new()), &tiny.answer::<Vec<f32>>("last"), 1e-4);
    assert_eq!(Model::new(tiny.path()).task().unwrap(), Task::Generate);

    describe_modules(&tiny, "Dropout");
    tiny.write("1_Pooling/config.json", json!({"pooling_mode_lasttoken": true}));
    tiny.write("tokenizer_config.json", json!({"padding_side": "left"}));
    assert_eq!(loaded().warnings(), [""; 0]);
    assert_close(&embed(&tiny, Native::new()), &tiny.answer::<Vec<f32>>("last"), 1e-4);
    assert_eq!(Model::new(tiny.path()).task().unwrap(), Task::EmbedText);
}

#[test]
fn a_gguf_decoder_embeds_if_it_names_a_pooling() {
    let (tiny, texts) = (Tiny::new("qwen3"), ["a rope", "Hi there"]);
    let mut file = File::of(&tiny, false);
    assert_eq!(Model::new(file.write(&tiny, "a.gguf")).task().unwrap(), Task::Generate);
    let model = Model::new(file.set(json!({"qwen3.pooling_type": 3})).write(&tiny, "a.gguf"));
    assert_eq!(model.task().unwrap(), Task::EmbedText);
    let embedder = Embedder::load(Native::new(), model).unwrap();
    assert_eq!(embedder.warnings(), [""; 0]);

    describe_modules(&tiny, "Normalize");
    tiny.write("1_Pooling/config.json", json!({"pooling_mode": "lasttoken"}));
    let wanted = Embedder::load(Native::new(), tiny.path()).unwrap().embed(texts).unwrap();
    assert_close(
        embedder.embed(texts).unwrap().tensor().as_slice().unwrap(),
        wanted.tensor().as_slice().unwrap(),
        1e-4,
    );
}

#[test]
fn a_two_way_decoder_embeds_through_its_dense_layers() {
    let tiny = Tiny::new("embedding-gemma");
    let modules = [("", "Transformer"), ("1", "Pooling"), ("2", "Dense"), ("3", "Dense"), ("4", "Normalize")];
    let module = |(path, kind)| json!({"path": path, "type": format!("sentence_transformers.models.{kind}")});
    tiny.write("modules.json", json!(modules.map(module)));
    tiny.write("1/config.json", json!({"pooling_mode_mean_tokens": true}));
    for (folder, shape) in [(2, [20, 16]), (3, [6, 20])] {
        let linear = json!({"out_features": shape[0], "bias": false, "activation_function": "torch.nn.Identity"});
        tiny.write(&format!("{folder}/config.json"), linear);
        tiny.write_tensors(&format!("{folder}/model.safetensors"), &json!({"linear.weight": shape}));
    }
    let wanted: Vec<f32> = tiny.answer("after_dense");
    assert_close(&embed(&tiny, Ndarray::new()), &wanted, 1e-4);
    assert_close(&embed(&tiny, Native::new()), &wanted, 1e-4);

    // The second text, with a token of padding.
    tiny.folder.stdout("export . -o graph.json");
    let outputs = tiny.folder.json("run graph.json --input input_ids=[[0,9,3,7]] --input attention_mask=[[1,1,1,0]]");
    let exported: Vec<f32> = serde_json::from_value(outputs["sentence_embedding"]["data"].clone()).unwrap();
    assert_close(&exported, &wanted[6..12], 1e-4);
}

#[test]
fn prefixed_weights_with_gamma_and_beta_give_the_same() {
    let tiny = Tiny::new("bert");
    let rename = |name: &str| name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
    tiny.store(DType::F32, |name| (!name.starts_with("pooler")).then(|| format!("bert.{}", rename(name))));
    assert_close(&embed(&tiny, Native::new()), &tiny.answer::<Vec<f32>>("mean"), 1e-4);
}

#[test]
fn an_embedding_has_the_same_bits_in_any_batch() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut text = |_| (0..random.usize(0..20)).flat_map(|_| [random.lowercase(), ' ']).collect::<String>();
    let texts: Vec<String> = (0..200).map(&mut text).collect();
    let others = ["bert", "qwen3-embedding", "embedding-gemma", "clip"];
    for name in others.into_iter().chain(super::tasks::FAMILIES) {
        let embedder = Embedder::load(Native::new(), Tiny::new(name).path()).unwrap();
        let together = embedder.embed(&texts).unwrap();
        for (text, row) in texts.iter().zip(together.rows()) {
            assert_eq!(embedder.embed([text]).unwrap().rows().next(), Some(row), "{name}: {text:?}");
        }
        assert_eq!(embedder.embed([""; 0]).unwrap().tensor().shape(), [0, embedder.dimensions()]);
    }
}

#[test]
fn the_checkpoint_sets_the_limit_and_the_default_prompt() {
    let tiny = Tiny::new("bert");
    tiny.write("sentence_bert_config.json", json!({"max_seq_length": 5}));
    tiny.write("config_sentence_transformers.json", json!({"default_prompt_name": "q", "prompts": {"q": "q "}}));
    let embedder = Embedder::load(Native::new(), tiny.path()).unwrap();
    let (book, sparse) = ("a b c ".repeat(500_000), format!("a{}b", " ".repeat(5000)));
    let embeddings = embedder.embed(["a b", "a b c", &book, &sparse]).unwrap();
    assert_eq!(embeddings.truncated(), [1, 2]);
    assert_eq!(embedder.prefix("q").unwrap(), "q ");
    assert_refused(embedder.prefix("query"), &["no prompt `query`", "it has q"]);
    let plain = embedder.embed_with_prefix("", ["q a b"]).unwrap();
    assert!(embeddings.rows().all(|row| plain.rows().next() == Some(row)));
}

#[test]
fn other_modules_and_poolings_are_refused_by_name() {
    let tiny = Tiny::new("bert");
    let loaded = || Embedder::load(Ndarray::new(), tiny.path());
    tiny.write("1_Pooling/config.json", json!({"pooling_mode": "median"}));
    assert_refused(loaded(), &["median", "mean"]);
    tiny.write("1_Pooling/config.json", "{}");
    describe_modules(&tiny, "LSTM");
    assert_refused(loaded(), &["LSTM", "Normalize"]);
    tiny.set(json!({"position_embedding_type": "relative_key"}));
    assert_refused(loaded(), &["relative_key", "absolute"]);
    assert_refused(Reranker::load(Ndarray::new(), Tiny::new("bert").path()), &["cannot rerank"]);
}

#[test]
fn heads_that_read_every_token_are_in_the_diagram() {
    for (class, head, outputs) in [
        ("BertForTokenClassification", "classifier", &["logits"][..]),
        ("BertForQuestionAnswering", "qa_outputs", &["start_logits", "end_logits"]),
    ] {
        let tiny = Tiny::new("bert");
        tiny.set(json!({"architectures": [class]}));
        let mut shapes: Value = tiny.answer("tensors");
        shapes[format!("{head}.weight")] = json!([2, 32]);
        shapes[format!("{head}.bias")] = json!([2]);
        tiny.write_tensors("model.safetensors", &shapes);
        let (diagram, weights) = Model::new(tiny.path()).diagram().unwrap();
        assert!(diagram.outputs()[2..].iter().map(|port| port.name()).eq(outputs.iter().copied()));

        let inputs = [4i64, 1, 0].map(|value| Tensor::new([1, 1], vec![value]).unwrap());
        let results = diagram.prepare(Ndarray::new(), &weights).unwrap().run(&inputs).unwrap();
        let floats = |tensor: &Tensor| tensor.as_slice::<f32>().unwrap().to_vec();
        let [matrix, bias] = ["weight", "bias"].map(|name| floats(&weights.get(&format!("{head}.{name}")).unwrap()));
        let product = |row: &[f32]| row.iter().zip(floats(&results[0])).map(|(a, b)| a * b).sum::<f32>();
        let want: Vec<f32> = matrix.chunks(32).zip(bias).map(|(row, bias)| product(row) + bias).collect();
        assert_close(&results[2..].iter().flat_map(floats).collect::<Vec<_>>(), &want, 1e-5);
    }
}

#[test]
fn a_cross_encoder_matches_transformers_on_short_and_truncated_pairs() {
    let tiny = Tiny::new("cross-encoder");
    let (texts, scores): (Vec<String>, Vec<f32>) = (tiny.answer("texts"), tiny.answer("scores"));
    let plain = Reranker::load(Ndarray::new(), tiny.path()).unwrap().score(&texts[0], &texts).unwrap();
    assert_close(plain.as_slice(), &scores, 1e-4);
    let reranker = Reranker::load(Native::new(), tiny.path()).unwrap();
    assert_close(reranker.score(&texts[0], &texts).unwrap().as_slice(), &scores, 1e-4);

    // A pair has three special tokens, and the query one more.
    let room = reranker.max_tokens() - 4;
    assert_eq!(reranker.score("a", ["b ".repeat(room), "b ".repeat(room + 1)]).unwrap().truncated(), [1]);
}
