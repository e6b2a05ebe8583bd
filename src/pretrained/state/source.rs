//! Cross-attention: from the text that is being written to the source that an encoder has read.
//!
//! In the engine's form one diagram both writes the source's keys and values to pages and attends to pages. The two have
//! no box in common, so the engine takes them apart, and runs the first once for each source.

use super::attention::{CausalAttention, by_token};
use super::{DecoderState, Feed, Form};
use crate::Wire;
use crate::ops::pages::WritePages;

impl<'g> DecoderState<'g> {
    /// For a decoder of whole texts in a diagram of the caller's. `is_token` tells their sources from padding.
    pub(crate) fn of_whole_targets(is_token: Wire<'g>) -> DecoderState<'g> {
        let mut state = DecoderState::new(is_token.builder(), Form::Whole, false);
        state.inputs.push((Feed::SourceMask, is_token));
        state
    }

    /// Attention from queries `[batch, heads, length, width]` to all of the source's keys and values.
    #[track_caller]
    pub(crate) fn attend_to_source(
        &mut self,
        q: Wire<'g>,
        k: Wire<'g>,
        v: Wire<'g>,
        settings: CausalAttention,
    ) -> Wire<'g> {
        let op = settings.op();
        let Form::Paged(_) = self.form else {
            return op.in_order([q, k, v], self.input(Feed::SourceMask).unsqueeze(1).unsqueeze(1), None);
        };
        let Some(slot) = self.slot_for(k, v, None) else { return q };
        let feeds = [Feed::SourceKeys, Feed::SourceValues].map(|feed| feed(self.ports.source_slots.len()));
        self.ports.source_slots.push(slot);
        let [keys, values] = feeds.map(|feed| self.input(feed));

        let places = self.input(Feed::SourcePlaces);
        let written: [Wire; 2] = self.g.push_n(WritePages {}, &[keys, values, by_token(k), by_token(v), places]);
        self.results.extend(feeds.into_iter().zip(written));

        // Each token stands at the end of its source, and so sees all of it.
        let [pages, sources, ends] = [Feed::SourcePages, Feed::Sources, Feed::SourceEnds].map(|feed| self.input(feed));
        let [batch, heads, length, _] = q.shape_n();
        let attended = by_token(q).then(op, &[keys, values, pages, sources, ends]);
        attended.reshape((batch, length, heads, v.dim(3))).swap_axes(1, 2)
    }
}
