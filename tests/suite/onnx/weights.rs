//! Which of a file's tensors become params, and where their data may lie.

use std::collections::BTreeSet;

use marline::onnx::Model;
use marline::{Ndarray, Tensor, Weights};

use super::noise;
use crate::onnx_writer::{Graph, Message, run, tensor, tensor_header};
use crate::scratch::{Folder, assert_refused};

#[test]
fn large_tensors_are_params_and_listed_elements_are_read() {
    let small = tensor("i8[2]", "[-3, 4]");
    let graph = Graph::new("").with("large", noise(&[40])).with("unused", noise(&[41]));
    let graph = graph.initializer(tensor_header("small", &small).int(5, -3).int(5, 4)).outputs("large small");
    let imported = graph.model(18).import().unwrap();
    assert_eq!(imported.1.names().collect::<Vec<_>>(), ["large"]);
    assert_eq!(run(&imported, &[]).unwrap(), [noise(&[40]), small]);
}

#[test]
fn small_weights_and_biases_are_params_and_settings_are_not() {
    let graph = Graph::new("x: f32[1, 1, 2, 2]").with("mask", tensor("f32[2]", r#"[0, "-inf"]"#));
    let graph = graph.with("scales", tensor("f32[4]", "[1, 1, 2, 2]")).with("shape", tensor("i64[1]", "[4]"));
    let graph = graph.with("eps", noise(&[1])).with("column", noise(&[2, 1])).with("w", noise(&[1, 1, 1, 1]));
    let graph = graph.with("b", noise(&[1])).with("v", noise(&[2])).function("Shift", "y = Identity x");
    for (nodes, wanted) in [
        ("y = Conv x w b", vec!["b", "w"]),
        ("p = MatMul x column; same = local.Shift b; y = Add same p", vec!["b", "column"]),
        ("y = LayerNormalization x v", vec!["v"]),
        ("d = Div x eps; y = Mul d v", vec!["v"]),
        ("y = BatchNormalization x b b eps eps", vec!["b"]),
        ("y = Add x v", vec!["v"]),
        ("a = Add x eps; m = Mul a v; y = Add m mask", vec![]),
        ("y = Resize x _ scales", vec![]),
        ("y = Reshape x shape", vec![]),
        ("y = QuantizeLinear x v axis=2", vec![]),
    ] {
        let (_, weights) = graph.clone().nodes(nodes).outputs("y").model(18).import().unwrap();
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(weights.names())), wanted, "{nodes}");
    }
}

#[test]
fn weights_that_lack_a_small_bias_run_with_the_files_and_training_moves_it() {
    let graph = Graph::new("x: f32[n, 40]").with("w", noise(&[40, 1])).with("b", tensor("f32[1]", "[3]"));
    let graph = graph.nodes("y = Gemm x w b; loss = ReduceMean y keepdims=0").outputs("loss");
    let (diagram, _) = graph.model(18).import().unwrap();
    let old = Weights::from_iter([("w", Tensor::new([40, 1], vec![0f32; 40]).unwrap())]);
    let x = [noise(&[2, 40])];
    assert_eq!(run(&(diagram.clone(), old.clone()), &x).unwrap(), [Tensor::scalar(3f32)]);
    assert_refused(diagram.prepare(Ndarray::new(), &Weights::new()), &["lack the param w"]);

    let trainer = marline::train::Trainer::new(&diagram, "loss").optimizer(marline::train::Optimizer::sgd(0.0));
    let trained = trainer.learning_rate(1.0).epochs(1).fit(Ndarray::new(), &x, &old).unwrap();
    assert_eq!(trained.get("b").unwrap(), tensor("f32[1]", "[2]"));
}

#[test]
fn a_default_is_found_within_a_branch_and_a_scope() {
    let then = Graph::new("").with("b", tensor("f32[2]", "[1, 2]")).nodes("t = Add x b").outputs("t");
    let graph = Graph::new("x: f32[2]; c: bool[]").subgraph("T", then).nodes("y = If c then_branch=T else_branch=T");
    let diagram = graph.outputs("y").model(18).import().unwrap().0.scoped("outer").unwrap();
    assert_eq!(diagram.params()[0].name(), "outer.b");
    let inputs = [tensor("f32[2]", "[10, 20]"), Tensor::scalar(true)];
    assert_eq!(run(&(diagram, Weights::new()), &inputs).unwrap(), [tensor("f32[2]", "[11, 22]")]);
}

#[cfg(unix)]
#[test]
fn external_data_may_be_a_blob_that_a_cache_shares() {
    let (folder, w) = (Folder::new(), noise(&[40]));
    let location = Message::default().bytes(1, "location").bytes(2, "m.data");
    let graph = Graph::new("").initializer(tensor_header("w", &w).int(14, 1).bytes(13, location)).outputs("w");
    let model = folder.with("hub/models--a--b/snapshots/0123/onnx/m.onnx", graph.file(18));
    let blob = folder.path("hub/models--a--b/blobs/etag");
    std::fs::create_dir(blob.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(&blob, model.with_file_name("m.data")).unwrap();
    let import = |target: &str| {
        std::os::unix::fs::symlink(folder.with(target, w.as_bytes()), &blob).unwrap();
        let read = Model::open(&model).unwrap().import().and_then(|(_, weights)| weights.get("w"));
        std::fs::remove_file(&blob).unwrap();
        read
    };
    assert_eq!(import("hub/blobs/ab/abcd").unwrap(), w);
    assert_refused(import("hub/other"), &["outside the model's folder"]);
}

#[test]
fn external_data_is_read_from_inside_the_models_folder_only() {
    let (folder, w) = (Folder::new(), noise(&[40]));
    std::fs::create_dir(folder.path("model")).unwrap();
    let data = [&[0; 3], w.as_bytes()].concat();
    let (outside, _) = (folder.with("outside.bin", &data), folder.with("model/inside.bin", &data));
    let import = |location: &str, offset: &str| {
        let entry = |key, value| Message::default().bytes(1, key).bytes(2, value);
        let tensor =
            tensor_header("w", &w).int(14, 1).bytes(13, entry("location", location)).bytes(13, entry("offset", offset));
        Model::open(folder.with("model/m.onnx", Graph::new("").initializer(tensor).outputs("w").file(18)))?.import()
    };
    assert_eq!(import("./inside.bin", "3").unwrap().1.get("w").unwrap(), w);
    assert_refused(import("inside.bin", "4"), &["`w`", "past the end"]);
    assert_refused(import("absent.bin", "0"), &["absent.bin"]);
    assert_refused(import("../outside.bin", "3"), &["outside the model's folder"]);
    assert_refused(import(outside.to_str().unwrap(), "3"), &["outside the model's folder"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.path("model/link.bin")).unwrap();
        assert_refused(import("link.bin", "3"), &["outside the model's folder"]);
    }
}
