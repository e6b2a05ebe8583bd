//! Matrix products.

use super::prelude::*;

pub(super) const OPS: Family = &[
    ("MatMul", One(|n| Ok(fit::matmul(n.input(0), n.input(1))))),
    ("Gemm", Float(gemm)),
    ("GroupedMatMul", Float(grouped_matmul)),
];

fn gemm<'g>(n: &Node<'_, 'g>, a: Wire<'g>) -> Result<Wire<'g>> {
    let turned = |x: Wire<'g>, flag| if n.flag(flag) && x.rank() > 1 { x.t() } else { x };
    let scaled = |x: Wire<'g>, factor: f64| match factor {
        1.0 => x,
        _ if x.dtype().is_integer() => x.cast(DType::F64) * factor,
        _ => x * factor,
    };
    let product = scaled(fit::matmul(turned(a, "transA"), turned(n.input(1), "transB")), n.float("alpha", 1.0));
    let beta = n.float("beta", 1.0);
    let bias = n.optional(2).filter(|_| beta != 0.0);
    Ok(bias.map_or(product, |bias| product + scaled(fit::stretchable(widened(bias), &product.shape()), beta)))
}

fn grouped_matmul<'g>(n: &Node<'_, 'g>, rows: Wire<'g>) -> Result<Wire<'g>> {
    let (weights, groups) = (n.input(1), fit::sized(n.input(2), 0, rows.dim(0)));
    let weights = if n.flag("transB") { weights.t() } else { weights };
    // Every group's product and then a choice, since a copy of the weights for each row would be far larger.
    let products = fit::matmul(rows, weights).transpose([1, 0, 2]);
    let chosen = products.take_along_axis(groups.unsqueeze(2), 1);
    Ok(n.optional(3).map_or(chosen, |bias| chosen + fit::shaped(bias.gather(groups, 0), &chosen.shape())))
}
