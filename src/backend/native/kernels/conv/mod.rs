//! Convolution with the channels last in memory, where a patch is a few runs of adjacent elements and needs no copy.

mod depthwise;
mod winograd;

use super::Cpu;
use super::formula::Routine;
use super::matmul::float::{Lhs, Rhs};
use super::matmul::panels::Panels;
use super::matmul::{Epilogue, Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::tensor::working;
use crate::types::DType;

/// Filters in the form that their algorithm reads.
pub enum Filters {
    /// For each group, `[taps * channels, filters]`.
    Direct(Vec<Panels>),
    /// One filter for each channel, as `[taps, channels]`.
    Depthwise(Value),
    /// For each point of the transform, `[channels, filters]`.
    Winograd(Vec<Panels>),
}

impl Filters {
    /// Packs `[filters, channels / groups, size..]`. Winograd's transform pays only for filters that are `reused`.
    pub fn new(
        cpu: &Cpu,
        arena: &mut Arena,
        filters: Value,
        axes: &[Sliding],
        groups: usize,
        reused: bool,
    ) -> Result<Filters> {
        let (count, channels, taps) =
            (filters.shape[0], filters.shape[1], filters.shape[2..].iter().product::<usize>());
        if reused && groups == 1 && winograd::suits(axes, channels, count) {
            return winograd::transform_filters(cpu, arena, filters).map(Filters::Winograd);
        }
        let order: Sizes = (2..filters.rank()).chain([1, 0]).collect();
        let matrix = cpu.reshape(filters.permuted(&order), &[taps * channels, count])?;
        if channels == 1 && count == groups && groups > 1 {
            return Ok(Filters::Depthwise(cpu.widen::<f32>(matrix)?));
        }
        let each = count / groups;
        let mut packed = working::with_capacity(groups)?;
        for group in 0..groups {
            packed.push(Panels::new(cpu, arena, &matrix.clone().sliced(1, (group * each) as isize, 1, each))?);
        }
        Ok(Filters::Direct(packed))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Filters::Direct(_) => "conv",
            Filters::Depthwise(_) => "conv.depthwise",
            Filters::Winograd(_) => "conv.winograd",
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Filters::Direct(panels) | Filters::Winograd(panels) => panels.iter().map(Panels::bytes).sum(),
            Filters::Depthwise(matrix) => 4 * matrix.len(),
        }
    }
}

/// Every sum of one offset from each axis, in row-major order. An axis is a count and the distance between its offsets.
fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Result<Vec<usize>> {
    let mut offsets = vec![0];
    for (count, distance) in axes {
        let mut finer = working::with_capacity(offsets.len().saturating_mul(count))?;
        for start in offsets {
            finer.extend((0..count).map(|i| start + i * distance));
        }
        offsets = finer;
    }
    Ok(offsets)
}

impl Cpu {
    /// Convolves `x`, and applies the formula to the result and `operands`.
    pub fn conv<'a>(
        &self,
        x: Value,
        filters: &'a Filters,
        axes: &[Sliding],
        formula: Option<&Routine>,
        operands: Vec<Value>,
        shape: &[usize],
    ) -> Result<Value> {
        let order: Sizes = [0].into_iter().chain(2..shape.len()).chain([1]).collect();
        let x = x.permuted(&order);
        let result = Value::new(DType::F32, &order.iter().map(|&axis| shape[axis]).collect::<Sizes>())?;
        let operands = operands
            .into_iter()
            .map(|operand| self.as_matrix(operand.broadcast(shape).permuted(&order), &result.shape));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let epilogue = || formula.map(|formula| Epilogue::new(formula, &operands));
        let (target, channels) = (Grid::of_floats(result.start(), result.width()), x.width());
        if let Filters::Winograd(points) = filters {
            let x = self.contiguous(x)?;
            // SAFETY: the result is fresh, and the checker gave its shape.
            unsafe { self.winograd(&x, points, axes, &result, epilogue())? };
            return Ok(result.unpermuted(&order));
        }
        let x = self.padded(x, axes)?;
        let distance = |axis: usize| x.strides[axis] as usize;
        let steps = [1].into_iter().chain(axes.iter().map(|axis| axis.stride));
        let patches = offsets(steps.enumerate().map(|(axis, step)| (result.shape[axis], step * distance(axis))))?;
        let taps = |axes: &[Sliding]| {
            offsets(
                axes.iter().enumerate().map(|(axis, sliding)| (sliding.size, sliding.dilation * distance(axis + 1))),
            )
        };
        let source = Grid::of_floats(x.start(), 0);
        match filters {
            Filters::Depthwise(weights) => {
                let taps = taps(axes)?;
                // SAFETY: every patch lies within the padded input, and the result is fresh.
                unsafe { self.depthwise(&x, weights, &patches, &taps, target, epilogue())? }
            }
            Filters::Direct(groups) | Filters::Winograd(groups) => {
                // Without groups or dilation, the taps along the last axis are one run.
                let (last, others) = axes.split_last().expect("a convolution has a spatial axis");
                let joined = groups.len() == 1 && last.dilation == 1;
                let (runs, length) =
                    if joined { (taps(others)?, last.size * channels) } else { (taps(axes)?, channels / groups.len()) };
                let product = |(group, panels): (usize, &'a Panels)| {
                    let Panels { depth, columns, .. } = *panels;
                    let lhs = Lhs::patches(source.from(0, group * length), &patches, &runs, length);
                    let (factors, epilogue) = (
                        Factors::Float(lhs, Rhs::Packed(panels)),
                        epilogue().map(|own| own.for_columns_from(group * columns)),
                    );
                    Product {
                        rows: patches.len(),
                        depth,
                        columns,
                        factors,
                        result: target.from(0, group * columns),
                        epilogue,
                    }
                };
                let products = working::collect(groups.iter().enumerate().map(product))?;
                // SAFETY: every patch lies within the padded input, and each group has its own columns of the result.
                unsafe { self.multiply(&products)? };
            }
        }
        Ok(result.unpermuted(&order))
    }

    /// `[n, size.., channels]`, row-major, with zeros around it.
    fn padded(&self, x: Value, axes: &[Sliding]) -> Result<Value> {
        if axes.iter().all(|axis| axis.before + axis.after == 0) {
            return self.contiguous(x);
        }
        let mut shape = x.shape.clone();
        shape[1..].iter_mut().zip(axes).for_each(|(size, axis)| *size += axis.before + axis.after);
        let (whole, zero) = (Value::new(DType::F32, &shape)?, Value::zeros(DType::F32, &[])?);
        let mut inside = whole.clone();
        for (axis, sliding) in (1..).zip(axes) {
            let before = inside.clone().sliced(axis, 0, 1, sliding.before);
            let after = inside.clone().sliced(axis, (sliding.before + x.shape[axis]) as isize, 1, sliding.after);
            for margin in [before, after] {
                // SAFETY: a part of `whole`, which is fresh.
                unsafe { self.copy_into(&zero, &margin) };
            }
            inside = inside.sliced(axis, sliding.before as isize, 1, x.shape[axis]);
        }
        // SAFETY: as above.
        unsafe { self.copy_into(&x, &inside) };
        Ok(whole)
    }
}
