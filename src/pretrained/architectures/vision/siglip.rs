//! SigLIP (Zhai et al., 2023): CLIP that judges each pair of an image and a text alone. A learned query gathers the
//! patches, and the text's tokens all see each other, padding included.

use serde_json::json;

use super::tower::{ImageTower, TextTower, settings};
use super::{DualEncoder, as_tokens};
use crate::nn::{conv2d, linear, split_heads};
use crate::pretrained::architectures::block::{attend, feed_forward, norm};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, require_head};
use crate::{Attention, Result, Scope, Wire};

struct Siglip {
    text: TextTower,
    image: ImageTower,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    require_head(config, "SiglipModel")?;
    config.ignore(&["initializer_factor"]);
    let both = json!({"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6});
    let text = settings(config, "text", both.clone())?.or(json!({"vocab_size": 32_000, "max_position_embeddings": 64}));
    let vision = settings(config, "vision", both)?;
    let image = ImageTower::read(&vision)?;
    vision.only("vision_use_head", true)?;
    text.only("projection_size", image.stack.width)?;
    Ok(Architecture::Dual(Box::new(Siglip { text: TextTower::read(&text)?, image })))
}

impl DualEncoder for Siglip {
    fn image_shape(&self) -> [usize; 3] {
        self.image.shape
    }

    fn max_tokens(&self) -> usize {
        self.text.positions
    }

    fn reads_padding(&self) -> bool {
        true
    }

    fn picks_one_text(&self) -> bool {
        false
    }

    fn see<'g>(&self, pixels: Wire<'g>) -> Result<Wire<'g>> {
        let ImageTower { stack, patch, .. } = self.image;
        let p = pixels.builder().scope("vision_model");
        let patches = conv2d(p.at("embeddings.patch_embedding"), pixels, stack.width, patch, patch, 0);
        let x = self.image.layers(p, self.image.add_positions(p, as_tokens(patches)))?;
        Ok(self.gather_patches(p.at("head"), norm(stack, p.at("post_layernorm"), x)))
    }

    fn read<'g>(&self, ids: Wire<'g>) -> Result<Wire<'g>> {
        let last = self.text.states(ids, Attention::default())?.slice(1, -1);
        Ok(linear(ids.builder().scope("text_model.head"), last, self.image.stack.width))
    }

    fn logits<'g>(&self, cosines: Wire<'g>) -> Wire<'g> {
        let g = cosines.builder();
        cosines * g.param("logit_scale", [1]).exp() + g.param("logit_bias", [1])
    }
}

impl Siglip {
    /// From `f32[images, patches, width]` to `f32[images, width]`.
    fn gather_patches<'g>(&self, p: Scope<'g>, patches: Wire<'g>) -> Wire<'g> {
        let stack @ Stack { width, heads, .. } = self.image.stack;
        let probe = p.param("probe", (1, 1, width)).broadcast((patches.dim(0), 1, width));
        let weights = p.param("attention.in_proj_weight", (3 * width, width)).split_n::<3>(0);
        let biases = p.param("attention.in_proj_bias", [3 * width]).split_n::<3>(0);
        let project = |part: usize, x: Wire<'g>| split_heads(x.matmul(weights[part].t()) + biases[part], heads);
        let attended = attend([project(0, probe), project(1, patches), project(2, patches)], None);
        let x = linear(p.at("attention.out_proj"), attended.squeeze(1), width);
        x + feed_forward(stack, p.at("mlp"), ["fc1", "fc2"], norm(stack, p.at("layernorm"), x))
    }
}
