//! What an op's rule sees of its node.
//!
//! As in the builder, reading an input or an attribute gives no error: a mistake is recorded, and a stand-in returned.

use std::cell::Cell;

use super::facts::Fact;
use super::proto::{self, Kind};
use super::sequence::Sequence;
use super::sheet::Sheet;
use super::tensors;
use super::walk::{Frame, Names, Slot};
use crate::diagram::{Builder, Wire};
use crate::error::{Error, Result, bail, ensure, error, listed};
use crate::types::{DType, Dim, Scalar};
use crate::weights::Stored;

pub(super) struct Node<'a, 'g> {
    pub g: &'g Builder,
    pub sheet: &'a Sheet<'g>,
    pub frame: &'a Frame<'a>,
    /// Everything in scope, for subgraphs to read.
    pub names: &'a Names<'a, 'g>,
    pub outputs: &'a [String],
    inputs: Vec<Slot<'g>>,
    attributes: Vec<Given<'a>>,
}

/// An attribute of the node.
struct Given<'a> {
    name: &'a str,
    value: &'a proto::Attribute,
    /// Whether the rule has asked for it.
    is_read: Cell<bool>,
}

impl<'a, 'g> Node<'a, 'g> {
    pub fn new(
        frame: &'a Frame<'a>,
        sheet: &'a Sheet<'g>,
        names: &'a Names<'a, 'g>,
        node: &'a proto::Node,
        inputs: Vec<Slot<'g>>,
    ) -> Self {
        let attributes =
            frame.attributes(node).map(|(name, value)| Given { name, value, is_read: Cell::new(false) }).collect();
        Node { g: sheet.g, sheet, frame, names, outputs: &node.outputs, inputs, attributes }
    }

    /// An attribute that no rule read might have changed the result.
    pub fn check_all_understood(&self, results: usize) -> Result<()> {
        if let Some(Given { name, .. }) = self.attributes.iter().find(|given| !given.is_read.get()) {
            bail!(Unsupported, "the attribute `{name}` is not supported");
        }
        let extra = (results..self.outputs.len()).find(|&index| self.wants(index));
        extra.map_or(Ok(()), |index| bail!(Unsupported, "output {index} is not supported"))
    }

    pub fn opset(&self) -> i64 {
        self.frame.opset
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn optional(&self, index: usize) -> Option<Wire<'g>> {
        if let Some(Slot::Wire(wire)) = self.inputs.get(index) { Some(*wire) } else { None }
    }

    pub fn input(&self, index: usize) -> Wire<'g> {
        match self.inputs.get(index) {
            Some(Slot::Wire(wire)) => *wire,
            Some(Slot::Sequence(_)) => {
                self.g.fail(error!(Unsupported, "takes a tensor as input {index}, not a sequence"))
            }
            _ => self.g.fail(error!(Arity, "lacks input {index}")),
        }
    }

    pub fn sequence(&self, index: usize) -> Result<Sequence<'g>> {
        let Some(&Slot::Sequence(number)) = self.inputs.get(index) else {
            bail!(DType, "needs a sequence as input {index}")
        };
        Ok(self.sheet.sequences.borrow()[number].clone())
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Whether an input is there, as a tensor or as a sequence.
    pub fn has(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Slot::Wire(_) | Slot::Sequence(_)))
    }

    /// Refuses inputs that would change the result in a way that the rule does not know.
    pub fn refuse_inputs(&self, indices: impl IntoIterator<Item = usize>) -> Result<()> {
        let given = indices.into_iter().take_while(|&index| index < self.inputs.len()).find(|&index| self.has(index));
        given.map_or(Ok(()), |index| bail!(Unsupported, "input {index} is not supported"))
    }

    /// Refuses an attribute that has any value but this.
    pub fn require_int(&self, name: &str, supported: i64) -> Result<()> {
        ensure!(self.int(name, supported) == supported, Unsupported, "needs `{name}` to be {supported}");
        Ok(())
    }

    /// A table that the rule has made from the node's attributes or stored inputs.
    pub fn table(&self, role: &str, tensor: Stored) -> Result<Wire<'g>> {
        let name = format!("{}.{role}", self.outputs.first().map_or("", String::as_str));
        let identity = format!("{role} {}", self.frame.import.next_number());
        self.sheet.params.wire(self.g, &name, identity, tensor)
    }

    /// The inputs of an op that takes one or more.
    pub fn inputs(&self) -> Vec<Wire<'g>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    /// The elements of an input, as sizes. Those that come from data are fresh symbols.
    pub fn sizes(&self, index: usize) -> Result<Vec<Dim>> {
        let fact = self.sheet.fact(self.input(index));
        let sizes = if self.is_computed(index) { self.sheet.bind_sizes(self.input(index)) } else { fact.sizes() };
        sizes.ok_or_else(|| self.unknown(index, &fact))
    }

    /// Whether only a run can tell an input's value. Inputs that the model is imported for can be built in instead.
    pub fn is_computed(&self, index: usize) -> bool {
        self.optional(index).is_some_and(|wire| match self.sheet.fact(wire) {
            Fact::Needs(inputs) => !inputs.iter().all(|name| self.frame.import.is_given(name)),
            fact => matches!(fact, Fact::Opaque),
        })
    }

    /// The elements of an input that has to be known now, and the same for all sizes.
    pub fn numbers(&self, index: usize) -> Result<Vec<Scalar>> {
        match self.sheet.fact(self.input(index)) {
            Fact::Fixed(tensor) => Ok(tensor.scalars().collect()),
            other => Err(self.unknown(index, &other)),
        }
    }

    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        let integer = |number: Scalar| number.to_integer().and_then(|whole| i64::try_from(whole).ok());
        let integers: Option<_> = self.numbers(index)?.into_iter().map(integer).collect();
        integers.ok_or_else(|| error!(DType, "needs integers as input {index}"))
    }

    pub fn optional_integers(&self, index: usize) -> Result<Option<Vec<i64>>> {
        self.optional(index).map(|_| self.integers(index)).transpose()
    }

    /// A list that older opsets give as the attribute `name`, and newer ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Result<Option<Vec<i64>>> {
        Ok(self.optional_integers(index)?.or_else(|| self.ints(name)))
    }

    /// As [`list`](Self::list), for sizes.
    pub fn size_list(&self, name: &str, index: usize) -> Result<Vec<Dim>> {
        self.ints(name).map_or_else(|| self.sizes(index), |sizes| Ok(sizes.into_iter().map(Dim::from).collect()))
    }

    fn unknown(&self, index: usize, fact: &Fact) -> Error {
        match fact {
            Fact::Needs(inputs) => {
                self.frame.import.wanted.borrow_mut().extend(inputs.iter().map(|name| name.to_string()));
                let inputs = listed(inputs.iter().map(|name| format!("`{name}`")));
                error!(Unsupported, "takes a shape or an axis from the value of {inputs}, which only a run can give")
            }
            Fact::Fixed(_) => error!(DType, "needs whole numbers as input {index}"),
            Fact::Sized(_) => error!(Unsupported, "needs input {index} to be the same for all sizes of the inputs"),
            Fact::Opaque => error!(Unsupported, "takes a shape or an axis (input {index}) from computed data"),
        }
    }

    pub fn attribute(&self, name: &str, kind: Kind) -> Option<&'a proto::Attribute> {
        let Given { value: attribute, is_read, .. } = self.attributes.iter().find(|given| given.name == name)?;
        is_read.set(true);
        if attribute.kind != kind as i32 {
            self.g.fail(error!(Attribute, "needs `{name}` to be of the type {kind:?}"));
        }
        Some(attribute)
    }

    /// Accepts attributes that cannot change the result here.
    pub fn ignore(&self, names: &[&str]) {
        self.attributes.iter().filter(|given| names.contains(&given.name)).for_each(|given| given.is_read.set(true));
    }

    pub fn optional_int(&self, name: &str) -> Option<i64> {
        self.attribute(name, Kind::Int).map(|attribute| attribute.int)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.optional_int(name).unwrap_or(default)
    }

    pub fn required_int(&self, name: &str) -> Result<i64> {
        self.optional_int(name).ok_or_else(|| lacks(name))
    }

    /// An attribute that is off unless it is set.
    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn optional_float(&self, name: &str) -> Option<f64> {
        self.attribute(name, Kind::Float).map(|attribute| attribute.float.into())
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.optional_float(name).unwrap_or(default.into())
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name, Kind::Ints).map(|attribute| attribute.ints.clone())
    }

    /// A list of reals, which may also be given as a tensor, under its name or with `_as_tensor` after that.
    pub fn reals(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let is_list = |given: &Given| given.name == name && given.value.tensor.is_none();
        if self.attributes.iter().any(is_list) {
            return Ok(self.attribute(name, Kind::Floats).map(|list| list.floats.iter().map(|&x| x.into()).collect()));
        }
        let found = self.attribute(name, Kind::Tensor).or(self.attribute(&format!("{name}_as_tensor"), Kind::Tensor));
        let Some(tensor) = found.and_then(|attribute| attribute.tensor.as_ref()) else { return Ok(None) };
        Ok(Some(self.frame.import.open(tensor)?.get()?.scalars().map(Scalar::to_f64).collect()))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.attribute(name, Kind::String).map(|attribute| String::from_utf8_lossy(&attribute.text).into_owned())
    }

    /// The one of `words` that an attribute names; the first if it is absent.
    pub fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let Some(given) = self.text(name) else { return Ok(words[0]) };
        let known = words.iter().find(|word| **word == given).copied();
        known.ok_or_else(|| error!(Unsupported, "needs `{name}` to be one of {}, not `{given}`", listed(words)))
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.optional_int(name).filter(|&code| code != 0).map(tensors::dtype).transpose()
    }

    pub fn subgraph(&self, name: &str) -> Result<&'a proto::Graph> {
        self.attribute(name, Kind::Graph).and_then(|attribute| attribute.graph.as_deref()).ok_or_else(|| lacks(name))
    }
}

pub(super) fn lacks(attribute: &str) -> Error {
    error!(Attribute, "lacks the attribute `{attribute}`")
}

/// The element of an input that is one number.
pub(super) fn only<T: Copy>(elements: Vec<T>) -> Result<T> {
    ensure!(elements.len() == 1, Shape, "needs one number where it is given {}", elements.len());
    Ok(elements[0])
}
