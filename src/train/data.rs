//! A data set as rows to shuffle and batch.

use crate::diagram::Port;
use crate::error::{Result, bail, ensure, listed};
use crate::tensor::Tensor;

pub(super) fn check_types(inputs: &[Port], tensors: &[Tensor]) -> Result<()> {
    let (takes, given) = (inputs.len(), tensors.len());
    ensure!(takes == given, Input, "training takes {takes} tensors ({}), not {given}", listed(inputs));
    for (port, tensor) in inputs.iter().zip(tensors) {
        let name = port.name();
        let ty = port.ty();
        let mut axes = ty.shape().iter().zip(tensor.shape());
        let sizes_fit = axes.all(|(dim, &size)| dim.constant().is_none_or(|own| own == size as i64));
        let fits = sizes_fit && tensor.dtype() == ty.dtype() && tensor.shape().len() == ty.rank();
        ensure!(fits, Input, "`{name}` must be {ty}, but the data holds {}", tensor.ty());
    }
    Ok(())
}

fn leading(port: &Port) -> Option<&'static str> {
    port.ty().shape().first()?.as_symbol()
}

/// The position of the input whose first axis counts the examples.
pub(super) fn counting_input(inputs: &[Port]) -> Option<usize> {
    inputs.iter().position(|port| leading(port).is_some())
}

/// A tensor for each input. The first symbol that is the first axis of an input counts the examples; the inputs that
/// start with it are cut into batches, and any others go whole to every step.
pub(super) struct Examples<'a> {
    tensors: &'a [Tensor],
    is_batched: Vec<bool>,
    count: usize,
}

impl<'a> Examples<'a> {
    pub fn new(inputs: &[Port], tensors: &'a [Tensor]) -> Result<Self> {
        check_types(inputs, tensors)?;
        let Some(first) = counting_input(inputs) else {
            bail!(Input, "no input has a symbol, such as `batch`, as its first axis, so there is nothing to batch")
        };
        let is_batched: Vec<bool> = inputs.iter().map(|port| leading(port) == leading(&inputs[first])).collect();
        let name = inputs[first].name();
        let count = tensors[first].shape()[0];
        ensure!(count > 0, Input, "the data has no examples: `{name}` is {}", tensors[first].ty());
        for ((port, tensor), _) in inputs.iter().zip(tensors).zip(&is_batched).filter(|(_, batched)| **batched) {
            let rows = tensor.shape()[0];
            ensure!(rows == count, Input, "`{name}` has {count} examples, but `{}` has {rows}", port.name());
        }
        Ok(Examples { tensors, is_batched, count })
    }

    /// The rows to train on, and a random `fraction` to validate on.
    pub fn split(&self, fraction: f64, rng: &mut fastrand::Rng) -> Result<(Vec<usize>, Vec<usize>)> {
        let count = self.count;
        let mut rows = Vec::from_iter(0..self.count);
        let held = ((count as f64 * fraction).round() as usize).max(usize::from(fraction > 0.0));
        ensure!(held < count, Input, "validating on {held} of {count} examples leaves none to train on");
        rng.shuffle(&mut rows);
        let held_out = rows.split_off(count - held);
        Ok((rows, held_out))
    }

    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.tensors.iter().for_each(|tensor| hasher.update(tensor.as_bytes()));
        hasher.finalize()
    }

    pub fn batches(&self, rows: &[usize], size: usize) -> Result<Vec<Vec<Tensor>>> {
        rows.chunks(size).map(|rows| self.batch(rows)).collect()
    }

    fn batch(&self, rows: &[usize]) -> Result<Vec<Tensor>> {
        let take = |(tensor, &is_batched): (&Tensor, &bool)| {
            if !is_batched {
                return Ok(tensor.clone());
            }
            let source = tensor.as_bytes();
            let width = tensor.as_bytes().len() / self.count;
            Tensor::filled_by(tensor.dtype(), [&[rows.len()], &tensor.shape()[1..]].concat(), |bytes| {
                for (place, row) in rows.iter().enumerate() {
                    bytes[place * width..][..width].copy_from_slice(&source[row * width..][..width]);
                }
                Ok(())
            })
        };
        self.tensors.iter().zip(&self.is_batched).map(take).collect()
    }
}
