//! The vector functions against f64, over the whole range of f32.

use super::super::simd::Isa;
use crate::{Builder, Native, Tensor, Weights, Wire};

/// The error is relative to the result, or to `floor` if that is larger.
#[track_caller]
fn check(function: fn(Wire) -> Wire, exact: fn(f64) -> f64, floor: f64, epsilons: f64) {
    let rng = &mut fastrand::Rng::with_seed(3);
    let mut xs = vec![
        0.0,
        -0.0,
        1.0,
        -1.0,
        88.7,
        89.0,
        -87.3,
        -104.0,
        1e-40,
        f32::MAX,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
    ];
    xs.extend((0..4000).map(|_| f32::from_bits(rng.u32(..))));
    xs.extend([1.0, 8.0, 90.0].into_iter().flat_map(|range| (0..3000).map(move |i| (i as f32 / 1500.0 - 1.0) * range)));
    let g = Builder::new();
    let diagram = g.finish([("y", function(g.input("x", "f32[n]")))]).unwrap();
    let run = |isa| {
        diagram
            .prepare(Native::on(isa, 1), &Weights::new())
            .unwrap()
            .run(&[Tensor::vector(xs.clone())])
            .unwrap()
            .remove(0)
    };
    let results: Vec<Tensor> = Isa::available().into_iter().map(run).collect();
    for (position, &x) in xs.iter().enumerate() {
        let (wanted, got) = (exact(x.into()), results[0].as_slice::<f32>().unwrap()[position]);
        let (error, flushed) =
            ((f64::from(got) - wanted).abs(), got == 0.0 && wanted.abs() < f64::from(f32::MIN_POSITIVE));
        let close = error <= epsilons * f64::from(f32::EPSILON) * wanted.abs().max(floor);
        assert!(
            close || flushed || got == wanted as f32 || got.is_nan() && wanted.is_nan(),
            "{got:e} at {x:e}, not {wanted:e}"
        );
        for other in results.iter().map(|result| result.as_slice::<f32>().unwrap()[position]) {
            assert!(
                other.to_bits() == got.to_bits() || other.is_nan() && got.is_nan(),
                "both {got:e} and {other:e} at {x:e}"
            );
        }
    }
}

const RELATIVE: f64 = f32::MIN_POSITIVE as f64;

#[test]
fn exponentials_and_logarithms_are_within_two_epsilons() {
    check(|x| x.exp(), libm::exp, RELATIVE, 2.0);
    check(|x| x.expm1(), libm::expm1, RELATIVE, 2.0);
    check(|x| x.log(), libm::log, RELATIVE, 2.0);
    check(|x| x.log1p(), libm::log1p, RELATIVE, 2.0);
    check(|x| x.rsqrt(), |x| 1.0 / x.sqrt(), RELATIVE, 2.0);
}

#[test]
fn tanh_and_erf_are_within_three_epsilons() {
    check(|x| x.tanh(), libm::tanh, RELATIVE, 3.0);
    check(|x| x.erf(), libm::erf, RELATIVE, 3.0);
}

#[test]
fn waves_and_gates_are_within_three_epsilons_of_one() {
    fn gated(x: f64, gate: f64) -> f64 {
        if gate == 0.0 { 0.0 } else { x * gate }
    }
    fn sigmoid(x: f64) -> f64 {
        1.0 / (1.0 + libm::exp(-x))
    }
    check(|x| x.sin(), libm::sin, 1.0, 3.0);
    check(|x| x.cos(), libm::cos, 1.0, 3.0);
    check(|x| x.sigmoid(), sigmoid, 1.0, 3.0);
    check(|x| x.silu(), |x| gated(x, sigmoid(x)), 1.0, 3.0);
    check(|x| x.gelu(), |x| gated(x, libm::erfc(-x / 2f64.sqrt()) / 2.0), 1.0, 3.0);
    check(
        |x| x.gelu_tanh(),
        |x| gated(x, sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x))),
        1.0,
        3.0,
    );
}
