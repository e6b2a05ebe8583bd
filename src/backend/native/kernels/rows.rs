//! Kernels that work on one row of the last axis at a time, while it is in cache: softmax, norms and their gradient, variance, rotary.

use std::ops::Range;

use super::{Cpu, sums};
use crate::backend::native::layout::offset_of;
use crate::backend::native::simd::{LANES, Lanes, math, per_isa, prefetch};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::types::DType;

/// A value whose last axis is dense.
pub struct Rows {
    value: Value,
    are_adjacent: bool,
}

impl Rows {
    #[inline(always)]
    fn get(&self, index: usize) -> &[f32] {
        let lead = self.value.rank() - 1;
        let offset = match self.are_adjacent {
            true => (index * self.value.width()) as isize,
            false => offset_of(index, &self.value.shape[..lead], &self.value.strides[..lead]),
        };
        // SAFETY: an offset of the leading axes starts a row, whose elements are adjacent.
        unsafe { std::slice::from_raw_parts(self.value.start::<f32>().offset(offset), self.value.width()) }
    }
}

/// Fills `target`, the rows in a range of the result.
type RowKernel<'a> = &'a (dyn Fn(&[Rows], Range<usize>, &mut [f32]) + Sync);

impl Cpu {
    /// Shares out the rows of `operands[0]`, for which the other operands have a row each once broadcast.
    /// The result keeps the layout of the first operand's leading axes.
    fn by_rows(
        &self,
        operands: Vec<Value>,
        width: usize,
        cycles_per_vector: usize,
        kernel: RowKernel,
    ) -> Result<Value> {
        let (lead, mut shape) = (operands[0].rank() - 1, operands[0].shape.clone());
        let order: Sizes = operands[0].memory_order().into_iter().filter(|&axis| axis != lead).chain([lead]).collect();
        let cycles = operands[0].width() * cycles_per_vector / LANES + 40;
        let mut rows = smallvec::SmallVec::<[Rows; 3]>::new();
        for operand in operands {
            assert_eq!(operand.dtype, DType::F32);
            shape[lead] = operand.width();
            let value = self.with_dense_rows(operand)?.broadcast(&shape).permuted(&order);
            rows.push(Rows { are_adjacent: value.is_contiguous(), value });
        }
        shape[lead] = width;
        let result = Value::with_order(DType::F32, &shape, order.iter().copied())?;
        let target = result.shared::<f32>();
        self.pool.for_ranges(result.len() / width, cycles, &|range| {
            // SAFETY: the result's rows lie in memory in this order, and ranges do not overlap.
            kernel(&rows, range.clone(), unsafe { target.slice(range.start * width, range.len() * width) })
        });
        Ok(result)
    }

    pub fn softmax(&self, x: Value, log: bool) -> Result<Value> {
        let width = x.width();
        self.by_rows(vec![x], width, 16, &|x, range, target| softmax(self.isa, &x[0], range, target, log))
    }

    /// A layer norm of `(x, weight, bias)` or an RMS norm of `(x, weight)`.
    pub fn normalize(&self, mut operands: Vec<Value>, eps: f32) -> Result<Value> {
        let scales = operands.drain(1..).map(|scale| self.contiguous(scale)).collect::<Result<Vec<_>>>()?;
        let (weight, bias) = (scales[0].elements(), scales.get(1).map(Value::elements));
        self.by_rows(operands, weight.len(), 8, &|x, range, target| {
            normalize(self.isa, &x[0], range, target, weight, bias, eps)
        })
    }

    /// What such a norm passes back to `x`, from `(x, weight, dy)`.
    pub fn norm_gradient(&self, mut operands: Vec<Value>, centres: bool, eps: f32) -> Result<Value> {
        let weight = self.contiguous(operands.remove(1))?;
        self.by_rows(operands, weight.len(), 16, &|rows, range, target| {
            norm_gradient(self.isa, rows, range, target, weight.elements(), centres, eps)
        })
    }

    /// The sum of each row's squared deviations from its mean, as a last axis of size one.
    pub fn squared_deviations(&self, x: Value) -> Result<Value> {
        self.by_rows(vec![x], 1, 6, &|x, range, target| squared_deviations(self.isa, &x[0], range, target))
    }

    /// Takes `(x, cos, sin)`.
    pub fn rotary(&self, mut operands: Vec<Value>) -> Result<Value> {
        let width = operands[0].width();
        for table in &mut operands[1..] {
            let shape: Sizes = table.shape.iter().copied().take(table.rank().max(1) - 1).chain([width / 2]).collect();
            *table = table.clone().broadcast(&shape);
        }
        self.by_rows(operands, width, 12, &|rows, range, target| rotary(self.isa, rows, range, target))
    }
}

/// Replaces each vector of a row by `function(position, count, vector)`.
#[inline(always)]
fn fill<V: Lanes>(row: &mut [f32], function: impl Fn(usize, usize, V) -> V) {
    let (body, tail) = row.as_chunks_mut::<LANES>();
    for (index, vector) in body.iter_mut().enumerate() {
        function(index * LANES, LANES, V::read(vector)).write(vector);
    }
    if !tail.is_empty() {
        function(body.len() * LANES, tail.len(), V::read(tail)).write(tail);
    }
}

per_isa! {
    fn softmax<V>(rows: &Rows, range: Range<usize>, target: &mut [f32], log: bool) {
        for (index, y) in range.zip(target.chunks_exact_mut(rows.value.width())) {
            let x = rows.get(index);
            let peak = V::splat(sums::largest::<V>(x, 0.0, false).0);
            let total = sums::pairwise::<V>(x.len(), #[inline(always)] |at, count| {
                // The next rows arrive while the processor is busy here.
                prefetch(x.as_ptr().wrapping_add(at + x.len()));
                prefetch(y.as_ptr().wrapping_add(at + x.len()));
                // SAFETY: `pairwise` stays within the length, which both rows have.
                unsafe {
                    let weight = math::exp_weight(V::load_up_to(x.as_ptr().add(at), count) - peak).first(count, V::zero());
                    weight.store_up_to(y.as_mut_ptr().add(at), count);
                    weight
                }
            });
            if log {
                let log_total = V::splat(libm::logf(total));
                fill(y, #[inline(always)] |at, count, _: V| sums::part::<V>(x, at, count) - peak - log_total);
            } else {
                let share = V::splat(1.0 / total);
                fill(y, #[inline(always)] |_, _, weight: V| weight * share);
            }
        }
    }
}

per_isa! {
    fn normalize<V>(rows: &Rows, range: Range<usize>, target: &mut [f32], weight: &[f32], bias: Option<&[f32]>, eps: f32) {
        let width = weight.len() as f32;
        for (index, y) in range.zip(target.chunks_exact_mut(weight.len())) {
            let x = rows.get(index);
            let mean = if bias.is_some() { sums::sum::<V>(x, false) / width } else { 0.0 };
            let scale = V::splat(1.0 / (sums::sum_of_squares::<V>(x, mean) / width + eps).sqrt());
            fill(y, #[inline(always)] |at, count, _: V| {
                let (unit, weight) = ((sums::part::<V>(x, at, count) - V::splat(mean)) * scale, sums::part(weight, at, count));
                match bias {
                    Some(bias) => unit.mul_add(weight, sums::part(bias, at, count)),
                    None => unit * weight,
                }
            });
        }
    }
}

per_isa! {
    fn norm_gradient<V>(rows: &[Rows], range: Range<usize>, target: &mut [f32], weight: &[f32], centres: bool, eps: f32) {
        let width = weight.len() as f32;
        for (index, dx) in range.zip(target.chunks_exact_mut(weight.len())) {
            let (x, dy) = (rows[0].get(index), rows[1].get(index));
            fill(dx, #[inline(always)] |at, count, _: V| sums::part::<V>(dy, at, count) * sums::part(weight, at, count));
            let (mean, drift) = if centres { (sums::sum::<V>(x, false) / width, sums::sum::<V>(dx, false) / width) } else { (0.0, 0.0) };
            let factor = V::splat(1.0 / (sums::sum_of_squares::<V>(x, mean) / width + eps).sqrt());
            let (mean, drift) = (V::splat(mean), V::splat(drift));
            let along = sums::pairwise::<V>(x.len(), #[inline(always)] |at, count| {
                ((sums::part::<V>(x, at, count) - mean) * factor * sums::part(dx, at, count)).first(count, V::zero())
            });
            let along = V::splat(along / width);
            fill(dx, #[inline(always)] |at, count, d_unit: V| {
                factor * (d_unit - drift - (sums::part::<V>(x, at, count) - mean) * factor * along)
            });
        }
    }
}

per_isa! {
    fn squared_deviations<V>(rows: &Rows, range: Range<usize>, target: &mut [f32]) {
        for (index, y) in range.zip(target) {
            let x = rows.get(index);
            *y = sums::sum_of_squares::<V>(x, sums::sum::<V>(x, true) / x.len() as f32);
        }
    }
}

per_isa! {
    fn rotary<V>(rows: &[Rows], range: Range<usize>, target: &mut [f32]) {
        let half = rows[1].value.width();
        for (index, y) in range.zip(target.chunks_exact_mut(2 * half)) {
            let ((first, second), cos, sin) = (rows[0].get(index).split_at(half), rows[1].get(index), rows[2].get(index));
            let (y_first, y_second) = y.split_at_mut(half);
            for at in (0..half).step_by(LANES) {
                let (a, b, cos, sin) = (V::read(&first[at..]), V::read(&second[at..]), V::read(&cos[at..]), V::read(&sin[at..]));
                (a * cos - b * sin).write(&mut y_first[at..]);
                (b * cos + a * sin).write(&mut y_second[at..]);
            }
        }
    }
}
