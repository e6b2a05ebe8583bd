//! A diagram as a typed listing that reads like its source.

use std::collections::HashSet;
use std::fmt;

use super::{Definition, Diagram, Operation, Port};
use crate::error::listed;
use crate::ops::Op;

/// An attribute longer than this, such as a literal's data, is cut short.
const LONGEST_ATTRIBUTE: usize = 60;

/// The diagram, then each definition that it runs.
impl fmt::Display for Diagram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_body(f, "main", self)?;
        self.definitions().iter().try_for_each(|definition| {
            writeln!(f)?;
            write_body(f, definition.name(), definition.diagram())
        })
    }
}

impl fmt::Debug for Diagram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Diagram {
    /// This diagram's own boxes, without its definitions'.
    pub(crate) fn body_listing(&self, name: &str) -> String {
        fmt::from_fn(|f| write_body(f, name, self)).to_string()
    }

    /// Every definition that this diagram runs, directly or not, each once and before those that it brings in.
    pub fn definitions(&self) -> Vec<Definition> {
        let (mut found, mut seen, mut visited) = (Vec::<Definition>::new(), HashSet::new(), 0);
        let mut next = Some(self.clone());
        while let Some(diagram) = next {
            let called = diagram.boxes().flat_map(|operation| operation.definitions());
            found.extend(called.filter(|definition| seen.insert(definition.identity())).cloned());
            next = found.get(visited).map(|definition| definition.diagram().clone());
            visited += 1;
        }
        found
    }
}

fn write_body(f: &mut fmt::Formatter<'_>, name: &str, diagram: &Diagram) -> fmt::Result {
    writeln!(f, "{name}({}) {{", listed(diagram.inputs()))?;
    diagram.boxes().try_for_each(|operation| writeln!(f, "  {operation}"))?;
    diagram.conditions().iter().try_for_each(|condition| writeln!(f, "  require {condition}"))?;
    let graph = diagram.graph();
    let output = |(port, wire): (&super::PortLabel, _)| match graph.name(wire) {
        own if own == *port.name || port.name.is_empty() => own,
        other => format!("{} = {other}", port.name),
    };
    writeln!(f, "  return {}\n}}", listed(graph.outputs().map(output)))
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.ty())
    }
}

/// `y: f32[n] = sum(x, axes=[1])`
impl fmt::Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Op::Param(_) = self.label.op {
            return write!(f, "param {}", listed(self.results()));
        }
        let operands = self.operands().into_iter().map(|port| port.name().to_owned());
        write!(f, "{} = {}({})", listed(self.results()), self.name(), listed(operands.chain(self.label.op.settings())))
    }
}

impl Op {
    /// `key=value` for each attribute that is not at its default.
    pub fn settings(&self) -> Vec<String> {
        let setting = |(key, value, _): (&str, serde_json::Value, bool)| {
            let text = value.to_string().replace('"', "").replace(", ", ",").replace(',', ", ");
            match text.char_indices().nth(LONGEST_ATTRIBUTE) {
                Some((end, _)) => format!("{key}={}…", &text[..end]),
                None => format!("{key}={text}"),
            }
        };
        self.attributes().into_iter().filter(|(.., is_default)| !is_default).map(setting).collect()
    }
}
