//! Resampling. The positions and weights are boxes too, so the sizes may be symbols.

use super::prelude::*;
use crate::onnx::proto::Kind;
use crate::onnx::ratio::Ratio;
use crate::ops::elementwise::BinaryFn;
use crate::ops::grid::cubic_weight;

pub(super) const OPS: Family = &[("Resize", Float(resize)), ("Upsample", Float(resize))];

const COORDINATES: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

/// From here on, an `f32` has no fraction.
const WHOLE_IN_F32: f64 = (1 << 23) as f64;

struct Settings {
    mode: &'static str,
    coordinates: &'static str,
    /// `None` before opset 11, which rounds up where it shrinks and down where it grows.
    rounding: Option<&'static str>,
    cubic: f64,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f64,
}

/// What becomes of one axis.
struct Target {
    axis: i64,
    size: Dim,
    /// `None` if it is the new size over the old, and one of them has symbols.
    scale: Option<f64>,
}

impl Target {
    fn shrinks(&self) -> bool {
        self.scale.is_some_and(|scale| scale < 1.0)
    }
}

fn resize<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let is_old = n.opset() < 11;
    let roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"];
    let settings = Settings {
        mode: n.word("mode", &["nearest", "linear", "cubic"])?,
        coordinates: if is_old { "asymmetric" } else { n.word("coordinate_transformation_mode", COORDINATES)? },
        rounding: if is_old { None } else { Some(n.word("nearest_mode", &roundings)?) },
        cubic: n.float("cubic_coeff_a", -0.75),
        antialias: n.flag("antialias"),
        exclude_outside: n.flag("exclude_outside"),
        extrapolation: n.float("extrapolation_value", 0.0),
    };
    let targets = targets(n, x, if is_old { 1 } else { 2 })?;
    let shrinks = targets.iter().any(Target::shrinks);
    ensure!(n.opset() >= 10 || !shrinks, Unsupported, "shrinks an axis, which opsets before 10 leave undefined");
    let rounds = x.dtype().is_integer() && settings.mode != "nearest";
    let (mut y, mut outside) = (if rounds { x.cast(DType::F64) } else { x }, None);
    let mut tables = Vec::new();
    for (index, target) in targets.iter().enumerate() {
        let crops = settings.coordinates == "tf_crop_and_resize";
        if !crops && target.size == x.dim(target.axis) && target.scale.is_none_or(|scale| scale == 1.0) {
            continue;
        }
        let region = crops.then(|| [index, targets.len() + index].map(|at| n.input(1).cast(DType::F64).index(at)));
        let places = settings.places(x, target, region);
        let (neighbours, weights) = match settings.mode {
            "nearest" => (settings.nearest(target, places).unsqueeze(1), n.g.full(DType::F64, (target.size, 1), 1)),
            _ => settings.blend(x, target, places)?,
        };
        // Places beyond the axis read its ends.
        let positions = neighbours.cast(DType::I64).maximum(0).minimum(n.g.dim(x.dim(target.axis) - 1));
        match y.dtype().is_float() {
            true => tables.push((target.axis, positions, weights.cast(y.dtype()))),
            false => y = y.gather(positions.squeeze(1), target.axis),
        }
        if crops {
            let beyond = fit::along(places.lt(0) | places.gt(n.g.dim(x.dim(target.axis) - 1)), x, target.axis);
            outside = Some(outside.map_or(beyond, |outside| outside | beyond));
        }
    }
    let y = if tables.is_empty() { y } else { y.resample(&tables) };
    let y = outside.map_or(y, |outside: Wire| outside.select(settings.extrapolation, y));
    Ok(if rounds { y.round() } else { y })
}

fn targets(n: &Node, x: Wire, scales_input: usize) -> Result<Vec<Target>> {
    let axes = n.ints("axes").unwrap_or_else(|| (0..x.rank() as i64).collect());
    check::axes(&axes, x.rank())?;
    let policy = n.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    if n.optional(3).is_none_or(|sizes| sizes.ty().count() == Dim::ZERO) {
        let scales = match n.attribute("scales", Kind::Floats) {
            Some(list) => list.floats.iter().map(|&scale| scale.into()).collect(),
            None => n.numbers(scales_input)?,
        };
        ensure!(scales.len() == axes.len(), Shape, "needs {} scales, not {}", axes.len(), scales.len());
        return axes.into_iter().zip(scales).map(|(axis, scale)| scaled(x, axis, scale.to_f64(), 0.0)).collect();
    }
    let sizes = n.sizes(3)?;
    ensure!(sizes.len() == axes.len(), Shape, "needs {} sizes, not {}", axes.len(), sizes.len());
    let stretched = axes.iter().zip(sizes).map(|(&axis, size)| {
        let scale = size.constant().zip(x.dim(axis).constant()).map(|(new, old)| new as f64 / old as f64);
        Target { axis, size, scale: if size == x.dim(axis) { Some(1.0) } else { scale } }
    });
    if policy == "stretch" {
        return Ok(stretched.collect());
    }
    let Some(scales) = stretched.map(|target| target.scale).collect::<Option<Vec<f64>>>() else {
        bail!(Unsupported, "needs fixed sizes to keep an aspect ratio")
    };
    let scale = scales.into_iter().reduce(if policy == "not_larger" { f64::min } else { f64::max }).unwrap_or(1.0);
    axes.into_iter().map(|axis| scaled(x, axis, scale, 0.5)).collect()
}

/// Scales are `f32`, so 0.7 is a little less than that. Rounding the product too makes 7 of 10, as exporters mean.
fn rounded_like_a_scale(product: f64) -> f64 {
    if product < WHOLE_IN_F32 { f64::from(product as f32) } else { product }
}

/// The target whose size is `floor(size * scale + bias)`.
fn scaled(x: Wire, axis: i64, scale: f64, bias: f64) -> Result<Target> {
    ensure!(scale > 0.0 && scale.is_finite(), Value, "cannot scale by {scale}");
    let symbolic = || {
        let product = Ratio::from(x.dim(axis)).binary(BinaryFn::Mul, Ratio::of(scale.into())?, DType::F64)?;
        Some(product.binary(BinaryFn::Add, Ratio::of(bias.into())?, DType::F64)?.floor())
    };
    let fixed = x.dim(axis).constant().map(|size| Dim::from((rounded_like_a_scale(size as f64 * scale) + bias) as i64));
    // No dim rounds as an `f32` does, so a run has to.
    let computed = || {
        let product = x.builder().dim(x.dim(axis)).cast(DType::F64) * scale;
        let rounded = product.lt(WHOLE_IN_F32).select(product.cast(DType::F32).cast(DType::F64), product);
        (rounded + bias).cast(DType::I64).bind()
    };
    let size = fixed.or_else(symbolic).unwrap_or_else(computed);
    Ok(Target { axis, size, scale: Some(scale) })
}

impl Settings {
    /// Where each new position lies along the old axis, as `f64`.
    fn places<'g>(&self, x: Wire<'g>, target: &Target, region: Option<[Wire<'g>; 2]>) -> Wire<'g> {
        let g = x.builder();
        let [old, new] = [x.dim(target.axis), target.size].map(|size| g.dim(size).cast(DType::F64));
        let scale = target.scale.map_or_else(|| new / old, |scale| g.full(DType::F64, (), scale));
        let y = fit::counting(x, target.size).cast(DType::F64);
        let gaps = (new - 1.0).maximum(1);
        let unscaled = |place: Wire<'g>| {
            // As `rounded_like_a_scale`: 3 / 0.6 has to reach 5, or the nearest element is another.
            let exact = place / scale;
            let is_rounded = self.mode == "nearest";
            if is_rounded {
                exact.lt(WHOLE_IN_F32).select(exact.cast(DType::F32).cast(DType::F64), exact)
            } else {
                exact
            }
        };
        let centred = unscaled(y + 0.5) - 0.5;
        match (self.coordinates, region) {
            (_, Some([from, to])) => {
                let length = (to - from) * (old - 1.0);
                new.gt(1).select(y * length / gaps, length / 2.0) + from * (old - 1.0)
            }
            ("half_pixel_symmetric", _) => old / 2.0 * (1.0 - new / (old * scale)) + centred,
            ("pytorch_half_pixel", _) => new.gt(1).select(centred, 0),
            ("align_corners", _) => y * (old - 1.0) / gaps,
            ("asymmetric", _) => unscaled(y),
            ("tf_half_pixel_for_nn", _) => unscaled(y + 0.5),
            _ => centred,
        }
    }

    fn nearest<'g>(&self, target: &Target, places: Wire<'g>) -> Wire<'g> {
        match self.rounding.unwrap_or(if target.shrinks() { "ceil" } else { "floor" }) {
            "round_prefer_floor" => (places - 0.5).ceil(),
            "round_prefer_ceil" => (places + 0.5).floor(),
            "floor" => places.floor(),
            _ => places.ceil(),
        }
    }

    /// The neighbours of each place, and their weights.
    fn blend<'g>(&self, x: Wire<'g>, target: &Target, places: Wire<'g>) -> Result<(Wire<'g>, Wire<'g>)> {
        let (g, axis) = (x.builder(), x.axis(target.axis) as i64);
        let squeeze = match target.scale {
            _ if !self.antialias => 1.0,
            Some(scale) if scale > 0.0 => scale.min(1.0),
            _ => bail!(Unsupported, "needs fixed sizes to antialias"),
        };
        let reach = ((if self.mode == "cubic" { 2.0 } else { 1.0 }) / squeeze).ceil();
        let neighbours = places.floor().unsqueeze(1) + g.arange(DType::F64, 1.0 - reach, reach + 1.0, 1);
        let distances = (neighbours - places.unsqueeze(1)).abs() * squeeze;
        let mut weights =
            if self.mode == "cubic" { cubic_weight(distances, self.cubic) } else { (1.0 - distances).relu() };
        if self.exclude_outside {
            weights = (neighbours.ge(0) & neighbours.lt(g.dim(x.dim(axis)))).select(weights, 0);
        }
        let total = weights.sum(keepdims(1));
        Ok((neighbours, weights / total.eq(0).select(1, total)))
    }
}
