//! From each word's label to entities.

use std::ops::Range;

use crate::pretrained::tokenizer::Word;

/// The label of what is no entity.
const OUTSIDE: &str = "O";

/// A run of whole words with one label.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// The label, without its `B-` or `I-`.
    pub label: String,
    /// The words, as the text spells them.
    pub text: String,
    /// Where it lies in the text, in bytes: `&text[entity.bytes]`.
    pub bytes: Range<usize>,
    /// Where it lies in the text, in characters (Unicode scalar values), as Python counts them.
    pub characters: Range<usize>,
    /// The mean of its words' probabilities.
    pub score: f32,
}

/// The entities of each text, in the texts' order.
#[derive(Clone, Debug)]
pub struct Entities {
    pub(super) rows: Vec<Vec<Entity>>,
}

impl Entities {
    /// Each text's entities, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Entity]> {
        self.rows.iter().map(Vec::as_slice)
    }
}

/// A token's likeliest label.
#[derive(Clone, Copy)]
pub(super) struct Verdict<'a> {
    pub(super) label: &'a str,
    pub(super) score: f32,
}

/// A label taken apart, in any of the schemes IO, BIO, BIOES and BILOU.
struct Tag<'a> {
    kind: &'a str,
    opens: bool,
    closes: bool,
}

impl Tag<'_> {
    fn of(label: &str) -> Tag<'_> {
        match label.split_once('-') {
            Some(("B", kind)) => Tag { kind, opens: true, closes: false },
            Some(("I", kind)) => Tag { kind, opens: false, closes: false },
            Some(("E" | "L", kind)) => Tag { kind, opens: false, closes: true },
            Some(("S" | "U", kind)) => Tag { kind, opens: true, closes: true },
            _ => Tag { kind: label, opens: false, closes: false },
        }
    }
}

/// The entities of a text, given a verdict for each of its tokens.
pub(super) fn group(text: &str, words: &[Word], verdicts: &[Verdict]) -> Vec<Entity> {
    let tag = |word: &Word| Tag::of(verdicts[word.first_token].label);
    let continues = |before: &Word, word: &Word| {
        let (before, word) = (tag(before), tag(word));
        before.kind == word.kind && !before.closes && !word.opens
    };
    let mut entities: Vec<Entity> = Vec::new();
    for run in words.chunk_by(continues).filter(|run| tag(&run[0]).kind != OUTSIDE) {
        let bytes = run[0].bytes.start..run[run.len() - 1].bytes.end;
        // Counting on from the last entity keeps a long text's cost linear.
        let (byte, character) = entities.last().map_or((0, 0), |last| (last.bytes.end, last.characters.end));
        let start = character + text[byte..bytes.start].chars().count();
        let spelling = &text[bytes.clone()];
        entities.push(Entity {
            label: tag(&run[0]).kind.into(),
            text: spelling.into(),
            bytes,
            characters: start..start + spelling.chars().count(),
            score: run.iter().map(|word| verdicts[word.first_token].score).sum::<f32>() / run.len() as f32,
        });
    }
    entities
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_marks_where_an_entity_ends() {
        let text = "á b c d e";
        let words = text.char_indices().step_by(2).enumerate();
        let words =
            Vec::from_iter(words.map(|(first_token, (at, c))| Word { first_token, bytes: at..at + c.len_utf8() }));
        for (labels, wanted) in [
            ("B-X I-X B-X O I-Y", "X:á b:0 X:c:4 Y:e:8"),
            ("S-X I-X E-X I-X U-X", "X:á:0 X:b c:2 X:d:6 X:e:8"),
            ("O NON-X NON-X X O", "NON-X:b c:2 X:d:6"),
        ] {
            let verdicts = Vec::from_iter(labels.split(' ').map(|label| Verdict { label, score: 1.0 }));
            let found = group(text, &words, &verdicts);
            let shown = found.iter().map(|one| format!("{}:{}:{}", one.label, one.text, one.characters.start));
            assert_eq!(Vec::from_iter(shown).join(" "), wanted);
        }
    }
}
