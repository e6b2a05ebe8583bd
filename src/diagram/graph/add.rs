//! The one way to add a box to a graph: through the checker, and within the limits.

use open_hypergraphs::lax::{Hyperedge, NodeId};

use super::{Graph, Label, Origin};
use crate::diagram::Definition;
use crate::diagram::check::Check;
use crate::error::{Result, bail, ensure, listed};
use crate::limits;
use crate::ops::Op;
use crate::types::Type;

/// Operands or results of a box in an error's message.
const MOST_SHOWN: usize = 12;

impl Graph {
    /// Adds a box of another graph, on operands of the types that it had there.
    pub fn add_copy(&mut self, label: Label, operands: &[NodeId], results: Vec<Type>) -> Result<Vec<NodeId>> {
        if !label.op.definitions().is_empty() {
            let (_, check) = self.infer(&label.op, operands, None)?;
            self.admit(check.params)?;
        }
        self.add_typed(label, operands, results)
    }

    /// Infers a box's results and adds it. `names`, if given, are for the results, one each.
    pub fn add(
        &mut self,
        mut op: Op,
        operands: &[NodeId],
        origin: Origin,
        names: Option<&[&str]>,
    ) -> Result<Vec<NodeId>> {
        let inferred = self.name_sizes(&mut op).and_then(|()| self.infer(&op, operands, names));
        let (results, check) = inferred.map_err(|cause| {
            let shown = operands.iter().take(MOST_SHOWN).map(|&wire| (self.name(wire), self.ty(wire).to_string()));
            let shown: Vec<_> = shown.collect();
            let left = names.map_or_else(String::new, |names| format!("{} = ", listed(names.iter().take(MOST_SHOWN))));
            let equation = format!("{left}{}({})", op.name(), listed(shown.iter().map(|(name, _)| name)));
            origin.blame(cause.in_op(op.name())).showing(equation, &shown)
        })?;
        let label = Label { op, origin: origin.clone(), conditions: check.conditions, meta: None };
        let wires = self.admit(check.params).and_then(|()| self.add_typed(label, operands, results));
        let wires = wires.map_err(|cause| cause.at(origin.location))?;
        for (wire, name) in wires.iter().zip(names.unwrap_or_default()) {
            self.names[wire.0] = Some((*name).into());
        }
        Ok(wires)
    }

    fn infer(&self, op: &Op, operands: &[NodeId], names: Option<&[&str]>) -> Result<(Vec<Type>, Check)> {
        let (arity, given) = (op.rule().arity(), operands.len());
        match (*arity.start(), *arity.end()) {
            _ if arity.contains(&given) => {}
            (least, usize::MAX) => bail!(Arity, "takes {least} or more operands, not {given}"),
            (1, 1) => bail!(Arity, "takes 1 operand, not {given}"),
            (least, most) if least == most => bail!(Arity, "takes {least} operands, not {given}"),
            (least, most) => bail!(Arity, "takes {least} or {most} operands, not {given}"),
        }
        let mut check = Check::new(op.name(), self.unconditional);
        let results = op.rule().infer(&mut check, &self.types(operands))?;
        results.iter().try_for_each(|ty| ty.validate(self.most_axes()))?;
        let named = names.map_or(results.len(), <[_]>::len);
        ensure!(named == results.len(), Arity, "has {} results, not {named}", results.len());
        Ok((results, check))
    }

    /// Adds a box whose types and nested params are settled.
    pub(in crate::diagram) fn add_typed(
        &mut self,
        label: Label,
        operands: &[NodeId],
        results: Vec<Type>,
    ) -> Result<Vec<NodeId>> {
        if let Op::Param(param) = &label.op {
            self.admit([(param.name.clone(), param.ty.clone())])?;
            if let Some(&shared) = self.param_wires.get(&param.name) {
                return Ok(vec![shared]);
            }
        }
        self.grow(1, 0)?;
        self.note_bindings(&label.op);
        for (_, definition) in label.op.definitions() {
            self.grow(definition.graph().inlined_boxes, definition.depth() + 1)?;
        }
        let position = self.boxes().len();
        let targets: Vec<NodeId> = results.into_iter().map(|ty| self.add_wire(ty, None, Some(position))).collect();
        if let Op::Param(param) = &label.op {
            self.param_wires.insert(param.name.clone(), targets[0]);
            self.names[targets[0].0] = Some(param.name.as_str().into());
        }
        self.open.new_edge(label, Hyperedge { sources: operands.to_vec(), targets: targets.clone() });
        Ok(targets)
    }

    /// Params are shared by name, so every use of a name has to agree on its type.
    pub(super) fn admit(&mut self, params: impl IntoIterator<Item = (String, Type)>) -> Result<()> {
        for (name, ty) in params {
            match self.params.get(&name) {
                Some(known) => ensure!(*known == ty, Graph, "the param `{name}` is both {known} and {ty}"),
                None => drop(self.params.insert(name, ty)),
            }
            ensure!(
                self.params.len() <= limits::PARAMS,
                Limit,
                "the diagram passes the limit of {} params",
                limits::PARAMS
            );
        }
        Ok(())
    }

    /// Counts more boxes, whose calls nest to `depth`.
    pub(super) fn grow(&mut self, boxes: usize, depth: usize) -> Result<()> {
        self.inlined_boxes += boxes;
        self.call_depth = self.call_depth.max(depth);
        ensure!(depth <= limits::CALL_DEPTH, Limit, "calls nest deeper than the limit of {}", limits::CALL_DEPTH);
        let fits = self.unconditional || self.inlined_boxes <= limits::BOXES;
        ensure!(fits, Limit, "the diagram passes the limit of {} boxes once its calls are inlined", limits::BOXES);
        Ok(())
    }
}

impl Definition {
    /// How deep the calls within it nest, its derivative's included.
    fn depth(&self) -> usize {
        self.graph().call_depth.max(self.derivative().map_or(0, |derivative| derivative.depth() + 1))
    }
}
