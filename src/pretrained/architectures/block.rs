//! The parts that encoders of texts and of images are made of. Families save them under different names.

use super::stack::Stack;
use super::{dense, floats, output_of};
use crate::nn::{layer_norm, merge_heads, split_heads};
use crate::{Attention, Builder, Definition, Result, Scope, Wire};

/// A layer, defined once and called under many scopes, with the wires that every call gets beside the state.
pub(super) struct Block<'g> {
    definition: Definition,
    shared: Vec<Wire<'g>>,
}

impl<'g> Block<'g> {
    /// `layer` takes a state, `f32[batch, length, width]`, and the shared wires, and gives the next state.
    pub(super) fn define<const N: usize>(
        name: &str,
        width: usize,
        shared: [(&str, Wire<'g>); N],
        layer: impl for<'l> FnOnce(Scope<'l>, Wire<'l>, [Wire<'l>; N]) -> Wire<'l>,
    ) -> Result<Block<'g>> {
        let g = Builder::new();
        let x = g.input("x", floats(("batch", "length", width)));
        let y = layer(g.root(), x, shared.map(|(name, wire)| g.input(name, wire.ty())));
        Ok(Block { definition: g.finish([("y", y)])?.define(name), shared: shared.map(|(_, wire)| wire).into() })
    }

    pub(super) fn call(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let [y] = p.call_n(&self.definition, &[&[x], &self.shared[..]].concat());
        output_of(p, y)
    }

    /// Calls it under each of the first `count` numbers in the scope.
    pub(super) fn repeat(&self, p: Scope<'g>, count: usize, x: Wire<'g>) -> Wire<'g> {
        (0..count).fold(x, |x, index| self.call(p.at(index), x))
    }
}

pub(super) fn norm<'g>(stack: Stack, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
    output_of(p, layer_norm(p, x, stack.eps))
}

/// Queries, keys and values, each `f32[batch, heads, length, head_width]`, from the projections of these names.
pub(super) fn project_heads<'g>(
    stack: Stack,
    p: Scope<'g>,
    names: [&str; 3],
    x: Wire<'g>,
    has_bias: bool,
) -> [Wire<'g>; 3] {
    names.map(|name| split_heads(dense(p.at(name), x, stack.width, has_bias), stack.heads))
}

/// What the heads find, side by side. The mask is `bool`, or is added to the scores.
pub(super) fn attend<'g>([q, k, v]: [Wire<'g>; 3], mask: Option<Wire<'g>>) -> Wire<'g> {
    merge_heads(q.attention(k, v, mask, Attention::default()))
}

/// Widens each state, applies the activation, and narrows it again.
pub(super) fn feed_forward<'g>(stack: Stack, p: Scope<'g>, [up, down]: [&str; 2], x: Wire<'g>) -> Wire<'g> {
    dense(p.at(down), (stack.activation)(dense(p.at(up), x, stack.hidden, true)), stack.width, true)
}
