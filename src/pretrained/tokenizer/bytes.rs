//! The bytes that each token stands for, which may be a part of a character.

use llguidance::toktrie::TokTrie;

use super::{Tokenizer, failed, guarded};
use crate::error::{Result, ensure, error};
use crate::limits;

impl Tokenizer {
    /// A token's own bytes, or a special one's name. They may be a part of a character.
    pub fn token_bytes(&self, token: u32) -> Vec<u8> {
        match self.all_bytes().ok().and_then(|all| all.get(token as usize)) {
            Some(bytes) => bytes
                .strip_prefix(&[TokTrie::SPECIAL_TOKEN_MARKER])
                .filter(|name| !name.is_empty())
                .unwrap_or(bytes)
                .to_vec(),
            None => guarded(|| self.inner.decode(&[token], false).map_err(failed)).unwrap_or_default().into_bytes(),
        }
    }

    /// With a marker before each special token's name.
    pub(crate) fn all_bytes(&self) -> Result<&[Vec<u8>]> {
        let spell = || {
            // Both crates below take time and memory for each id up to the highest, used or not.
            let highest = self.inner.get_vocab(false).into_values().max().unwrap_or(0);
            let most = limits::TOKEN_ID;
            ensure!(highest <= most, Limit, "the tokenizer has a token with the id {highest}; the limit is {most}");
            let unusable =
                |cause: String| error!(Unsupported, "a grammar needs a tokenizer that spells every byte: {cause}");
            let json = serde_json::to_value(&self.inner).map_err(|cause| unusable(cause.to_string()))?;
            llguidance::token_bytes_from_tokenizer_json(&json).map_err(|cause| unusable(cause.to_string()))
        };
        self.bytes.get_or_init(|| guarded(spell)).as_deref().map_err(Clone::clone)
    }

    /// No token stands for more bytes of a text.
    pub(crate) fn longest_token(&self) -> usize {
        *self.longest_token.get_or_init(|| self.inner.get_vocab(true).keys().map(String::len).fold(1, usize::max))
    }
}
