//! Fourier transforms, their windows, and mel filters.

use super::prelude::*;
use super::slice::padded;
use crate::ops::fourier::{Stft, pairs, parts};
use crate::tensor::Tensor;

pub(super) const OPS: Family = &[
    ("DFT", Float(dft)),
    ("STFT", Float(stft)),
    ("HannWindow", One(|n| window(n, &[0.5, 0.5]))),
    ("HammingWindow", One(hamming_window)),
    ("BlackmanWindow", One(|n| window(n, &[0.42, 0.5, 0.08]))),
    ("MelWeightMatrix", One(mel_weights)),
];

/// Unless the length is a power of two, ONNX Runtime's `STFT` leaves rounding error where an imaginary part is zero, and
/// models rely on that: PyTorch's exported `atan2` makes NaN of `0/0`, and `-π` of what it trained with as `π`. So this
/// is added to imaginary parts, which changes none but the very smallest.
const RESIDUE: f32 = 1e-30;

fn output_dtype(n: &Node) -> Result<DType> {
    Ok(n.dtype("output_datatype")?.unwrap_or(DType::F32))
}

fn window<'g>(n: &Node<'_, 'g>, terms: &[f64]) -> Result<Wire<'g>> {
    Ok(n.g.cosine_window(DType::F64, only(n.sizes(0)?)?, terms, n.int("periodic", 1) != 0).cast(output_dtype(n)?))
}

fn hamming_window<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    match n.opset() {
        ..29 => window(n, &[25.0 / 46.0, 21.0 / 46.0]),
        _ => window(n, &[n.float("alpha", 0.54), n.float("beta", 0.46)]),
    }
}

/// Cut, or padded with zeros, to a length along the axis before the last.
fn resized(x: Wire, length: Dim) -> Wire {
    let kept = x.dim(-2).min(length);
    let mut padding = vec![[Dim::ZERO; 2]; x.rank()];
    padding[x.axis(-2)][1] = length - kept;
    padded(x.narrow(-2, 0, kept), &padding, 0.into())
}

fn dft<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let axis = if n.opset() < 20 { n.int("axis", 1) } else { n.optional_integers(2)?.map_or(Ok(-2), only)? };
    ensure!(x.rank() >= 2 && x.axis(axis) + 1 < x.rank(), Axis, "cannot transform {} along axis {axis}", x.ty());
    let (inverse, onesided) = (n.flag("inverse"), n.flag("onesided"));
    let x = if x.dim(-1) == Dim::ONE { x.concat(x.full_like(0), -1) } else { x }.swap_axes(axis, -2);
    let natural = if inverse && onesided { (x.dim(-2) - 1) * 2 } else { x.dim(-2) };
    let length = if n.has(1) { only(n.sizes(1)?)? } else { natural };
    let bins = length.floor_div(2) + 1;
    let y = match (inverse, onesided) {
        (false, false) => resized(x, length).fft(),
        (false, true) => resized(x, length).fft().narrow(-2, 0, bins),
        (true, false) => resized(x, length).ifft(),
        (true, true) => {
            // Each bin but the first and a middle one stands for its conjugate too, which doubles the real part.
            let places = fit::counting(x, bins).unsqueeze(1);
            let half = resized(x, bins);
            let doubled = (places.eq(0) | (places * 2).eq(n.g.dim(length))).select(half, half * 2.0);
            resized(doubled, length).ifft().narrow(-1, 0, 1)
        }
    };
    Ok(y.swap_axes(axis, -2))
}

fn stft<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let (hop, length) = (n.integers(1), n.optional_integers(3));
    let op = Stft { hop: only(hop?)?, onesided: n.int("onesided", 1) != 0 };
    let window = match (n.optional(2), length?.map(only).transpose()?) {
        (Some(window), Some(length)) => fit::shaped(window, &[length.into()]),
        (Some(window), None) => window,
        (None, length) => n.g.full(x.dtype(), [length.map_or(x.dim(1), Dim::from)], 1),
    };
    let of_real = |signal: Wire<'g>| signal.then(op.clone(), &[window]);
    if x.rank() == 2 || x.dim(-1) != 2.into() {
        let y = of_real(if x.rank() == 2 { x } else { fit::sized(x, -1, Dim::ONE).squeeze(-1) });
        let is_power_of_two = window.dim(0).constant().is_some_and(|length| length.count_ones() == 1);
        return Ok(if is_power_of_two { y } else { y + n.g.constant(Tensor::vector(vec![0.0, RESIDUE])) });
    }
    let [[a, b], [c, d]] = parts(x).map(|part| parts(of_real(part)));
    Ok(pairs([a - d, b + c]))
}

fn mel_weights<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (bands, length) = (n.sizes(0), n.sizes(1));
    let (bands, length) = (only(bands?)?, only(length?)?);
    let [rate, low, high] = [2, 3, 4].map(|index| n.input(index).reshape(()).cast(DType::F64));
    // The mel scale's factor cancels.
    let [low, high] = [low, high].map(|hertz| (hertz / 700.0).log1p());
    let mels = n.g.arange(DType::F64, 0, bands + 2, 1) * ((high - low) / n.g.dim(bands + 2)) + low;
    let edges = (mels.expm1() * 700.0 * n.g.dim(length + 1) / rate).floor();
    let [left, centre, right] = [0, 1, 2].map(|start| edges.narrow(0, start, bands));
    let bins = n.g.arange(DType::F64, 0, length.floor_div(2) + 1, 1).unsqueeze(1);
    let slopes = ((bins - left) / (centre - left).maximum(1), (right - bins) / (right - centre).maximum(1));
    Ok(bins.eq(centre).select(1, bins.lt(centre).select(slopes.0, slopes.1).relu()).cast(output_dtype(n)?))
}
