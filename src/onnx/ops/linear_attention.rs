//! Linear attention, as a `scan` over the tokens with a matrix of state for each head.

use super::prelude::*;
use crate::onnx::bodies;

pub(super) const OPS: Family = &[("LinearAttention", Many(linear_attention))];

fn linear_attention<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    n.ignore(&["chunk_size"]);
    let rule = n.word("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
    let (decays, corrects) = (rule.starts_with("gated"), rule.ends_with("delta"));
    ensure!([n.has(4), n.has(5)] == [decays, corrects], Arity, "needs a decay and a beta just if `{rule}` uses them");
    let (query_heads, key_heads) = (n.required_int("q_num_heads")?, n.required_int("kv_num_heads")?);
    let heads = Some(n.int("v_num_heads", 0)).filter(|&heads| heads != 0).unwrap_or(key_heads);
    let divides = query_heads.min(key_heads).min(heads) > 0 && query_heads % key_heads == 0 && heads % key_heads == 0;
    let fits = divides && (heads == key_heads || query_heads == key_heads);
    ensure!(fits, Attribute, "cannot share {key_heads} heads of keys among {query_heads} and {heads}");

    let [batch, length, width] = n.input(0).shape_n();
    let key_size = width.floor_div(query_heads);
    // An input as `[length, batch, count, rows, columns]`.
    let split = |index: usize, count: i64, rows: i64| {
        let x = fit::sized(fit::sized(n.input(index), 0, batch), 1, length).cast(DType::F32);
        x.reshape((batch, length, count, rows, x.dim(2).floor_div(count * rows))).swap_axes(0, 1)
    };
    let for_each_head = |x: Wire<'g>| {
        let x = fit::sized(x, -1, key_size);
        if heads == key_heads { x } else { x.gather(fit::counting(x, heads.into()).floor_div(heads / key_heads), 2) }
    };
    let queries = for_each_head(split(0, key_heads, query_heads / key_heads));
    let values = split(2, heads, 1);
    let mut sequences = vec![queries, for_each_head(split(1, key_heads, 1)), values];
    sequences.extend(decays.then(|| split(4, heads, 1).exp().t()));
    sequences.extend(corrects.then(|| split(5, if n.input(5).dim(2) == Dim::ONE { 1 } else { heads }, 1)));

    let shape = [batch, heads.into(), key_size, values.dim(-1)];
    let past = n.optional(3).map_or_else(|| n.g.full(DType::F32, shape, 0), |past| fit::shaped(past, &shape));
    let keeps_states = n.wants(2);
    let results = bodies::scan(n.sheet, "token", [&[past.cast(DType::F32)], &sequences, &[]], &|_, inputs, _| {
        let [state, query, key, value] = std::array::from_fn(|index| inputs[index]);
        let state = if decays { state * inputs[4] } else { state };
        let update = if corrects { inputs[inputs.len() - 1] * (value - key.matmul(state)) } else { value };
        let state = state + key.t() * update;
        Ok([state, query.matmul(state)].into_iter().chain(keeps_states.then_some(state)).collect())
    })?;

    let scale = match n.float("scale", 0.0) {
        0.0 => values.size_as_value(key_size).rsqrt(),
        scale => n.g.full(DType::F32, (), scale),
    };
    let state_dtype = n.optional(3).unwrap_or(n.input(0)).dtype();
    let y = fit::merged_from((results[1] * scale).swap_axes(0, 1), 2).cast(n.input(0).dtype());
    let states = results.get(2).map(|states| states.swap_axes(0, 1).cast(state_dtype));
    Ok([y, results[0].cast(state_dtype)].into_iter().chain(states).collect())
}
