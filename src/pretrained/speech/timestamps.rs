//! Whisper writes each segment between two timestamps. This holds it to that form, and reads the form back.

use std::ops::Range;

use crate::pretrained::generation::{argmax, log_total};
use crate::pretrained::hearing::Tokens;

/// Rules out the tokens that cannot follow those that have been written.
pub(super) fn restrict(written: &[u32], logits: &mut [f32], tokens: Tokens, latest_start: Option<usize>) {
    let first = tokens.first_timestamp() as usize;
    let end = tokens.end as usize;
    let all = logits.len();
    let mut rule_out = |range: Range<usize>| logits[range.start.min(all)..range.end.min(all)].fill(f32::NEG_INFINITY);
    // The special tokens that are not the end.
    rule_out((end + 1).min(first)..first);
    let is_time = |token: &u32| *token as usize >= first;
    let latest = written.iter().rfind(|token| is_time(token)).map_or(first, |&token| token as usize);
    match written {
        [] => {
            rule_out(0..first);
            rule_out(latest_start.map_or(all, |index| index.saturating_add(first + 1))..all);
        }
        // A segment has ended. The next may start at the same time.
        [.., before, last] if is_time(last) && !is_time(before) => {
            rule_out(0..end);
            rule_out(first..latest);
        }
        [.., last] if is_time(last) => rule_out(first..all),
        _ => rule_out(first..latest + 1),
    }
    // The chance of a timestamp is spread over many neighbours, so they count together.
    let (text, times) = logits.split_at_mut(first);
    if argmax(text).is_some_and(|best| log_total(times) > text[best]) {
        text.fill(f32::NEG_INFINITY);
    }
}

/// A text and its timestamps, as positions in the window.
#[derive(Debug, PartialEq)]
pub(super) struct Timed<'a> {
    pub start: usize,
    /// None if it runs to the window's end.
    pub end: Option<usize>,
    pub text: &'a [u32],
}

/// The segments, and the position to go on from if the speech after them was cut off by the window's end.
pub(super) fn read(written: &[u32], first_timestamp: u32) -> (Vec<Timed<'_>>, Option<usize>) {
    let mut segments = Vec::new();
    let mut start = 0;
    let mut text_start = 0;
    for (index, &token) in written.iter().enumerate() {
        let Some(position) = token.checked_sub(first_timestamp).map(|position| position as usize) else { continue };
        if text_start < index {
            segments.push(Timed { start, end: Some(position), text: &written[text_start..index] });
        }
        start = position;
        text_start = index + 1;
    }
    // One timestamp at the very end says that no speech follows.
    if matches!(*written, [.., before, last] if before < first_timestamp && last >= first_timestamp) {
        return (segments, None);
    }
    let resume = segments.last().and_then(|last| last.end);
    if resume.is_none() && text_start < written.len() {
        segments.push(Timed { start, end: None, text: &written[text_start..] });
    }
    (segments, resume)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_that_is_cut_off_is_left_for_the_next_window() {
        let timed = |start, end, text| Timed { start, end, text };
        let both = vec![timed(0, Some(5), &[1, 2][..]), timed(6, Some(9), &[3])];
        assert_eq!(read(&[100, 1, 2, 105, 106, 3, 109], 100), (both, None));
        assert_eq!(read(&[100, 1, 105, 106, 3], 100), (vec![timed(0, Some(5), &[1])], Some(5)));
        assert_eq!(read(&[100, 1, 105, 105], 100), (vec![timed(0, Some(5), &[1])], Some(5)));
        assert_eq!(read(&[102, 1, 2], 100), (vec![timed(2, None, &[1, 2])], None));
        assert_eq!(read(&[102], 100), (vec![], None));
    }

    #[test]
    fn timestamps_come_in_rising_pairs() {
        let tokens =
            Tokens { end: 2, start: 3, previous: 3, transcribe: 3, translate: 3, no_speech: 3, no_timestamps: 4 };
        let allowed = |written: &[u32], text: f32| {
            let mut logits = [text, text, text, 9.0, 9.0, 0.0, 0.0, 0.0, 0.0];
            restrict(written, &mut logits, tokens, Some(1));
            Vec::from_iter((0..logits.len()).filter(|&token| logits[token].is_finite()))
        };
        assert_eq!(allowed(&[], 5.0), [5, 6]);
        assert_eq!(allowed(&[6], 5.0), [0, 1, 2]);
        assert_eq!(allowed(&[6, 1], 5.0), [0, 1, 2, 7, 8]);
        assert_eq!(allowed(&[6, 1], 0.5), [7, 8]);
        assert_eq!(allowed(&[6, 1, 7], 5.0), [2, 7, 8]);
        assert_eq!(allowed(&[6, 1, 7, 7], 5.0), [0, 1, 2]);
    }
}
