//! Forward mode, from the reverse rules.
//!
//! An op's reverse rule is a linear map of the gradients that reach it, and its forward rule is the transpose of that
//! map. The reverse sweep transposes, so sweeping a rule gives the forward one, and no op has to state it. Calls,
//! branches and loops carry their tangents along, and keep nothing from one turn to the next.

use std::collections::HashSet;

use open_hypergraphs::lax::NodeId;

use super::control::{present, those};
use super::sweep::{Tape, gradient_type, varying_wires};
use super::{Variable, prefixed_name};
use crate::diagram::{Builder, Definition, Diagram, Graph, Operation, Port, Wire};
use crate::error::{Result, bail, ensure};
use crate::ops::Op;
use crate::types::{DType, Type};

/// A tangent for each of some wires; `None` is zero.
type Tangents<'g> = Vec<Option<Wire<'g>>>;

/// Some wires, and how fast each changes.
struct Duals<'g> {
    values: Vec<Wire<'g>>,
    tangents: Tangents<'g>,
}

impl Diagram {
    /// The Jacobian-vector product, or forward-mode derivative. After its own inputs it takes a direction
    /// `tangent.NAME` for each input or param named in `wrt`. After its own outputs it gives `tangent.NAME` for each
    /// that is a float: how fast that changes in the direction. Calls are inlined.
    ///
    /// ```
    /// use marline::{Builder, Ndarray, Tensor, Weights};
    /// let g = Builder::new();
    /// let x = g.input("x", "f32[]");
    /// let dual = g.finish([("y", x * x)])?.jvp(&["x"])?;
    /// let outputs = dual.prepare(Ndarray::new(), &Weights::new())?.run(&[3f32, 1.0].map(Tensor::scalar))?;
    /// assert_eq!(outputs, [9f32, 6.0].map(Tensor::scalar));
    /// # Ok::<(), marline::Error>(())
    /// ```
    pub fn jvp(&self, wrt: &[impl AsRef<str>]) -> Result<Diagram> {
        let variables = self.variables(wrt)?;
        if let Some((name, _)) = variables.iter().find(|(_, kind)| **kind == Variable::Wire) {
            bail!(Graph, "`{name}` is an inner wire; to give it a tangent, make it an input with `cut`");
        }
        let params = Vec::from_iter(variables.keys().copied().filter(|name| variables[name] == Variable::Param));
        let lifted = self.params_as_inputs(&params)?;
        let ports = lifted.inputs();

        let g = Builder::new().sharing();
        let mut inputs = Duals { values: self.inputs_and_params(&g, &params), tangents: vec![None; ports.len()] };
        let mut taken = ports.iter().chain(&self.params()).map(|port| port.name().to_owned()).collect();
        for &name in variables.keys() {
            for (port, tangent) in ports.iter().zip(&mut inputs.tangents).filter(|(port, _)| port.name() == name) {
                *tangent = Some(g.input(&prefixed_name("tangent.", name, &mut taken), port.ty().clone()));
            }
        }
        let ports = self.outputs();
        let is_float = Vec::from_iter(ports.iter().map(|port| port.ty().dtype().is_float()));
        let Duals { values, tangents } = push_forward(&g, lifted.graph(), inputs, &is_float)?;

        let mut outputs = Vec::from_iter(ports.iter().map(|port| port.name().to_owned()).zip(values));
        let mut taken: HashSet<String> = ports.iter().map(|port| port.name().to_owned()).collect();
        for (port, tangent) in ports.iter().zip(tangents).filter(|(port, _)| port.ty().dtype().is_float()) {
            let tangent = tangent.unwrap_or_else(|| zeros(&g, port.ty()));
            outputs.push((prefixed_name("tangent.", port.name(), &mut taken), tangent));
        }
        self.derived(g.finish(outputs)?)
    }
}

fn zeros<'g>(g: &'g Builder, ty: &Type) -> Wire<'g> {
    g.full(ty.dtype(), ty.shape(), 0)
}

/// Copies `graph` into `g`, with the tangents of the outputs that are `wanted`.
fn push_forward<'g>(g: &'g Builder, graph: &Graph, inputs: Duals<'g>, wanted: &[bool]) -> Result<Duals<'g>> {
    let needed = graph.wires_behind(those(graph.targets(), wanted));
    let mut tangents = vec![None; graph.wire_count()];
    graph.sources().iter().zip(inputs.tangents).for_each(|(wire, tangent)| tangents[wire.0] = tangent);
    let copies = g.replay(graph, &inputs.values, |operation, operands| {
        let Operation { label, edge, .. } = operation;
        let operands = Duals { values: operands.to_vec(), tangents: of(&tangents, &edge.sources) };
        if !operation.gives_any(&needed) || operands.tangents.iter().all(Option::is_none) {
            return Ok(g.push_all(label.op.clone(), &operands.values));
        }
        let results = through(g, operation, &operands).map_err(|cause| label.origin.blame(cause))?;
        for (&wire, tangent) in edge.targets.iter().zip(results.tangents) {
            let ty = graph.ty(wire);
            tangents[wire.0] = tangent.map(|tangent| tangent.cast(ty.dtype()).conform(ty));
        }
        Ok(results.values)
    })?;
    Ok(Duals { values: copies.of(graph.targets()), tangents: of(&tangents, graph.targets()) })
}

fn of<'g>(tangents: &[Option<Wire<'g>>], wires: &[NodeId]) -> Tangents<'g> {
    wires.iter().map(|wire| tangents[wire.0]).collect()
}

fn through<'g>(g: &'g Builder, operation: Operation, operands: &Duals<'g>) -> Result<Duals<'g>> {
    let op = &operation.label.op;
    let tangents = match op {
        Op::If(_) | Op::Scan(_) | Op::While(_) => return through_control(g, op, operands),
        Op::Invoke(call) if !call.definition.is_custom_op() => return through_control(g, op, operands),
        // The results stay those of the custom op itself, which may have a kernel.
        Op::Invoke(call) if call.definition.derivative().is_none() => through_control(g, op, operands)?.tangents,
        Op::After(_) => vec![operands.tangents[0].map(|tangent| tangent.after(&operands.values[1..]))],
        _ => transposed_rule(g, operation, operands)?,
    };
    Ok(Duals { values: g.push_all(op.clone(), &operands.values), tangents })
}

/// The results' tangents. The rule is swept at gradients of zero: being linear, it has the same slope everywhere.
fn transposed_rule<'g>(g: &'g Builder, operation: Operation, operands: &Duals<'g>) -> Result<Tangents<'g>> {
    let results = operation.result_types();
    if let Some(&wire) = operation.edge.targets.iter().find(|&&wire| operation.graph.ty(wire).dtype() == DType::C64) {
        bail!(Unsupported, "cannot pass a tangent to `{}`: complex wires have none", operation.graph.name(wire));
    }
    let (rule, reaches) = reverse_rule(operation, &present(&operands.tangents))?;
    let rule = g.with_graph(|graph| rule.apart(&[], &mut graph.fresh))?;
    let count = operands.values.len();
    let seeds = results.iter().filter(|ty| ty.dtype().is_float()).map(|ty| zeros(g, &gradient_type(ty)));
    let inputs = Vec::from_iter(operands.values.iter().copied().chain(seeds));
    let is_seed = Vec::from_iter((0..inputs.len()).map(|position| position >= count));
    let swept = Tape::record(g, rule.graph(), &inputs, &is_seed)?.pull_back(&those(&operands.tangents, &reaches))?;
    let mut of_floats = swept.into_iter().skip(count);
    Ok(results.iter().map(|ty| if ty.dtype().is_float() { of_floats.next().flatten() } else { None }).collect())
}

/// The diagram from a box's operands and its float results' gradients to the gradients of the `wanted` operands, and
/// which of those it reaches.
fn reverse_rule(operation: Operation, wanted: &[bool]) -> Result<(Diagram, Vec<bool>)> {
    let g = Builder::new();
    g.set_origin(Some(operation.label.origin.clone()));
    let ports = Vec::from_iter(operation.operand_types().into_iter().map(|ty| g.port(ty)));
    let alone = g.finish_unnamed(&g.push_all(operation.label.op.clone(), &ports))?;

    let g = Builder::new().sharing();
    let points = g.inputs_of(&alone);
    let seed = |port: &Port| port.ty().dtype().is_float().then(|| g.port(gradient_type(port.ty())));
    let seeds = Vec::from_iter(alone.outputs().iter().map(seed));
    let gradients = Tape::record(&g, alone.graph(), &points, wanted)?.pull_back(&seeds)?;
    let reaches = present(&gradients);
    Ok((g.finish_unnamed(&Vec::from_iter(gradients.into_iter().flatten()))?, reaches))
}

/// The same op on definitions in which each tangent goes just before its wire, so that carries stay first and the
/// condition of a `while` last.
fn through_control<'g>(g: &'g Builder, op: &Op, operands: &Duals<'g>) -> Result<Duals<'g>> {
    let mut takes = present(&operands.tangents);
    let conditions = usize::from(matches!(op, Op::If(_)));
    let carries = match op {
        Op::Scan(scan) => scan.carries as usize,
        Op::While(_) => takes.len(),
        _ => 0,
    };
    // A carry that starts as a constant may change a turn later.
    let gives = loop {
        let mut gives = changing_outputs(op, &takes[conditions..]);
        gives.iter_mut().zip(&takes[..carries]).for_each(|(gives, takes)| *gives |= takes);
        if gives[..carries] == takes[..carries] {
            break gives;
        }
        takes[..carries].copy_from_slice(&gives[..carries]);
    };
    let mut dual = op.with_definitions(|definition, _| dual_definition(definition, &takes[conditions..], &gives))?;
    if let Op::Scan(scan) = &mut dual {
        scan.carries += takes[..carries].iter().filter(|&&has_tangent| has_tangent).count() as i64;
    }
    let wires = g.push_all(dual, &operands.interleaved(&takes));
    g.status()?;
    Ok(Duals::separated(wires, &gives))
}

/// Which outputs of any of an op's definitions change with the marked inputs.
fn changing_outputs(op: &Op, takes: &[bool]) -> Vec<bool> {
    let mut gives = vec![false; op.rule().result_count()];
    for (_, definition) in op.definitions() {
        let graph = definition.graph();
        let varies = varying_wires(graph, &those(graph.sources(), takes));
        gives.iter_mut().zip(graph.targets()).for_each(|(gives, wire)| *gives |= varies[wire.0]);
    }
    gives
}

fn dual_definition(definition: &Definition, takes: &[bool], gives: &[bool]) -> Result<Definition> {
    let g = Builder::new().sharing();
    let mut inputs = Duals { values: Vec::new(), tangents: Vec::new() };
    for (port, has_tangent) in definition.diagram().inputs().iter().zip(takes) {
        ensure!(!has_tangent || port.ty().dtype().is_float(), Unsupported, "cannot carry a tangent of {}", port.ty());
        inputs.tangents.push(has_tangent.then(|| g.port(port.ty().clone())));
        inputs.values.push(g.input(port.name(), port.ty().clone()));
    }
    let outputs = push_forward(&g, definition.graph(), inputs, gives)?;
    Ok(g.finish_unnamed(&outputs.interleaved(gives))?.define(&format!("{}.jvp", definition.name())))
}

impl<'g> Duals<'g> {
    /// The wires, each that is marked after its tangent.
    fn interleaved(&self, marks: &[bool]) -> Vec<Wire<'g>> {
        let mut wires = Vec::new();
        for ((&value, tangent), has_tangent) in self.values.iter().zip(&self.tangents).zip(marks) {
            wires.extend(has_tangent.then(|| tangent.unwrap_or_else(|| value.full_like(0))));
            wires.push(value);
        }
        wires
    }

    /// The inverse of [`interleaved`](Self::interleaved).
    fn separated(wires: Vec<Wire<'g>>, marks: &[bool]) -> Self {
        let mut wires = wires.into_iter();
        let mut duals = Duals { values: Vec::new(), tangents: Vec::new() };
        for &has_tangent in marks {
            duals.tangents.push(if has_tangent { wires.next() } else { None });
            duals.values.extend(wires.next());
        }
        duals
    }
}
