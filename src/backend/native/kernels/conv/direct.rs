//! A convolution as a product for each group, whose left factor has a row for each patch.

use super::filters::Groups;
use super::{Input, Target, offsets, padding_of};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::float::Rhs;
use crate::backend::native::kernels::matmul::integer::{BytePanels, Zeros};
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::pairs::Pairing;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::{AT_ONCE, Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::types::DType;

/// With several groups, all take this many patches before any goes on, while those are in cache.
const PATCHES_FOR_ALL_GROUPS: usize = 384;

/// A padded input in 32-bit words.
struct Source {
    value: Value,
    /// Words from one image to the next, and then along each spatial axis.
    distances: Sizes,
    /// Words of one group in one pixel.
    group_width: usize,
}

impl Source {
    /// The value is `[n, size.., groups * channels]`, or has the groups as an axis of their own.
    fn new(value: Value, spatial: usize, groups: usize) -> Source {
        let words = |elements: usize| elements * value.dtype.size() / 4;
        let distances = value.strides[..=spatial].iter().map(|&stride| words(stride as usize)).collect();
        Source { group_width: words(value.shape[spatial + 1..].iter().product()) / groups, distances, value }
    }
}

/// The right factor of each group.
enum RightFactors<'a> {
    Floats(&'a [Panels]),
    Pairs(&'a [Panels], Pairing),
    Bytes(&'a [BytePanels], i32, Vec<i32>),
}

impl RightFactors<'_> {
    fn factors<'a>(&'a self, lhs: Lhs<'a>, group: usize) -> Factors<'a> {
        match self {
            RightFactors::Floats(groups) => Factors::Float(lhs, Rhs::Packed(&groups[group])),
            RightFactors::Pairs(groups, pairing) => Factors::Float(lhs, Rhs::Pairs(&groups[group], *pairing)),
            RightFactors::Bytes(groups, left, right) => {
                let own = &groups[group];
                let right = right.get(group * own.columns..(group + 1) * own.columns).unwrap_or_default();
                Factors::Integer(lhs, own, Zeros { left: *left, right })
            }
        }
    }
}

impl Cpu {
    /// # Safety
    /// See [`conv_into`](Self::conv_into).
    pub(super) unsafe fn direct(
        &self,
        x: Value,
        input: Input,
        groups: &Groups,
        axes: &[Sliding],
        target: &Target,
    ) -> Result<()> {
        let (Source { value, distances, group_width }, weights, groups) = self.factors_of(x, input, groups, axes)?;
        let steps = [1].into_iter().chain(axes.iter().map(|axis| axis.stride));
        let places =
            Vec::from_iter(steps.enumerate().map(|(axis, step)| (target.shape()[axis], step * distances[axis])));
        // Without groups or dilation, the taps along the last axis are one run.
        let last = axes[axes.len() - 1];
        let is_joined = groups == 1 && last.dilation == 1;
        let run_axes = axes.iter().zip(&distances[1..]).take(axes.len() - usize::from(is_joined));
        let runs = offsets(run_axes.map(|(axis, distance)| (axis.size, axis.dilation * distance)))?;
        let run_length = group_width * if is_joined { last.size } else { 1 };

        let columns = target.shape()[axes.len() + 1] / groups;
        let matrices = target.as_matrices(self)?;
        let target = matrices.as_ref().unwrap_or(target);
        let length = target.line_length();
        let tallest = if groups == 1 { length } else { PATCHES_FOR_ALL_GROUPS };
        // Evenly spaced patches, as those of a pointwise convolution are, need no table.
        let are_even = places.windows(2).all(|pair| pair[0].0 == 1 || pair[0].1 == pair[1].0 * pair[1].1)
            && places[1..].iter().all(|axis| axis.0 > 1);
        let patches = if are_even { Vec::new() } else { offsets(places.iter().copied())? };
        let spacing = if are_even { places[axes.len()].1 } else { 0 };
        let mut products = Vec::new();
        for line in 0..target.lines() {
            let output = target.line(line);
            for first in (0..length).step_by(tallest) {
                let rows = line * length + first..line * length + length.min(first + tallest);
                for group in 0..groups {
                    let start = Grid::of_floats(value.start(), spacing).from(rows.start, group * group_width);
                    products.push(Product {
                        rows: rows.len(),
                        depth: runs.len() * run_length,
                        columns,
                        factors: weights
                            .factors(Lhs::patches(start, patches.get(rows.clone()), &runs, run_length), group),
                        output: output.from(first, group * columns),
                    });
                    if products.len() == AT_ONCE {
                        // SAFETY: as below.
                        unsafe { self.multiply(&std::mem::take(&mut products))? };
                    }
                }
            }
        }
        // SAFETY: every patch lies within the padded input, and each product has its own part of the target.
        unsafe { self.multiply(&products) }
    }

    /// Both factors as the tile reads them, and the number of groups.
    fn factors_of<'a>(
        &self,
        x: Value,
        input: Input,
        groups: &'a Groups,
        axes: &[Sliding],
    ) -> Result<(Source, RightFactors<'a>, usize)> {
        let spatial = axes.len();
        let (value, weights, count) = match (groups, input) {
            (Groups::Bytes(groups), Input::Bytes([zero, filter_zeros])) => {
                let split = [&x.shape[..=spatial], &[groups.len(), x.width() / groups.len()]].concat();
                let words =
                    self.byte_words(self.reshape(x, &split)?, zero, &mut [padding_of(axes), vec![[0, 0]]].concat())?;
                let right = self.right_zeros(filter_zeros.clone(), groups.len() * groups[0].columns)?;
                (words, RightFactors::Bytes(groups, self.left_zero(zero)?, right), groups.len())
            }
            (Groups::Floats(groups), _) => {
                let has_pairs = groups[0].dtype == DType::BF16 && (x.width() / groups.len()).is_multiple_of(2);
                let x = self.padded_with_zeros(x, axes)?;
                match self.pairing.filter(|_| has_pairs && matches!(input, Input::Rounded)) {
                    Some(pairing) => (self.pair_up(x)?, RightFactors::Pairs(groups, pairing), groups.len()),
                    None => (x, RightFactors::Floats(groups), groups.len()),
                }
            }
            (Groups::Bytes(_), _) => unreachable!("filters of bytes come with zero points"),
        };
        Ok((Source::new(value, spatial, count), weights, count))
    }
}
