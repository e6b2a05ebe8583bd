//! Ops that a compiler takes whole, and the constants among their operands.

use std::fmt;

use open_hypergraphs::lax::NodeId;

use super::{Formula, Signature, Ticket};
use crate::error::{Result, ensure};
use crate::interpreter::constants::{ConstantKey, Constants};

/// One op, or a few siblings, that are to be one kernel.
///
/// The kernel's operands are, for each op in turn, those that have not been [taken](Self::take_constant) and then its
/// epilogue's other inputs. Its results are those of each op in turn.
pub struct OpGroup<'a, V> {
    pub(super) ops: Vec<WholeOp>,
    pub(super) constants: &'a dyn Constants<V>,
    pub(crate) ticket: Ticket,
}

/// One op of an [`OpGroup`].
#[derive(Clone, Debug)]
pub struct WholeOp {
    pub(super) signature: Signature,
    pub(super) epilogue: Option<Formula>,
    /// `None` for one that has been taken.
    pub(super) operands: Vec<Option<NodeId>>,
    pub(super) epilogue_operands: Vec<NodeId>,
    pub(super) results: Vec<NodeId>,
    /// The last step that it stands for.
    pub(super) position: usize,
}

impl WholeOp {
    /// The op and its types.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// What is to be done to the op's result, which is the formula's first input and has its result's shape. Its dtype
    /// too, unless the formula has a [`Narrow`](super::Function::Narrow) or the op gives no `f32`.
    pub fn epilogue(&self) -> Option<&Formula> {
        self.epilogue.as_ref()
    }
}

impl<V> OpGroup<'_, V> {
    /// The ops: more than one only for a compiler that claims [siblings](super::Claim::Siblings).
    pub fn ops(&self) -> &[WholeOp] {
        &self.ops
    }

    /// The value of an operand of one of the ops, if it is a param, a literal or a view of one. The kernel is then not
    /// given that operand, so it can keep a packed form instead. An `f32` that is stored as a half comes as that half.
    pub fn take_constant(&mut self, op: usize, operand: usize) -> Result<Option<V>> {
        let count = self.ops.len();
        ensure!(op < count, Backend, "cannot take a constant of op {op}: the group has {count}, counted from 0");
        let count = self.ops[op].operands.len();
        ensure!(operand < count, Backend, "cannot take operand {operand}: the op has {count}, counted from 0");
        let value = self.read_constant(op, operand)?;
        if value.is_some() {
            self.omit(op, operand);
        }
        Ok(value)
    }

    /// The same for any two operands in a program that are one view of one constant.
    pub(crate) fn constant_key(&self, op: usize, operand: usize) -> Option<ConstantKey> {
        self.constants.key(self.wire(op, operand)?)
    }

    pub(crate) fn read_constant(&self, op: usize, operand: usize) -> Result<Option<V>> {
        self.wire(op, operand).map_or(Ok(None), |wire| self.constants.read(wire))
    }

    /// Leaves an operand out of the kernel's.
    pub(crate) fn omit(&mut self, op: usize, operand: usize) {
        self.ops[op].operands[operand] = None;
        self.ticket = Ticket::fresh();
    }

    /// Whether no operand has been taken.
    pub(crate) fn is_untouched(&self) -> bool {
        self.ops.iter().all(|op| op.operands.iter().all(Option::is_some))
    }

    fn wire(&self, op: usize, operand: usize) -> Option<NodeId> {
        *self.ops.get(op)?.operands.get(operand)?
    }
}

impl<V> fmt::Debug for OpGroup<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpGroup").field(&self.ops).finish()
    }
}
