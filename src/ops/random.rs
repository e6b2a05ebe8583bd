//! Random numbers as pure functions of a key.
//!
//! The bits are Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011) of each element's position. Draws are
//! made of them by correctly rounded arithmetic alone, since `log` and `cos` differ from backend to backend.

use std::f64::consts::{LN_2, PI};

use super::prelude::*;

/// Each group of four rounds takes its rotations from one of these, in turn.
pub(crate) const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
pub(crate) const ROUND_GROUPS: usize = 5;
/// With the key's two words, it makes the third.
pub(crate) const KEY_PARITY: u32 = 0x1BD1_1BDA;

const WORD: u64 = 1 << 32;

fn check_key(key: &Type) -> Result<()> {
    ensure!(key.dtype() == DType::U64, DType, "needs a u64[] key, not {key}");
    ensure!(key.rank() == 0, Shape, "needs a u64[] key, not {key}");
    Ok(())
}

/// The low and the high half of a `u64`.
pub(super) fn words(x: Wire) -> [Wire; 2] {
    [x.cast(DType::U32), x.floor_div(WORD).cast(DType::U32)]
}

op!(pub(crate) RandomBits "random_bits" { shape: Vec<Dim> });

impl Rule for RandomBits {
    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check_key(&operands[0])?;
        check.sizes(&self.shape)?;
        Ok(vec![operands[0].with_shape(&self.shape[..])])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let [low, high] = words(operands[0]);
        let keys = [low, high, low ^ high ^ KEY_PARITY];
        let [first, second] = words(site.g.arange(DType::U64, 0, site.result().count(), 1));
        let (mut a, mut b) = (first + keys[0], second + keys[1]);
        for group in 1..=ROUND_GROUPS {
            for rotation in ROTATIONS[(group - 1) % 2] {
                a = a + b;
                b = ((b * (1u32 << rotation)) | b.floor_div(1u32 << (32 - rotation))) ^ a;
            }
            a = a + keys[group % 3];
            b = b + keys[(group + 1) % 3] + group;
        }
        vec![(b.cast(DType::U64) * WORD + a.cast(DType::U64)).reshape(&self.shape[..])]
    }
}

words!(pub(crate) Distribution { Uniform "random_uniform", Normal "random_normal" });
op!(pub(crate) Draw(Distribution) { ty as "type": Type });

/// The top bits, as many as the dtype has digits, as a fraction.
fn uniform(bits: Wire, dtype: DType) -> Wire {
    let digits = match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        DType::F32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    };
    bits.floor_div(1u64 << (64 - digits)).cast(dtype.widened()) * libm::scalbn(1.0, -(digits as i32))
}

/// The sum of `coefficients[k] * x^(2k + 1)`.
fn odd_series(x: Wire, coefficients: Vec<f64>) -> Wire {
    let square = x * x;
    x * coefficients.into_iter().rev().fold(x.full_like(0), |sum, coefficient| sum * square + coefficient)
}

/// `-log(u)` for `u` from 2^-33 to 1: doubled until it is at least a half, where the series of `atanh` is short.
fn negative_log(mut u: Wire, terms: usize) -> Wire {
    let mut doublings = u.full_like(0);
    for count in [32, 16, 8, 4, 2, 1] {
        let is_small = u.lt(libm::scalbn(1.0, -count));
        u = is_small.select(u * libm::scalbn(1.0, count), u);
        doublings = is_small.select(doublings + count, doublings);
    }
    let coefficients = (0..terms).map(|k| 2.0 / (2 * k + 1) as f64).collect();
    doublings * LN_2 + odd_series((1.0 - u) / (1.0 + u), coefficients)
}

/// The sine of at most a right angle.
fn sine(angle: Wire, terms: usize) -> Wire {
    let next = |&(k, term): &(usize, f64)| Some((k + 2, -term / ((k + 1) * (k + 2)) as f64));
    odd_series(angle, std::iter::successors(Some((1, 1.0)), next).map(|(_, term)| term).take(terms).collect())
}

/// Box and Muller's transform, with one word for the radius and one for the angle.
fn normal(bits: Wire, dtype: DType) -> Wire {
    let terms = if dtype == DType::F64 { 16 } else { 7 };
    let [radial, angular] = words(bits).map(|word| (word.cast(dtype.widened()) + 0.5) * (1.0 / WORD as f64));
    (2.0 * negative_log(radial, terms)).sqrt() * sine((angular - 0.5) * PI, terms)
}

impl Rule for Draw {
    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check_key(&operands[0])?;
        ensure!(self.ty.dtype().is_float(), DType, "gives floats, not {}", self.ty.dtype());
        check.sizes(self.ty.shape())?;
        Ok(vec![self.ty.clone()])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let draw = if self.kind == Distribution::Uniform { uniform } else { normal };
        vec![draw(operands[0].random_bits(self.ty.shape()), self.ty.dtype())]
    }
}

impl<'g> Wire<'g> {
    /// Random `u64` from this `u64[]` key: the same for the same key, on every backend. Each is itself a fit key.
    #[track_caller]
    pub fn random_bits(self, shape: impl Into<Shape>) -> Wire<'g> {
        self.then(RandomBits { shape: shape.into().0 }, &[])
    }

    /// Independent keys from this one, since two draws from one key are related: `let [next, own] = key.split_key()`.
    #[track_caller]
    pub fn split_key<const N: usize>(self) -> [Wire<'g>; N] {
        let keys = self.random_bits([N]);
        std::array::from_fn(|index| keys.index(index))
    }

    /// Floats from this key, evenly spread from 0 to just short of 1.
    #[track_caller]
    pub fn random_uniform(self, dtype: DType, shape: impl Into<Shape>) -> Wire<'g> {
        self.then(Draw { kind: Distribution::Uniform, ty: Type::new(dtype, shape) }, &[])
    }

    /// Floats from this key, normally distributed with mean 0 and variance 1.
    #[track_caller]
    pub fn random_normal(self, dtype: DType, shape: impl Into<Shape>) -> Wire<'g> {
        self.then(Draw { kind: Distribution::Normal, ty: Type::new(dtype, shape) }, &[])
    }
}
