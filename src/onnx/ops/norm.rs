//! Normalisations.

use super::prelude::*;
use crate::ops::window::{Pool, Window};

pub(super) const OPS: Family = &[
    ("LayerNormalization", Many(layer_norm)),
    ("RMSNormalization", One(rms_norm)),
    // ONNX Runtime's older name for it, which it puts in the standard domain.
    ("SimplifiedLayerNormalization", One(rms_norm)),
    ("BatchNormalization", Many(batch_norm)),
    ("InstanceNormalization", Float(instance_norm)),
    ("GroupNormalization", Float(group_norm)),
    ("MeanVarianceNormalization", Float(mean_variance_norm)),
    ("LpNormalization", Float(lp_norm)),
    ("LRN", Float(local_response_norm)),
];

fn epsilon(n: &Node) -> f64 {
    n.float("epsilon", 1e-5)
}

/// The input in a dtype at least as precise as `stash_type` asks for.
fn stashed<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = widened(n.input(0));
    Ok(x.cast(x.dtype().max(n.dtype("stash_type")?.unwrap_or(DType::F32))))
}

/// `x` with the axes from `axis` on as one.
fn rows<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Wire<'g> {
    fit::merged_from(x, n.int("axis", -1))
}

/// A scale or a bias as a vector for those rows, unless it differs between them.
fn row_vector<'g>(n: &Node<'_, 'g>, x: Wire<'g>, operand: Wire<'g>) -> Option<Wire<'g>> {
    let merged = fit::split_shape(x, x.axis(n.int("axis", -1))).1;
    let is_shared = operand.rank() <= merged.len();
    is_shared.then(|| fit::stretchable(operand, &merged).broadcast(&merged[..]).reshape([fit::product(&merged)]))
}

fn filled(rows: Wire, value: i64) -> Wire {
    rows.builder().full(rows.dtype(), [rows.dim(-1)], value)
}

fn layer_norm<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let (x, scale, bias) = (stashed(n)?, n.input(1), n.optional(2));
    let (rows, eps) = (rows(n, x), epsilon(n));
    let vectors = row_vector(n, x, scale).zip(bias.map_or(Some(filled(rows, 0)), |bias| row_vector(n, x, bias)));
    let y = match vectors {
        Some((scale, bias)) => rows.layer_norm(scale, bias, eps).reshape(x.shape()),
        None => {
            let plain = rows.layer_norm(filled(rows, 1), filled(rows, 0), eps).reshape(x.shape());
            let scaled = plain * fit::stretchable(scale, &x.shape());
            bias.map_or(scaled, |bias| scaled + fit::stretchable(bias, &x.shape()))
        }
    };
    let axes = keepdims((x.axis(n.int("axis", -1)) as i64..x.rank() as i64).collect::<Vec<_>>());
    let stash = n.dtype("stash_type")?.unwrap_or(DType::F32);
    Ok(vec![y.cast(n.input(0).dtype()), x.mean(axes.clone()).cast(stash), (x.var(axes, 0) + eps).rsqrt().cast(stash)])
}

fn rms_norm<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, scale) = (stashed(n)?, n.input(1));
    let rows = rows(n, x);
    let y = match row_vector(n, x, scale) {
        Some(scale) => rows.rms_norm(scale, epsilon(n)).reshape(x.shape()),
        None => rows.rms_norm(filled(rows, 1), epsilon(n)).reshape(x.shape()) * fit::stretchable(scale, &x.shape()),
    };
    Ok(y.cast(scale.dtype()))
}

fn batch_norm<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    ensure!(n.int("spatial", 1) == 1, Unsupported, "needs `spatial` to be 1");
    let [x, scale, bias, mean, variance] = [0, 1, 2, 3, 4].map(|index| widened(n.input(index)));
    let (x, momentum) = (fit::sized(x, 1, scale.dim(0)), n.float("momentum", 0.9));
    let normalized = |mean: Wire<'g>, variance: Wire<'g>| {
        x.batch_norm(scale, bias, mean, variance, epsilon(n), (1.0 - momentum).clamp(0.0, 1.0)).cast(n.input(0).dtype())
    };
    if !n.flag("training_mode") {
        return Ok(vec![normalized(mean, variance)]);
    }
    let axes: Vec<i64> = (0..x.rank() as i64).filter(|&axis| axis != 1).collect();
    let (own_mean, own_variance) = (x.mean(axes.clone()), x.var(axes, 0));
    let running = |old: Wire<'g>, new: Wire<'g>| (old * momentum + new * (1.0 - momentum)).cast(n.input(3).dtype());
    Ok(vec![normalized(own_mean, own_variance), running(mean, own_mean), running(variance, own_variance)])
}

fn instance_norm<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let channels = n.input(1).dim(0);
    Ok(fit::sized(x, 1, channels).group_norm(n.input(1), fit::sized(n.input(2), 0, channels), channels, epsilon(n)))
}

fn group_norm<'g>(n: &Node<'_, 'g>, _: Wire<'g>) -> Result<Wire<'g>> {
    let (x, groups) = (stashed(n)?, Dim::from(n.required_int("num_groups")?));
    let [scale, bias] = [n.input(1), n.input(2)].map(|values| match n.opset() {
        // There is one for each group, not for each channel.
        ..21 => values.unsqueeze(1).broadcast((groups, x.dim(1).floor_div(groups))).reshape([-1]),
        _ => values,
    });
    let channels = fit::plainer(x.dim(1), scale.dim(0));
    Ok(fit::sized(x, 1, channels).group_norm(
        fit::sized(scale, 0, channels),
        fit::sized(bias, 0, channels),
        groups,
        epsilon(n),
    ))
}

fn mean_variance_norm<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let axes = keepdims(n.ints("axes").unwrap_or_else(|| vec![0, 2, 3]));
    Ok((x - x.mean(axes.clone())) / (x.std(axes, 0) + n.float("epsilon", 1e-9)))
}

fn lp_norm<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    // Scaled to at most one first, so that the sum neither overflows nor vanishes.
    let axis = keepdims(n.int("axis", -1));
    let peak = x.abs().max(axis.clone()).stop_gradient();
    let x = x / (peak.gt(0) & peak.lt(f64::INFINITY)).select(peak, 1);
    let length = match n.int("p", 2) {
        1 => x.abs().sum(axis),
        2 => x.norm(axis),
        p => bail!(Attribute, "needs `p` to be 1 or 2, not {p}"),
    };
    Ok(x / length.eq(0).select(1, length))
}

fn local_response_norm<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let size = n.required_int("size")?;
    ensure!(size >= 1 && x.rank() >= 2, Attribute, "cannot sum {size} channels of {}", x.ty());
    let (mut sizes, mut padding) = (vec![1; x.rank()], vec![[0, 0]; x.rank()]);
    sizes[1] = size;
    padding[1] = [(size - 1) / 2, size / 2];
    let energy = (x * x).reduce_window(Pool::Mean, Window::new(sizes).padding(padding));
    Ok(x / (energy * n.float("alpha", 1e-4) + n.float("bias", 1.0)).pow(n.float("beta", 0.75)))
}
