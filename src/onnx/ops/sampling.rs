//! Reading pictures at computed places.

use super::prelude::*;
use crate::ops::grid::{GridPadding, GridSample, Interpolation};
use crate::ops::regions::RoiAlign;

pub(super) const OPS: Family =
    &[("GridSample", Float(grid_sample)), ("AffineGrid", Float(affine_grid)), ("RoiAlign", Float(roi_align))];

fn grid_sample<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let mode = match n.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
        "linear" | "bilinear" => Interpolation::Linear,
        "nearest" => Interpolation::Nearest,
        _ => Interpolation::Cubic,
    };
    let padding = match n.word("padding_mode", GridPadding::WORDS)? {
        "zeros" => GridPadding::Zeros,
        "border" => GridPadding::Border,
        _ => GridPadding::Reflection,
    };
    let grid = fit::sized(fit::sized(n.input(1), 0, x.dim(0)), -1, Dim::from(x.rank()) - 2);
    let settings = GridSample::default().mode(mode).padding(padding).align_corners(n.flag("align_corners"));
    Ok(x.grid_sample(grid, settings))
}

fn affine_grid<'g>(n: &Node<'_, 'g>, theta: Wire<'g>) -> Result<Wire<'g>> {
    let shape = n.sizes(1)?;
    let [batch, _, sizes @ ..] = &shape[..] else { bail!(Shape, "needs the shape of a picture, [n, c, ..]") };
    let rank = Dim::from(sizes.len());
    let theta = fit::shaped(theta, &[fit::plainer(theta.dim(0), *batch), rank, rank + 1]);
    Ok(theta.affine_grid(sizes, n.flag("align_corners")))
}

fn roi_align<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let coordinates = n.word("coordinate_transformation_mode", &["half_pixel", "output_half_pixel"])?;
    let settings = RoiAlign {
        size: [n.int("output_height", 1), n.int("output_width", 1)],
        scale: n.float("spatial_scale", 1.0).into(),
        samples: n.int("sampling_ratio", 0).max(0),
        aligned: n.opset() >= 16 && coordinates == "half_pixel",
        max: n.word("mode", &["avg", "max"])? == "max",
    };
    let count = fit::plainer(n.input(1).dim(0), n.input(2).dim(0));
    Ok(x.roi_align(fit::shaped(n.input(1), &[count, 4.into()]), fit::shaped(n.input(2), &[count]), settings))
}
