//! Windows of any rank and dtype, by gathering and scattering. ONNX's pools take only pictures.

use crate::diagram::Wire;
use crate::ops::primitive::{ReduceOp, Sliding};
use crate::types::{DType, Dim, Scalar};

/// Whether `MaxPool` or `AveragePool` can slide this window.
pub(super) fn is_pool(op: ReduceOp, axes: &[Sliding], dtype: DType) -> bool {
    let reaches_picture = |axis: &Sliding| axis.before.max(axis.after) < axis.size && axis.dilation == 1;
    let is_picture = dtype == DType::F32 && (3..=5).contains(&axes.len()) && axes[..2].iter().all(Sliding::is_idle);
    is_picture && op != ReduceOp::Min && axes.iter().all(reaches_picture)
}

/// What takes no part in a sum or an extreme.
pub(super) fn identity(op: ReduceOp, dtype: DType) -> Scalar {
    let reals = [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::from);
    let [least, greatest] = dtype.integer_range().map_or(reals, |(least, greatest)| [least, greatest].map(Scalar::Int));
    match op {
        ReduceOp::Max => least,
        ReduceOp::Min => greatest,
        _ => 0.into(),
    }
}

/// Where each element of each window lies along a padded axis, `[places, size]`.
fn positions<'g>(beside: Wire<'g>, axis: &Sliding, places: Dim) -> Wire<'g> {
    let multiples = |count: Dim, of: usize| beside.builder().arange(DType::I64, 0, count, 1) * of;
    multiples(places, axis.stride).unsqueeze(1) + multiples(axis.size.into(), axis.dilation)
}

/// The order that takes `[lead.., places, size, places, size, ..]` to `[lead.., places.., sizes..]`.
fn apart(lead: usize, count: usize) -> Vec<i64> {
    let every_other = |first: usize| (0..count).map(move |index| lead + first + 2 * index);
    (0..lead).chain(every_other(0)).chain(every_other(1)).map(|axis| axis as i64).collect()
}

/// As the primitive `Unfold`, with padding of any value.
pub(super) fn unfolded<'g>(x: Wire<'g>, axes: &[Sliding], padding: Scalar) -> Wire<'g> {
    let lead = x.rank() - axes.len();
    let margins = std::iter::repeat_n([0, 0], lead).chain(axes.iter().map(|axis| [axis.before, axis.after]));
    let mut windows = x.pad(margins, padding);
    for (index, axis) in axes.iter().enumerate().rev() {
        let along = (lead + index) as i64;
        let places = (windows.dim(along) - axis.dilation * (axis.size - 1)).ceil_div(axis.stride as i64);
        windows = windows.gather(positions(x, axis, places), along);
    }
    windows.transpose(apart(lead, axes.len()))
}

/// As the primitive `Fold`.
pub(super) fn folded<'g>(windows: Wire<'g>, axes: &[Sliding], shape: &[Dim]) -> Wire<'g> {
    let lead = shape.len() - axes.len();
    let order = apart(lead, axes.len());
    let mut together: Vec<i64> = (0..order.len() as i64).collect();
    together.sort_by_key(|&axis| order[axis as usize]);
    let mut x = windows.transpose(together);
    for (along, axis) in (lead..).zip(axes) {
        let sizes = x.shape();
        let padded = [&sizes[..along], &[shape[along] + (axis.before + axis.after)], &sizes[along + 2..]].concat();
        let sums =
            x.builder().full(x.dtype(), padded, 0).scatter_add(positions(x, axis, sizes[along]), x, along as i64);
        x = sums.narrow(along as i64, axis.before, shape[along]);
    }
    x
}
