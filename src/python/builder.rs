//! Adding any op by its name. A wire is its number, and a mistake is raised at once.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use open_hypergraphs::lax::NodeId;
use pyo3::prelude::*;

use super::calls::held;
use super::diagram::{Definition, Diagram};
use super::from_json;
use super::tensor::Tensor;
use crate::diagram::Origin;
use crate::error::{ensure, error};
use crate::ops::source::{Const, Param};
use crate::ops::{Attribute, Fields, Op};
use crate::{DType, Dim, Location, Result, Scalar, Wire};

/// A file of Python, and a line in it.
type Place = (String, u32);
/// A wire's number, dtype and dims.
type Typed = (usize, &'static str, Vec<String>);

#[pyclass(frozen, module = "marline._native")]
pub struct Builder(Mutex<crate::Builder>);

impl Builder {
    fn with<T>(&self, py: Python<'_>, work: impl FnOnce(&crate::Builder) -> Result<T>) -> PyResult<T> {
        held(py, || work(&self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

fn wire(g: &crate::Builder, number: usize) -> Result<Wire<'_>> {
    g.status()?;
    ensure!(number < g.with_graph(|graph| graph.wire_count()), Graph, "this builder has no wire {number}");
    Ok(Wire::new(g, Some(NodeId(number))))
}

/// The wires that were just made, or the mistake, after which the builder can go on.
fn checked(g: &crate::Builder, wires: &[Wire]) -> Result<Vec<Typed>> {
    g.set_origin(None);
    g.recover()?;
    let typed = |wire: &Wire| {
        Some((wire.node()?.0, wire.dtype().name(), wire.shape().iter().map(Dim::to_string).collect::<Vec<_>>()))
    };
    Ok(wires.iter().filter_map(typed).collect())
}

/// The operands of an op that is about to be added, which will have this place as its origin.
fn begin<'g>(g: &'g crate::Builder, op: &'static str, operands: &[usize], place: Place) -> Result<Vec<Wire<'g>>> {
    g.status()?;
    let operands = operands.iter().map(|&number| wire(g, number)).collect::<Result<Vec<_>>>()?;
    let (file, line) = place;
    g.set_origin(Some(Origin { op, location: Location::in_file(file, format!("line {line}")) }));
    Ok(operands)
}

fn push(g: &crate::Builder, op: Op, operands: &[usize], place: Place) -> Result<Vec<Typed>> {
    let operands = begin(g, op.name(), operands, place)?;
    checked(g, &g.push_all(op, &operands))
}

#[pymethods]
impl Builder {
    #[new]
    fn new() -> Builder {
        Builder(Mutex::default())
    }

    fn input(&self, py: Python<'_>, name: &str, ty: &str) -> PyResult<Vec<Typed>> {
        self.with(py, |g| g.status().and_then(|()| checked(g, &[g.input(name, ty)])))
    }

    fn param(&self, py: Python<'_>, name: String, ty: &str, place: Place) -> PyResult<Vec<Typed>> {
        self.with(py, |g| push(g, Param { name, ty: ty.parse()?, default: None, initial: None }.into(), &[], place))
    }

    fn constant(&self, py: Python<'_>, tensor: &Tensor, place: Place) -> PyResult<Vec<Typed>> {
        self.with(py, |g| push(g, Const(tensor.0.clone()).into(), &[], place))
    }

    fn op(
        &self,
        py: Python<'_>,
        name: &str,
        attributes: &str,
        definitions: HashMap<String, Py<Definition>>,
        operands: Vec<usize>,
        place: Place,
    ) -> PyResult<Vec<Typed>> {
        let definitions = &|key: &str| {
            let found = definitions.get(key).map(|definition| definition.get().0.clone());
            found.ok_or_else(|| error!(Attribute, "a definition, from `Diagram.define`"))
        };
        self.with(py, |g| {
            let op = Op::read(name, &Fields { values: &from_json(attributes)?, definitions })?;
            push(g, op, &operands, place)
        })
    }

    fn einsum(&self, py: Python<'_>, equation: &str, operands: Vec<usize>, place: Place) -> PyResult<Vec<Typed>> {
        self.with(py, |g| checked(g, &[g.einsum(equation, &begin(g, "einsum", &operands, place)?)]))
    }

    fn name(&self, py: Python<'_>, number: usize, name: &str) -> PyResult<()> {
        self.with(py, |g| wire(g, number).map(|wire| _ = wire.named(name)))
    }

    fn finish(&self, py: Python<'_>, outputs: Vec<(String, usize)>) -> PyResult<Diagram> {
        self.with(py, |g| {
            let outputs = outputs.iter().map(|(name, number)| Ok((name, wire(g, *number)?)));
            g.finish(outputs.collect::<Result<Vec<_>>>()?).map(Diagram)
        })
    }
}

/// Each op's name, with those of its attributes.
#[pyfunction]
pub fn ops() -> Vec<(&'static str, Vec<&'static str>)> {
    Op::TABLE.iter().flat_map(|(names, keys)| names.iter().map(|name| (*name, keys.to_vec()))).collect()
}

#[pyfunction]
pub fn normal_dim(py: Python<'_>, text: &str) -> PyResult<String> {
    held(py, || Ok(text.parse::<Dim>()?.to_string()))
}

/// The dtype that a number, in JSON, takes beside a wire.
#[pyfunction]
pub fn dtype_beside(py: Python<'_>, number: &str, neighbour: &str) -> PyResult<&'static str> {
    held(py, || {
        let number = Scalar::read(&from_json(number)?, &|_| Err(error!(Attribute, "a number")))?;
        Ok(number.dtype_beside(neighbour.parse::<DType>()?).name())
    })
}
