//! A transposed convolution as plain ones. The places of the result that are a whole number of strides apart form a
//! *phase*. They all meet the same few taps, so a phase is a convolution with those taps, reversed, and a stride of one.

use super::{Filters, Input, Reuse, Target, channels_last, planar};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::memory::Arena;
use crate::backend::native::simd::LANES;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::tensor::working;

/// One phase along one axis.
#[derive(Clone, Copy)]
struct Phase {
    /// Its first place in the result.
    place: usize,
    /// The last of its taps in the filter, how many it has, and how far apart they are there.
    last_tap: usize,
    taps: usize,
    tap_step: usize,
    /// Where the input under its first place starts, and how far apart the taps are there.
    start: isize,
    dilation: usize,
}

impl Phase {
    fn of(axis: &Sliding, place: usize) -> Phase {
        let reach = |tap: usize| (place + axis.before) as isize - (tap * axis.dilation) as isize;
        let mut taps = (0..axis.size).rev().filter(|&tap| reach(tap) % axis.stride as isize == 0);
        let Some(last_tap) = taps.next() else {
            return Phase { place, last_tap: 0, taps: 0, tap_step: 1, start: 0, dilation: 1 };
        };
        let tap_step = taps.next().map_or(axis.size, |tap| last_tap - tap);
        let (start, dilation) =
            (reach(last_tap) / axis.stride as isize, (tap_step * axis.dilation / axis.stride).max(1));
        Phase { place, last_tap, taps: last_tap / tap_step + 1, tap_step, start, dilation }
    }

    /// Without padding.
    fn sliding(&self) -> Sliding {
        Sliding { size: self.taps, stride: 1, dilation: self.dilation, before: 0, after: 0 }
    }

    /// How many places it has in an axis of the result.
    fn places(&self, axis: &Sliding, size: usize) -> usize {
        size.saturating_sub(self.place).div_ceil(axis.stride)
    }

    /// How much of the input those places read.
    fn span(&self, places: usize) -> usize {
        places + self.taps.saturating_sub(1) * self.dilation
    }
}

/// The filters of each phase.
pub struct Phases(Vec<(Vec<Phase>, Filters)>);

impl Phases {
    /// Packs `[channels, filters / groups, size..]`.
    pub fn new(
        cpu: &Cpu,
        arena: &mut Arena,
        filters: Value,
        axes: &[Sliding],
        groups: usize,
        reuse: Reuse,
    ) -> Result<Phases> {
        let (channels, each, sizes) = (filters.shape[0] / groups, filters.shape[1], filters.shape[2..].to_vec());
        let order: Vec<usize> = [0, 2, 1].into_iter().chain(3..sizes.len() + 3).collect();
        let swapped = cpu.reshape(filters, &[&[groups, channels, each], &sizes[..]].concat())?.permuted(&order);
        let filters = cpu.reshape(swapped, &[&[groups * each, channels], &sizes[..]].concat())?;

        let count: usize = axes.iter().map(|axis| axis.stride).product();
        // Winograd's transform needs a result without gaps, and narrower groups never take it.
        let reuse = if count > 1 && each >= LANES { Reuse::Little } else { reuse };
        let mut packed = working::with_capacity(count)?;
        for mut index in 0..count {
            let mut own = filters.clone();
            let mut phases = Vec::new();
            for (position, axis) in axes.iter().enumerate() {
                let phase = Phase::of(axis, index % axis.stride);
                index /= axis.stride;
                own = own.sliced(position + 2, phase.last_tap as isize, -(phase.tap_step as isize), phase.taps);
                phases.push(phase);
            }
            let slidings: Vec<Sliding> = phases.iter().map(Phase::sliding).collect();
            packed.push((phases, Filters::new(cpu, arena, own, &slidings, groups, reuse)?));
        }
        Ok(Phases(packed))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, filters)| filters.bytes()).sum()
    }
}

impl Cpu {
    /// The adjoint of a convolution with these axes, on `[n, channels, size..]`.
    pub fn conv_transpose(&self, x: Value, Phases(all): &Phases, axes: &[Sliding], target: Target) -> Result<Value> {
        let order = channels_last(x.rank());
        let x = x.permuted(&order);
        let sizes = target.shape().to_vec();
        let places = |phases: &[Phase], axis: usize| phases[axis].places(&axes[axis], sizes[axis + 1]);
        // One padded copy serves every phase.
        let mut padding = vec![[0, 0]; x.rank()];
        for (phases, _) in all {
            for (axis, phase) in phases.iter().enumerate() {
                let beyond = phase.start + phase.span(places(phases, axis)) as isize - x.shape[axis + 1] as isize;
                let [before, after] = &mut padding[axis + 1];
                *before = (*before).max((-phase.start).max(0) as usize);
                *after = (*after).max(beyond.max(0) as usize);
            }
        }
        let slidings = |phases: &[Phase]| Vec::from_iter(phases.iter().map(Phase::sliding));
        let is_planar = all.iter().all(|(phases, filters)| planar::suits(&x, filters, &slidings(phases)));
        let x = if is_planar {
            let channels_first = [&padding[..1], &padding[..=axes.len()]].concat();
            self.dense_with_zeros(x.unpermuted(&order), &channels_first)?.permuted(&order)
        } else {
            self.dense_with_zeros(x, &padding)?
        };
        let target = if is_planar { target.planar()? } else { target };
        for (phases, filters) in all.iter().filter(|(phases, _)| (0..axes.len()).all(|axis| places(phases, axis) > 0)) {
            let each_axis = || phases.iter().enumerate();
            let input = each_axis().fold(x.clone(), |x, (axis, phase)| {
                x.sliced(axis + 1, phase.start + padding[axis + 1][0] as isize, 1, phase.span(places(phases, axis)))
            });
            let part = target.part(|whole| {
                each_axis().fold(whole, |y, (axis, phase)| {
                    y.sliced(axis + 1, phase.place as isize, axes[axis].stride as isize, places(phases, axis))
                })
            });
            // SAFETY: the phase's own places of the fresh target, and the input that they read.
            unsafe {
                match is_planar {
                    true => self.planar(&input, filters, &slidings(phases), &part)?,
                    false => self.conv_into(input, Input::Floats, filters, &slidings(phases), &part)?,
                }
            }
        }
        Ok(target.into_result())
    }
}
