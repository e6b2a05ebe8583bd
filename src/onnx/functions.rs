//! A model's own functions, which the importer inlines.

use std::collections::HashMap;

use super::proto::{Function, Model, Node};
use crate::error::{Result, ensure};
use crate::limits;

/// By domain, name and overload.
pub(super) struct Functions<'m>(HashMap<[&'m str; 3], &'m Function>);

/// What some nodes come to once their calls are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    depth: usize,
}

impl<'m> Functions<'m> {
    pub fn of(model: &'m Model) -> Self {
        Functions(model.functions.iter().map(|each| ([&*each.domain, &each.name, &each.overload], each)).collect())
    }

    pub fn called_by(&self, node: &Node) -> Option<&'m Function> {
        let functions: &HashMap<[&str; 3], &'m Function> = &self.0;
        functions.get(&[&*node.domain, &node.op, &node.overload]).copied()
    }

    /// Refuses recursion, and calls that multiply past the limit, before anything is inlined.
    pub fn check_extent(&self, nodes: &[Node]) -> Result<()> {
        self.extent(nodes, 0, &mut HashMap::new()).map(drop)
    }

    fn extent(&self, nodes: &[Node], above: usize, known: &mut HashMap<*const Node, Extent>) -> Result<Extent> {
        let (deepest, most) = (limits::CALL_DEPTH, limits::BOXES);
        let counted = known.get(&nodes.as_ptr()).copied();
        let depth = above + counted.map_or(0, |extent| extent.depth);
        ensure!(depth <= deepest, Limit, "functions recurse, or nest deeper than the limit of {deepest}");
        if let Some(extent) = counted {
            return Ok(extent);
        }
        let mut total = Extent::default();
        for node in nodes {
            total.nodes += 1;
            let callee = self.called_by(node).map(|function| &function.nodes);
            for body in node.subgraphs().map(|graph| &graph.nodes).chain(callee) {
                let inner = self.extent(body, above + 1, known)?;
                total = Extent { nodes: total.nodes + inner.nodes, depth: total.depth.max(inner.depth + 1) };
            }
            let fits = total.nodes <= most;
            ensure!(fits, Limit, "the model passes the limit of {most} nodes once functions are inlined");
        }
        known.insert(nodes.as_ptr(), total);
        Ok(total)
    }
}
