//! DINOv2 (Oquab et al., 2023): a Vision Transformer that scales what each block adds, and stretches its table of
//! positions over an image of any size. The largest has a gated feed-forward block.

use super::{Backbone, Seen, after_class_token, as_tokens, patch_size, vision, vit};
use crate::nn::{conv2d, linear};
use crate::pretrained::architectures::block::{Block, feed_forward, norm};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, activation, dense, output_of};
use crate::{Builder, DType, Dim, Result, Scope, Wire};

struct Dinov2 {
    patch: usize,
    /// The patches along each side of the table of positions.
    grid: usize,
    stack: Stack,
    qkv_bias: bool,
    is_gated: bool,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // For training, and for use as another model's backbone.
    config.ignore(&["layerscale_value", "use_mask_token", "apply_layernorm", "reshape_hidden_states"]);
    let patch = patch_size(config, 14)?;
    let grid = match config.sides_or("image_size", 224)? {
        [height, width] if height == width && height >= patch => height / patch,
        _ => return Err(config.unsupported("image_size", "a square that holds a patch")),
    };
    let width = config.size("hidden_size")?;
    let is_gated = config.get_or("use_swiglu_ffn", false)?;
    let hidden = match width as f64 * config.get_or("mlp_ratio", 4.0)? {
        // With its third matrix, a gated block keeps the size of a plain one.
        plain @ 1.0..1e9 if is_gated => (plain as usize * 2 / 3).next_multiple_of(8),
        plain @ 1.0..1e9 => plain as usize,
        _ => return Err(config.invalid("mlp_ratio", "it gives no usable width")),
    };
    let stack = Stack {
        layers: config.layers("num_hidden_layers")?,
        width,
        heads: config.divisor("num_attention_heads", width)?,
        hidden,
        activation: activation(config, "hidden_act", "gelu")?,
        eps: config.get_or("layer_norm_eps", 1e-6)?,
    };
    vision(config, Dinov2 { patch, grid, stack, qkv_bias: config.get_or("qkv_bias", true)?, is_gated })
}

impl Backbone for Dinov2 {
    fn prefix(&self) -> &'static str {
        "dinov2"
    }

    fn see<'g>(&self, model: Scope<'g>, pixels: Wire<'g>) -> Result<Seen<'g>> {
        let stack @ Stack { layers, width, .. } = self.stack;
        let p = model.at("embeddings");
        let patches = conv2d(p.at("patch_embeddings.projection"), pixels, width, self.patch, self.patch, 0);
        let tokens = after_class_token(p.param("cls_token", (1, 1, width)), as_tokens(patches));
        let x = output_of(p, tokens + self.positions(p, patches.dim(2), patches.dim(3)));

        let layer = Block::define("encoder_layer", width, [], |p, x, []| {
            let attended = vit::attention(stack, p.at("attention"), norm(stack, p.at("norm1"), x), self.qkv_bias);
            let x = x + attended * p.param("layer_scale1.lambda1", [width]);
            let fed = self.feed_forward(p.at("mlp"), norm(stack, p.at("norm2"), x));
            x + fed * p.param("layer_scale2.lambda1", [width])
        })?;
        let states = norm(stack, model.at("layernorm"), layer.repeat(model.at("encoder.layer"), layers, x));
        Ok(Seen { states, vector: states.slice(1, 0) })
    }

    fn logits<'g>(&self, Seen { states, vector }: Seen<'g>, labels: usize) -> Wire<'g> {
        let patches = states.slice(1, 1..).mean(1);
        linear(states.builder().scope("classifier"), vector.concat(patches, 1), labels)
    }
}

impl Dinov2 {
    /// For the class token and each patch, `f32[1, 1 + rows * columns, width]`.
    fn positions<'g>(&self, p: Scope<'g>, rows: Dim, columns: Dim) -> Wire<'g> {
        let grid = self.grid;
        let width = self.stack.width;
        let table = p.param("position_embeddings", (1, 1 + grid * grid, width));
        let taps = [(0, rows), (1, columns)].map(|(axis, size)| {
            let [places, weights] = bicubic_taps(p.builder(), grid, size);
            (axis, places, weights)
        });
        let stretched = table.slice(1, 1..).reshape((grid, grid, width)).resample(&taps);
        table.slice(1, ..1).concat(stretched.reshape((1, rows * columns, width)), 1)
    }

    fn feed_forward<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        if !self.is_gated {
            return feed_forward(self.stack, p, ["fc1", "fc2"], x);
        }
        let [gate, up] = dense(p.at("weights_in"), x, 2 * self.stack.hidden, true).split_n(-1);
        dense(p.at("weights_out"), gate.silu() * up, self.stack.width, true)
    }
}

/// For each new place, the four old ones around it and their weights: Keys' cubic with PyTorch's a = -3/4.
fn bicubic_taps(g: &Builder, old: usize, new: Dim) -> [Wire<'_>; 2] {
    const A: f64 = -0.75;
    let step = old as f64 / g.dim(new).cast(DType::F64);
    let centres = ((g.arange(DType::I64, 0, new, 1).cast(DType::F64) + 0.5) * step - 0.5).unsqueeze(1);
    let places = centres.floor() + g.arange(DType::F64, -1, 3, 1);
    let distance = (places - centres).abs();
    let near = ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0;
    let far = A * (((distance - 5.0) * distance + 8.0) * distance - 4.0);
    [places.cast(DType::I64).maximum(0).minimum(old as i64 - 1), distance.le(1.0).select(near, far).cast(DType::F32)]
}
