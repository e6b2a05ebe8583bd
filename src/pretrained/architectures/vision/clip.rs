//! CLIP (Radford et al., 2021): a Vision Transformer, and a causal transformer whose end token stands for the text.

use serde_json::json;

use super::tower::{ImageTower, TextTower, settings};
use super::{DualEncoder, after_class_token, as_tokens};
use crate::nn::{conv2d_no_bias, linear_no_bias};
use crate::pretrained::architectures::block::norm;
use crate::pretrained::architectures::{Architecture, Config, require_head};
use crate::{Attention, DType, Result, Wire};

struct Clip {
    text: TextTower,
    image: ImageTower,
    dimensions: usize,
    /// `None` if it is whichever of a text's ids is the highest.
    end_token: Option<u32>,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    require_head(config, "CLIPModel")?;
    config.ignore(&["initializer_factor", "logit_scale_init_value"]);
    let text = json!({
        "vocab_size": 49_408, "max_position_embeddings": 77, "hidden_size": 512, "intermediate_size": 2048,
        "num_attention_heads": 8,
    });
    let both = json!({"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5});
    let text = settings(config, "text", text)?.or(both.clone());
    let vision = settings(config, "vision", json!({"patch_size": 32}))?.or(both);
    Ok(Architecture::Dual(Box::new(Clip {
        text: TextTower::read(&text)?,
        image: ImageTower::read(&vision)?,
        dimensions: config.size_or("projection_dim", 512)?,
        // The first checkpoints were saved with a wrong id, 2.
        end_token: Some(text.get_or("eos_token_id", 49_407)?).filter(|&id| id != 2),
    })))
}

impl DualEncoder for Clip {
    fn image_shape(&self) -> [usize; 3] {
        self.image.shape
    }

    fn max_tokens(&self) -> usize {
        self.text.positions
    }

    fn reads_padding(&self) -> bool {
        false
    }

    fn picks_one_text(&self) -> bool {
        true
    }

    fn see<'g>(&self, pixels: Wire<'g>) -> Result<Wire<'g>> {
        let ImageTower { stack, patch, .. } = self.image;
        let g = pixels.builder();
        let p = g.scope("vision_model");
        let patches = conv2d_no_bias(p.at("embeddings.patch_embedding"), pixels, stack.width, patch, patch, 0);
        let tokens = after_class_token(p.param("embeddings.class_embedding", [stack.width]), as_tokens(patches));
        // The checkpoints spell it so.
        let x = norm(stack, p.at("pre_layrnorm"), self.image.add_positions(p, tokens));
        let class = norm(stack, p.at("post_layernorm"), self.image.layers(p, x)?.slice(1, 0));
        Ok(linear_no_bias(g.scope("visual_projection"), class, self.dimensions))
    }

    fn read<'g>(&self, ids: Wire<'g>) -> Result<Wire<'g>> {
        let states = self.text.states(ids, Attention::default().causal(true))?;
        let ends = self.end_token.map_or(ids, |end| ids.eq(i64::from(end)).cast(DType::I64)).argmax(1);
        let last = states.take_along_axis(ends.reshape((ids.dim(0), 1, 1)), 1).squeeze(1);
        Ok(linear_no_bias(ids.builder().scope("text_projection"), last, self.dimensions))
    }

    fn logits<'g>(&self, cosines: Wire<'g>) -> Wire<'g> {
        cosines * cosines.builder().param("logit_scale", ()).exp()
    }
}
