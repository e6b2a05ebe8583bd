//! A diagram joined with its weights and a backend.

use std::collections::HashSet;
use std::fmt;

use super::backend::{Backend, Call};
use super::loops::Turns;
use super::plan::Planner;
use super::profile::{KernelTime, Profile};
use super::schedule::Schedule;
use super::walk::{Run, Shape};
use crate::diagram::{Diagram, Port};
use crate::error::{Result, bail, ensure, listed, suggest};
use crate::tensor::Tensor;
use crate::types::{DType, Dim};
use crate::weights::Weights;

/// A diagram made ready to run: constants folded, kernels chosen and weights packed, once.
///
/// One program serves every size of its symbols, and any number of threads at once. It prints as the plan that it runs.
pub struct Program<B: Backend> {
    backend: B,
    schedule: Schedule<B>,
    outputs: Vec<Port>,
    turn_limit: u64,
}

/// A tensor that stays on the backend between the [steps](Program::step) of a program.
pub struct Resident<B: Backend> {
    value: B::Value,
    dtype: DType,
    shape: Shape,
}

impl<B: Backend> Resident<B> {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

/// Shares the data, so a step can no longer reuse its memory.
impl<B: Backend> Clone for Resident<B> {
    fn clone(&self) -> Self {
        Resident { value: self.value.clone(), dtype: self.dtype, shape: self.shape.clone() }
    }
}

impl Diagram {
    /// Makes a program of this diagram. Every param must be in the weights with its type, unless it has a default;
    /// `f16` and `bf16` may feed an `f32` param.
    pub fn prepare<B: Backend>(&self, backend: B, weights: &Weights) -> Result<Program<B>> {
        let weights = &self.with_defaults(weights);
        let symbolic_params = check_weights(self, weights)?;
        let mut schedule = Planner::new(&backend, weights)?.schedule(self, "", None)?;
        schedule.contract.params = symbolic_params;
        Ok(Program { backend, schedule, outputs: self.outputs(), turn_limit: u64::MAX })
    }
}

/// Gives the params whose shapes can only be checked once symbols are bound.
pub(crate) fn check_weights(diagram: &Diagram, weights: &Weights) -> Result<Vec<(Port, Vec<usize>)>> {
    let (mut missing, mut symbolic) = (Vec::new(), Vec::new());
    for param in diagram.params() {
        let (name, ty) = (param.name(), param.ty());
        if !weights.contains(name) {
            missing.push(param);
            continue;
        }
        let stored = weights.type_of(name)?;
        let dtype_fits = stored.dtype() == ty.dtype() || stored.dtype().widened() == ty.dtype();
        let axis_fits = |(own, wanted): (_, &Dim)| own == wanted || wanted.constant().is_none();
        let shape_fits = stored.rank() == ty.rank() && stored.shape().iter().zip(ty.shape()).all(axis_fits);
        ensure!(dtype_fits && shape_fits, Weights, "the param `{name}` is {ty}, but the weights hold {stored}");
        if ty.sizes().is_none() {
            symbolic.push((param, stored.sizes().unwrap_or_default()));
        }
    }
    match &missing[..] {
        [] => Ok(symbolic),
        [param] => {
            let hint = suggest_unused(param.name(), weights, &diagram.params());
            bail!(Weights, "the weights lack the param {param}{hint}")
        }
        _ => bail!(Weights, "the weights lack {} params: {}", missing.len(), listed(missing.iter().map(Port::name))),
    }
}

/// A tensor that another port takes is no misspelling of this one.
fn suggest_unused(missing: &str, tensors: &Weights, ports: &[Port]) -> String {
    let used: HashSet<&str> = ports.iter().map(Port::name).collect();
    suggest(missing, tensors.names().filter(|name| !used.contains(name)))
}

impl<B: Backend> Program<B> {
    /// Makes a run fail, with [`ErrorKind::Limit`](crate::ErrorKind::Limit), once its `while` loops together would take
    /// more than this many turns. Without it there is no limit.
    #[must_use]
    pub fn with_turn_limit(self, turns: u64) -> Self {
        Program { turn_limit: turns, ..self }
    }

    /// The input ports, in the order in which `run` takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.schedule.contract.inputs
    }

    /// The output ports, in the order in which `run` gives them.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Runs the program on a tensor for each input.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_with(inputs, &[])
    }

    /// As [`run`](Self::run), with sizes for symbols that no input binds.
    pub fn run_with(&self, inputs: &[Tensor], sizes: &[(&str, usize)]) -> Result<Vec<Tensor>> {
        self.walk(self.upload_all(inputs)?, sizes, None)?.into_iter().map(|output| self.download(output)).collect()
    }

    /// As [`run`](Self::run), with each input found by its name and each output given under its own. Tensors that are
    /// no input are passed over.
    pub fn run_named(&self, inputs: &Weights) -> Result<Weights> {
        let find = |port: &Port| {
            let hint = || suggest_unused(port.name(), inputs, self.inputs());
            ensure!(inputs.contains(port.name()), Input, "no tensor is given for the input {port}{}", hint());
            inputs.get(port.name())
        };
        let outputs = self.run(&self.inputs().iter().map(find).collect::<Result<Vec<_>>>()?)?;
        Ok(self.outputs.iter().map(Port::name).zip(outputs).collect())
    }

    /// Runs the program on values that stay on the backend. It consumes them, so a kernel may work in place: appending
    /// to a cache that nothing else holds copies none of it.
    pub fn step(&self, inputs: Vec<Resident<B>>) -> Result<Vec<Resident<B>>> {
        self.walk(inputs, &[], None)
    }

    /// Brings a tensor to the backend, for [`step`](Self::step).
    pub fn upload(&self, tensor: &Tensor) -> Result<Resident<B>> {
        Ok(Resident { value: self.backend.upload(tensor)?, dtype: tensor.dtype(), shape: tensor.shape().into() })
    }

    /// Brings a value back to the host.
    pub fn download(&self, resident: Resident<B>) -> Result<Tensor> {
        let (tensor, dtype, shape) = (self.backend.download(resident.value)?, resident.dtype, &resident.shape[..]);
        let fits = tensor.dtype() == dtype && tensor.shape() == shape;
        ensure!(fits, Backend, "the backend gave {} for a wire of {dtype}[{}]", tensor.ty(), listed(shape));
        Ok(tensor)
    }

    /// Runs the program once and says where the time went, slowest kernel first.
    pub fn profile(&self, inputs: &[Tensor], sizes: &[(&str, usize)]) -> Result<Vec<KernelTime>> {
        let mut profile = Profile::default();
        self.walk(self.upload_all(inputs)?, sizes, Some(&mut profile))?;
        Ok(profile.slowest_first())
    }

    fn upload_all(&self, inputs: &[Tensor]) -> Result<Vec<Resident<B>>> {
        inputs.iter().map(|tensor| self.upload(tensor)).collect()
    }

    fn walk(
        &self,
        inputs: Vec<Resident<B>>,
        sizes: &[(&str, usize)],
        profile: Option<&mut Profile>,
    ) -> Result<Vec<Resident<B>>> {
        let calls: Vec<Call> = inputs.iter().map(|input| Call { dtype: input.dtype, shape: &input.shape }).collect();
        let turns = Turns { taken: 0.into(), limit: self.turn_limit };
        let mut run = Run::new(&self.schedule, &self.backend, &turns, &calls, sizes)?;
        let values = run.walk(inputs.into_iter().map(|input| input.value).collect(), profile)?;
        let resident = |(value, call): (_, Call)| Resident { value, dtype: call.dtype, shape: call.shape.into() };
        Ok(values.into_iter().zip(run.output_calls()).map(resident).collect())
    }
}

impl<B: Backend> fmt::Debug for Resident<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Resident({}[{}])", self.dtype, listed(self.shape()))
    }
}

impl<B: Backend> fmt::Debug for Program<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

impl<B: Backend> fmt::Display for Program<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schedule.fmt(f)
    }
}
