//! What a rule's right side may ask about the place where its left side was found.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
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
    pub(super) derived: RefCell<Derivations>,
}

/// Makes a new param's value from the values of others.
pub(super) type Derive = Arc<dyn Fn(&[Tensor]) -> Result<Tensor> + Send + Sync>;

/// By the new params' full names.
pub(super) type Derivations = HashMap<String, Derivation>;

/// A param that a rule has brought in. Its sources have their full names.
#[derive(Clone)]
pub(super) struct Derivation {
    pub sources: Vec<Param>,
    ty: Type,
    pub derive: Derive,
    /// The type of `derive`, if it captures nothing and so is known by that.
    plain_function: Option<TypeId>,
}

impl Derivation {
    fn is_surely(&self, other: &Derivation) -> bool {
        let has_same_function = self.plain_function.is_some() && self.plain_function == other.plain_function;
        has_same_function && self.sources == other.sources && self.ty == other.ty
    }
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
        let Some(matched) = self.op(op) else {
            return g.fail(error!(Rule, "cannot apply `{op}`: the rule does not match it `for_any`"));
        };
        match g.push_all(matched.clone(), operands).first() {
            Some(&result) => result,
            None => g.fail(error!(Rule, "cannot apply `{op}` to these operands")),
        }
    }

    /// A new param whose value `derive` makes from those of `sources`. `None` unless they are all params. Their tensors
    /// come as they are stored, so an `f32` may be an `f16` or a `bf16`.
    ///
    /// The old weights lack it: rewrite with [`rewrite_with_report`](crate::Diagram::rewrite_with_report), and run
    /// with that report's [`weights`](super::Rewritten::weights).
    ///
    /// It is named as the first source with the `suffix`, and then `_2`, `_3` and so on if that name is taken. Two
    /// matches share one param if they give the same sources, type and function, and the function captures nothing.
    #[track_caller]
    pub fn derive_param<F: Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static>(
        &self,
        sources: &[Wire<'g>],
        suffix: &str,
        ty: Type,
        derive: F,
    ) -> Option<Wire<'g>> {
        let (usual, derivation) = self.derivation(sources, suffix, ty, derive)?;
        if derivation.sources.iter().any(|source| source.name == self.in_full(&usual)) {
            return Some(self.ports[0].builder().fail(error!(Rule, "cannot derive the param `{usual}` from itself")));
        }
        let numbered = (2usize..).map(|number| format!("{usual}_{number}"));
        let name = std::iter::once(usual.clone()).chain(numbered).find(|name| self.is_free_for(name, &derivation))?;
        Some(self.bring_in(&name, derivation))
    }

    /// As [`derive_param`](Self::derive_param), for a suffix that says all there is to say of the value, as a
    /// quantized format's does. A param that has the name already is the same one.
    pub(crate) fn derive_shared_param(
        &self,
        source: Wire<'g>,
        suffix: &str,
        ty: Type,
        derive: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Option<Wire<'g>> {
        let (name, derivation) = self.derivation(&[source], suffix, ty, derive)?;
        Some(self.bring_in(&name, derivation))
    }

    /// With its usual name within the scope.
    fn derivation<F: Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static>(
        &self,
        sources: &[Wire<'g>],
        suffix: &str,
        ty: Type,
        derive: F,
    ) -> Option<(String, Derivation)> {
        let params = sources.iter().map(|&source| self.param_box(source)).collect::<Option<Vec<_>>>()?;
        let name = format!("{}{suffix}", params.first()?.name);
        let sources = params.iter().map(|&param| Param { name: self.in_full(&param.name), ..param.clone() }).collect();
        let plain_function = (size_of::<F>() == 0).then(TypeId::of::<F>);
        Some((name, Derivation { sources, ty, derive: Arc::new(derive), plain_function }))
    }

    fn is_free_for(&self, name: &str, derivation: &Derivation) -> bool {
        let name = self.in_full(name);
        let own = self.derived.borrow();
        match own.get(&name).or_else(|| self.site.derived.get(&name)) {
            Some(earlier) => earlier.is_surely(derivation),
            None => !self.site.source.params().contains_key(&name),
        }
    }

    #[track_caller]
    fn bring_in(&self, name: &str, derivation: Derivation) -> Wire<'g> {
        let param = self.ports[0].builder().root().typed_param(name, derivation.ty.clone());
        self.derived.borrow_mut().insert(self.in_full(name), derivation);
        param
    }

    fn in_full(&self, name: &str) -> String {
        scoped_name(self.scope(), name)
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
