//! The plain backend's value: a strided view of a shared tensor.

use bytemuck::Pod;
use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, ShapeError};

use crate::error::{Error, Result, error};
use crate::ops::typing::Typed;
use crate::tensor::Tensor;
use crate::types::DType;

/// Element `[i, j, ..]` is at `offset + i * strides[0] + j * strides[1] + ..` in `data`.
#[derive(Clone, Debug)]
pub struct Array {
    data: Tensor,
    offset: isize,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

/// Evaluates `$body` with `$cell` as a type of the size of an element of `$dtype`.
macro_rules! with_width {
    ($dtype:expr, $cell:ident => $body:expr) => {
        $crate::backend::ndarray::array::with_width!(@arms $dtype, $cell, $body, 1 1, 2 2, 4 4, _ 8)
    };
    (@arms $dtype:expr, $cell:ident, $body:expr, $($size:tt $bytes:literal),*) => {
        match $dtype.size() {
            $($size => {
                type $cell = [u8; $bytes];
                $body
            })*
        }
    };
}

pub(super) use with_width;

fn row_major(shape: &[usize]) -> Vec<isize> {
    (1..=shape.len()).map(|next| shape[next..].iter().product::<usize>() as isize).collect()
}

impl Array {
    pub(super) fn new(data: Tensor) -> Array {
        Array { offset: 0, shape: data.shape().to_vec(), strides: row_major(data.shape()), data }
    }

    pub(super) fn dtype(&self) -> DType {
        self.data.dtype()
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The size and stride of each axis that has more than one element.
    fn long_axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(size, _)| size != 1)
    }

    fn is_row_major(&self) -> bool {
        let dense = self.shape.iter().copied().zip(row_major(&self.shape)).filter(|&(size, _)| size != 1);
        self.long_axes().eq(dense)
    }

    pub(super) fn permuted(&self, order: &[usize]) -> Array {
        let (shape, strides) = order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Array { shape, strides, ..self.clone() }
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Array {
        let strides = self.shape.iter().zip(&self.strides).map(|(&size, &stride)| if size == 1 { 0 } else { stride });
        Array { shape: shape.to_vec(), strides: strides.collect(), ..self.clone() }
    }

    pub(super) fn sliced(&self, axis: usize, start: i64, step: i64, length: usize) -> Array {
        let mut slice = self.clone();
        slice.offset += start as isize * self.strides[axis];
        slice.shape[axis] = length;
        // A step that is never taken may be too large to multiply.
        slice.strides[axis] *= if length > 1 { step as isize } else { 1 };
        slice
    }

    /// A view if the elements lie in order, or if only axes of size one come and go; else a copy.
    pub(super) fn reshaped(&self, shape: &[usize]) -> Result<Array> {
        let strides = if self.is_row_major() {
            row_major(shape)
        } else if self.long_axes().map(|(size, _)| size).eq(shape.iter().copied().filter(|&size| size != 1)) {
            let mut kept = self.long_axes().map(|(_, stride)| stride);
            shape.iter().map(|&size| if size == 1 { 0 } else { kept.next().unwrap_or(0) }).collect()
        } else {
            return Ok(Array::new(self.to_tensor()?.reshaped(shape)?));
        };
        Ok(Array { shape: shape.to_vec(), strides, ..self.clone() })
    }

    /// The elements as any type of their size.
    pub(super) fn view<T: Pod>(&self) -> Result<ArrayViewD<'_, T>> {
        if self.shape.contains(&0) {
            return ArrayViewD::from_shape(&self.shape[..], &[]).map_err(misfit);
        }
        // ndarray takes the memory from the lowest address, and negative strides wrapped.
        let backwards: isize = self.long_axes().map(|(size, stride)| (size as isize - 1) * stride.min(0)).sum();
        let strides: Vec<usize> = self.strides.iter().map(|&stride| stride as usize).collect();
        let memory = &bytemuck::cast_slice(self.data.as_bytes())[(self.offset + backwards) as usize..];
        ArrayViewD::from_shape(IxDyn(&self.shape).strides(IxDyn(&strides)), memory).map_err(misfit)
    }

    /// The elements in row-major order, shared if they lie so already.
    pub(super) fn to_tensor(&self) -> Result<Tensor> {
        if self.shape.iter().product::<usize>() == self.data.len() && (self.data.is_empty() || self.is_row_major()) {
            return self.data.reshaped(self.shape());
        }
        with_width!(self.dtype(), Cell => filled::<Cell>(self.dtype(), &self.shape, |mut copy| {
            copy.assign(&self.view()?);
            Ok(())
        }))
    }
}

impl Typed for Array {
    fn dtype(&self) -> DType {
        self.data.dtype()
    }

    fn rank(&self) -> usize {
        self.shape.len()
    }

    fn size(&self, axis: usize) -> Option<usize> {
        Some(self.shape[axis])
    }
}

/// A tensor, zero at first, that `fill` writes as an array of `T`.
pub(super) fn filled<T: Pod>(
    dtype: DType,
    shape: &[usize],
    fill: impl FnOnce(ArrayViewMutD<T>) -> Result<()>,
) -> Result<Tensor> {
    Tensor::filled_by(dtype, shape.to_vec(), |bytes| {
        fill(ArrayViewMutD::from_shape(shape, bytemuck::cast_slice_mut(bytes)).map_err(misfit)?)
    })
}

pub(super) fn misfit(cause: ShapeError) -> Error {
    error!(Backend, "cannot view its operand: {cause}")
}

/// The elements before, along and after one axis of a row-major array.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
}

impl Lanes {
    pub fn of(shape: &[usize], axis: usize) -> Lanes {
        Lanes { outer: shape[..axis].iter().product(), length: shape[axis], inner: shape[axis + 1..].iter().product() }
    }

    pub fn count(self) -> usize {
        self.outer * self.inner
    }

    /// The flat position of element `i` of a lane.
    pub fn position(self, lane: usize, i: usize) -> usize {
        (lane / self.inner * self.length + i) * self.inner + lane % self.inner
    }
}
