//! Tensors as JSON: nested lists, `{"dtype", "shape", "data"}`, or an object of either by name.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::literal::{self, Elements};
use super::text::{Object, excerpt, in_tensor, parse_json};
use super::{AtomicFile, memory};
use crate::error::{Error, Result, bail, ensure, error, listed, suggest};
use crate::limits;
use crate::tensor::{Complex, Tensor};
use crate::types::{DType, Scalar, Type};
use crate::weights::{Stored, Tensors};

const KEYS: [&str; 3] = ["dtype", "shape", "data"];

/// The type for a plain list, given its name and whether it is alone in its file.
pub(super) type Wanted<'a> = &'a dyn Fn(&str, bool) -> Option<Type>;

impl Tensor {
    /// Reads nested lists such as `[[1, 2], [3, 4]]`, whose numbers take the dtype of `wanted`, or what
    /// [`to_json`](Tensor::to_json) writes. A number that the dtype cannot hold is an error; floats round.
    pub fn from_json(text: &str, wanted: &Type) -> Result<Tensor> {
        read(parse_json(text)?, Some(wanted))
    }

    /// `{"dtype": "f32", "shape": [2], "data": [1.0, "nan"]}`, with the data flat and row-major.
    pub fn to_json(&self) -> String {
        let mut text = format!(r#"{{"dtype": "{}", "shape": [{}], "data": ["#, self.dtype(), listed(self.shape()));
        for (position, value) in self.scalars().enumerate() {
            text.push_str(if position == 0 { "" } else { ", " });
            text.push_str(&literal::to_json(value, self.dtype()));
        }
        text + "]}"
    }
}

/// The tensors of a document. One that stands alone is called `unnamed`.
pub(super) fn named(text: &str, unnamed: &str, wanted: Wanted) -> Result<Tensors> {
    let whole: &RawValue = parse_json(text)?;
    let entries = match whole.get().starts_with('{') {
        true => Some(parse_json::<Object<&RawValue>>(text)?.0).filter(|entries| !is_one_tensor(entries)),
        false => None,
    };
    let entries = entries.unwrap_or_else(|| [(unnamed.to_owned(), whole)].into());
    let is_alone = entries.len() == 1;
    let read_entry = |(name, value): (String, &RawValue)| match read(value, wanted(&name, is_alone).as_ref()) {
        Ok(tensor) => Ok((name, Stored::Ready(tensor))),
        Err(cause) => Err(in_tensor(&name, &cause)),
    };
    entries.into_iter().map(read_entry).collect()
}

fn is_one_tensor(entries: &IndexMap<String, &RawValue>) -> bool {
    entries.get("dtype").is_some_and(|dtype| dtype.get().starts_with('"'))
}

fn read(value: &RawValue, wanted: Option<&Type>) -> Result<Tensor> {
    if !value.get().starts_with('{') {
        return read_lists(value, wanted);
    }
    let Object::<&RawValue>(entries) = parse_json(value.get())?;
    if let Some(key) = entries.keys().find(|key| !KEYS.contains(&key.as_str())) {
        bail!(Format, "a tensor has the keys `dtype`, `shape` and `data`, not `{key}`{}", suggest(key, KEYS));
    }
    let [dtype, shape, data] = KEYS.map(|key| entries.get(key).ok_or_else(|| error!(Format, "a tensor lacks `{key}`")));
    let dtype: DType = parse_json::<String>(dtype?.get())?.parse()?;
    read_data(data?, dtype, parse_json(shape?.get())?)
}

/// The elements of a tensor of a stated dtype and shape, flat or nested.
fn read_data(data: &RawValue, dtype: DType, shape: Vec<usize>) -> Result<Tensor> {
    let mut tensor = read_reals(data, dtype)?;
    if dtype == DType::C64 {
        let are_pairs = tensor.shape().last() == Some(&2) && tensor.shape() != shape;
        let are_flat_reals = tensor.shape().len() == 1 && !shape.is_empty();
        tensor = complex(&tensor, are_pairs && !are_flat_reals)?;
    }
    let is_flat = tensor.shape().len() <= 1 || tensor.is_empty();
    ensure!(
        is_flat || tensor.shape() == shape,
        Shape,
        "the data has the shape [{}], not [{}]",
        listed(tensor.shape()),
        listed(&shape)
    );
    tensor.reshaped(shape)
}

fn read_lists(value: &RawValue, wanted: Option<&Type>) -> Result<Tensor> {
    let Some(wanted) = wanted else { return read_reals(value, DType::F32) };
    let tensor = read_reals(value, wanted.dtype())?;
    let mut shape = tensor.shape().to_vec();
    let tensor = match wanted.dtype() {
        DType::C64 => complex(&tensor, shape.len() > wanted.rank() && shape.last() == Some(&2))?,
        _ => tensor,
    };
    if !tensor.is_empty() {
        return Ok(tensor);
    }
    // An empty list hides the axes inside it.
    let hidden = wanted.shape().iter().skip(shape.len());
    shape.extend(hidden.map(|dim| dim.constant().unwrap_or(0) as usize));
    tensor.reshaped(shape)
}

/// Complex numbers from f32s: the last axis holds `[re, im]`, or there are real parts alone.
fn complex(reals: &Tensor, are_pairs: bool) -> Result<Tensor> {
    let shape = reals.shape();
    match are_pairs {
        true => Tensor::from_bytes(DType::C64, &shape[..shape.len() - 1], reals.as_bytes()),
        false => Tensor::new(shape, memory::collect(reals.as_slice()?.iter().map(|&re| Complex { re, im: 0.0 }))?),
    }
}

/// Nested lists as they stand; the parts of complex numbers come as f32.
fn read_reals(value: &RawValue, dtype: DType) -> Result<Tensor> {
    let elements = Elements::new(if dtype == DType::C64 { DType::F32 } else { dtype });
    let mut lists = Lists { elements, lengths: Vec::new(), rank: None, position: Vec::new(), fault: None };
    if let Err(cause) = (&mut lists).deserialize(value) {
        let fault = lists.fault.unwrap_or_else(|| match cause.is_data() {
            true => error!(Format, "expected a number or a list"),
            false => error!(Value, "a number is out of range"),
        });
        let place = if lists.position.is_empty() { String::new() } else { format!(" at [{}]", listed(lists.position)) };
        return Err(Error::new(fault.kind(), fault.headline() + &place));
    }
    lists.elements.finish(lists.lengths.into_iter().flatten().collect())
}

/// Gathers nested lists without building a tree of them.
struct Lists {
    elements: Elements,
    /// The length of the lists at each depth, once one has ended.
    lengths: Vec<Option<usize>>,
    /// The depth of the numbers, once one is seen.
    rank: Option<usize>,
    position: Vec<usize>,
    fault: Option<Error>,
}

impl Lists {
    fn number(&mut self, value: Scalar) -> Result<()> {
        ensure!(self.lengths.len() == self.position.len(), Shape, "expected a list, not {value},");
        self.rank = Some(self.position.len());
        self.elements.push(value)
    }

    fn enter(&mut self) -> Result<()> {
        let depth = self.position.len();
        ensure!(self.rank != Some(depth), Shape, "expected a number, not a list,");
        ensure!(depth <= limits::RANK, Limit, "lists nest deeper than the limit of {} axes", limits::RANK);
        if self.lengths.len() == depth {
            self.lengths.push(None);
        }
        self.position.push(0);
        Ok(())
    }

    fn leave(&mut self) -> Result<()> {
        let length = self.position.pop().unwrap_or(0);
        let first = *self.lengths[self.position.len()].get_or_insert(length);
        ensure!(length == first, Shape, "expected a list of {first} like those before it, not of {length},");
        Ok(())
    }

    /// Keeps our error, which serde would flatten to text.
    fn step<E: de::Error>(&mut self, step: impl FnOnce(&mut Lists) -> Result<()>) -> Result<(), E> {
        step(self).map_err(|fault| E::custom(self.fault.insert(fault)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Lists {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Lists {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or a list")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.step(|lists| lists.number(value.into()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.step(|lists| lists.number(value.into()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.step(|lists| lists.number(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.step(|lists| lists.number(value.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let not_a_number = || error!(Format, "`{}` is not a number", excerpt(text));
        self.step(|lists| lists.number(literal::parse(text).ok_or_else(not_a_number)?))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let depth = self.position.len();
        self.step(Lists::enter)?;
        while items.next_element_seed(&mut *self)?.is_some() {
            self.position[depth] += 1;
        }
        self.step(Lists::leave)
    }
}

pub(super) fn write(file: &mut AtomicFile, tensors: &Tensors) -> Result<()> {
    file.put(b"{")?;
    for (index, (name, stored)) in tensors.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        file.put(format!("{comma}\n  {}: ", serde_json::Value::from(name.as_str())).as_bytes())?;
        file.put(stored.get()?.to_json().as_bytes())?;
    }
    file.put(b"\n}\n")
}
