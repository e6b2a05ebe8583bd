//! What a backend implements to have kernels of its own.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use super::{Function, OpGroup, Region};
use crate::diagram::Definition;
use crate::error::{Result, bail};
use crate::interpreter::Call;
use crate::ops::Op;
use crate::ops::primitive::ReduceOp;
use crate::types::Type;

/// A backend's compilers. Work goes to the first that takes it.
pub type Compilers<'a, V> = Vec<Box<dyn Compiler<V> + 'a>>;

/// Makes kernels over values of the type `V`. It lives while one program is prepared, so it may remember what it has
/// packed. Ops that may have siblings are compiled before the others.
pub trait Compiler<V> {
    /// How much it takes of an op. It is asked of each op before that is lowered, and again of each op in that one's
    /// definition. The answer must depend on the signature alone.
    fn claim(&self, _op: &Signature) -> Claim {
        Claim::Nothing
    }

    /// Whether its formulas may hold this function.
    fn computes(&self, _function: Function) -> bool {
        false
    }

    /// Whether a region of its may end in this reduction over the last axes.
    fn reduces(&self, _op: ReduceOp) -> bool {
        false
    }

    /// A kernel for ops that it has claimed.
    fn compile_ops(&mut self, group: &mut OpGroup<V>) -> Result<Box<dyn Kernel<V>>> {
        bail!(Backend, "the backend claims `{}`, but compiles no ops", group.ops()[0].signature().name())
    }

    /// A kernel for a region of functions that it computes.
    fn compile_region(&mut self, _region: &Region) -> Result<Box<dyn Kernel<V>>> {
        bail!(Backend, "the backend computes elementwise functions, but compiles no regions")
    }
}

/// How much a [`Compiler`] takes of an op. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Claim {
    /// The op is lowered to simpler ones.
    Nothing,
    /// The op as a whole.
    Op,
    /// Also the region that alone reads its one result, as an [epilogue](super::WholeOp::epilogue).
    Epilogue,
    /// Also a few ops of the same name that read the same first operand, as one [group](OpGroup). Their other
    /// operands are all constants, of the same types but for the size of what they give.
    Siblings,
}

/// An op, with its attributes and the types of its operands and results.
#[derive(Clone, Debug)]
pub struct Signature {
    pub(crate) op: Op,
    pub(super) operands: Vec<Type>,
    pub(super) results: Vec<Type>,
    /// Set for a `concat` from an input of the program to an output: state that grows from step to step.
    pub(crate) grows_state: bool,
    /// Whether every element of the first operand is exactly a `bf16`.
    pub(crate) has_rounded_input: bool,
    /// Whether the second operand is the same in every turn of the loop that the op is in.
    pub(crate) has_lasting_weights: bool,
}

impl Signature {
    pub(super) fn new(op: &Op, operands: &[Type], results: &[Type]) -> Signature {
        Signature {
            op: op.clone(),
            operands: operands.to_vec(),
            results: results.to_vec(),
            grows_state: false,
            has_rounded_input: false,
            has_lasting_weights: false,
        }
    }

    /// The op's name in graph files; `call` for a custom op.
    pub fn name(&self) -> &'static str {
        self.op.name()
    }

    /// An attribute as a graph file would spell it, its default included.
    pub fn attribute(&self, key: &str) -> Option<Value> {
        self.op.attribute(key)
    }

    /// The definition, if this is a [custom op](crate::Diagram::custom_op).
    pub fn custom_op(&self) -> Option<&Definition> {
        if let Op::Invoke(call) = &self.op { Some(&call.definition) } else { None }
    }

    /// The operands' types. They have yet to broadcast and promote.
    pub fn operand_types(&self) -> &[Type] {
        &self.operands
    }

    /// The results' types.
    pub fn result_types(&self) -> &[Type] {
        &self.results
    }
}

/// Work that runs in the place of several primitives. Several threads may run one kernel at once.
pub trait Kernel<V>: Send + Sync {
    /// What plans and profiles call it.
    fn name(&self) -> String;

    /// Gives a value for each of the invocation's results. An operand at its last use is handed over, not cloned.
    ///
    /// The number of values is checked, but their dtypes and shapes only if they are outputs of the program, since a
    /// value is opaque until it is downloaded. A wrong one within the program goes to the next step as it is.
    /// [`verify`](crate::verify) and [`conformance`](crate::conformance) find such mistakes.
    fn run(&self, operands: Vec<V>, invocation: &Invocation) -> Result<Vec<V>>;

    /// For profiles: the bytes that a run moves beyond its operands and results, such as packed weights.
    fn extra_bytes(&self, _invocation: &Invocation) -> f64 {
        0.0
    }
}

/// The dtypes and shapes of one run of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    pub(crate) operands: &'a [Call<'a>],
    pub(crate) results: &'a [Call<'a>],
    pub(crate) ticket: Ticket,
}

impl<'a> Invocation<'a> {
    /// What each operand is.
    pub fn operands(&self) -> &'a [Call<'a>] {
        self.operands
    }

    /// What each result has to be.
    pub fn results(&self) -> &'a [Call<'a>] {
        self.results
    }
}

/// Ties invocations to the work that a kernel was compiled for. Kernels pass through other people's safe code, so one
/// that is unsafe inside may trust the shapes of an invocation only if it has its ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(u64);

impl Ticket {
    pub fn fresh() -> Ticket {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Ticket(ISSUED.fetch_add(1, Ordering::Relaxed))
    }
}
