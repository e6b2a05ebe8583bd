//! Text from tokens as they come, in whole characters.

use crate::error::Result;
use crate::pretrained::tokenizer::Tokenizer;

/// How a token reads depends on the one before it, and a character may span several. So the newest tokens are decoded
/// after a few whose text is known.
pub(super) struct Detokenizer {
    window: Vec<u32>,
    /// How many of the window's tokens have been given out, and what they decode to.
    settled: usize,
    settled_text: String,
}

impl Detokenizer {
    /// For text that carries on from these tokens.
    pub(super) fn after(tokenizer: &Tokenizer, context: &[u32]) -> Result<Detokenizer> {
        const LONGEST_CHARACTER: usize = 4;
        let mut window = &context[..0];
        let mut text = String::new();
        for count in 1..=context.len().min(LONGEST_CHARACTER) {
            window = &context[context.len() - count..];
            text = tokenizer.decode(window)?;
            if !text.is_empty() && !text.starts_with(char::REPLACEMENT_CHARACTER) {
                break;
            }
        }
        Ok(Detokenizer { window: window.to_vec(), settled: window.len(), settled_text: text })
    }

    /// The text that this token completes, which may be none yet.
    pub(super) fn push(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<String> {
        self.window.push(token);
        let piece = self.pending(tokenizer)?;
        if piece.is_empty() || tokenizer.is_unsettled(&piece) {
            return Ok(String::new());
        }
        self.window.drain(..self.settled);
        self.settled = self.window.len();
        self.settled_text = tokenizer.decode(&self.window)?;
        Ok(piece)
    }

    /// The text held back so far.
    pub(super) fn pending(&self, tokenizer: &Tokenizer) -> Result<String> {
        match tokenizer.decode(&self.window)?.strip_prefix(&self.settled_text) {
            Some(piece) => Ok(piece.into()),
            // Byte fallback spoils a whole run of bytes while its last character is incomplete.
            None => tokenizer.decode(&self.window[self.settled..]),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As Llama 2's: a word's leading space is dropped at the start of a text, and rare characters are spelt in bytes.
    fn tokenizer() -> Tokenizer {
        let words =
            ["▁a", "b", "<0xE6>", "<0x9D>", "<0xB1>"].iter().zip(0..).map(|(&word, id)| (word.into(), json!(id)));
        let decoders = json!([
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]);
        let model = json!({"type": "BPE", "vocab": serde_json::Map::from_iter(words), "merges": []});
        let file = json!({"model": model, "decoder": {"type": "Sequence", "decoders": decoders}});
        Tokenizer::from_json(&file.to_string()).unwrap()
    }

    #[test]
    fn pieces_are_whole_characters_and_keep_their_spaces() {
        let tokenizer = tokenizer();
        for (context, tokens, pieces) in [
            (&[][..], &[0, 0, 1][..], "a| a|b"),
            (&[1], &[0, 2, 3, 4, 2, 3, 4, 0], " a|||東|||東| a"),
            (&[2, 3, 4], &[2, 3, 4], "||東"),
            (&[], &[2, 3, 4, 2, 1], "||東||\u{fffd}b"),
        ] {
            let mut detokenizer = Detokenizer::after(&tokenizer, context).unwrap();
            let got: Vec<_> = tokens.iter().map(|&token| detokenizer.push(&tokenizer, token).unwrap()).collect();
            assert_eq!(got.join("|"), pieces);
        }
    }
}
