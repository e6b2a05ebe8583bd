//! Models of images, and those that place images and texts in one space.

mod clip;
mod convnext;
mod dinov2;
mod dual;
mod resnet;
mod siglip;
mod tower;
mod vit;

pub(crate) use dual::DualEncoder;

use super::{Architecture, Config, Reader, body, floats, label_count, require_head};
use crate::nn::linear;
use crate::pretrained::Task;
use crate::{Builder, Diagram, Dim, Result, Scope, Weights, Wire};

/// By `model_type`.
pub(super) const VISION: &[(&str, Reader)] = &[
    ("clip", clip::read),
    ("convnext", convnext::read),
    ("dinov2", dinov2::read),
    ("resnet", resnet::read),
    ("siglip", siglip::read),
    ("vit", vit::read),
];

/// How the names end of tensors that checkpoints often hold, and that a model has no need of.
pub(super) const SPARE: &[&str] =
    &[".num_batches_tracked", ".mask_token", ".position_ids", "pooler.dense.weight", "pooler.dense.bias"];

/// What one family has of its own. The scope `p` is that of the model's body; a head's params lie outside it.
trait Backbone {
    /// The name under which the body is saved beside a head.
    fn prefix(&self) -> &'static str;

    /// The height and width of its images, unless it takes any.
    fn sides(&self) -> Option<[usize; 2]> {
        None
    }

    fn see<'g>(&self, p: Scope<'g>, pixels: Wire<'g>) -> Result<Seen<'g>>;

    /// `f32[batch, labels]`
    fn logits<'g>(&self, Seen { vector, .. }: Seen<'g>, labels: usize) -> Wire<'g> {
        linear(vector.builder().scope("classifier"), vector, labels)
    }
}

/// What a backbone makes of a batch.
#[derive(Clone, Copy)]
struct Seen<'g> {
    /// The last state of each patch or place.
    states: Wire<'g>,
    /// `f32[batch, width]`, for each image as a whole.
    vector: Wire<'g>,
}

pub(crate) struct Vision {
    backbone: Box<dyn Backbone>,
    channels: usize,
    /// `None` if it was saved without a head.
    labels: Option<usize>,
}

/// Reads the settings that all families share.
fn vision(config: &Config, backbone: impl Backbone + 'static) -> Result<Architecture> {
    require_head(config, "ForImageClassification")?;
    // For training, and for use as another model's backbone.
    config.ignore(&["drop_path_rate", "out_features", "out_indices", "stage_names"]);
    let classes = config.list::<String>("architectures")?;
    let has_head = classes.is_empty() || classes.iter().any(|class| class.contains("For"));
    Ok(Architecture::Vision(Vision {
        backbone: Box::new(backbone),
        channels: config.size_or("num_channels", 3)?,
        labels: has_head.then(|| label_count(config)).transpose()?,
    }))
}

impl Vision {
    pub(crate) fn task(&self) -> Task {
        if self.labels.is_some() { Task::ClassifyImage } else { Task::EmbedImage }
    }

    /// From `pixel_values` to `logits`; or, without a head, to `last_hidden_state` and `image_embeds`.
    pub(crate) fn diagram(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let seen = self.see(&g, weights)?;
        match self.labels {
            Some(labels) => g.finish([("logits", self.backbone.logits(seen, labels))]),
            None => g.finish([("last_hidden_state", seen.states), ("image_embeds", seen.vector)]),
        }
    }

    /// From `pixel_values` to `image_embeds`, whatever the head.
    pub(crate) fn embedding(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        g.finish([("image_embeds", self.see(&g, weights)?.vector)])
    }

    fn see<'g>(&self, g: &'g Builder, weights: &Weights) -> Result<Seen<'g>> {
        let any_sides = ["height", "width"].map(Dim::symbol);
        let [height, width] = self.backbone.sides().map_or(any_sides, |sides| sides.map(Dim::from));
        let pixels = g.input("pixel_values", floats(("batch", self.channels, height, width)));
        self.backbone.see(body(g, weights, self.backbone.prefix()), pixels)
    }
}

/// Each stage's channels and number of blocks.
fn stages(config: &Config) -> Result<Vec<(usize, usize)>> {
    let (widths, depths) = (config.sizes("hidden_sizes")?, config.depths("depths")?);
    if widths.len() != depths.len() {
        return Err(config.invalid("depths", "it is not as long as `hidden_sizes`"));
    }
    Ok(widths.into_iter().zip(depths).collect())
}

fn patch_size(config: &Config, usual: usize) -> Result<usize> {
    match config.sides_or("patch_size", usual)? {
        [height, width] if height == width => Ok(height),
        _ => Err(config.unsupported("patch_size", "square patches")),
    }
}

/// From `[batch, width, rows, columns]` to a token for each patch, `[batch, rows * columns, width]`.
fn as_tokens(patches: Wire<'_>) -> Wire<'_> {
    let [batch, width, rows, columns] = patches.shape_n();
    patches.reshape((batch, width, rows * columns)).t()
}

/// Puts a learned token, which will stand for the whole image, before each image's own.
fn after_class_token<'g>(class: Wire<'g>, tokens: Wire<'g>) -> Wire<'g> {
    class.broadcast((tokens.dim(0), 1, tokens.dim(2))).concat(tokens, 1)
}
