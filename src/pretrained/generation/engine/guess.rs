//! Guesses at a text's next tokens. A step checks them all at once, so a wrong one costs time and changes nothing.

use super::budget::CHUNK;
use super::job::Job;
use super::reader::{Reader, Sequence};
use crate::Result;
use crate::pretrained::generation::sampler::argmax;

/// Beyond this a longer match says no more about what follows it.
const LONGEST_MATCH: usize = 8;

/// What followed the latest of the longest earlier occurrences of the text's end. A short match earns few guesses.
pub(super) fn from_text(tokens: &[u32], most: usize) -> Vec<u32> {
    let matching = |end: usize| {
        tokens[..end].iter().rev().zip(tokens.iter().rev()).take(LONGEST_MATCH).take_while(|(a, b)| a == b).count()
    };
    match (1..tokens.len()).map(|end| (matching(end), end)).max() {
        Some((length @ 2.., end)) => tokens[end..].iter().copied().cycle().take(most.min(2 * length - 1)).collect(),
        _ => Vec::new(),
    }
}

/// A text that the draft model is writing guesses for.
struct Drafting<'a> {
    sequence: &'a mut Sequence,
    tokens: &'a [u32],
    guesses: &'a mut Vec<u32>,
    /// How many guesses are wanted.
    count: usize,
}

/// Has a draft model write up to so many guesses for each job, of a vocabulary of this size.
pub(super) fn from_draft(draft: &mut Reader, jobs: Vec<(&mut Job, usize)>, vocabulary: usize) -> Result<()> {
    // First the draft model catches up with each text. Then each of its steps adds a guess to all that want one more.
    let mut drafting = Vec::new();
    for (job, count) in jobs {
        let read = job.drafted.as_ref().map_or(0, |sequence| sequence.read());
        let is_known = job.tokens[read..].iter().all(|&token| (token as usize) < draft.vocabulary());
        if !is_known || job.tokens.len() + count > draft.context {
            continue;
        }
        let sequence = match &mut job.drafted {
            Some(sequence) => sequence,
            empty => empty.insert(draft.attach(&job.tokens, None)?),
        };
        while job.tokens.len() - sequence.read() > CHUNK / 2 {
            let end = sequence.read() + CHUNK / 2;
            draft.add(sequence, &job.tokens[sequence.read()..end], 0)?;
            draft.run()?;
            draft.keep(sequence, &job.tokens[..end]);
        }
        drafting.push(Drafting { sequence, tokens: &job.tokens, guesses: &mut job.guesses, count });
    }
    while !drafting.is_empty() {
        for Drafting { sequence, tokens, guesses, .. } in &mut drafting {
            let unread = guesses.last().map_or_else(|| &tokens[sequence.read()..], std::slice::from_ref);
            draft.add(sequence, unread, 1)?;
        }
        let logits = draft.run()?;
        let mut rows = logits.as_slice::<f32>()?.chunks(draft.vocabulary());
        drafting.retain_mut(|Drafting { guesses, count, .. }| {
            let best = rows.next().and_then(argmax).filter(|&best| best < vocabulary);
            guesses.extend(best.map(|best| best as u32));
            best.is_some() && guesses.len() < *count
        });
    }
    Ok(())
}

#[test]
fn a_text_is_guessed_to_go_on_as_its_longest_match_did() {
    assert_eq!(from_text(&[1, 2, 3, 4, 5, 6, 9, 2, 3, 7, 1, 2, 3], 4), [4, 5, 6, 9]);
    assert_eq!(from_text(&[1, 2, 1, 2], 9), [1, 2, 1]);
    assert_eq!(from_text(&[1, 2, 3, 2], 9), [0u32; 0]);
}
