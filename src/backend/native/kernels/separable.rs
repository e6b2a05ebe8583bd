//! Work that changes one axis at a time, outermost in memory first, on slabs that stay in cache between the passes.

use std::ops::Range;

use super::Cpu;
use super::class::Class;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::tensor::working;

/// Elements that a task takes through all its passes.
const SLAB: usize = 4096;
/// Elements after a pass's results, so that the next pass can read whole vectors.
const SLACK: usize = 32;

/// From some planes `[length, inner]` to as many of `[places, inner]`.
#[derive(Clone, Copy)]
pub struct Pass {
    pub axis: usize,
    pub length: usize,
    pub places: usize,
    pub inner: usize,
    pub is_last: bool,
}

/// Makes some of a pass's places, in each plane. With an `inner` of one, they start at a whole vector. The source
/// may go on after its planes.
pub type Step<'a, C> = &'a (dyn Fn(&Pass, Range<usize>, &[C], &mut [C]) -> Result<()> + Sync);

impl Cpu {
    /// Makes a pass along each of `axes`, of which there is at least one. `x` has elements, and about `taps` of them
    /// go into one of a pass's.
    pub fn separable<C: Class>(
        &self,
        x: Value,
        axes: &[usize],
        shape: &[usize],
        taps: usize,
        step: Step<C>,
    ) -> Result<Value> {
        let order = x.memory_order();
        let x = self.widen::<C>(x.permuted(&order))?;
        let last = order.iter().rposition(|axis| axes.contains(axis));
        let pass = |at: usize| Pass {
            axis: order[at],
            length: x.shape[at],
            places: shape[order[at]],
            inner: x.shape[at + 1..].iter().product(),
            is_last: Some(at) == last,
        };
        let passes: Vec<Pass> = (0..x.rank()).filter(|&at| axes.contains(&order[at])).map(pass).collect();
        let Pass { length, places, inner, .. } = passes[0];
        let result = Value::new(C::DTYPE, &order.iter().map(|&axis| shape[axis]).collect::<Sizes>())?;
        let (source, target, outer) = (x.elements::<C>(), result.shared::<C>(), x.len() / (length * inner));
        let (group, made) = ((SLAB / inner).max(1), result.len() / (outer * places));
        let groups = places.div_ceil(group);
        let cycles = (group.min(places) * inner.max(made)).saturating_mul(taps) / 4 + 50;
        self.pool.try_for_ranges(outer * groups, cycles, |tasks| {
            let mut spare = [Vec::new(), Vec::new()];
            for task in tasks {
                let (plane, first) = (task / groups, task % groups * group);
                let range = first..places.min(first + group);
                // SAFETY: each task has its own places of one plane.
                let target = unsafe { target.slice((plane * places + first) * made, range.len() * made) };
                let mut count = length * inner;
                for (index, pass) in passes.iter().enumerate() {
                    let [from, to] = &mut spare;
                    let (from, range) = match index {
                        0 => (&source[plane * count..], range.clone()),
                        _ => (&from[..], 0..pass.places),
                    };
                    count = count / pass.length * range.len();
                    if !pass.is_last && to.len() < count + SLACK {
                        working::grow(to, count + SLACK, C::default())?;
                    }
                    step(pass, range, from, if pass.is_last { &mut *target } else { &mut to[..count] })?;
                    spare.swap(0, 1);
                }
            }
            Ok(())
        })?;
        Ok(result.unpermuted(&order))
    }
}
