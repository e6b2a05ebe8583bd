//! What most language models share: a table of embeddings, a stack of layers, a norm and a head.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::head::{Head, Words};
use super::norm::Norm;
use super::{Decoder, multimodal, stacking};
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::{Architecture, Config, body, floats, output_of};
use crate::{Result, Scope, Weights, Wire};

/// All of a model but its layers.
pub(crate) struct Trunk {
    pub depth: usize,
    pub width: usize,
    pub context: usize,
    pub vocabulary: usize,
    pub norm: Norm,
    pub head: Head,
    /// What embeddings are multiplied by.
    pub input_scale: f64,
    pub names: TrunkNames,
    pub is_two_way: bool,
    /// For tensors that the family lays out in a way of its own.
    pub arrange: Box<dyn Fn(Weights) -> Result<Weights>>,
}

/// The modules that a checkpoint saves a trunk's parts under.
pub(crate) struct TrunkNames {
    pub body: &'static str,
    pub embeddings: &'static str,
    pub last_norm: &'static str,
}

type Body = Box<dyn for<'g> Fn(Scope<'g>, Wire<'g>, &mut DecoderState<'g>) -> Wire<'g>>;

pub(super) struct Transformer {
    trunk: Trunk,
    /// Layers of one name are alike, and share a definition.
    layers: Vec<(String, Body)>,
}

/// A layer, from its scope and the states `[batch, length, width]` to the next states.
pub(super) fn layer(
    name: impl Into<String>,
    body: impl for<'g> Fn(Scope<'g>, Wire<'g>, &mut DecoderState<'g>) -> Wire<'g> + 'static,
) -> (String, Body) {
    (name.into(), Box::new(body))
}

impl Trunk {
    /// Under Llama's names.
    pub fn read(config: &Config) -> Result<Trunk> {
        config.ignore(&["output_router_logits", "router_aux_loss_coef"]);
        Ok(Trunk {
            depth: config.layers("num_hidden_layers")?,
            width: config.size("hidden_size")?,
            context: config.size_or("max_position_embeddings", 2048)?,
            vocabulary: config.size("vocab_size")?,
            norm: Norm::new(config.get_or("rms_norm_eps", 1e-6)?),
            head: Head::read(config)?,
            input_scale: 1.0,
            names: TrunkNames { body: "model", embeddings: "embed_tokens", last_norm: "norm" },
            is_two_way: false,
            arrange: Box::new(Ok),
        })
    }

    /// The model, given the layer of each index.
    pub fn with_layers(self, layer: impl Fn(usize) -> (String, Body)) -> Result<Architecture> {
        let layers = (0..self.depth).map(layer).collect();
        Ok(Architecture::Decoder(Box::new(Transformer { trunk: self, layers })))
    }

    /// The scope of the body, the tokens' first states, and the table that those come from.
    pub fn embed<'g>(&self, ids: Wire<'g>, weights: &Weights) -> Result<(Scope<'g>, Wire<'g>, Words<'g>)> {
        let p = body(ids.builder(), weights, self.names.body);
        let name = self.names.embeddings;
        let words = self.head.words(p, &format!("{name}.weight"), [self.vocabulary, self.width], weights)?;
        let x = words.table.gather(ids, 0);
        Ok((p, output_of(p.at(name), if self.input_scale == 1.0 { x } else { x * self.input_scale }), words))
    }

    pub fn finish<'g>(&self, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        self.norm.of(p.at(self.names.last_norm), state.wanted(x))
    }
}

impl Decoder for Transformer {
    fn vocabulary(&self) -> usize {
        self.trunk.vocabulary
    }

    fn prefix(&self) -> &'static str {
        self.trunk.names.body
    }

    fn context_length(&self) -> usize {
        self.trunk.context
    }

    fn is_two_way(&self) -> bool {
        self.trunk.is_two_way
    }

    fn arrange(&self, weights: Weights) -> Result<Weights> {
        stacking::experts((self.trunk.arrange)(multimodal::text_weights(weights))?)
    }

    fn states<'g>(
        &self,
        ids: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<(Wire<'g>, Words<'g>)> {
        let (p, mut x, words) = self.trunk.embed(ids, weights)?;
        let mut definitions = HashMap::new();
        let states = floats(("batch", "length", self.trunk.width));
        for (index, (name, body)) in self.layers.iter().enumerate() {
            let definition = match definitions.entry(name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(state.layer(name, |g, state| body(g.root(), g.input("x", states.clone()), state))?)
                }
            };
            let p = p.at("layers").at(index);
            x = output_of(p, state.call(p, definition, &[x]));
        }
        Ok((self.trunk.finish(p, x, state), words))
    }
}
