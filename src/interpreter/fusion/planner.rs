//! Sharing a list of steps out among compilers, and putting their kernels in it.

use open_hypergraphs::lax::NodeId;

use super::regions::{self, Cluster, Elementwise};
use super::wiring::Wiring;
use super::{Claim, Compilers, Formula, Function, OpGroup, Reduction, Region, Signature, Ticket, WholeOp, siblings};
use crate::error::Result;
use crate::interpreter::Backend;
use crate::interpreter::constants::{self, StoredViews};
use crate::interpreter::steps::{Action, Fused, Steps};
use crate::ops::Op;
use crate::ops::join::Concat;
use crate::ops::primitive::Primitive;
use crate::types::{Dim, Type};
use crate::weights::Weights;

/// Who runs a step, other than as a primitive.
enum Owner {
    Whole { compiler: usize, claim: Claim, signature: Box<Signature> },
    Formula(Elementwise),
}

/// The first compiler that takes the op. Primitives are offered as functions only, so they have no `signature`.
fn owner<V>(compilers: &Compilers<V>, signature: Option<Signature>, function: Option<Function>) -> Option<Owner> {
    for (compiler, each) in compilers.iter().enumerate() {
        let claim = signature.as_ref().map_or(Claim::Nothing, |signature| each.claim(signature));
        if claim > Claim::Nothing {
            return signature.map(|signature| Owner::Whole { compiler, claim, signature: Box::new(signature) });
        }
        if let Some(function) = function.filter(|&function| each.computes(function)) {
            return Some(Owner::Formula(Elementwise { compiler, function }));
        }
    }
    None
}

/// Whether an op is to stay as it is, for one of the compilers.
pub(in crate::interpreter) fn is_taken<V>(
    compilers: &Compilers<V>,
    op: &Op,
    operands: &[Type],
    results: &[Type],
) -> bool {
    !compilers.is_empty()
        && owner(compilers, Some(Signature::new(op, operands, results)), Function::of(op, operands.iter())).is_some()
}

fn owner_of_step<B: Backend>(compilers: &Compilers<B::Value>, wiring: &Wiring<B>, position: usize) -> Option<Owner> {
    let step = wiring.step(position);
    let Action::Op(op) = &step.action else { return None };
    let signature = |op: &Op| Signature::new(op, &wiring.types(&step.operands), &wiring.types(&step.results));
    let signature = match step.primitive() {
        None => Some(Signature {
            has_rounded_input: step.operands.first().is_some_and(|&wire| wiring.is_widened_bf16(wire)),
            has_lasting_weights: step.operands.get(1).is_some_and(|wire| wiring.is_invariant[wire.0]),
            ..signature(op)
        }),
        Some(&Primitive::Concat { axis }) => {
            let (state, grown) = (step.operands[0], step.results[0]);
            let grows_state = wiring.ty(state).shape()[axis].constant().is_none()
                && wiring.producer(state).is_none()
                && wiring.readers(grown).contains(&None);
            grows_state.then(|| Signature { grows_state, ..signature(&Concat { axis: axis as i64 }.into()) })
        }
        Some(_) => None,
    };
    owner(compilers, signature, Function::of(op, step.operands.iter().map(|&wire| wiring.ty(wire))))
}

/// A kernel to put in the place of the step at `position`. Steps that nothing reads afterwards are dropped.
struct Replacement<V> {
    position: usize,
    fused: Fused<V>,
    operands: Vec<NodeId>,
    results: Vec<NodeId>,
}

/// Replaces every op that is no primitive, and the regions of those that are, by kernels.
pub(in crate::interpreter) fn fuse<B: Backend>(
    backend: &B,
    weights: &Weights,
    compilers: &mut Compilers<B::Value>,
    steps: &mut Steps<B>,
) -> Result<()> {
    let is_stored = constants::stored_first(steps);
    let wiring = Wiring::new(steps);
    let owners: Vec<Option<Owner>> = (0..steps.list.len()).map(|at| owner_of_step(compilers, &wiring, at)).collect();
    let as_function = |owner: &Option<Owner>| if let Some(Owner::Formula(step)) = owner { Some(*step) } else { None };
    let clusters = regions::find(&wiring, &Vec::from_iter(owners.iter().map(as_function)), &is_stored);

    // A region goes into the op that feeds it, into the reduction that it feeds, or stands alone.
    let mut replacements = Vec::new();
    let mut epilogues: Vec<Option<Cluster>> = steps.list.iter().map(|_| None).collect();
    for mut cluster in clusters {
        let own = cluster.compiler;
        let takes_epilogue = |position: usize| match owners[position] {
            Some(Owner::Whole { compiler, claim, .. }) => compiler == own && claim >= Claim::Epilogue,
            _ => false,
        };
        match cluster.take_head(&wiring, takes_epilogue) {
            Some(head) => epilogues[head] = Some(cluster),
            None => replacements.push(compile_region(compilers, &wiring, &cluster)?),
        }
    }

    let mut sociable = Vec::new();
    let mut solitary = Vec::new();
    for (position, (owner, epilogue)) in owners.into_iter().zip(epilogues).enumerate() {
        let Some(Owner::Whole { compiler, claim, signature }) = owner else { continue };
        let op = whole_op(&wiring, position, *signature, epilogue);
        if claim >= Claim::Siblings { sociable.push((compiler, op)) } else { solitary.push((compiler, vec![op])) }
    }
    let views = StoredViews { backend, weights, steps, producers: &wiring.producers, identity: Ticket::fresh() };
    for (compiler, ops) in siblings::gather(sociable, &is_stored).into_iter().chain(solitary) {
        let origin = &wiring.step(ops[0].position).origin;
        let mut group = OpGroup { ops, constants: &views, ticket: Ticket::fresh() };
        let kernel = compilers[compiler].compile_ops(&mut group);
        let kernel = kernel.map_err(|cause| cause.at(origin.location.clone()))?;
        let OpGroup { ops, ticket, .. } = group;
        replacements.push(Replacement {
            position: ops[0].position,
            fused: Fused { kernel, ticket, flops: ops.iter().map(flops_of_op).sum() },
            operands: ops
                .iter()
                .flat_map(|op| op.operands.iter().flatten().chain(&op.epilogue_operands))
                .copied()
                .collect(),
            results: ops.iter().flat_map(|op| &op.results).copied().collect(),
        });
    }

    let producers = wiring.producers;
    for Replacement { position, fused, operands, results } in replacements {
        // Siblings give wires that later steps gave.
        results.iter().filter_map(|wire| producers[wire.0]).for_each(|former| steps.list[former].results.clear());
        let step = &mut steps.list[position];
        step.action = Action::Fused(fused);
        step.operands = operands;
        step.results = results;
    }
    Ok(())
}

fn whole_op<B: Backend>(
    wiring: &Wiring<B>,
    position: usize,
    signature: Signature,
    epilogue: Option<Cluster>,
) -> WholeOp {
    let step = wiring.step(position);
    WholeOp {
        signature,
        operands: step.operands.iter().copied().map(Some).collect(),
        epilogue_operands: epilogue.iter().flat_map(|cluster| cluster.leaves.iter().skip(1)).copied().collect(),
        results: epilogue.as_ref().map_or_else(|| step.results.clone(), |cluster| vec![cluster.result]),
        position: epilogue.as_ref().map_or(position, |cluster| cluster.position),
        epilogue: epilogue.map(|cluster| cluster.formula(wiring)),
    }
}

fn compile_region<B: Backend>(
    compilers: &mut Compilers<B::Value>,
    wiring: &Wiring<B>,
    cluster: &Cluster,
) -> Result<Replacement<B::Value>> {
    let compiler = &mut compilers[cluster.compiler];
    let reduction = cluster.reduction(wiring).filter(|reduction| compiler.reduces(reduction.op));
    let position = reduction.as_ref().map_or(cluster.position, |reduction| reduction.position);
    let region = Region {
        formula: cluster.formula(wiring),
        reduction: reduction.map(|reduction| Reduction { op: reduction.op, axes: reduction.axes }),
        ticket: Ticket::fresh(),
    };
    let reduced = if region.reduction.is_some() { region.formula.result.count() } else { Dim::ZERO };
    let flops = flops_of_formula(&region.formula) + reduced;
    Ok(Replacement {
        position,
        fused: Fused { kernel: compiler.compile_region(&region)?, ticket: region.ticket, flops },
        operands: cluster.leaves.iter().copied().collect(),
        results: wiring.step(position).results.clone(),
    })
}

fn flops_of_formula(formula: &Formula) -> Dim {
    formula.result.count() * formula.terms.iter().filter(|term| term.function != Function::Cast).count()
}

fn flops_of_op(op: &WholeOp) -> Dim {
    let Signature { op: inner, operands, results, .. } = &op.signature;
    inner.flops(operands, results) + op.epilogue.as_ref().map_or(Dim::ZERO, flops_of_formula)
}
