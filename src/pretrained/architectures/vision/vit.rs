//! The Vision Transformer (Dosovitskiy et al., 2020): an encoder over an image's patches and a class token.

use super::{Backbone, Seen, after_class_token, as_tokens, patch_size, vision};
use crate::nn::{conv2d, layer_norm, linear};
use crate::pretrained::architectures::block::{Block, attend, norm, project_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, dense, output_of};
use crate::{Result, Scope, Wire};

struct Vit {
    /// Height and width.
    image: [usize; 2],
    patch: usize,
    stack: Stack,
    qkv_bias: bool,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // For the pooler, and for the head that restores masked patches.
    config.ignore(&["encoder_stride", "pooler_act", "pooler_output_size"]);
    let model = Vit {
        image: config.sides_or("image_size", 224)?,
        patch: patch_size(config, 16)?,
        stack: Stack::read_encoder(config)?,
        qkv_bias: config.get_or("qkv_bias", true)?,
    };
    vision(config, model)
}

impl Backbone for Vit {
    fn prefix(&self) -> &'static str {
        "vit"
    }

    fn sides(&self) -> Option<[usize; 2]> {
        Some(self.image)
    }

    fn see<'g>(&self, model: Scope<'g>, pixels: Wire<'g>) -> Result<Seen<'g>> {
        let stack @ Stack { layers, width, hidden, activation, eps, .. } = self.stack;
        let p = model.at("embeddings");
        let patches = conv2d(p.at("patch_embeddings.projection"), pixels, width, self.patch, self.patch, 0);
        let tokens = after_class_token(p.param("cls_token", (1, 1, width)), as_tokens(patches));
        let x = output_of(p, tokens + p.param("position_embeddings", (1, tokens.dim(1), width)));

        let layer = Block::define("encoder_layer", width, [], |p, x, []| {
            let x = x + attention(stack, p.at("attention"), norm(stack, p.at("layernorm_before"), x), self.qkv_bias);
            let normed = norm(stack, p.at("layernorm_after"), x);
            let inner = activation(dense(p.at("intermediate.dense"), normed, hidden, true));
            x + linear(p.at("output.dense"), output_of(p.at("intermediate"), inner), width)
        })?;
        let states = layer_norm(model.at("layernorm"), layer.repeat(model.at("encoder.layer"), layers, x), eps);
        Ok(Seen { states, vector: states.slice(1, 0) })
    }
}

pub(super) fn attention<'g>(stack: Stack, p: Scope<'g>, x: Wire<'g>, qkv_bias: bool) -> Wire<'g> {
    let heads = project_heads(stack, p.at("attention"), ["query", "key", "value"], x, qkv_bias);
    output_of(p, linear(p.at("output.dense"), attend(heads, None), stack.width))
}
