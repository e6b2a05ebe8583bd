//! One text as its caller sees it, from the prompt to the completion.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::engine::{Cost, Engine, Job, Mailbox, Source};
use super::reply::Reply;
use super::text::{EncoderSide, Takes, TextSide};
use super::writer::Writer;
use super::{Completion, Finish, Piece, Prompt, Sampling};
use crate::error::{Result, bail, ensure};

/// A text that is being written, as an iterator of its pieces. An error is its last item. Dropping it frees
/// its place in the engine.
///
/// ```no_run
/// # use marline::{Native, pretrained::{Generator, Sampling}};
/// # let generator = Generator::load(Native::new(), "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let mut generation = generator.start("A rope is", &Sampling::new().stop("."))?;
/// for piece in &mut generation {
///     print!("{}", piece?.text);
/// }
/// println!(" ({} tokens)", generation.finish()?.tokens.len());
/// # Ok::<(), marline::Error>(())
/// ```
#[must_use]
pub struct Generation {
    handle: Canceller,
    reply: Reply,
    /// What has been given out so far.
    completion: Completion,
    outcome: Option<Result<Finish>>,
}

/// Ends a [`Generation`] from any thread, even while it waits for its turn or its prompt is read.
#[derive(Clone)]
pub struct Canceller {
    engine: Arc<Engine>,
    mailbox: Arc<Mailbox>,
}

impl Canceller {
    /// Has no effect on a text that has ended.
    pub fn cancel(&self) {
        self.engine.cancel(&self.mailbox);
    }
}

fn check_range<'a>(tokens: impl IntoIterator<Item = &'a u32>, vocabulary: usize) -> Result<()> {
    match tokens.into_iter().find(|&&token| token as usize >= vocabulary) {
        Some(token) => bail!(Value, "the token {token} is out of range for the model's {vocabulary}"),
        None => Ok(()),
    }
}

impl Generation {
    pub(super) fn start(
        engine: &Arc<Engine>,
        text: &Arc<TextSide>,
        prompt: Prompt,
        sampling: &Sampling,
    ) -> Result<Generation> {
        let context = if text.encoder.is_some() { engine.longest_source } else { engine.context };
        let bytes = prompt.bytes();
        // Tokenizing a book takes seconds.
        let may_fit = bytes <= 1 << 16 || bytes / text.tokenizer.longest_token() <= context;
        ensure!(may_fit, Limit, "the prompt has {bytes} bytes, but the model's context holds {context} tokens");
        let tokens = text.encode(prompt)?;
        let length = tokens.len();
        ensure!(length <= context, Limit, "the prompt has {length} tokens, but the model's context holds {context}");
        match text.encoder {
            Some(EncoderSide { start_token, takes: Takes::Text { vocabulary }, .. }) => {
                check_range(&tokens, vocabulary)?;
                Generation::queue(engine, text, prompt, vec![start_token], Some(Source::of_text(tokens)), sampling)
            }
            _ => Generation::queue(engine, text, prompt, tokens, None, sampling),
        }
    }

    /// The text that follows these tokens, which stand for the prompt unless the source does.
    pub(super) fn queue(
        engine: &Arc<Engine>,
        text: &Arc<TextSide>,
        prompt: Prompt,
        tokens: Vec<u32>,
        source: Option<Arc<Source>>,
        sampling: &Sampling,
    ) -> Result<Generation> {
        check_range(tokens.iter().chain(sampling.biases.iter().map(|(token, _)| token)), engine.vocabulary)?;
        let source_tokens = source.as_ref().map_or(&[][..], |source| &source.tokens);
        let reply = Reply::new(text, prompt, &tokens, sampling)?;
        let context_for = |beams: Option<usize>| beams.map_or(engine.context, |beams| engine.context_for(beams));
        let writer = Writer::new(text.clone(), prompt, &tokens, source_tokens, sampling, context_for)?;
        let prompt_tokens = if source_tokens.is_empty() { tokens.clone() } else { source_tokens.to_vec() };
        let mailbox = Arc::new(Mailbox::default());
        engine.submit(Job::new(tokens, source, writer, mailbox.clone()));
        let completion = Completion {
            text: String::new(),
            content: String::new(),
            reasoning: String::new(),
            tool_calls: Vec::new(),
            tokens: Vec::new(),
            logprobs: Vec::new(),
            prompt_tokens,
            cached_tokens: 0,
            guessed_tokens: 0,
            finish: Finish::Cancelled,
            prefill_tokens_per_s: 0.0,
            decode_tokens_per_s: 0.0,
        };
        Ok(Generation { handle: Canceller { engine: engine.clone(), mailbox }, reply, completion, outcome: None })
    }

    /// A way to end it from elsewhere.
    pub fn canceller(&self) -> Canceller {
        self.handle.clone()
    }

    /// Waits for the rest, and gives the whole; or the error that ended the pieces.
    pub fn finish(mut self) -> Result<Completion> {
        self.by_ref().for_each(drop);
        let finish = self.outcome.take().unwrap_or(Ok(Finish::Cancelled))?;
        let Cost { cached_tokens, guessed_tokens, prefill, decoded_tokens, decode } = self.handle.mailbox.open().cost;
        let rate =
            |tokens: usize, time: Duration| if time.is_zero() { 0.0 } else { tokens as f64 / time.as_secs_f64() };
        Ok(Completion {
            finish,
            cached_tokens,
            guessed_tokens,
            prefill_tokens_per_s: rate(self.completion.prompt_tokens.len() - cached_tokens, prefill),
            decode_tokens_per_s: rate(decoded_tokens, decode),
            ..self.completion.clone()
        })
    }

    /// Takes no more pieces from the engine. Gives the content that had been held back.
    pub(super) fn end(&mut self, outcome: Result<Finish>) -> Piece {
        let mut piece = Piece::default();
        if self.outcome.is_none() {
            self.handle.cancel();
            self.outcome = Some(outcome);
            self.completion.tool_calls = self.reply.finish(&mut piece);
            self.record(&piece);
        }
        piece
    }

    fn record(&mut self, piece: &Piece) {
        self.completion.text += &piece.text;
        self.completion.content += &piece.content;
        self.completion.reasoning += &piece.reasoning;
        self.completion.tokens.extend(piece.token);
        self.completion.logprobs.extend(piece.logprob.clone());
    }
}

impl Iterator for Generation {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        if self.outcome.is_some() {
            return None;
        }
        self.handle.engine.await_mail(&self.handle.mailbox);
        let mut mail = self.handle.mailbox.open();
        let piece = mail.pieces.pop_front();
        let outcome = mail.outcome.clone();
        drop(mail);
        let Some(mut piece) = piece else {
            let outcome = outcome.unwrap_or(Ok(Finish::Cancelled));
            let rest = self.end(outcome.clone());
            if let Err(cause) = outcome {
                return Some(Err(cause));
            }
            return (rest.content.len() + rest.reasoning.len() > 0).then_some(Ok(rest));
        };
        self.reply.sort(&mut piece);
        self.record(&piece);
        Some(Ok(piece))
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        self.handle.cancel();
    }
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("tokens", &self.completion.tokens.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
