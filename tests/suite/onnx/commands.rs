//! The flags for exporting, for seeds and for loops.

use crate::onnx_writer::Graph;
use crate::scratch::Folder;

#[test]
fn a_graph_is_exported_with_its_weights() {
    let folder = Folder::new();
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/models/digits-conv");
    for file in ["classifier.json", "weights.safetensors"] {
        folder.with(file, std::fs::read(format!("{model}/{file}")).unwrap());
    }
    folder.stdout("export classifier.json -o digits.onnx");
    let run = |graph: &str| folder.json(&format!("run {graph} --random --dim batch=3 --backend ndarray"));
    assert_eq!(run("digits.onnx"), run("classifier.json"));
    folder.assert_fails("export digits.onnx -o digits.onnx", 2, &["would replace"]);
    folder.assert_fails("export classifier.json --cache -o other.onnx", 2, &["--cache"]);
}

#[test]
fn a_seed_is_given_on_importing_or_on_running() {
    let folder = Folder::new();
    folder.with("noise.onnx", Graph::new("").nodes("y = RandomNormal shape=[3]").outputs("y").file(18));
    folder.stdout("import noise.onnx --seed 5 -o noise.json");
    assert_eq!(folder.json("run noise.json"), folder.json("run noise.onnx --seed 5"));
    assert_eq!(folder.json("run noise.json --seed 0"), folder.json("run noise.onnx"));
    assert_ne!(folder.json("run noise.json"), folder.json("run noise.onnx"));
}

#[test]
fn max_turns_stops_a_loop() {
    let body = Graph::new("i: i64[]; on: bool[]; v: f32[]").nodes("next = Neg v").outputs("on next");
    let endless = Graph::new("x: f32[]").subgraph("FLIP", body).nodes("y = Loop _ _ x body=FLIP").outputs("y");
    let folder = Folder::new();
    folder.with("endless.onnx", endless.file(18));
    for command in ["run", "bench", "verify"] {
        folder.assert_fails(&format!("{command} endless.onnx --random --max-turns 50"), 1, &["limit of 50 turns"]);
    }
}
