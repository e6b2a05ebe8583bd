//! Fourier transforms and their windows. A complex number is a last axis of two reals, so that gradients pass and `f64`
//! is possible.
//!
//! A transform is Cooley and Tukey's, with a matrix product for each factor of the length. A length with a large prime
//! factor, or one that is a symbol, becomes a convolution of a length that factors, as Bluestein showed.

use std::f64::consts::TAU;

use super::prelude::*;
use super::window::Window;

/// The matrix of a factor up to this is small enough to be folded into a constant.
const RADIX: i64 = 32;
/// Beyond this, a matrix for a prime costs more than Bluestein's three transforms.
const LARGEST_PRIME: i64 = 256;

/// The roots of unity of one direction, in one dtype.
#[derive(Clone, Copy)]
struct Roots<'g> {
    g: &'g Builder,
    dtype: DType,
    sign: f64,
}

impl<'g> Roots<'g> {
    fn counting(self, size: Dim) -> Wire<'g> {
        self.g.arange(DType::I64, 0, size, 1)
    }

    /// The cosines and sines of `steps / order` turns. Half turns have a sine of exactly zero.
    fn at(self, steps: Wire<'g>, order: Dim) -> [Wire<'g>; 2] {
        let order = self.g.dim(order.max(1));
        let turns = (steps % order).cast(DType::F64) / order.cast(DType::F64);
        let angles = turns * (self.sign * TAU);
        [angles.cos(), turns.eq(0.5).select(0, angles.sin())].map(|part| part.cast(self.dtype))
    }

    fn of_products(self, rows: Dim, columns: Dim, order: Dim) -> [Wire<'g>; 2] {
        self.at(self.counting(rows).unsqueeze(1) * self.counting(columns), order)
    }

    fn reversed(self) -> Self {
        Roots { sign: -self.sign, ..self }
    }

    /// The transform of `[rows, n, 2]`, as one real matrix product.
    fn direct(self, x: Wire<'g>) -> Wire<'g> {
        let [rows, length, _] = x.shape_n();
        let [cos, sin] = self.of_products(length, length, length);
        let matrix = pairs([cos, sin]).unsqueeze(1).concat(pairs([-sin, cos]).unsqueeze(1), 1);
        x.reshape((rows, length * 2)).matmul(matrix.reshape((length * 2, length * 2))).reshape(x.shape())
    }

    /// The transform of `[rows, n, 2]`, where `n` is the product of `factors`.
    fn factored(self, x: Wire<'g>, factors: &[Dim]) -> Wire<'g> {
        let [outer, rest @ ..] = factors else { return x };
        if rest.is_empty() {
            return self.direct(x);
        }
        let (rows, outer, inner) = (x.dim(0), *outer, rest.iter().copied().product::<Dim>());
        let columns = x.reshape((rows, outer, inner, 2)).swap_axes(1, 2).reshape((rows * inner, outer, 2));
        let columns = self.direct(columns).reshape((rows, inner, outer, 2));
        let turned = times(columns, self.of_products(inner, outer, inner * outer));
        let y = self.factored(turned.swap_axes(1, 2).reshape((rows * outer, inner, 2)), rest);
        y.reshape((rows, outer, inner, 2)).swap_axes(1, 2).reshape(x.shape())
    }

    /// The transform of `[rows, n, 2]`, as a convolution of a length that has these factors and is at least `2n`.
    fn by_convolution(self, x: Wire<'g>, factors: &[Dim]) -> Wire<'g> {
        let (length, padded) = (x.dim(1), factors.iter().copied().product::<Dim>());
        let (places, around) = (self.counting(length), self.counting(padded));
        let distances = around.minimum(self.g.dim(padded) - around);
        let chirp = self.at(places * places, length * 2);
        let filter = pairs(self.reversed().at(distances * distances, length * 2)).unsqueeze(0);
        let signal = times(x, chirp).pad([[Dim::ZERO; 2], [Dim::ZERO, padded - length], [Dim::ZERO; 2]], 0);
        let product = times(self.factored(signal, factors), parts(self.factored(filter, factors)));
        times(self.reversed().factored(product, factors).narrow(1, 0, length), chirp) / x.size_as_value(padded)
    }

    fn transform(self, x: Wire<'g>) -> Wire<'g> {
        let Some(length) = x.dim(1).constant() else {
            let side = (self.g.dim(x.dim(1) * 2).cast(DType::F64).sqrt().ceil()).cast(DType::I64).bind();
            return self.by_convolution(x, &[side, side]);
        };
        match factors_of(length) {
            Some(factors) => self.factored(x, &factors),
            None => {
                let padded = (length.unsigned_abs() * 2).next_power_of_two();
                self.by_convolution(x, &factors_of(padded as i64).unwrap_or_default())
            }
        }
    }
}

/// `None` if a prime among them would be too large.
fn factors_of(mut length: i64) -> Option<Vec<Dim>> {
    let mut factors = Vec::new();
    while length > 1 {
        let factor = (2..=RADIX).rev().chain(RADIX..=LARGEST_PRIME).find(|factor| length % factor == 0)?;
        factors.push(factor.into());
        length /= factor;
    }
    Some(factors)
}

/// Real and imaginary parts, as a last axis.
pub(crate) fn pairs<'g>([real, imaginary]: [Wire<'g>; 2]) -> Wire<'g> {
    real.unsqueeze(-1).concat(imaginary.unsqueeze(-1), -1)
}

/// The inverse of [`pairs`].
pub(crate) fn parts(x: Wire) -> [Wire; 2] {
    [x.slice(-1, 0), x.slice(-1, 1)]
}

fn times<'g>(x: Wire<'g>, [c, d]: [Wire<'g>; 2]) -> Wire<'g> {
    let [a, b] = parts(x);
    pairs([a * c - b * d, a * d + b * c])
}

op!(pub(crate) Fft "fft" { inverse: bool = false });

/// `5 n log2(n)` for each transform, or as if `n` were a million where it is a symbol.
fn transform_flops(numbers: Dim, length: Dim) -> Dim {
    numbers * 5 * length.constant().map_or(20, |length| i64::from(length.max(1).ilog2()))
}

impl Rule for Fft {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        transform_flops(operands[0].count().floor_div(2), operands[0].shape()[operands[0].rank() - 2])
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let x = &operands[0];
        let has_pairs = x.rank() >= 2 && x.shape().last() == Some(&2.into());
        ensure!(has_pairs, Shape, "needs [.., n, 2], with real and imaginary parts last, not {x}");
        Ok(vec![x.with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, length) = (operands[0], operands[0].dim(-2));
        let rows: Dim = x.shape()[..x.rank() - 2].iter().copied().product();
        let roots = Roots { g: site.g, dtype: x.dtype(), sign: if self.inverse { 1.0 } else { -1.0 } };
        let y = roots.transform(x.reshape((rows, length, 2))).reshape(x.shape());
        vec![if self.inverse { y / x.size_as_value(length) } else { y }]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let dy = at.seeds[0];
        let length = dy.size_as_value(dy.dim(-2));
        Derivative::of([if self.inverse { dy.fft() / length } else { dy.ifft() * length }])
    }
}

op!(pub(crate) Stft "stft" { hop: i64, onesided: bool = true });

impl Stft {
    fn frames(&self, window: &Type) -> Result<Window> {
        let Some(&[length]) = window.sizes().as_deref() else {
            bail!(Shape, "needs a window that is a vector of a fixed length, not {window}")
        };
        Ok(Window::new([length as i64]).strides([self.hop]))
    }
}

impl Rule for Stft {
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        let (frames, length) = (&results[0].shape()[..results[0].rank() - 2], operands[1].count());
        transform_flops(frames.iter().copied().product::<Dim>() * length, length)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let frames = self.frames(&operands[1])?.positions(check, operands[0].shape())?;
        let length = operands[1].count();
        let bins = if self.onesided { length.floor_div(2) + 1 } else { length };
        Ok(vec![Type::new(check::floating(operands)?, [frames, vec![bins, 2.into()]].concat())])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let Some(frames) = site.g.attempt(self.frames(&operands[1].ty())) else { return Vec::new() };
        let frames = operands[0].unfold(frames) * operands[1];
        let bins = site.result().shape()[frames.rank() - 1];
        vec![pairs([frames, frames.full_like(0)]).fft().narrow(-2, 0, bins)]
    }
}

op!(pub(crate) CosineWindow "cosine_window" { dtype: DType, size: Dim, terms: Vec<Scalar>, periodic: bool = true });

impl Rule for CosineWindow {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=0
    }

    fn infer(&self, check: &mut Check, _: &[Type]) -> Result<Vec<Type>> {
        ensure!(self.dtype.is_float(), DType, "gives floats, not {}", self.dtype);
        self.terms.iter().try_for_each(|&term| check::literal(term, DType::F64))?;
        check.sizes(&[self.size])?;
        Ok(vec![Type::new(self.dtype, [self.size])])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, _: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let places = site.g.arange(DType::F64, 0, self.size, 1);
        let period = if self.periodic { self.size } else { self.size - 1 };
        let angles = places * TAU / places.size_as_value(period.max(1));
        let add = |sum: Wire<'g>, (k, term): (usize, &Scalar)| {
            let wave = (angles * k as f64).cos() * term.to_f64();
            if k.is_multiple_of(2) { sum + wave } else { sum - wave }
        };
        vec![self.terms.iter().enumerate().fold(places.full_like(0), add)]
    }
}

impl Builder {
    /// The window `a0 - a1 cos(x) + a2 cos(2x) - ..` of these `terms`. A `periodic` one suits [`stft`](Wire::stft); the
    /// other kind is symmetric.
    #[track_caller]
    pub fn cosine_window(&self, dtype: DType, size: impl Into<Dim>, terms: &[f64], periodic: bool) -> Wire<'_> {
        let terms = terms.iter().map(|&term| term.into()).collect();
        self.push(CosineWindow { dtype, size: size.into(), terms, periodic }, &[])
    }

    /// The periodic Hann window.
    #[track_caller]
    pub fn hann_window(&self, dtype: DType, size: impl Into<Dim>) -> Wire<'_> {
        self.cosine_window(dtype, size, &[0.5, 0.5], true)
    }
}

impl<'g> Wire<'g> {
    /// The discrete Fourier transform of `[.., n, 2]`, whose last axis holds real and imaginary parts.
    #[track_caller]
    pub fn fft(self) -> Wire<'g> {
        self.then(Fft { inverse: false }, &[])
    }

    /// The inverse of [`fft`](Self::fft), which divides by `n`.
    #[track_caller]
    pub fn ifft(self) -> Wire<'g> {
        self.then(Fft { inverse: true }, &[])
    }

    /// The transforms of a real signal `[.., t]` times a window `[n]` that moves by `hop`: `[.., frames, n/2 + 1, 2]`.
    #[track_caller]
    pub fn stft(self, window: Wire<'g>, hop: i64) -> Wire<'g> {
        self.then(Stft { hop, onesided: true }, &[window])
    }
}
