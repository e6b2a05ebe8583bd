//! Scaled dot-product attention with grouped heads.

use super::dropout::{self, Dropout};
use super::prelude::*;
use super::reduce::keepdims;

op! {
    /// The settings of an [`attention`](Wire::attention): `Attention::default().causal(true)`.
    #[derive(Default)]
    #[must_use]
    pub Attention "attention" {
        causal: bool = false,
        scale: Option<Scalar> = None,
        fill: Option<Scalar> = None,
        dropout: Option<Scalar> = None,
    }
}

impl Attention {
    /// Lets query `i` of `s` see only the keys up to `i + t - s` of `t`: its own and earlier ones.
    pub fn causal(self, causal: bool) -> Attention {
        Attention { causal, ..self }
    }

    /// Multiplies the scores by this instead of `1 / sqrt(d)`.
    pub fn scale(self, scale: f64) -> Attention {
        Attention { scale: Some(scale.into()), ..self }
    }

    /// Gives the keys that a bool mask hides this score instead of `-inf`, and takes a plain softmax, as code does that
    /// spells attention out with `masked_fill`. A query whose scores are all `-inf` then gives NaN, not zeros.
    pub fn fill(self, fill: f64) -> Attention {
        Attention { fill: Some(fill.into()), ..self }
    }

    /// Passes the weights through a [`dropout`](Wire::dropout) of this rate, which acts only in training.
    pub fn dropout(self, rate: f64) -> Attention {
        Attention { dropout: Some(rate.into()), ..self }
    }

    /// Splits the optional operands into the mask, and the seeds of the dropout.
    fn optional<'a, T>(&self, rest: &'a [T], dtype: impl Fn(&T) -> DType) -> (&'a [T], Option<&'a T>) {
        match rest.split_last() {
            Some((last, mask)) if self.dropout.is_some() && dtype(last) == DType::U64 => (mask, Some(last)),
            _ => (rest, None),
        }
    }

    fn mask<'g>(&self, rest: &[Wire<'g>]) -> Option<Wire<'g>> {
        self.optional(rest, |wire| wire.dtype()).0.first().copied()
    }

    fn dropped<'g>(&self, weights: Wire<'g>, rest: &[Wire<'g>]) -> Wire<'g> {
        let seeds = self.optional(rest, |wire| wire.dtype()).1;
        self.dropout.zip(seeds).map_or(weights, |(rate, &seeds)| weights.then(Dropout { rate }, &[seeds]))
    }

    /// The factor on the scores, as a scalar of the dtype of `q`.
    pub(crate) fn factor<'g>(&self, q: Wire<'g>) -> Wire<'g> {
        match self.scale {
            Some(scale) => q.builder().full(q.dtype(), (), scale),
            None => q.size_as_value(q.dim(-1).max(1)).rsqrt(),
        }
    }

    /// Each query's score for each key, `[b, h, s, t]`: `-inf` for one that it does not see.
    fn scores<'g>(&self, q: Wire<'g>, k: Wire<'g>, mask: Option<Wire<'g>>) -> Wire<'g> {
        let (g, [b, h, s, _], t) = (q.builder(), q.shape_n(), k.dim(2));
        let mut scores = grouped(q, k).matmul(k.t()).reshape((b, h, s, t)) * self.factor(q);
        scores = match mask {
            Some(sees) if sees.dtype() == DType::Bool => {
                sees.select(scores, g.full(scores.dtype(), (), self.fill.unwrap_or(f64::NEG_INFINITY.into())))
            }
            Some(bias) => scores + bias.cast(scores.dtype()),
            None => scores,
        };
        if self.causal {
            let last_seen = g.arange(DType::I64, t - s, t, 1).unsqueeze(1);
            scores = g.arange(DType::I64, 0, t, 1).le(last_seen).select(scores, f64::NEG_INFINITY);
        }
        scores
    }

    /// How much each query attends to each key, `[b, h, s, t]`.
    pub(crate) fn weights<'g>(&self, q: Wire<'g>, k: Wire<'g>, mask: Option<Wire<'g>>) -> Wire<'g> {
        let scores = self.scores(q, k, mask);
        if self.fill.is_some() {
            return scores.softmax(-1);
        }
        // A softmax, but a row that sees nothing gives zeros.
        let peak = scores.max(keepdims(-1)).stop_gradient();
        let blind = peak.eq(f64::NEG_INFINITY);
        let weights = (scores - blind.select(0.0, peak)).exp();
        weights / blind.select(1.0, weights.sum(keepdims(-1)))
    }

    /// From the operands of an `attention_gradient`, the weights and the gradient of the scores. The weights are
    /// computed again, so that no `s × t` matrix lives from the forward pass to here.
    fn through_scores<'g>(&self, operands: &[Wire<'g>]) -> [Wire<'g>; 2] {
        let ([q, k, v, y, dy], mask) = (std::array::from_fn(|index| operands[index]), self.mask(&operands[5..]));
        let scores = self.scores(q, k, mask);
        let blind = scores.eq(f64::NEG_INFINITY).all(keepdims(-1));
        let weights = blind.select(0, blind.select(0, scores).softmax(-1));
        let d_weights = self.dropped(grouped(dy, k).matmul(v.t()).reshape(weights.shape()), &operands[5..]);
        let d_scores = weights * (d_weights - (dy * y).sum(keepdims(-1)));
        // A filled score is a constant, though it may have weight.
        let sees = mask.filter(|mask| mask.dtype() == DType::Bool && self.fill.is_some());
        [self.dropped(weights, &operands[5..]), sees.map_or(d_scores, |sees| sees.select(d_scores, 0))]
    }
}

/// `[b, h, s, n]` with the heads that share one head of `keys` stacked into one matrix.
pub(crate) fn grouped<'g>(x: Wire<'g>, keys: Wire<'g>) -> Wire<'g> {
    let ([b, h, s, n], groups) = (x.shape_n(), keys.dim(1));
    x.reshape((b, groups, h.floor_div(groups) * s, n))
}

impl Rule for Attention {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        // The scale, the maximum, the subtraction, the exponential, the sum and the division.
        const PER_SCORE: i64 = 6;
        let (queries, values) = (operands[0].shape(), operands[2].shape());
        let scores = queries[0] * queries[1] * queries[2] * values[2];
        scores * ((queries[3] + values[3]) * 2 + PER_SCORE)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=4 + usize::from(self.dropout.is_some())
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (&[b, h, s, d], &[_, g, t, key_size], &[_, _, _, value_size]) =
            (operands[0].shape(), operands[1].shape(), operands[2].shape())
        else {
            bail!(Shape, "needs q, k and v of four axes: [batch, heads, length, size]")
        };
        ensure!(key_size == d, Shape, "cannot contract queries of size {d} with keys of size {key_size}");
        for operand in &operands[1..3] {
            ensure!(operand.shape()[..3] == [b, g, t], Shape, "needs k and v to start [{b}, {g}, {t}], not {operand}");
        }
        check.require(g, Relation::AtLeast, Dim::ONE, "at least one head of keys")?;
        check.require(g, Relation::Divides, h, "heads of keys that divide the heads of queries")?;
        let (masks, seeds) = self.optional(&operands[3..], Type::dtype);
        ensure!(masks.len() <= 1, DType, "needs u64 seeds after its mask, not {}", masks[1]);
        self.dropout.map_or(Ok(()), dropout::check_rate)?;
        seeds.map_or(Ok(()), |seeds| dropout::check_seeds(seeds, &[b, h, s, t]))?;
        if let Some(mask) = masks.first() {
            let dtype = mask.dtype();
            ensure!(dtype == DType::Bool || dtype.is_float(), DType, "needs a bool or float mask, not {dtype}");
            check::broadcasts_to(mask.shape(), &[b, h, s, t])?;
        }
        self.scale.map_or(Ok(()), |scale| check::literal(scale, DType::F64))?;
        let dtype = check::floating(&operands[..3])?;
        self.fill.map_or(Ok(()), |fill| check::literal(fill, dtype.widened()))?;
        Ok(vec![Type::new(dtype, [b, h, s, value_size])])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(&operands[..3]))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (q, k, v, rest) = (operands[0], operands[1], operands[2], &operands[3..]);
        vec![
            grouped(self.dropped(self.weights(q, k, self.mask(rest)), rest), k)
                .matmul(v)
                .reshape(site.result().shape()),
        ]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((q, y, dy), k, v, mask) = (at.first(), at.operands[1], at.operands[2], self.mask(&at.operands[3..]));
        let Attention { causal, scale, fill, dropout } = *self;
        let operands = [&[q, k, v, y, dy], &at.operands[3..]].concat();
        let gradients = q.builder().push_many(AttentionGradient { causal, scale, fill, dropout }, &operands, 3);
        let d_mask = mask.filter(|mask| mask.dtype() != DType::Bool).map(|_| self.through_scores(&operands)[1]);
        Derivative::of(gradients.into_iter().chain(d_mask))
    }
}

op! {
    pub(crate) AttentionGradient "attention_gradient" {
        causal: bool = false,
        scale: Option<Scalar> = None,
        fill: Option<Scalar> = None,
        dropout: Option<Scalar> = None,
    }
}

impl AttentionGradient {
    pub fn attention(&self) -> Attention {
        Attention { causal: self.causal, scale: self.scale, fill: self.fill, dropout: self.dropout }
    }
}

impl Rule for AttentionGradient {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        let (queries, values) = (operands[0].shape(), operands[2].shape());
        queries[0] * queries[1] * queries[2] * values[2] * (queries[3] * 6 + values[3] * 4 + 9)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        5..=6 + usize::from(self.dropout.is_some())
    }

    fn result_count(&self) -> usize {
        3
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let result = self.attention().infer(check, &[&operands[..3], &operands[5..]].concat())?.remove(0);
        for given in &operands[3..5] {
            ensure!(
                given.shape() == result.shape(),
                Shape,
                "needs a result and its gradient like {result}, not {given}"
            );
        }
        let dtype = check::floating(&operands[..5])?;
        Ok(operands[..3].iter().map(|operand| operand.with_dtype(dtype)).collect())
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(&operands[..5]))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (q, k, dy, attention) = (operands[0], operands[1], operands[4], self.attention());
        let [weights, d_scores] = attention.through_scores(operands).map(|matrix| grouped(matrix, k));
        let dq = d_scores.matmul(k).reshape(q.shape()) * attention.factor(q);
        let dk = d_scores.t().matmul(grouped(q, k)) * attention.factor(q);
        vec![dq, dk, weights.t().matmul(grouped(dy, k))]
    }
}

impl<'g> Wire<'g> {
    /// Attends from these queries `[b, h, s, d]` to keys and values `[b, g, t, ..]`, where `g` divides `h`.
    /// The mask is bool (true attends) or additive, and broadcasts to `[b, h, s, t]`.
    #[track_caller]
    pub fn attention(self, keys: Wire<'g>, values: Wire<'g>, mask: Option<Wire<'g>>, settings: Attention) -> Wire<'g> {
        self.then(settings, &[&[keys, values], mask.as_slice()].concat())
    }
}
