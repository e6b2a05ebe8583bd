//! Rows of a table by their indices. A narrow table stays narrow, and one that a product packs is read from there.

use half::f16;

use super::checked::Unchecked;
use super::packer::{Packer, Table};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::cast::convert;
use crate::backend::native::layout::Grid;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, OpGroup};
use crate::ops::gather::Gather;
use crate::types::Type;

pub(super) fn is_lookup(gather: &Gather, operands: &[Type]) -> bool {
    operands[0].rank() == 2 && matches!(gather.axis, 0 | -2)
}

/// The table, unless it is an operand.
pub(super) struct Lookup(Option<Table>);

pub(super) fn compile(packer: &mut Packer, group: &mut OpGroup<Value>) -> Result<Lookup> {
    packer.table(group).map(Lookup)
}

impl Unchecked for Lookup {
    fn name(&self) -> String {
        if matches!(self.0, None | Some(Table::Plain(_))) { "lookup" } else { "lookup.packed" }.to_owned()
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let table = self.0.clone().unwrap_or_else(|| Table::Plain(operands.remove(0)));
        let rows = match &table {
            Table::Plain(table) => table.shape[0],
            Table::Columns(panels) => panels.columns,
            Table::Codes(codes) | Table::Scales(codes) => codes.columns,
            Table::Blocks(panels) => panels.columns,
        };
        let positions = cpu.contiguous(cpu.positions(operands.remove(0), rows)?)?;
        let positions = positions.elements::<i64>();
        let result = Value::new(results[0].dtype, results[0].shape)?;
        let width = result.width();
        let whole = Grid { start: result.start(), dtype: result.dtype, row: width as isize, column: 1 };
        cpu.pool.for_ranges(positions.len(), width, &|range| {
            for index in range {
                let (row, target) = (positions[index] as usize, whole.from(index, 0));
                // SAFETY: the position is checked, and each index has its own row of the fresh result.
                unsafe {
                    match &table {
                        Table::Plain(table) => convert(cpu.isa, Grid::of(table).from(row, 0), target, 1, width),
                        Table::Columns(panels) => convert(cpu.isa, panels.from(0, row).transposed(), target, 1, width),
                        Table::Codes(codes) => codes.for_codes(row, |k, code| *target.at::<i8>(0, k) = *code),
                        Table::Blocks(panels) => {
                            panels.restore(row, std::slice::from_raw_parts_mut(target.at(0, 0), width))
                        }
                        Table::Scales(codes) => {
                            codes.for_scales(row, |block, scale| *target.at::<f16>(0, block) = *scale)
                        }
                    }
                }
            }
        });
        Ok(vec![result])
    }

    fn extra_bytes(&self, invocation: &Invocation) -> f64 {
        invocation.results[0].count() * invocation.results[0].dtype.size() as f64
    }
}
