//! Gradients, as a map from diagrams to diagrams.

mod control;
mod forward;
mod sweep;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use open_hypergraphs::lax::NodeId;

use self::sweep::Tape;
use crate::diagram::{Builder, Diagram, Port, PortLabel, Wire};
use crate::error::{Result, bail, ensure, suggest};
use crate::ops::Op;
use crate::ops::source::Param;
use crate::types::Type;

/// What a gradient is asked for.
#[derive(Clone, Copy, PartialEq)]
enum Variable {
    Input,
    Param,
    Wire,
}

impl Diagram {
    /// A diagram with the same inputs that gives the scalar output `of`, then its gradient `grad.NAME` for each input,
    /// param or [inner wire](Self::wires) named in `wrt`: zeros where it does not depend on that one. Calls are inlined.
    ///
    /// ```
    /// use marline::{Builder, Ndarray, Tensor, Weights};
    /// let g = Builder::new();
    /// let x = g.input("x", "f32[n]");
    /// let slope = g.finish([("y", (x * x).sum(..))])?.grad("y", &["x"])?;
    /// let outputs = slope.prepare(Ndarray::new(), &Weights::new())?.run(&[Tensor::vector(vec![1.0f32, 3.0])])?;
    /// assert_eq!(outputs[1].as_slice::<f32>()?, [2.0, 6.0]);
    /// # Ok::<(), marline::Error>(())
    /// ```
    pub fn grad(&self, of: &str, wrt: &[impl AsRef<str>]) -> Result<Diagram> {
        let output = self.scalar_output(of)?;
        let variables = self.variables(wrt)?;
        let names_of = |kind| variables.iter().filter(move |(_, own)| **own == kind).map(|(&name, _)| name);
        let params: Vec<&str> = names_of(Variable::Param).collect();
        let lifted = self.expose(&Vec::from_iter(names_of(Variable::Wire)))?.params_as_inputs(&params)?;
        let graph = lifted.graph();
        let by_name = |(port, wire): (&PortLabel, _)| (port.name.clone(), wire);
        let at_inputs: HashMap<_, _> = graph.inputs().map(by_name).collect();
        let at_outputs: HashMap<_, _> = graph.outputs().map(by_name).collect();
        let wire_of =
            |(&name, &kind): (&&str, _)| if kind == Variable::Wire { at_outputs[name] } else { at_inputs[name] };
        let wires: Vec<NodeId> = variables.iter().map(wire_of).collect();

        let g = Builder::new().sharing();
        let inputs = self.inputs_and_params(&g, &params);
        let tape = Tape::record_for(&g, graph, &inputs, &wires)?;
        let value = tape.copies(graph.targets())[output];
        let mut seeds = vec![None; graph.targets().len()];
        seeds[output] = Some(value.full_like(1));
        let points = tape.copies(&wires);
        let gradients = or_zeros(tape.pull_back_to(&wires, &seeds)?, &points);

        let mut taken = HashSet::from([of.to_owned()]);
        let mut outputs = vec![(of.to_owned(), value)];
        for ((name, gradient), point) in variables.keys().zip(gradients).zip(points) {
            outputs.push((gradient_name(name, &mut taken), gradient.cast(point.dtype())));
        }
        self.derived(g.finish(outputs)?)
    }

    /// The reverse derivative of `f: A → B`, a diagram `A ⊗ B → A`. It takes a point and a gradient `grad.NAME` for
    /// each output, and gives the gradient `grad.NAME` of each input there.
    ///
    /// Only floats have gradients: other inputs are held fixed and other outputs left out, as params are unless
    /// [`params_as_inputs`](Self::params_as_inputs) comes first.
    pub fn reverse_derivative(&self) -> Result<Diagram> {
        let (g, flat, ports) = (Builder::new().sharing(), self.without_calls()?, self.inputs());
        let inputs = g.inputs_of(self);
        let mut taken = ports.iter().chain(&self.params()).map(|port| port.name().to_owned()).collect();
        let is_float = |port: &Port| port.ty().dtype().is_float();
        let seed =
            |port: &Port| is_float(port).then(|| g.input(&gradient_name(port.name(), &mut taken), port.ty().clone()));
        let seeds: Vec<_> = self.outputs().iter().map(seed).collect();
        let tape = Tape::record(&g, flat.graph(), &inputs, &ports.iter().map(is_float).collect::<Vec<_>>())?;
        let gradients = ports.iter().zip(or_zeros(tape.pull_back(&seeds)?, &inputs)).filter(|(port, _)| is_float(port));
        let mut taken = HashSet::new();
        self.derived(g.finish(
            gradients.map(|(port, wire)| (gradient_name(port.name(), &mut taken), wire.cast(port.ty().dtype()))),
        )?)
    }

    /// The position of an output that is one float.
    pub(crate) fn scalar_output(&self, name: &str) -> Result<usize> {
        let outputs = self.outputs();
        let Some(position) = outputs.iter().position(|port| port.name() == name) else {
            bail!(Graph, "there is no output `{name}`{}", suggest(name, outputs.iter().map(Port::name)))
        };
        let ty = outputs[position].ty();
        ensure!(
            ty.dtype().is_float(),
            DType,
            "cannot differentiate `{name}`, which is {ty}: only floats have gradients"
        );
        ensure!(
            ty.rank() == 0,
            Shape,
            "cannot differentiate `{name}`, which is {ty}, not a scalar: take its sum or mean"
        );
        Ok(position)
    }

    /// Checks that each name is that of one float input, param or inner wire, and says which.
    fn variables<'a>(&self, wrt: &'a [impl AsRef<str>]) -> Result<IndexMap<&'a str, Variable>> {
        let types = |ports: Vec<Port>| -> IndexMap<String, Type> {
            ports.iter().map(|port| (port.name().to_owned(), port.ty().clone())).collect()
        };
        let (inputs, params) = (types(self.inputs()), self.graph().params());
        let are_all_ports =
            wrt.iter().all(|name| inputs.contains_key(name.as_ref()) || params.contains_key(name.as_ref()));
        let wires = types(if are_all_ports { Vec::new() } else { [self.wires()?, self.outputs()].concat() });
        let mut variables = IndexMap::new();
        for name in wrt.iter().map(AsRef::as_ref) {
            let (ty, kind) = match (inputs.get(name), params.get(name), wires.get(name)) {
                (Some(_), Some(_), _) => bail!(Graph, "`{name}` names both an input and a param"),
                (Some(ty), ..) => (ty, Variable::Input),
                (_, Some(ty), _) => (ty, Variable::Param),
                (.., Some(ty)) => (ty, Variable::Wire),
                _ => {
                    let hint = suggest(name, params.keys().chain(wires.keys()).map(String::as_str));
                    bail!(Graph, "there is no input, param or wire `{name}`{hint}")
                }
            };
            ensure!(ty.dtype().is_float(), DType, "`{name}` has no gradient: it is {ty}, and only floats have one");
            ensure!(variables.insert(name, kind).is_none(), Graph, "`{name}` is named twice");
        }
        Ok(variables)
    }

    /// The wires to give this diagram once these params have been made its inputs.
    fn inputs_and_params<'g>(&self, g: &'g Builder, params: &[&str]) -> Vec<Wire<'g>> {
        let mut inputs = g.inputs_of(self);
        inputs.extend(params.iter().map(|&name| g.root().typed_param(name, self.graph().params()[name].clone())));
        inputs
    }

    /// A pass's result without its unused boxes, reading this diagram's weights.
    pub(super) fn derived(&self, swept: Diagram) -> Result<Diagram> {
        let mut derived = swept.pruned()?;
        let graph = derived.graph_mut();
        graph.file.weights = self.graph().file.weights.clone();
        // A param's stored shape may be all that binds a symbol, even if its value is no longer read.
        for (label, _) in swept.graph().boxes() {
            if matches!(&label.op, Op::Param(Param { ty, .. }) if ty.sizes().is_none()) {
                graph.add(label.op.clone(), &[], label.origin.clone(), None)?;
            }
        }
        Ok(derived)
    }
}

/// Zeros have the [type](sweep::gradient_type) that other gradients have.
fn or_zeros<'g>(gradients: Vec<Option<Wire<'g>>>, wires: &[Wire<'g>]) -> Vec<Wire<'g>> {
    gradients
        .into_iter()
        .zip(wires)
        .map(|(gradient, wire)| {
            gradient.unwrap_or_else(|| wire.builder().full(wire.dtype().widened(), wire.shape(), 0))
        })
        .collect()
}

/// `grad.NAME`, or `grad.grad.NAME` and so on if a first derivative has taken that.
fn gradient_name(name: &str, taken: &mut HashSet<String>) -> String {
    prefixed_name("grad.", name, taken)
}

fn prefixed_name(prefix: &str, name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = name.to_owned();
    while !name.is_empty() {
        name.insert_str(0, prefix);
        if taken.insert(name.clone()) {
            break;
        }
    }
    name
}
