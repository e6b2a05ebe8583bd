//! `vmap` through calls, branches, loops, custom ops and computed sizes.

use serde_json::json;

use super::vmap::{assert_law, assert_law_for_any_inputs};
use super::*;
use crate::{Conv, ErrorKind};

#[test]
fn control_flow_maps_once_and_twice() {
    for (seed, flow) in (0..).zip(control_flow()) {
        assert_law_for_any_inputs(&flow, seed);
        assert_law_for_any_inputs(&flow.vmap(&["x0", "x2"], "inner").unwrap(), seed);
    }
}

#[test]
fn an_example_never_runs_what_it_did_not_choose() {
    let look_up = definition("look_up", &["f32[3]", "i64[]"], |_, x| vec![x[0].gather(x[1], 0)]);
    let missing = definition("missing", &["f32[3]", "i64[]"], |_, x| vec![x[0].sum(..)]);
    let guarded = diagram(&["f32[3]", "i64[]"], |g, x| g.root().branch(x[1].lt(3), &look_up, &missing, x));
    let turn = definition("turn", &["f32[3]", "f32[]", "i64[]", "bool[]"], |_, x| {
        vec![x[0], x[1] + x[0].gather(x[2], 0), x[2] + 1, x[2].lt(2)]
    });
    let tail = diagram(&["f32[3]", "i64[]"], |g, x| {
        g.root().repeat_while(&turn, &[x[0], g.full(DType::F32, (), 0), x[1], x[1].lt(3)])
    });
    for indices in [[99, 0, 2], [7, 8, 9], [0, 1, 2]] {
        let examples = indices.map(|index: i64| vec![Tensor::vector(vec![1f32, 20.0, 300.0]), Tensor::scalar(index)]);
        assert_law(&guarded, &Weights::new(), &[1], &examples);
        assert_law(&tail, &Weights::new(), &[1], &examples);
    }

    // The root of a negative number would put NaN in the gradient, chosen or not.
    let root = definition("root", &["f64[]"], |_, x| vec![x[0].sqrt()]);
    let same = definition("same", &["f64[]"], |_, x| vec![x[0]]);
    let safe = diagram(&["f64[]"], |g, x| g.root().branch(x[0].gt(0), &root, &same, x));
    let slopes = safe.vmap(&["x0"], "b").unwrap().reverse_derivative().unwrap();
    let inputs = [vec![-1.0, 4.0], vec![1.0, 1.0]].map(Tensor::vector);
    assert_eq!(numbers(&run(&slopes, &Weights::new(), &inputs)[0]), [1.0, 0.25]);
}

#[test]
fn it_commutes_with_the_reverse_derivative() {
    let rounded = straight_through();
    let custom = diagram(&["f64[m]", "f64[]"], |g, x| vec![g.root().call(&rounded, x)[0].sin()]);
    let rng = &mut Rng::with_seed(0);
    for source in control_flow().into_iter().take(2).chain([custom]) {
        let (weights, count) = (random_weights(rng, &source), source.inputs().len());
        let pullback = source.reverse_derivative().unwrap();
        let all = |diagram: &Diagram| input_names(diagram, &Vec::from_iter(0..diagram.inputs().len()));
        let inside = pullback.vmap(&all(&pullback), "b").unwrap();
        let outside = saved(&source.vmap(&all(&pullback)[..count], "b").unwrap()).reverse_derivative().unwrap();
        let inputs = random_inputs(rng, &inside);
        assert_close(&run(&outside, &weights, &inputs), &run(&inside, &weights, &inputs), &outside);
    }
}

#[test]
fn a_custom_op_sums_the_gradient_of_an_operand_that_is_shared() {
    let rounded = straight_through();
    let custom = diagram(&["f64[m]", "f64[]"], |g, x| g.root().call(&rounded, x));
    assert_law_for_any_inputs(&custom, 0);
    let slopes = custom.vmap(&["x0"], "b").unwrap().reverse_derivative().unwrap();
    let rows = |elements: [f64; 4]| Tensor::new([2, 2], elements.to_vec()).unwrap();
    let gradients = run(&slopes, &Weights::new(), &[rows([1.0, 2.0, 3.0, 4.0]), Tensor::scalar(0.5), rows([1.0; 4])]);
    assert_eq!(gradients, [rows([0.5; 4]), Tensor::scalar(10.0)]);
}

#[test]
fn a_call_keeps_its_definition_and_its_own_symbols() {
    let layer =
        definition("layer", &["f32[batch, 3]", "f32[3]"], |g, x| vec![x[0].matmul(g.param("w", (3, 3))), x[1].exp()]);
    let twice = diagram(&["f32[n, 3]", "f32[3]"], |g, x| g.scope("b").call(&layer, &g.scope("a").call(&layer, x)));
    assert_law_for_any_inputs(&twice, 0);
    assert_eq!(twice.vmap(&["x0"], "batch").unwrap().definitions().len(), 1);
}

#[test]
fn a_loop_over_examples_is_told_every_symbol() {
    let conv = diagram(&["f32[n]", "f32[1, 1, 3]"], |_, x| {
        vec![x[0].concat(x[0], 0).unsqueeze(0).unsqueeze(0).conv(x[1], None, Conv::default())]
    });
    assert_law_for_any_inputs(&conv, 0);
}

#[test]
fn only_sizes_that_differ_between_examples_are_refused() {
    fn kept<'g>(g: &'g Builder, x: &[Wire<'g>]) -> Vec<Wire<'g>> {
        g.op("compress", json!({}), x)
    }
    let (rng, types) = (&mut Rng::with_seed(0), ["f32[n]", "bool[n]"]);
    let inner = definition("kept", &types, kept);
    let called = diagram(&types, |g, x| g.root().call(&inner, x));
    for source in [diagram(&types, kept), called] {
        assert_law(&source, &Weights::new(), &[0], &[random_inputs(rng, &source), random_inputs(rng, &source)]);
        let refusal = source.vmap(&["x1"], "b").unwrap_err();
        assert_eq!((refusal.kind(), refusal.op()), (ErrorKind::Unsupported, Some("compress")));
        assert_eq!(refusal.location().unwrap().file(), file!());
        assert!(source.vmap(&["x0"], source.computed_symbols()[0].as_str()).is_err());
    }
    let chosen = diagram(&["bool[]", "f32[n]", "bool[n]"], |g, x| g.root().branch(x[0], &inner, &inner, &x[1..]));
    assert_eq!(chosen.vmap(&["x0"], "b").unwrap_err().op(), Some("if"));
    assert_law(&chosen, &Weights::new(), &[1], &[random_inputs(rng, &chosen), random_inputs(rng, &chosen)]);

    let total = definition("total", &types, |g, x| vec![kept(g, x)[0].cumsum(0).sum(..)]);
    assert_law_for_any_inputs(&diagram(&types, |g, x| g.root().call(&total, x)), 1);
}
