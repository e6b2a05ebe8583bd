//! Stored tensors cut, transposed and joined. Nothing is read until it is needed.

use std::sync::Arc;

use crate::error::{Result, ensure, error};
use crate::weights::Stored;
use crate::{Tensor, Type};

pub(super) fn sizes(stored: &Stored) -> Result<Vec<usize>> {
    Ok(stored.ty()?.sizes().unwrap_or_default())
}

/// A tensor of this shape and of the dtype of `source`, whose bytes `fill` makes from those of `source`.
pub(super) fn remade(
    source: &Stored,
    shape: Vec<usize>,
    fill: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
) -> Result<Stored> {
    let dtype = source.ty()?.dtype();
    let source = source.clone();
    let ty = Type::new(dtype, &shape[..]);
    let load = move || {
        let source = source.get()?;
        Tensor::filled_by(dtype, shape.clone(), |bytes| {
            if !bytes.is_empty() {
                fill(source.as_bytes(), bytes);
            }
            Ok(())
        })
    };
    Ok(Stored::Lazy(ty, Arc::new(load)))
}

/// Of each matrix in a stack, or each vector, so many rows that are `step` apart.
pub(super) fn some_rows(stack: &Stored, first: usize, step: usize, count: usize) -> Result<Stored> {
    let mut shape = sizes(stack)?;
    let all = std::mem::replace(&mut shape[1], count);
    let row = shape[2..].iter().product::<usize>() * stack.ty()?.dtype().size();
    remade(stack, shape, move |source, target| {
        for (index, target) in target.chunks_exact_mut(row).enumerate() {
            target.copy_from_slice(&source[(index / count * all + first + index % count * step) * row..][..row]);
        }
    })
}

/// Each matrix of a stack, transposed.
pub(super) fn transposed(stack: &Stored) -> Result<Stored> {
    let ty = stack.ty()?;
    let [count, rows, columns] = sizes(stack)?[..] else { return Err(error!(Weights, "{ty} is no stack of matrices")) };
    let dtype = ty.dtype();
    let shape = [count, columns, rows];
    let stack = stack.clone();
    let load = move || Tensor::from_strided(dtype, &shape, &[rows * columns, 1, columns], stack.get()?.as_bytes());
    Ok(Stored::Lazy(Type::new(dtype, shape), Arc::new(load)))
}

/// The parts end to end along their first axis, or along a new one.
pub(super) fn joined(parts: Vec<Stored>, is_axis_new: bool) -> Result<Stored> {
    let dtype = parts[0].ty()?.dtype();
    let kept = usize::from(!is_axis_new);
    let mut shape = Vec::from_iter([0].into_iter().chain(sizes(&parts[0])?.into_iter().skip(kept)));
    for part in &parts {
        let ty = part.ty()?;
        let own = sizes(part)?;
        let fits = ty.dtype() == dtype && own.get(kept..) == Some(&shape[1..]);
        ensure!(fits, Weights, "cannot join a tensor of {ty} to one of {}", parts[0].ty()?);
        shape[0] += if is_axis_new { 1 } else { own[0] };
    }
    let ty = Type::new(dtype, &shape[..]);
    let load = move || {
        Tensor::filled_by(dtype, shape.clone(), |mut bytes| {
            parts.iter().try_for_each(|part| {
                let part = part.get()?;
                let (own, rest) = std::mem::take(&mut bytes).split_at_mut(part.as_bytes().len());
                own.copy_from_slice(part.as_bytes());
                bytes = rest;
                Ok(())
            })
        })
    };
    Ok(Stored::Lazy(ty, Arc::new(load)))
}
