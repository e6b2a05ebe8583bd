//! Image embeddings.

use std::fmt;

use super::architectures::Architecture;
use super::vision::Preprocessor;
use super::{Image, Model, batch};
use crate::{Backend, Builder, Program, Result};

/// Turns images into vectors, with a model's own preprocessing.
///
/// CLIP's and SigLIP's vectors have unit length, and lie in one space with those that their [`Embedder`](super::Embedder)
/// gives for texts.
///
/// ```no_run
/// use marline::{Native, pretrained::{Image, ImageEmbedder}};
/// let embedder = ImageEmbedder::load(Native::new(), "facebook/dinov2-small")?;
/// assert_eq!(embedder.embed(&Image::open("cat.jpg")?)?.len(), embedder.dimensions());
/// # Ok::<(), marline::Error>(())
/// ```
pub struct ImageEmbedder<B: Backend> {
    program: Program<B>,
    preprocessor: Preprocessor,
    dimensions: usize,
    warnings: Vec<String>,
}

impl<B: Backend> ImageEmbedder<B> {
    /// Loads any model of images, downloading it if need be. A classifier's head is left out.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<ImageEmbedder<B>> {
        let checkpoint = model.into().open()?;
        let (preprocessor, program) = match &checkpoint.architecture {
            Architecture::Vision(vision) => {
                checkpoint.spare("classifier.");
                (Preprocessor::load(&checkpoint)?, checkpoint.prepare(backend, |weights| vision.embedding(weights))?)
            }
            Architecture::Dual(dual) => {
                checkpoint.spare("text_");
                checkpoint.spare("logit_");
                let g = Builder::new();
                let describe = |_: &_| g.finish([("image_embeds", dual.image_vectors(&g)?)]);
                (Preprocessor::load(&checkpoint)?, checkpoint.prepare(backend, describe)?)
            }
            _ => return Err(checkpoint.cannot("embed images")),
        };
        Ok(ImageEmbedder {
            dimensions: batch::width(&program)?,
            program,
            preprocessor,
            warnings: checkpoint.warnings(),
        })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The length of each embedding.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The image's vector.
    pub fn embed(&self, image: &Image) -> Result<Vec<f32>> {
        Ok(self.program.run(&[self.preprocessor.pixel_values(image)?])?[0].as_slice()?.to_vec())
    }
}

impl<B: Backend> fmt::Debug for ImageEmbedder<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageEmbedder").field("dimensions", &self.dimensions).finish_non_exhaustive()
    }
}
