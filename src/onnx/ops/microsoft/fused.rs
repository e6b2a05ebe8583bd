//! Norms, gelus and products with their neighbours built in.

use crate::onnx::ops::prelude::*;

pub(in crate::onnx::ops) const OPS: Family = &[
    ("com.microsoft.SkipLayerNormalization", Many(|n| skip_norm(n, true))),
    ("com.microsoft.SkipSimplifiedLayerNormalization", Many(|n| skip_norm(n, false))),
    ("com.microsoft.EmbedLayerNormalization", Many(embed_norm)),
    ("com.microsoft.Gelu", Map(|x| x.gelu())),
    ("com.microsoft.BiasGelu", Float(|n, x| Ok(plus(n, x, 1).gelu()))),
    ("com.microsoft.FastGelu", Float(|n, x| Ok(plus(n, x, 1).gelu_tanh()))),
    ("com.microsoft.QuickGelu", Float(|n, x| Ok(x * (x * n.float("alpha", 1.702)).sigmoid()))),
    ("com.microsoft.FusedMatMul", Float(fused_matmul)),
];

/// `x` plus an input, if that is there.
pub(super) fn plus<'g>(n: &Node<'_, 'g>, x: Wire<'g>, index: usize) -> Wire<'g> {
    n.optional(index).map_or(x, |term| x + fit::stretchable(term, &x.shape()))
}

fn epsilon(n: &Node) -> f64 {
    n.float("epsilon", 1e-12)
}

fn skip_norm<'g>(n: &Node<'_, 'g>, centres: bool) -> Result<Vec<Wire<'g>>> {
    let (dtype, scale, eps) = (n.input(0).dtype(), n.input(2), epsilon(n));
    let x = fit::sized(widened(n.input(0)), -1, scale.dim(0));
    let sum = plus(n, plus(n, x, if centres { 4 } else { 3 }), 1);
    let (y, mean) = match centres {
        true => (sum.layer_norm(scale, n.optional(3).unwrap_or(scale.full_like(0)), eps), sum.mean(keepdims(-1))),
        false => (sum.rms_norm(scale, eps), sum.mean(keepdims(-1)).full_like(0)),
    };
    let inverse_spread = (((sum - mean) * (sum - mean)).mean(keepdims(-1)) + eps).rsqrt();
    Ok(vec![y.cast(dtype), mean, inverse_spread, sum.cast(dtype)])
}

fn embed_norm<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    n.ignore(&["mask_index_type"]);
    let (tokens, dtype) = (n.input(0), n.input(2).dtype());
    let rows =
        |table: usize, indices: Wire<'g>| widened(n.input(table).gather(fit::stretchable(indices, &tokens.shape()), 0));
    let positions = n.optional(8).unwrap_or_else(|| fit::counting(tokens, tokens.dim(1)));
    let sum = rows(2, tokens) + rows(3, positions);
    let sum = n.optional(1).map_or(sum, |segments| sum + rows(4, segments));
    let lengths = n.optional(7).map_or_else(|| n.g.full(DType::I32, [tokens.dim(0)], 0), |mask| mask.eq(1).sum(1));
    Ok(vec![sum.layer_norm(n.input(5), n.input(6), epsilon(n)).cast(dtype), lengths, sum.cast(dtype)])
}

fn fused_matmul<'g>(n: &Node<'_, 'g>, a: Wire<'g>) -> Result<Wire<'g>> {
    let arranged = |x: Wire<'g>, side: &str| {
        let (rank, is_turned) = (x.rank() as i64, n.flag(&format!("trans{side}")));
        // The rows come before the batch axes.
        let x = match n.flag(&format!("transBatch{side}")) && rank > 2 {
            true => x.transpose(Vec::from_iter((1..rank - 1).chain([0, rank - 1]))),
            false => x,
        };
        if is_turned && rank > 1 { x.t() } else { x }
    };
    Ok(fit::matmul(arranged(a, "A"), arranged(n.input(1), "B")) * n.float("alpha", 1.0))
}
