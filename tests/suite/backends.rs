//! Both backends pass the conformance suite, and the suite and `verify` catch backends that are wrong.

use std::sync::Arc;

use marline::{Backend, Builder, Call, DType, Diagram, ErrorKind, MapOp, Native, Ndarray, Primitive, ReduceOp, Result};
use marline::{Tensor, Verify, Weights, conformance, verify};

use crate::runs::{build, counting, floats};

#[test]
fn the_ndarray_backend_conforms() {
    conformance::check(Ndarray::new()).unwrap();
}

#[test]
fn the_native_backend_conforms() {
    conformance::check(Native::with_threads(3)).unwrap();
}

#[test]
fn the_backends_agree_on_more_random_programs() {
    conformance::check_programs(Native::with_threads(1), 1000..1200).unwrap();
}

/// The host's results, but for the f32 ones that the function has a replacement for.
#[derive(Clone)]
struct Faulty(Replacement);

/// From a primitive, its operands and its right result.
type Replacement = fn(&Primitive, &[Tensor], &[f32]) -> Option<Vec<f32>>;

impl Backend for Faulty {
    type Value = Tensor;

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.clone())
    }

    fn download(&self, value: Tensor) -> Result<Tensor> {
        Ok(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Tensor>, call: &Call) -> Result<Tensor> {
        let right = call.on_host(self, primitive, operands.clone())?;
        match right.as_slice().ok().and_then(|right| self.0(primitive, &operands, right)) {
            Some(wrong) => Tensor::new(call.shape(), wrong),
            None => Ok(right),
        }
    }
}

const COARSE_EXP: Faulty =
    Faulty(|primitive, _, y| (*primitive == Primitive::Map(MapOp::Exp)).then(|| y.iter().map(|y| y * 1.01).collect()));

#[test]
fn the_suite_catches_common_faults() {
    let loses_nan = Faulty(|primitive, _, y| {
        (*primitive == Primitive::Map(MapOp::Maximum)).then(|| y.iter().map(|y| y.max(f32::NEG_INFINITY)).collect())
    });
    let drops_a_tail = Faulty(|primitive, _, y| {
        (*primitive == Primitive::Matmul && y.len() > 16).then(|| [&y[..y.len() - 1], &[99.0]].concat())
    });
    let sums_in_a_row = Faulty(|primitive, x, y| {
        let is_last_axis = |axes: &[usize]| axes == [x[0].shape().len() - 1] && !x[0].is_empty();
        matches!(primitive, Primitive::Reduce { op: ReduceOp::Sum, axes, .. } if is_last_axis(axes))
            .then(|| x[0].as_slice::<f32>().unwrap().chunks(x[0].len() / y.len()).map(|row| row.iter().sum()).collect())
    });
    let faults = [(COARSE_EXP, "exp"), (loses_nan, "relu"), (drops_a_tail, "matmul"), (sums_in_a_row, "pairwise")];
    for (backend, words) in faults {
        let error = conformance::check(backend).unwrap_err();
        assert!(error.kind() == ErrorKind::Backend && error.to_string().contains(words), "{words}: {error}");
    }
    assert!(conformance::check_programs(COARSE_EXP, 0..20).unwrap_err().to_string().contains("seed"));
}

fn verdict(settings: Verify, diagram: &Diagram, input: Tensor, backend: Faulty) -> Result<Vec<f64>> {
    settings.run(diagram, &Weights::new(), &[input], backend, Ndarray::new())
}

#[test]
fn verify_names_the_first_wire_where_backends_part() {
    let g = Builder::new();
    let (grown, line) = ((g.input("x", "f32[n]") * 0.5).exp().named("grown"), line!());
    let layer = g.finish([("y", grown + 1.0)]).unwrap().define("layer");
    let diagram = build(&["f32[n]"], |g, x| vec![x[0].sin(), g.scope("first").call(&layer, &[x[0].cos()])[0].log()]);

    let error = verify(&diagram, &Weights::new(), &[counting([3])], COARSE_EXP, Ndarray::new()).unwrap_err();
    let message = error.to_string();
    assert_eq!((error.kind(), error.location().unwrap().line()), (ErrorKind::Backend, Some(line)));
    assert!(message.starts_with("the backends part at the wire `first.grown`: element ["), "{message}");
    assert!(message.contains("the output `y1` differs"), "{message}");

    let errors = verdict(Verify::default().tolerance(0.1), &diagram, counting([3]), COARSE_EXP).unwrap();
    assert!(errors[0] == 0.0 && errors[1] > 1e-3, "{errors:?}");
}

/// Wrong only when nothing else holds the operand, so looking at that wire hides the fault.
#[derive(Clone)]
struct FaultyInPlace;

impl Backend for FaultyInPlace {
    type Value = Arc<Tensor>;

    fn upload(&self, tensor: &Tensor) -> Result<Arc<Tensor>> {
        Ok(Arc::new(tensor.clone()))
    }

    fn download(&self, value: Arc<Tensor>) -> Result<Tensor> {
        Ok(Arc::unwrap_or_clone(value))
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Arc<Tensor>>, call: &Call) -> Result<Arc<Tensor>> {
        let skips = *primitive == Primitive::Map(MapOp::Exp) && Arc::strong_count(&operands[0]) == 1;
        if skips { Ok(operands[0].clone()) } else { call.on_host(self, primitive, operands) }
    }
}

#[test]
fn verify_finds_a_fault_that_looking_hides() {
    for before in [1, 7, 20] {
        let diagram = build(&["f32[n]"], |_, x| {
            let grown = (0..before).fold(x[0], |x, _| x.sin()).exp().named("grown");
            vec![(before..20).fold(grown, |x, _| -x)]
        });
        let error = verify(&diagram, &Weights::new(), &[counting([3])], FaultyInPlace, Ndarray::new()).unwrap_err();
        assert!(error.to_string().contains("`grown`") && error.to_string().contains("in place"), "{error}");
    }
}

#[test]
fn verify_is_not_blinded_by_large_or_missing_values() {
    let masked = build(&["f32[n]"], |_, x| vec![x[0].exp()]);
    assert!(verdict(Verify::default(), &masked, floats([2], &[f32::NAN, 89.0]), COARSE_EXP).is_ok());
    let first_is_off = Faulty(|_, _, y| Some([&[y[0] + 0.01], &y[1..]].concat()));
    assert!(verdict(Verify::default(), &masked, floats([3], &[0.0, 0.0, 80.0]), first_is_off).is_err());
    let gives_nan = Faulty(|_, _, y| Some(vec![f32::NAN; y.len()]));
    assert!(verdict(Verify::default().tolerance(1e9), &masked, counting([1]), gives_nan).is_err());
}

#[test]
fn verify_takes_sizes_and_refuses_a_bad_tolerance() {
    let diagram = build(&["f32[]"], |g, x| vec![g.full(DType::F32, ["n"], 1) + x[0]]);
    let settings = Verify::default().sizes(&[("n", 2)]);
    assert_eq!(verdict(settings.clone(), &diagram, counting([]), COARSE_EXP).unwrap(), [0.0]);
    let error = verdict(settings.tolerance(f64::NAN), &diagram, counting([]), COARSE_EXP).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Attribute);
}

/// Off in the last bit, as any backend may be.
const NEARLY_EXACT_MUL: Faulty = Faulty(|primitive, _, y| {
    (*primitive == Primitive::Map(MapOp::Mul)).then(|| y.iter().map(|y| y.next_up()).collect())
});

#[test]
fn verify_allows_for_what_a_rounding_amplifies() {
    let rounded = build(&["f32[n]"], |_, x| vec![(x[0] * 0.5).round().exp(), (x[0] * 2.0).ceil()]);
    assert_eq!(verdict(Verify::default(), &rounded, floats([2], &[1.0, 5.0]), NEARLY_EXACT_MUL).unwrap(), [0.0, 0.0]);

    // The second activation lies halfway between two levels.
    let quantized = build(&["f32[n, 2]"], |g, x| {
        let layer = |x| {
            let scales = g.full(DType::F16, [2, 1], 1);
            marline::Wire::quantized_matmul(x, g.constant(Tensor::new([2, 2], vec![1i8, 0, 0, 1]).unwrap()), scales)
        };
        vec![layer(layer(x[0] * 0.5))]
    });
    let errors = verdict(Verify::default(), &quantized, floats([1, 2], &[254.0, 193.0]), NEARLY_EXACT_MUL).unwrap();
    assert!(errors[0] < 1e-6, "{errors:?}");
}

#[test]
fn verify_finds_faults_on_either_side_of_a_rounding() {
    let before = build(&["f32[n]"], |_, x| vec![x[0].exp().named("grown").round()]);
    let after = build(&["f32[n]"], |_, x| vec![x[0].sqrt().round().exp().named("grown")]);
    for diagram in [before, after] {
        let error = verdict(Verify::default(), &diagram, floats([1], &[6.0]), COARSE_EXP).unwrap_err();
        assert!(error.to_string().contains("`grown`"), "{error}");
    }
    let in_place = build(&["f32[n]"], |_, x| vec![x[0].sqrt().round().exp().named("grown").round()]);
    let error = verify(&in_place, &Weights::new(), &[floats([1], &[6.0])], FaultyInPlace, Ndarray::new()).unwrap_err();
    assert!(error.to_string().contains("`grown`") && error.to_string().contains("in place"), "{error}");
}

#[test]
fn verify_makes_no_allowance_away_from_a_rounding() {
    let diagram = build(&["f32[n]"], |_, x| vec![(x[0] * 0.5).round(), (x[0] * 0.5 - 0.5) / 1e-6]);
    let error = verdict(Verify::default(), &diagram, floats([1], &[1.0]), NEARLY_EXACT_MUL).unwrap_err();
    assert!(error.to_string().contains("the output `y1` differs"), "{error}");
}

#[test]
fn top_k_of_a_long_row_is_the_front_of_the_whole_order() {
    let rng = &mut fastrand::Rng::with_seed(3);
    let tied: Vec<f32> = (0..5000).map(|i| if i < 1500 { f32::NAN } else { rng.i16(-300..300).into() }).collect();
    for row in [tied, (0..5000).map(|i| i as f32).collect(), vec![f32::NAN; 5000]] {
        let mut order = Vec::from_iter(0..5000i64);
        order.sort_by_key(|&i| (row[i as usize].is_nan(), -row[i as usize] as i64));
        let inputs = [Tensor::vector(row)];
        for k in [1, 7, 1200, 4000] {
            let g = Builder::new();
            let diagram = g.finish([("order", g.input("x", "f32[n]").top_k(k, 0)[1])]).unwrap();
            let native = diagram.prepare(Native::with_threads(1), &Weights::new()).unwrap().run(&inputs).unwrap();
            let plain = diagram.prepare(Ndarray::new(), &Weights::new()).unwrap().run(&inputs).unwrap();
            assert!(native == plain && native[0].as_slice::<i64>().unwrap() == &order[..k], "k = {k}");
        }
    }
}
