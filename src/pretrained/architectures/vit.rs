//! The Vision Transformer (Dosovitskiy et al., 2020): an encoder over an image's patches and a class token.

use super::{Activation, Architecture, Config, Vision, activation, body, floats, label_count, require_head};
use crate::nn::{conv2d, layer_norm, linear, linear_no_bias, merge_heads, split_heads};
use crate::{Attention, Builder, Definition, Diagram, Result, Weights};

struct Vit {
    channels: usize,
    image: usize,
    patch: usize,
    width: usize,
    heads: usize,
    hidden: usize,
    layers: usize,
    activation: Activation,
    eps: f64,
    qkv_bias: bool,
    labels: usize,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    require_head(config, "ForImageClassification")?;
    let width = config.size("hidden_size")?;
    Ok(Architecture::Vision(Box::new(Vit {
        channels: config.size_or("num_channels", 3)?,
        image: config.size_or("image_size", 224)?,
        patch: config.size_or("patch_size", 16)?,
        width,
        heads: config.divisor("num_attention_heads", width)?,
        hidden: config.size("intermediate_size")?,
        layers: config.layers("num_hidden_layers")?,
        activation: activation(config, "hidden_act", "gelu")?,
        eps: config.get_or("layer_norm_eps", 1e-12)?,
        qkv_bias: config.get_or("qkv_bias", true)?,
        labels: label_count(config)?,
    })))
}

impl Vision for Vit {
    fn diagram(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let (model, count) = (body(&g, weights, "vit"), (self.image / self.patch).pow(2));
        let p = model.at("embeddings");
        let pixels = g.input("pixel_values", floats(("batch", self.channels, self.image, self.image)));
        let patches = conv2d(p.at("patch_embeddings.projection"), pixels, self.width, self.patch, self.patch, 0);
        let class = p.param("cls_token", (1, 1, self.width)).broadcast(("batch", 1, self.width));
        let tokens = class.concat(patches.reshape(("batch", self.width, count)).t(), 1);
        let mut x = tokens + p.param("position_embeddings", (1, count + 1, self.width));
        let layer = self.layer()?;
        for index in 0..self.layers {
            [x] = model.at("encoder.layer").at(index).call_n(&layer, &[x]);
        }
        let class = layer_norm(model.at("layernorm"), x.slice(1, 0), self.eps);
        g.finish([("logits", linear(g.scope("classifier"), class, self.labels))])
    }
}

impl Vit {
    fn layer(&self) -> Result<Definition> {
        let g = Builder::new();
        let x = g.input("x", floats(("batch", "length", self.width)));

        let (p, normed) = (g.scope("attention"), layer_norm(g.scope("layernorm_before"), x, self.eps));
        let project =
            |p| if self.qkv_bias { linear(p, normed, self.width) } else { linear_no_bias(p, normed, self.width) };
        let [q, k, v] =
            ["query", "key", "value"].map(|name| split_heads(project(p.at("attention").at(name)), self.heads));
        let x =
            x + linear(p.at("output.dense"), merge_heads(q.attention(k, v, None, Attention::default())), self.width);

        let normed = layer_norm(g.scope("layernorm_after"), x, self.eps);
        let hidden = (self.activation)(linear(g.scope("intermediate.dense"), normed, self.hidden));
        Ok(g.finish([("y", x + linear(g.scope("output.dense"), hidden, self.width))])?.define("encoder_layer"))
    }
}
