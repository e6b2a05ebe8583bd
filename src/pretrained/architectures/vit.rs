//! The Vision Transformer (Dosovitskiy et al., 2020): an encoder over an image's patches and a class token.

use super::stack::Stack;
use super::{Architecture, Config, Vision, body, dense, floats, label_count, output_of, require_head};
use crate::nn::{conv2d, layer_norm, linear, merge_heads, split_heads};
use crate::{Attention, Builder, Definition, Diagram, Result, Weights};

struct Vit {
    channels: usize,
    /// Height and width.
    image: [usize; 2],
    patch: usize,
    stack: Stack,
    qkv_bias: bool,
    labels: usize,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    require_head(config, "ForImageClassification")?;
    // For the pooler, and for the head that restores masked patches.
    config.ignore(&["encoder_stride", "pooler_act", "pooler_output_size"]);
    let [patch, patch_width] = config.sides_or("patch_size", 16)?;
    if patch != patch_width {
        return Err(config.unsupported("patch_size", "square patches"));
    }
    Ok(Architecture::Vision(Box::new(Vit {
        channels: config.size_or("num_channels", 3)?,
        image: config.sides_or("image_size", 224)?,
        patch,
        stack: Stack::read_encoder(config)?,
        qkv_bias: config.get_or("qkv_bias", true)?,
        labels: label_count(config)?,
    })))
}

impl Vision for Vit {
    fn diagram(&self, weights: &Weights) -> Result<Diagram> {
        let Stack { layers, width, eps, .. } = self.stack;
        let g = Builder::new();
        let model = body(&g, weights, "vit");
        let count: usize = self.image.iter().map(|side| side / self.patch).product();
        let p = model.at("embeddings");
        let pixels = g.input("pixel_values", floats(("batch", self.channels, self.image[0], self.image[1])));
        let patches = conv2d(p.at("patch_embeddings.projection"), pixels, width, self.patch, self.patch, 0);
        let class = p.param("cls_token", (1, 1, width)).broadcast(("batch", 1, width));
        let tokens = class.concat(patches.reshape(("batch", width, count)).t(), 1);
        let mut x = output_of(p, tokens + p.param("position_embeddings", (1, count + 1, width)));
        let layer = self.layer()?;
        for index in 0..layers {
            let p = model.at("encoder.layer").at(index);
            x = output_of(p, p.call_n::<1>(&layer, &[x])[0]);
        }
        let class = layer_norm(model.at("layernorm"), x.slice(1, 0), eps);
        g.finish([("logits", linear(g.scope("classifier"), class, self.labels))])
    }
}

impl Vit {
    fn layer(&self) -> Result<Definition> {
        let Stack { width, heads, hidden, activation, eps, .. } = self.stack;
        let g = Builder::new();
        let x = g.input("x", floats(("batch", "length", width)));

        let norm = |name, x| output_of(g.scope(name), layer_norm(g.scope(name), x, eps));
        let p = g.scope("attention");
        let normed = norm("layernorm_before", x);
        let [q, k, v] = ["query", "key", "value"]
            .map(|name| split_heads(dense(p.at("attention").at(name), normed, width, self.qkv_bias), heads));
        let attended = merge_heads(q.attention(k, v, None, Attention::default()));
        let x = x + output_of(p, linear(p.at("output.dense"), attended, width));

        let normed = norm("layernorm_after", x);
        let p = g.scope("intermediate");
        let inner = output_of(p, activation(dense(p.at("dense"), normed, hidden, true)));
        Ok(g.finish([("y", x + linear(g.scope("output.dense"), inner, width))])?.define("encoder_layer"))
    }
}
