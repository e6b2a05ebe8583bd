//! Weighted sums of the elements at given positions, along one axis after another.

use std::ops::Range;

use super::Cpu;
use super::separable::Pass;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::working;
use crate::types::DType;

/// The positions and weights of one axis, `[places, taps]`.
struct Table {
    positions: Value,
    weights: Value,
    /// `[places / 16, taps]`, if the axis is the last in memory.
    vectors: Vec<Tap>,
}

/// One tap of 16 neighbouring places.
#[derive(Clone, Copy, Default)]
struct Tap {
    start: usize,
    /// From `start`.
    offsets: [u32; LANES],
    weights: [f32; LANES],
    /// Whether one vector holds all that it reads.
    is_near: bool,
}

impl Table {
    fn with_vectors(self) -> Result<Table> {
        let (positions, weights) = (self.positions.elements::<i64>(), self.weights.elements::<f32>());
        let (places, taps) = (self.positions.shape[0], self.positions.shape[1]);
        let vector = |index: usize| {
            let entries: [usize; LANES] =
                std::array::from_fn(|lane| (index / taps * LANES + lane).min(places - 1) * taps + index % taps);
            let start = entries.iter().map(|&entry| positions[entry] as usize).min().unwrap_or(0);
            let offsets = entries.map(|entry| (positions[entry] as usize - start) as u32);
            Tap {
                start,
                offsets,
                weights: entries.map(|entry| weights[entry]),
                is_near: offsets.iter().all(|&offset| offset < LANES as u32),
            }
        };
        Ok(Table { vectors: working::collect((0..places.div_ceil(LANES) * taps).map(vector))?, ..self })
    }
}

impl Cpu {
    /// Takes `x`, and positions and weights for each of `axes`. There is at least one axis, and one tap.
    pub fn resample(&self, mut operands: Vec<Value>, axes: &[usize], shape: &[usize]) -> Result<Value> {
        let x = operands.remove(0);
        let order = x.memory_order();
        let mut tables = Vec::new();
        for (&axis, [positions, weights]) in axes.iter().zip(operands.as_chunks().0) {
            let positions = self.contiguous(self.positions(positions.clone(), x.shape[axis])?)?;
            let table = Table { positions, weights: self.contiguous(weights.clone())?, vectors: Vec::new() };
            let is_last = order.iter().rev().take_while(|&&each| each != axis).all(|&each| x.shape[each] == 1);
            tables.push(if is_last && u32::try_from(x.shape[axis]).is_ok() { table.with_vectors()? } else { table });
        }
        if x.len() == 0 {
            return Value::zeros(DType::F32, shape);
        }
        let taps = tables.iter().map(|table| table.weights.width()).sum();
        self.separable::<f32>(x, axes, shape, taps, &|pass, places, from, to| {
            let table = &tables[axes.iter().take_while(|&&axis| axis != pass.axis).count()];
            match table.vectors.is_empty() {
                true => blend_runs(self.isa, table, pass, places, from, to),
                false => blend_elements(self.isa, table, pass, places, from, to),
            }
            Ok(())
        })
    }
}

per_isa! {
    /// The lanes lie along the axes after this one.
    fn blend_runs<V>(table: &Table, pass: &Pass, places: Range<usize>, source: &[f32], target: &mut [f32]) {
        let (taps, inner) = (table.weights.width(), pass.inner);
        let positions = &table.positions.elements::<i64>()[places.start * taps..places.end * taps];
        let weights = &table.weights.elements::<f32>()[places.start * taps..];
        let mut entry = 0;
        let mut plane = source.as_ptr();
        assert!(source.len() >= target.len() / places.len() * pass.length);
        for to in target.chunks_exact_mut(inner) {
            let (own, weights) = (&positions[entry..][..taps], &weights[entry..][..taps]);
            let count = inner.min(LANES);
            for at in (0..inner).step_by(LANES) {
                // The last vector steps back to end with the run.
                let at = at.min(inner - count);
                // SAFETY: the positions are checked, and the source has a plane for each of the target's.
                unsafe {
                    let mut sum = V::load_up_to(plane.add(own[0] as usize * inner + at), count) * V::splat(weights[0]);
                    for tap in 1..taps {
                        sum = V::load_up_to(plane.add(own[tap] as usize * inner + at), count).mul_add(V::splat(weights[tap]), sum);
                    }
                    sum.store_up_to(to.as_mut_ptr().add(at), count);
                }
            }
            entry += taps;
            if entry == positions.len() {
                entry = 0;
                plane = plane.wrapping_add(pass.length * inner);
            }
        }
    }
}

per_isa! {
    /// The lanes lie along the places.
    fn blend_elements<V>(table: &Table, pass: &Pass, places: Range<usize>, source: &[f32], target: &mut [f32]) {
        let taps = table.weights.width();
        let vectors = &table.vectors[places.start / LANES * taps..];
        for plane in 0..target.len() / places.len() {
            // What a vector reads or writes past its row belongs to the next, which is written afterwards.
            let (from, to) = (&source[plane * pass.length..], &mut target[plane * places.len()..]);
            for index in 0..places.len().div_ceil(LANES) {
                let own = &vectors[index * taps..][..taps];
                let mut sum = own[0].read::<V>(from) * V::from_array(own[0].weights);
                for tap in &own[1..] {
                    sum = tap.read::<V>(from).mul_add(V::from_array(tap.weights), sum);
                }
                sum.write(&mut to[index * LANES..]);
            }
        }
    }
}

impl Tap {
    #[inline(always)]
    fn read<V: Lanes>(&self, row: &[f32]) -> V {
        let row = &row[self.start..];
        if self.is_near {
            return V::read(row).shuffle(&self.offsets);
        }
        let mut lanes = [0.0; LANES];
        for lane in 0..LANES {
            lanes[lane] = row[self.offsets[lane] as usize];
        }
        V::from_array(lanes)
    }
}
