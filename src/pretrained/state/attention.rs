//! Attention to the keys and values of a text so far.

use serde_json::json;

use super::{DecoderState, Feed, Form, Slot};
use crate::error::error;
use crate::ops::pages::PagedAttention;
use crate::{Attention, DType, Wire};

/// The settings of [`DecoderState::attend`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CausalAttention {
    window: Option<usize>,
    scale: Option<f64>,
    cap: Option<f64>,
    dropout: Option<f64>,
}

impl CausalAttention {
    /// Lets a query see only this many positions, its own included. Older ones leave the cache.
    pub fn window(self, positions: usize) -> CausalAttention {
        CausalAttention { window: Some(positions), ..self }
    }

    /// Multiplies the scores by this instead of `1 / sqrt(width)`.
    pub fn scale(self, scale: f64) -> CausalAttention {
        CausalAttention { scale: Some(scale), ..self }
    }

    /// Keeps the scores within this of zero: `cap * tanh(score / cap)`.
    pub fn cap(self, cap: f64) -> CausalAttention {
        CausalAttention { cap: Some(cap), ..self }
    }

    /// Drops the weights at this rate in training. It cannot join a [`cap`](Self::cap).
    pub fn dropout(self, rate: f64) -> CausalAttention {
        CausalAttention { dropout: Some(rate), ..self }
    }

    pub(super) fn op(self) -> PagedAttention {
        PagedAttention {
            scale: self.scale.map(Into::into),
            window: self.window.map(|window| window as i64),
            cap: self.cap.map(Into::into),
        }
    }
}

impl<'g> DecoderState<'g> {
    /// Causal attention from queries `[batch, heads, length, width]` to these keys and values and all earlier ones.
    #[track_caller]
    pub fn attend(&mut self, q: Wire<'g>, k: Wire<'g>, v: Wire<'g>, settings: CausalAttention) -> Wire<'g> {
        self.remember(k, v, settings);
        self.recall(q, None, settings)
    }

    /// As [`attend`](Self::attend), adding to each score its head's bias for the key's distance, from `[heads, n]`.
    #[track_caller]
    pub(crate) fn attend_with_biases(
        &mut self,
        [q, k, v]: [Wire<'g>; 3],
        biases: Wire<'g>,
        settings: CausalAttention,
    ) -> Wire<'g> {
        self.remember(k, v, settings);
        self.look_back(q, None, Some(biases), settings)
    }

    /// None if they have no fixed size, which is the builder's error.
    #[track_caller]
    pub(super) fn slot_for(&self, k: Wire<'g>, v: Wire<'g>, window: Option<usize>) -> Option<Slot> {
        let [Some(heads), Some(key_width), Some(value_width)] =
            [k.dim(1), k.dim(3), v.dim(3)].map(|size| size.constant().map(|size| size as usize))
        else {
            self.g.fail(error!(Shape, "`attend` needs keys and values with a fixed number and width of heads"));
            return None;
        };
        Some(Slot { heads, key_width, value_width, window })
    }

    /// The first half of [`attend`](Self::attend).
    #[track_caller]
    pub(crate) fn remember(&mut self, k: Wire<'g>, v: Wire<'g>, CausalAttention { window, .. }: CausalAttention) {
        let Some(slot) = self.slot_for(k, v, window) else { return };
        let feeds = [Feed::Keys(self.ports.slots.len()), Feed::Values(self.ports.slots.len())];
        self.ports.slots.push(slot);
        let all = match self.form {
            Form::Whole | Form::TwoWay => return self.remembered.push((window, [k, v])),
            Form::Past => [self.input(feeds[0]).concat(k, 2), self.input(feeds[1]).concat(v, 2)],
            Form::Paged(_) => {
                let (k, v) = (by_token(k), by_token(v));
                let [keys, values, places] = [feeds[0], feeds[1], Feed::Places(window)].map(|feed| self.input(feed));
                let cache = self.g.op("write_pages", json!({}), &[keys, values, k, v, places]);
                [cache[0], cache[1]]
            }
        };
        self.results.extend(feeds.into_iter().zip(all));
        self.remembered.push((window, all));
    }

    /// Attends to what was last remembered with this window, be it by an earlier layer of the same diagram. A head's
    /// sink is the score of one more key, whose value is zero.
    #[track_caller]
    pub(crate) fn recall(&mut self, q: Wire<'g>, sinks: Option<Wire<'g>>, settings: CausalAttention) -> Wire<'g> {
        self.look_back(q, sinks, None, settings)
    }

    #[track_caller]
    fn look_back(
        &mut self,
        q: Wire<'g>,
        sinks: Option<Wire<'g>>,
        biases: Option<Wire<'g>>,
        settings: CausalAttention,
    ) -> Wire<'g> {
        let CausalAttention { window, scale, cap, dropout } = settings;
        if cap.is_some() && dropout.is_some() {
            return self.g.fail(error!(Unsupported, "`attend` cannot both cap its scores and drop its weights"));
        }
        let Some(&(_, [k, v])) = self.remembered.iter().rfind(|(own, _)| *own == window) else {
            return self
                .g
                .fail(error!(Model, "a layer shares the keys and values of an earlier one, but there is none"));
        };
        let op = settings.op();
        if let Form::Paged(_) = self.form {
            let [batch, heads, length, _] = q.shape_n();
            let rows = by_token(q);
            let tables = [Feed::Pages(window), Feed::Texts, Feed::Positions].map(|feed| self.input(feed));
            let attended = rows.then(op, &[&[k, v], &tables[..], sinks.or(biases).as_slice()].concat());
            return attended.reshape((batch, length, heads, v.dim(3))).swap_axes(1, 2);
        }
        let g = self.g;
        let past = self.past();
        let places = || g.arange(DType::I64, 0, k.dim(2), 1);
        let own = || g.arange(DType::I64, past, k.dim(2), 1).unsqueeze(1);
        let near = window.map(|window| places().gt(own() - window as i64));
        if self.form == Form::TwoWay {
            let real = self.input(Feed::Mask).unsqueeze(1).unsqueeze(1);
            let sees = near.zip(window).map_or(real, |(near, window)| real & near & places().lt(own() + window as i64));
            return op.in_order([q, k, v], sees, sinks);
        }
        if cap.is_some() || sinks.is_some() || biases.is_some() {
            let earlier = places().le(own());
            let sees = near.map_or(earlier, |near| near & earlier);
            let mask = biases.map_or(sees, |biases| PagedAttention::biased(sees, own() - places(), biases));
            return op.in_order([q, k, v], mask, sinks);
        }
        let mut causal = Attention::default().causal(true);
        if let Some(scale) = scale {
            causal = causal.scale(scale);
        }
        if let Some(rate) = dropout {
            causal = causal.dropout(rate);
        }
        q.attention(k, v, near, causal)
    }
}

pub(super) fn by_token(x: Wire) -> Wire {
    x.swap_axes(1, 2).reshape((x.dim(0) * x.dim(2), x.dim(1), x.dim(3)))
}
