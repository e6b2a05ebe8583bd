//! Sizes that are computed from data.

use marline::{Builder, DType, Definition, Diagram, Dim, ErrorKind, Tensor, Weights, draw};

use super::assert_fails;
use crate::runs::{build, counting, floats, run, try_build};

fn vector(elements: &[f32]) -> Tensor {
    Tensor::vector(elements.to_vec())
}

fn positives() -> Diagram {
    build(&["f32[n]"], |_, x| vec![x[0].compress(x[0].gt(0), 0)])
}

/// The outputs, which a trip through a graph file must not change.
fn run_saved(diagram: &Diagram, inputs: &[Tensor]) -> Vec<Tensor> {
    let again = Diagram::from_json(&diagram.to_json().unwrap()).unwrap();
    assert!(again.equivalent(diagram));
    assert_eq!(run(&again, inputs), run(diagram, inputs));
    run(diagram, inputs)
}

#[test]
fn a_box_that_only_names_a_size_waits_for_it() {
    let diagram = build(&["i64[n]", "f32[]"], |g, x| {
        let size = x[0].sum(..).bind();
        vec![x[1].broadcast([size * 2]), g.dim(size + 1), g.constant(counting([9])).narrow(0, size, 2)]
    });
    assert_eq!((diagram.symbols(), diagram.computed_symbols()), (vec!["n".to_owned()], vec!["_1".to_owned()]));
    let inputs = |sizes: &[i64]| [Tensor::vector(sizes.to_vec()), Tensor::scalar(5f32)];
    assert_eq!(run_saved(&diagram, &inputs(&[3, -1])), [vector(&[5.0; 4]), Tensor::scalar(3i64), vector(&[2.0, 3.0])]);
    assert_eq!(run(&diagram.select_outputs(&["y1"]).unwrap(), &inputs(&[7])[..1]), [Tensor::scalar(8i64)]);
    assert_fails(&diagram, &Weights::new(), &inputs(&[-2]), ErrorKind::Value, "bind computes the negative size -2");
    assert_fails(&diagram, &Weights::new(), &inputs(&[8]), ErrorKind::Condition, "where _1 = 8 (computed)");
    let stretching = diagram.select_outputs(&["y0"]).unwrap();
    assert_fails(&stretching, &Weights::new(), &inputs(&[i64::MAX]), ErrorKind::Limit, "");
}

#[test]
fn a_file_may_name_a_size_before_the_op_that_binds_it() {
    let file = r#"{"format": "marline", "version": 1, "main": {"inputs": [{"name": "n", "type": "i64[]"}], "ops": [
        {"op": "full", "type": "f32[_1]", "value": 1, "out": ["ones"]},
        {"op": "nonzero", "in": ["n"], "out": ["unnamed"]},
        {"op": "bind", "binds": ["_1"], "in": ["n"], "out": ["places"]}],
        "outputs": [{"name": "ones"}, {"name": "unnamed"}]}}"#;
    let outputs = run(&Diagram::from_json(file).unwrap(), &[Tensor::scalar(2i64)]);
    assert_eq!((&outputs[0], outputs[1].shape()), (&vector(&[1.0; 2]), &[1, 0][..]));
    let circular = file.replace(r#""in": ["n"], "out": ["places"]"#, r#""in": ["ones"], "out": ["places"]"#);
    assert!(Diagram::from_json(&circular).unwrap_err().to_string().contains("form a cycle"));
}

#[test]
fn selections_may_be_empty() {
    let diagram = build(&["f32[a, b]"], |_, x| vec![x[0].nonzero(), x[0].compress(x[0].gt(1), 0), x[0].unique()[0]]);
    let shapes = |x| Vec::from_iter(run_saved(&diagram, &[x]).iter().map(|y| y.shape().to_vec()));
    assert_eq!(shapes(floats([2, 2], &[0.0; 4])), [vec![0, 2], vec![0], vec![1, 2]]);
    assert_eq!(shapes(counting([0, 3])), [vec![0, 2], vec![0], vec![0, 3]]);
    assert_eq!(shapes(counting([3, 0])), [vec![0, 2], vec![0], vec![1, 0]]);
    assert_eq!(shapes(counting([2, 3])), [vec![5, 2], vec![4], vec![2, 3]]);
}

#[test]
fn an_arange_takes_computed_bounds() {
    let diagram = build(&["i64[]", "i64[]", "i64[]"], |_, x| vec![x[0].arange_to(x[1], x[2])]);
    for (bounds, wanted) in [([1i64, 8, 3], vec![1i64, 4, 7]), ([5, 0, -2], vec![5, 3, 1]), ([5, 0, 2], vec![])] {
        assert_eq!(run(&diagram, &bounds.map(Tensor::scalar)), [Tensor::vector(wanted)]);
    }
}

#[test]
fn two_counts_are_different_sizes_until_they_are_assumed_equal() {
    let sum = |assumes: bool| {
        try_build(&["f32[n]"], |_, x| {
            let (high, low) = (x[0].compress(x[0].gt(0), 0), x[0].compress(x[0].lt(0), 0));
            vec![high + if assumes { low.assume(high.shape()) } else { low }]
        })
    };
    assert!(sum(false).unwrap_err().to_string().contains("cannot broadcast [_1] with [_2]"));
    assert_eq!(run(&sum(true).unwrap(), &[vector(&[3.0, -1.0])]), [vector(&[2.0])]);
    assert_fails(&sum(true).unwrap(), &Weights::new(), &[vector(&[3.0])], ErrorKind::Condition, "equal sizes");
}

#[test]
fn composition_keeps_computed_sizes_apart() {
    let lowered = build(&["f32[n]"], |_, x| vec![x[0] - 1.0]);
    let left = positives().then(&lowered).unwrap().then(&positives()).unwrap();
    let right = positives().then(&lowered.then(&positives()).unwrap()).unwrap();
    assert!(left.equivalent(&right) && !left.equivalent(&positives()));
    assert_eq!(run_saved(&left, &[vector(&[3.0, -1.0, 0.5])]), [vector(&[2.0])]);

    let inputs = [vector(&[1.0, 2.0]), vector(&[-1.0, 2.0])];
    assert_eq!(run_saved(&positives().tensor(&positives()).unwrap(), &inputs), [vector(&[1.0, 2.0]), vector(&[2.0])]);
    // A given symbol is not captured by a computed one of its name, on either side.
    let namesake = build(&["f32[_1]"], |_, x| vec![x[0]]);
    assert_eq!(run(&namesake.clone().tensor(&positives()).unwrap(), &inputs)[1], vector(&[2.0]));
    assert_eq!(
        run(&positives().tensor(&namesake).unwrap(), &[inputs[1].clone(), inputs[0].clone()])[0],
        vector(&[2.0])
    );
    assert_eq!(run(&positives().substitute([("n", Dim::symbol("_1"))]).unwrap(), &inputs[1..]), [vector(&[2.0])]);
}

#[test]
fn each_call_computes_its_own_sizes_and_tests_its_own_conditions() {
    let inner = build(&["f32[n]"], |_, x| {
        let kept = x[0].compress(x[0].gt(0), 0);
        vec![kept.concat(kept, 0), x[0].compress(x[0].gt(1), 0).max(0)]
    });
    let inner = inner.define("inner");
    let diagram = build(&["f32[n]"], |g, x| {
        let first = g.root().call(&inner, x);
        [g.root().call(&inner, &[first[0] - 1.0]), first].concat()
    });
    assert_eq!(diagram.outputs()[0].ty().to_string(), "f32[2*_2]");
    let wanted = [vector(&[2.0; 4]), Tensor::scalar(2f32), vector(&[3.0, 1.0, 3.0, 1.0]), Tensor::scalar(3f32)];
    for diagram in [&diagram, &diagram.inline().unwrap()] {
        assert_eq!(run_saved(diagram, &[vector(&[3.0, 0.0, 1.0])]), wanted);
        assert_fails(diagram, &Weights::new(), &[vector(&[2.0])], ErrorKind::Condition, "an axis that is not empty");
    }
    assert!(draw::Drawing::new(&diagram).depth(2).render(draw::Format::Svg).unwrap().contains("compress"));
    assert_eq!(positives().custom_op("positives").unwrap_err().kind(), ErrorKind::Shape);
}

fn either() -> [Definition; 2] {
    [positives().define("some"), build(&["f32[n]"], |_, x| vec![x[0] * 2.0]).define("all")]
}

#[test]
fn branches_may_differ_in_a_computed_size() {
    let [some, all] = either();
    let diagram = build(&["bool[]", "f32[n]"], |g, x| {
        let y = g.root().branch(x[0], &some, &all, &x[1..])[0];
        vec![g.dim(y.dim(0)), (y * y).sum(..)]
    });
    let gradient = diagram.grad("y1", &["x1"]).unwrap();
    for (choice, size, slopes) in [(true, 1i64, [0.0, 6.0]), (false, 2, [-8.0, 24.0])] {
        let inputs = [Tensor::scalar(choice), vector(&[-1.0, 3.0])];
        assert_eq!(run_saved(&diagram, &inputs)[0], Tensor::scalar(size));
        assert_eq!(run_saved(&gradient, &inputs)[1], vector(&slopes));
    }
}

#[test]
fn a_loop_computes_sizes_anew_in_each_turn_but_cannot_give_them() {
    let count = build(&["f32[n]"], |g, x| vec![g.full(DType::F32, [x[0].nonzero().dim(0)], 1).sum(..)]).define("count");
    let diagram = build(&["f32[t, n]"], |g, x| g.root().scan(&count, &[], x));
    assert_eq!(run_saved(&diagram, &[floats([3, 2], &[0.0, 1.0, 1.0, 1.0, 0.0, 0.0])]), [vector(&[1.0, 2.0, 0.0])]);
    let ragged = try_build(&["f32[t, n]"], |g, x| g.root().scan(&either()[0], &[], x));
    assert!(ragged.unwrap_err().to_string().contains("the same sizes in every turn"));
}

#[test]
fn gradients_pass_through_selections() {
    let diagram = build(&["f32[n]"], |_, x| {
        let kept = x[0].compress(x[0].gt(0), 0);
        vec![(kept * kept).mean(..) + x[0].unique()[0].sum(..)]
    });
    let gradient = diagram.grad("y0", &["x0"]).unwrap();
    assert_eq!(run_saved(&gradient, &[vector(&[3.0, -1.0, 3.0])])[1], vector(&[4.0, 1.0, 3.0]));
}

#[test]
fn a_cut_makes_a_computed_size_a_given_one() {
    let g = Builder::new();
    let x = g.input("x", "f32[n]");
    let kept = x.compress(x.gt(0), 0).named("kept");
    let cut = g.finish([("y", kept.mean(..))]).unwrap().cut(&["kept"]).unwrap();
    assert_eq!(cut.symbols(), ["_1"]);
    assert_eq!(run(&cut, &[vector(&[1.0, 3.0])]), [Tensor::scalar(2f32)]);
}
