//! One layout for the weights of experts, however a checkpoint stores them: `experts.gate_proj.weight`, and the same
//! for `up_proj` and `down_proj`, each `[experts, outputs, inputs]`. Nothing is read until it is needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Result, ensure, error};
use crate::weights::Stored;
use crate::{Tensor, Type, Weights};

const PROJECTIONS: [(&str, &str); 3] = [("w1", "gate_proj"), ("w3", "up_proj"), ("w2", "down_proj")];

/// From `PREFIX.experts.7.w1.weight`: the name of its stack, and 7.
fn place_in_stack(name: &str) -> Option<(String, usize)> {
    let (prefix, rest) = name.strip_suffix(".weight")?.split_once(".experts.")?;
    let (number, own) = rest.split_once('.')?;
    let (_, projection) = PROJECTIONS.iter().find(|(short, long)| [short, long].contains(&&own))?;
    Some((format!("{prefix}.experts.{projection}.weight"), number.parse().ok()?))
}

/// Stacks the matrices that are stored one by one, and parts the stacks that hold gates above their other halves.
pub(super) fn experts(mut weights: Weights) -> Result<Weights> {
    let mut stacks: BTreeMap<String, BTreeMap<usize, Stored>> = BTreeMap::new();
    for (name, stored) in weights.take_stored() {
        let is_stack = stored.ty().is_ok_and(|ty| ty.rank() == 3);
        let prefix =
            |endings: [&str; 2]| endings.into_iter().find_map(|end| name.strip_suffix(end)).filter(|_| is_stack);
        if let Some((stack, number)) = place_in_stack(&name) {
            stacks.entry(stack).or_default().insert(number, stored);
        } else if let Some(prefix) = prefix([".experts.gate_up_proj", ".input_linear.weight"]) {
            let rows = sizes(&stored)?[1] / 2;
            for (projection, first) in [("gate_proj", 0), ("up_proj", rows)] {
                weights.insert_stored(
                    format!("{prefix}.experts.{projection}.weight"),
                    some_rows(&stored, first, 1, rows)?,
                );
            }
        } else if let Some(prefix) = prefix([".experts.down_proj", ".output_linear.weight"]) {
            weights.insert_stored(format!("{prefix}.experts.down_proj.weight"), stored);
        } else {
            weights.insert_stored(name, stored);
        }
    }
    for (name, matrices) in stacks {
        let missing = matrices.keys().enumerate().find(|(place, number)| place != *number);
        ensure!(missing.is_none(), Weights, "the weights lack an expert's part of `{name}`");
        let stack =
            joined(matrices.into_values().collect(), true).map_err(|error| error.note(format!("in `{name}`")))?;
        weights.insert_stored(name, stack);
    }
    Ok(weights)
}

pub(super) fn sizes(stored: &Stored) -> Result<Vec<usize>> {
    Ok(stored.ty()?.sizes().unwrap_or_default())
}

/// A tensor of this shape and of the dtype of `source`, whose bytes `fill` makes from those of `source`.
pub(super) fn remade(
    source: &Stored,
    shape: Vec<usize>,
    fill: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
) -> Result<Stored> {
    let (source, dtype) = (source.clone(), source.ty()?.dtype());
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
    let (all, row) =
        (std::mem::replace(&mut shape[1], count), shape[2..].iter().product::<usize>() * stack.ty()?.dtype().size());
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
    let size = ty.dtype().size();
    remade(stack, vec![count, columns, rows], move |source, target| {
        for (index, element) in target.chunks_exact_mut(size).enumerate() {
            let (matrix, column, row) = (index / (rows * columns), index / rows % columns, index % rows);
            element.copy_from_slice(&source[((matrix * rows + row) * columns + column) * size..][..size]);
        }
    })
}

/// The parts end to end along their first axis, or along a new one.
pub(super) fn joined(parts: Vec<Stored>, is_axis_new: bool) -> Result<Stored> {
    let (dtype, kept) = (parts[0].ty()?.dtype(), usize::from(!is_axis_new));
    let mut shape = Vec::from_iter([0].into_iter().chain(sizes(&parts[0])?.into_iter().skip(kept)));
    for part in &parts {
        let (ty, own) = (part.ty()?, sizes(part)?);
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
