//! The gate between other people's safe code and kernels that trust their operands.

use std::sync::Arc;

use crate::backend::native::kernels::Cpu;
use crate::backend::native::value::Value;
use crate::error::{Result, ensure};
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, Kernel, Ticket};

/// A kernel that relies on its operands and results having the types that it was compiled for.
pub(super) trait Unchecked: Send + Sync {
    fn name(&self) -> String;

    fn run(&self, cpu: &Cpu, operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>>;

    /// As [`Kernel::extra_bytes`].
    fn extra_bytes(&self, _invocation: &Invocation) -> f64 {
        0.0
    }
}

/// A backend that wraps this one can hand a kernel any values, and any invocation that it has seen.
pub(super) struct Checked {
    kernel: Box<dyn Unchecked>,
    cpu: Arc<Cpu>,
    ticket: Ticket,
}

impl Checked {
    pub fn new(kernel: Box<dyn Unchecked>, cpu: Arc<Cpu>, ticket: Ticket) -> Checked {
        Checked { kernel, cpu, ticket }
    }
}

impl Kernel<Value> for Checked {
    fn name(&self) -> String {
        self.kernel.name()
    }

    fn run(&self, operands: Vec<Value>, invocation: &Invocation) -> Result<Vec<Value>> {
        let is_as_stated = |(value, call): (&Value, &Call)| value.dtype == call.dtype && value.shape[..] == *call.shape;
        let fits = invocation.ticket == self.ticket
            && operands.len() == invocation.operands.len()
            && operands.iter().zip(invocation.operands).all(is_as_stated);
        ensure!(fits, Backend, "has the kernel {}, which was given the wrong operands", self.kernel.name());
        if invocation.results.iter().all(|call| call.shape.contains(&0)) {
            return invocation.results.iter().map(|call| Value::new(call.dtype, call.shape)).collect();
        }
        self.kernel.run(&self.cpu, operands, invocation.results)
    }

    fn extra_bytes(&self, invocation: &Invocation) -> f64 {
        if invocation.ticket == self.ticket { self.kernel.extra_bytes(invocation) } else { 0.0 }
    }
}
