//! Elementwise functions and softmax.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{definition, gathering, spelling};
use crate::diagram::Wire;
use crate::ops::activation::{Activation, ActivationFn, CUBIC, Gelu};
use crate::ops::reduce::keepdims;
use crate::ops::softmax::{Softmax, SoftmaxFn};
use crate::transform::Rewrite;

type Function = for<'g> fn(Wire<'g>) -> Wire<'g>;

/// `sqrt(2 / pi)`
const SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

pub(super) fn rules() -> Vec<Rewrite> {
    let [rsqrt, sigmoid, silu] =
        [ActivationFn::Rsqrt, ActivationFn::Sigmoid, ActivationFn::Silu].map(|kind| Activation { kind });
    let softmax = Softmax { kind: SoftmaxFn::Plain, axis: -1 };
    let mut rules = vec![
        gathering("square", 1, |x| x[0].pow(2), |_, x| Some(x[0] * x[0])),
        definition(rsqrt),
        definition(sigmoid),
        definition(silu.clone()),
        spelling(silu.clone(), |x| x * x.sigmoid()),
        spelling(silu, |x| x / (1.0 + (-x).exp())),
        definition(softmax.clone()),
        spelling(softmax, |x| {
            let weights = (x - x.max(keepdims(-1))).exp();
            weights / weights.sum(keepdims(-1))
        }),
    ];
    rules.extend(gelus(false, &[|x| (x * FRAC_1_SQRT_2).erf()]));
    rules.extend(gelus(
        true,
        &[
            |x| (SLOPE * (x + CUBIC * x.pow(3))).tanh(),
            |x| (SLOPE * (x + CUBIC * (x * x * x))).tanh(),
            |x| (SLOPE * (x + CUBIC * x * x * x)).tanh(),
            |x| (x * SLOPE * (1.0 + CUBIC * x * x)).tanh(),
        ],
    ));
    rules
}

/// `x * (1 + curve(x)) / 2`, with the three factors in any order.
fn gelus(approximate: bool, curves: &[Function]) -> Vec<Rewrite> {
    let gelu = Gelu { approximate };
    let mut rules = vec![definition(gelu.clone())];
    for &curve in curves {
        rules.push(spelling(gelu.clone(), move |x| (x * 0.5) * (1.0 + curve(x))));
        rules.push(spelling(gelu.clone(), move |x| x * (0.5 * (1.0 + curve(x)))));
        rules.push(spelling(gelu.clone(), move |x| (x * (1.0 + curve(x))) * 0.5));
    }
    rules
}
