//! Recognising norms, gated activations and attention in the simpler ops that exporters write them as.
//!
//! Each pattern looks back from a node's result at boxes and constants alone, never at names. The boxes that it replaces
//! stay for whatever else reads them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::sheet::Sheet;
use crate::diagram::{Wire, check};
use crate::ops::Op;
use crate::ops::attention::Attention;
use crate::ops::reduce::{AverageFn, keepdims};
use crate::types::{DType, Dim};

/// Constants that a file rounded to `f32` match their formulas this closely.
const CLOSE: f64 = 2e-7;
/// No pattern has more constant factors in a row.
const MOST_FACTORS: usize = 4;
/// A score vanishes when it is added to an `f32` below this, so adding such a mask is the same as filling with it.
const SWAMPS_ANY_SCORE: f64 = -1e38;

/// One op that computes this wire from earlier ones, if there is one.
pub(super) fn fused<'g>(sheet: &Sheet<'g>, y: Wire<'g>) -> Option<Wire<'g>> {
    // Other dtypes would show the difference between a rounded constant and an exact one, or between roundings.
    if y.dtype() != DType::F32 {
        return None;
    }
    let look = Look(sheet);
    let found = match sheet.producer(y)?.op.name() {
        "matmul" => look.attention(y),
        "add" => look.norm_with_bias(y),
        "mul" | "div" => look.norm(y).or_else(|| look.norm_with_weight(y)).or_else(|| look.gated(y)),
        _ => None,
    };
    found.filter(|fused| fused.ty() == y.ty())
}

fn same(a: Wire, b: Wire) -> bool {
    a.node() == b.node()
}

fn is_last_axis(axis: i64, x: Wire) -> bool {
    axis == -1 || axis + 1 == x.rank() as i64
}

fn near(value: f64, wanted: f64) -> bool {
    (value - wanted).abs() <= CLOSE * wanted.abs()
}

struct Look<'a, 'g>(&'a Sheet<'g>);

impl<'g> Look<'_, 'g> {
    /// The operands of the box that gave `y`, if it is this op.
    fn operands<const N: usize>(&self, y: Wire<'g>, op: &str) -> Option<[Wire<'g>; N]> {
        self.0.producer(y).filter(|producer| producer.op.name() == op)?.operands.try_into().ok()
    }

    /// Tries the operands of a commutative op in both orders.
    fn either<T>(&self, y: Wire<'g>, op: &str, test: impl Fn(Wire<'g>, Wire<'g>) -> Option<T>) -> Option<T> {
        let [a, b] = self.operands(y, op)?;
        test(a, b).or_else(|| test(b, a))
    }

    /// The value of a constant that changes neither the shape nor the dtype of the wire beside it.
    fn constant(&self, constant: Wire<'g>, beside: Wire<'g>) -> Option<f64> {
        let is_plain = constant.rank() <= beside.rank() && constant.dtype() == beside.dtype();
        if is_plain { self.0.number(constant).map(|number| number.to_f64()) } else { None }
    }

    /// `y` as a wire times a constant.
    fn scaled(&self, y: Wire<'g>) -> (Wire<'g>, f64) {
        let step = |&(y, scale): &(Wire<'g>, f64)| {
            let product = self.either(y, "mul", |x, factor| Some((x, scale * self.constant(factor, x)?)));
            let quotient = || self.operands(y, "div").and_then(|[x, by]| Some((x, scale / self.constant(by, x)?)));
            product.or_else(quotient).filter(|(_, scale)| scale.is_normal())
        };
        std::iter::successors(Some((y, 1.0)), step).take(MOST_FACTORS + 1).last().unwrap_or((y, 1.0))
    }

    /// The `x` of `mean(x)` over the last axis, which is kept.
    fn row_mean(&self, y: Wire<'g>) -> Option<Wire<'g>> {
        let producer = self.0.producer(y)?;
        let Op::Average(mean) = &producer.op else { return None };
        let is_last = matches!(mean.axes.as_deref(), Some(&[axis]) if is_last_axis(axis, y));
        (mean.kind == AverageFn::Mean && mean.keepdims && is_last).then(|| producer.operands[0])
    }

    /// `x / sqrt(mean(x * x) + eps)`, which is a layer norm if `x` has just lost its mean.
    fn norm(&self, y: Wire<'g>) -> Option<Wire<'g>> {
        let inverse = |x, by| self.operands(by, "div").filter(|&[one, _]| self.constant(one, x) == Some(1.0));
        let [x, root] =
            self.operands(y, "div").or_else(|| self.either(y, "mul", |x, by| Some([x, inverse(x, by)?[1]])))?;
        let [spread] = self.operands(root, "sqrt")?;
        let (squares, eps) =
            self.either(spread, "add", |mean, eps| self.row_mean(mean).zip(self.constant(eps, mean)))?;
        self.operands(squares, "mul").filter(|&[a, b]| same(a, x) && same(b, x) && eps >= 0.0)?;
        let filled = |value: i64| self.0.g.full(x.dtype(), [x.dim(-1)], value);
        let centred =
            self.operands(x, "sub").filter(|&[raw, mean]| self.row_mean(mean).is_some_and(|of| same(of, raw)));
        Some(match centred {
            Some([raw, _]) => raw.layer_norm(filled(1), filled(0), eps),
            None => x.rms_norm(filled(1), eps),
        })
    }

    fn is_filled(&self, y: Wire<'g>, value: f64) -> bool {
        matches!(self.0.producer(y).map(|producer| producer.op), Some(Op::Full(full)) if full.value.to_f64() == value)
    }

    /// A norm with another operand in place of the neutral one at `index`, if those after it are neutral too.
    fn norm_with(&self, norm: Wire<'g>, index: usize, vector: Wire<'g>) -> Option<Wire<'g>> {
        let mut producer = self.0.producer(norm).filter(|each| matches!(each.op, Op::LayerNorm(_) | Op::RmsNorm(_)))?;
        let mut neutral = producer.operands.iter().zip([f64::NAN, 1.0, 0.0]).skip(index);
        let fits = neutral.all(|(&operand, value)| self.is_filled(operand, value));
        let operand = producer.operands.get_mut(index).filter(|own| fits && own.ty() == vector.ty())?;
        *operand = vector;
        Some(self.0.g.push(producer.op, &producer.operands))
    }

    fn norm_with_weight(&self, y: Wire<'g>) -> Option<Wire<'g>> {
        self.either(y, "mul", |norm, weight| self.norm_with(norm, 1, weight))
    }

    fn norm_with_bias(&self, y: Wire<'g>) -> Option<Wire<'g>> {
        self.either(y, "add", |norm, bias| self.norm_with(norm, 2, bias))
    }

    /// `x` times a gate of `x`, with constant factors anywhere: silu, or either form of gelu.
    fn gated(&self, y: Wire<'g>) -> Option<Wire<'g>> {
        let (product, outer) = self.scaled(y);
        self.either(product, "mul", |x, gate| {
            if outer == 1.0 && self.operands(gate, "sigmoid").is_some_and(|[of]| same(of, x)) {
                return Some(x.silu());
            }
            let ((x, left), (gate, right)) = (self.scaled(x), self.scaled(gate));
            let curve = self.either(gate, "add", |curve, one| (self.constant(one, curve)? == 1.0).then_some(curve))?;
            let is = |op, argument: &dyn Fn(Wire<'g>) -> bool, factor| {
                let found = self.operands(curve, op).map(|[inner]| self.scaled(inner));
                outer * left * right == 0.5
                    && found.is_some_and(|(inner, scale)| near(scale, factor) && argument(inner))
            };
            if is("erf", &|inner| same(inner, x), FRAC_1_SQRT_2) {
                return Some(x.gelu());
            }
            is("tanh", &|inner| self.is_gelu_cubic(inner, x), FRAC_2_SQRT_PI * FRAC_1_SQRT_2).then(|| x.gelu_tanh())
        })
    }

    /// Whether `y` is `x + 0.044715 * x^3`.
    fn is_gelu_cubic(&self, y: Wire<'g>, x: Wire<'g>) -> bool {
        let is_square = |y| self.operands(y, "mul").is_some_and(|[a, b]| same(a, x) && same(b, x));
        let is_cube = |y| {
            self.operands(y, "pow").is_some_and(|[base, power]| same(base, x) && self.constant(power, x) == Some(3.0))
                || self.either(y, "mul", |a, b| (same(a, x) && is_square(b)).then_some(())).is_some()
        };
        let terms = self.either(y, "add", |linear, cubic| same(linear, x).then(|| self.scaled(cubic)));
        terms.is_some_and(|(cube, scale)| near(scale, 0.044715) && is_cube(cube))
    }

    /// `softmax(q k' * scale + mask) v`.
    fn attention(&self, y: Wire<'g>) -> Option<Wire<'g>> {
        let [weights, v] = self.operands(y, "matmul")?;
        let softmax = self.0.producer(weights).filter(|producer| producer.op.name() == "softmax")?;
        if !matches!(softmax.op, Op::Softmax(op) if is_last_axis(op.axis, weights)) {
            return None;
        }
        let logits = softmax.operands[0];
        let scores = |y: Wire<'g>| {
            let (product, scale) = self.scaled(y);
            self.operands(product, "matmul").filter(|_| y.ty() == logits.ty()).map(|[q, k]| (q, k, scale))
        };
        let unmasked = scores(logits).map(|found| (found, None));
        let added = || self.either(logits, "add", |y, mask| Some((scores(y)?, Some(mask))));
        let filled = || {
            let [condition, a, b] = self.operands(logits, "where")?;
            let hides = |fill| self.constant(fill, logits).filter(|&fill| fill <= SWAMPS_ANY_SCORE);
            let zero = self.0.g.full(DType::F32, (), 0);
            let seen = || Some((scores(a)?, Some(condition.select(zero, hides(b)?))));
            seen().or_else(|| Some((scores(b)?, Some(condition.select(hides(a)?, zero)))))
        };
        let ((q, keys, scale), mask) = unmasked.or_else(added).or_else(filled)?;
        let ((q, q_scale), (keys, k_scale)) = (self.scaled(q), self.scaled(keys));
        let lead = |x: Wire| x.shape().into_iter().rev().skip(2).collect::<Vec<Dim>>();
        let fits = |x: Wire| lead(x) == lead(y) && x.dtype() == y.dtype();
        if !(3..=4).contains(&y.rank()) || ![q, keys, v].into_iter().all(fits) {
            return None;
        }
        let mask = mask.map(|mask| blind_rows_as_nan(mask.cast(y.dtype())));
        let [q, k, v] = [q, self.transposed(keys), v].map(|x| x.with_rank(4));
        Some(q.attention(k, v, mask, Attention::default().scale(scale * q_scale * k_scale)).reshape(y.shape()))
    }

    /// `y` with its last two axes exchanged, in the same box as a transpose that gave it.
    fn transposed(&self, y: Wire<'g>) -> Wire<'g> {
        let merged = self.0.producer(y).and_then(|producer| {
            let Op::Transpose(transpose) = producer.op else { return None };
            let x = producer.operands[0];
            let mut perm = check::axes(&transpose.perm, y.rank()).ok()?;
            perm.swap(y.rank() - 2, y.rank() - 1);
            Some(if perm.is_sorted() {
                x
            } else {
                x.transpose(perm.iter().map(|&axis| axis as i64).collect::<Vec<_>>())
            })
        });
        merged.unwrap_or_else(|| y.t())
    }
}

/// Where a row sees nothing, a softmax gives NaN but `attention` gives zeros. This mask keeps the NaN.
fn blind_rows_as_nan(mask: Wire) -> Wire {
    let mask = mask.with_rank(1);
    mask.eq(f64::NEG_INFINITY).all(keepdims(-1)).select(f64::NAN, mask)
}
