//! The decoding loop, and the cache that it keeps on the backend.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::detokenizer::Detokenizer;
use super::language_model::LanguageModel;
use super::sampler::{Sampler, guide};
use super::{Prompt, Sampling};
use crate::error::{Result, ensure};
use crate::pretrained::architectures::Layout;
use crate::{Backend, Resident, Tensor};

/// A long prompt is read this many tokens at a time, which bounds the memory for its activations.
const CHUNK: usize = 512;

/// A text or conversation in progress. It remembers the keys and values of what the model has read and written, so a
/// prompt that starts as the last one did costs only its new tokens.
///
/// It shares its [generator](super::Generator)'s weights without borrowing them, so it can be stored or sent to another
/// thread.
pub struct Session<B: Backend> {
    model: Arc<LanguageModel<B>>,
    /// Each layer's keys and values for `tokens`; none if there are no tokens.
    cache: Vec<Resident<B>>,
    tokens: Vec<u32>,
}

/// What a model wrote, and what it cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completion {
    /// The new text, without the prompt or special tokens.
    pub text: String,
    /// The new tokens, without the end token that stopped them.
    pub tokens: Vec<u32>,
    /// The prompt's tokens.
    pub prompt_tokens: Vec<u32>,
    /// How many of the prompt's tokens the session had read already.
    pub cached_tokens: usize,
    /// Why it stopped.
    pub finish: Finish,
    /// The speed of reading the rest of the prompt.
    pub prefill_tokens_per_s: f64,
    /// The speed of the steps after the prompt, sampling included; zero if there were none.
    pub decode_tokens_per_s: f64,
}

/// Why generation stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// The model wrote one of its end tokens or stop strings.
    EndToken,
    /// It reached [`Sampling::max_tokens`].
    MaxTokens,
    /// The prompt and the new tokens fill the model's context.
    ContextFull,
    /// The caller asked.
    Cancelled,
}

fn rate(tokens: usize, time: Duration) -> f64 {
    tokens as f64 / time.as_secs_f64().max(1e-9)
}

impl<B: Backend> Session<B> {
    pub(super) fn new(model: Arc<LanguageModel<B>>) -> Self {
        Session { model, cache: Vec::new(), tokens: Vec::new() }
    }

    /// Generates from a whole prompt, such as the conversation so far. `on_text` gets the text as it comes, in whole
    /// characters, and may break to stop it.
    pub fn stream<'a>(
        &mut self,
        prompt: impl Into<Prompt<'a>>,
        sampling: &Sampling,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Completion> {
        self.complete(prompt.into(), sampling, &mut on_text)
    }

    fn complete(
        &mut self,
        prompt: Prompt,
        sampling: &Sampling,
        on_text: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Completion> {
        let model = self.model.clone();
        let LanguageModel { tokenizer, defaults, layout: Layout { context, .. }, .. } = &*model;
        let prompt_tokens = model.encode(prompt)?;
        let length = prompt_tokens.len();
        ensure!(length <= *context, Limit, "the prompt has {length} tokens, but the model's context holds {context}");
        let is_reply = matches!(prompt, Prompt::Chat(_));
        let end_tokens = model.end_tokens(is_reply);
        let room = sampling.max_tokens.unwrap_or(usize::MAX).min(context - length);
        let mut sampler = Sampler::new(sampling, defaults, &prompt_tokens, room, &end_tokens)?;
        // Guidance compares with a text that has only the prompt's last token.
        let mut unprompted = Session::new(model.clone());
        let mut detokenizer = Detokenizer::after(tokenizer, if is_reply { &[] } else { &prompt_tokens })?;

        // The last token is always read anew, for its logits.
        let cached_tokens = self.tokens.iter().zip(&prompt_tokens[..length - 1]).take_while(|(a, b)| a == b).count();
        self.rewind(cached_tokens)?;
        let start = Instant::now();
        let mut logits = self.read(&prompt_tokens[cached_tokens..])?;
        let prefill_tokens_per_s = rate(length - cached_tokens, start.elapsed());

        let (start, mut text, mut tokens) = (Instant::now(), String::new(), Vec::new());
        let finish = loop {
            if Some(tokens.len()) == sampling.max_tokens {
                break Finish::MaxTokens;
            }
            if length + tokens.len() == *context {
                break Finish::ContextFull;
            }
            if let Some(&last) = tokens.last() {
                logits = self.read(&[last])?;
            }
            let token = match defaults.guidance {
                None => sampler.next(logits.as_slice()?)?,
                Some(scale) => {
                    let base = unprompted.read(&self.tokens[self.tokens.len() - 1..])?;
                    sampler.next(&guide(logits.as_slice()?, base.as_slice()?, scale))?
                }
            };
            if !sampling.ignore_eos && end_tokens.contains(&token) {
                break Finish::EndToken;
            }
            tokens.push(token);
            let piece = detokenizer.push(tokenizer, token)?;
            text += &piece;
            if !piece.is_empty() && on_text(&piece).is_break() {
                break Finish::Cancelled;
            }
            if !sampling.ignore_eos && defaults.stops(&text, piece.len()) {
                break Finish::EndToken;
            }
        };
        let decode_tokens_per_s = rate(self.tokens.len() - length, start.elapsed());

        // A character that the model had no room to complete is left out.
        let rest = detokenizer.pending(tokenizer)?;
        let rest = rest.trim_end_matches(char::REPLACEMENT_CHARACTER);
        if !rest.is_empty() {
            text += rest;
            let _ = on_text(rest);
        }
        Ok(Completion { text, tokens, prompt_tokens, cached_tokens, finish, prefill_tokens_per_s, decode_tokens_per_s })
    }

    /// Adds tokens to the cache, and gives the logits that follow them. After an error the session is empty.
    fn read(&mut self, new: &[u32]) -> Result<Tensor> {
        let LanguageModel { program, layout, .. } = &*self.model;
        let (mut tokens, mut cache) = (std::mem::take(&mut self.tokens), std::mem::take(&mut self.cache));
        while cache.len() < 2 * layout.layers {
            cache.push(program.upload(&Tensor::new::<f32>([1, layout.key_heads, 0, layout.head_width], Vec::new())?)?);
        }
        let mut step = |chunk: &[u32]| {
            let ids = Tensor::new([1, chunk.len()], chunk.iter().map(|&token| i64::from(token)).collect())?;
            cache.insert(0, program.upload(&ids)?);
            cache = program.step(std::mem::take(&mut cache))?;
            program.download(cache.remove(0))
        };
        // Chunks of even length, since a short last one would read all the weights for a few tokens.
        let mut chunks = new.chunks(new.len().div_ceil(new.len().div_ceil(CHUNK)));
        let first = step(chunks.next().unwrap_or_default())?;
        let logits = chunks.try_fold(first, |_, chunk| step(chunk))?;
        tokens.extend(new);
        (self.tokens, self.cache) = (tokens, cache);
        Ok(logits)
    }

    /// Forgets all but the first `kept` tokens.
    fn rewind(&mut self, kept: usize) -> Result<()> {
        if kept == self.tokens.len() {
            return Ok(());
        }
        let LanguageModel { program, layout: Layout { key_heads, head_width, .. }, .. } = &*self.model;
        let (mut tokens, cache) = (std::mem::take(&mut self.tokens), std::mem::take(&mut self.cache));
        let shorten = |whole| {
            let whole = program.download(whole)?;
            let heads = whole.as_slice::<f32>()?.chunks(tokens.len() * head_width);
            let values = heads.flat_map(|head| &head[..kept * head_width]).copied().collect();
            program.upload(&Tensor::new([1, *key_heads, kept, *head_width], values)?)
        };
        self.cache = cache.into_iter().map(shorten).collect::<Result<_>>()?;
        tokens.truncate(kept);
        self.tokens = tokens;
        Ok(())
    }
}

impl<B: Backend> fmt::Debug for Session<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("cached_tokens", &self.tokens.len()).finish_non_exhaustive()
    }
}
