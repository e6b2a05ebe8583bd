//! Products with a matrix on the right: packed once if it is a weight, with an epilogue, and beside their siblings.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

use super::checked::Unchecked;
use super::packer::Packer;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::kernels::matmul::blocks::{BlockPanels, RoundedRows};
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::float::{FEW_ROWS, Rhs};
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::quantized::{Codes, Levels};
use crate::backend::native::kernels::matmul::{Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::simd::LANES;
use crate::backend::native::value::Value;
use crate::blocks::Format;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, OpGroup};
use crate::ops::Op;
use crate::types::{DType, Type};

/// Whether the integer kernel takes codes and scales of these types.
pub(super) fn takes_blocks(codes: &Type, scales: &Type) -> bool {
    codes.shape()[1].floor_div(scales.shape()[1]).constant().is_some_and(|block| block % LANES as i64 == 0)
}

#[derive(Clone)]
enum RightFactor {
    Panels(Arc<Panels>),
    Codes(Arc<Codes>),
    Blocks(Arc<BlockPanels>),
    /// A matrix that is known only at run time, and is read where it lies.
    Matrix(Value),
}

/// What the op takes on its right.
#[derive(Clone, Copy)]
enum Storage {
    Floats,
    Codes,
    Blocks(&'static Format),
}

/// One product, as it is compiled.
struct Branch {
    /// `None` if the right factor comes as operands.
    packed: Option<RightFactor>,
    storage: Storage,
    /// Whether a right factor that is an operand is worth packing for the turns of a loop.
    is_lasting: bool,
    epilogue: Option<Routine>,
}

/// One product, with the operands of one run.
struct Bound {
    right: RightFactor,
    epilogue_operands: Vec<Value>,
}

/// Products of one left factor, run as one job.
pub(super) struct Linear {
    branches: Vec<Branch>,
    has_rounded_input: bool,
    /// How often it has run, if that is in a loop.
    turns: Option<AtomicUsize>,
}

pub(super) fn compile(packer: &mut Packer, group: &mut OpGroup<Value>) -> Result<Linear> {
    let mut branches = Vec::new();
    for index in 0..group.ops().len() {
        let op = &group.ops()[index];
        let storage = match &op.signature().op {
            Op::QuantizedMatmul(_) => Storage::Codes,
            Op::BlockMatmul(product) => Storage::Blocks(product.format),
            _ => Storage::Floats,
        };
        let is_lasting = op.signature().has_lasting_weights;
        let epilogue = op.epilogue().map(Routine::of);
        let packed = match storage {
            Storage::Codes => packer.codes(group, index)?.map(RightFactor::Codes),
            Storage::Blocks(format) => packer.blocks(group, index, format)?.map(RightFactor::Blocks),
            Storage::Floats => packer.panels(group, index)?.map(RightFactor::Panels),
        };
        if index > 0 {
            group.omit(index, 0);
        }
        branches.push(Branch { packed, storage, is_lasting, epilogue });
    }
    let turns = branches[0].is_lasting.then(AtomicUsize::default);
    Ok(Linear { branches, turns, has_rounded_input: group.ops()[0].signature().has_rounded_input })
}

impl Branch {
    fn name(&self) -> String {
        let kind = match (&self.packed, self.storage) {
            (Some(RightFactor::Panels(panels)), _) => format!("linear.{}", panels.dtype),
            (_, Storage::Codes) => "linear.q8".to_owned(),
            (_, Storage::Blocks(format)) => format!("linear.{}", format.name),
            _ => "matmul".to_owned(),
        };
        kind + &Routine::suffix(self.epilogue.as_ref())
    }

    /// Takes this product's operands from the front of the kernel's.
    fn bind(&self, cpu: &Cpu, operands: &mut impl Iterator<Item = Value>, shape: &[usize]) -> Result<Bound> {
        let mut next = || operands.next().expect("the operands have been counted");
        let right = match (&self.packed, self.storage) {
            (Some(packed), _) => packed.clone(),
            (None, Storage::Blocks(format)) => {
                RightFactor::Blocks(Arc::new(BlockPanels::new(cpu, &mut Arena::default(), format, next())?))
            }
            (None, Storage::Codes) => {
                RightFactor::Codes(Arc::new(Codes::new(cpu, &mut Arena::default(), next(), next())?))
            }
            (None, Storage::Floats) if self.is_lasting => {
                let matrix = next();
                RightFactor::Panels(matrix.derived(|| Panels::new(cpu, &mut Arena::default(), &matrix))?)
            }
            (None, Storage::Floats) => RightFactor::Matrix(next()),
        };
        let count = self.epilogue.as_ref().map_or(0, |routine| routine.inputs() - 1);
        let epilogue_operands = (0..count).map(|_| cpu.as_matrix(next(), shape)).collect::<Result<_>>()?;
        Ok(Bound { right, epilogue_operands })
    }
}

impl Unchecked for Linear {
    fn name(&self) -> String {
        self.branches.iter().map(Branch::name).collect::<Vec<_>>().join("+")
    }

    fn run(&self, cpu: &Cpu, operands: Vec<Value>, calls: &[Call]) -> Result<Vec<Value>> {
        let mut operands = operands.into_iter();
        let x = operands.next().expect("a product has a left factor");
        let shape = x.shape.clone();
        let x = cpu.with_dense_rows(cpu.as_matrix(x, &shape)?)?;
        let (rows, depth) = (x.shape[0], x.shape[1]);
        let mut bound = SmallVec::<[Bound; 4]>::new();
        let mut results = Vec::with_capacity(calls.len());
        for (branch, call) in self.branches.iter().zip(calls) {
            bound.push(branch.bind(cpu, &mut operands, call.shape)?);
            results.push(Value::new(call.dtype, call.shape)?);
        }
        // Siblings have blocks of one size, so they share the rounded left factor.
        let levels =
            if let RightFactor::Codes(codes) = &bound[0].right { Some(Levels::new(cpu, &x, codes)?) } else { None };
        let rounded =
            if let RightFactor::Blocks(_) = &bound[0].right { Some(RoundedRows::new(cpu, &x)?) } else { None };
        let takes_pairs =
            |bound: &Bound| matches!(&bound.right, RightFactor::Panels(panels) if panels.dtype == DType::BF16);
        // With few rows the time goes to reading the weights, and the plain kernel has the same bits.
        let suits_pairs = self.has_rounded_input && rows > FEW_ROWS && depth % 2 == 0 && bound.iter().all(takes_pairs);
        let pairing = cpu.pairing.filter(|_| suits_pairs);
        let x = if pairing.is_some() { cpu.pair_up(x)? } else { x };
        let depth = x.width();
        let lhs = Lhs::matrix(Grid::of(&x), depth);
        let mut products = SmallVec::<[Product; 4]>::new();
        for ((branch, bound), result) in
            self.branches.iter().zip(&bound).zip(&results).filter(|(_, result)| result.len() > 0)
        {
            let factors = match &bound.right {
                RightFactor::Panels(panels) => {
                    Factors::Float(lhs, pairing.map_or(Rhs::Packed(panels), |pairing| Rhs::Pairs(panels, pairing)))
                }
                RightFactor::Matrix(matrix) => Factors::Float(lhs, Rhs::Strided(Grid::of(matrix))),
                RightFactor::Blocks(panels) => {
                    Factors::Blocks(rounded.as_ref().expect("siblings are of one op"), panels)
                }
                RightFactor::Codes(codes) => {
                    Factors::Quantized(levels.as_ref().expect("siblings are of one op"), codes)
                }
            };
            let columns = result.width();
            let whole = Grid { dtype: result.dtype, ..Grid::of_floats(result.start(), columns) };
            let output = Output::new(whole, branch.epilogue.as_ref(), bound.epilogue_operands.iter().map(Grid::of));
            products.push(Product { rows, depth, columns, factors, output });
        }
        let turn = self.turns.as_ref().map(|turns| turns.fetch_add(1, Ordering::Relaxed));
        // SAFETY: the checker matched the factors' sizes, the operands have the results' shape, and those are fresh.
        unsafe { cpu.multiply_in_turn(&products, turn)? };
        drop(products);
        Ok(results)
    }

    fn extra_bytes(&self, _: &Invocation) -> f64 {
        let bytes = |branch: &Branch| match &branch.packed {
            Some(RightFactor::Panels(panels)) => panels.bytes(),
            Some(RightFactor::Codes(codes)) => codes.bytes(),
            Some(RightFactor::Blocks(panels)) => panels.bytes(),
            _ => 0,
        };
        self.branches.iter().map(bytes).sum::<usize>() as f64
    }
}
