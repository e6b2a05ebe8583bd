//! Diagrams: their files, pictures and transformations.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::calls::{held, released};
use super::models::quantization;
use super::tensor::{Given, Named, read, weights_of};
use crate::draw::{Direction, Drawing, Format};
use crate::files::AtomicFile;
use crate::{Dim, Port, Result, Rewrite, Type, Weights};

#[pyclass(frozen, module = "marline._native")]
pub struct Diagram(pub crate::Diagram);

#[pyclass(frozen, module = "marline._native")]
pub struct Definition(pub crate::Definition);

/// Each port's name, dtype and dims.
pub type Ports = Vec<(String, &'static str, Vec<String>)>;

pub fn ports(ports: &[Port]) -> Ports {
    let dims = |port: &Port| port.ty().shape().iter().map(Dim::to_string).collect();
    ports.iter().map(|port| (port.name().to_owned(), port.ty().dtype().name(), dims(port))).collect()
}

/// A diagram with the tensors of its params.
pub fn loaded((diagram, weights): (crate::Diagram, Weights)) -> Result<(Diagram, Named)> {
    let tensors = read(&weights, diagram.params().iter().map(Port::name))?;
    Ok((Diagram(diagram), tensors))
}

impl Diagram {
    fn map(
        &self,
        py: Python<'_>,
        transform: impl FnOnce(&crate::Diagram) -> Result<crate::Diagram> + Send,
    ) -> PyResult<Diagram> {
        released(py, || transform(&self.0).map(Diagram))
    }
}

#[pymethods]
impl Diagram {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<(Diagram, Named)> {
        released(py, || match crate::Diagram::load(&path)? {
            diagram if diagram.weights_location().is_none() => Ok((Diagram(diagram), Vec::new())),
            _ => loaded(crate::Diagram::load_with_weights(&path)?),
        })
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, text: &str) -> PyResult<Diagram> {
        released(py, || crate::Diagram::from_json(text).map(Diagram))
    }

    #[staticmethod]
    fn wiring(py: Python<'_>, inputs: Vec<String>, outputs: Vec<usize>) -> PyResult<Diagram> {
        held(py, || {
            let inputs = inputs.iter().map(|ty| ty.parse()).collect::<Result<Vec<Type>>>()?;
            crate::Diagram::wiring(&inputs, &outputs).map(Diagram)
        })
    }

    fn to_json(&self, py: Python<'_>) -> PyResult<String> {
        released(py, || self.0.to_json())
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        released(py, || self.0.save(path))
    }

    /// Neither old file is replaced until both new ones are written.
    fn save_with_weights(&self, py: Python<'_>, path: PathBuf, beside: &str, weights: Given) -> PyResult<()> {
        released(py, || {
            let mut file = AtomicFile::create(&path)?;
            file.put(self.0.clone().with_weights_location(beside).to_json()?.as_bytes())?;
            std::io::Write::flush(&mut file).map_err(|cause| file.failure(cause))?;
            weights_of(&weights).save(path.with_file_name(beside))?;
            file.commit()
        })
    }

    fn export_onnx(&self, py: Python<'_>, path: PathBuf, weights: Given) -> PyResult<()> {
        released(py, || crate::onnx::export(&self.0, &weights_of(&weights), path))
    }

    fn inputs(&self, py: Python<'_>) -> PyResult<Ports> {
        held(py, || Ok(ports(&self.0.inputs())))
    }

    fn outputs(&self, py: Python<'_>) -> PyResult<Ports> {
        held(py, || Ok(ports(&self.0.outputs())))
    }

    fn params(&self, py: Python<'_>) -> PyResult<Ports> {
        released(py, || Ok(ports(&self.0.params())))
    }

    fn wires(&self, py: Python<'_>) -> PyResult<Ports> {
        released(py, || Ok(ports(&self.0.wires()?)))
    }

    fn ops(&self, py: Python<'_>) -> PyResult<Vec<&'static str>> {
        released(py, || Ok(self.0.boxes().map(|operation| operation.name()).collect()))
    }

    fn listing(&self, py: Python<'_>) -> PyResult<String> {
        released(py, || Ok(self.0.to_string()))
    }

    /// Writes the picture to a file or, with no path, gives it as SVG.
    fn draw(&self, py: Python<'_>, path: Option<PathBuf>, depth: usize, down: Option<bool>) -> PyResult<String> {
        released(py, || {
            let direction = down.map(|down| if down { Direction::Down } else { Direction::Right });
            let drawing = super::given(Drawing::new(&self.0).depth(depth), direction, Drawing::direction);
            match path {
                Some(path) => drawing.save(path).map(|()| String::new()),
                None => drawing.render(Format::Svg),
            }
        })
    }

    fn define(&self, py: Python<'_>, name: &str) -> PyResult<Definition> {
        released(py, || Ok(Definition(self.0.clone().define(name))))
    }

    fn equivalent(&self, py: Python<'_>, other: &Diagram) -> PyResult<bool> {
        released(py, || Ok(self.0.equivalent(&other.0)))
    }

    fn then(&self, py: Python<'_>, next: &Diagram) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.clone().then(&next.0))
    }

    fn tensor(&self, py: Python<'_>, other: &Diagram) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.clone().tensor(&other.0))
    }

    fn grad(&self, py: Python<'_>, of: &str, wrt: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.grad(of, &wrt))
    }

    fn reverse_derivative(&self, py: Python<'_>) -> PyResult<Diagram> {
        self.map(py, crate::Diagram::reverse_derivative)
    }

    fn jvp(&self, py: Python<'_>, wrt: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.jvp(&wrt))
    }

    fn vmap(&self, py: Python<'_>, inputs: Vec<String>, batch: &str) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.vmap(&inputs, batch.parse::<Dim>()?))
    }

    fn checkpoint(&self, py: Python<'_>, definitions: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.checkpoint(&definitions))
    }

    fn inline(&self, py: Python<'_>) -> PyResult<Diagram> {
        self.map(py, crate::Diagram::inline)
    }

    fn scoped(&self, py: Python<'_>, scope: &str) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.scoped(scope))
    }

    fn substitute(&self, py: Python<'_>, sizes: Vec<(String, String)>) -> PyResult<Diagram> {
        self.map(py, |diagram| {
            let sizes = sizes.iter().map(|(symbol, dim)| Ok((symbol.as_str(), dim.parse::<Dim>()?)));
            diagram.substitute(sizes.collect::<Result<Vec<_>>>()?)
        })
    }

    fn select_outputs(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.select_outputs(&names))
    }

    fn expose(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.expose(&names))
    }

    fn cut(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.cut(&names))
    }

    fn params_as_inputs(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Diagram> {
        self.map(py, |diagram| diagram.params_as_inputs(&names))
    }

    /// Tests the rules that this diagram's file states, and counts them.
    fn check_rules(&self, py: Python<'_>) -> PyResult<usize> {
        released(py, || {
            let rules = self.0.rules();
            rules.iter().try_for_each(Rewrite::check).map(|()| rules.len())
        })
    }

    /// By the rules that these files state or, with none, by the standard ones.
    fn rewrite(&self, py: Python<'_>, files: Vec<Py<Diagram>>) -> PyResult<Diagram> {
        self.map(py, |diagram| match &files[..] {
            [] => diagram.rewrite(Rewrite::standard()),
            files => diagram.rewrite(&Vec::from_iter(files.iter().flat_map(|file| file.get().0.rules()))),
        })
    }

    fn quantize(&self, py: Python<'_>, weights: Given, format: &str) -> PyResult<(Diagram, Named)> {
        released(py, || loaded(self.0.quantize(&weights_of(&weights), quantization(format)?)?))
    }
}
