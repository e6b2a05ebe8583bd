//! A rule's two sides as diagrams, to be compared or drawn.

use std::cell::Cell;

use super::found::Derivations;
use super::site::{Matcher, Site};
use super::{Rewrite, Rewritten};
use crate::diagram::{Builder, Diagram, Wire};
use crate::error::Result;
use crate::types::{Scalar, Type};

/// What stands for an operand. A rule may take only params or literals.
#[derive(Clone)]
pub(crate) enum Given {
    Input(Type),
    Param(Type),
    Literal(Type, Scalar),
}

/// Two diagrams of the same inputs.
pub(crate) struct Sides {
    pub left: Diagram,
    pub right: Rewritten,
}

impl Rewrite {
    /// What the operand at this position is called in sides and counterexamples.
    pub(crate) fn operand_name(&self, index: usize) -> String {
        self.operand_names.get(index).cloned().unwrap_or_else(|| format!("x{}", index + 1))
    }

    /// `None` if the left side does not check or the rule declines; an error if only the right side does not fit.
    pub(crate) fn sides_at(&self, given: &[Given]) -> Result<Option<Sides>> {
        let g = Builder::new();
        let operands = self.operands(&g, given);
        let nodes: Vec<_> = operands.iter().map(|operand| operand.node()).collect();
        let Ok(left) = g.finish([("result", (self.left)(&operands))]) else { return Ok(None) };
        let graph = left.graph();
        let site = Site {
            graph,
            root: graph.targets()[0],
            uses: &graph.use_counts(),
            conditions: &left.conditions().into_iter().collect(),
            scope: "",
            scope_was_read: &Cell::new(false),
            source: graph,
            derived: &Derivations::new(),
        };
        let mut matcher = Matcher::new(self)?;
        let Some(replacement) = matcher.replacement_at(&site)? else { return matcher.objection.map_or(Ok(None), Err) };

        let g = Builder::new();
        let operands = self.operands(&g, given);
        let bound = replacement.operands.iter().map(|&wire| nodes.iter().position(|&node| node == Some(wire)));
        // The left side may match itself in another way, with an inner wire for an operand.
        let Some(order) = bound.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let result = g.splice(&replacement.diagram, &Vec::from_iter(order.into_iter().map(|index| operands[index])))?;
        let right = g.finish([("result", result[0])])?.pruned()?;
        let right = Rewritten::new(&left, right, Vec::new(), replacement.derived);
        Ok(Some(Sides { left, right }))
    }

    fn operands<'g>(&self, g: &'g Builder, given: &[Given]) -> Vec<Wire<'g>> {
        let operand = |(index, given): (usize, &Given)| match given {
            Given::Input(ty) => g.input(&self.operand_name(index), ty.clone()),
            Given::Param(ty) => g.root().typed_param(&self.operand_name(index), ty.clone()),
            Given::Literal(ty, value) => g.full(ty.dtype(), ty.shape(), *value),
        };
        given.iter().enumerate().map(operand).collect()
    }
}
