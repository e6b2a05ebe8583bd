//! From a text's logits to its pieces: choosing each token, spelling it, and knowing when to stop.

use std::sync::Arc;

use super::detokenizer::Detokenizer;
use super::sampler::{Branch, Sampler, Search, Searched, logprob};
use super::text::TextSide;
use super::{Finish, Logprob, Piece, Prompt, Sampling};
use crate::error::{Result, bail, ensure};

pub(super) struct Writer {
    side: Arc<TextSide>,
    sampler: Sampler,
    search: Option<Search>,
    detokenizer: Detokenizer,
    end_tokens: Vec<u32>,
    ignores_end: bool,
    /// Special tokens that are written out, since they mark the calls of tools.
    spoken: Vec<(u32, &'static str)>,
    stops: Vec<String>,
    logprobs: Option<usize>,
    /// The most new tokens.
    most: usize,
    /// Why the text ends if it gets that many.
    when_full: Finish,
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
    /// For the text that follows these tokens, and any that an encoder has read. `context_for` gives the longest text
    /// that fits the cache, given the width of a beam search if there is one.
    pub fn new(
        side: Arc<TextSide>,
        prompt: Prompt,
        tokens: &[u32],
        source: &[u32],
        sampling: &Sampling,
        context_for: impl FnOnce(Option<usize>) -> usize,
    ) -> Result<Writer> {
        ensure!(sampling.stops.iter().all(|stop| !stop.is_empty()), Attribute, "a stop string cannot be empty");
        let end_tokens = side.end_tokens(prompt.is_chat());
        let calls = prompt.callable_tools().zip(side.template.as_ref().map(|template| template.dialect));
        let grammar = match calls {
            Some((tools, dialect)) => Some(dialect.grammar(tools, sampling.grammar.as_ref(), &side.tokenizer)?),
            None => sampling.grammar.clone(),
        };
        let constraint = grammar.map(|grammar| side.grammars()?.constraint(&grammar)).transpose()?;
        let search = Search::new(&side, sampling, constraint.is_some())?;
        let context = context_for(search.as_ref().map(|search| search.width));
        let Some(room) = context.checked_sub(tokens.len()) else {
            bail!(Limit, "the prompt has {} tokens, but for so many beams the context holds {context}", tokens.len())
        };
        let (most, when_full) = match sampling.max_tokens.or(side.max_tokens()) {
            Some(count) if count <= room => (count, Finish::MaxTokens),
            _ => (room, Finish::ContextFull),
        };
        let sampler = Sampler::with_defaults(sampling, &side.defaults, tokens, most, &end_tokens, constraint)?;
        let carries_on = !prompt.is_chat() && side.encoder.is_none();
        Ok(Writer {
            sampler: sampler.with_source(source),
            search,
            detokenizer: Detokenizer::after(&side.tokenizer, if carries_on { tokens } else { &[] })?,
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
            when_full,
            side,
        })
    }

    pub fn chosen(&self) -> &[u32] {
        &self.chosen
    }

    /// How many more tokens there may be.
    pub fn room(&self) -> usize {
        self.most - self.chosen.len()
    }

    pub fn beams(&self) -> usize {
        self.search.as_ref().map_or(1, |search| search.width)
    }

    /// Chooses one token, unless the text ends first. Says why it has ended, if it has.
    pub fn write(&mut self, logits: &[f32], pieces: &mut Vec<Piece>) -> Result<Option<Finish>> {
        if self.room() == 0 {
            return Ok(Some(self.when_full));
        }
        let token = self.sampler.sample(logits)?;
        self.take(token, self.logprobs.map(|top| logprob(logits, token, top)), pieces)
    }

    /// Takes a row of logits for each beam. Either gives the next beams, or writes all of the best text.
    pub fn search(
        &mut self,
        rows: &[&[f32]],
        pieces: &mut Vec<Piece>,
        next: &mut Vec<Branch>,
    ) -> Result<Option<Finish>> {
        let Some(search) = self.search.as_mut().filter(|_| self.most > 0) else { return self.write(rows[0], pieces) };
        match search.advance(rows, &self.sampler)? {
            Searched::Goes(branches) => *next = branches,
            Searched::Found(best) => {
                let mut logprobs = best.logprobs.into_iter();
                for token in best.tokens {
                    if let Some(finish) = self.take(token, logprobs.next(), pieces)? {
                        return Ok(Some(finish));
                    }
                }
            }
        }
        Ok(None)
    }

    fn take(&mut self, token: u32, logprob: Option<Logprob>, pieces: &mut Vec<Piece>) -> Result<Option<Finish>> {
        let finish = self.spell(token, logprob, pieces)?;
        if finish.is_some_and(|finish| finish != Finish::StopString) {
            // A character that the model had no room to complete is left out.
            self.text += self.detokenizer.pending(&self.side.tokenizer)?.trim_end_matches(char::REPLACEMENT_CHARACTER);
            let rest = &self.text[self.given..];
            pieces.extend((!rest.is_empty()).then(|| Piece { text: rest.into(), ..Piece::default() }));
        }
        Ok(finish)
    }

    fn spell(&mut self, token: u32, logprob: Option<Logprob>, pieces: &mut Vec<Piece>) -> Result<Option<Finish>> {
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
        pieces.push(Piece { text, token: Some(token), logprob, ..Piece::default() });
        if stop.is_some() {
            return Ok(Some(Finish::StopString));
        }
        if self.sampler.is_complete() || (!self.ignores_end && self.side.defaults.stops(&self.text, new.len())) {
            return Ok(Some(Finish::EndToken));
        }
        Ok((self.room() == 0).then_some(self.when_full))
    }
}
