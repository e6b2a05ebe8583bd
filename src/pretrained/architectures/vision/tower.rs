//! The two transformers of CLIP and SigLIP, which differ in their settings and in what lies around them.

use super::patch_size;
use crate::Result;
use crate::nn::{embedding, merge_heads};
use crate::pretrained::architectures::block::{Block, feed_forward, norm, project_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Config, activation, dense, output_of};
use crate::pretrained::config::INERT;
use crate::pretrained::generation;
use crate::{Attention, Scope, Wire};

/// What a tower has unless its settings say otherwise. Checkpoints save only the differences.
#[derive(Clone, Copy)]
pub(super) struct Usual {
    pub(super) width: usize,
    pub(super) heads: usize,
    pub(super) activation: &'static str,
    pub(super) eps: f64,
}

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

/// The settings of the tower of this name, `text` or `vision`.
pub(super) fn settings(config: &Config, tower: &str) -> Result<Config> {
    let (older, newer) = (format!("{tower}_config_dict"), format!("{tower}_config"));
    let settings = config.section(config.either(&older, &newer))?.unwrap_or_default();
    // Older releases of Transformers saved every setting that any model might have.
    settings.ignore(INERT);
    settings.ignore(generation::SETTINGS);
    settings.ignore(&["add_cross_attention", "architectures", "is_decoder", "is_encoder_decoder", "model_type"]);
    settings.ignore(&["dropout", "initializer_factor", "projection_dim"]);
    settings.only("pruned_heads", serde_json::json!({}))?;
    Ok(settings)
}

fn stack(config: &Config, usual: Usual) -> Result<Stack> {
    let width = config.size_or("hidden_size", usual.width)?;
    let heads = config.size_or("num_attention_heads", usual.heads)?;
    if !width.is_multiple_of(heads) {
        return Err(config.invalid("num_attention_heads", format!("{heads} does not divide {width}")));
    }
    Ok(Stack {
        layers: config.raw("num_hidden_layers").map_or(Ok(12), |_| config.layers("num_hidden_layers"))?,
        width,
        heads,
        hidden: config.size_or("intermediate_size", 4 * usual.width)?,
        activation: activation(config, "hidden_act", usual.activation)?,
        eps: config.get_or("layer_norm_eps", usual.eps)?,
    })
}

impl TextTower {
    pub(super) fn read(config: &Config, usual: Usual, vocabulary: usize, positions: usize) -> Result<TextTower> {
        Ok(TextTower {
            stack: stack(config, usual)?,
            positions: config.size_or("max_position_embeddings", positions)?,
            vocabulary: config.size_or("vocab_size", vocabulary)?,
        })
    }

    /// From `i64[texts, length]` to `f32[texts, length, width]`.
    pub(super) fn states<'g>(&self, ids: Wire<'g>, attention: Attention) -> Result<Wire<'g>> {
        let (p, width) = (ids.builder().scope("text_model"), self.stack.width);
        let words = embedding(p.at("embeddings.token_embedding"), ids, self.vocabulary, width);
        let positions = p.param("embeddings.position_embedding.weight", (self.positions, width));
        let x = output_of(p.at("embeddings"), words + positions.narrow(0, 0, ids.dim(1)));
        Ok(norm(self.stack, p.at("final_layer_norm"), layers(self.stack, "text_layer", p, x, attention)?))
    }
}

impl ImageTower {
    pub(super) fn read(config: &Config, usual: Usual, patch: usize) -> Result<ImageTower> {
        config.only("num_channels", 3)?;
        let [height, width] = config.sides_or("image_size", 224)?;
        Ok(ImageTower { stack: stack(config, usual)?, shape: [3, height, width], patch: patch_size(config, patch)? })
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
