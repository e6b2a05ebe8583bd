//! Keeping the special tokens that a user's text spells as plain text.

use std::collections::HashSet;

/// A stand-in for the first character of each such token. The tokenizer looks for special tokens while the stand-ins
/// are in place, and then reads the text whole with the characters put back.
#[derive(Clone, Default)]
pub(crate) struct Disguise {
    tokens: Vec<String>,
    /// Each character, and what stands in for it.
    stand_ins: Vec<(char, char)>,
}

impl Disguise {
    /// For those of the tokens that the texts spell. No stand-in occurs in the texts.
    pub(super) fn new<'a>(tokens: impl Iterator<Item = &'a str>, texts: &[&str]) -> Disguise {
        let is_spelt = |token: &&str| !token.is_empty() && texts.iter().any(|text| text.contains(token));
        let tokens: Vec<String> = tokens.filter(is_spelt).map(String::from).collect();
        let firsts: HashSet<char> = tokens.iter().filter_map(|token| token.chars().next()).collect();
        let used: HashSet<char> = texts.iter().flat_map(|text| text.chars()).collect();
        // Noncharacters, then a plane that is not assigned: normalizers leave both alone.
        let free = ('\u{fdd0}'..='\u{fdef}').chain('\u{40000}'..=char::MAX).filter(|letter| !used.contains(letter));
        Disguise { tokens, stand_ins: firsts.into_iter().zip(free).collect() }
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for token in &self.tokens {
            for &(first, stand_in) in &self.stand_ins {
                let Some(rest) = token.strip_prefix(first) else { continue };
                // Occurrences may overlap.
                while text.contains(token) {
                    text = text.replace(token, &format!("{stand_in}{rest}"));
                }
            }
        }
        text
    }

    pub(crate) fn reveal(&self, letter: char) -> char {
        self.stand_ins.iter().find(|(_, stand_in)| *stand_in == letter).map_or(letter, |&(first, _)| first)
    }
}
