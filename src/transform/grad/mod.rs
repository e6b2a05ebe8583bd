//! Gradients, as a map from diagrams to diagrams.

mod control;
mod sweep;

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use self::sweep::Tape;
use crate::diagram::{Builder, Diagram, Port, Wire};
use crate::error::{Result, bail, ensure, suggest};
use crate::ops::Op;
use crate::ops::source::Param;

impl Diagram {
    /// A diagram with the same inputs that gives the scalar output `of`, then its gradient `grad.NAME` for each input
    /// or param named in `wrt`: zeros where it does not depend on that one. Calls are inlined.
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
        let (names, params) = self.variables(wrt)?;
        let lifted = self.params_as_inputs(&params.iter().map(Port::name).collect::<Vec<_>>())?;
        let g = Builder::new().sharing();
        let mut inputs = g.inputs_of(self);
        inputs.extend(params.iter().map(|param| g.root().typed_param(param.name(), param.ty().clone())));
        let ports = lifted.inputs();
        let varies: Vec<bool> = ports.iter().map(|port| names.contains(port.name())).collect();
        let tape = Tape::record(&g, lifted.graph(), &inputs, &varies)?;
        let (value, mut seeds) = (tape.outputs()[output], vec![None; self.graph().outputs.len()]);
        seeds[output] = Some(value.full_like(1));
        let gradients = or_zeros(tape.pull_back(&seeds)?, &inputs);
        let by_name: HashMap<&str, Wire> = ports.iter().map(Port::name).zip(gradients).collect();
        let mut taken = HashSet::from([of.to_owned()]);
        let gradients = names.iter().map(|name| (gradient_name(name, &mut taken), by_name[name]));
        self.derived(g.finish([(of.to_owned(), value)].into_iter().chain(gradients))?)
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
        self.derived(g.finish(gradients.map(|(port, wire)| (gradient_name(port.name(), &mut taken), wire)))?)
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

    /// Checks that each name is that of one float input or param. Gives the names, and the params among them.
    fn variables<'a>(&self, wrt: &'a [impl AsRef<str>]) -> Result<(IndexSet<&'a str>, Vec<Port>)> {
        let (inputs, params) = (self.inputs(), self.params());
        let [inputs_by_name, params_by_name] =
            [&inputs, &params].map(|ports| ports.iter().map(|port| (port.name(), port)).collect::<HashMap<_, _>>());
        let (mut names, mut chosen) = (IndexSet::new(), Vec::new());
        for name in wrt.iter().map(AsRef::as_ref) {
            let port = match (inputs_by_name.get(name), params_by_name.get(name)) {
                (Some(_), Some(_)) => bail!(Graph, "`{name}` names both an input and a param"),
                (Some(port), None) | (None, Some(port)) => *port,
                (None, None) => {
                    let hint = suggest(name, inputs.iter().chain(&params).map(Port::name));
                    bail!(Graph, "there is no input or param `{name}`{hint}")
                }
            };
            let ty = port.ty();
            ensure!(ty.dtype().is_float(), DType, "`{name}` has no gradient: it is {ty}, and only floats have one");
            ensure!(names.insert(name), Graph, "the gradient of `{name}` is asked for twice");
            chosen.extend(params_by_name.contains_key(name).then(|| port.clone()));
        }
        Ok((names, chosen))
    }

    /// A sweep's result without its unused boxes, reading this diagram's weights.
    fn derived(&self, swept: Diagram) -> Result<Diagram> {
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

fn or_zeros<'g>(gradients: Vec<Option<Wire<'g>>>, wires: &[Wire<'g>]) -> Vec<Wire<'g>> {
    gradients.into_iter().zip(wires).map(|(gradient, wire)| gradient.unwrap_or_else(|| wire.full_like(0))).collect()
}

/// `grad.NAME`, or `grad.grad.NAME` and so on if a first derivative has taken that.
fn gradient_name(name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = name.to_owned();
    while !name.is_empty() {
        name.insert_str(0, "grad.");
        if taken.insert(name.clone()) {
            break;
        }
    }
    name
}
