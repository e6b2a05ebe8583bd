//! Calls, branches and loops run the batched images of their definitions.
//!
//! Where a condition is mapped, a definition runs on the whole batch and its results are selected. An example that
//! should not have run it stands aside for one that should, so that it can neither fail there nor loop for ever.

use super::batch::{Batch, Mapped, Value};
use super::{Vectorizer, sizes_differ};
use crate::diagram::{Builder, Definition, Port, Wire};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::control::{If, Invoke, Scan, While};
use crate::types::{DType, Dim, Type};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Request {
    /// The definition's identity.
    definition: usize,
    takes: Vec<bool>,
    forced: Vec<bool>,
}

#[derive(Clone)]
pub(super) struct Batched {
    /// Held so that no other definition can take its identity.
    _original: Definition,
    definition: Definition,
    /// Which outputs are mapped.
    gives: Vec<bool>,
}

impl Vectorizer {
    /// `takes` says which inputs are mapped, and `forced` which of the first outputs have to be.
    fn batched(&mut self, original: &Definition, takes: &[bool], forced: &[bool]) -> Result<Batched> {
        let request = Request { definition: original.identity(), takes: takes.to_vec(), forced: forced.to_vec() };
        if let Some(known) = self.known.get(&request) {
            return Ok(known.clone());
        }
        let mut gives = Vec::new();
        let definition = define(original, takes, |batch, inputs| {
            let outputs = self.copy(batch, original.graph(), inputs)?;
            gives.extend(
                outputs.iter().enumerate().map(|(at, output)| output.is_mapped || forced.get(at) == Some(&true)),
            );
            Ok(wires(batch, &outputs, &gives))
        })?;
        let batched = Batched { _original: original.clone(), definition, gives };
        self.known.insert(request, batched.clone());
        Ok(batched)
    }

    pub(super) fn call<'g>(&mut self, at: Mapped<'_, 'g>, call: &Invoke) -> Result<Vec<Value<'g>>> {
        let takes = at.marks();
        let Batched { definition, gives, .. } = match call.definition.derivative() {
            Some(derivative) => self.custom_op(at, &call.definition, derivative)?,
            None => self.batched(&call.definition, &takes, &[])?,
        };
        let call = Invoke { definition, ..call.clone() };
        Ok(values(at.apply(&call.into(), &wires(at.batch, at.operands, &takes)), &gives))
    }

    /// A custom op whose derivative is the batched one, summed over the examples for the operands that they share.
    fn custom_op(&mut self, at: Mapped, original: &Definition, derivative: &Definition) -> Result<Batched> {
        let takes = at.marks();
        let body = self.batched(original, &takes, &vec![true; at.gives.len()])?;
        let seeds = at.gives.iter().filter(|ty| ty.dtype().is_float()).map(|_| true);
        let derivative = define(derivative, &Vec::from_iter(takes.iter().copied().chain(seeds)), |batch, inputs| {
            let gradients = self.copy(batch, derivative.graph(), inputs)?;
            let floats = at.operands.iter().filter(|operand| operand.wire.dtype().is_float());
            let gradients = gradients.into_iter().map(|gradient| batch.for_each(gradient)).zip(floats);
            Ok(gradients.map(|(each, operand)| if operand.is_mapped { each } else { each.sum(0) }).collect())
        })?;
        let custom = body.definition.diagram().clone().custom_op(original.name())?;
        Ok(Batched { definition: custom.with_named_derivative(derivative)?, ..body })
    }

    pub(super) fn branch<'g>(&mut self, at: Mapped<'_, 'g>, branch: &If) -> Result<Vec<Value<'g>>> {
        let (condition, marks) = (at.operands[0], at.marks());
        let takes = &marks[1..];
        if condition.is_mapped {
            if !branch.binds.is_empty() {
                return Err(sizes_differ());
            }
            let then = self.if_any(at, &branch.then, &branch.scope, condition.wire)?;
            let otherwise = self.if_any(at, &branch.otherwise, &branch.scope, !condition.wire)?;
            return Ok(then.into_iter().zip(otherwise).map(|(a, b)| Value::mapped(select(condition, a, b))).collect());
        }
        let of_then = self.batched(&branch.then, takes, &[])?.gives;
        let otherwise = self.batched(&branch.otherwise, takes, &of_then)?;
        let then = self.batched(&branch.then, takes, &otherwise.gives)?;
        let branch = If { then: then.definition, otherwise: otherwise.definition, ..branch.clone() };
        Ok(values(at.apply(&branch.into(), &wires(at.batch, at.operands, &marks)), &then.gives))
    }

    /// One side of an `if`, which runs unless no example is `chosen`. The results of the other examples mean nothing.
    fn if_any<'g>(
        &mut self,
        at: Mapped<'_, 'g>,
        side: &Definition,
        scope: &str,
        chosen: Wire<'g>,
    ) -> Result<Vec<Wire<'g>>> {
        let (takes, graph) = (&at.marks()[1..], side.graph());
        let then = define(side, takes, |batch, inputs| {
            let inputs = stood_in(batch, batch.g.port(Type::new(DType::Bool, [batch.size])), &inputs);
            Ok(self.copy(batch, graph, inputs)?.into_iter().map(|output| batch.for_each(output)).collect())
        })?;
        let otherwise = define(side, takes, |batch, _| {
            batch.g.port(Type::new(DType::Bool, [batch.size]));
            let zeros = |ty: &Type| batch.g.full(ty.dtype(), batch.ty(ty).shape(), 0);
            Ok(graph.types(graph.targets()).iter().map(zeros).collect())
        })?;
        let otherwise = otherwise.diagram().clone().define(&format!("{}.skipped", side.name()));
        let branch = If { then, otherwise, scope: scope.to_owned(), binds: Vec::new() };
        let operands = [vec![chosen.any(0)], wires(at.batch, &at.operands[1..], takes), vec![chosen]].concat();
        Ok(at.apply(&branch.into(), &operands))
    }

    /// The body of a loop, and which of its inputs are mapped. A carry that starts shared may be mapped a turn later.
    fn loop_body(&mut self, at: Mapped, body: &Definition, carries: usize) -> Result<(Batched, Vec<bool>)> {
        let mut takes = at.marks();
        loop {
            let batched = self.batched(body, &takes, &takes[..carries])?;
            if batched.gives[..carries] == takes[..carries] {
                return Ok((batched, takes));
            }
            takes[..carries].copy_from_slice(&batched.gives[..carries]);
        }
    }

    pub(super) fn scan<'g>(&mut self, at: Mapped<'_, 'g>, scan: &Scan) -> Result<Vec<Value<'g>>> {
        let carries = scan.carries as usize;
        let (Batched { definition: body, gives, .. }, takes) = self.loop_body(at, &scan.body, carries)?;
        // Sequences and stacks have their steps first.
        let swapped = |mut wires: Vec<Wire<'g>>, marks: &[bool]| {
            for (wire, _) in wires.iter_mut().zip(marks).skip(carries).filter(|(_, is_mapped)| **is_mapped) {
                *wire = wire.swap_axes(0, 1);
            }
            wires
        };
        let operands = swapped(wires(at.batch, at.operands, &takes), &takes);
        let results = at.apply(&Scan { body, ..scan.clone() }.into(), &operands);
        Ok(values(swapped(results, &gives), &gives))
    }

    pub(super) fn repeat<'g>(&mut self, at: Mapped<'_, 'g>, repeat: &While) -> Result<Vec<Value<'g>>> {
        let (count, graph) = (at.operands.len(), repeat.body.graph());
        let (batched, takes) = self.loop_body(at, &repeat.body, count)?;
        if !takes[count - 1] {
            let repeat = While { body: batched.definition, ..repeat.clone() };
            return Ok(values(at.apply(&repeat.into(), &wires(at.batch, at.operands, &takes)), &takes));
        }
        // The examples end at different turns, so every carry that changes is mapped. One more says whether any goes on.
        let changes = repeat.body.changing_carries(count);
        let takes = Vec::from_iter(takes.iter().zip(&changes).map(|(is_mapped, changes)| is_mapped | changes));
        let body = define(&repeat.body, &takes, |batch, old| {
            batch.g.port(Type::new(DType::Bool, ()));
            let goes_on = old[count - 1];
            let new = self.copy(batch, graph, stood_in(batch, goes_on.wire, &old))?;
            let next = |at: usize| match changes[at] {
                true => select(goes_on, batch.for_each(new[at]), old[at].wire),
                false => old[at].wire,
            };
            Ok(with_any((0..count).map(next).collect()))
        })?;
        let repeat = Op::from(While { body, ..repeat.clone() });
        let results = at.batch.g.push_all(repeat, &with_any(wires(at.batch, at.operands, &takes)));
        Ok(values(results, &takes))
    }
}

/// A definition with the name and the inputs of another, of which those that it `takes` are mapped. `body` may add more.
fn define(
    like: &Definition,
    takes: &[bool],
    body: impl for<'g> FnOnce(Batch<'g>, Vec<Value<'g>>) -> Result<Vec<Wire<'g>>>,
) -> Result<Definition> {
    let symbols = like.graph().symbols();
    let mut name = "batch".to_owned();
    while symbols.given.contains(name.as_str()) || symbols.computed.contains_key(name.as_str()) {
        name.push('_');
    }
    let g = Builder::new();
    let batch = Batch { g: &g, size: Dim::symbol(&name) };
    let inputs = batch.inputs(like.diagram(), takes);
    g.status()?;
    let outputs = body(batch, inputs)?;
    let ports = like.diagram().outputs();
    let names = ports.iter().map(Port::name).chain(std::iter::repeat(""));
    Ok(g.finish(names.zip(outputs))?.pruned()?.define(like.name()))
}

/// The values' wires, with the batch's axis on those that are marked.
fn wires<'g>(batch: Batch<'g>, values: &[Value<'g>], marks: &[bool]) -> Vec<Wire<'g>> {
    values.iter().zip(marks).map(|(&value, &is_mapped)| batch.for_each_if(is_mapped, value)).collect()
}

fn values<'g>(wires: Vec<Wire<'g>>, marks: &[bool]) -> Vec<Value<'g>> {
    wires.into_iter().zip(marks).map(|(wire, &is_mapped)| Value { wire, is_mapped }).collect()
}

/// For each example, its part of one wire or of the other.
fn select<'g>(condition: Value<'g>, if_true: Wire<'g>, if_false: Wire<'g>) -> Wire<'g> {
    condition.aligned(if_true.rank().saturating_sub(1)).select(if_true, if_false)
}

/// The values with the first `chosen` example in the place of each that is not chosen.
fn stood_in<'g>(batch: Batch<'g>, chosen: Wire<'g>, values: &[Value<'g>]) -> Vec<Value<'g>> {
    let examples = chosen.select(batch.g.arange(DType::I64, 0, batch.size, 1), chosen.argmax(0));
    let gathered =
        |&value: &Value<'g>| if value.is_mapped { Value::mapped(value.wire.gather(examples, 0)) } else { value };
    values.iter().map(gathered).collect()
}

/// The carries of a `while`, and whether the last holds for any example.
fn with_any(mut carries: Vec<Wire>) -> Vec<Wire> {
    carries.extend(carries.last().map(|goes_on| goes_on.any(0)));
    carries
}
