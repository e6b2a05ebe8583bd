//! Rules whose sides are definitions, as graph files state them.

use std::cell::Cell;

use super::Rewrite;
use crate::diagram::{Definition, Diagram, Graph, StatedRule, Wire};
use crate::error::{Result, ensure, error, listed};
use crate::ops::Op;
use crate::ops::source::Full;
use crate::types::{DType, Type};

impl Diagram {
    /// The rules that this diagram's graph file states, not yet [checked](Rewrite::check).
    pub fn rules(&self) -> Vec<Rewrite> {
        self.graph().file.rules.iter().map(StatedRule::to_rewrite).collect()
    }
}

impl StatedRule {
    /// The sides have to take the same types, and give one wire each of one type.
    pub fn validate(&self) -> Result<()> {
        let (name, left, right) = (&self.name, self.left.graph(), self.right.graph());
        for side in [&self.left, &self.right] {
            let (side, count) = (side.name(), side.result_count());
            ensure!(count == 1, Rule, "`{side}`, a side of the rule `{name}`, has {count} outputs, not one");
        }
        let signature =
            |side: &Graph| format!("({}) to {}", listed(side.types(side.sources())), side.ty(side.targets()[0]));
        let (left, right) = (signature(left), signature(right));
        ensure!(left == right, Rule, "the left side of the rule `{name}` maps {left}, but the right side {right}");
        Ok(())
    }

    fn to_rewrite(&self) -> Rewrite {
        let StatedRule { left, right, declared_types, .. } = self.clone();
        let inputs = left.diagram().inputs();
        let mut rule = Rewrite::of_slices(
            &self.name,
            inputs.len(),
            move |operands| apply(&left, operands, declared_types),
            move |_, operands| Some(apply(&right, operands, declared_types)),
        );
        rule.operand_names = inputs.iter().map(|port| port.name().to_owned()).collect();
        rule = rule.example(inputs.iter().map(|port| port.ty().clone()));
        match self.tolerance {
            Some(error) => rule.approximate(error),
            None if self.finite => rule.for_finite_values(),
            None => rule,
        }
    }
}

/// A side's ops on these operands, which unless it keeps to its `declared_types` may have any shape and float dtype.
fn apply<'g>(side: &Definition, operands: &[Wire<'g>], declared_types: bool) -> Wire<'g> {
    let (g, graph) = (operands[0].builder(), side.graph());
    let declared = graph.types(graph.sources());
    let given: Vec<Type> = operands.iter().map(|operand| operand.ty()).collect();
    // An operand of another rank binds no symbol.
    let binding = |(declared, given): (&Type, &Type)| {
        if declared.rank() == given.rank() { given.clone() } else { given.with_shape(()) }
    };
    let sizes = side.bind(&Vec::from_iter(declared.iter().zip(&given).map(binding)));
    let is_all_bound = Cell::new(true);
    let size_of = |symbol: &str| {
        is_all_bound.set(is_all_bound.get() && sizes.contains_key(symbol));
        sizes.get(symbol).copied()
    };
    let fits = |(declared, given): (&Type, &Type)| match declared_types {
        true => declared.substitute(&size_of) == *given,
        false => declared.dtype() == given.dtype() || declared.dtype().is_float() && given.dtype().is_float(),
    };
    let all_fit = declared.iter().zip(&given).all(fits);
    // A literal of an operand's dtype follows that operand, as a Rust number does.
    let followed =
        |dtype: DType| declared.iter().position(|ty| ty.dtype() == dtype).map_or(dtype, |at| given[at].dtype());
    let copies = graph.walk(operands.iter().copied(), |operation, operands| {
        Ok(match operation.label.op.substitute(&size_of) {
            Op::Full(Full { ty, value }) => vec![g.full(followed(ty.dtype()), ty.shape(), value)],
            Op::Const(constant) => vec![g.constant(constant.0.clone()).cast(followed(constant.0.dtype()))],
            op => g.push_many(op, &operands, operation.edge.targets.len()),
        })
    });
    if !all_fit || !is_all_bound.get() {
        g.fail(error!(Rule, "`{}` does not apply to ({})", side.name(), listed(&given)));
    }
    copies.map_or_else(|cause| g.fail(cause), |copies| copies.of(graph.targets())[0])
}
