//! Reading shapes, and rearranging all of a tensor's elements.

use super::prelude::*;
use crate::diagram::Builder;
use crate::tensor::Tensor;

pub(super) const OPS: Family = &[
    ("Shape", One(shape)),
    ("Size", One(|n| Ok(n.g.dim(n.input(0).ty().count())))),
    ("Reshape", One(reshape)),
    ("Flatten", One(flatten)),
    ("Squeeze", One(squeeze)),
    ("Unsqueeze", One(unsqueeze)),
    ("Transpose", One(transpose)),
    ("Expand", One(expand)),
    ("Tile", One(tile)),
    ("Concat", One(concat)),
    ("Split", Many(split)),
    ("DepthToSpace", One(depth_to_space)),
    ("SpaceToDepth", One(space_to_depth)),
];

fn concat<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let axis = n.required_int("axis")?;
    Ok(n.sheet.abbreviated(fit::concat(&n.inputs(), axis), axis))
}

fn shape<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let shape = n.input(0).shape();
    let rank = shape.len() as i64;
    let place = |bound: i64| (if bound < 0 { bound + rank } else { bound }).clamp(0, rank) as usize;
    Ok(vector(n.g, shape.get(place(n.int("start", 0))..place(n.int("end", rank))).unwrap_or_default()))
}

fn vector<'g>(g: &'g Builder, sizes: &[Dim]) -> Wire<'g> {
    match sizes.iter().map(|size| size.constant()).collect::<Option<Vec<i64>>>() {
        Some(numbers) => g.constant(Tensor::vector(numbers)),
        None => g.concat(&sizes.iter().map(|&size| g.dim(size).unsqueeze(0)).collect::<Vec<_>>(), 0),
    }
}

fn reshape<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, given, zero_is_zero) = (n.input(0), n.input(1), n.flag("allowzero"));
    let is_data = n.is_computed(1) && !n.sheet.is_assembled(given) && given.rank() == 1;
    let bound = is_data.then(|| n.sheet.bind_elements(spelt_out(given, x, zero_is_zero))).flatten();
    let mut shape = bound.map_or_else(|| n.sizes(1), Ok)?;
    for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == Dim::ZERO && !zero_is_zero) {
        *size = x.dim(axis as i64);
    }
    Ok(fit::reshape(x, shape))
}

/// A computed shape for `x`, with the sizes that -1 and perhaps 0 stand for.
fn spelt_out<'g>(shape: Wire<'g>, x: Wire<'g>, zero_is_zero: bool) -> Wire<'g> {
    let g = x.builder();
    let positions = fit::counting(x, shape.dim(0)).minimum(x.rank());
    let own = vector(g, &[x.shape(), vec![Dim::ZERO]].concat()).gather(positions, 0);
    let shape = if zero_is_zero { shape } else { shape.eq(0).select(own, shape) };
    let others = shape.eq(-1).select(1, shape).prod(0).maximum(1);
    shape.eq(-1).select(g.dim(x.ty().count()).floor_div(others), shape)
}

fn flatten<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, axis) = (n.input(0), n.int("axis", 1));
    let (rows, columns) = fit::split_shape(x, if axis == x.rank() as i64 { x.rank() } else { x.axis(axis) });
    Ok(x.reshape((fit::product(&rows), fit::product(&columns))))
}

fn squeeze<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, mut shape) = (n.input(0), n.input(0).shape());
    let Some(axes) = n.list("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        // The rank has to be fixed, so that no symbol is 1 becomes a condition.
        let not_one: Vec<Dim> =
            shape.iter().map(|&size| if size.constant().is_some() { size } else { size.max(2) }).collect();
        let checked = fit::shaped(fit::shaped(x, &not_one), &shape);
        shape.retain(|&size| size != Dim::ONE);
        return Ok(checked.reshape(shape));
    };
    let mut axes = check::axes(&axes, x.rank())?;
    axes.sort_unstable();
    Ok(axes.iter().rev().fold(x, |x, &axis| fit::sized(x, axis as i64, Dim::ONE).squeeze(axis as i64)))
}

fn unsqueeze<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, axes) = (n.input(0), n.list("axes", 1)?.ok_or_else(|| lacks("axes"))?);
    ensure!(axes.len() <= crate::limits::RANK, Limit, "adds {} axes; the limit is {}", axes.len(), crate::limits::RANK);
    let mut axes = check::axes(&axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    Ok(axes.iter().fold(x, |x, &axis| x.unsqueeze(axis as i64)))
}

fn transpose<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0);
    Ok(x.transpose(n.ints("perm").unwrap_or_else(|| (0..x.rank() as i64).rev().collect())))
}

fn expand<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, given) = (n.input(0), n.sizes(1)?);
    let shape = fit::joint_shape([x.shape(), given.clone()]);
    let y = fit::stretchable(x, &shape).broadcast(&shape[..]);
    // Both sides broadcast, so the given sizes have to agree with the result's too.
    Ok(fit::shaped(fit::shaped(y, &stated(&shape, &given)), &shape))
}

/// `shape` with the sizes of `given`, other than ones, in its last axes.
fn stated(shape: &[Dim], given: &[Dim]) -> Vec<Dim> {
    let mut shape = shape.to_vec();
    for (own, &size) in shape.iter_mut().rev().zip(given.iter().rev()) {
        if !fit::is_unit(size) {
            *own = size;
        }
    }
    shape
}

fn tile<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, repeats) = (n.input(0), n.sizes(1)?);
    ensure!(repeats.len() == x.rank(), Shape, "needs {} counts of repeats, not {}", x.rank(), repeats.len());
    let repeat = |x: Wire<'g>, (axis, count): (i64, Dim)| {
        let copies = x.unsqueeze(axis);
        copies.broadcast(fit::shape_with(copies, axis, count)).reshape(fit::shape_with(x, axis, x.dim(axis) * count))
    };
    Ok((0..).zip(repeats).filter(|&(_, count)| count != Dim::ONE).fold(x, repeat))
}

fn split<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let (x, axis, count) = (n.input(0), n.int("axis", 0), n.outputs.len());
    if n.optional(1).is_some() || n.ints("split").is_some() {
        return Ok(x.split(axis, n.size_list("split", 1)?));
    }
    let stated = n.optional_int("num_outputs");
    ensure!(count > 0 && stated.is_none_or(|stated| stated == count as i64), Arity, "cannot make {count} parts");
    // With `num_outputs` the last part may be smaller; without it the parts have to be equal.
    let whole = x.dim(axis);
    let mut sizes = vec![-(-whole).floor_div(count); count];
    if stated.is_some() {
        sizes[count - 1] = whole - sizes[0] * (count - 1);
    }
    Ok(x.split(axis, sizes))
}

fn depth_to_space<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, block) = (n.input(0), Dim::from(n.required_int("blocksize")?));
    let [batch, channels, height, width] = x.shape_n();
    let depth = channels.floor_div(block * block);
    let blocks = match n.word("mode", &["DCR", "CRD"])? {
        "DCR" => x.reshape([batch, block, block, depth, height, width]).transpose([0, 3, 4, 1, 5, 2]),
        _ => x.reshape([batch, depth, block, block, height, width]).transpose([0, 1, 4, 2, 5, 3]),
    };
    Ok(blocks.reshape([batch, depth, height * block, width * block]))
}

fn space_to_depth<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, block) = (n.input(0), Dim::from(n.required_int("blocksize")?));
    let [batch, channels, height, width] = x.shape_n();
    let (rows, columns) = (height.floor_div(block), width.floor_div(block));
    let perm = if n.word("mode", &["DCR", "CRD"])? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    let blocks = x.reshape([batch, channels, rows, block, columns, block]).transpose(perm);
    Ok(blocks.reshape([batch, channels * block * block, rows, columns]))
}
