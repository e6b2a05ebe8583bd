//! Inner wires by name: listing them, making outputs of them, and cutting them into inputs.

use indexmap::IndexMap;
use open_hypergraphs::lax::NodeId;

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper, Tap};
use crate::diagram::{Builder, Diagram, Port, PortLabel, Wire};
use crate::error::{Error, Result, ensure, error, suggest};
use crate::ops::Op;

/// Inlines the calls that may hold one of these names, or with `None` all, and leaves the rest as they are.
struct Opening<'a>(Option<&'a [&'a str]>);

impl Functor for Opening<'_> {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let Op::Invoke(call) = source.op else { return Ok(OpImage::verbatim()) };
        let is_within = |name: &&str| name.strip_prefix(&call.scope).is_some_and(|rest| rest.starts_with('.'));
        let may_hold_one = call.scope.is_empty() || self.0.is_none_or(|names| names.iter().any(is_within));
        Ok(if may_hold_one && !call.definition.is_custom_op() { OpImage::inline() } else { OpImage::verbatim() })
    }
}

impl Diagram {
    /// Every wire that has a name, in running order. One within a call has the call's scope before its name, as params
    /// do. Those within an `if`, a `scan` or a custom op are out of reach, since they have no one value.
    pub fn wires(&self) -> Result<Vec<Port>> {
        let mut found = IndexMap::new();
        self.tapped(None, &mut |name, wire| {
            found.entry(name.to_owned()).or_insert_with(|| wire.ty());
            wire
        })?;
        Ok(found.iter().map(|(name, ty)| Port::new(name, ty)).collect())
    }

    /// The same program with these [wires](Self::wires) as further outputs, unless they are outputs already.
    ///
    /// ```
    /// use marline::Builder;
    /// let g = Builder::new();
    /// let hidden = g.input("x", "f32[n]").relu().named("hidden");
    /// let diagram = g.finish([("y", hidden.sum(..))])?.expose(&["hidden"])?;
    /// assert_eq!(diagram.outputs()[1].to_string(), "hidden: f32[n]");
    /// # Ok::<(), marline::Error>(())
    /// ```
    pub fn expose(&self, names: &[impl AsRef<str>]) -> Result<Diagram> {
        let is_output = |name: &str| self.graph().outputs().any(|(port, _)| *port.name == *name);
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).filter(|name| !is_output(name)).collect();
        if names.is_empty() {
            return Ok(self.clone());
        }
        let mut found = Sightings::of(&names);
        let mut exposed = self.tapped(Some(&names), &mut |name, wire| {
            found.note(name, wire.node());
            wire
        })?;
        for (name, wire) in found.one_each(self)? {
            exposed.graph_mut().add_output(PortLabel::named(name), wire);
        }
        Ok(exposed)
    }

    /// The program with these [wires](Self::wires) as further inputs: what read one now reads the value that is given.
    /// Boxes, params and inputs that the outputs no longer need are dropped.
    pub fn cut(&self, names: &[impl AsRef<str>]) -> Result<Diagram> {
        let is_input = |name: &str| self.graph().inputs().any(|(port, _)| *port.name == *name);
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).filter(|name| !is_input(name)).collect();
        if names.is_empty() {
            return Ok(self.clone());
        }
        let mut found = Sightings::of(&names);
        let mut inputs: IndexMap<String, Option<NodeId>> = IndexMap::new();
        let mut cut = self.tapped(Some(&names), &mut |name, wire| {
            if !found.note(name, wire.node()) {
                return wire;
            }
            let input = inputs.entry(name.to_owned()).or_insert_with(|| wire.builder().input(name, wire.ty()).node());
            Wire::new(wire.builder(), *input)
        })?;
        let own = self.graph().sources().len();
        let added = found.one_each(self)?.into_iter().filter_map(|(name, _)| inputs.get_index_of(name));
        cut.graph_mut().select_inputs(&Vec::from_iter((0..own).chain(added.map(|index| own + index))));
        cut.without_unneeded(own)
    }

    fn tapped(&self, names: Option<&[&str]>, tap: Tap) -> Result<Diagram> {
        let opening = Opening(names);
        let mut mapper = Mapper::new(&opening);
        mapper.tap = Some(tap);
        mapper.diagram(&Builder::new(), self, &Frame::default())
    }

    fn no_such_wire(&self, name: &str) -> Error {
        let wires = self.wires().unwrap_or_default();
        error!(Graph, "there is no wire `{name}`{}", suggest(name, wires.iter().map(Port::name)))
    }
}

/// The different wires that have been seen under each of some names.
struct Sightings<'a>(IndexMap<&'a str, Vec<NodeId>>);

impl<'a> Sightings<'a> {
    fn of(names: &[&'a str]) -> Self {
        Sightings(names.iter().map(|&name| (name, Vec::new())).collect())
    }

    /// Gives whether the name is one of those sought.
    fn note(&mut self, name: &str, wire: Option<NodeId>) -> bool {
        let Some(wires) = self.0.get_mut(name) else { return false };
        wires.extend(wire.filter(|wire| wires.last() != Some(wire)));
        true
    }

    fn one_each(self, diagram: &Diagram) -> Result<Vec<(&'a str, NodeId)>> {
        let only = |(name, wires): (&'a str, Vec<NodeId>)| {
            let Some(&wire) = wires.first() else { return Err(diagram.no_such_wire(name)) };
            ensure!(
                wires.len() == 1,
                Graph,
                "{} wires are named `{name}`; give them, or their calls, names apart",
                wires.len()
            );
            Ok((name, wire))
        };
        self.0.into_iter().map(only).collect()
    }
}
