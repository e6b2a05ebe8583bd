//! Giving any backend kernels for custom ops.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::diagram::Definition;
use crate::error::{Result, ensure, error, listed};
use crate::interpreter::fusion::{Claim, Compiler, Compilers, Invocation, Kernel, OpGroup, Signature};
use crate::interpreter::{Backend, Call, Plan};
use crate::ops::primitive::Primitive;
use crate::tensor::Tensor;
use crate::types::Type;

type Function = dyn Fn(&[Tensor], &[Call]) -> Result<Vec<Tensor>> + Send + Sync;

/// A backend with kernels in plain Rust for some [custom ops](crate::Diagram::custom_op). All else runs as it did,
/// fused as it was. [`verify`](crate::verify) against another backend compares each kernel with its op's body.
///
/// ```
/// use marline::{Builder, Native, Tensor, Weights, WithKernels};
/// let g = Builder::new();
/// let x = g.input("x", "f32[n]");
/// let cube = g.finish([("y", x * x * x)])?.custom_op("cube")?;
/// let backend = WithKernels::new(Native::new()).kernel(&cube, |operands, results| {
///     let cubes = operands[0].as_slice::<f32>()?.iter().map(|x| x.powi(3));
///     Ok(vec![Tensor::new(results[0].shape(), cubes.collect())?])
/// });
///
/// let g = Builder::new();
/// let [y] = g.root().call_n(&cube, &[g.input("x", "f32[2]")]);
/// let program = g.finish([("y", y)])?.prepare(backend, &Weights::new())?;
/// assert_eq!(program.run(&[Tensor::vector(vec![2f32, 3.0])])?[0].as_slice::<f32>()?, [8.0, 27.0]);
/// # Ok::<(), marline::Error>(())
/// ```
#[must_use]
pub struct WithKernels<B> {
    backend: Arc<B>,
    kernels: Vec<(Definition, Arc<Function>)>,
}

impl<B: Backend> WithKernels<B> {
    /// This backend, with no kernels yet.
    pub fn new(backend: B) -> WithKernels<B> {
        WithKernels { backend: Arc::new(backend), kernels: Vec::new() }
    }

    /// Runs `kernel` for every custom op with the body of `op`, such as one loaded from a graph file, whatever its
    /// derivative. It is given the operands, dense and row-major, and the dtype and shape of each result that it has to
    /// give. Of two kernels for one body, the later holds.
    pub fn kernel(
        mut self,
        op: &Definition,
        kernel: impl Fn(&[Tensor], &[Call]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> WithKernels<B> {
        self.kernels.push((op.clone(), Arc::new(kernel)));
        self
    }

    fn find(&self, op: &Signature) -> Option<&(Definition, Arc<Function>)> {
        let op = op.custom_op()?;
        self.kernels.iter().rfind(|(own, _)| own.identity() == op.identity() || own.diagram().equivalent(op.diagram()))
    }
}

impl<B: Backend> Backend for WithKernels<B> {
    type Value = B::Value;

    fn upload(&self, tensor: &Tensor) -> Result<B::Value> {
        self.backend.upload(tensor)
    }

    fn download(&self, value: B::Value) -> Result<Tensor> {
        self.backend.download(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<B::Value>, call: &Call) -> Result<B::Value> {
        self.backend.apply(primitive, operands, call)
    }

    fn compilers(&self) -> Result<Compilers<'_, B::Value>> {
        for (op, _) in &self.kernels {
            ensure!(op.is_custom_op(), Backend, "`{}` is no custom op, so it cannot have a kernel", op.name());
        }
        let mut compilers = self.backend.compilers()?;
        compilers.insert(0, Box::new(CustomOps(self)));
        Ok(compilers)
    }

    fn rewrite(&self, _: &mut Plan<'_, Self>) -> Result<()> {
        B::rewrite(&self.backend, &mut Plan(PhantomData))
    }
}

struct CustomOps<'a, B>(&'a WithKernels<B>);

impl<B: Backend> Compiler<B::Value> for CustomOps<'_, B> {
    fn claim(&self, op: &Signature) -> Claim {
        if self.0.find(op).is_some() { Claim::Op } else { Claim::Nothing }
    }

    fn compile_ops(&mut self, group: &mut OpGroup<B::Value>) -> Result<Box<dyn Kernel<B::Value>>> {
        let signature = group.ops()[0].signature();
        let (op, function) = self.0.find(signature).ok_or_else(|| error!(Backend, "no kernel is given for this op"))?;
        Ok(Box::new(HostKernel {
            name: op.name().to_owned(),
            function: function.clone(),
            backend: self.0.backend.clone(),
        }))
    }
}

struct HostKernel<B> {
    name: String,
    function: Arc<Function>,
    backend: Arc<B>,
}

impl<B: Backend> Kernel<B::Value> for HostKernel<B> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn run(&self, operands: Vec<B::Value>, invocation: &Invocation) -> Result<Vec<B::Value>> {
        let operands = operands.into_iter().map(|value| self.backend.download(value)).collect::<Result<Vec<_>>>()?;
        let results = (self.function)(&operands, invocation.results())?;
        let gave: Vec<Type> = results.iter().map(Tensor::ty).collect();
        let needs: Vec<Type> = invocation.results().iter().map(|call| Type::new(call.dtype(), call.shape())).collect();
        let name = &self.name;
        ensure!(
            gave == needs,
            Backend,
            "runs `{name}`, whose kernel gave ({}), not ({})",
            listed(&gave),
            listed(&needs)
        );
        results.iter().map(|tensor| self.backend.upload(tensor)).collect()
    }
}

impl<B> Clone for WithKernels<B> {
    fn clone(&self) -> Self {
        WithKernels { backend: self.backend.clone(), kernels: self.kernels.clone() }
    }
}

impl<B: fmt::Debug> fmt::Debug for WithKernels<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ops: Vec<&str> = self.kernels.iter().map(|(op, _)| op.name()).collect();
        f.debug_struct("WithKernels").field("backend", &self.backend).field("ops", &ops).finish()
    }
}
