//! Products with matrices that each row chooses. The rows that chose one matrix meet it in one product.

use std::sync::Arc;

use super::checked::Unchecked;
use super::packer::Packer;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::blocks::{BlockPanels, RoundedRows};
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::float::Rhs;
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::{Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::Value;
use crate::blocks::Format;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, OpGroup};
use crate::tensor::working;
use crate::types::DType;

pub(super) enum Matrix {
    Floats(Panels),
    Blocks(BlockPanels),
}

impl Matrix {
    pub fn pack(
        cpu: &Cpu,
        arena: &mut Arena,
        format: Option<&'static Format>,
        stack: &Value,
        index: usize,
    ) -> Result<Matrix> {
        let rows = cpu.reshape(stack.clone().sliced(0, index as isize, 1, 1), &stack.shape[1..])?;
        match format {
            Some(format) => BlockPanels::new(cpu, arena, format, rows).map(Matrix::Blocks),
            None => Panels::new(cpu, arena, &rows.permuted(&[1, 0])).map(Matrix::Floats),
        }
    }
}

pub(super) struct Routed {
    format: Option<&'static Format>,
    /// Unless the stack is an operand.
    packed: Option<Arc<[Matrix]>>,
}

pub(super) fn compile(
    packer: &mut Packer,
    group: &mut OpGroup<Value>,
    format: Option<&'static Format>,
) -> Result<Routed> {
    Ok(Routed { format, packed: packer.stack(group, format)? })
}

/// The left factor of one product.
enum Rows {
    Floats(Value),
    Rounded(RoundedRows),
}

impl Unchecked for Routed {
    fn name(&self) -> String {
        self.format.map_or("routed".to_owned(), |format| format!("routed.{}", format.name))
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let (x, shape) = (operands.remove(0), results[0].shape);
        let count = self.packed.as_ref().map_or_else(|| operands[0].shape[0], |packed| packed.len());
        let choices = cpu.contiguous(cpu.positions(operands.remove(operands.len() - 1), count)?)?;
        let choices = choices.elements::<i64>();
        let mut order = working::collect(0..choices.len())?;
        order.sort_by_key(|&pair| choices[pair]);
        let groups = Vec::from_iter(order.chunk_by(|&a, &b| choices[a] == choices[b]));
        let chosen = groups.iter().map(|pairs| choices[pairs[0]] as usize);

        let fresh: Vec<Matrix>;
        let matrices: Vec<&Matrix> = match &self.packed {
            Some(packed) => chosen.map(|index| &packed[index]).collect(),
            None => {
                let pack = |index| Matrix::pack(cpu, &mut Arena::default(), self.format, &operands[0], index);
                fresh = chosen.map(pack).collect::<Result<_>>()?;
                fresh.iter().collect()
            }
        };

        let (sharing, depth, columns) = (shape[1] / x.shape[1], x.width(), shape[2]);
        let x = cpu.contiguous(cpu.reshape(x.clone(), &[x.shape[0] * x.shape[1], depth])?)?;
        let rounded = self.format.map(|_| RoundedRows::new(cpu, &x)).transpose()?;
        let rows_of = |pairs: &&[usize]| {
            let rows = pairs.iter().map(|pair| pair / sharing);
            match &rounded {
                Some(rounded) => rounded.choose(rows).map(Rows::Rounded),
                None => x.choose_rows(rows).map(Rows::Floats),
            }
        };
        let lefts = groups.iter().map(rows_of).collect::<Result<Vec<_>>>()?;

        let sorted = Value::new(DType::F32, &[order.len(), columns])?;
        let (mut products, mut first) = (Vec::new(), 0);
        for ((pairs, left), matrix) in groups.iter().zip(&lefts).zip(matrices) {
            let factors = match (left, matrix) {
                (Rows::Floats(x), Matrix::Floats(panels)) => {
                    Factors::Float(Lhs::matrix(Grid::of(x), depth), Rhs::Packed(panels))
                }
                (Rows::Rounded(x), Matrix::Blocks(panels)) => Factors::Blocks(x, panels),
                _ => unreachable!("the format decides both"),
            };
            let output = Output::new(Grid::of(&sorted).from(first, 0), None, []);
            products.push(Product { rows: pairs.len(), depth, columns, factors, output });
            first += pairs.len();
        }
        // SAFETY: the checker matched the factors' sizes, and each product has its own rows of a fresh result.
        unsafe { cpu.multiply_in_turn(&products, Some(0))? };

        let mut places = working::collect(0..order.len())?;
        order.iter().enumerate().for_each(|(place, &pair)| places[pair] = place);
        Ok(vec![cpu.reshape(sorted.choose_rows(places.into_iter())?, shape)?])
    }

    fn extra_bytes(&self, invocation: &Invocation) -> f64 {
        let bytes = |matrix: &Matrix| match matrix {
            Matrix::Floats(panels) => panels.bytes() as f64,
            Matrix::Blocks(panels) => panels.bytes() as f64,
        };
        let pairs: usize = invocation.results[0].shape[..2].iter().product();
        self.packed.as_deref().unwrap_or_default().iter().take(pairs).map(bytes).sum()
    }
}
