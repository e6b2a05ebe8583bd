//! Attention and rotary embedding.

use super::prelude::*;
use super::slice::padded;
use crate::ops::attention::{Attention, grouped};

pub(super) const OPS: Family = &[("Attention", Many(attention)), ("RotaryEmbedding", Float(rotary_embedding))];

/// `[b, s, h * d]` as `[b, h, s, d]`. Four axes are in that form already.
pub(super) fn split_heads<'g>(n: &Node<'_, 'g>, x: Wire<'g>, count: &str) -> Result<Wire<'g>> {
    if x.rank() != 3 {
        n.ignore(&[count]);
        return Ok(x);
    }
    let ([batch, length, width], heads) = (x.shape_n(), n.required_int(count)?);
    Ok(x.reshape((batch, length, heads, width.floor_div(heads))).swap_axes(1, 2))
}

/// `y` in the form that the first input had.
pub(super) fn like_input<'g>(n: &Node<'_, 'g>, y: Wire<'g>) -> Wire<'g> {
    let [batch, heads, length, size] = y.shape_n();
    if n.input(0).rank() == 3 { y.swap_axes(1, 2).reshape((batch, length, heads * size)) } else { y }
}

fn attention<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let q = split_heads(n, n.input(0), "q_num_heads")?;
    let present = |new, past| {
        let new = split_heads(n, n.input(new), "kv_num_heads")?;
        Ok::<_, crate::Error>(n.optional(past).map_or(new, |past| fit::concat(&[past, new], 2)))
    };
    let (keys, values) = (present(1, 4)?, present(2, 5)?);
    let ([b, h, s, d], [_, groups, t, _]) = (q.shape_n(), keys.shape_n());
    let k = fit::shaped(keys, &[b, groups, t, d]);
    let v = fit::shaped(values, &[b, groups, t, values.dim(3)]);
    let working = q.dtype().widened().max(n.dtype("softmax_precision")?.unwrap_or(DType::F32));
    let [q, k, v] = [q, k, v].map(|x| x.cast(working));

    let softcap = n.float("softcap", 0.0);
    let stage = n.int("qk_matmul_output_mode", 0);
    let is_plain = softcap <= 0.0 && !n.wants(3);
    let past = n.optional(4).map_or(Dim::ZERO, |past| past.dim(2));
    // The op's own causal rule lines the last query up with the last key.
    let causal = is_plain && n.flag("is_causal") && n.optional(6).is_none() && past + s == t;
    let settings = n.optional_float("scale").map_or(Attention::default(), |scale| Attention::default().scale(scale));
    let mask = mask(n, [b, h, s, t], past, n.flag("is_causal") && !causal);
    let finish = |y: Wire<'g>| like_input(n, y).cast(n.input(0).dtype());
    if is_plain {
        return Ok(vec![finish(q.attention(k, v, mask, settings.causal(causal))), keys, values]);
    }

    let scores = grouped(q, k).matmul(k.t()).reshape((b, h, s, t)) * settings.factor(q);
    let capped = if softcap > 0.0 { (scores / softcap).tanh() * softcap } else { scores };
    let biased = match mask {
        Some(sees) if sees.dtype() == DType::Bool => sees.select(capped, f64::NEG_INFINITY),
        bias => bias.map_or(capped, |bias| capped + bias.cast(working)),
    };
    let is_blind = biased.eq(f64::NEG_INFINITY).all(keepdims(-1));
    let weights = is_blind.select(0, is_blind.select(0, biased).softmax(-1));
    let y = grouped(weights, k).matmul(v).reshape((b, h, s, v.dim(3)));
    let Some(shown) = [scores, capped, biased, weights].get(stage as usize).copied() else {
        bail!(Attribute, "needs `qk_matmul_output_mode` to be 0 to 3, not {stage}")
    };
    Ok(vec![finish(y), keys, values, shown.cast(n.input(0).dtype())])
}

/// The given mask, narrowed by the causal rule, the window and the number of keys that are not padding.
fn mask<'g>(n: &Node<'_, 'g>, shape @ [b, _, s, t]: [Dim; 4], past: Dim, causal: bool) -> Option<Wire<'g>> {
    let lengths = n.optional(6).map(|lengths| fit::shaped(lengths, &[b]).reshape((b, 1, 1, 1)));
    let given = n.optional(3).map(|mask| {
        // A mask that is shorter than the keys hides the rest.
        let mut padding = vec![[Dim::ZERO; 2]; mask.rank().saturating_sub(1)];
        let is_short = lengths.is_some() || t.is_at_least(mask.dim(-1));
        padding.push([Dim::ZERO, if is_short { t - mask.dim(-1) } else { Dim::ZERO }]);
        let mask = if mask.dtype().is_integer() { mask.cast(DType::F32) } else { mask };
        let hidden = if mask.dtype() == DType::Bool { false.into() } else { f64::NEG_INFINITY.into() };
        fit::stretchable(fit::sized(padded(mask, &padding, hidden), -1, t), &shape)
    });
    let keys = fit::counting(n.input(0), t);
    let queries = fit::counting(n.input(0), s).unsqueeze(1);
    let behind = queries + lengths.map_or(n.g.dim(past), |lengths| lengths - n.g.dim(s)) - keys;
    let left = n.int("left_window_size", -1);
    let right = n.int("right_window_size", -1);
    let rules = [
        causal.then(|| behind.ge(0)),
        (left >= 0).then(|| behind.le(left)),
        (right >= 0).then(|| behind.ge(-right)),
        lengths.map(|lengths| keys.lt(lengths)),
    ];
    match (rules.into_iter().flatten().reduce(|a, b| a & b), given) {
        (Some(sees), Some(given)) if given.dtype() == DType::Bool => Some(sees & given),
        (Some(sees), Some(bias)) => Some(sees.select(bias, f64::NEG_INFINITY)),
        (sees, given) => sees.or(given),
    }
}

fn rotary_embedding<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let x = split_heads(n, x, "num_heads")?;
    let [b, h, s, d] = x.shape_n();
    let turned = Some(n.int("rotary_embedding_dim", 0)).filter(|&size| size != 0).map_or(d, Dim::from);
    let half = turned.floor_div(2);
    let [cos, sin] = [n.input(1), n.input(2)].map(|table| {
        let table = n.optional(3).map_or(table, |positions| table.gather(positions, 0));
        fit::stretchable(table.unsqueeze(1), &[b, h, s, half])
    });
    Ok(like_input(n, rotated(x, [cos, sin], n.flag("interleaved"))))
}

/// `[b, h, s, d]` with as much of its last axis turned as the tables have angles for.
pub(super) fn rotated<'g>(x: Wire<'g>, [cos, sin]: [Wire<'g>; 2], interleaved: bool) -> Wire<'g> {
    let ([b, h, s, d], half) = (x.shape_n(), cos.dim(-1));
    let turned = half * 2;
    let front = if turned == d { x } else { x.narrow(3, 0, turned) };
    let front = match interleaved {
        true => {
            let halves = front.reshape((b, h, s, half, 2)).t().reshape(front.shape());
            halves.rotary(cos, sin).reshape((b, h, s, 2, half)).t().reshape(front.shape())
        }
        false => front.rotary(cos, sin),
    };
    if turned == d { front } else { front.concat(x.narrow(3, turned, d - turned), 3) }
}
