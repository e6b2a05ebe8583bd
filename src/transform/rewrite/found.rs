//! What a rule's right side may ask about the place where its left side was found.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;
use serde_json::Value;

use super::site::Site;
use crate::diagram::{Wire, scoped_name};
use crate::error::{Result, error};
use crate::ops::Op;
use crate::ops::source::Param;
use crate::tensor::Tensor;
use crate::types::{Scalar, Type};

/// The place where the left side of a [`Rewrite`](super::Rewrite) was found, as its right side sees it.
pub struct Match<'a, 'g> {
    pub(super) site: &'a Site<'a>,
    pub(super) operands: &'a [NodeId],
    /// What stands for the operands in the right side.
    pub(super) ports: &'a [Wire<'g>],
    /// The ops that matched whatever their attributes, in the order in which the left side applies them.
    pub(super) ops: &'a [Op],
    pub(super) is_shared: bool,
    pub(super) derived: RefCell<Vec<Derivation>>,
}

/// Makes a new param's value from the values of others.
pub(super) type Derive = Arc<dyn Fn(&[Tensor]) -> Result<Tensor> + Send + Sync>;

/// A param that a rule has brought in. Names are full ones.
#[derive(Clone)]
pub(super) struct Derivation {
    pub name: String,
    pub sources: Vec<Param>,
    pub derive: Derive,
}

impl<'g> Match<'_, 'g> {
    /// The value of all of an operand's elements, if it is a literal.
    pub fn literal(&self, operand: Wire<'g>) -> Option<Scalar> {
        self.site.graph.literal(self.matched(operand)?)
    }

    /// The operand's full name in the weights, if it is a param.
    pub fn param(&self, operand: Wire<'g>) -> Option<String> {
        self.param_box(operand).map(|param| scoped_name(self.scope(), &param.name))
    }

    /// The scopes of the calls around the match, joined as in a param's full name: `layers.3`. A definition within
    /// which this or a param's name is asked is rewritten for each of its calls, so the answers may differ.
    pub fn scope(&self) -> &str {
        self.site.scope_was_read.set(true);
        self.site.scope
    }

    /// Whether anything else reads a wire within the match. That wire stays, so replacing the match may add work.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// An attribute of the op of this name that the rule matches [`for_any`](super::Rewrite::for_any); of the last,
    /// if there are several.
    pub fn attribute(&self, op: &str, key: &str) -> Option<Value> {
        self.op(op)?.attribute(key)
    }

    /// Applies that same op, with its attributes, to other wires, and gives its first result.
    #[track_caller]
    pub fn apply(&self, op: &str, operands: &[Wire<'g>]) -> Wire<'g> {
        let g = self.ports[0].builder();
        let result = self.op(op).and_then(|op| g.push_all(op.clone(), operands).first().copied());
        result.unwrap_or_else(|| g.fail(error!(Rule, "cannot apply `{op}`: the rule does not match it `for_any`")))
    }

    /// A new param, named as the first of `sources` with a `suffix`, whose value `derive` makes from theirs. `None`
    /// unless they are all params. Their tensors come as they are stored, so an `f32` may be an `f16` or a `bf16`.
    /// [`Rewritten::weights`](super::Rewritten::weights) has the result.
    #[track_caller]
    pub fn derive_param(
        &self,
        sources: &[Wire<'g>],
        suffix: &str,
        ty: Type,
        derive: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Option<Wire<'g>> {
        let params = sources.iter().map(|&source| self.param_box(source)).collect::<Option<Vec<_>>>()?;
        let name = format!("{}{suffix}", params.first()?.name);
        if params.iter().any(|param| param.name == name) {
            return Some(self.ports[0].builder().fail(error!(Rule, "cannot derive the param `{name}` from itself")));
        }
        let in_full = |name: &str| scoped_name(self.scope(), name);
        let sources = params.iter().map(|param| Param { name: in_full(&param.name), ..(*param).clone() }).collect();
        self.derived.borrow_mut().push(Derivation { name: in_full(&name), sources, derive: Arc::new(derive) });
        Some(self.ports[0].builder().root().typed_param(&name, ty))
    }

    /// A param that the weights hold already, named as this one with a `suffix`.
    #[cfg(feature = "pretrained")]
    pub(crate) fn related_param(&self, param: Wire<'g>, suffix: &str, ty: Type) -> Option<Wire<'g>> {
        Some(param.builder().root().typed_param(&format!("{}{suffix}", self.param_box(param)?.name), ty))
    }

    /// The ops that matched whatever their attributes, in the order in which the left side applies them.
    pub(crate) fn ops(&self) -> &[Op] {
        self.ops
    }

    pub(crate) fn result_type(&self) -> &Type {
        self.site.graph.ty(self.site.root)
    }

    fn op(&self, name: &str) -> Option<&Op> {
        self.ops.iter().rfind(|op| op.name() == name)
    }

    fn matched(&self, operand: Wire<'g>) -> Option<NodeId> {
        let position = self.ports.iter().position(|port| port.node() == operand.node())?;
        Some(self.operands[position])
    }

    fn param_box(&self, operand: Wire<'g>) -> Option<&Param> {
        let (label, _) = self.site.graph.producer(self.matched(operand)?)?;
        if let Op::Param(param) = &label.op { Some(param) } else { None }
    }
}

impl fmt::Debug for Match<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Match").field("operands", &self.ports).finish_non_exhaustive()
    }
}
