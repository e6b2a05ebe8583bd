//! The two transformers of CLIP and SigLIP, which differ in their settings and in what lies around them.

use serde_json::{Value, json};

use super::patch_size;
use crate::nn::{embedding, merge_heads};
use crate::pretrained::architectures::block::{Block, feed_forward, norm, project_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Config, dense, output_of};
use crate::pretrained::config::{GENERATION, INERT};
use crate::{Attention, Result, Scope, Wire};

pub(super) struct TextTower {
    pub(super) stack: Stack,
    pub(super) positions: usize,
    vocabulary: usize,
}

pub(super) struct ImageTower {
    pub(super) stack: Stack,
    /// Channels, height and width.
    pub(super) shape: [usize; 3],
    pub(super) patch: usize,
}

/// The settings of the tower of this name, `text` or `vision`. Checkpoints save only what differs from the usual:
/// the sizes of BERT-base, unless the family has others.
pub(super) fn settings(config: &Config, tower: &str, usual: Value) -> Result<Config> {
    let (older, newer) = (format!("{tower}_config_dict"), format!("{tower}_config"));
    let settings = config.section(config.either(&older, &newer))?.unwrap_or_default();
    // Older releases of Transformers saved every setting that any model might have.
    settings.ignore(INERT);
    settings.ignore(GENERATION);
    settings.ignore(&["add_cross_attention", "architectures", "is_decoder", "is_encoder_decoder", "model_type"]);
    settings.ignore(&["dropout", "initializer_factor", "projection_dim"]);
    settings.only("pruned_heads", json!({}))?;
    let base =
        json!({"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12, "num_hidden_layers": 12});
    Ok(settings.or(usual).or(base))
}

impl TextTower {
    pub(super) fn read(config: &Config) -> Result<TextTower> {
        Ok(TextTower {
            stack: Stack::read_encoder(config)?,
            positions: config.size("max_position_embeddings")?,
            vocabulary: config.size("vocab_size")?,
        })
    }

    /// From `i64[texts, length]` to `f32[texts, length, width]`.
    pub(super) fn states<'g>(&self, ids: Wire<'g>, attention: Attention) -> Result<Wire<'g>> {
        let p = ids.builder().scope("text_model");
        let width = self.stack.width;
        let words = embedding(p.at("embeddings.token_embedding"), ids, self.vocabulary, width);
        let positions = p.param("embeddings.position_embedding.weight", (self.positions, width));
        let x = output_of(p.at("embeddings"), words + positions.narrow(0, 0, ids.dim(1)));
        Ok(norm(self.stack, p.at("final_layer_norm"), layers(self.stack, "text_layer", p, x, attention)?))
    }
}

impl ImageTower {
    pub(super) fn read(config: &Config) -> Result<ImageTower> {
        config.only("num_channels", 3)?;
        let [height, width] = config.sides_or("image_size", 224)?;
        Ok(ImageTower {
            stack: Stack::read_encoder(config)?,
            shape: [3, height, width],
            patch: patch_size(config, 16)?,
        })
    }

    pub(super) fn add_positions<'g>(&self, p: Scope<'g>, tokens: Wire<'g>) -> Wire<'g> {
        let p = p.at("embeddings");
        output_of(p, tokens + p.param("position_embedding.weight", (tokens.dim(1), self.stack.width)))
    }

    pub(super) fn layers<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Result<Wire<'g>> {
        layers(self.stack, "image_layer", p, x, Attention::default())
    }
}

fn layers<'g>(stack: Stack, name: &str, p: Scope<'g>, x: Wire<'g>, attention: Attention) -> Result<Wire<'g>> {
    let layer = Block::define(name, stack.width, [], |p, x, []| {
        let normed = norm(stack, p.at("layer_norm1"), x);
        let [q, k, v] = project_heads(stack, p.at("self_attn"), ["q_proj", "k_proj", "v_proj"], normed, true);
        let attended = merge_heads(q.attention(k, v, None, attention));
        let x = x + dense(p.at("self_attn.out_proj"), attended, stack.width, true);
        x + feed_forward(stack, p.at("mlp"), ["fc1", "fc2"], norm(stack, p.at("layer_norm2"), x))
    })?;
    Ok(layer.repeat(p.at("encoder.layers"), stack.layers, x))
}
