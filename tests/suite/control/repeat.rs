//! `while`.

use marline::{DType, Definition, Diagram, ErrorKind, Native, Ndarray, Tensor, Weights};

use crate::runs::{build, run, try_build, try_run};

/// One step of Collatz's sequence, and the count of steps.
fn collatz() -> Definition {
    let step = build(&["i64[]", "i64[]", "bool[]"], |_, x| {
        let next = (x[0] % 2).eq(0).select(x[0].floor_div(2), x[0] * 3 + 1);
        vec![next, x[1] + 1, next.ne(1)]
    });
    step.define("collatz")
}

fn steps_to_one() -> Diagram {
    build(&["i64[]"], |g, x| vec![g.root().repeat_while(&collatz(), &[x[0], g.dim(0), x[0].ne(1)])[1]])
}

#[test]
fn it_runs_until_its_condition_fails() {
    let diagram = Diagram::from_json(&steps_to_one().to_json().unwrap()).unwrap();
    for (start, steps) in [(1i64, 0i64), (6, 8), (27, 111)] {
        assert_eq!(run(&diagram, &[Tensor::scalar(start)]), [Tensor::scalar(steps)]);
    }
    assert!(diagram.cost().unwrap().flops().to_string().contains("turns"));
}

#[test]
fn a_limit_stops_a_loop_that_never_ends() {
    let program = steps_to_one().prepare(Native::new(), &Weights::new()).unwrap().with_turn_limit(8);
    assert!(program.run(&[Tensor::scalar(6i64)]).is_ok(), "the limit is for each run");
    let error = program.run(&[Tensor::scalar(0i64)]).unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains("limit of 8 turns"), "{error}");
    assert!(program.run(&[Tensor::scalar(6i64)]).is_ok());

    let each = steps_to_one().define("each");
    let nested = build(&["i64[n]"], |g, x| g.root().scan(&each, &[], x));
    let program = nested.prepare(Ndarray::new(), &Weights::new()).unwrap().with_turn_limit(15);
    assert_eq!(program.run(&[Tensor::vector(vec![6i64, 6])]).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn its_carries_keep_their_types() {
    let growing = build(&["f32[n]", "bool[]"], |_, x| vec![x[0].concat(x[0], 0), x[1]]).define("grow");
    let refusal = |types: &[&str]| try_build(types, |g, x| g.root().repeat_while(&growing, x)).unwrap_err().to_string();
    assert!(refusal(&["f32[n]", "bool[]"]).contains("its body gives back (f32[2*n], bool[])"));
    assert!(refusal(&["bool[]", "f32[n]"]).contains("condition as its last carry"));
}

#[test]
fn its_body_reads_params_and_has_no_derivative() {
    let shrink = build(&["f32[]", "bool[]"], |g, x| {
        let next = x[0] * g.param("factor", ());
        vec![next, next.gt(1)]
    });
    let shrink = shrink.define("shrink");
    let diagram = build(&["f32[]"], |g, x| {
        vec![g.scope("loop").repeat_while(&shrink, &[x[0], g.full(DType::Bool, (), true)])[0]]
    });
    let (start, factor) = (Tensor::scalar(12f32), Tensor::scalar(0.5f32));
    let weights = Weights::from_iter([("loop.factor", factor.clone())]);
    assert_eq!(try_run(&diagram, &weights, std::slice::from_ref(&start)).unwrap(), [Tensor::scalar(0.75f32)]);
    assert_eq!(run(&diagram.params_as_inputs(&["loop.factor"]).unwrap(), &[start, factor]), [Tensor::scalar(0.75f32)]);
    assert!(diagram.grad("y0", &["x0"]).unwrap_err().to_string().contains("while has no derivative"));
}
