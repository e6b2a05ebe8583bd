//! A schedule as the listing that a program prints.

use std::fmt;

use open_hypergraphs::lax::NodeId;

use super::backend::Backend;
use super::schedule::Schedule;
use super::steps::Action;
use crate::error::listed;
use crate::ops::Op;

impl<B: Backend> Schedule<B> {
    fn write(&self, f: &mut fmt::Formatter<'_>, indent: &str) -> fmt::Result {
        let name =
            |&wire: &NodeId| self.steps.names[wire.0].as_deref().map_or_else(|| format!("%{}", wire.0), str::to_owned);
        let typed = |wire: &NodeId| format!("{}: {}", name(wire), self.steps.types[wire.0]);
        writeln!(f, "({}) {{", listed(self.steps.inputs.iter().map(typed)))?;
        for step in self.tasks.iter().map(|task| &self.steps.list[task.position]) {
            let settings = if let Action::Op(op) = &step.action { op.settings() } else { Vec::new() };
            let settings = settings.into_iter().filter(|setting| !setting.starts_with("op="));
            let operands = listed(step.operands.iter().map(name).chain(settings));
            writeln!(f, "{indent}  {} = {}({operands})", listed(step.results.iter().map(typed)), step.action.name())?;
            for nested in step.action.schedules() {
                write!(f, "{indent}    ")?;
                nested.write(f, &format!("{indent}    "))?;
            }
        }
        writeln!(f, "{indent}  return {}\n{indent}}}", listed(self.steps.outputs.iter().map(name)))
    }
}

impl<B: Backend> fmt::Display for Schedule<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("main")?;
        self.write(f, "")
    }
}

impl<B: Backend> Action<B> {
    pub(super) fn name(&self) -> String {
        match self {
            Action::Op(Op::Lowered(lowered)) => lowered.primitive.name(),
            Action::Op(op) => op.name().to_owned(),
            Action::Stored(_) | Action::Value(_) => "constant".to_owned(),
            Action::Fused(fused) => fused.kernel.name(),
            Action::Branch(_) => "if".to_owned(),
            Action::Loop(_) => "scan".to_owned(),
            Action::While(_) => "while".to_owned(),
            Action::Bind => "bind".to_owned(),
        }
    }

    fn schedules(&self) -> &[Schedule<B>] {
        match self {
            Action::Branch(branches) => &branches[..],
            Action::Loop(body) | Action::While(body) => std::slice::from_ref(body),
            _ => &[],
        }
    }
}
