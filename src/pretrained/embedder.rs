//! Sentence embeddings.

use std::fmt;

use super::architectures::{Architecture, Encoded, Labeller, PRETRAINING_HEADS};
use super::sentence::{self, Reader, Settings};
use super::{Model, Tokenizer, batch};
use crate::error::{ensure, error, listed};
use crate::{Backend, Builder, DType, Program, Result, Tensor};

/// Turns texts into vectors, with a model's own tokenizer, length limit and pooling.
///
/// ```no_run
/// use marline::{Native, pretrained::Embedder};
/// let embedder = Embedder::load(Native::new(), "sentence-transformers/all-MiniLM-L6-v2")?;
/// let embeddings = embedder.embed(["A rope is made of strands.", "Hi"])?;
/// assert_eq!(embeddings.rows().len(), 2);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Embedder<B: Backend> {
    program: Program<B>,
    reader: Reader,
    dimensions: usize,
    warnings: Vec<String>,
}

/// A vector for each text, in the texts' order.
#[derive(Clone, Debug)]
pub struct Embeddings {
    tensor: Tensor,
    truncated: Vec<usize>,
    lengths: Vec<usize>,
}

impl<B: Backend> Embedder<B> {
    /// Loads an encoder, a decoder that embeds, or the text's half of CLIP or SigLIP, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Embedder<B>> {
        let checkpoint = model.into().open_for_text()?;
        let g = Builder::new();
        let finish = |embedding| g.finish([("sentence_embedding", embedding)]);
        let (reader, program) = match &checkpoint.architecture {
            Architecture::Encoder(encoder) => {
                PRETRAINING_HEADS.iter().for_each(|prefix| checkpoint.spare(prefix));
                let (reader, modules) = sentence::load(&checkpoint, encoder.max_tokens())?;
                let describe =
                    |weights: &_| finish(modules.after_encoder(encoder, encoder.encode(&g, weights)?, weights)?);
                (reader, checkpoint.prepare(backend, describe)?)
            }
            Architecture::Decoder(decoder) => {
                let (reader, modules) = sentence::load(&checkpoint, decoder.context_length())?;
                let describe =
                    |weights: &_| finish(modules.after_states(Encoded::by_decoder(decoder.as_ref(), &g, weights)?)?);
                (reader, checkpoint.prepare(backend, describe)?)
            }
            Architecture::Imported(graph) if graph.gives_embedding() => {
                let reader = Reader::load(&checkpoint, &Settings::of_pooled_graph(&checkpoint)?, graph.max_tokens())?;
                (reader, checkpoint.prepare(backend, |_| finish(graph.embedding(&g)?))?)
            }
            Architecture::Imported(graph) => {
                let (reader, modules) = sentence::load(&checkpoint, graph.max_tokens())?;
                (reader, checkpoint.prepare(backend, |_| finish(modules.after_states(graph.encode(&g)?)?))?)
            }
            Architecture::Dual(dual) => {
                ["vision_model.", "visual_projection.", "logit_"].iter().for_each(|prefix| checkpoint.spare(prefix));
                let reader = Reader::of_dual(&checkpoint, dual.as_ref())?;
                (reader, checkpoint.prepare(backend, |_| finish(dual.text_vectors(&g)?))?)
            }
            _ => return Err(checkpoint.cannot("embed texts")),
        };
        Embedder::of(program, reader, checkpoint.warnings())
    }

    /// Makes one of an encoder of one's own. Its inputs, `i64[batch, length]`, are `input_ids`, `attention_mask` and
    /// perhaps `token_type_ids`; its first output is `f32[batch, dimensions]`. Texts are cut to `max_tokens`.
    pub fn from_program(program: Program<B>, tokenizer: Tokenizer, max_tokens: usize) -> Result<Embedder<B>> {
        let names = Vec::from_iter(program.inputs().iter().map(|port| port.name()));
        let fits = names.iter().all(|name| batch::INPUTS.contains(name))
            && batch::INPUTS[..2].iter().all(|name| names.contains(name));
        ensure!(
            fits,
            Model,
            "an encoder takes `input_ids`, `attention_mask` and perhaps `token_type_ids`, not {names:?}"
        );
        Embedder::of(program, Reader::new(tokenizer, max_tokens), Vec::new())
    }

    fn of(program: Program<B>, reader: Reader, warnings: Vec<String>) -> Result<Embedder<B>> {
        let batch = program.inputs()[0].ty().shape().first();
        let dimensions = program.outputs().first().and_then(|port| match port.ty().shape() {
            [rows, width] if Some(rows) == batch && port.ty().dtype() == DType::F32 => {
                width.constant().filter(|&width| width > 0)
            }
            _ => None,
        });
        let dimensions =
            dimensions.ok_or_else(|| error!(Model, "the model gives no f32 vector of a fixed length for each text"))?;
        Ok(Embedder { program, reader, dimensions: dimensions as usize, warnings })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The length of each embedding.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// How many of a text's tokens the model reads, its special ones included.
    pub fn max_tokens(&self) -> usize {
        self.reader.max_tokens
    }

    /// The prefix that the model has under this name, such as `query`, for [`embed_with_prefix`](Self::embed_with_prefix).
    pub fn prefix(&self, name: &str) -> Result<&str> {
        let prompts = &self.reader.prompts;
        let known = if prompts.is_empty() { "none".into() } else { listed(prompts.keys()) };
        prompts
            .get(name)
            .map(String::as_str)
            .ok_or_else(|| error!(Input, "the model has no prompt `{name}`; it has {known}"))
    }

    /// Embeds any number of texts, each after the model's default prompt if it has one.
    pub fn embed(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Embeddings> {
        self.embed_with_prefix(&self.reader.prompt, texts)
    }

    /// Embeds each text after a prefix, such as the `query: ` that E5 models expect.
    pub fn embed_with_prefix(
        &self,
        prefix: &str,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Embeddings> {
        let texts = texts.into_iter().map(|text| self.reader.tokens(prefix, text.as_ref(), None));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        Ok(Embeddings {
            tensor: Tensor::new([texts.len(), self.dimensions], batch::run(&self.program, &texts)?.concat())?,
            truncated: batch::truncated(&texts),
            lengths: batch::lengths(&texts),
        })
    }
}

impl<B: Backend> fmt::Debug for Embedder<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder")
            .field("dimensions", &self.dimensions)
            .field("max_tokens", &self.max_tokens())
            .finish_non_exhaustive()
    }
}

impl Embeddings {
    /// Each text's vector.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.tensor.as_slice().unwrap_or_default().chunks(self.tensor.shape()[1])
    }

    /// All of them as `f32[texts, dimensions]`.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// How many tokens of each text were read.
    pub fn token_counts(&self) -> &[usize] {
        &self.lengths
    }

    /// The indices of the texts that were cut to [`Embedder::max_tokens`].
    pub fn truncated(&self) -> &[usize] {
        &self.truncated
    }
}
