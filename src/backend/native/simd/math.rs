//! Elementary functions on vectors. `docs/performance.md` states their errors, which the tests hold them to.
//! Coefficients are minimax fits over the stated ranges, highest power first.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, PI, SQRT_2};

use super::{LANES, Lanes};

/// Adding this rounds a small number to an integer `n`, and leaves `n + 127`, the exponent of `2^n`, in the low bits.
const ROUNDER: f32 = 12_582_912.0 + 127.0;
/// What the f32 constants lack of ln 2 and of π.
const LN_2_REST: f32 = -1.904_654_2e-9;
const PI_REST: [f32; 2] = [-8.742_278e-8, -3.430_249e-15];

#[inline(always)]
fn polynomial<V: Lanes, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

/// Applies a scalar function to each pair of lanes.
#[inline(always)]
pub fn each_lane<V: Lanes>(a: V, b: V, function: fn(f32, f32) -> f32) -> V {
    #[inline(never)]
    fn apply(a: [f32; LANES], b: [f32; LANES], function: fn(f32, f32) -> f32) -> [f32; LANES] {
        std::array::from_fn(|lane| function(a[lane], b[lane]))
    }
    V::from_array(apply(a.to_array(), b.to_array(), function))
}

/// Writes `x` as `n ln 2 + r` with `|r| <= ln 2 / 2`; gives `n + ROUNDER` and `exp(r) - 1`.
#[inline(always)]
fn reduce_exponent<V: Lanes>(x: V) -> (V, V) {
    let shifted = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let n = shifted - V::splat(ROUNDER);
    let r = n.mul_add(V::splat(-LN_2_REST), n.mul_add(V::splat(-LN_2), x));
    let curve = polynomial(r, [0.001_388_252_6, 0.008_366_541, 0.041_667_2, 0.166_665_43, 0.499_999_97]);
    (shifted, (r * r).mul_add(curve, r))
}

#[inline(always)]
pub fn exp<V: Lanes>(x: V) -> V {
    // At -88, n is -127 and the power of two has no bits set. n = 128 has no such power either, so for positive
    // `x` one factor of two is applied apart.
    let (shifted, rest) = reduce_exponent(V::splat(89.0).min(V::splat(-88.0).max(x)));
    let one_if_positive = V::zero().lt(x).and(V::splat(1.0));
    let scale = (shifted - one_if_positive).to_exponent_field();
    let partial = rest.mul_add(scale, scale);
    partial.mul_add(one_if_positive, partial)
}

/// `2^x` for `x <= 127`, a little less exact than [`exp`]; zero from -127 down.
#[inline(always)]
fn exp2<V: Lanes>(x: V) -> V {
    let x = V::splat(-127.0).max(x);
    let shifted = x + V::splat(ROUNDER);
    let r = x - (shifted - V::splat(ROUNDER));
    polynomial(r, [0.001_326_474_2, 0.009_671_518, 0.055_507_336, 0.240_222_42, LN_2 - 1.8e-7, 1.0])
        * shifted.to_exponent_field()
}

/// `exp` for the weights of a softmax, where `x <= 0`: its error is small beside 1, the largest weight.
#[inline(always)]
pub fn exp_weight<V: Lanes>(x: V) -> V {
    let x = V::splat(-88.0).max(x);
    let shifted = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let r = (shifted - V::splat(ROUNDER)).mul_add(V::splat(-LN_2), x);
    polynomial(r, [0.008_290_293, 0.041_898_12, 0.166_676_37, 0.499_991_48, 0.999_999_7, 1.0])
        * shifted.to_exponent_field()
}

/// `exp(x) - 1` for `|x| <= 80`.
#[inline(always)]
fn expm1_moderate<V: Lanes>(x: V) -> V {
    let (shifted, rest) = reduce_exponent(x);
    let scale = shifted.to_exponent_field();
    rest.mul_add(scale, scale - V::splat(1.0))
}

#[inline(always)]
pub fn expm1<V: Lanes>(x: V) -> V {
    let large = V::splat(80.0).lt(x);
    let moderate = expm1_moderate(V::splat(-80.0).max(x)).or(x.sign_bits());
    if large.any() { large.select(exp(x), moderate) } else { moderate }
}

#[inline(always)]
pub fn log<V: Lanes>(x: V) -> V {
    const TWO_TO_23: f32 = 8_388_608.0;
    let subnormal = x.lt(V::splat(f32::MIN_POSITIVE));
    let normal = subnormal.select(x * V::splat(TWO_TO_23), x);
    // The exponent's bits, put in the mantissa of 2^23, make it a float.
    let exponent =
        normal.to_low_bits().or(V::splat(TWO_TO_23)) - V::splat(TWO_TO_23 + 127.0) - subnormal.and(V::splat(23.0));
    let mantissa = normal.and(V::bits(0x007f_ffff)).or(V::splat(1.0));
    let halve = V::splat(SQRT_2).lt(mantissa);
    let exponent = exponent + halve.and(V::splat(1.0));
    let f = halve.select(mantissa * V::splat(0.5), mantissa) - V::splat(1.0);
    // log(1 + f) = 2 atanh(s), and 2s = f - s f keeps the leading term exact.
    let s = f / (f + V::splat(2.0));
    let series = polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 0.0]);
    let finite = exponent.mul_add(V::splat(LN_2), exponent.mul_add(V::splat(LN_2_REST), s.mul_add(series - f, f)));
    let at_or_below_zero = x.eq(V::zero()).select(V::splat(f32::NEG_INFINITY), V::splat(f32::NAN));
    V::zero().lt(x).select(x.eq(V::splat(f32::INFINITY)).select(x, finite), at_or_below_zero)
}

#[inline(always)]
pub fn log1p<V: Lanes>(x: V) -> V {
    let sum = x + V::splat(1.0);
    // What rounding took from the sum, through the slope of the logarithm; NaN where the sum is 0 or infinite.
    let lost = (x - (sum - V::splat(1.0))) / sum;
    sum.eq(V::splat(1.0)).select(x, log(sum) + lost.eq(lost).and(lost))
}

#[inline(always)]
pub fn tanh<V: Lanes>(x: V) -> V {
    let grown = expm1_moderate(V::splat(20.0).min((x + x).abs()));
    (grown / (grown + V::splat(2.0))).or(x.sign_bits())
}

#[inline(always)]
pub fn erf<V: Lanes>(x: V) -> V {
    // log(erfc(a)) / a on [0, 4]; beyond, erf is 1.
    const SLOPE: [f32; 9] = [
        9.255_766e-6,
        -1.176_366_1e-4,
        6.328_194e-4,
        -0.001_666_993_8,
        1.603_601_8e-4,
        0.019_153_085,
        -0.102_777_84,
        -0.636_619_4,
        -FRAC_2_SQRT_PI,
    ];
    let a = V::splat(4.0).min(x.abs());
    expm1_moderate(a * polynomial(a, SLOPE)).abs().or(x.sign_bits())
}

/// `1 + exp(-x)`, which is infinite well before `-x` leaves the range of [`exp2`].
#[inline(always)]
fn logistic_denominator<V: Lanes>(x: V) -> V {
    V::splat(1.0) + exp2(V::splat(128.0).min(x * V::splat(-LOG2_E)))
}

#[inline(always)]
pub fn sigmoid<V: Lanes>(x: V) -> V {
    V::splat(1.0) / logistic_denominator(x)
}

#[inline(always)]
pub fn silu<V: Lanes>(x: V) -> V {
    V::splat(f32::MIN).max(x) / logistic_denominator(x)
}

#[inline(always)]
pub fn gelu<V: Lanes>(x: V) -> V {
    // log2 of the normal distribution's tail beyond a, on [0, 6]; further out the tail is below 1e-9.
    const TAIL: [f32; 7] = [2.386_148e-5, -6.893_401e-4, 0.007_823_5, -0.053_027_66, -0.459_041_54, -1.151_121_9, -1.0];
    let a = x.abs().and(x.abs().lt(V::splat(6.0)));
    a.neg().mul_add(exp2(polynomial(a, TAIL)), V::zero().max(x))
}

#[inline(always)]
pub fn gelu_tanh<V: Lanes>(x: V) -> V {
    const LINEAR: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    V::splat(f32::MIN).max(x) / logistic_denominator(x * polynomial(x * x, [0.044_715 * LINEAR, LINEAR]))
}

/// `sin(x + turn π)` for a `turn` of 0 or 1/2. Arguments too large to reduce in f32 go to `exact`.
#[inline(always)]
fn shifted_sine<V: Lanes>(x: V, turn: f32, exact: fn(f32, f32) -> f32) -> V {
    let whole = x.mul_add(V::splat(FRAC_1_PI), V::splat(turn)).round();
    let n = whole - V::splat(turn);
    let r = n.mul_add(V::splat(-PI_REST[1]), n.mul_add(V::splat(-PI_REST[0]), n.mul_add(V::splat(-PI), x)));
    let square = r * r;
    let sine =
        (r * square).mul_add(polynomial(square, [2.604_975e-6, -1.980_925_7e-4, 0.008_333_062, -0.166_666_6]), r);
    let half = whole * V::splat(0.5);
    let near = sine.xor(half.floor().lt(half).sign_bits());
    let far = V::splat(30_000.0).lt(x.abs());
    if far.any() { far.select(each_lane(x, x, exact), near) } else { near }
}

#[inline(always)]
pub fn sin<V: Lanes>(x: V) -> V {
    x.eq(V::zero()).select(x, shifted_sine(x, 0.0, |x, _| libm::sinf(x)))
}

#[inline(always)]
pub fn cos<V: Lanes>(x: V) -> V {
    // The fit may pass 1 by a rounding error.
    V::splat(1.0).min(V::splat(-1.0).max(shifted_sine(x, 0.5, |x, _| libm::cosf(x))))
}
