//! The native backend: strided values, SIMD kernels on a pool of threads, and a compiler for fused ones.

#![allow(unsafe_code)]

mod compiler;
mod fork;
mod kernels;
mod layout;
mod memory;
mod pool;
mod simd;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

use self::compiler::NativeCompiler;
use self::kernels::Cpu;
use self::kernels::class::{with_class, with_number};
use self::kernels::order::Sought;
use self::simd::Isa;
use self::value::Value;
use crate::error::{Result, error};
use crate::interpreter::fusion::Compilers;
use crate::interpreter::{Backend, Call};
use crate::ops::primitive::{Primitive, ReduceOp};
use crate::tensor::Tensor;

/// More than any machine has; a mistaken count is cut to this.
const MOST_THREADS: usize = 1024;

/// The fast backend. Its results have the same bits on any number of threads and any instruction set.
///
/// It picks the widest instruction set that the processor has, up to the one that the environment variable
/// `MARLINE_ISA` names: `scalar`, `avx2`, `avx512` or `neon`. Clones share one pool of threads.
#[derive(Clone)]
pub struct Native {
    cpu: Arc<Cpu>,
    /// A bad `MARLINE_ISA`, reported when a program is prepared.
    setup: Result<()>,
}

impl Native {
    /// Uses as many threads as the process has cores, quotas included.
    pub fn new() -> Native {
        Native::with_threads(std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// Uses this many threads, the caller's among them.
    pub fn with_threads(threads: usize) -> Native {
        let isa = Isa::widest(std::env::var("MARLINE_ISA").ok().as_deref());
        Native { setup: isa.clone().map(drop), ..Native::on(isa.unwrap_or(Isa::available()[0]), threads) }
    }

    fn on(isa: Isa, threads: usize) -> Native {
        Native { cpu: Arc::new(Cpu::new(isa, threads.clamp(1, MOST_THREADS))), setup: Ok(()) }
    }
}

impl Default for Native {
    fn default() -> Native {
        Native::new()
    }
}

impl std::fmt::Debug for Native {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Native").field("isa", &self.cpu.isa.name()).field("threads", &self.cpu.pool.threads()).finish()
    }
}

impl Backend for Native {
    type Value = Value;

    fn upload(&self, tensor: &Tensor) -> Result<Value> {
        Ok(Value::from_host(tensor))
    }

    fn download(&self, value: Value) -> Result<Tensor> {
        self.cpu.contiguous(value)?.into_host()
    }

    fn apply(&self, primitive: &Primitive, mut operands: Vec<Value>, call: &Call) -> Result<Value> {
        let (cpu, dtype, shape) = (&*self.cpu, call.dtype(), call.shape());
        primitive.check(&operands, call)?;
        if shape.contains(&0) {
            return Value::new(dtype, shape);
        }
        let misuse = || error!(Backend, "was given the wrong operands for {}", primitive.name());
        let mut next = || operands.pop().ok_or_else(misuse);
        match *primitive {
            Primitive::Constant(ref tensor) => self.upload(tensor),
            Primitive::Iota { start, step } => cpu.iota(start, step, shape[0]),
            Primitive::Map(op) => cpu.map(op, operands, dtype, shape),
            Primitive::Cast => cpu.cast(next()?, dtype),
            Primitive::Reduce { op: op @ (ReduceOp::ArgMax(nan) | ReduceOp::ArgMin(nan)), ref axes } => {
                let (x, sought) = (next()?, Sought { largest: matches!(op, ReduceOp::ArgMax(_)), nan });
                with_number!(x.dtype, C => cpu.arg_extreme::<C>(sought, x, axes[0], shape))
            }
            Primitive::Reduce { op, ref axes } => with_number!(dtype, C => cpu.reduce::<C>(op, next()?, axes, shape)),
            Primitive::Cumulate { axis } => with_number!(dtype, C => cpu.cumulate::<C>(next()?, axis)),
            Primitive::Argsort { axis } => {
                next().and_then(|x| with_number!(x.dtype, C => cpu.argsort::<C>(x, axis, shape)))
            }
            Primitive::Window { op, ref axes } => with_number!(dtype, C => cpu.window::<C>(op, next()?, axes, shape)),
            Primitive::Unfold(ref axes) => cpu.unfold(&next()?, axes, shape),
            Primitive::Fold(ref axes) => with_class!(dtype, C => cpu.fold::<C>(next()?, axes, shape)),
            Primitive::Matmul => {
                let (b, a) = (next()?, next()?);
                with_class!(dtype, C => cpu.matmul::<C>(a, b, shape))
            }
            Primitive::Reshape => cpu.reshape(next()?, shape),
            Primitive::Permute(ref order) => Ok(next()?.permuted(order)),
            Primitive::Broadcast => Ok(next()?.broadcast(shape)),
            Primitive::Slice { axis, start, step } => {
                Ok(next()?.sliced(axis, start as isize, step as isize, shape[axis]))
            }
            Primitive::Concat { axis } => cpu.concat(&operands, axis, shape),
            Primitive::Gather { axis } => {
                let (indices, x) = (next()?, next()?);
                cpu.gather(x, indices, axis)
            }
            Primitive::CheckIndex => {
                let (size, indices) = (next()?, next()?);
                cpu.check_index(indices, size.elements::<i64>()[0])
            }
            Primitive::Scatter { axis, combine } => {
                let operands = operands.try_into().map_err(|_| misuse())?;
                with_class!(dtype, C => cpu.scatter::<C>(operands, axis, combine))
            }
        }
    }

    fn compilers(&self) -> Result<Compilers<'_, Value>> {
        self.setup.clone()?;
        Ok(vec![Box::new(NativeCompiler::new(self.cpu.clone()))])
    }
}
