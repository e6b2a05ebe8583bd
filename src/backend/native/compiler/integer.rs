//! Exact products of bytes, with what follows them as an epilogue.

use std::sync::Arc;

use super::checked::Unchecked;
use super::packer::Packer;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::integer::{BytePanels, Zeros};
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::{Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, OpGroup};

pub(super) struct IntegerProduct {
    /// `None` if the right factor is an operand.
    packed: Option<Arc<BytePanels>>,
    epilogue: Option<Routine>,
}

pub(super) fn compile(packer: &mut Packer, group: &mut OpGroup<Value>) -> Result<IntegerProduct> {
    let op = &group.ops()[0];
    let (is_matrix, epilogue) = (op.signature().operand_types()[1].rank() == 2, op.epilogue().map(Routine::of));
    Ok(IntegerProduct { packed: if is_matrix { packer.bytes(group)? } else { None }, epilogue })
}

impl Unchecked for IntegerProduct {
    fn name(&self) -> String {
        format!("linear.integer{}", Routine::suffix(self.epilogue.as_ref()))
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let Call { dtype, shape } = results[0];
        let (x, weights) = (operands.remove(0), self.packed.is_none().then(|| operands.remove(0)));
        let (zero, weight_zeros) = (operands.remove(0), operands.remove(0));
        let result = Value::new(dtype, shape)?;
        let (columns, depth) = (result.width(), x.width());
        let all_rows = result.len() / columns;

        // One product for all the rows, or one for each matrix of a batch of right factors.
        let lead = &shape[..shape.len() - 1];
        let batch = if weights.as_ref().is_some_and(|weights| weights.rank() > 2) {
            &lead[..lead.len() - usize::from(x.rank() > 1)]
        } else {
            &[]
        };
        let count: usize = batch.iter().product();
        let weights = weights.map(|weights| {
            cpu.reshape(weights.broadcast(&[batch, &[depth, columns]].concat()), &[count, depth, columns])
        });
        let weights = weights.transpose()?;
        let x = cpu.reshape(x.broadcast(&[lead, &[depth]].concat()), &[all_rows, depth])?;
        let words = cpu.byte_words(x, &zero, &mut [[0, 0]; 2])?;
        let word_count = words.width() / cpu.bytes_per_word();

        let right = cpu.right_zeros(weight_zeros, columns)?;
        let zeros = Zeros { left: cpu.left_zero(&zero)?, right: &right };
        let operands = operands.into_iter().map(|operand| cpu.as_matrix(operand, shape)).collect::<Result<Vec<_>>>()?;
        let whole = Grid { dtype, ..Grid::of_floats(result.start(), columns) };
        let (output, rows) =
            (Output::new(whole, self.epilogue.as_ref(), operands.iter().map(Grid::of)), all_rows / count);
        for index in 0..count {
            let panels = match (&self.packed, &weights) {
                (Some(packed), _) => packed.clone(),
                (None, weights) => {
                    let matrix =
                        weights.clone().expect("what is not packed is an operand").sliced(0, index as isize, 1, 1);
                    Arc::new(BytePanels::new(cpu, &mut Arena::default(), matrix.permuted(&[2, 0, 1]))?)
                }
            };
            let lhs = Lhs::matrix(Grid::of_floats(words.start(), word_count).from(index * rows, 0), word_count);
            let factors = Factors::Integer(lhs, &panels, zeros);
            // SAFETY: the checker matched the factors' sizes, the operands have the result's shape, and that is fresh.
            unsafe {
                cpu.multiply(&[Product {
                    rows,
                    depth: word_count,
                    columns,
                    factors,
                    output: output.from(index * rows, 0),
                }])?
            };
        }
        Ok(vec![result])
    }

    fn extra_bytes(&self, _: &Invocation) -> f64 {
        self.packed.as_deref().map_or(0, BytePanels::bytes) as f64
    }
}
