//! Applying rules: one pass that copies a graph box by box, and tries the rules at each new wire.
//!
//! A right side is copied in by the same routine, so its boxes meet the rules too, and later boxes see only what is
//! left when none applies. Each wire's readers are counted all along, for rules that must not repeat shared work.

use std::collections::HashSet;

use open_hypergraphs::lax::NodeId;

use super::found::Derivations;
use super::site::{Matcher, Replacement, Site};
use super::{Firing, Rewrite, Rewritten};
use crate::diagram::{Definition, Diagram, Graph, Images, Label, Operation, scoped_name};
use crate::error::{Error, Result, error};
use crate::limits;
use crate::transform::definitions::DefinitionImages;
use crate::types::Condition;

impl Diagram {
    /// Replaces the left side of a rule by its right wherever one matches, in definitions too, until none does. Where
    /// several match, the first in the list wins. The rules are taken on trust: [`check`](Rewrite::check) them first.
    ///
    /// Time is linear in the diagram. Rules that take more than 256 steps at one box are an error.
    pub fn rewrite(&self, rules: &[Rewrite]) -> Result<Diagram> {
        self.rewrite_with_report(rules).map(|rewritten| rewritten.diagram)
    }

    /// As [`rewrite`](Self::rewrite), and also tells which rule fired where, and how to make the params that rules
    /// have brought in.
    pub fn rewrite_with_report(&self, rules: &[Rewrite]) -> Result<Rewritten> {
        let mut engine = Engine {
            source: self.graph(),
            matchers: rules.iter().map(Matcher::new).collect::<Result<_>>()?,
            definitions: DefinitionImages::default(),
            firings: Vec::new(),
            derived: Derivations::new(),
        };
        let diagram = engine.diagram(self, None, "")?.unwrap_or_else(|| self.clone());
        Ok(Rewritten::new(self, diagram, engine.firings, engine.derived))
    }
}

struct Engine<'r> {
    source: &'r Graph,
    matchers: Vec<Matcher<'r>>,
    definitions: DefinitionImages,
    firings: Vec<Firing>,
    derived: Derivations,
}

/// The copy of one diagram or definition.
struct Draft<'a> {
    graph: Graph,
    /// For each wire, its readers among the boxes that are live or still to be copied, and the outputs.
    uses: Vec<usize>,
    conditions: HashSet<Condition>,
    definition: Option<&'a str>,
    scope: &'a str,
    is_changed: bool,
    /// The rules whose right sides are being copied, outermost first.
    active: Vec<usize>,
    /// Firings since the last box of the source.
    steps: usize,
}

impl Engine<'_> {
    /// `None` if nothing changes.
    fn diagram(&mut self, diagram: &Diagram, definition: Option<&str>, scope: &str) -> Result<Option<Diagram>> {
        let source = diagram.graph();
        let has_structure = |wire| self.matchers.iter().any(|each| each.has_structure_at(source, NodeId(wire)));
        if !source.has_definitions() && !(0..source.wire_count()).any(has_structure) {
            return Ok(None);
        }
        // Boxes that nothing read before stay, as the user may want their wires.
        let mut uses = source.use_counts();
        let unread =
            source.boxes().map(|(_, edge)| &edge.targets).filter(|all| all.iter().all(|wire| uses[wire.0] == 0));
        let kept: Vec<NodeId> = unread.flatten().copied().collect();
        kept.iter().for_each(|wire| uses[wire.0] = 1);

        let graph = source.with_inputs_only()?;
        let inputs = graph.sources().to_vec();
        let mut draft = Draft {
            graph,
            uses: source.sources().iter().map(|wire| uses[wire.0]).collect(),
            conditions: diagram.conditions().into_iter().collect(),
            definition,
            scope,
            is_changed: false,
            active: Vec::new(),
            steps: 0,
        };
        let images = self.copy(&mut draft, source, inputs, &uses, None)?;
        if !draft.is_changed {
            return Ok(None);
        }
        let mut graph = draft.graph;
        graph.set_outputs(source.outputs().map(|(port, _)| port.clone()).zip(images.of(source.targets())));
        let live = graph.wires_behind(graph.targets().iter().copied().chain(images.of(&kept)));
        Ok(Some(Diagram::new(graph.keeping(&live)?)))
    }

    /// Copies a source, or a right side that `replaces` a box.
    fn copy(
        &mut self,
        draft: &mut Draft,
        source: &Graph,
        inputs: Vec<NodeId>,
        uses: &[usize],
        replaces: Option<Operation>,
    ) -> Result<Images<NodeId>> {
        source.walk(inputs, |operation, operands| {
            let written = replaces.unwrap_or(operation);
            let op = operation.label.op.with_definitions(|inner, scope| self.definition(draft, inner, scope))?;
            let conditions = operation.label.conditions.clone();
            let label =
                Label { op, conditions, origin: written.label.origin.clone(), meta: written.label.meta.clone() };
            let mut results = draft.graph.add_copy(label, &operands, operation.result_types())?;
            draft.uses.resize(draft.graph.wire_count(), 0);
            for (wire, result) in operation.edge.targets.iter().zip(&results) {
                draft.uses[result.0] += uses[wire.0];
            }
            for (&wire, result) in operation.edge.targets.iter().zip(&mut results).filter(|(wire, _)| uses[wire.0] > 0)
            {
                if replaces.is_none() {
                    draft.steps = 0;
                }
                *result = self.improve(draft, *result, written)?;
                draft.graph.suggest_name(*result, source.given_name(wire).filter(|_| replaces.is_none()));
            }
            Ok(results)
        })
    }

    /// A custom op's body is what identifies it, and so stays as it is.
    fn definition(&mut self, caller: &mut Draft, definition: &Definition, scope: &str) -> Result<Definition> {
        if definition.is_custom_op() {
            return Ok(definition.clone());
        }
        let image = match self.definitions.get(definition) {
            Some(image) => image,
            None => {
                let begun = self.definitions.begin();
                let name = definition.name();
                let body = self.diagram(definition.diagram(), Some(name), &scoped_name(caller.scope, scope))?;
                self.definitions.end(
                    begun,
                    definition,
                    body.map_or_else(|| definition.clone(), |body| body.define(name)),
                )
            }
        };
        caller.is_changed |= image.identity() != definition.identity();
        Ok(image)
    }

    /// The wire that stands for `root` once no rule applies. `written` is the box of the source that it came from.
    fn improve(&mut self, draft: &mut Draft, root: NodeId, written: Operation) -> Result<NodeId> {
        let Some((index, replacement)) = self.first_replacement(draft, root)? else { return Ok(root) };
        let rule = self.matchers[index].rule;
        let location = written.location();
        draft.steps += 1;
        if draft.steps > limits::REWRITE_STEPS {
            return Err(does_not_end(rule).at(location.clone()));
        }
        draft.is_changed = true;
        self.derived.extend(replacement.derived);
        self.firings.push(Firing {
            rule: rule.name().to_owned(),
            definition: draft.definition.map(str::to_owned),
            wire: written.graph.name(written.edge.targets[0]),
            location: location.clone(),
        });

        let right = replacement.diagram.apart(&[], &mut draft.graph.fresh)?;
        let right = right.graph();
        let uses = right.use_counts();
        for (input, operand) in right.sources().iter().zip(&replacement.operands) {
            draft.uses[operand.0] += uses[input.0];
        }
        let readers = std::mem::take(&mut draft.uses[root.0]);
        draft.release(root);
        draft.active.push(index);
        let result = self.copy(draft, right, replacement.operands, &uses, Some(written))?.of(right.targets())[0];
        draft.active.pop();
        // The right side's own output has been counted as one.
        draft.uses[result.0] += readers - 1;
        Ok(result)
    }

    fn first_replacement(&mut self, draft: &Draft, root: NodeId) -> Result<Option<(usize, Replacement)>> {
        let Draft { graph, uses, conditions, scope, .. } = draft;
        let site = Site {
            graph,
            root,
            uses,
            conditions,
            scope,
            scope_was_read: self.definitions.scope_was_read(),
            source: self.source,
            derived: &self.derived,
        };
        for (index, matcher) in self.matchers.iter_mut().enumerate() {
            let is_own_result = draft.active.contains(&index);
            if is_own_result && !matcher.rule.fidelity.is_equation() {
                continue;
            }
            if let Some(replacement) = matcher.replacement_at(&site)?
                && !(is_own_result && replacement.changes_nothing(&site)?)
            {
                return Ok(Some((index, replacement)));
            }
        }
        Ok(None)
    }
}

impl Draft<'_> {
    /// Stops counting the reads of the box behind a wire that has lost its readers, and of those that only it read.
    fn release(&mut self, wire: NodeId) {
        let mut unread = vec![wire];
        while let Some(wire) = unread.pop() {
            let Some((_, edge)) = self.graph.producer(wire) else { continue };
            if edge.targets.iter().any(|result| self.uses[result.0] > 0) {
                continue;
            }
            for &operand in &edge.sources {
                self.uses[operand.0] -= 1;
                unread.extend((self.uses[operand.0] == 0).then_some(operand));
            }
        }
    }
}

fn does_not_end(rule: &Rewrite) -> Error {
    let (name, most) = (rule.name(), limits::REWRITE_STEPS);
    error!(Limit, "rewriting does not end: after {most} steps at one box, the rule `{name}` still matches")
        .note("a rule that matches its own right side, or two that undo each other, go on for ever")
}
