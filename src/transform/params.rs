//! Turning params into inputs, so that they can change from one run to the next.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::diagram::{Builder, Definition, Diagram, Graph, Wire, scoped_name};
use crate::error::{Result, ensure, error, suggest};
use crate::ops::Op;
use crate::ops::control::{If, Invoke, Scan, While};
use crate::types::{Dim, Type};

impl Diagram {
    /// The same program with the named params as further inputs, after its own and in the order given. Calls are
    /// inlined; a param that an `if`, a loop or a checkpoint reads becomes one of its operands.
    pub fn params_as_inputs(&self, names: &[impl AsRef<str>]) -> Result<Diagram> {
        if names.is_empty() {
            return self.without_calls();
        }
        let (g, params) = (Builder::new(), self.graph().params());
        let (inputs, mut given) = (g.inputs_of(self), HashMap::new());
        for name in names.iter().map(AsRef::as_ref) {
            let absent =
                || error!(Graph, "there is no param `{name}`{}", suggest(name, params.keys().map(String::as_str)));
            let input = g.input(name, params.get(name).ok_or_else(absent)?.clone());
            ensure!(given.insert(name.to_owned(), input).is_none(), Graph, "the param `{name}` is named twice");
        }
        let outputs = with_params(&g, self.without_calls()?.graph(), &inputs, &given)?;
        let mut lifted = g.finish(self.outputs().iter().map(|port| port.name()).zip(outputs))?;
        lifted.graph_mut().file = self.graph().file.clone();
        Ok(lifted)
    }
}

/// Copies a graph that has no calls, reading the `given` wires for the params of their names. Gives its outputs.
fn with_params<'g>(
    g: &'g Builder,
    graph: &Graph,
    inputs: &[Wire<'g>],
    given: &HashMap<String, Wire<'g>>,
) -> Result<Vec<Wire<'g>>> {
    let read_by = |definitions: &[&Definition], scope: &str| -> IndexMap<String, Wire<'g>> {
        let names = definitions.iter().flat_map(|definition| definition.graph().params().keys());
        names.filter_map(|name| Some((name.clone(), *given.get(&scoped_name(scope, name))?))).collect()
    };
    let copies = g.replay(graph, inputs, |operation, operands| {
        Ok(match &operation.label.op {
            Op::Param(param) if given.contains_key(&param.name) => vec![given[&param.name]],
            Op::Invoke(call) => {
                let read = read_by(&[&call.definition], &call.scope);
                let call = Invoke { definition: taking(&call.definition, &read, false)?, ..call.clone() };
                g.push_all(call.into(), &Vec::from_iter(read.values().chain(operands).copied()))
            }
            Op::If(branch) => {
                let read = read_by(&[&branch.then, &branch.otherwise], &branch.scope);
                let (then, otherwise) = (taking(&branch.then, &read, false)?, taking(&branch.otherwise, &read, false)?);
                let operands: Vec<Wire> =
                    operands[..1].iter().chain(read.values()).chain(&operands[1..]).copied().collect();
                g.push_all(If { then, otherwise, ..branch.clone() }.into(), &operands)
            }
            Op::Scan(scan) => {
                let read = read_by(&[&scan.body], &scan.scope);
                let (body, carries) = (taking(&scan.body, &read, true)?, scan.carries + read.len() as i64);
                let operands: Vec<Wire> = read.values().chain(operands).copied().collect();
                let results = g.push_all(Scan { body, carries, scope: scan.scope.clone() }.into(), &operands);
                results.into_iter().skip(read.len()).collect()
            }
            Op::While(While { body, scope }) => {
                let read = read_by(&[body], scope);
                let repeat = While { body: taking(body, &read, true)?, scope: scope.clone() };
                let operands: Vec<Wire> = read.values().chain(operands).copied().collect();
                g.push_all(repeat.into(), &operands).into_iter().skip(read.len()).collect()
            }
            op => g.push_all(op.clone(), operands),
        })
    })?;
    Ok(copies.of(graph.targets()))
}

/// The definition with these params as its first inputs and, if it `carries` them, as its first outputs too.
fn taking(definition: &Definition, params: &IndexMap<String, Wire>, carries: bool) -> Result<Definition> {
    if params.is_empty() {
        return Ok(definition.clone());
    }
    let (g, graph, taken) = (Builder::new(), definition.graph(), definition.diagram().symbols());
    // A param that only the other branch reads has sizes that this one has no symbols for.
    let mut fresh = (0..).map(|index| format!("size{index}")).filter(|name| !taken.contains(name));
    let mut any_size = |ty: Type| {
        let size =
            |&dim: &Dim| if dim.constant().is_some() { dim } else { Dim::symbol(&fresh.next().unwrap_or_default()) };
        ty.with_shape(ty.shape().iter().map(size).collect::<Vec<_>>())
    };
    let types =
        params.iter().map(|(name, wire)| graph.params().get(name).cloned().unwrap_or_else(|| any_size(wire.ty())));
    let ports: Vec<Wire> = types.map(|ty| g.port(ty)).collect();
    let given = params.keys().cloned().zip(ports.iter().copied()).collect();
    let outputs = with_params(&g, graph, &g.inputs_of(definition.diagram()), &given)?;
    let passed_on = if carries { &ports[..] } else { &[] };
    Ok(g.finish_unnamed(&[passed_on, &outputs].concat())?.define(definition.name()))
}
