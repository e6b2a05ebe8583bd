//! Pairs of encoders, one for images and one for texts, whose vectors are compared by their cosine.

use crate::pretrained::architectures::floats;
use crate::{Builder, Diagram, Result, Wire, keepdims};

pub(crate) trait DualEncoder {
    /// The channels, height and width of an image.
    fn image_shape(&self) -> [usize; 3];

    fn max_tokens(&self) -> usize;

    /// Whether it was trained on texts padded to `max_tokens`, and reads the padding as part of them.
    fn reads_padding(&self) -> bool;

    /// Whether it was trained to pick one text for an image, rather than to judge each pair alone.
    fn picks_one_text(&self) -> bool;

    /// `f32[images, dimensions]`, of any length.
    fn see<'g>(&self, pixels: Wire<'g>) -> Result<Wire<'g>>;

    /// From `i64[texts, length]`, padded on the right, to `f32[texts, dimensions]`, of any length.
    fn read<'g>(&self, ids: Wire<'g>) -> Result<Wire<'g>>;

    fn logits<'g>(&self, cosines: Wire<'g>) -> Wire<'g>;
}

impl dyn DualEncoder {
    /// Declares `pixel_values`, and gives a unit vector for each image.
    pub(crate) fn image_vectors<'g>(&self, g: &'g Builder) -> Result<Wire<'g>> {
        let [channels, height, width] = self.image_shape();
        self.see(g.input("pixel_values", floats(("images", channels, height, width)))).map(unit)
    }

    /// Declares `input_ids`, and gives a unit vector for each text.
    pub(crate) fn text_vectors<'g>(&self, g: &'g Builder) -> Result<Wire<'g>> {
        self.read(g.input("input_ids", "i64[texts, length]")).map(unit)
    }

    /// Both encoders, with the ports that Transformers has.
    pub(crate) fn diagram(&self) -> Result<Diagram> {
        let g = Builder::new();
        let texts = self.text_vectors(&g)?;
        let images = self.image_vectors(&g)?;
        let logits = self.logits(images.matmul(texts.t()));
        g.finish([("logits_per_image", logits), ("text_embeds", texts), ("image_embeds", images)])
    }
}

fn unit(vectors: Wire<'_>) -> Wire<'_> {
    vectors / vectors.norm(keepdims(-1))
}
