//! ResNet (He et al., 2015): stages of residual blocks, each stage at half the resolution of the last.

use super::{Backbone, Seen, stages, vision};
use crate::nn::{batch_norm, conv2d_no_bias, linear};
use crate::pretrained::architectures::{Activation, Architecture, Config, activation, floats, output_of};
use crate::{Builder, Definition, Pool, Result, Scope, Window, Wire};

struct ResNet {
    stem: usize,
    /// Each stage's channels and number of blocks.
    stages: Vec<(usize, usize)>,
    bottleneck: bool,
    first_stage_strides: bool,
    /// Whether a bottleneck strides in its first convolution, as in the paper, or in its second.
    strides_early: bool,
    activation: Activation,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let model = ResNet {
        stem: config.size_or("embedding_size", 64)?,
        stages: stages(config)?,
        bottleneck: config.choice("layer_type", "bottleneck", &[("basic", false), ("bottleneck", true)])?,
        first_stage_strides: config.get_or("downsample_in_first_stage", false)?,
        strides_early: config.get_or("downsample_in_bottleneck", false)?,
        activation: activation(config, "hidden_act", "relu")?,
    };
    vision(config, model)
}

impl Backbone for ResNet {
    fn prefix(&self) -> &'static str {
        "resnet"
    }

    fn see<'g>(&self, p: Scope<'g>, pixels: Wire<'g>) -> Result<Seen<'g>> {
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
        Ok(Seen { states: x, vector: x.mean([2, 3]) })
    }

    fn logits<'g>(&self, Seen { vector, .. }: Seen<'g>, labels: usize) -> Wire<'g> {
        linear(vector.builder().scope("classifier.1"), vector, labels)
    }
}

impl ResNet {
    fn block(&self, name: &str, inputs: usize, outputs: usize, stride: usize) -> Result<Definition> {
        let g = Builder::new();
        let p = g.scope("layer");
        let x = g.input("x", floats(("batch", inputs, "height", "width")));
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
