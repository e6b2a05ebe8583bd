//! Three generations of fused attention.

use crate::onnx::ops::attention::{like_input, rotated, split_heads};
use crate::onnx::ops::prelude::*;
use crate::onnx::ops::slice::padded;
use crate::ops::attention::Attention;
use crate::ops::gather::Combine;

pub(in crate::onnx::ops) const OPS: Family = &[
    ("com.microsoft.Attention", Many(projecting)),
    ("com.microsoft.MultiHeadAttention", Many(multi_head)),
    ("com.microsoft.GroupQueryAttention", Many(group_query)),
    ("com.microsoft.RotaryEmbedding", Float(rotary_embedding)),
];

fn settings(n: &Node) -> Attention {
    match n.float("scale", 0.0) {
        0.0 => Attention::default(),
        scale => Attention::default().scale(scale),
    }
}

/// Which keys count, from a mask `[b, t]` or `[b, s, t]`, or from a list of where they end and perhaps start.
fn unpadded<'g>(mask: Wire<'g>, [b, _, _, t]: [Dim; 4]) -> Result<Wire<'g>> {
    let keys = fit::counting(mask, t);
    let bounds = |list: Wire<'g>| fit::shaped(list, &[b]).reshape((b, 1, 1, 1));
    Ok(match mask.rank() {
        1 if mask.dim(0) == b * 2 => keys.lt(bounds(mask.narrow(0, 0, b))) & keys.ge(bounds(mask.narrow(0, b, b))),
        1 => keys.lt(bounds(mask)),
        2 => mask.gt(0).unsqueeze(1).unsqueeze(1),
        3 => mask.gt(0).unsqueeze(1),
        _ => bail!(Unsupported, "needs a mask of at most 3 axes, not {}", mask.ty()),
    })
}

/// Attention on heads that are split, with the node's inputs at these positions as the mask and the scores' bias.
fn attend<'g>(n: &Node<'_, 'g>, [q, k, v]: [Wire<'g>; 3], past: Dim, [mask, bias]: [usize; 2]) -> Result<Wire<'g>> {
    let ([b, h, s, d], t) = (q.shape_n(), k.dim(2));
    let shape = [b, h, s, t];
    let hidden = n.g.full(q.dtype().widened(), (), n.float("mask_filter_value", -10_000.0));
    let padding = n.optional(mask).map(|mask| unpadded(mask, shape)).transpose()?.map(|sees| sees.select(0, hidden));
    let biases = [padding, n.optional(bias)].into_iter().flatten().map(|bias| fit::stretchable(bias, &shape));
    let causal = n.flag("unidirectional");
    // The op's own causal rule lines the last query up with the last key.
    let k = if causal { fit::shaped(fit::sized(k, 2, past + s), &[b, h, t, d]) } else { fit::shaped(k, &[b, h, t, d]) };
    let v = fit::shaped(v, &[b, h, t, v.dim(3)]);
    Ok(like_input(n, q.attention(k, v, biases.reduce(|a, b| a + b), settings(n).causal(causal))))
}

fn projecting<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    n.require_int("do_rotary", 0)?;
    n.require_int("past_present_share_buffer", 0)?;
    let product = fit::matmul(n.input(0), n.input(1));
    let projected = n.optional(2).map_or(product, |bias| product + bias);
    let parts = n
        .ints("qkv_hidden_sizes")
        .map_or_else(|| projected.split_n::<3>(-1).into(), |sizes| projected.split(-1, sizes));
    let &[q, k, v] = &parts[..] else { bail!(Attribute, "needs three `qkv_hidden_sizes`") };
    let present = |new, index: i64| -> Result<Wire<'g>> {
        let new = split_heads(n, new, "num_heads")?;
        Ok(n.optional(4).map_or(new, |past| fit::concat(&[past.index(index), new], 2)))
    };
    let (q, k, v) = (split_heads(n, q, "num_heads")?, present(k, 0)?, present(v, 1)?);
    let y = attend(n, [q, k, v], k.dim(2) - q.dim(2), [3, 5])?;
    Ok([y].into_iter().chain(n.wants(1).then(|| fit::concat(&[k.unsqueeze(0), v.unsqueeze(0)], 0))).collect())
}

fn multi_head<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    n.refuse_inputs(8..)?;
    ensure!(n.input(0).rank() == 3 && n.has(2), Unsupported, "needs its queries, keys and values apart, not packed");
    let heads = n.required_int("num_heads")?;
    let mut start = Dim::ZERO;
    let mut prepared = |index: usize, past: Option<Wire<'g>>| -> Result<Wire<'g>> {
        let x = n.input(index);
        // Keys and values whose heads are split have had their bias.
        let width = if x.rank() == 3 { x.dim(2) } else { x.dim(3) * heads };
        let biased = n.optional(3).filter(|_| x.rank() == 3).map_or(x, |bias| x + bias.narrow(0, start, width));
        start = start + width;
        let new = split_heads(n, biased, "num_heads")?;
        Ok(past.map_or(new, |past| fit::concat(&[past, new], 2)))
    };
    let (q, k, v) = (prepared(0, None)?, prepared(1, n.optional(6))?, prepared(2, n.optional(7))?);
    Ok(vec![attend(n, [q, k, v], n.optional(6).map_or(Dim::ZERO, |past| past.dim(2)), [4, 5])?, k, v])
}

/// The rows of the tables of cosines and sines at positions `[b, s]`, ready for `[b, h, s, ..]`.
fn angles<'g>(tables: [Wire<'g>; 2], positions: Wire<'g>, x: Wire<'g>) -> [Wire<'g>; 2] {
    tables.map(|table| fit::stretchable(table.gather(positions, 0).unsqueeze(1), &fit::shape_with(x, 3, table.dim(1))))
}

fn group_query<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    n.refuse_inputs(11..)?;
    n.require_int("qk_output", 0)?;
    ensure!(n.int("smooth_softmax", 0) <= 0, Unsupported, "needs `smooth_softmax` to be off");
    ensure!(n.float("softcap", 0.0) == 0.0, Unsupported, "needs `softcap` to be 0");
    let (heads, groups) = (Dim::from(n.required_int("num_heads")?), Dim::from(n.required_int("kv_num_heads")?));
    let [b, s, width] = n.input(0).shape_n();
    let d = width.floor_div(if n.has(1) { heads } else { heads + groups * 2 });
    let parts = if n.has(1) {
        (0..3).map(|index| n.input(index)).collect()
    } else {
        n.input(0).split(-1, [heads * d, groups * d, groups * d])
    };
    let [mut q, mut k, v] = [(0, heads), (1, groups), (2, groups)]
        .map(|(index, count)| fit::shaped(parts[index], &[b, s, count * d]).reshape((b, s, count, d)).swap_axes(1, 2));

    // Each text has a length of its own. A prompt starts at the front, and may be padded behind.
    let lengths = fit::reshape(n.input(5), vec![b, Dim::ONE]).cast(DType::I64) + 1;
    let positions = (lengths - n.g.dim(s)).maximum(0) + fit::counting(q, s);
    let interleaved = n.flag("rotary_interleaved");
    if n.flag("do_rotary") {
        let tables = angles([n.input(7), n.input(8)], n.optional(9).unwrap_or(positions), q);
        [q, k] = [q, k].map(|x| rotated(x, tables, interleaved));
    }
    // The cache either grows, or has room to spare already.
    let t = only(n.sizes(6)?)?.max(n.optional(3).map_or(Dim::ZERO, |past| past.dim(2)));
    let positions = positions.reshape((b, 1, s, 1));
    let [keys, values] = [(3, k), (4, v)].map(|(index, new)| {
        let past = n.optional(index).unwrap_or_else(|| n.g.full(new.dtype(), (b, groups, 0, d), 0));
        let past = fit::shaped(past, &[b, groups, n.optional(3).map_or(Dim::ZERO, |keys| keys.dim(2)), d]);
        let room = [[Dim::ZERO; 2], [Dim::ZERO; 2], [Dim::ZERO, t - past.dim(2)], [Dim::ZERO; 2]];
        padded(past, &room, 0.into()).scatter_along_axis(positions, new, 2, Combine::Replace)
    });

    let places = fit::counting(q, t);
    let mut sees = places.le(positions) & places.lt(lengths.reshape((b, 1, 1, 1)));
    if let window @ 0.. = n.int("local_window_size", -1) {
        sees = sees & places.gt(positions - window);
    }
    let bias = n.optional(10).map(|bias| fit::stretchable(bias, &[b, heads, s, t]));
    let mask = bias.map_or(sees, |bias| sees.select(bias, f64::NEG_INFINITY));
    Ok(vec![like_input(n, q.attention(keys, values, Some(mask), settings(n))), keys, values])
}

fn rotary_embedding<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    n.require_int("is_packed_batching", 0)?;
    ensure!(n.float("scale", 1.0) == 1.0, Unsupported, "needs `scale` to be 1");
    let half = Some(n.int("rotary_embedding_dim", 0) / 2).filter(|&half| half > 0).map_or(n.input(2).dim(1), Dim::from);
    let x = match (x.rank(), n.int("num_heads", 0)) {
        (3, 0) => x.reshape((x.dim(0), x.dim(1), x.dim(2).floor_div(half * 2), half * 2)).swap_axes(1, 2),
        _ => split_heads(n, x, "num_heads")?,
    };
    // One position is that of the first token.
    let given = n.input(1);
    let positions = if given.rank() < 2 { (given + fit::counting(x, x.dim(2))).unsqueeze(0) } else { given };
    let tables = [n.input(2), n.input(3)].map(|table| table.narrow(1, 0, half));
    Ok(like_input(n, rotated(x, angles(tables, positions, x), n.flag("interleaved"))))
}
