//! Where a generator's model comes from: a published checkpoint, or one's own description.

use std::fmt;

use super::defaults::Defaults;
use super::described::Described;
use super::published;
use super::template::Template;
use super::text::TextSide;
use crate::error::{Result, bail, ensure};
use crate::pretrained::config::Config;
use crate::pretrained::state::{self, DecoderState, Form};
use crate::pretrained::{Model, Task, Tokenizer};
use crate::{DType, Diagram, Quantization, Weights, Wire};

type Logits = Box<dyn for<'g> Fn(Wire<'g>, &mut DecoderState<'g>) -> Result<Wire<'g>> + Send + Sync>;

/// A model for a [`Generator`](super::Generator). A published one converts from whatever names a [`Model`].
///
/// One's own is a function from tokens `i64[batch, length]` to logits, which leaves positions and attention to a
/// [`DecoderState`]. It then runs on the engine as any other does, and gives the [diagram](Self::diagram) to train
/// it by.
///
/// ```
/// use marline::nn::{embedding, linear, merge_heads, split_heads};
/// use marline::pretrained::{CausalAttention, LanguageModel};
///
/// let model = LanguageModel::new(128, |ids, state| {
///     let p = ids.builder().root();
///     let x = embedding(p.at("words"), ids, 256, 32) + state.at_positions(p.param("places", (128, 32)), ids);
///     let [q, k, v] = linear(p.at("attention"), x, 96).split_n(-1).map(|part| split_heads(part, 2));
///     let x = x + merge_heads(state.attend(q, k, v, CausalAttention::default()));
///     Ok(linear(p.at("head"), state.wanted(x), 256))
/// });
/// assert_eq!(model.diagram()?.params().len(), 6);
/// # Ok::<(), marline::Error>(())
/// ```
#[must_use]
pub struct LanguageModel {
    origin: Origin,
    weights: Option<Weights>,
    tokenizer: Option<Tokenizer>,
    end_tokens: Option<Vec<u32>>,
    chat_template: Option<String>,
    quantization: Option<Quantization>,
}

enum Origin {
    Published(Model),
    Own { context: usize, logits: Logits },
}

impl<M: Into<Model>> From<M> for LanguageModel {
    fn from(model: M) -> LanguageModel {
        LanguageModel::of(Origin::Published(model.into()))
    }
}

impl LanguageModel {
    /// A model of one's own, for texts of up to `context_length` tokens. To generate, it needs
    /// [`weights`](Self::weights) and a [`tokenizer`](Self::tokenizer).
    ///
    /// The engine gives `logits` only the new tokens, of many texts at once. So it has to
    /// [attend](DecoderState::attend) through its state at least once, and must mix positions in no other way.
    pub fn new(
        context_length: usize,
        logits: impl for<'g> Fn(Wire<'g>, &mut DecoderState<'g>) -> Result<Wire<'g>> + Send + Sync + 'static,
    ) -> LanguageModel {
        LanguageModel::of(Origin::Own { context: context_length, logits: Box::new(logits) })
    }

    fn of(origin: Origin) -> LanguageModel {
        LanguageModel {
            origin,
            weights: None,
            tokenizer: None,
            end_tokens: None,
            chat_template: None,
            quantization: None,
        }
    }

    /// The values of its params. For a published model they stand in for the checkpoint's.
    pub fn weights(self, weights: Weights) -> LanguageModel {
        LanguageModel { weights: Some(weights), ..self }
    }

    /// What turns its texts into tokens.
    pub fn tokenizer(self, tokenizer: Tokenizer) -> LanguageModel {
        LanguageModel { tokenizer: Some(tokenizer), ..self }
    }

    /// The tokens that end a text.
    pub fn end_tokens(self, tokens: impl Into<Vec<u32>>) -> LanguageModel {
        LanguageModel { end_tokens: Some(tokens.into()), ..self }
    }

    /// The Jinja template that lays out a conversation, as Transformers takes it.
    pub fn chat_template(self, template: impl Into<String>) -> LanguageModel {
        LanguageModel { chat_template: Some(template.into()), ..self }
    }

    /// The model with its matrices [quantized](Diagram::quantize) as it loads.
    pub fn quantized(self, quantization: Quantization) -> LanguageModel {
        LanguageModel { quantization: Some(quantization), ..self }
    }

    /// The diagram from `input_ids` to every position's `logits`.
    pub fn diagram(&self) -> Result<Diagram> {
        match &self.origin {
            Origin::Published(model) => Ok(model.diagram()?.0),
            Origin::Own { logits, .. } => Ok(state::diagram(Form::Whole, logits)?.0),
        }
    }

    pub(super) fn open(self, cache_dtype: Option<DType>, task: Task) -> Result<(Described, TextSide)> {
        let LanguageModel { origin, weights, tokenizer, end_tokens, chat_template, quantization } = self;
        let quantization =
            quantization.or(if let Origin::Published(model) = &origin { model.quantization() } else { None });
        if let Some(other) = cache_dtype.filter(|dtype| !matches!(dtype, DType::F32 | DType::F16)) {
            bail!(DType, "the cache can be f32 or f16, not {other}");
        }
        let cache_dtype = |has_blocks: bool| {
            cache_dtype.unwrap_or(if has_blocks || quantization.is_some() { DType::F16 } else { DType::F32 })
        };
        // A checkpoint quantizes its own weights, since an adapter has to go in after that.
        let on_opening = quantization.filter(|_| weights.is_none() && matches!(origin, Origin::Published(_)));
        let (mut described, mut text) = match origin {
            Origin::Published(model) => {
                let checkpoint = model.with_quantization(on_opening).open()?;
                published::describe(&checkpoint, task, tokenizer, cache_dtype(checkpoint.has_blocks()))?
            }
            Origin::Own { context, logits } => {
                let cache_dtype = cache_dtype(false);
                ensure!(context > 0, Attribute, "a language model needs a context of at least one token");
                let tokenizer =
                    tokenizer.ok_or_else(|| crate::error::error!(Model, "the language model has no `tokenizer`"))?;
                let (diagram, ports) = state::diagram(Form::Paged(cache_dtype), logits)?;
                let defaults = Defaults::read(&Config::default(), 0, &[])?;
                (
                    Described { diagram, weights: Weights::new(), ports, cache_dtype, context, longest_source: 0 },
                    TextSide::new(tokenizer, defaults),
                )
            }
        };
        described.weights = weights.unwrap_or(described.weights);
        if let Some(quantization) = quantization.filter(|_| on_opening.is_none()) {
            (described.diagram, described.weights) = described.diagram.quantize(&described.weights, quantization)?;
        }
        text.end_tokens = end_tokens.unwrap_or(text.end_tokens);
        text.template = chat_template.as_deref().map(Template::new).or(text.template);
        Ok((described, text))
    }
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Published(model) => f.debug_tuple("LanguageModel").field(model).finish(),
            Origin::Own { context, .. } => {
                f.debug_struct("LanguageModel").field("context_length", context).finish_non_exhaustive()
            }
        }
    }
}
