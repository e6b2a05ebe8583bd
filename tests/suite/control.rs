//! Calls, branches and scans, and what a program asks of its inputs and weights.

mod computed;
mod repeat;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use marline::{Backend, Call, DType, Diagram, ErrorKind, Ndarray, Primitive, Result, Tensor, Weights, bf16};

use crate::runs::{build, counting, floats, run, try_build, try_run};

/// The error of a run, which must have this kind and these words.
#[track_caller]
fn assert_fails(diagram: &Diagram, weights: &Weights, inputs: &[Tensor], kind: ErrorKind, words: &str) {
    let error = try_run(diagram, weights, inputs).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

fn weights<const N: usize>(tensors: [(&str, Tensor); N]) -> Weights {
    let mut weights = Weights::new();
    tensors.into_iter().for_each(|(name, tensor)| weights.insert(name, tensor));
    weights
}

#[test]
fn each_call_binds_the_definitions_symbols_anew() {
    let size = build(&["f32[n, m]"], |g, x| vec![g.dim(x[0].dim(0) * 10 + x[0].dim(1))]).define("size");
    let diagram = build(&["f32[m, n]"], |g, x| [x[0], x[0].t()].map(|x| g.root().call(&size, &[x])[0]).to_vec());
    assert_eq!(run(&diagram, &[counting([2, 3])]), [23i64, 32].map(Tensor::scalar));
}

#[test]
fn a_branchs_conditions_and_errors_count_only_when_it_runs() {
    let peak = build(&["f32[n]"], |_, x| vec![x[0].max(0)]).define("peak");
    let broken = build(&["f32[n]"], |g, _| vec![(g.dim(1) % 0).cast(DType::F32)]).define("broken");
    let diagram = build(&["bool[]", "f32[n]"], |g, x| g.root().branch(x[0], &peak, &broken, &x[1..]));
    let (inputs, none) = (|choice: bool, size| [Tensor::scalar(choice), counting([size])], Weights::new());
    assert!(diagram.conditions().is_empty());
    assert_eq!(run(&diagram, &inputs(true, 3)), [Tensor::scalar(2f32)]);
    assert_fails(&diagram, &none, &inputs(true, 0), ErrorKind::Condition, "max needs an axis that is not empty");
    assert_fails(&diagram, &none, &inputs(false, 0), ErrorKind::Value, "mod divides an integer by zero");
}

#[test]
fn scans_nest_and_find_their_params_in_scope() {
    let cell = build(&["f32[]", "f32[]"], |g, x| vec![x[0] * g.param("decay", ()) + x[1], x[0]]).define("cell");
    let row = build(&["f32[]", "f32[n]"], |g, x| g.scope("cell").scan(&cell, &x[..1], &x[1..])).define("row");
    let diagram = build(&["f32[]", "f32[a, b]"], |g, x| g.scope("rows").scan(&row, &x[..1], &x[1..]));
    let weights = weights([("rows.cell.decay", Tensor::scalar(2f32))]);
    let results = try_run(&diagram, &weights, &[Tensor::scalar(1f32), counting([2, 2])]).unwrap();
    assert_eq!(results, [Tensor::scalar(27f32), floats([2, 2], &[1.0, 2.0, 5.0, 12.0])]);
}

#[derive(Default)]
struct CountingProducts(AtomicUsize);

impl Backend for CountingProducts {
    type Value = <Ndarray as Backend>::Value;

    fn upload(&self, tensor: &Tensor) -> Result<Self::Value> {
        Ndarray::new().upload(tensor)
    }

    fn download(&self, value: Self::Value) -> Result<Tensor> {
        Ndarray::new().download(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Self::Value>, call: &Call) -> Result<Self::Value> {
        self.0.fetch_add(usize::from(matches!(primitive, Primitive::Matmul)), Ordering::Relaxed);
        Ndarray::new().apply(primitive, operands, call)
    }
}

#[test]
fn what_is_the_same_in_every_turn_of_a_scan_runs_once() {
    let square = "f32[2, 2]";
    let cell = build(&[square, square, square], |_, x| vec![x[0], x[1] + x[0].matmul(x[0]) * x[2]]).define("cell");
    let diagram = build(&[square, square, "f32[n, 2, 2]"], |g, x| g.root().scan(&cell, &x[..2], &x[2..]));
    let backend = Arc::new(CountingProducts::default());
    let program = diagram.prepare(backend.clone(), &Weights::new()).unwrap();
    let inputs = [floats([2, 2], &[1.0, 2.0, 3.0, 4.0]), floats([2, 2], &[0.0; 4]), floats([3, 2, 2], &[1.0; 12])];
    assert_eq!(program.run(&inputs).unwrap()[1], floats([2, 2], &[21.0, 30.0, 45.0, 66.0]));
    assert_eq!(backend.0.load(Ordering::Relaxed), 1);
}

#[test]
fn control_ops_check_their_definitions() {
    let same = build(&["f32[n]"], |_, x| x.to_vec()).define("same");
    let grows = build(&["f32[n]", "f32[]"], |_, x| vec![x[0].concat(x[0], 0)]).define("grows");
    let total = build(&["f32[n]"], |_, x| vec![x[0].sum(0)]).define("total");
    let refusals = [
        (try_build(&["i32[3]"], |g, x| g.root().call(&same, x)), ErrorKind::DType, "call"),
        (try_build(&["f32[3]"], |g, x| g.root().call(&grows, x)), ErrorKind::Arity, "call"),
        (
            try_build(&["bool[]", "f32[3]"], |g, x| g.root().branch(x[0], &same, &total, &x[1..])),
            ErrorKind::Shape,
            "if",
        ),
        (try_build(&["f32[]", "f32[3]"], |g, x| g.root().branch(x[0], &same, &same, &x[1..])), ErrorKind::DType, "if"),
        (try_build(&["f32[3]"], |g, x| g.root().scan(&grows, x, x)), ErrorKind::Shape, "scan"),
    ];
    for (diagram, kind, op) in refusals {
        let error = diagram.unwrap_err();
        assert_eq!((error.kind(), error.op()), (kind, Some(op)), "{error}");
    }
}

#[test]
fn inputs_have_to_fit_their_ports() {
    let diagram = build(&["f32[n]", "f32[2*n]"], |_, x| vec![x[0].concat(x[0], 0) + x[1]]);
    let fails = |inputs: &[Tensor], words| assert_fails(&diagram, &Weights::new(), inputs, ErrorKind::Input, words);
    fails(&[counting([2])], "takes the inputs (x0: f32[n], x1: f32[2*n]), but is given 1");
    fails(&[Tensor::vector(vec![1i32]), counting([2])], "`x0` must be f32[n], but is i32[1]");
    fails(&[counting([2]), counting([5])], "`x1` must be f32[2*n], where n = 2 (from `x0`), but is f32[5]");
}

#[test]
fn a_symbol_that_no_input_binds_is_given() {
    let diagram = build(&[], |g, _| vec![g.full(DType::F32, ["count"], 0)]);
    let program = diagram.prepare(Ndarray::new(), &Weights::new()).unwrap();
    assert_eq!(program.run_with(&[], &[("count", 1)]).unwrap(), [counting([1])]);
    assert!(program.run(&[]).unwrap_err().to_string().contains("`count`"));
    assert!(program.run_with(&[], &[("cuont", 1)]).unwrap_err().to_string().contains("did you mean `count`?"));
}

#[test]
fn weights_have_to_fit_their_params_but_may_be_narrower() {
    let diagram = build(&[], |g, _| vec![g.param("bias", [1]) + 0.001]);
    let narrow = weights([("bias", Tensor::vector(vec![bf16::ONE]))]);
    assert_eq!(try_run(&diagram, &narrow, &[]).unwrap(), [floats([1], &[1.001])]);
    assert_fails(&diagram, &weights([("bais", counting([1]))]), &[], ErrorKind::Weights, "did you mean `bais`?");
    assert_fails(&diagram, &weights([("bias", counting([2]))]), &[], ErrorKind::Weights, "hold f32[2]");
    assert_fails(&diagram, &weights([("bias", Tensor::vector(vec![1f64]))]), &[], ErrorKind::Weights, "hold f64[1]");
}

#[test]
fn a_run_time_error_names_the_op_that_was_written() {
    let (diagram, line) = (build(&["f32[n]", "u8[]"], |_, x| vec![x[0].gather(x[1], 0)]), line!());
    let error = try_run(&diagram, &Weights::new(), &[counting([3]), Tensor::scalar(71u8)]).unwrap_err();
    assert!(error.to_string().starts_with("gather has the index 71, out of range for an axis of 3"), "{error}");
    assert_eq!(error.location().and_then(|location| location.line()), Some(line));
}

#[test]
fn a_tensor_too_large_to_allocate_is_an_error() {
    let huge = [1i64 << 30, 1 << 27];
    let diagrams = [
        build(&["f32[]"], |_, x| vec![x[0].broadcast(huge)]),
        build(&["f32[]"], |_, x| vec![x[0].broadcast(huge).cumsum(0)]),
        build(&["f32[]"], |g, x| vec![x[0] + g.arange(DType::F32, 0, 1i64 << 57, 1)]),
    ];
    for diagram in diagrams {
        assert_fails(&diagram, &Weights::new(), &[counting([])], ErrorKind::Limit, "too large");
    }
}

#[test]
fn a_view_of_a_huge_broadcast_costs_nothing() {
    let diagram = build(&["f32[2]"], |_, x| vec![x[0].broadcast([1i64 << 50, 2]).t().index((.., -1))]);
    assert_eq!(run(&diagram, &[counting([2])]), [counting([2])]);
}
