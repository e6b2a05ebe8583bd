//! ResNet (He et al., 2015): stages of residual blocks, each stage at half the resolution of the last.

use super::{Activation, Architecture, Config, Vision, activation, body, floats, label_count, output_of, require_head};
use crate::nn::{batch_norm, conv2d_no_bias, linear};
use crate::{Builder, Definition, Diagram, Pool, Result, Scope, Weights, Window, Wire};

struct ResNet {
    channels: usize,
    stem: usize,
    /// Each stage's channels and number of blocks.
    stages: Vec<(usize, usize)>,
    bottleneck: bool,
    first_stage_strides: bool,
    /// Whether a bottleneck strides in its first convolution, as in the paper, or in its second.
    strides_early: bool,
    activation: Activation,
    labels: usize,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    require_head(config, "ForImageClassification")?;
    // For use as another model's backbone.
    config.ignore(&["out_features", "out_indices", "stage_names"]);
    let (widths, depths) = (config.sizes("hidden_sizes")?, config.depths("depths")?);
    if widths.len() != depths.len() {
        return Err(config.invalid("depths", "it is not as long as `hidden_sizes`"));
    }
    Ok(Architecture::Vision(Box::new(ResNet {
        channels: config.size_or("num_channels", 3)?,
        stem: config.size_or("embedding_size", 64)?,
        stages: widths.into_iter().zip(depths).collect(),
        bottleneck: config.choice("layer_type", "bottleneck", &[("basic", false), ("bottleneck", true)])?,
        first_stage_strides: config.get_or("downsample_in_first_stage", false)?,
        strides_early: config.get_or("downsample_in_bottleneck", false)?,
        activation: activation(config, "hidden_act", "relu")?,
        labels: label_count(config)?,
    })))
}

impl Vision for ResNet {
    fn diagram(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let p = body(&g, weights, "resnet");
        let pixels = g.input("pixel_values", floats(("batch", self.channels, "height", "width")));
        let x = (self.activation)(convolve(p.at("embedder.embedder"), pixels, self.stem, 7, 2));
        let window = Window::new([1, 1, 3, 3]).strides([1, 1, 2, 2]).padding([[0, 0], [0, 0], [1, 1], [1, 1]]);
        let mut x = output_of(p.at("embedder"), x.reduce_window(Pool::Max, window));
        let mut inputs = self.stem;
        for (stage, &(outputs, depth)) in self.stages.iter().enumerate() {
            let stride = if stage > 0 || self.first_stage_strides { 2 } else { 1 };
            let entry = self.block(&format!("stage{stage}_entry"), inputs, outputs, stride)?;
            let repeated = self.block(&format!("stage{stage}_block"), outputs, outputs, 1)?;
            for index in 0..depth {
                let block = if index == 0 { &entry } else { &repeated };
                let p = p.at("encoder.stages").at(stage).at("layers").at(index);
                x = output_of(p, p.call_n::<1>(block, &[x])[0]);
            }
            inputs = outputs;
        }
        g.finish([("logits", linear(g.scope("classifier.1"), x.mean([2, 3]), self.labels))])
    }
}

impl ResNet {
    fn block(&self, name: &str, inputs: usize, outputs: usize, stride: usize) -> Result<Definition> {
        let g = Builder::new();
        let (p, x) = (g.scope("layer"), g.input("x", floats(("batch", inputs, "height", "width"))));
        let residual = if self.bottleneck {
            let (early, late) = if self.strides_early { (stride, 1) } else { (1, stride) };
            let y = convolve(p.at(0), x, outputs / 4, 1, early).relu();
            let y = convolve(p.at(1), y, outputs / 4, 3, late).relu();
            convolve(p.at(2), y, outputs, 1, 1)
        } else {
            convolve(p.at(1), convolve(p.at(0), x, outputs, 3, stride).relu(), outputs, 3, 1)
        };
        let changes_shape = inputs != outputs || stride != 1;
        let shortcut = if changes_shape { convolve(g.scope("shortcut"), x, outputs, 1, stride) } else { x };
        Ok(g.finish([("y", (self.activation)(residual + shortcut))])?.define(name))
    }
}

fn convolve<'g>(p: Scope<'g>, x: Wire<'g>, outputs: usize, size: usize, stride: usize) -> Wire<'g> {
    batch_norm(p.at("normalization"), conv2d_no_bias(p.at("convolution"), x, outputs, size, stride, size / 2), 1e-5)
}
