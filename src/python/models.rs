//! Published models that answer in one run: those of texts and those of images.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::calls::released;
use super::diagram::{Diagram, loaded};
use super::given;
use super::program::Backend;
use super::tensor::{Named, Tensor};
use crate::error::bail;
use crate::hub::Source;
use crate::pretrained::{self, Labels, Prediction};
use crate::{Native, Quantization, Result};

pub fn quantization(format: &str) -> Result<Quantization> {
    Ok(match format {
        "q8" => Quantization::Q8,
        "bf16" => Quantization::Bf16,
        "q4" => Quantization::Q4,
        _ => bail!(Attribute, "cannot quantize to `{format}`; the formats are q8, bf16 and q4"),
    })
}

#[pyclass(frozen, module = "marline._native")]
pub struct Model {
    source: Source,
    pub model: pretrained::Model,
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, name: PathBuf, revision: Option<String>, quantize: Option<String>) -> PyResult<Model> {
        released(py, || {
            let source = given(Source::new(name), revision, Source::revision);
            let format = quantize.as_deref().map(quantization).transpose()?;
            Ok(Model { model: given(source.clone().into(), format, pretrained::Model::quantized), source })
        })
    }

    fn commit(&self, py: Python<'_>) -> PyResult<Option<String>> {
        released(py, || Ok(self.source.commit()))
    }

    fn diagram(&self, py: Python<'_>) -> PyResult<(Diagram, Named)> {
        released(py, || loaded(self.model.diagram()?))
    }
}

/// Declares a model's class: how it loads, its `warnings`, and methods of its own.
macro_rules! model {
    ($name:ident { $($methods:tt)* }) => {
        #[pyclass(frozen, module = "marline._native")]
        pub struct $name(pretrained::$name<Native>);

        #[pymethods]
        impl $name {
            #[new]
            fn new(py: Python<'_>, model: &Model, backend: &Backend) -> PyResult<$name> {
                released(py, || pretrained::$name::load(backend.0.clone(), model.model.clone()).map($name))
            }

            fn warnings(&self) -> Vec<String> {
                self.0.warnings().to_vec()
            }

            $($methods)*
        }
    };
}
pub(super) use model;

/// The caller's labels, their template, and whether each is scored alone.
type OwnLabels = (Vec<String>, Option<String>, bool);
/// Each label's index, name and score.
type Predictions = Vec<(usize, String, f32)>;
/// A label, the words, where they start and end, and a score.
type Entity = (String, String, usize, usize, f32);

fn labels((names, template, multi_label): OwnLabels) -> Labels {
    given(Labels::new(names).multi_label(multi_label), template, Labels::template)
}

fn predictions(row: &[Prediction]) -> Predictions {
    row.iter().map(|prediction| (prediction.index, prediction.label.clone(), prediction.score)).collect()
}

model!(Embedder {
    fn dimensions(&self) -> usize {
        self.0.dimensions()
    }

    fn max_tokens(&self) -> usize {
        self.0.max_tokens()
    }

    fn prefix(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        released(py, || self.0.prefix(name).map(str::to_owned))
    }

    /// The vectors, and the indices of the texts that were cut.
    fn embed(&self, py: Python<'_>, texts: Vec<PyBackedStr>, prefix: Option<&str>) -> PyResult<(Tensor, Vec<usize>)> {
        released(py, || {
            let texts = texts.iter().map(|text| &**text);
            let embeddings = match prefix {
                Some(prefix) => self.0.embed_with_prefix(prefix, texts)?,
                None => self.0.embed(texts)?,
            };
            Ok((Tensor(embeddings.tensor().clone()), embeddings.truncated().to_vec()))
        })
    }
});

model!(Reranker {
    fn max_tokens(&self) -> usize {
        self.0.max_tokens()
    }

    fn score(&self, py: Python<'_>, query: &str, texts: Vec<String>) -> PyResult<(Vec<f32>, Vec<usize>)> {
        released(py, || self.0.score(query, texts).map(|scores| (scores.as_slice().to_vec(), scores.truncated().to_vec())))
    }
});

model!(TextClassifier {
    fn max_tokens(&self) -> usize {
        self.0.max_tokens()
    }

    fn classify(
        &self,
        py: Python<'_>,
        texts: Vec<String>,
        among: Option<OwnLabels>,
    ) -> PyResult<(Vec<Predictions>, Vec<usize>)> {
        released(py, || {
            let classified = match among {
                Some(among) => self.0.classify_among(&labels(among), texts)?,
                None => self.0.classify(texts)?,
            };
            Ok((classified.rows().map(predictions).collect(), classified.truncated().to_vec()))
        })
    }
});

model!(Tagger {
    fn tag(&self, py: Python<'_>, texts: Vec<String>) -> PyResult<Vec<Vec<Entity>>> {
        let entity = |pretrained::Entity { label, text, characters, score, .. }| {
            (label, text, characters.start, characters.end, score)
        };
        released(py, || Ok(self.0.tag(texts)?.rows().map(|row| row.iter().cloned().map(entity).collect()).collect()))
    }
});

model!(ImageEmbedder {
    fn dimensions(&self) -> usize {
        self.0.dimensions()
    }

    fn embed(&self, py: Python<'_>, image: &Image) -> PyResult<Tensor> {
        released(py, || Ok(Tensor(crate::Tensor::vector(self.0.embed(&image.0)?))))
    }
});

#[pyclass(frozen, module = "marline._native")]
pub struct ImageClassifier(pretrained::Classifier<Native>);

#[pymethods]
impl ImageClassifier {
    #[new]
    fn new(py: Python<'_>, model: &Model, backend: &Backend, among: Option<OwnLabels>) -> PyResult<Self> {
        let backend = backend.0.clone();
        let model = model.model.clone();
        released(py, || match among {
            Some(among) => pretrained::Classifier::with_labels(backend, model, &labels(among)).map(ImageClassifier),
            None => pretrained::Classifier::load(backend, model).map(ImageClassifier),
        })
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn classify(&self, py: Python<'_>, image: &Image) -> PyResult<Predictions> {
        released(py, || Ok(predictions(&self.0.classify(&image.0)?)))
    }
}

#[pyclass(frozen, module = "marline._native")]
pub struct Image(pretrained::Image);

#[pymethods]
impl Image {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Image> {
        released(py, || pretrained::Image::open(path).map(Image))
    }

    #[staticmethod]
    fn decode(py: Python<'_>, bytes: &[u8]) -> PyResult<Image> {
        released(py, || pretrained::Image::decode(bytes).map(Image))
    }

    #[staticmethod]
    fn from_rgb(py: Python<'_>, width: usize, height: usize, rgb: &[u8]) -> PyResult<Image> {
        released(py, || pretrained::Image::from_rgb(width, height, rgb.to_vec()).map(Image))
    }
}
