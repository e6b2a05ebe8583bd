//! Rows of a table by their indices. A narrow table stays narrow, and one that a product packs is read from there.

use std::sync::Arc;

use half::f16;

use super::Replacement;
use super::stored::Packer;
use crate::backend::native::Native;
use crate::backend::native::kernels::cast::convert;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::quantized::Codes;
use crate::backend::native::layout::Grid;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::{Call, Kernel, WireId};
use crate::ops::Op;
use crate::ops::gather::Gather;
use crate::ops::primitive::Primitive;
use crate::types::Type;

pub(super) fn is_lookup(gather: &Gather, operands: &[Type]) -> bool {
    operands[0].rank() == 2 && matches!(gather.axis, 0 | -2)
}

/// Where the table's rows are. The indices are the last operand.
enum Lookup {
    Operand,
    Stored(Value),
    Columns(Arc<Panels>),
    Codes(Arc<Codes>),
    Scales(Arc<Codes>),
}

pub(super) fn fuse(packer: &mut Packer, position: usize) -> Result<Replacement> {
    let step = packer.wiring.step(position);
    let lookup = match shared_with_product(packer, step.operands[0])? {
        Some(packed) => packed,
        None => packer.read(step.operands[0])?.map_or(Lookup::Operand, Lookup::Stored),
    };
    let operands = step.operands[usize::from(!matches!(lookup, Lookup::Operand))..].to_vec();
    Ok(Replacement { position, kernel: Box::new(lookup), operands, results: step.results.clone() })
}

/// Finds a product whose weights are this table, as a tied head's are.
fn shared_with_product(packer: &mut Packer, table: WireId) -> Result<Option<Lookup>> {
    let wiring = packer.wiring;
    let readers =
        |wire: WireId| wiring.readers[wire].iter().copied().filter(|&position| position < wiring.steps.list.len());
    for position in readers(table) {
        let step = wiring.step(position);
        if let (Some(Op::QuantizedMatmul(_)), &[_, codes, scales]) = (wiring.op(position), &step.operands[..])
            && (table == codes || table == scales)
        {
            return Ok(packer.codes([codes, scales])?.map(if table == codes { Lookup::Codes } else { Lookup::Scales }));
        }
        let multiplies = |reader: usize| {
            matches!(wiring.op(reader), Some(Op::Matmul(_))) && wiring.step(reader).operands[1] == step.results[0]
        };
        if matches!(step.primitive(), Some(Primitive::Permute(_))) && readers(step.results[0]).any(multiplies) {
            return Ok(packer.panels(step.results[0])?.map(Lookup::Columns));
        }
    }
    Ok(None)
}

impl Kernel<Native> for Lookup {
    fn name(&self) -> String {
        if matches!(self, Lookup::Operand | Lookup::Stored(_)) { "lookup" } else { "lookup.packed" }.to_owned()
    }

    fn run(&self, native: &Native, mut operands: Vec<Value>, calls: &[Call], results: &mut Vec<Value>) -> Result<()> {
        let (cpu, indices) = (&*native.cpu, operands.pop().expect("a lookup has indices"));
        let rows = match self {
            Lookup::Operand => operands[0].shape[0],
            Lookup::Stored(table) => table.shape[0],
            Lookup::Columns(panels) => panels.columns,
            Lookup::Codes(codes) | Lookup::Scales(codes) => codes.columns,
        };
        let (positions, result) =
            (cpu.contiguous(cpu.positions(indices, rows)?)?, Value::new(calls[0].dtype, calls[0].shape)?);
        let (positions, width) = (positions.elements::<i64>(), result.width());
        let whole = Grid { start: result.start(), dtype: result.dtype, row: width as isize, column: 1 };
        cpu.pool.for_ranges(positions.len(), width, &|range| {
            for index in range {
                let (row, target) = (positions[index] as usize, whole.from(index, 0));
                // SAFETY: the position is checked, and each index has its own row of the fresh result.
                unsafe {
                    match self {
                        Lookup::Operand => convert(cpu.isa, Grid::of(&operands[0]).from(row, 0), target, 1, width),
                        Lookup::Stored(table) => convert(cpu.isa, Grid::of(table).from(row, 0), target, 1, width),
                        Lookup::Columns(panels) => convert(cpu.isa, panels.from(0, row).transposed(), target, 1, width),
                        Lookup::Codes(codes) => codes.for_codes(row, |k, code| *target.at::<i8>(0, k) = *code),
                        Lookup::Scales(codes) => {
                            codes.for_scales(row, |block, scale| *target.at::<f16>(0, block) = *scale)
                        }
                    }
                }
            }
        });
        results.push(result);
        Ok(())
    }

    fn cost(&self, _: &[Call], results: &[Call]) -> (f64, f64) {
        (0.0, results[0].count() * results[0].dtype.size() as f64)
    }
}
