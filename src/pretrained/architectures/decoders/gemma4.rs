//! Gemma 4: each layer has an embedding of its own for the token, full layers have wider heads, the last layers attend
//! to the keys and values of earlier ones, and experts may stand beside the feed-forward block.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::head::Words;
use super::parts::{Experts, FeedForward, HeadNorms, Kind, Router, Routes, SelfAttention, by_head, kinds, window};
use super::transformer::Trunk;
use super::{Decoder, gemma, multimodal, stacking};
use crate::nn::{embedding, merge_heads, split_heads};
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::rotary::Rotary;
use crate::pretrained::architectures::{Architecture, Config, dense, output_of};
use crate::{Result, Scope, Weights, Wire};

struct Gemma4 {
    trunk: Trunk,
    layers: Vec<Layer>,
    experts: Option<Experts>,
    /// The rows of the layers' own embeddings, and the width of each layer's.
    own_embeddings: Option<[usize; 2]>,
}

struct Layer {
    attention: SelfAttention,
    has_keys: bool,
    /// Otherwise they come from the projection that gives the keys.
    has_values: bool,
    mlp: FeedForward,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let config = &gemma::with_defaults(&config.or(json!({
        "vocab_size": 262_144, "sliding_window": 512,
        "rope_parameters": {
            "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
            "sliding_attention": {"rope_theta": 1e4},
        },
    })));
    // Only the tokens of a picture then look ahead.
    config.only("use_bidirectional_attention", "vision")?;
    config.ignore(&["num_experts", "top_k_experts", "moe_intermediate_size", "expert_intermediate_size"]);
    let trunk = gemma::read_trunk(config)?;
    let experts = match config.get_or("enable_moe_block", false)? {
        true => Some(Experts {
            router: Router::read(config)?,
            each: FeedForward::read(config, &trunk, "moe_intermediate_size")?,
        }),
        false => None,
    };
    let own_width = config.get_or("hidden_size_per_layer_input", 256)?;
    let own_embeddings = [config.size_or("vocab_size_per_layer_input", 262_144)?, own_width.min(1 << 30)];
    let layers = read_layers(config, &trunk)?;
    Ok(Architecture::Decoder(Box::new(Gemma4 {
        trunk,
        layers,
        experts,
        own_embeddings: (own_width > 0).then_some(own_embeddings),
    })))
}

fn read_layers(config: &Config, trunk: &Trunk) -> Result<Vec<Layer>> {
    let mut kinds = kinds(config, Kind::Sliding, |index| index % 6 == 5)?;
    kinds[trunk.depth - 1] = Kind::Full;
    let rotaries = Rotary::read_both(config, trunk.context)?;
    let window = window(config)?;
    let shares_values = config.get_or("attention_k_eq_v", false)?;
    let is_doubled = config.get_or("use_double_wide_mlp", false)?;
    let with_keys = trunk.depth.saturating_sub(config.get_or("num_kv_shared_layers", 0)?);
    let mlp = FeedForward::read(config, trunk, "intermediate_size")?;

    // The sizes of heads are listed by layer, or in older settings given once for the full layers.
    let listed: Option<BTreeMap<String, Map<String, Value>>> = config.get("per_layer_config")?;
    let mut of_full = Map::from_iter([("head_dim".to_owned(), config.size_or("global_head_dim", 512)?.into())]);
    let key_heads = config.raw("num_global_key_value_heads").filter(|_| shares_values);
    of_full.extend(key_heads.map(|heads| ("num_key_value_heads".to_owned(), heads.clone())));
    let layer = |(index, &kind): (usize, &Kind)| {
        let own = match &listed {
            Some(listed) => listed.iter().find(|(key, _)| key.parse() == Ok(index)).map(|(_, own)| own.clone()),
            None => (kind == Kind::Full).then(|| of_full.clone()),
        };
        let attention = SelfAttention::read_unturned(&config.with(own.unwrap_or_default()), trunk)?;
        let rotary = Some(rotaries[usize::from(kind == Kind::Sliding)].clone());
        let norms = HeadNorms::Each(trunk.norm);
        let settings = attention.settings.scale(1.0);
        Ok(Layer {
            attention: SelfAttention { rotary, norms, settings, ..attention }.sliding(kind, window),
            has_keys: index < with_keys,
            has_values: !(shares_values && kind == Kind::Full),
            mlp: FeedForward { hidden: mlp.hidden * if is_doubled && index >= with_keys { 2 } else { 1 }, ..mlp },
        })
    };
    kinds.iter().enumerate().map(layer).collect()
}

impl Decoder for Gemma4 {
    fn vocabulary(&self) -> usize {
        self.trunk.vocabulary
    }

    fn prefix(&self) -> &'static str {
        self.trunk.names.body
    }

    fn context_length(&self) -> usize {
        self.trunk.context
    }

    /// Checkpoints keep the projections that a layer which shares keys never uses.
    fn arrange(&self, weights: Weights) -> Result<Weights> {
        let mut weights = stacking::experts(multimodal::text_weights(weights))?;
        for (index, _) in self.layers.iter().enumerate().filter(|(_, layer)| !layer.has_keys) {
            for part in ["k_proj", "k_norm", "v_proj"] {
                weights.remove_stored(&format!("model.layers.{index}.self_attn.{part}.weight"));
            }
        }
        Ok(weights)
    }

    /// The layers are no definitions, since keys and values pass between them.
    fn states<'g>(
        &self,
        ids: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<(Wire<'g>, Words<'g>)> {
        let (p, mut x, words) = self.trunk.embed(ids, weights)?;
        let norm = self.trunk.norm;
        let embeddings = self.embed_for_layers(p, ids, x);
        for (index, layer) in self.layers.iter().enumerate() {
            let p = p.at("layers").at(index);
            let found = self.attend(layer, p.at("self_attn"), norm.of(p.at("input_layernorm"), x), state);
            x = x + norm.of(p.at("post_attention_layernorm"), found);
            x = x + norm.of(p.at("post_feedforward_layernorm"), self.feed_forward(layer, p, x));
            if let Some((all, [_, width])) = embeddings.zip(self.own_embeddings) {
                let gate = (layer.mlp.activation)(dense(p.at("per_layer_input_gate"), x, width, false));
                let own = dense(
                    p.at("per_layer_projection"),
                    gate * all.narrow(2, index, 1).squeeze(2),
                    self.trunk.width,
                    false,
                );
                x = x + norm.of(p.at("post_per_layer_input_norm"), own);
            }
            x = output_of(p, x * p.param("layer_scalar", [1]));
        }
        Ok((self.trunk.finish(p, x, state), words))
    }
}

impl Gemma4 {
    /// `[batch, length, layers, width]`: a row of a table, mixed with a projection of the first states.
    fn embed_for_layers<'g>(&self, p: Scope<'g>, ids: Wire<'g>, x: Wire<'g>) -> Option<Wire<'g>> {
        let [rows, width] = self.own_embeddings?;
        let depth = self.trunk.depth;
        let looked_up = embedding(p.at("embed_tokens_per_layer"), ids, rows, depth * width) * (width as f64).sqrt();
        let projected =
            dense(p.at("per_layer_model_projection"), x, depth * width, false) / (self.trunk.width as f64).sqrt();
        let normed = self.trunk.norm.of(p.at("per_layer_projection_norm"), by_head(projected, depth));
        Some((normed + by_head(looked_up, depth)) * std::f64::consts::FRAC_1_SQRT_2)
    }

    fn attend<'g>(&self, layer: &Layer, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        let attention @ &SelfAttention { heads, key_heads, settings, .. } = &layer.attention;
        let turn = attention.turn(x, state);
        let q = attention.queries(p, attention.input(p.at("q_proj"), x, heads), turn);
        if layer.has_keys {
            let k = attention.input(p.at("k_proj"), x, key_heads);
            let v = if layer.has_values { attention.input(p.at("v_proj"), x, key_heads) } else { k };
            let k = attention.keys(p, k, turn);
            state.remember(k, self.trunk.norm.scaled(split_heads(v, key_heads), 1.0), settings);
        }
        attention.output(p, merge_heads(state.recall(q, None, settings)))
    }

    fn feed_forward<'g>(&self, layer: &Layer, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let Trunk { norm, width, .. } = self.trunk;
        let made = layer.mlp.of(p.at("mlp"), norm.of(p.at("pre_feedforward_layernorm"), x));
        let Some(experts) = self.experts else { return made };
        let seen = norm.scaled(x, (width as f64).sqrt().recip()) * p.param("router.scale", [width]);
        let Routes { choices, shares } = experts.router.of(p.at("router.proj"), seen, None);
        let shares = shares * p.param("router.per_expert_scale", [experts.router.experts]).gather(choices, 0);
        let routed =
            experts.gated(p.at("experts"), norm.of(p.at("pre_feedforward_layernorm_2"), x), Routes { choices, shares });
        norm.of(p.at("post_feedforward_layernorm_1"), made) + norm.of(p.at("post_feedforward_layernorm_2"), routed)
    }
}
