//! The command line on ONNX files.

use marline::{Diagram, Tensor};

use crate::onnx_writer::Graph;
use crate::scratch::Folder;

#[test]
fn the_commands_take_onnx_files() {
    let folder = Folder::new();
    let graph = Graph::new("x: i64[n]").with("w", Tensor::vector(Vec::from_iter(100..140i64)));
    folder.with("m.ONNX", graph.nodes("y = Gather w x").outputs("y").file(18));
    folder.with("ones.onnx", Graph::new("x: i64[1]").nodes("y = Expand 1 x").outputs("y").file(18));
    folder.stdout("import m.ONNX -o m.json");
    for (graph, wanted) in [("m.ONNX", vec![102]), ("m.json", vec![102]), ("ones.onnx", vec![1, 1])] {
        assert_eq!(folder.json(&format!("run {graph} --input x=[2]"))["y"]["data"], serde_json::json!(wanted));
    }
    folder.with("axis.onnx", Graph::new("x: i64[1]").nodes("y = Unsqueeze 1 x").outputs("y").file(18));
    folder.assert_fails("import axis.onnx -o axis.json", 1, &["Unsqueeze", "`x`"]);
    folder.assert_fails("import m.ONNX -o m.ONNX", 2, &["writes a graph file"]);
    assert!(!folder.path("axis.json").exists());
}

#[test]
fn import_fixes_the_sizes_that_it_is_given() {
    let folder = Folder::new();
    let graph = Graph::new("x: f32[b, n]").subgraph("T", Graph::new("").nodes("t = Squeeze x [1]").outputs("t"));
    let graph = graph.subgraph("E", Graph::new("").nodes("e = Identity x").outputs("e"));
    let nodes = "s = Shape x start=1; c = Equal s 1; y = If c then_branch=T else_branch=E";
    folder.with("m.onnx", graph.nodes(nodes).outputs("y").file(18));
    folder.assert_fails("import m.onnx -o m.json", 1, &["If"]);
    folder.stdout("import m.onnx --dim n=1 -o m.json");
    assert_eq!(Diagram::load(folder.path("m.json")).unwrap().outputs()[0].ty().to_string(), "f32[b]");
    folder.assert_fails("import m.onnx --dim m=1 -o m.json", 1, &["no symbol `m`", "b, n"]);
    folder.assert_fails("import m.onnx --dim n=1,n=2 -o m.json", 2, &["twice"]);
    folder.with("ones.onnx", Graph::new("count: i64[1]").nodes("y = Expand 1 count").outputs("y").file(18));
    folder.with("axis.onnx", Graph::new("axis: i64[1]").nodes("y = Unsqueeze 1 axis").outputs("y").file(18));
    folder.assert_fails("import axis.onnx -o m.json", 1, &["--dim axis=N"]);
    folder.stdout("import ones.onnx --dim count=2 -o m.json");
    assert_eq!(folder.json("run m.json")["y"]["data"].to_string(), "[1,1]");
}

#[test]
fn a_run_takes_a_rank_that_the_file_omits_from_the_tensor() {
    let folder = Folder::new();
    folder.with("m.onnx", Graph::new("").unranked("x").nodes("y = Shape x").outputs("y").file(18));
    for (x, shape) in [("5", "[]"), ("[1,2]", "[2]"), ("[[[1,2]]]", "[1,1,2]")] {
        assert_eq!(folder.json(&format!("run m.onnx --input x={x}"))["y"]["data"].to_string(), shape);
    }
    folder.assert_fails("import m.onnx -o m.json", 1, &["`x`", "number of axes"]);
}
