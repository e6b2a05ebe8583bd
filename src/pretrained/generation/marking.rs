//! Texts to learn from, in the tokens that generation would have, with those marked that the model is to write.

use std::ops::Range;

use super::text::TextSide;
use super::{Message, Tools, published};
use crate::error::{Result, ensure, error};
use crate::pretrained::checkpoint::Checkpoint;

pub(crate) struct Marker(TextSide);

pub(crate) struct Marked {
    pub tokens: Vec<u32>,
    pub written: Vec<Range<usize>>,
}

impl Marker {
    pub fn load(checkpoint: &Checkpoint) -> Result<Marker> {
        published::text_side(checkpoint, &published::settings(checkpoint)?, None).map(Marker)
    }

    /// A prompt, what follows it, and the token that ends a text.
    pub fn completion(&self, prompt: &str, completion: &str) -> Result<Marked> {
        let Marker(text) = self;
        let given = text.tokenizer.encode(prompt)?;
        let mut tokens = text.tokenizer.encode(&[prompt, completion].concat())?;
        let mut start = shared_length(&given, &tokens);
        if given.is_empty()
            && let Some(first) = text.start_token
        {
            tokens.insert(0, first);
            start = 1;
        }
        if !tokens[start..].last().is_some_and(|last| text.end_tokens.contains(last)) {
            tokens.extend(text.end_tokens.first());
        }
        Ok(Marked { written: Vec::from_iter(Some(start..tokens.len())), tokens })
    }

    /// Each of these turns, after just the tokens that would ask for it. They make one text, unless the template lays
    /// out earlier turns in another way than the last, as those do that leave out old reasoning.
    pub fn conversation(&self, messages: &[Message], tools: &Tools, turns: &[usize]) -> Result<Vec<Marked>> {
        let Marker(text) = self;
        let absent = || error!(Unsupported, "this model has no chat template; it can learn only from plain texts");
        let template = text.template.as_ref().ok_or_else(absent)?;
        let end_tokens = text.end_tokens(true);
        let mut all: Vec<Marked> = Vec::new();
        for &turn in turns {
            ensure!(turn > 0, Input, "the conversation opens with the assistant, so nothing asks for that turn");
            let asking = template.encode(&messages[..turn], Some(tools), &text.tokenizer)?;
            let mut tokens = template.encode_finished(&messages[..=turn], Some(tools), &text.tokenizer)?;
            let start = shared_length(&asking, &tokens);
            // Generation stops there, so what the template puts after it is not the model's to write.
            if let Some(end) = tokens[start..].iter().position(|token| end_tokens.contains(token)) {
                tokens.truncate(start + end + 1);
            }
            let earlier = all.pop_if(|earlier| tokens[..start].starts_with(&earlier.tokens));
            let mut written = earlier.map_or_else(Vec::new, |earlier| earlier.written);
            written.push(start..tokens.len());
            all.push(Marked { tokens, written });
        }
        Ok(all)
    }
}

fn shared_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
