//! Feeds a file's ports and ops to the checker.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use open_hypergraphs::lax::NodeId;
use serde_json::value::RawValue;

use super::order::{self, Producer, Producers};
use super::syntax::{self, Body, File, OpLine, Output, Source};
use super::{FailedLoad, FaultyBox, MAIN, Partial, restate};
use crate::diagram::{Definition, Diagram, Graph, Origin, PortLabel};
use crate::error::{Error, ErrorKind, Location, Result, bail, ensure, error, suggest};
use crate::limits;
use crate::ops::source::Param;
use crate::ops::{Fields, Op};
use crate::types::Allowance;

type Loaded<T> = Result<T, Box<FailedLoad>>;

pub(super) fn load(text: &str, path: &Path) -> Loaded<Diagram> {
    Allowance::default().pay_for(|| load_file(text, path))
}

fn load_file(text: &str, path: &Path) -> Loaded<Diagram> {
    let File { weights, meta, main, definitions, rules } = File::read(text).map_err(|error| error.in_file(path))?;
    let loader = Loader {
        path: path.display().to_string().into(),
        bodies: definitions,
        loaded: RefCell::default(),
        callers: RefCell::default(),
        failure: RefCell::default(),
    };
    let mut diagram = match main {
        Some(main) => loader.diagram(MAIN, &loader.body(MAIN, main, false)?)?,
        None => Diagram::new(Graph::new()),
    };
    for (index, text) in rules.into_iter().enumerate() {
        let place = Location::in_file(loader.path.clone(), format!("rule {}", index + 1));
        let rule = syntax::rule(text, |name| loader.definition(name));
        diagram.graph_mut().file.rules.push(rule.map_err(|error| loader.innermost(error.at(place), || None))?);
    }
    let unused: Vec<&String> =
        loader.bodies.keys().filter(|name| !loader.loaded.borrow().contains_key(*name)).collect();
    let unused =
        unused.into_iter().map(|name| loader.definition(name).map_err(|error| loader.innermost(error, || None)));
    let unused = unused.collect::<Loaded<_>>()?;
    let file = &mut diagram.graph_mut().file;
    file.weights = weights;
    file.meta = meta;
    file.unused_definitions = unused;
    Ok(diagram)
}

/// Checks each definition once, when it is first needed.
struct Loader<'a> {
    path: Arc<str>,
    bodies: IndexMap<String, &'a RawValue>,
    loaded: RefCell<HashMap<String, Definition>>,
    /// The definitions being checked, outermost first.
    callers: RefCell<Vec<String>>,
    /// A definition's own failure, which its callers pass on unchanged.
    failure: RefCell<Option<Box<FailedLoad>>>,
}

impl Loader<'_> {
    fn definition(&self, name: &str) -> Result<Definition> {
        if let Some(known) = self.loaded.borrow().get(name) {
            return Ok(known.clone());
        }
        let Some(body) = self.bodies.get(name) else {
            bail!(Graph, "there is no definition `{name}`{}", suggest(name, self.bodies.keys().map(String::as_str)))
        };
        self.enter(name)?;
        let definition =
            self.define(name, body).map_err(|failed| self.failure.borrow_mut().insert(failed).error.clone())?;
        self.callers.borrow_mut().pop();
        self.loaded.borrow_mut().insert(name.to_owned(), definition.clone());
        Ok(definition)
    }

    fn define(&self, name: &str, text: &RawValue) -> Loaded<Definition> {
        let body = self.body(name, text, true)?;
        let diagram = self.diagram(name, &body)?;
        let mut definition = if body.custom { diagram.custom_op(name) } else { Ok(diagram.define(name)) };
        if let Some(derivative) = &body.derivative {
            definition = definition.and_then(|plain| plain.with_named_derivative(self.definition(derivative)?));
        }
        definition.map_err(|error| self.innermost(error.at(Location::in_file(self.path.clone(), name)), || None))
    }

    fn body<'t>(&self, name: &str, text: &'t RawValue, is_definition: bool) -> Result<Body<'t>> {
        Body::read(text, is_definition).map_err(|error| error.at(Location::in_file(self.path.clone(), name)))
    }

    fn enter(&self, name: &str) -> Result<()> {
        let mut callers = self.callers.borrow_mut();
        if let Some(start) = callers.iter().position(|caller| caller == name) {
            bail!(Graph, "`{name}` is recursive: {} → {name}", callers[start..].join(" → "));
        }
        ensure!(
            callers.len() < limits::CALL_DEPTH,
            Limit,
            "calls nest deeper than the limit of {}",
            limits::CALL_DEPTH
        );
        callers.push(name.to_owned());
        Ok(())
    }

    fn innermost(&self, error: Error, partial: impl FnOnce() -> Option<Partial>) -> Box<FailedLoad> {
        self.failure.take().unwrap_or_else(|| Box::new(FailedLoad { error, partial: partial() }))
    }

    fn diagram(&self, name: &str, body: &Body) -> Loaded<Diagram> {
        let mut draft = Draft {
            loader: self,
            name,
            graph: Graph::new(),
            producers: Producers::default(),
            wires: HashMap::new(),
            faulty: None,
        };
        let outcome = draft.fill(body);
        let checked = Diagram::new(draft.graph);
        match outcome {
            Ok(()) => Ok(checked),
            Err(error) => {
                Err(self.innermost(error, || Some(Partial { name: name.into(), checked, faulty: draft.faulty })))
            }
        }
    }
}

/// One diagram as it is being checked.
struct Draft<'a> {
    loader: &'a Loader<'a>,
    name: &'a str,
    graph: Graph,
    producers: Producers,
    /// The wires that have checked.
    wires: HashMap<String, NodeId>,
    faulty: Option<FaultyBox>,
}

impl Draft<'_> {
    fn fill(&mut self, body: &Body) -> Result<()> {
        for (index, text) in body.inputs.iter().enumerate() {
            self.add_input(text).map_err(|error| error.at(self.place("input", index)))?;
        }
        for (index, text) in body.params.iter().enumerate() {
            self.add_param(text, index).map_err(|error| error.at(self.place("param", index)))?;
        }
        self.add_ops(&body.ops)?;
        let mut taken = HashSet::new();
        for (index, text) in body.outputs.iter().enumerate() {
            self.add_output(text, index, &mut taken).map_err(|error| error.at(self.place("output", index)))?;
        }
        Ok(())
    }

    fn place(&self, list: &str, index: usize) -> Location {
        Location::in_file(self.loader.path.clone(), format!("{}, {list} {}", self.name, index + 1))
    }

    fn add_input(&mut self, text: &RawValue) -> Result<()> {
        let Source { name, ty, meta, .. } = Source::input(text)?;
        self.producers.add(&name, Producer::Input)?;
        let wire = self.graph.add_input(PortLabel { name: name.as_str().into(), meta }, ty)?;
        self.wires.insert(name, wire);
        Ok(())
    }

    fn add_param(&mut self, text: &RawValue, index: usize) -> Result<()> {
        let Source { name, ty, default, initial, meta } = Source::param(text)?;
        self.producers.add(&name, Producer::Param)?;
        let op = Op::from(Param { name: name.clone(), ty, default, initial });
        self.add_box(op, &[], &[name], meta, self.place("param", index))
    }

    fn add_ops(&mut self, texts: &[&RawValue]) -> Result<()> {
        let read = |(index, text)| OpLine::read(text).map_err(|error| error.at(self.place("op", index)));
        let mut lines = texts.iter().copied().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        for (index, line) in lines.iter().enumerate() {
            let added = line.results.iter().try_for_each(|wire| self.producers.add(wire, Producer::Op(index)));
            added.map_err(|error| self.blame(error, line, index))?;
        }
        order::await_sizes(&mut lines, &mut self.graph);
        let (order, unplaced) = order::sort(&lines, &self.producers);
        for index in order {
            self.add_op(&lines[index], index).map_err(|error| self.blame(error, &lines[index], index))?;
        }
        unplaced.map_or(Ok(()), |(index, error)| Err(self.blame(error, &lines[index], index)))
    }

    fn add_op(&mut self, line: &OpLine, index: usize) -> Result<()> {
        let fields = Fields { values: &line.attributes()?, definitions: &|name| self.loader.definition(name) };
        let op = Op::read(&line.op, &fields)?;
        self.add_box(op, &line.operands, &line.results, line.meta.clone(), self.place("op", index))
    }

    /// The operands must have checked.
    fn add_box(
        &mut self,
        op: Op,
        operands: &[String],
        results: &[String],
        meta: Option<Arc<serde_json::Value>>,
        location: Location,
    ) -> Result<()> {
        let operands: Vec<NodeId> = operands.iter().map(|name| self.wires[name]).collect();
        let origin = Origin { op: op.name(), location };
        let names = Vec::from_iter(results.iter().map(String::as_str));
        let wires = match self.graph.add(op.clone(), &operands, origin.clone(), Some(&names)) {
            Err(misfit) if misfit.kind() == ErrorKind::Shape => {
                restate::operands(&mut self.graph, &op, &operands, &origin)
                    .and_then(|restated| self.graph.add(op, &restated, origin, Some(&names)).ok())
                    .ok_or(misfit)?
            }
            added => added?,
        };
        self.wires.extend(results.iter().cloned().zip(wires));
        if let Some(label) = self.graph.last_label() {
            label.meta = meta;
        }
        Ok(())
    }

    fn blame(&mut self, error: Error, line: &OpLine, index: usize) -> Error {
        let operands: Vec<_> = line.operands.iter().map(|name| (name.clone(), self.wires.get(name).copied())).collect();
        let typed =
            operands.iter().filter_map(|(name, wire)| Some((name.clone(), self.graph.ty((*wire)?).to_string())));
        let error = error.at(self.place("op", index)).showing(line.equation(), &typed.take(12).collect::<Vec<_>>());
        self.faulty = Some(FaultyBox { op: line.op.clone(), operands, results: line.results.clone() });
        error
    }

    fn add_output(&mut self, text: &RawValue, index: usize, taken: &mut HashSet<String>) -> Result<()> {
        let Output { name, wire, ty, meta } = Output::read(text)?;
        ensure!(taken.insert(name.clone()), Graph, "two outputs are named `{name}`");
        let wire = wire.as_ref().unwrap_or(&name);
        let wire = self.producers.of(wire).map(|_| self.wires[wire])?;
        let origin = Origin { op: "assume", location: self.place("output", index) };
        let wire = ty.as_ref().and_then(|stated| restate::wire(&mut self.graph, wire, stated, &origin)).unwrap_or(wire);
        let found = self.graph.ty(wire);
        if let Some(stated) = ty.filter(|stated| stated != found) {
            let mismatch = format!("the output `{name}` is stated to be {stated}, but is {found}");
            return Err(if stated.dtype() == found.dtype() {
                error!(Shape, "{mismatch}")
            } else {
                error!(DType, "{mismatch}")
            });
        }
        self.graph.add_output(PortLabel { name: name.into(), meta }, wire);
        Ok(())
    }
}
