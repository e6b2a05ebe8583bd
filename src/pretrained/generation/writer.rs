//! From a text's logits to its pieces: choosing each token, spelling it, and knowing when to stop.

use std::sync::Arc;

use super::detokenizer::Detokenizer;
use super::sampler::{Sampler, logprob};
use super::text::TextSide;
use super::{Finish, Piece, Prompt, Sampling};
use crate::error::{Result, ensure};

pub(super) struct Writer {
    side: Arc<TextSide>,
    sampler: Sampler,
    detokenizer: Detokenizer,
    end_tokens: Vec<u32>,
    ignores_end: bool,
    /// Special tokens that are written out, since they mark the calls of tools.
    spoken: Vec<(u32, &'static str)>,
    stops: Vec<String>,
    logprobs: Option<usize>,
    /// The most new tokens, and what it is to reach them.
    most: (usize, Finish),
    chosen: Vec<u32>,
    text: String,
    /// The bytes of the text that have been given out. The rest may be the start of a stop string.
    given: usize,
}

/// How much of a text cannot be the start of a marker that is still to be completed.
pub(super) fn settled_length<'a>(text: &str, markers: impl IntoIterator<Item = &'a str>) -> usize {
    let start_of = |marker: &str| {
        let mut starts =
            (text.len().saturating_sub(marker.len())..text.len()).filter(|&start| text.is_char_boundary(start));
        starts.find(|&start| marker.starts_with(&text[start..]))
    };
    markers.into_iter().filter_map(start_of).min().unwrap_or(text.len())
}

impl Writer {
    /// After these tokens, the context has room for so many more.
    pub fn new(
        side: Arc<TextSide>,
        prompt: Prompt,
        tokens: &[u32],
        sampling: &Sampling,
        room: usize,
    ) -> Result<Writer> {
        ensure!(sampling.stops.iter().all(|stop| !stop.is_empty()), Attribute, "a stop string cannot be empty");
        let most = match sampling.max_tokens {
            Some(count) if count <= room => (count, Finish::MaxTokens),
            _ => (room, Finish::ContextFull),
        };
        let end_tokens = side.end_tokens(prompt.is_chat());
        let calls = prompt.callable_tools().zip(side.template.as_ref().map(|template| template.dialect));
        let grammar = match calls {
            Some((tools, dialect)) => Some(dialect.grammar(tools, sampling.grammar.as_ref(), &side.tokenizer)?),
            None => sampling.grammar.clone(),
        };
        let constraint = grammar.map(|grammar| side.grammars()?.constraint(&grammar)).transpose()?;
        Ok(Writer {
            sampler: Sampler::with_defaults(sampling, &side.defaults, tokens, most.0, &end_tokens, constraint)?,
            detokenizer: Detokenizer::after(&side.tokenizer, if prompt.is_chat() { &[] } else { tokens })?,
            spoken: calls.map(|(_, dialect)| dialect.special_markers(&side.tokenizer)).unwrap_or_default(),
            // A grammar has to be able to end.
            ignores_end: sampling.ignore_eos && calls.is_none() && sampling.grammar.is_none(),
            stops: sampling.stops.clone(),
            logprobs: sampling.logprobs,
            chosen: Vec::new(),
            text: String::new(),
            given: 0,
            end_tokens,
            most,
            side,
        })
    }

    pub fn chosen(&self) -> &[u32] {
        &self.chosen
    }

    /// How many more tokens there may be.
    pub fn room(&self) -> usize {
        self.most.0 - self.chosen.len()
    }

    /// Chooses one token, unless the text ends first. Says why it has ended, if it has.
    pub fn write(&mut self, logits: &[f32], pieces: &mut Vec<Piece>) -> Result<Option<Finish>> {
        let finish = if self.room() == 0 { Some(self.most.1) } else { self.choose(logits, pieces)? };
        if finish.is_some_and(|finish| finish != Finish::StopString) {
            // A character that the model had no room to complete is left out.
            self.text += self.detokenizer.pending(&self.side.tokenizer)?.trim_end_matches(char::REPLACEMENT_CHARACTER);
            let rest = &self.text[self.given..];
            pieces.extend((!rest.is_empty()).then(|| Piece { text: rest.into(), ..Piece::default() }));
        }
        Ok(finish)
    }

    fn choose(&mut self, logits: &[f32], pieces: &mut Vec<Piece>) -> Result<Option<Finish>> {
        let token = self.sampler.sample(logits)?;
        if !self.ignores_end && self.end_tokens.contains(&token) {
            return Ok(Some(Finish::EndToken));
        }
        self.chosen.push(token);
        let new = match self.spoken.iter().find(|(special, _)| *special == token) {
            Some((_, marker)) => (*marker).to_owned(),
            None => self.detokenizer.push(&self.side.tokenizer, token)?,
        };
        self.text += &new;

        let unsettled = &self.text[self.given..];
        let stop = self.stops.iter().filter_map(|stop| unsettled.find(stop)).min();
        let text = unsettled
            [..stop.unwrap_or_else(|| settled_length(unsettled, self.stops.iter().map(String::as_str)))]
            .to_owned();
        self.given += text.len();
        let logprob = self.logprobs.map(|top| logprob(logits, token, top));
        pieces.push(Piece { text, token: Some(token), logprob, ..Piece::default() });
        Ok(match () {
            () if stop.is_some() => Some(Finish::StopString),
            () if self.sampler.is_complete() => Some(Finish::EndToken),
            () if !self.ignores_end && self.side.defaults.stops(&self.text, new.len()) => Some(Finish::EndToken),
            () => (self.room() == 0).then_some(self.most.1),
        })
    }
}
