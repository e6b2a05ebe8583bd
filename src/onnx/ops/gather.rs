//! Reading and writing at positions that a tensor gives.

use super::prelude::*;
use crate::ops::gather::Combine;

pub(super) const OPS: Family = &[
    ("Gather", One(|n| Ok(n.input(0).gather(n.input(1), n.int("axis", 0))))),
    ("GatherElements", One(gather_elements)),
    ("GatherND", One(gather_nd)),
    ("Scatter", One(scatter_elements)),
    ("ScatterElements", One(scatter_elements)),
    ("ScatterND", One(scatter_nd)),
    ("TensorScatter", One(tensor_scatter)),
    ("ReverseSequence", One(reverse_sequence)),
];

/// The axes other than `axis` along which the indices are shorter than `x`, or may be.
fn uneven_axes(x: Wire, indices: Wire, axis: i64) -> Vec<i64> {
    (0..x.rank() as i64).filter(|&other| other as usize != x.axis(axis) && x.dim(other) != indices.dim(other)).collect()
}

fn gather_elements<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, indices, axis) = (n.input(0), n.input(1), n.int("axis", 0));
    let corner = uneven_axes(x, indices, axis).into_iter().fold(x, |x, other| x.narrow(other, 0, indices.dim(other)));
    Ok(corner.take_along_axis(indices, axis))
}

fn scatter_elements<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (mut x, indices, axis) = (n.input(0), n.input(1), n.int("axis", 0));
    let mut untouched = Vec::new();
    for other in uneven_axes(x, indices, axis) {
        let reached = indices.dim(other);
        untouched.push((other, x.narrow(other, reached, x.dim(other) - reached)));
        x = x.narrow(other, 0, reached);
    }
    let corner = scatter(n, x, indices, fit::shaped(n.input(2), &indices.shape()), axis)?;
    Ok(untouched.into_iter().rev().fold(corner, |x, (other, rest)| x.concat(rest, other)))
}

fn scatter<'g>(n: &Node<'_, 'g>, x: Wire<'g>, indices: Wire<'g>, updates: Wire<'g>, axis: i64) -> Result<Wire<'g>> {
    let combine = match n.word("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
        "none" => Combine::Replace,
        "add" => Combine::Add,
        "mul" => Combine::Mul,
        "max" => Combine::Max,
        "min" => Combine::Min,
        _ => {
            let wide = match x.dtype() {
                DType::U64 => DType::U64,
                dtype if dtype.is_integer() => DType::I64,
                _ => DType::F64,
            };
            let sums = |x: Wire<'g>, updates: Wire<'g>| {
                x.cast(wide).scatter_along_axis(indices, updates.cast(wide), axis, Combine::Add)
            };
            let total = sums(x, updates);
            let count = sums(x.full_like(1), updates.full_like(1));
            return Ok((if wide.is_integer() { total.floor_div(count) } else { total / count }).cast(x.dtype()));
        }
    };
    Ok(x.scatter_along_axis(indices, updates, axis, combine))
}

/// `x` as `[batch.., places, rest]`, and the place that each tuple of indices names.
struct Flattened<'g> {
    x: Wire<'g>,
    /// `[batch.., tuples, 1]`
    places: Wire<'g>,
    /// The shape of what the tuples read or write.
    taken: Vec<Dim>,
}

fn flattened<'g>(x: Wire<'g>, indices: Wire<'g>, batch_axes: usize) -> Result<Flattened<'g>> {
    let (batch, sizes) = fit::split_shape(x, batch_axes);
    let depth = indices.dim(-1).constant().map(|depth| depth as usize);
    let Some(depth) = depth.filter(|&depth| depth <= sizes.len() && batch_axes < indices.rank()) else {
        bail!(Shape, "cannot index {} with {}", x.ty(), indices.ty())
    };
    let (indexed, rest) = sizes.split_at(depth);
    let (tuples, _) = fit::split_shape(indices, indices.rank() - 1);
    let mut places = x.builder().full(DType::I64, &tuples[..], 0);
    for (position, &size) in indexed.iter().enumerate() {
        // Gathering from the axis's own positions wraps a negative index, and refuses one out of range.
        places = places * x.builder().dim(size) + fit::counting(x, size).gather(indices.slice(-1, position), 0);
    }
    let (own_batch, per_batch) = tuples.split_at(batch_axes);
    let places = places.reshape([own_batch, &[fit::product(per_batch), Dim::ONE]].concat());
    Ok(Flattened {
        x: x.reshape([&batch[..], &[fit::product(indexed), fit::product(rest)]].concat()),
        places: fit::shaped(places, &[&batch[..], &[fit::product(per_batch), Dim::ONE]].concat()),
        taken: [&batch[..], per_batch, rest].concat(),
    })
}

fn gather_nd<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let Flattened { x, places, taken } = flattened(n.input(0), n.input(1), n.int("batch_dims", 0) as usize)?;
    Ok(x.take_along_axis(places, -2).reshape(taken))
}

fn scatter_nd<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let Flattened { x, places, taken } = flattened(n.input(0), n.input(1), 0)?;
    let updates = fit::shaped(n.input(2), &taken).reshape((places.dim(0), x.dim(1)));
    Ok(scatter(n, x, places, updates, 0)?.reshape(n.input(0).shape()))
}

/// Writes new rows into a cache, each batch's from a position of its own.
fn tensor_scatter<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (cache, rows, axis) = (n.input(0), n.input(1), n.int("axis", -2));
    let mut places = fit::along(fit::counting(rows, rows.dim(axis)), rows, axis).with_rank(rows.rank());
    if let Some(starts) = n.optional(2) {
        places = places + fit::along(fit::shaped(starts, &[cache.dim(0)]), rows, 0);
    }
    if n.word("mode", &["linear", "circular"])? == "circular" {
        places = places % n.g.dim(cache.dim(axis));
    }
    let rows = fit::shaped(rows, &fit::shape_with(cache, axis, rows.dim(axis)));
    Ok(cache.scatter_along_axis(places, rows, axis, Combine::Replace))
}

fn reverse_sequence<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, time, batch) = (n.input(0), n.int("time_axis", 0), n.int("batch_axis", 1));
    let lengths = fit::along(fit::shaped(n.input(1), &[x.dim(batch)]), x, batch);
    let places = fit::along(fit::counting(x, x.dim(time)), x, time);
    Ok(x.take_along_axis(places.lt(lengths).select(lengths - 1 - places, places).with_rank(x.rank()), time))
}
