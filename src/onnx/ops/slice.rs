//! Cutting and padding axes.

use super::prelude::*;

pub(super) const OPS: Family = &[("Slice", One(slice)), ("Pad", One(pad)), ("CenterCropPad", One(center_crop_pad))];

fn slice<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    if n.is_computed(1) || n.is_computed(2) {
        return computed_slice(n);
    }
    // All are read before any fails, so that one attempt finds every input whose value is wanted.
    let (starts, ends) = (n.size_list("starts", 1), n.size_list("ends", 2));
    let (axes, steps) = (n.list("axes", 3), n.optional_integers(4));
    let (mut x, starts, ends) = (n.input(0), starts?, ends?);
    let axes = axes?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = steps?.unwrap_or_else(|| vec![1; starts.len()]);
    let counts = [ends.len(), axes.len(), steps.len()];
    ensure!(counts == [starts.len(); 3], Shape, "needs as many ends, axes and steps as starts");
    check::axes(&axes, x.rank())?;
    for (index, &axis) in axes.iter().enumerate() {
        x = slice_axis(n, x, axis, starts[index], ends[index], steps[index]);
    }
    Ok(x)
}

/// A slice whose bounds come from data. They may be negative, so they are clamped before any is bound.
fn computed_slice<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (axes, steps) = (n.optional_integers(3), n.optional_integers(4));
    let (mut x, [starts, ends]) = (n.input(0), [n.input(1), n.input(2)]);
    let Some(count) = starts.ty().count().constant().filter(|&count| count <= x.rank() as i64) else {
        bail!(Shape, "cannot slice {} from {}", x.ty(), starts.ty())
    };
    let axes = axes?.unwrap_or_else(|| (0..count).collect());
    let steps = steps?.unwrap_or_else(|| vec![1; count as usize]);
    ensure!([axes.len(), steps.len()] == [count as usize; 2], Shape, "needs as many axes and steps as starts");
    ensure!(!steps.contains(&0), Attribute, "cannot take a step of 0");
    check::axes(&axes, x.rank())?;
    for (index, (axis, stride)) in axes.into_iter().zip(steps).enumerate() {
        let size = n.g.dim(x.dim(axis));
        let [start, end] = [starts, ends].map(|list| {
            let bound = list.cast(DType::I64).reshape([count]).index(index);
            bound.lt(0).select(bound + size, bound)
        });
        let clamped = |bound: Wire<'g>| bound.maximum(0).minimum(size);
        x = match (stride, n.sheet.distance(starts, ends)) {
            // `x[i : i + 1]` is not meant to clamp, and keeps a length that is known.
            (1, Some(length @ 0..)) => x.narrow(axis, start.bind(), length),
            (1, _) => x.narrow(axis, clamped(start).bind(), (clamped(end) - clamped(start)).maximum(0).bind()),
            (2.., _) => x.gather(clamped(start).arange_to(clamped(end), n.g.dim(stride)), axis),
            _ => {
                let (start, end) = (start.maximum(0).minimum(size - 1), end.maximum(-1).minimum(size - 1));
                x.gather(start.arange_to(end, n.g.dim(stride)), axis)
            }
        };
    }
    Ok(x)
}

fn slice_axis<'g>(n: &Node<'_, 'g>, x: Wire<'g>, axis: i64, start: Dim, end: Dim, stride: i64) -> Wire<'g> {
    let size = x.dim(axis);
    // Exporters write the largest integer of either width for "to the end".
    let is_open = matches!(end.constant(), Some(end) if end == i64::MAX || end == i64::from(i32::MAX));
    // A caller can keep to a condition on a size that it gives, but not on one that the data decides.
    let is_given = end.constant().is_none() && !end.symbols().iter().any(|symbol| n.sheet.is_computed(symbol));
    let reads_table = size.constant().is_some() && is_given && start.is_at_least(0) && end.is_at_least(start);
    match start.constant() {
        // A table of positions is not meant to clamp: that it is long enough becomes a condition.
        _ if reads_table && stride == 1 => x.narrow(axis, start, end - start),
        Some(0) if is_open && stride > 0 => x.slice(axis, step(.., stride)),
        _ if is_open => x.slice(axis, step(start.., stride)),
        // Going backwards, a start before the axis is its first position, where Python takes nothing.
        Some(from_end @ ..=-2) if stride < 0 => {
            x.slice(axis, step((size + from_end.max(-i64::MAX / 2)).max(0)..end, stride))
        }
        _ => x.slice(axis, step(start..end, stride)),
    }
}

/// Amounts of padding as what they cut, where they are negative, and what they add.
fn cuts_and_margins(padding: &[[Dim; 2]]) -> [Vec<[Dim; 2]>; 2] {
    let cut = |amount: Dim| if Dim::ZERO.is_at_least(amount) { -amount } else { Dim::ZERO };
    let margins = padding.iter().map(|pair| pair.map(|amount| amount + cut(amount)));
    [padding.iter().map(|pair| pair.map(cut)).collect(), margins.collect()]
}

/// The axes whose amounts are not both zero.
fn changed(amounts: Vec<[Dim; 2]>) -> impl Iterator<Item = (i64, [Dim; 2])> {
    (0..).zip(amounts).filter(|(_, pair)| *pair != [Dim::ZERO; 2])
}

fn cropped(x: Wire, cuts: Vec<[Dim; 2]>) -> Wire {
    changed(cuts).fold(x, |x, (axis, [before, after])| x.narrow(axis, before, x.dim(axis) - before - after))
}

/// Pads with a constant; a negative amount cuts, and may reach into the other end's padding.
pub(super) fn padded<'g>(x: Wire<'g>, padding: &[[Dim; 2]], value: Scalar) -> Wire<'g> {
    let [cuts, margins] = cuts_and_margins(padding);
    let adds_nothing = margins.iter().all(|pair| *pair == [Dim::ZERO; 2]);
    cropped(if adds_nothing { x } else { x.pad(margins, value) }, cuts)
}

fn pad<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0);
    let (amounts, axes) = (n.size_list("pads", 1), n.optional_integers(3));
    let amounts = amounts?;
    let axes = axes?.map_or(Ok((0..x.rank()).collect()), |axes| check::axes(&axes, x.rank()))?;
    ensure!(amounts.len() == 2 * axes.len(), Shape, "needs {} amounts, not {}", 2 * axes.len(), amounts.len());
    let mut padding = vec![[Dim::ZERO; 2]; x.rank()];
    for (index, &axis) in axes.iter().enumerate() {
        padding[axis] = [amounts[index], amounts[axes.len() + index]];
    }
    let mode = n.word("mode", &["constant", "reflect", "edge", "wrap"])?;
    let value = n.float("value", 0.0);
    if mode != "constant" {
        let [cuts, margins] = cuts_and_margins(&padding);
        return Ok(changed(margins).fold(cropped(x, cuts), |x, (axis, pair)| extended(x, axis, pair, mode)));
    }
    let Some(fill) = n.optional(2).filter(|fill| fill.ty().count() != Dim::ZERO) else {
        return Ok(padded(x, &padding, value.into()));
    };
    Ok(match n.sheet.number(fill) {
        Some(number) => padded(x, &padding, number),
        None => {
            let inside = padded(n.g.full(DType::Bool, x.shape(), true), &padding, false.into());
            inside.select(padded(x, &padding, 0.into()), fill.reshape(()))
        }
    })
}

/// Pads one axis with its own elements.
fn extended<'g>(x: Wire<'g>, axis: i64, [before, after]: [Dim; 2], mode: &str) -> Wire<'g> {
    let (g, size) = (x.builder(), x.dim(axis));
    let places = fit::counting(x, before + size + after) - g.dim(before);
    let sources = match mode {
        "edge" => places.maximum(0).minimum(g.dim(size - 1)),
        "wrap" => places % g.dim(size),
        _ => {
            let period = g.dim((size * 2 - 2).max(1));
            (places % period).minimum(period - places % period)
        }
    };
    x.gather(sources, axis)
}

fn center_crop_pad<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (mut x, sizes) = (n.input(0), n.sizes(1)?);
    let axes = check::axes(&n.ints("axes").unwrap_or_else(|| (0..x.rank() as i64).collect()), x.rank())?;
    ensure!(sizes.len() == axes.len(), Shape, "needs {} sizes, not {}", axes.len(), sizes.len());
    let mut padding = vec![[Dim::ZERO; 2]; x.rank()];
    for (axis, wanted) in axes.into_iter().zip(sizes) {
        let size = x.dim(axis as i64);
        let kept = size.min(wanted);
        x = x.narrow(axis as i64, (size - kept).floor_div(2), kept);
        let before = (wanted - kept).floor_div(2);
        padding[axis] = [before, wanted - kept - before];
    }
    Ok(x.pad(padding, 0))
}
