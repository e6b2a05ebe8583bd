//! ConvNeXt (Liu et al., 2022): a ResNet whose block has the shape of a transformer's, with a wide depthwise
//! convolution in place of attention.

use super::{Backbone, Seen, patch_size, stages, vision};
use crate::nn::{conv2d, layer_norm, linear};
use crate::pretrained::architectures::{Activation, Architecture, Config, activation, floats, output_of};
use crate::{Builder, Conv, Definition, Result, Scope, Wire};

/// Of every norm but the last.
const EPS: f64 = 1e-6;

struct ConvNext {
    patch: usize,
    /// Each stage's channels and number of blocks.
    stages: Vec<(usize, usize)>,
    activation: Activation,
    scales_blocks: bool,
    last_eps: f64,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // It takes any size.
    config.ignore(&["image_size"]);
    let stages = stages(config)?;
    config.only("num_stages", stages.len())?;
    let model = ConvNext {
        patch: patch_size(config, 4)?,
        stages,
        activation: activation(config, "hidden_act", "gelu")?,
        scales_blocks: config.get_or("layer_scale_init_value", 1e-6)? > 0.0,
        last_eps: config.get_or("layer_norm_eps", 1e-12)?,
    };
    vision(config, model)
}

impl Backbone for ConvNext {
    fn prefix(&self) -> &'static str {
        "convnext"
    }

    fn see<'g>(&self, model: Scope<'g>, pixels: Wire<'g>) -> Result<Seen<'g>> {
        let mut x = pixels;
        for (stage, &(channels, depth)) in self.stages.iter().enumerate() {
            let p = model.at("encoder.stages").at(stage);
            x = if stage == 0 {
                let p = model.at("embeddings");
                let patches = conv2d(p.at("patch_embeddings"), x, channels, self.patch, self.patch, 0);
                output_of(p, norm_channels(p.at("layernorm"), patches))
            } else {
                let p = p.at("downsampling_layer");
                conv2d(p.at(1), norm_channels(p.at(0), x), channels, 2, 2, 0)
            };
            let block = self.block(&format!("stage{stage}_block"), channels)?;
            for index in 0..depth {
                let p = p.at("layers").at(index);
                x = output_of(p, p.call_n::<1>(&block, &[x])[0]);
            }
        }
        Ok(Seen { states: x, vector: layer_norm(model.at("layernorm"), x.mean([2, 3]), self.last_eps) })
    }
}

impl ConvNext {
    fn block(&self, name: &str, channels: usize) -> Result<Definition> {
        let g = Builder::new();
        let p = g.root();
        let x = g.input("x", floats(("batch", channels, "height", "width")));
        let depthwise = Conv::default().padding([[3, 3]; 2]).groups(channels as i64);
        let filters = p.param("dwconv.weight", (channels, 1, 7, 7));
        let mixed = x.conv(filters, Some(p.param("dwconv.bias", [channels])), depthwise);

        let normed = layer_norm(p.at("layernorm"), channels_last(mixed), EPS);
        let mut y = linear(p.at("pwconv2"), (self.activation)(linear(p.at("pwconv1"), normed, 4 * channels)), channels);
        if self.scales_blocks {
            y = y * p.param("layer_scale_parameter", [channels]);
        }
        Ok(g.finish([("y", x + channels_first(y))])?.define(name))
    }
}

fn norm_channels<'g>(p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
    channels_first(layer_norm(p, channels_last(x), EPS))
}

fn channels_last(x: Wire<'_>) -> Wire<'_> {
    x.transpose([0, 2, 3, 1])
}

fn channels_first(x: Wire<'_>) -> Wire<'_> {
    x.transpose([0, 3, 1, 2])
}
