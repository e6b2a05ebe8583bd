//! The gradient of a convolution's filters: for each tap and channel, a sum over every place of every image.
//!
//! The lines of the result are cut into *shares*, each summed on its own and then all in order. Their number follows
//! from the shapes alone, so threads change no bit.

use std::ops::Range;

use super::{Reuse, channels_last, offsets, winograd};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::float::Rhs;
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::{AT_ONCE, Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::{ReduceOp, Sliding};
use crate::tensor::working;
use crate::types::DType;

const MOST_SHARES: usize = 16;
/// Places that are worth a share.
const LEAST_SHARE: usize = 1024;
/// Elements of all the shares' sums together, unless there is only one.
const MOST_SUMS: usize = 1 << 20;

/// A padded input, and the gradient of the result with a row for each place.
struct Correlation {
    x: Value,
    dy: Value,
    /// The offset in `x` of each line's first patch, and of each tap within a patch.
    lines: Vec<usize>,
    taps: Vec<usize>,
    /// Places in a line, and elements of `x` from one to the next.
    length: usize,
    step: usize,
}

impl Cpu {
    /// From `[n, channels, size..]` and `[n, filters, places..]` to `[filters, channels / groups, taps..]`.
    pub fn conv_filter_gradient(
        &self,
        x: Value,
        dy: Value,
        axes: &[Sliding],
        groups: usize,
        shape: &[usize],
    ) -> Result<Value> {
        if dy.len() == 0 {
            return Value::zeros(DType::F32, shape);
        }
        let (count, channels, order) = (shape[0], shape[1], channels_last(shape.len()));
        let stored: Sizes = (2..shape.len()).chain([1, 0]).collect();
        if groups == 1 && x.len() > 0 && winograd::suits(axes, channels, count, Reuse::for_places(dy.len() / count)) {
            return Ok(self
                .winograd_filter_gradient(x.permuted(&order), dy.permuted(&order), axes)?
                .unpermuted(&stored));
        }
        let (x, dy) = (self.padded_with_zeros(x.permuted(&order), axes)?, dy.permuted(&order));
        let distance = |axis: usize| x.strides[axis] as usize;
        let steps: Sizes = [1].into_iter().chain(axes.iter().map(|axis| axis.stride)).collect();
        let (last, places) = (axes.len(), dy.len() / count);
        let work = Correlation {
            lines: offsets((0..last).map(|axis| (dy.shape[axis], steps[axis] * distance(axis))))?,
            taps: offsets((1..).zip(axes).map(|(axis, sliding)| (sliding.size, sliding.dilation * distance(axis))))?,
            length: dy.shape[last],
            step: steps[last] * distance(last),
            dy: self.reshape(dy, &[places, count])?,
            x,
        };
        let rows = work.taps.len() * channels;
        let wanted = (places / LEAST_SHARE).min(MOST_SUMS / (rows * count)).clamp(1, MOST_SHARES);
        let share = work.lines.len().div_ceil(wanted);
        let sums = Value::new(DType::F32, &[work.lines.len().div_ceil(share), rows, count])?;
        // SAFETY: the sums are fresh.
        unsafe {
            match channels == 1 && count == groups && groups > 1 {
                true => self.correlate_channels(work, share, &sums)?,
                false => self.correlate_groups(&work, share, groups, &sums)?,
            }
        }
        let total =
            if sums.shape[0] == 1 { sums } else { self.reduce::<f32>(ReduceOp::Sum, sums, &[0], &[rows, count])? };
        Ok(self.reshape(total, &stored.iter().map(|&axis| shape[axis]).collect::<Sizes>())?.unpermuted(&stored))
    }

    /// A product for each share and group, whose left factor has a row for each tap and channel.
    unsafe fn correlate_groups(&self, work: &Correlation, share: usize, groups: usize, sums: &Value) -> Result<()> {
        let (channels, columns) = (work.x.width() / groups, sums.width() / groups);
        let rows = working::collect((0..sums.shape[1]).map(|row| work.taps[row / channels] + row % channels))?;
        let product = |index: usize| {
            let (part, group) = (index / groups, index % groups);
            let lines = &work.lines[part * share..work.lines.len().min((part + 1) * share)];
            let start =
                Grid { column: work.step as isize, ..Grid::of_floats(work.x.start(), 0).from(0, group * channels) };
            let dy = Grid::of(&work.dy).from(part * share * work.length, group * columns);
            Product {
                rows: rows.len(),
                depth: lines.len() * work.length,
                columns,
                factors: Factors::Float(Lhs::patches(start, Some(&rows), lines, work.length), Rhs::Strided(dy)),
                output: Output::plain(Grid::of(sums).from(part * rows.len(), group * columns)),
            }
        };
        let count = sums.shape[0] * groups;
        for first in (0..count).step_by(AT_ONCE) {
            // SAFETY: every patch lies within the padded input, and each product has its own part of the sums.
            unsafe { self.multiply(&working::collect((first..count.min(first + AT_ONCE)).map(product))?)? };
        }
        Ok(())
    }

    /// With one filter for each channel, the lanes lie along the channels.
    unsafe fn correlate_channels(&self, work: Correlation, share: usize, sums: &Value) -> Result<()> {
        let work = Correlation { dy: self.with_dense_rows(work.dy)?, ..work };
        let (shares, channels) = (sums.shape[0], sums.width());
        // With few shares, each is cut along the channels too.
        let width = channels.div_ceil(MOST_SHARES / shares).next_multiple_of(LANES);
        let across = channels.div_ceil(width);
        self.pool.for_each(shares * across, work.dy.len() * work.taps.len() / LANES, &|task| {
            let (part, first) = (task / across, task % across * width);
            let lines = part * share..work.lines.len().min((part + 1) * share);
            let own = Grid::of(sums).from(part * work.taps.len(), 0);
            // SAFETY: each task has its own channels of one share's sums.
            unsafe { correlate_lines(self.isa, &work, lines, first..channels.min(first + width), own) };
        });
        Ok(())
    }
}

per_isa! {
    unsafe fn correlate_lines<V>(work: &Correlation, lines: Range<usize>, channels: Range<usize>, sums: Grid) {
        for line in lines.clone() {
            for channel in channels.clone().step_by(LANES) {
                let (channels, adds) = (channel..channels.end, line > lines.start);
                // SAFETY: the caller's promises pass through.
                unsafe {
                    match const { V::PLENTIFUL } {
                        true => correlate_line::<V, 9>(work, line, channels, sums, adds),
                        false => correlate_line::<V, 5>(work, line, channels, sums, adds),
                    }
                }
            }
        }
    }
}

/// Up to 16 of the channels, `N` taps at a time; a short last group computes its last tap more than once.
#[inline(always)]
unsafe fn correlate_line<V: Lanes, const N: usize>(
    work: &Correlation,
    line: usize,
    channels: Range<usize>,
    sums: Grid,
    adds: bool,
) {
    let (dy, left) = (Grid::of(&work.dy).from(line * work.length, channels.start), channels.len());
    for (group, taps) in work.taps.chunks(N).enumerate() {
        let mut starts = [work.x.start::<f32>().wrapping_add(work.lines[line] + channels.start); N];
        for tap in 0..N {
            starts[tap] = starts[tap].wrapping_add(taps[tap.min(taps.len() - 1)]);
        }
        let mut totals = [V::zero(); N];
        // SAFETY: every tap of a patch lies within the padded input, and the sums are the caller's own.
        unsafe {
            for place in 0..work.length {
                let seed = V::load_up_to(dy.at(place, 0), left);
                for tap in 0..N {
                    totals[tap] = V::load_up_to(starts[tap].add(place * work.step), left).mul_add(seed, totals[tap]);
                }
            }
            for tap in 0..N {
                if tap < taps.len() {
                    let target = sums.at(group * N + tap, channels.start);
                    if adds { V::load_up_to(target, left) + totals[tap] } else { totals[tap] }
                        .store_up_to(target, left);
                }
            }
        }
    }
}
