//! The shape of a new adapter, and where it starts.

use serde_json::json;

use super::adapter::{Adapter, Update};
use super::matrix::{Matrix, Use};
use super::names::{is_named, last_part};
use super::rules::{matrices, tables};
use crate::error::{Result, ensure, suggest};
use crate::{DType, Diagram, Tensor};

/// The shape of a new [`Adapter`]: its rank, its weight, and the layers that it adapts.
///
/// A layer is named as in PyTorch, by its matrix's name less `.weight`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Lora {
    rank: usize,
    alpha: Option<f64>,
    is_rank_stabilized: bool,
    dropout: f64,
    targets: Option<Vec<String>>,
    spared: Vec<String>,
    seed: u64,
}

impl Lora {
    /// Of this rank, for every product with a stored matrix, unless that is also a table of embeddings.
    pub fn new(rank: usize) -> Lora {
        Lora { rank, alpha: None, is_rank_stabilized: false, dropout: 0.0, targets: None, spared: Vec::new(), seed: 0 }
    }

    /// What is added is scaled by `alpha / rank`. By default `alpha` is twice the rank.
    pub fn alpha(self, alpha: f64) -> Lora {
        Lora { alpha: Some(alpha), ..self }
    }

    /// Divides `alpha` by the root of the rank instead (rsLoRA).
    pub fn rank_stabilized(self, is_rank_stabilized: bool) -> Lora {
        Lora { is_rank_stabilized, ..self }
    }

    /// The share of the factors' inputs that are dropped in training. By default none.
    pub fn dropout(self, rate: f64) -> Lora {
        Lora { dropout: rate, ..self }
    }

    /// Adapts only the layers whose names end in one of these, such as `q_proj` or `layers.3.mlp.*`, where `*` stands
    /// for any text. Convolutions and tables of embeddings are adapted only if they are named here. A second call
    /// replaces the list.
    pub fn targets(self, names: impl IntoIterator<Item = impl Into<String>>) -> Lora {
        Lora { targets: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Leaves out the layers whose names end in one of these. A second call adds to the list.
    pub fn except(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Lora {
        self.spared.extend(names.into_iter().map(Into::into));
        self
    }

    /// Seeds the first values.
    pub fn seed(self, seed: u64) -> Lora {
        Lora { seed, ..self }
    }

    /// An adapter that changes nothing yet: of each pair of factors, one is random and the other zero.
    pub fn adapter_for(&self, diagram: &Diagram) -> Result<Adapter> {
        self.adapter_sparing(diagram, &|_| false)
    }

    pub(crate) fn adapter_sparing(&self, diagram: &Diagram, is_spared: &dyn Fn(&str) -> bool) -> Result<Adapter> {
        let Lora { rank, is_rank_stabilized, dropout, .. } = *self;
        let alpha = self.alpha.unwrap_or(2.0 * rank as f64);
        ensure!(rank > 0, Attribute, "an adapter needs a rank of at least 1");
        ensure!(alpha.is_finite() && alpha > 0.0, Attribute, "an adapter needs a positive alpha, not {alpha}");
        ensure!((0.0..1.0).contains(&dropout), Attribute, "cannot drop a share of {dropout}: use 0 up to 1");
        let all = matrices(diagram)?;
        let chosen = self.choose(&all, &tables(diagram)?, is_spared)?;
        let widest = chosen.iter().map(|matrix| matrix.outputs.max(matrix.inputs.iter().product())).max().unwrap_or(0);
        ensure!(rank <= widest, Attribute, "a rank of {rank} is more than any side of the matrices, {widest} at most");

        let mut rng = fastrand::Rng::with_seed(self.seed);
        let scale = Update::scale(alpha, rank, is_rank_stabilized);
        let updates = chosen.iter().map(|matrix| first_update(matrix, rank, scale, &mut rng));
        let mut adapter = Adapter { dropout, ..Adapter::new(updates.collect::<Result<_>>()?) };
        adapter.set("lora_dropout", dropout);
        adapter.set("r", rank);
        adapter.set("lora_alpha", if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) });
        adapter.set("use_rslora", is_rank_stabilized);
        adapter.set("target_modules", listed_targets(&chosen, &all));
        let is_stored_transposed = |matrix: &&Matrix| matrix.usage == Use::Product && matrix.is_transposed;
        adapter.set("fan_in_fan_out", chosen.iter().any(is_stored_transposed));
        Ok(adapter)
    }

    /// As [`adapter_for`](Self::adapter_for). Unless there are targets, it leaves out any layers of these names too.
    #[cfg(feature = "pretrained")]
    pub(crate) fn adapter_sparing_by_default(&self, diagram: &Diagram, names: &[&str]) -> Result<Adapter> {
        let is_spared = |layer: &str| self.targets.is_none() && names.iter().any(|name| is_named(layer, name));
        self.adapter_sparing(diagram, &is_spared)
    }

    fn choose<'m>(
        &self,
        all: &'m [Matrix],
        tables: &[String],
        is_spared: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<&'m Matrix>> {
        ensure!(self.targets.as_ref().is_none_or(|names| !names.is_empty()), Attribute, "the list of targets is empty");
        for target in self.targets.iter().flatten().chain(&self.spared) {
            ensure!(
                all.iter().any(|matrix| is_named(matrix.module(), target)),
                Graph,
                "no layer that LoRA can adapt has a name that ends in `{target}`{}",
                suggest(target, all.iter().map(|matrix| last_part(matrix.module())))
            );
        }
        let mut chosen: Vec<&Matrix> = Vec::new();
        for matrix in all.iter().filter(|matrix| !is_spared(matrix.module())) {
            let is_among = |names: &[String]| names.iter().any(|name| is_named(matrix.module(), name));
            let is_wanted = self.targets.as_deref().map_or(matrix.usage == Use::Product, is_among);
            // A table's name is that of its lookup. The product that shares it is a layer of its own to PEFT.
            let is_tied = matrix.usage == Use::Product && tables.contains(&matrix.param);
            let is_new = chosen.iter().all(|earlier| earlier.factor_names() != matrix.factor_names());
            if is_wanted && !is_among(&self.spared) && !is_tied && is_new {
                chosen.push(matrix);
            }
        }
        ensure!(!chosen.is_empty(), Graph, "there is no product with a stored matrix left to adapt");
        Ok(chosen)
    }
}

/// With the spread that PEFT gives: `A` as a linear layer's weight, or for a table `B` with a variance of one.
fn first_update(matrix: &Matrix, rank: usize, scale: f64, rng: &mut fastrand::Rng) -> Result<Update> {
    let [a, b] = matrix.factor_shapes(rank);
    let mut random = |shape: Vec<usize>, reach: f64| {
        let count = shape.iter().product();
        Tensor::new(shape, (0..count).map(|_| (reach * (2.0 * rng.f64() - 1.0)) as f32).collect())
    };
    let is_lookup = matrix.usage == Use::Lookup;
    let factors = match is_lookup {
        true => [Tensor::zeros(DType::F32, a)?, random(b, 3f64.sqrt())?],
        false => {
            let reach = (matrix.inputs.iter().product::<usize>() as f64).sqrt().recip();
            [random(a, reach)?, Tensor::zeros(DType::F32, b)?]
        }
    };
    Ok(Update { module: matrix.module().to_owned(), is_lookup, scale, factors })
}

/// Names that mean just the chosen layers to PEFT: a last part wherever that will do.
fn listed_targets<'m>(chosen: &[&'m Matrix], all: &[Matrix]) -> Vec<&'m str> {
    let is_left_out = |matrix: &&Matrix| chosen.iter().all(|own| own.module() != matrix.module());
    let taken: Vec<&str> = all.iter().filter(is_left_out).map(|matrix| last_part(matrix.module())).collect();
    let shortest = |module: &'m str| if taken.contains(&last_part(module)) { module } else { last_part(module) };
    let mut names: Vec<&str> = chosen.iter().map(|matrix| shortest(matrix.module())).collect();
    names.sort_unstable();
    names.dedup();
    names
}
