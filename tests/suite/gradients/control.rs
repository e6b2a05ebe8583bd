//! Gradients through `call`, `if` and `scan`, and of the params within their definitions.

use marline::{DType, Definition, Tensor, Weights};

use super::{assert_two_orders, diagram, numbers, run};

fn layer(param: &'static str) -> Definition {
    diagram(&["f64[k]"], |g, x| {
        let weight = g.root().typed_param(param, "f64[k, k]".parse().unwrap());
        vec![x[0].matmul(weight).tanh()]
    })
    .define(param)
}

/// `(state, count, gain, row) → (state, count, gain, state², count)`: the gain is passed on, and the count an integer.
fn cell() -> Definition {
    diagram(&["f64[k]", "i64[]", "f64[]", "f64[k]"], |g, x| {
        let [state] = g.scope("mix").call_n(&layer("w"), &[x[0] * x[2] + x[3]]);
        vec![state, x[1] + 1, x[2], state * state * x[1], x[1]]
    })
    .define("cell")
}

#[test]
fn calls_share_params_by_scope() {
    let twice = diagram(&["f64[n]"], |g, x| {
        ["a", "b", "a"].into_iter().fold(x.to_vec(), |x, scope| g.scope(scope).call(&layer("w"), &x))
    });
    assert_two_orders(&twice, 0);
}

#[test]
fn either_branch() {
    for holds in [true, false] {
        let choice = diagram(&["f64[n]"], |g, x| {
            let y = g.scope("s").branch(g.full(DType::Bool, (), holds), &layer("left"), &layer("right"), x);
            g.scope("s").call(&layer("left"), &y)
        });
        assert_two_orders(&choice, 1);
    }
}

#[test]
fn the_other_branch_does_not_run() {
    let root = diagram(&["f32[]"], |_, x| vec![x[0].sqrt()]).define("root");
    let negate = diagram(&["f32[]"], |_, x| vec![-x[0]]).define("negate");
    let choice = diagram(&["f32[]"], |g, x| g.root().branch(x[0].gt(0), &root, &negate, x));
    let outputs = run(&choice.grad("y0", &["x0"]).unwrap(), &[Tensor::scalar(-4f32)], &Weights::new());
    assert_eq!(numbers(&outputs[1]), [-1.0]);
}

#[test]
fn scans() {
    let types = ["f64[n]", "i64[]", "f64[]", "f64[t, n]"];
    assert_two_orders(&diagram(&types, |g, x| g.scope("rnn").scan(&cell(), &x[..3], &x[3..])), 2);
    for output in [0, 3] {
        assert_two_orders(&diagram(&types, |g, x| vec![g.root().scan(&cell(), &x[..3], &x[3..])[output]]), 3);
    }
    assert_two_orders(&diagram(&types, |g, x| g.root().scan(&cell(), &x[..3], &[x[3].index(..0)])), 4);
}

#[test]
fn carries_that_start_constant_and_change_places() {
    let body = diagram(&["f64[]", "f64[]", "f64[]"], |_, x| vec![x[1], (x[0] + x[1] * x[2]).sin()]).define("turn");
    let one = |g| marline::Builder::full(g, DType::F64, (), 1);
    let g = marline::Builder::new();
    let last = g.root().scan(&body, &[one(&g), one(&g)], &[g.input("x", "f64[t]")]);
    assert_two_orders(&g.finish([("y", last[0])]).unwrap(), 5);
}

#[test]
fn a_branch_in_a_scan_in_a_scan() {
    let inner = diagram(&["f64[k]", "f64[]"], |g, x| {
        g.scope("pick").branch(x[1].gt(0), &layer("up"), &layer("down"), &[x[0] + x[1]])
    });
    let outer =
        diagram(&["f64[k]", "f64[j]"], |g, x| g.scope("in").scan(&inner.clone().define("inner"), &x[..1], &x[1..]));
    let nest =
        diagram(&["f64[n]", "f64[2, m]"], |g, x| g.scope("out").scan(&outer.clone().define("outer"), &x[..1], &x[1..]));
    assert_two_orders(&nest, 6);
}

#[test]
fn many_contributions_to_a_half_are_summed_in_f32() -> marline::Result<()> {
    use marline::{Tensor, bf16};
    let step = crate::runs::build(&["bf16[]"; 3], |_, x| vec![x[0], x[1] + x[0], x[1]]).define("step");
    let scanned = crate::runs::build(&["bf16[]"; 2], |g, x| {
        let results = g.root().scan(&step, x, &[g.full(marline::DType::BF16, [4096], 0)]);
        vec![results[1], results[2].sum(..)]
    });
    let unrolled = crate::runs::build(&["bf16[]"; 2], |_, x| vec![(0..1024).fold(x[1], |sum, _| sum + x[0])]);
    for (diagram, of, wrt, wanted) in
        [(&scanned, "y0", "x0", 4096.0), (&scanned, "y1", "x1", 4096.0), (&unrolled, "y0", "x0", 1024.0)]
    {
        let zeros = [Tensor::scalar(bf16::ZERO), Tensor::scalar(bf16::ZERO)];
        assert_eq!(crate::runs::run(&diagram.grad(of, &[wrt])?, &zeros)[1], Tensor::scalar(bf16::from_f32(wanted)));
    }
    Ok(())
}
