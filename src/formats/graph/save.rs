//! Writes a diagram as a graph file, one op to a line.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use open_hypergraphs::lax::NodeId;
use serde_json::{Map, Value};

use super::{FORMAT, VERSION};
use crate::diagram::{Definition, Diagram, Graph, Label, PortLabel, StatedRule};
use crate::error::{Result, ensure, listed};
use crate::ops::source::{Param, write_elements};
use crate::ops::{Attribute, Op};

pub(super) fn file(diagram: &Diagram) -> Result<String> {
    let mut definitions = Definitions::default();
    let extras = &diagram.graph().file;
    let main = definitions.body(diagram.graph(), 1, Vec::new())?;
    let rules = extras.rules.iter().map(|rule| definitions.rule(rule)).collect::<Result<Vec<_>>>()?;
    for definition in &extras.unused_definitions {
        definitions.name(definition)?;
    }
    let mut entries = vec![format!("\"format\": \"{FORMAT}\""), format!("\"version\": {VERSION}")];
    entries.extend(extras.weights.as_deref().map(|weights| format!("\"weights\": {}", Value::from(weights))));
    entries.extend(extras.meta.as_ref().map(|meta| format!("\"meta\": {}", one_line(meta))));
    entries.push(format!("\"main\": {main}"));
    entries.extend((!rules.is_empty()).then(|| format!("\"rules\": {}", block("[]", rules, 1))));
    if !definitions.written.is_empty() {
        let named = definitions.written.into_iter().map(|((_, body), name)| format!("{}: {body}", Value::from(name)));
        entries.push(format!("\"definitions\": {}", block("{}", named, 1)));
    }
    Ok(block("{}", entries, 0) + "\n")
}

/// Items on lines of their own, between `brackets` that are indented `depth` times.
fn block(brackets: &str, items: impl IntoIterator<Item = String>, depth: usize) -> String {
    let (open, close) = brackets.split_at(1);
    let indent = "  ".repeat(depth);
    let lines: Vec<String> = items.into_iter().map(|item| format!("\n{indent}  {item}")).collect();
    if lines.is_empty() { brackets.to_owned() } else { format!("{open}{}\n{indent}{close}", lines.join(",")) }
}

/// JSON with a space after each comma and colon.
fn one_line(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", listed(items.iter().map(one_line))),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), one_line(value));
            format!("{{{}}}", listed(entries.iter().map(entry)))
        }
        plain => plain.to_string(),
    }
}

fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>, meta: &Option<Arc<Value>>) -> String {
    let entries = entries.into_iter().chain(meta.as_deref().map(|meta| ("meta", meta.clone())));
    one_line(&Value::Object(entries.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>()))
}

/// Hands out names that no one has yet.
#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    /// The last suffix tried for each stem, so that many clashes stay linear.
    suffixes: HashMap<String, usize>,
}

impl Names {
    fn claim(&mut self, name: &str) -> Option<String> {
        (!name.is_empty() && self.taken.insert(name.to_owned())).then(|| name.to_owned())
    }

    fn numbered(&mut self, stem: &str) -> String {
        loop {
            let suffix = self.suffixes.entry(stem.to_owned()).or_default();
            *suffix += 1;
            let candidate = format!("{stem}_{suffix}");
            if let Some(name) = self.claim(&candidate) {
                return name;
            }
        }
    }

    /// Each wish that is free, and then a numbered name for the rest. An empty wish takes its fallback as the stem.
    fn grant(&mut self, wishes: &[(&str, &str)]) -> Vec<String> {
        let claimed: Vec<_> = wishes.iter().map(|(wish, _)| self.claim(wish)).collect();
        let stems = wishes.iter().map(|&(wish, fallback)| if wish.is_empty() { fallback } else { wish });
        claimed.into_iter().zip(stems).map(|(name, stem)| name.unwrap_or_else(|| self.numbered(stem))).collect()
    }
}

/// A name for each wire. Inputs and params keep theirs, since callers and weights go by them.
fn wire_names(graph: &Graph) -> Result<Vec<String>> {
    let mut names = Names::default();
    let mut wires = vec![String::new(); graph.wire_count()];
    let input_names: HashSet<&str> = graph.inputs().map(|(port, _)| &*port.name).collect();
    let mut wishes: Vec<(NodeId, (&str, &str))> =
        graph.inputs().map(|(port, wire)| (wire, (&*port.name, "input"))).collect();
    for (label, edge) in graph.boxes() {
        if let Op::Param(param) = &label.op {
            let name = &param.name;
            ensure!(!name.is_empty(), Graph, "cannot save a param that has no name");
            ensure!(
                !input_names.contains(name.as_str()),
                Graph,
                "cannot save an input and a param both named `{name}`"
            );
            wires[edge.targets[0].0] = names.claim(name).unwrap_or_default();
        } else {
            let wish = |&wire: &NodeId| (wire, (graph.given_name(wire).map_or("", |name| &**name), label.op.name()));
            wishes.extend(edge.targets.iter().map(wish));
        }
    }
    let (nodes, wishes): (Vec<_>, Vec<_>) = wishes.into_iter().unzip();
    nodes.into_iter().zip(names.grant(&wishes)).for_each(|(wire, name)| wires[wire.0] = name);
    Ok(wires)
}

/// The definitions written so far. Those with one name and one text are one; others of one name are numbered.
#[derive(Default)]
struct Definitions {
    names: Names,
    by_identity: HashMap<usize, String>,
    /// From a definition's own name and its text, to its name in the file.
    written: IndexMap<(String, String), String>,
}

impl Definitions {
    fn name(&mut self, definition: &Definition) -> Result<String> {
        if let Some(known) = self.by_identity.get(&definition.identity()) {
            return Ok(known.clone());
        }
        let mut attachments = Vec::from_iter(definition.is_custom_op().then(|| "\"custom\": true".to_owned()));
        if let Some(derivative) = definition.derivative() {
            attachments.push(format!("\"derivative\": {}", Value::from(self.name(derivative)?)));
        }
        let key = (definition.name().to_owned(), self.body(definition.graph(), 2, attachments)?);
        let name =
            self.written.entry(key).or_insert_with(|| self.names.grant(&[(definition.name(), "definition")]).remove(0));
        self.by_identity.insert(definition.identity(), name.clone());
        Ok(name.clone())
    }

    fn rule(&mut self, rule: &StatedRule) -> Result<String> {
        let mut entries = vec![("name", Value::from(rule.name.as_str()))];
        entries.push(("left", self.name(&rule.left)?.into()));
        entries.push(("right", self.name(&rule.right)?.into()));
        entries.extend(rule.finite.then_some(("finite", true.into())));
        entries.extend(rule.tolerance.map(|error| ("tolerance", error.into())));
        entries.extend(rule.declared_types.then_some(("declared_types", true.into())));
        Ok(object(entries, &None))
    }

    /// `first` are entries that go before the lists.
    fn body(&mut self, graph: &Graph, depth: usize, first: Vec<String>) -> Result<String> {
        let wires = wire_names(graph)?;
        let ty = |wire: NodeId| ("type", graph.ty(wire).to_string().into());
        let source = |wire: NodeId, param: Option<&Param>, meta| {
            let default = param.and_then(|param| Some(("default", write_elements(param.default.as_ref()?))));
            let initial = param.and_then(|param| Some(("initial", param.initial?.write())));
            object([("name", wires[wire.0].as_str().into()), ty(wire)].into_iter().chain(default).chain(initial), meta)
        };
        let inputs = graph.inputs().map(|(port, wire)| source(wire, None, &port.meta));
        let mut params = Vec::new();
        let mut ops = Vec::new();
        for (label, edge) in graph.boxes() {
            let named = |nodes: &[NodeId]| nodes.iter().map(|wire| wires[wire.0].as_str()).collect();
            match &label.op {
                Op::Param(param) => params.push(source(edge.targets[0], Some(param), &label.meta)),
                _ => ops.push(self.op(label, named(&edge.sources), named(&edge.targets))?),
            }
        }
        let wishes: Vec<_> = graph.outputs().map(|(port, _)| (&*port.name, "output")).collect();
        let output = |((port, wire), name): ((&PortLabel, NodeId), String)| {
            let renamed = (name != wires[wire.0]).then(|| ("wire", wires[wire.0].as_str().into()));
            object([("name", name.into())].into_iter().chain(renamed).chain([ty(wire)]), &port.meta)
        };
        let outputs = graph.outputs().zip(Names::default().grant(&wishes)).map(output);
        let lists = [("inputs", inputs.collect()), ("params", params), ("ops", ops), ("outputs", outputs.collect())];
        let lists = lists.into_iter().filter(|(key, items)| *key != "params" || !items.is_empty());
        let lists = lists.map(|(key, items)| format!("\"{key}\": {}", block("[]", items, depth + 1)));
        Ok(block("{}", first.into_iter().chain(lists), depth))
    }

    fn op(&mut self, label: &Label, operands: Vec<&str>, results: Vec<&str>) -> Result<String> {
        let name = label.op.name();
        ensure!(!matches!(label.op, Op::Lowered(_)), Unsupported, "graph files cannot hold the primitive `{name}`");
        let mut entries = IndexMap::from([("op", Value::from(name))]);
        let attributes = label.op.attributes().into_iter().filter(|(.., is_default)| !is_default);
        entries.extend(attributes.map(|(key, value, _)| (key, value)));
        for (key, definition) in label.op.definitions() {
            entries.insert(key, self.name(definition)?.into());
        }
        entries.extend((!operands.is_empty()).then(|| ("in", operands.into())));
        entries.insert("out", results.into());
        Ok(object(entries, &label.meta))
    }
}
