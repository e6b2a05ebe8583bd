//! Reading a long text in pieces that overlap, so that each token is judged with some context on both sides.

use std::ops::Range;

pub(super) struct Window {
    /// The tokens that the model reads.
    pub(super) read: Range<usize>,
    /// Those of them that are judged here. The windows' kept parts follow each other without a gap.
    pub(super) kept: Range<usize>,
}

/// Windows of at most `room` tokens over `length` of them. An eighth of a window at each inner edge is only context.
pub(super) fn over(length: usize, room: usize) -> Vec<Window> {
    let margin = room / 8;
    let mut windows = Vec::new();
    let mut judged = 0;
    while judged < length {
        let end = length.min(judged.saturating_sub(margin) + room);
        let kept = judged..if end == length { end } else { end - margin };
        judged = kept.end;
        windows.push(Window { read: end.saturating_sub(room)..end, kept });
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_token_is_judged_once_and_with_its_context() {
        for (length, room) in (0..70).flat_map(|length| (1..34).map(move |room| (length, room))) {
            let windows = over(length, room);
            assert!(windows.iter().flat_map(|window| window.kept.clone()).eq(0..length));
            for Window { read, kept } in windows {
                assert_eq!(read.len(), room.min(length));
                assert!(read.start <= kept.start.saturating_sub(room / 8));
                assert!(read.end >= length.min(kept.end + room / 8));
            }
        }
    }
}
