//! An adapter, and putting it into a diagram.

use std::collections::HashMap;
use std::fmt;

use serde_json::{Map, Value};

use super::matrix::{Matrix, factor_names, module_of};
use super::names::Alignment;
use super::rules::{Addition, matrices, with_additions};
use crate::error::{Result, bail, ensure, suggest};
use crate::transform::Narrowed;
use crate::{DType, Diagram, Port, Tensor, Weights};

/// What fine-tuning has changed in a model: a pair of thin factors for some of its matrices, and perhaps some whole
/// tensors, such as a classifier's head. [`Lora`](super::Lora) makes one, and [`Diagram::adapted`] applies it.
#[derive(Clone)]
pub struct Adapter {
    pub(super) updates: Vec<Update>,
    /// Tensors that take the place of the model's, or that it lacks.
    pub(crate) whole: Weights,
    /// The share of the factors' inputs that training drops.
    pub(super) dropout: f64,
    /// As in PEFT's file.
    pub(super) settings: Map<String, Value>,
    pub(super) warnings: Vec<String>,
}

/// What is added to one layer's matrix: `scale * B A`.
#[derive(Clone)]
pub(super) struct Update {
    pub module: String,
    pub is_lookup: bool,
    pub scale: f64,
    /// `A` and `B`, in `f32`.
    pub factors: [Tensor; 2],
}

impl Update {
    pub fn scale(alpha: f64, rank: usize, is_rank_stabilized: bool) -> f64 {
        alpha / if is_rank_stabilized { (rank as f64).sqrt() } else { rank as f64 }
    }

    pub fn names(&self) -> [String; 2] {
        factor_names(&self.module, self.is_lookup)
    }

    pub fn rank(&self) -> usize {
        self.factors[0].shape()[0]
    }

    /// Refuses a diagram of these params if the layer has factors in it.
    pub fn check_is_new(&self, params: &[Port]) -> Result<()> {
        let [a, _] = self.names();
        ensure!(
            params.iter().all(|param| param.name() != a),
            Graph,
            "`{}` has an adapter already; merge that one first, into the diagram as it was before",
            self.module
        );
        Ok(())
    }

    /// The matrix that it is for.
    pub fn matrix<'m>(&self, all: &'m [Matrix]) -> Result<&'m Matrix> {
        let module = &self.module;
        let names = self.names();
        let Some(matrix) = all.iter().find(|matrix| matrix.module() == module && matrix.factor_names() == names) else {
            let hint = suggest(module, all.iter().map(Matrix::module).filter(|other| other != module));
            bail!(Weights, "the adapter is for the layer `{module}`, but the model has none such to adapt{hint}")
        };
        let shapes = matrix.factor_shapes(self.rank());
        let own = self.factors.each_ref().map(Tensor::shape);
        ensure!(
            shapes == own,
            Weights,
            "the adapter's factors for `{module}` are {own:?}, but the model needs {shapes:?}; is it for another model?"
        );
        Ok(matrix)
    }
}

impl Adapter {
    pub(super) fn new(updates: Vec<Update>) -> Adapter {
        Adapter { updates, whole: Weights::new(), dropout: 0.0, settings: Map::new(), warnings: Vec::new() }
    }

    /// Its tensors, which are the params to train: `LAYER.lora_A.weight` and `LAYER.lora_B.weight` for each layer, and
    /// any whole ones.
    pub fn weights(&self) -> Weights {
        let mut weights = self.whole.clone();
        for update in &self.updates {
            for (name, factor) in update.names().into_iter().zip(&update.factors) {
                weights.insert(name, factor.clone());
            }
        }
        weights
    }

    /// The same adapter with the values that training has given its tensors. Others in `trained` are left out, so
    /// train with [`Trainer::adapter`](crate::train::Trainer::adapter), which changes no others.
    pub fn with_weights(&self, trained: &Weights) -> Result<Adapter> {
        let value = |name: &str, old: &[usize]| {
            let new = trained.get(name)?;
            ensure!(new.shape() == old, Weights, "`{name}` is {old:?} in the adapter, but {} as trained", new.ty());
            in_f32(name, new)
        };
        // Training knew the tensors by the diagram's names.
        let aligned = self.aligned(trained.names().map(without_factor));
        let mut adapter = self.clone();
        for (update, known) in adapter.updates.iter_mut().zip(&aligned.updates) {
            for (factor, name) in update.factors.iter_mut().zip(known.names()) {
                *factor = value(&name, factor.shape())?;
            }
        }
        for (own, known) in self.whole.names().zip(aligned.whole.names()) {
            adapter.whole.insert(own, value(known, &self.whole.type_of(own)?.sizes().unwrap_or_default())?);
        }
        Ok(adapter)
    }

    /// The id or the folder of the model that it was made for, if it says.
    pub fn base_model(&self) -> Option<&str> {
        self.text("base_model_name_or_path")
    }

    /// The same adapter, saying that. Its folder can then stand for the adapted model.
    #[must_use]
    pub fn with_base_model(mut self, id_or_folder: &str) -> Adapter {
        self.set("base_model_name_or_path", id_or_folder);
        self
    }

    /// The settings in its file that are not known, and so may make its results differ from PEFT's.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// One of PEFT's settings, if it is a text.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.setting(key).as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn setting(&self, key: &str) -> &Value {
        self.settings.get(key).unwrap_or(&Value::Null)
    }

    /// For one that was read, and is to be trained again.
    #[cfg(feature = "pretrained")]
    pub(crate) fn with_stated_dropout(self) -> Adapter {
        Adapter { dropout: self.setting("lora_dropout").as_f64().unwrap_or(0.0), ..self }
    }

    /// An adapted diagram's names for its tensors, less the frozen matrices that PEFT may save beside their factors.
    pub(crate) fn trained_in(&self, adapted: &Diagram) -> Vec<String> {
        let params = adapted.params();
        let aligned = self.aligned(params.iter().map(|param| without_factor(param.name())));
        let is_frozen = |name: &&str| aligned.updates.iter().any(|update| update.module == module_of(name));
        aligned.weights().names().filter(|name| !is_frozen(name)).map(String::from).collect()
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.settings.insert(key.to_owned(), value.into());
    }

    /// The layers that have factors, and then those of the whole tensors.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &str> {
        self.updates.iter().map(|update| update.module.as_str()).chain(self.whole.names().map(module_of))
    }

    /// With other names for its layers and whole tensors, less those that are given none.
    pub(crate) fn renamed(&self, rename: impl Fn(&str) -> Option<String>) -> Adapter {
        let updates =
            self.updates.iter().filter_map(|old| Some(Update { module: rename(&old.module)?, ..old.clone() }));
        let whole = self.whole.stored().iter().filter_map(|(name, stored)| Some((rename(name)?, stored.clone())));
        Adapter { updates: updates.collect(), whole: Weights::from_stored(whole.collect()), ..self.clone() }
    }

    /// Under the names of a model that has these params, [whose prefix may differ](Alignment).
    pub(crate) fn aligned<'a>(&'a self, params: impl Iterator<Item = &'a str>) -> Adapter {
        let known = params.map(|name| module_of(Narrowed::of(name).map_or(name, |narrowed| narrowed.source)));
        let alignment = Alignment::new(&Vec::from_iter(self.layers()), known.collect());
        self.renamed(|name| Some(alignment.of(name)))
    }

    /// Whether it has factors for a table of embeddings.
    #[cfg(feature = "pretrained")]
    pub(crate) fn has_lookups(&self) -> bool {
        self.updates.iter().any(|update| update.is_lookup)
    }

    /// The weights with its whole tensors, each of which has to be a param.
    pub(super) fn replacing(&self, params: &[Port], weights: &Weights) -> Result<Weights> {
        let mut weights = weights.clone();
        for (name, stored) in self.whole.stored() {
            ensure!(
                params.iter().any(|param| param.name() == name),
                Weights,
                "the adapter holds all of `{name}`, but the diagram has no such param, or has it quantized"
            );
            weights.insert_stored(name.clone(), stored.clone());
        }
        Ok(weights)
    }
}

impl Diagram {
    /// Adds the adapter's thin product to each use of the matrices that it is for, and its tensors to the weights.
    ///
    /// The matrices themselves stay as they are, so they may be [quantized](Self::quantize) already. To be rid of the
    /// further products, [merge](Adapter::merge_into) it instead.
    pub fn adapted(&self, weights: &Weights, adapter: &Adapter) -> Result<(Diagram, Weights)> {
        let params = self.params();
        let all = matrices(self)?;
        let adapter = adapter.aligned(params.iter().map(Port::name));
        let mut weights = adapter.replacing(&params, weights)?;
        let mut additions = HashMap::new();
        for update in &adapter.updates {
            update.matrix(&all)?;
            update.check_is_new(&params)?;
            let [a, b] = update.names();
            additions
                .insert(a.clone(), Addition { rank: update.rank(), scale: update.scale, dropout: adapter.dropout });
            weights.insert(a, update.factors[0].clone());
            weights.insert(b, update.factors[1].clone());
        }
        let names: Vec<String> = additions.keys().cloned().collect();
        let mut diagram = with_additions(self, additions)?;
        // A rule whose right side does not check is passed over in silence.
        if let Some(absent) = names.iter().find(|name| !diagram.graph().params().contains_key(*name)) {
            bail!(Unsupported, "`{absent}` does not fit the op that reads its matrix");
        }
        diagram.graph_mut().file.weights = None;
        Ok((diagram, weights))
    }
}

/// A factor's layer, or any other name as it is.
fn without_factor(name: &str) -> &str {
    name.split_once(".lora_").map_or(name, |(module, _)| module)
}

pub(super) fn in_f32(name: &str, tensor: Tensor) -> Result<Tensor> {
    ensure!(tensor.dtype().is_float(), Weights, "`{name}` has to hold floats, not {}", tensor.dtype());
    if tensor.dtype() == DType::F32 {
        return Ok(tensor);
    }
    Tensor::new(tensor.shape(), tensor.scalars().map(|value| value.to_f64() as f32).collect())
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").field("layers", &Vec::from_iter(self.layers())).finish_non_exhaustive()
    }
}
