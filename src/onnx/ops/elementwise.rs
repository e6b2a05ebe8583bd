//! Arithmetic, comparisons, logic and casts.

use std::f64::consts::{LN_2, PI};

use super::prelude::*;

pub(super) const OPS: Family = &[
    ("Identity", Map(|x| x)),
    ("Abs", Map(|x| x.abs())),
    ("Neg", Map(|x| -x)),
    ("Sign", Map(|x| x.sign())),
    ("Floor", Map(|x| x.floor())),
    ("Ceil", Map(|x| x.ceil())),
    ("Round", Map(|x| x.round())),
    ("Exp", Map(|x| x.exp())),
    ("Expm1", Map(|x| x.expm1())),
    ("Log", Map(|x| x.log())),
    ("Log1p", Map(|x| x.log1p())),
    ("Sqrt", Map(|x| x.sqrt())),
    ("Reciprocal", Map(|x| 1.0 / x)),
    ("Erf", Map(|x| x.erf())),
    ("Sin", Map(|x| x.sin())),
    ("Cos", Map(|x| x.cos())),
    ("Tanh", Map(|x| x.tanh())),
    ("Atan", Map(|x| x.atan())),
    ("Tan", Map(|x| in_f64(x, |x| x.sin() / x.cos()))),
    ("Asin", Map(|x| in_f64(x, |x| 2.0 * (x / (1.0 + (1.0 - x).sqrt() * (1.0 + x).sqrt())).atan()))),
    ("Acos", Map(|x| in_f64(x, acos))),
    ("Sinh", Map(|x| in_f64(x, |x| 0.5 * (x.expm1() - (-x).expm1())))),
    ("Cosh", Map(|x| in_f64(x, |x| 0.5 * (x.exp() + (-x).exp())))),
    ("Asinh", Map(|x| in_f64(x, asinh))),
    ("Acosh", Map(|x| in_f64(x, |x| (x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt()).log1p()))),
    ("Atanh", Map(|x| in_f64(x, |x| 0.5 * (x.log1p() - (-x).log1p())))),
    ("Not", Map(|x| !x)),
    ("BitwiseNot", Map(|x| !x)),
    ("IsNaN", One(|n| Ok(n.input(0).is_nan()))),
    ("IsInf", One(is_inf)),
    ("Add", Zip(|a, b| a + b)),
    ("Sub", Zip(|a, b| a - b)),
    ("Mul", Zip(|a, b| a * b)),
    ("Div", One(|n| Ok(quotient(n)))),
    ("And", Zip(|a, b| a & b)),
    ("Or", Zip(|a, b| a | b)),
    ("Xor", Zip(|a, b| a ^ b)),
    ("BitwiseAnd", Zip(|a, b| a & b)),
    ("BitwiseOr", Zip(|a, b| a | b)),
    ("BitwiseXor", Zip(|a, b| a ^ b)),
    ("Equal", Zip(|a, b| a.eq(b))),
    ("Less", Zip(|a, b| a.lt(b))),
    ("LessOrEqual", Zip(|a, b| a.le(b))),
    ("Greater", Zip(|a, b| a.gt(b))),
    ("GreaterOrEqual", Zip(|a, b| a.ge(b))),
    ("Max", One(|n| Ok(folded(n, |a, b| a.maximum(b))))),
    ("Min", One(|n| Ok(folded(n, |a, b| a.minimum(b))))),
    ("Sum", One(|n| Ok(folded(n, |a, b| a + b)))),
    ("Mean", One(|n| Ok(folded(n, |a, b| a + b) / n.inputs().len() as f64))),
    ("Pow", One(pow)),
    ("Mod", One(modulo)),
    ("BitShift", One(bit_shift)),
    ("Where", One(select)),
    ("Clip", One(clip)),
    ("Cast", One(|n| Ok(cast(n, n.dtype("to")?.ok_or_else(|| lacks("to"))?)))),
    ("CastLike", One(|n| Ok(cast(n, n.input(1).dtype())))),
];

/// A formula of several steps, computed widely enough that only its result is rounded.
fn in_f64<'g>(x: Wire<'g>, formula: fn(Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    formula(x.cast(DType::F64))
}

/// An odd function, from its half for inputs that are not negative. `sign` and `abs` would make it flat at zero.
fn odd<'g>(x: Wire<'g>, half: impl Fn(Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    let is_negative = x.lt(0);
    let y = half(is_negative.select(-x, x));
    is_negative.select(-y, y)
}

fn acos(x: Wire) -> Wire {
    let is_negative = x.lt(0);
    let size = is_negative.select(-x, x);
    let acute = 2.0 * ((1.0 - size).sqrt() / (1.0 + size).sqrt()).atan();
    is_negative.select(PI - acute, acute)
}

fn asinh(x: Wire) -> Wire {
    odd(x, |size| {
        // Each formula sees only its own inputs, since a NaN in the other's slope would survive the choice.
        let is_huge = size.gt(1e100);
        let modest = is_huge.select(0, size);
        let square = modest * modest;
        is_huge.select(is_huge.select(size, 1).log() + LN_2, (modest + square / (1.0 + (1.0 + square).sqrt())).log1p())
    })
}

fn is_inf<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0);
    Ok(match (n.int("detect_negative", 1) != 0, n.int("detect_positive", 1) != 0) {
        (true, true) => x.abs().eq(f64::INFINITY),
        (true, false) => x.eq(f64::NEG_INFINITY),
        (false, true) => x.eq(f64::INFINITY),
        (false, false) => n.g.full(DType::Bool, x.shape(), false),
    })
}

/// Where rounding a quotient of integers down takes it away from zero.
fn floor_is_not_truncation<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    (a.lt(0) ^ b.lt(0)) & (a % b).ne(0)
}

/// Integers divide toward zero.
pub(super) fn divide<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    if a.dtype().is_integer() { a.floor_div(b) + floor_is_not_truncation(a, b).cast(a.dtype()) } else { a / b }
}

/// Rounding toward zero multiplies the terms of a size that may be negative, so a chain such as `((n - 3) / 2 - 1) / 2`
/// can pass the limit. The next attempt at the import then rounds down, on the condition that no dividend is negative.
fn quotient<'g>(n: &Node<'_, 'g>) -> Wire<'g> {
    let [a, b] = fit::aligned([n.input(0), n.input(1)]);
    let sizes = |x: Wire<'g>| -> Option<Vec<Dim>> {
        x.dtype().is_integer().then(|| n.sheet.fact(x).ratios())??.iter().map(|ratio| ratio.whole()).collect()
    };
    let Some((mut doubtful, divisors)) = sizes(a).and_then(|dividends| Some((dividends, sizes(b)?))) else {
        return divide(a, b);
    };
    doubtful.retain(|size| !size.is_at_least(0));
    let is_negative = doubtful.iter().any(|&size| Dim::ZERO.is_at_least(size));
    if doubtful.is_empty() || is_negative || !divisors.iter().all(|size| size.is_at_least(0)) {
        return divide(a, b);
    }
    if !n.frame.import.trusts_dividends {
        n.frame.import.doubted_dividend.set(true);
        return divide(a, b);
    }
    for size in doubtful {
        // An empty tensor of this size records the condition.
        n.g.full(DType::Bool, (0, size), false);
    }
    a.floor_div(b)
}

fn modulo<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let [a, b] = fit::aligned([n.input(0), n.input(1)]);
    Ok(match n.flag("fmod") {
        false => a % b,
        true if a.dtype().is_integer() => a % b - floor_is_not_truncation(a, b).select(b, 0),
        true => odd(a, |size| size % b.abs()),
    })
}

fn pow<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let [base, power] = fit::aligned([n.input(0), n.input(1)]);
    if power.rank() <= base.rank() && n.sheet.number(power).is_some_and(|power| power.to_f64() == 2.0) {
        return Ok(base * base);
    }
    let dtype = if base.dtype().is_integer() && power.dtype().is_float() { DType::F64 } else { base.dtype().widened() };
    Ok(base.cast(dtype).pow(power.cast(dtype)).cast(base.dtype()))
}

fn bit_shift<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let [x, shift] = fit::aligned([n.input(0), n.input(1)]);
    ensure!(x.dtype().is_integer(), DType, "takes integers, not {}", x.dtype());
    let bits = 8 * x.dtype().size();
    let shift = shift.lt(0).select(bits, shift.minimum(bits));
    // In two halves, so that each power of two fits the dtype.
    let [first, second] =
        [shift.floor_div(2), shift - shift.floor_div(2)].map(|half| n.g.full(x.dtype(), (), 2).pow(half));
    Ok(match n.word("direction", &["LEFT", "RIGHT"])? {
        "LEFT" => x * first * second,
        _ => x.floor_div(first).floor_div(second),
    })
}

fn folded<'g>(n: &Node<'_, 'g>, zip: fn(Wire<'g>, Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    n.inputs().into_iter().skip(1).fold(n.input(0), |so_far, next| {
        let [a, b] = fit::aligned([so_far, next]);
        zip(a, b)
    })
}

fn select<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let [condition, a, b] = fit::aligned([n.input(0), n.input(1), n.input(2)]);
    Ok(condition.cast(DType::Bool).select(a, b))
}

fn clip<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0);
    let bound = |name, index| {
        // Exporters write f32's extremes for no bound, which in a half are infinite.
        let attribute = n.optional_float(name).map(|value| n.g.full(DType::F64, (), value).cast(x.dtype()));
        attribute.or(n.optional(index).map(|bound| bound.reshape(())))
    };
    let raised = bound("min", 1).map_or(x, |least| x.maximum(least));
    Ok(bound("max", 2).map_or(raised, |most| raised.minimum(most)))
}

fn cast<'g>(n: &Node<'_, 'g>, dtype: DType) -> Wire<'g> {
    // Both are for 8-bit floats only.
    n.ignore(&["saturate", "round_mode"]);
    n.input(0).cast(dtype)
}
