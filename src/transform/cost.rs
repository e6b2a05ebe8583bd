//! What a diagram costs, as formulas in its symbols.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::diagram::{Definition, Diagram};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::types::{Allowance, Dim, Type};

/// The arithmetic of one run of a diagram, and the size of its weights, in terms of its symbols.
///
/// ```
/// use marline::Builder;
/// let g = Builder::new();
/// let y = g.input("x", "f32[batch, 64]").matmul(g.param("weight", (64, 10))).relu();
/// let cost = g.finish([("y", y)])?.cost()?;
/// assert_eq!(cost.flops().to_string(), "1290*batch");
/// assert_eq!(cost.param_bytes().constant(), Some(2560));
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cost {
    flops: Dim,
    by_op: Tally,
    params: Dim,
    param_bytes: Dim,
}

impl Cost {
    /// Arithmetic operations. A multiply-add counts as two, any other function of an element as one, and moving data
    /// as none. A `scan` counts every step, and an `if` its dearer branch. The symbol `turns` stands for the turns
    /// of any `while`, and `computed` for any size that a definition computes and keeps to itself.
    pub fn flops(&self) -> Dim {
        self.flops
    }

    /// Each op's share of the [`flops`](Self::flops), in order of first use. Those within an `if` go to `if`.
    pub fn flops_by_op(&self) -> impl Iterator<Item = (&str, Dim)> {
        self.by_op.iter().map(|(&op, &flops)| (op, flops))
    }

    /// Elements in the params, each param counted once however often it is read.
    pub fn param_count(&self) -> Dim {
        self.params
    }

    /// Bytes in the params at the dtypes that the diagram gives them, which a file may store more narrowly.
    pub fn param_bytes(&self) -> Dim {
        self.param_bytes
    }
}

impl Diagram {
    /// The [`Cost`] of the boxes as they are written, before any is fused, folded or dropped. It fails only if a
    /// formula passes the limits of a [`Dim`].
    pub fn cost(&self) -> Result<Cost> {
        let by_op = Allowance::default().pay_for(|| tally(self, &mut HashMap::new()));
        let params = self.params();
        let checked = |total: Dim| {
            total.validate().map_err(|cause| Error::new(cause.kind(), format!("the cost {}", cause.headline())))
        };
        Ok(Cost {
            flops: checked(by_op.values().copied().sum())?,
            params: checked(params.iter().map(|param| param.ty().count()).sum())?,
            param_bytes: checked(params.iter().map(|param| param.ty().count() * param.ty().dtype().size()).sum())?,
            by_op,
        })
    }
}

impl Op {
    /// The arithmetic of one box that is no `if` or loop.
    pub(crate) fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        let Op::Invoke(call) = self else { return self.rule().flops(operands, results) };
        let sizes = call.definition.bind(operands);
        let own: Dim = tally(call.definition.diagram(), &mut HashMap::new()).into_values().sum();
        own.substitute(&|symbol| sizes.get(symbol).copied())
    }
}

type Tally = IndexMap<&'static str, Dim>;

/// `known` has each definition's tally in its own symbols, so that none is read twice.
fn tally(diagram: &Diagram, known: &mut HashMap<usize, Tally>) -> Tally {
    // Equal terms are counted before they are summed, since every symbolic partial sum is interned.
    let mut terms: IndexMap<(&'static str, Dim), i64> = IndexMap::new();
    for operation in diagram.boxes() {
        let operands = operation.operand_types();
        let mut run = |definition: &Definition| -> Vec<(&'static str, Dim)> {
            if !known.contains_key(&definition.identity()) {
                let own = tally(definition.diagram(), known);
                known.insert(definition.identity(), own);
            }
            let sizes = operation.label.op.sizes_within(definition, &operands);
            let hidden = |symbol: &str| definition.graph().binds(symbol).then(|| Dim::symbol("computed"));
            let size = |symbol: &str| sizes.get(symbol).copied().or_else(|| hidden(symbol));
            let bound = |(&op, flops): (_, &Dim)| (op, flops.substitute(&size));
            known[&definition.identity()].iter().map(bound).collect()
        };
        let shares = match &operation.label.op {
            Op::Scan(scan) => {
                let steps = operands[operands.len() - 1].shape()[0];
                run(&scan.body).into_iter().map(|(op, flops)| (op, flops * steps)).collect()
            }
            Op::While(repeat) => {
                run(&repeat.body).into_iter().map(|(op, flops)| (op, flops * Dim::symbol("turns"))).collect()
            }
            Op::If(branch) => {
                let mut total = |branch| run(branch).into_iter().map(|(_, flops)| flops).sum::<Dim>();
                vec![("if", total(&branch.then).max(total(&branch.otherwise)))]
            }
            Op::Invoke(call) => run(&call.definition),
            op => vec![(op.name(), op.flops(&operands, &operation.result_types()))],
        };
        shares.into_iter().for_each(|share| *terms.entry(share).or_default() += 1);
    }
    let mut tally = Tally::new();
    for ((op, flops), count) in terms.into_iter().filter(|((_, flops), _)| *flops != Dim::ZERO) {
        let total = tally.entry(op).or_insert(Dim::ZERO);
        *total = *total + flops * count;
    }
    tally
}
