//! What language models share: one description gives both the graph over a whole text and the decoding step.

use super::{Config, floats, output_of, require_head};
use crate::nn::linear_no_bias;
use crate::{Builder, Definition, Diagram, Dim, Result, Scope, Weights, Wire};

/// The sizes that generation has to know.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) layers: usize,
    pub(crate) key_heads: usize,
    pub(crate) head_width: usize,
    pub(crate) context: usize,
}

pub(crate) trait Decoder {
    fn layout(&self) -> Layout;

    /// From `i64[batch, length]` to logits.
    fn logits<'g>(&self, ids: Wire<'g>, cache: &mut Cache<'g>, weights: &Weights) -> Result<Wire<'g>>;

    /// From `input_ids` to every position's `logits`; or, if `cached`, from `input_ids` and each layer's past keys and
    /// values to the last position's `logits` and the longer keys and values.
    fn diagram(&self, cached: bool, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let ids = g.input("input_ids", "i64[batch, length]");
        let mut cache = Cache { layout: cached.then(|| self.layout()), present: Vec::new() };
        let logits = self.logits(ids, &mut cache, weights)?;
        g.finish([("logits".to_owned(), logits)].into_iter().chain(cache.present))
    }
}

/// Threads keys and values through a diagram, or does nothing in one without a cache.
pub(crate) struct Cache<'g> {
    layout: Option<Layout>,
    present: Vec<(String, Wire<'g>)>,
}

impl<'g> Cache<'g> {
    /// How many positions precede the new ones.
    pub(super) fn past(&self) -> Dim {
        if self.layout.is_some() { "past".into() } else { 0.into() }
    }

    fn inputs(&self, g: &'g Builder, prefix: &str) -> Option<[Wire<'g>; 2]> {
        let ty = self.layout.map(|layout| floats(("batch", layout.key_heads, "past", layout.head_width)))?;
        Some(["key", "value"].map(|name| g.input(&format!("{prefix}.{name}"), ty.clone())))
    }

    /// A cache of the same kind, for the definition of a layer.
    pub(super) fn for_layer<'inner>(&self) -> Cache<'inner> {
        Cache { layout: self.layout, present: Vec::new() }
    }

    /// Within a layer: the keys and values of every position so far.
    pub(super) fn extend(&mut self, keys: Wire<'g>, values: Wire<'g>) -> [Wire<'g>; 2] {
        let Some([past_keys, past_values]) = self.inputs(keys.builder(), "past") else { return [keys, values] };
        let all = [past_keys.concat(keys, 2), past_values.concat(values, 2)];
        self.present = vec![("present.key".into(), all[0]), ("present.value".into(), all[1])];
        all
    }

    /// Ends the definition of a layer.
    pub(super) fn define(self, name: &str, y: Wire<'g>) -> Result<Definition> {
        Ok(y.builder().finish([("y".to_owned(), y)].into_iter().chain(self.present))?.define(name))
    }

    /// Calls the next layer, with its part of the cache.
    pub(super) fn call(&mut self, p: Scope<'g>, layer: &Definition, operands: &[Wire<'g>]) -> Wire<'g> {
        let index = self.present.len() / 2;
        let Some(past) = self.inputs(p.builder(), &format!("past_key_values.{index}")) else {
            return output_of(p, p.call_n::<1>(layer, operands)[0]);
        };
        let [y, keys, values] = p.call_n(layer, &[operands, &past].concat());
        self.present.extend([(format!("present.{index}.key"), keys), (format!("present.{index}.value"), values)]);
        output_of(p, y)
    }

    /// The positions whose logits are wanted: in a decoding step, only the last.
    pub(super) fn wanted(&self, x: Wire<'g>) -> Wire<'g> {
        if self.layout.is_some() { x.narrow(1, x.dim(1) - 1, 1) } else { x }
    }
}

/// The map from states to logits, which may be the table of embeddings over again.
pub(super) struct Head {
    tied: Option<bool>,
}

/// A model's table of embeddings, `f32[vocabulary, width]`.
pub(super) struct Words<'g> {
    pub(super) table: Wire<'g>,
    is_head: bool,
}

const HEAD: &str = "lm_head.weight";

impl Head {
    pub(super) fn read(config: &Config) -> Result<Head> {
        require_head(config, "ForCausalLM")?;
        config.only("is_causal", true)?;
        Ok(Head { tied: config.get("tie_word_embeddings")? })
    }

    /// The table that has this name in the model's body. A tied model may store it, the head, or both; and a head that
    /// was trained apart from it counts, whatever the settings say.
    pub(super) fn words<'g>(
        &self,
        p: Scope<'g>,
        name: &str,
        shape: [usize; 2],
        weights: &Weights,
    ) -> Result<Words<'g>> {
        let is_table = |stored: &&str| *stored == name || stored.split_once('.').is_some_and(|(_, rest)| rest == name);
        let is_head = match (self.tied, weights.names().find(is_table)) {
            (Some(false), _) => false,
            _ if !weights.contains(HEAD) => true,
            (_, None) => return Ok(Words { table: p.builder().root().param(HEAD, shape), is_head: true }),
            (Some(true), Some(table)) => weights.get(table)? == weights.get(HEAD)?,
            (None, Some(_)) => false,
        };
        Ok(Words { table: p.param(name, shape), is_head })
    }
}

impl<'g> Words<'g> {
    pub(super) fn logits(&self, x: Wire<'g>) -> Wire<'g> {
        match self.is_head {
            true => x.matmul(self.table.t()),
            false => linear_no_bias(x.builder().scope("lm_head"), x, self.table.dim(0)),
        }
    }
}
