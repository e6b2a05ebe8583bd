//! Graph files: what survives saving, and what is refused.

use marline::{Builder, DType, Diagram, ErrorKind, Ndarray, Tensor, Weights};
use serde_json::{Value, json};

use crate::scratch::{Folder, assert_refused, body, graph_file};
use crate::version1::VERSION_1;

fn load(file: &Value) -> marline::Result<Diagram> {
    Diagram::from_json(&file.to_string())
}

fn saved(diagram: &Diagram) -> Value {
    serde_json::from_str(&diagram.to_json().unwrap()).unwrap()
}

fn negation() -> Value {
    graph_file(body("f32[2]", json!([{"op": "neg", "in": ["x"], "out": ["y"]}])), json!({}))
}

fn run(diagram: &Diagram, weights: &Weights, inputs: &[Tensor]) -> Vec<Tensor> {
    diagram.prepare(Ndarray::new(), weights).unwrap().run(inputs).unwrap()
}

#[test]
fn meta_weights_and_unused_definitions_survive() {
    let path = format!("{VERSION_1}/control.json");
    let original: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let diagram = Diagram::load(path).unwrap();
    assert_eq!(diagram.weights_location(), Some("control.safetensors"));
    let file = saved(&diagram);
    for kept in ["/weights", "/meta", "/main/inputs", "/main/params", "/main/ops", "/definitions/unused/ops"] {
        assert_eq!(file.pointer(kept).unwrap(), original.pointer(kept).unwrap(), "{kept}");
    }
    assert_eq!(file["main"]["outputs"][5]["meta"], "an input under another name");
}

#[test]
fn literals_keep_their_bits() {
    let mut rng = fastrand::Rng::with_seed(3);
    for &dtype in DType::ALL {
        let mut bytes: Vec<u8> = (0..200 * dtype.size()).map(|_| rng.u8(..)).collect();
        // One bit of each exponent cleared: text keeps no NaN's payload.
        bytes.iter_mut().skip(1).step_by(2).for_each(|byte| *byte &= 0xef);
        let tensor = Tensor::from_bytes(dtype, [200], &bytes).unwrap();
        let g = Builder::new();
        let diagram = g.finish([("y", g.constant(tensor.clone()))]).unwrap();
        assert_eq!(run(&load(&saved(&diagram)).unwrap(), &Weights::new(), &[]), [tensor]);
    }
    let file = saved(&Diagram::load(format!("{VERSION_1}/sources.json")).unwrap()).to_string();
    assert!(file.contains("[18446744073709551615]") && file.contains(r#"[-0.0,0.1,"nan","inf","-inf"]"#), "{file}");
}

#[test]
fn saving_puts_one_op_on_a_line() {
    let g = Builder::new();
    let x = g.input("x", "f32[n, 2]");
    let diagram = g.finish([("y", x.matmul(g.param("w", (2, 3))).softmax(0)), ("copy", x)]).unwrap();
    let expected = r#"{
  "format": "marline",
  "version": 1,
  "weights": "w.npz",
  "main": {
    "inputs": [
      {"name": "x", "type": "f32[n, 2]"}
    ],
    "params": [
      {"name": "w", "type": "f32[2, 3]"}
    ],
    "ops": [
      {"op": "matmul", "in": ["x", "w"], "out": ["matmul_1"]},
      {"op": "softmax", "axis": 0, "in": ["matmul_1"], "out": ["y"]}
    ],
    "outputs": [
      {"name": "y", "type": "f32[n, 3]"},
      {"name": "copy", "wire": "x", "type": "f32[n, 2]"}
    ]
  }
}
"#;
    assert_eq!(diagram.with_weights_location("w.npz").to_json().unwrap(), expected);
}

#[test]
fn names_that_clash_are_told_apart() {
    let named_f =
        |op: &str| load(&graph_file(body("f32[2]", json!([{"op": op, "in": ["x"], "out": ["y"]}])), json!({})));
    let g = Builder::new();
    let mut wire = g.input("x", "f32[2]");
    for op in ["neg", "exp", "neg"] {
        [wire] = g.root().call_n(&named_f(op).unwrap().define("f"), &[wire]);
    }
    let calls = g.finish([("x", wire)]).unwrap();
    let diagram =
        calls.clone().then(&calls).unwrap().then(&Diagram::copy(&["f32[2]".parse().unwrap()]).unwrap()).unwrap();
    let file = saved(&diagram);
    assert_eq!(file["definitions"].as_object().unwrap().keys().collect::<Vec<_>>(), ["f", "f_1"]);
    assert!(load(&file).unwrap().equivalent(&diagram));

    let g = Builder::new();
    let ambiguous = g.finish([("y", g.input("w", "f32[]") + g.param("w", ()))]).unwrap();
    assert_refused(ambiguous.to_json(), &["input", "param", "`w`"]);
}

#[test]
fn ops_may_come_in_any_order_in_a_file_from_windows() {
    let ops = json!([{"op": "sub", "in": ["b", "a"], "out": ["y"]}, {"op": "mul", "in": ["a", "a"], "out": ["b"]},
        {"op": "neg", "in": ["x"], "out": ["a"]}]);
    let text = format!("\u{feff}{:#}", graph_file(body("i32[]", ops), json!({}))).replace('\n', "\r\n");
    let diagram = Diagram::load(Folder::new().with("my graph.JSON", text)).unwrap();
    assert_eq!(run(&diagram, &Weights::new(), &[Tensor::scalar(3)]), [Tensor::scalar(12)]);
}

#[test]
fn an_error_says_what_where_and_why() {
    let ops = json!([{"op": "relu", "in": ["x"], "out": ["h"]}, {"op": "matmul", "in": ["h", "x"], "out": ["y"]}]);
    let call = json!([{"op": "call", "definition": "dense", "in": ["x"], "out": ["y"]}]);
    let error = load(&graph_file(body("f32[2, 3]", call), json!({"dense": body("f32[2, 3]", ops)}))).unwrap_err();
    assert_eq!((error.kind(), error.op()), (ErrorKind::Shape, Some("matmul")));
    let expected = "matmul cannot contract 3 with 2
  at <json>, dense, op 2: y = matmul(h, x)
     h : f32[2, 3]
     x : f32[2, 3]";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn mistakes_are_named() {
    let call = |name: &str| json!([{"op": "call", "definition": name, "in": ["x"], "out": ["y"]}]);
    let cases: &[(&str, &str, Value, &[&str])] = &[
        ("", "format", json!("onnx"), &["`onnx`"]),
        ("", "version", json!(2), &["version 2"]),
        ("", "version", json!("1"), &["`version`", "whole number"]),
        ("", "wieghts", json!("w"), &["`wieghts`", "did you mean `weights`"]),
        ("", "main", json!([]), &["must be an object"]),
        ("", "definitions", json!({"f": body("f32[2]", call("g")), "g": body("f32[2]", call("f"))}), &["f → g → f"]),
        ("/main", "ops", call("f"), &["no definition `f`"]),
        ("/main", "ouputs", json!([]), &["did you mean `outputs`"]),
        ("/main", "params", json!([{"name": "x", "type": "f32[]"}]), &["`x`", "an input and a param"]),
        ("/main", "outputs", json!([{"name": "y"}, {"name": "y", "wire": "x"}]), &["two outputs", "`y`"]),
        ("/main", "ops", json!([{"op": "neg", "in": ["x"], "outs": ["y"]}]), &["op 1", "`out`", "`outs`"]),
        ("/main/inputs/0", "type", json!("f33[2]"), &["`f33`", "input 1", "`x`"]),
        ("/main/outputs/0", "type", json!("f32[3]"), &["`y`", "f32[3]", "f32[2]"]),
        ("/main/outputs/0", "wire", json!("ghost"), &["`ghost`", "output 1"]),
        ("/main/ops/0", "op", json!("negg"), &["did you mean `neg`"]),
        ("/main/ops/0", "axis", json!(0), &["neg", "`axis`"]),
        ("/main/ops/0", "in", json!("x"), &["`in`", "a list"]),
        ("/main/ops/0", "in", json!(["xx"]), &["`xx`", "did you mean `x`"]),
        ("/main/ops/0", "in", json!(["y"]), &["cycle: y → y"]),
        ("/main/ops/0", "out", json!(["y", "z"]), &["neg", "results"]),
        ("/main/ops/0", "out", json!(["x"]), &["`x`", "an input and op 1"]),
    ];
    for (place, key, value, words) in cases {
        let mut file = negation();
        file.pointer_mut(place).unwrap()[key] = value.clone();
        assert_refused(load(&file), words);
    }
    let text = negation().to_string();
    assert_refused(
        Diagram::from_json(&text.replace(r#""op":"neg""#, r#""op":"neg","op":"abs""#)),
        &["`op` appears twice"],
    );
    assert_refused(Diagram::from_json(&format!("\n\n{text},")), &["line 3"]);
}
