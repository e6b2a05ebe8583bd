//! The derivative of an `if` is an `if` of derivatives, and that of a `scan` is a `scan` in the other direction.
//! Either computes its definition's wires again, so all that a `scan` has to keep is its carries.

use super::or_zeros;
use super::sweep::{Gradients, Reached, Tape, gradient_type};
use crate::diagram::{Builder, Definition, PortLabel, Wire};
use crate::error::Result;
use crate::ops::control::{If, Scan};
use crate::types::{DType, Dim, Type};

pub(super) fn through_branch<'g>(g: &'g Builder, branch: &If, at: &Reached<'g>) -> Result<Gradients<'g>> {
    let (wanted, seeded) = (&at.varies[1..], present(&at.seeds));
    let derivative = |definition: &Definition| -> Result<Definition> {
        let (g, graph) = (Builder::new().sharing(), definition.graph());
        let inputs = g.inputs_of(definition.diagram());
        // The caller's seeds have its own names for the sizes that either branch computes.
        let mut fresh = graph.fresh;
        let sizes: Vec<Dim> = branch.binds.iter().map(|_| fresh.symbol()).collect();
        let results = branch.closed(&graph.types(graph.targets()), &sizes);
        let seeds = ports(&g, &Vec::from_iter(results.iter().map(gradient_type)), &seeded);
        let gradients = or_zeros(Tape::record(&g, graph, &inputs, wanted)?.pull_back(&seeds)?, &inputs);
        Ok(g.finish_unnamed(&those(&gradients, wanted))?.define(&format!("{}.grad", definition.name())))
    };
    let op = If {
        then: derivative(&branch.then)?,
        otherwise: derivative(&branch.otherwise)?,
        scope: branch.scope.clone(),
        binds: Vec::new(),
    };
    let operands: Vec<Wire> = at.operands.iter().chain(at.seeds.iter().flatten()).copied().collect();
    Ok(spread(g.push_all(op.into(), &operands), &at.varies))
}

/// Runs a `scan`, and also gives a stack of what each step took for each carry that changes.
pub(super) fn scan_with_history<'g>(
    g: &'g Builder,
    scan: &Scan,
    operands: &[Wire<'g>],
) -> Result<(Vec<Wire<'g>>, Vec<Wire<'g>>)> {
    let mut body = scan.body.diagram().clone();
    let graph = body.graph_mut();
    for wire in those(graph.sources(), &scan.body.changing_carries(scan.carries as usize)) {
        graph.add_output(PortLabel::named(""), wire);
    }
    let count = body.graph().targets().len();
    let body = body.define(&format!("{}.history", scan.body.name()));
    let mut results = g.push_many(Scan { body, ..scan.clone() }, operands, count);
    let history = results.split_off(scan.body.result_count());
    Ok((results, history))
}

/// The backward `scan` carries the constant carries and the carries' gradients. It steps through the history, the
/// sequences and the stacks' gradients, all reversed, and stacks the sequences' gradients.
pub(super) fn through_scan<'g>(
    g: &'g Builder,
    scan: &Scan,
    at: &Reached<'g>,
    history: &[Wire<'g>],
) -> Result<Gradients<'g>> {
    let count = scan.carries as usize;
    let changes = scan.body.changing_carries(count);
    let (carries, sequences) = at.operands.split_at(count);
    // A carry that starts as a constant may vary after one step.
    let mut wanted = at.varies.clone();
    for ((wanted, &changes), carry) in wanted.iter_mut().zip(&changes).zip(carries) {
        *wanted |= changes && (carry.dtype().is_float() || carry.dtype() == DType::C64);
    }
    let constants = those(carries, &negated(&changes));
    let carried = those(&or_zeros(at.seeds[..count].to_vec(), carries), &wanted);
    let stacks = history.iter().chain(sequences).chain(at.seeds[count..].iter().flatten());
    let operands = constants.iter().chain(&carried).copied().chain(stacks.map(|stack| stack.reversed(0)));
    let body = backward_step(scan, &wanted, &present(&at.seeds[count..]))?;
    let op = Scan { body, carries: (constants.len() + carried.len()) as i64, scope: scan.scope.clone() };
    let results = g.push_all(op.into(), &operands.collect::<Vec<_>>()).into_iter().skip(constants.len());
    let in_order = |(index, wire): (usize, Wire<'g>)| if index < carried.len() { wire } else { wire.reversed(0) };
    Ok(spread(results.enumerate().map(in_order).collect(), &wanted))
}

/// The body of the backward `scan`. `wanted` marks inputs of the forward body, and `seeded` the rows that it stacks.
fn backward_step(scan: &Scan, wanted: &[bool], seeded: &[bool]) -> Result<Definition> {
    let (g, graph, count) = (Builder::new().sharing(), scan.body.graph(), scan.carries as usize);
    let takes = graph.types(graph.sources());
    let gives: Vec<Type> = graph.types(graph.targets()).iter().map(gradient_type).collect();
    let is_row = [scan.body.changing_carries(count), vec![true; takes.len() - count]].concat();
    let constants = ports(&g, &takes, &negated(&is_row));
    let mut seeds = ports(&g, &gives[..count], wanted);
    let rows = ports(&g, &takes, &is_row);
    seeds.extend(ports(&g, &gives[count..], seeded));
    let inputs: Vec<Wire> = constants.iter().zip(rows).filter_map(|(constant, row)| constant.or(row)).collect();
    let gradients = or_zeros(Tape::record(&g, graph, &inputs, wanted)?.pull_back(&seeds)?, &inputs);
    let outputs: Vec<Wire> = constants.into_iter().flatten().chain(those(&gradients, wanted)).collect();
    Ok(g.finish_unnamed(&outputs)?.define(&format!("{}.grad", scan.body.name())))
}

/// An input for each of the chosen types.
fn ports<'g>(g: &'g Builder, types: &[Type], chosen: &[bool]) -> Vec<Option<Wire<'g>>> {
    types.iter().zip(chosen).map(|(ty, chosen)| chosen.then(|| g.port(ty.clone()))).collect()
}

pub(super) fn those<T: Copy>(items: &[T], chosen: &[bool]) -> Vec<T> {
    items.iter().zip(chosen).filter_map(|(&item, chosen)| chosen.then_some(item)).collect()
}

/// The inverse of [`those`].
fn spread<'g>(wires: Vec<Wire<'g>>, chosen: &[bool]) -> Gradients<'g> {
    let mut wires = wires.into_iter();
    chosen.iter().map(|&chosen| if chosen { wires.next() } else { None }).collect()
}

pub(super) fn present(gradients: &[Option<Wire>]) -> Vec<bool> {
    gradients.iter().map(Option::is_some).collect()
}

fn negated(marks: &[bool]) -> Vec<bool> {
    marks.iter().map(|mark| !mark).collect()
}
