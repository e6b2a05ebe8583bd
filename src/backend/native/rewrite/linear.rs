//! Products with a matrix on the right: packed once if it is a weight, fused with what follows, merged with siblings.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Replacement;
use super::regions::Region;
use super::stored::Packer;
use crate::backend::native::Native;
use crate::backend::native::kernels::formula::Formula;
use crate::backend::native::kernels::matmul::float::{Lhs, Rhs};
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::quantized::{Codes, Levels};
use crate::backend::native::kernels::matmul::{Epilogue, Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::simd::LANES;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::{Call, Kernel, WireId};
use crate::types::{DType, Type};

/// Whether the integer kernel takes codes and scales of these types.
pub(super) fn takes_blocks(codes: &Type, scales: &Type) -> bool {
    codes.shape()[1].floor_div(scales.shape()[1]).constant().is_some_and(|block| block % LANES as i64 == 0)
}

#[derive(Clone)]
enum Weights {
    Panels(Arc<Panels>),
    Codes(Arc<Codes>),
    /// Known only at run time: a matrix, or codes and scales, which come before the epilogue's operands.
    Operands(usize),
}

/// One right factor, and the formula for its product with as many further operands.
struct Branch {
    weights: Weights,
    epilogue: Option<Formula>,
    extra_operands: usize,
}

/// Products of one left factor, run as one job.
struct Linear(Vec<Branch>);

/// A product that may yet be merged with others of the same left factor.
pub(super) struct Candidate {
    position: usize,
    branch: Branch,
    operands: Vec<WireId>,
    result: WireId,
}

impl Candidate {
    pub fn new(packer: &mut Packer, position: usize, region: Option<Region>) -> Result<Candidate> {
        let step = packer.wiring.step(position);
        let packed = match step.operands[1..] {
            [codes, scales] => packer.codes([codes, scales])?.map(Weights::Codes),
            _ => packer.panels(step.operands[1])?.map(Weights::Panels),
        };
        let mut operands = step.operands[..if packed.is_some() { 1 } else { step.operands.len() }].to_vec();
        let weights = packed.unwrap_or(Weights::Operands(operands.len() - 1));
        operands.extend(region.iter().flat_map(|region| region.leaves.iter().skip(1)));
        let epilogue = region.as_ref().map(|region| region.formula(packer.wiring));
        let branch =
            Branch { weights, epilogue, extra_operands: region.as_ref().map_or(0, |region| region.leaves.len() - 1) };
        let (position, result) = region.map_or((position, step.results[0]), |region| (region.position, region.result));
        Ok(Candidate { position, branch, operands, result })
    }
}

/// Siblings merge when they need nothing but their left factor and constants, so that all can run where the first does.
pub(super) fn merge_siblings(mut candidates: Vec<Candidate>, constant: &[bool]) -> Vec<Replacement> {
    candidates.sort_by_key(|candidate| candidate.position);
    let (mut merged, mut by_factor) = (Vec::<(usize, Linear, Vec<WireId>, Vec<WireId>)>::new(), HashMap::new());
    for Candidate { position, branch, operands, result } in candidates {
        // Quantized siblings share the rounded left factor, and so its blocks.
        let block = match &branch.weights {
            Weights::Panels(_) => Some(0),
            Weights::Codes(codes) => Some(codes.block),
            Weights::Operands(_) => None,
        };
        let key = block.filter(|_| operands[1..].iter().all(|&wire| constant[wire])).map(|block| (operands[0], block));
        let index = key.map_or(merged.len(), |key| *by_factor.entry(key).or_insert(merged.len()));
        if index == merged.len() {
            merged.push((position, Linear(Vec::new()), vec![operands[0]], Vec::new()));
        }
        let (_, Linear(branches), all_operands, results) = &mut merged[index];
        branches.push(branch);
        all_operands.extend(&operands[1..]);
        results.push(result);
    }
    merged
        .into_iter()
        .map(|(position, linear, operands, results)| Replacement {
            position,
            kernel: Box::new(linear),
            operands,
            results,
        })
        .collect()
}

impl Kernel<Native> for Linear {
    fn name(&self) -> String {
        let branch = |branch: &Branch| {
            let kind = match &branch.weights {
                Weights::Panels(panels) => format!("linear.{}", panels.dtype),
                Weights::Operands(1) => "matmul".to_owned(),
                Weights::Codes(_) | Weights::Operands(_) => "linear.q8".to_owned(),
            };
            branch.epilogue.as_ref().map_or(kind.clone(), |formula| format!("{kind}{{{}}}", formula.summary()))
        };
        self.0.iter().map(branch).collect::<Vec<_>>().join("+")
    }

    fn run(&self, native: &Native, operands: Vec<Value>, calls: &[Call], results: &mut Vec<Value>) -> Result<()> {
        let (cpu, mut operands) = (&*native.cpu, operands.into_iter());
        let x = operands.next().expect("a product has a left factor");
        let shape = x.shape.clone();
        let x = cpu.with_dense_rows(cpu.as_matrix(x, &shape)?)?;
        let (rows, depth) = (x.shape[0], x.shape[1]);
        let mut prepared = SmallVec::<[_; 3]>::new();
        for (branch, call) in self.0.iter().zip(calls) {
            let (mut weights, mut matrix) = (branch.weights.clone(), None);
            if let Weights::Operands(count) = weights {
                matrix = operands.next();
                if let Some((codes, scales)) =
                    matrix.take_if(|_| count == 2).and_then(|codes| Some((codes, operands.next()?)))
                {
                    weights = Weights::Codes(Arc::new(Codes::new(cpu, &mut Arena::default(), codes, scales)?));
                }
            }
            let extra = operands.by_ref().take(branch.extra_operands).map(|operand| cpu.as_matrix(operand, call.shape));
            prepared.push((weights, matrix, extra.collect::<Result<Vec<_>>>()?));
            results.push(Value::new(DType::F32, call.shape)?);
        }
        let levels = if let Weights::Codes(codes) = &prepared[0].0 { Some(Levels::new(cpu, &x, codes)?) } else { None };
        let (lhs, mut products) = (Lhs::matrix(Grid::of(&x), depth), SmallVec::<[Product; 3]>::new());
        for ((branch, (weights, matrix, extra)), result) in
            self.0.iter().zip(&prepared).zip(&*results).filter(|(_, result)| result.len() > 0)
        {
            let factors = match (weights, &levels, matrix) {
                (Weights::Panels(panels), ..) => Factors::Float(lhs, Rhs::Packed(panels)),
                (Weights::Codes(codes), Some(levels), _) => Factors::Quantized(levels, codes),
                (.., matrix) => {
                    Factors::Float(lhs, Rhs::Strided(Grid::of(matrix.as_ref().expect("a product has a right factor"))))
                }
            };
            let (columns, epilogue) =
                (result.width(), branch.epilogue.as_ref().map(|formula| Epilogue::new(formula, extra)));
            products.push(Product {
                rows,
                depth,
                columns,
                factors,
                result: Grid::of_floats(result.start(), columns),
                epilogue,
            });
        }
        if !products.is_empty() {
            // SAFETY: the checker matched the factors' sizes, the operands have the results' shape, and those are fresh.
            unsafe { cpu.multiply(&products)? };
        }
        Ok(())
    }

    fn cost(&self, operands: &[Call], results: &[Call]) -> (f64, f64) {
        let bytes = |branch: &Branch| match &branch.weights {
            Weights::Panels(panels) => panels.bytes(),
            Weights::Codes(codes) => codes.bytes(),
            Weights::Operands(_) => 0,
        };
        let depth = operands[0].shape.last().map_or(0.0, |&depth| depth as f64);
        (2.0 * depth * results.iter().map(Call::count).sum::<f64>(), self.0.iter().map(bytes).sum::<usize>() as f64)
    }
}
