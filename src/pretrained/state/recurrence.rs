//! Layers that remember a text in a tensor of fixed size.

use serde_json::json;

use super::{DecoderState, Feed, Form};
use crate::error::error;
use crate::{DType, Dim, Wire};

impl<'g> DecoderState<'g> {
    /// A causal convolution of each channel of `[batch, length, channels]`, with filters `[taps, channels]`.
    #[track_caller]
    pub fn convolve(&mut self, x: Wire<'g>, filters: Wire<'g>) -> Wire<'g> {
        let cell = [filters.dim(0) - 1, filters.dim(1)];
        self.through_cells("recurrent_conv", &cell, x, &[by_token(x), filters])
    }

    /// Linear attention: each head's state decays, gains `k vᵀ`, and is read by `q`. Those two are `[batch, length,
    /// groups, width]`, the values `[batch, length, heads, width]`, and the decays `[batch, length, heads]`. With
    /// `rates` like those it is the delta rule, which learns that share of what the state lacks of `v`.
    #[track_caller]
    pub fn recur(&mut self, [q, k, v]: [Wire<'g>; 3], decays: Wire<'g>, rates: Option<Wire<'g>>) -> Wire<'g> {
        let operands = Vec::from_iter([q, k, v, decays].into_iter().chain(rates).map(by_token));
        self.through_cells("recurrent_attention", &[v.dim(2), k.dim(3), v.dim(3)], v, &operands)
    }

    /// The op's result, in the shape of `like`.
    #[track_caller]
    fn through_cells(&mut self, op: &str, cell: &[Dim], like: Wire<'g>, operands: &[Wire<'g>]) -> Wire<'g> {
        let Some(sizes) = cell.iter().map(|size| usize::try_from(size.constant()?).ok()).collect() else {
            return self.g.fail(error!(Shape, "a recurrent layer needs a state of fixed size"));
        };
        let feed = Feed::Cells(self.ports.cells.len());
        let batch = like.dim(0);
        let length = like.dim(1);
        self.ports.cells.push(sizes);
        let is_carried = matches!(self.form, Form::Past | Form::Paged(_));
        let cells = if is_carried { self.input(feed) } else { self.g.full(DType::F32, [&[batch], cell].concat(), 0) };
        let [reads, writes] = match self.form {
            Form::Paged(_) => [Feed::Reads, Feed::Writes].map(|feed| self.input(feed)),
            _ => [by_token(self.g.arange(DType::I64, 0, batch, 1).unsqueeze(1).broadcast((batch, length))); 2],
        };
        let results = self.g.op(op, json!({}), &[&[cells, reads, writes], operands].concat());
        self.results.extend(is_carried.then_some((feed, results[0])));
        results[1].reshape(like.shape())
    }
}

fn by_token(x: Wire) -> Wire {
    x.reshape(Vec::from_iter([x.dim(0) * x.dim(1)].into_iter().chain(x.shape().into_iter().skip(2))))
}
