//! Past a limit comes a refusal; below it, no recursion over a graph's length.

use marline::{Builder, DType, Diagram, Dim, ErrorKind, Ndarray, Tensor, Weights};
use serde_json::{Map, Value, json};

use crate::scratch::{assert_mentions, assert_refused, body, graph_file};

fn load(main: Value, definitions: Value) -> marline::Result<Diagram> {
    Diagram::from_json(&graph_file(main, definitions).to_string())
}

#[track_caller]
fn assert_past_a_limit<T: std::fmt::Debug>(result: marline::Result<T>, word: &str) {
    assert_eq!(result.as_ref().unwrap_err().kind(), ErrorKind::Limit, "{result:?}");
    assert_refused(result, &["limit", word]);
}

fn with_input(ty: &str) -> marline::Result<Diagram> {
    load(body(ty, json!([{"op": "neg", "in": ["x"], "out": ["y"]}])), json!({}))
}

/// Definitions `f0`, `f1`, ..., each of which calls the next `calls` times; the last negates.
fn nested_calls(depth: usize, calls: usize) -> marline::Result<Diagram> {
    let wire = |index: usize| {
        if index == 0 {
            "x".into()
        } else if index == calls {
            "y".into()
        } else {
            format!("w{index}")
        }
    };
    let caller = |level: usize| {
        let call = |i| json!({"op": "call", "definition": format!("f{level}"), "in": [wire(i)], "out": [wire(i + 1)]});
        body("i32[]", (0..calls).map(call).collect())
    };
    let mut definitions: Map<_, _> = (1..depth).map(|level| (format!("f{}", level - 1), caller(level))).collect();
    definitions.insert(format!("f{}", depth - 1), body("i32[]", json!([{"op": "neg", "in": ["x"], "out": ["y"]}])));
    load(caller(0), definitions.into())
}

fn run(diagram: &Diagram, x: i32) -> Vec<Tensor> {
    diagram.prepare(Ndarray::new(), &Weights::new()).unwrap().run(&[Tensor::scalar(x)]).unwrap()
}

#[test]
fn rank() {
    with_input(&format!("f32[{}]", "1,".repeat(32))).unwrap();
    assert_past_a_limit(with_input(&format!("f32[{}]", "1,".repeat(33))), "32");
    assert_past_a_limit(
        Tensor::from_json(&("[".repeat(100_000) + &"]".repeat(100_000)), &"f32[]".parse().unwrap()),
        "32",
    );
}

#[test]
fn dims() {
    assert_past_a_limit(with_input(&format!("f32[{}n{}]", "(".repeat(100_000), ")".repeat(100_000))), "32");
    let product: Vec<String> = (0..40).map(|i| format!("(a{i} + b{i})")).collect();
    assert_past_a_limit(with_input(&format!("f32[{}]", product.join("*"))), "1024");
}

#[test]
fn a_bad_dim_names_its_own_cause() {
    let n = Dim::symbol("n");
    let wide: Dim = (0..2000).map(|i| Dim::symbol(&format!("s{i}"))).sum();
    let deep = (0..40).fold(n, |dim, _| dim.floor_div("m"));
    let causes = [
        (n * i64::MAX * 2, "overflows"),
        (n.floor_div(0), "divides by zero"),
        (Dim::symbol("3d"), "misnames"),
        (Dim::from("n +"), "text"),
        (wide, "1024"),
        (deep, "deeper"),
    ];
    for (dim, cause) in causes {
        let g = Builder::new();
        let message = g.finish([("y", g.full(DType::F32, [(dim + 1).max(2)], 0))]).unwrap_err().to_string();
        assert_eq!(Vec::from_iter(causes.iter().map(|each| each.1).filter(|word| message.contains(word))), [cause]);
    }
}

#[test]
fn a_graph_with_too_many_dims_stops_no_other() {
    // Each size multiplies out to about 900 factors.
    let product = format!("{}*(a + b + c + d)", ["n"; 100].join("*"));
    let size = |i| json!({"op": "dim", "value": format!("{product}*(h + {i})"), "out": [format!("y{i}")]});
    let greedy = || load(json!({"inputs": [], "ops": Vec::from_iter((1..3000).map(size)), "outputs": []}), json!({}));
    let first = greedy().unwrap_err().to_string();
    assert_mentions(&first, &["2000000", "one load or build"]);
    with_input("f32[later*(sizes + 1)]").unwrap();
    assert_eq!(greedy().unwrap_err().to_string(), first);
}

#[test]
fn depth_of_calls() {
    let deepest = nested_calls(64, 1).unwrap();
    assert_eq!(run(&Diagram::from_json(&deepest.to_json().unwrap()).unwrap(), 5), [Tensor::scalar(-5)]);
    assert_past_a_limit(nested_calls(65, 1), "64");
    assert_past_a_limit(nested_calls(10_000, 1), "64");
}

#[test]
fn boxes_after_inlining() {
    assert_past_a_limit(nested_calls(60, 2), "boxes");
}

#[test]
fn deeply_nested_json() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let file = graph_file(body("f32[]", json!([{"op": "neg", "meta": "DEEP", "in": ["x"], "out": ["y"]}])), json!({}));
    assert_refused(Diagram::from_json(&file.to_string().replace("\"DEEP\"", &deep)), &["`meta`", "limit"]);
}

#[test]
fn a_long_chain_written_backwards_needs_little_stack() {
    const LENGTH: usize = 20_000;
    let wire = |index: usize| if index == LENGTH { "y".into() } else { format!("w{index}") };
    let step =
        move |i| json!({"op": "add", "in": [if i == 0 { "x".into() } else { wire(i) }, "x"], "out": [wire(i + 1)]});
    let work = move || {
        let diagram = load(body("i32[]", (0..LENGTH).rev().map(step).collect()), json!({})).unwrap();
        run(&Diagram::from_json(&diagram.to_json().unwrap()).unwrap(), 1)
    };
    let outputs = std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
    assert_eq!(outputs, [Tensor::scalar(LENGTH as i32 + 1)]);
}
