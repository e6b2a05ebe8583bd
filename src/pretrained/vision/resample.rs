//! Resizing that gives Pillow's bytes, since models are trained and scored on those: a filter widened when shrinking,
//! along rows and then columns, in fixed point, rounded to 8 bits after each pass.

use std::f64::consts::PI;
use std::ops::Range;

use super::Image;

const FRACTION_BITS: u32 = 22;

#[derive(Clone, Copy)]
pub(super) enum Filter {
    Lanczos,
    Bilinear,
    Bicubic,
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Filter::Bilinear => 1.0,
            Filter::Bicubic => 2.0,
            Filter::Lanczos => 3.0,
        }
    }

    fn at(self, x: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { libm::sin(PI * x) / (PI * x) };
        match self {
            _ if x >= self.radius() => 0.0,
            Filter::Bilinear => 1.0 - x,
            // Keys' cubic with a = -1/2.
            Filter::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Filter::Bicubic => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
            Filter::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

/// An axis's new length, and the part of it that is wanted.
pub(super) struct Axis {
    pub(super) length: usize,
    pub(super) kept: Range<usize>,
}

/// The weights that make one new pixel from a run of old ones.
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

impl Taps {
    fn along(old: usize, new: &Axis, filter: Filter) -> Vec<Taps> {
        let scale = old as f64 / new.length as f64;
        let spread = scale.max(1.0);
        let taps = |position: usize| {
            let centre = (position as f64 + 0.5) * scale;
            let reach = filter.radius() * spread;
            let run = (centre - reach + 0.5) as usize..old.min((centre + reach + 0.5) as usize);
            let weight = |old: usize| filter.at(((old as f64 - centre + 0.5) / spread).abs());
            let total: f64 = run.clone().map(weight).sum();
            let fixed = |old| (weight(old) / total * f64::from(1 << FRACTION_BITS)).round() as i32;
            Taps { first: run.start, weights: run.map(fixed).collect() }
        };
        new.kept.clone().map(taps).collect()
    }

    /// Blends every `stride`th byte.
    fn blend(&self, bytes: &[u8], stride: usize) -> u8 {
        let terms = self.weights.iter().zip(bytes.iter().step_by(stride));
        let sum: i32 = terms.map(|(&weight, &byte)| weight * i32::from(byte)).sum();
        ((sum + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS).clamp(0, 255) as u8
    }
}

/// Resizes and crops at once, so a long thin image never exists at its enlarged size.
pub(super) fn resample(image: &Image, across: &Axis, down: &Axis, filter: Filter) -> Image {
    let (columns, rows) = (Taps::along(image.width, across, filter), Taps::along(image.height, down, filter));
    let top = rows.first().map_or(0, |taps| taps.first);
    let bottom = rows.last().map_or(0, |taps| taps.first + taps.weights.len());
    let stride = 3 * columns.len();
    let mut narrowed = Vec::with_capacity((bottom - top) * stride);
    for row in image.rgb.chunks(3 * image.width).take(bottom).skip(top) {
        for taps in &columns {
            narrowed.extend((0..3).map(|channel| taps.blend(&row[3 * taps.first + channel..], 3)));
        }
    }
    let mut rgb = Vec::with_capacity(rows.len() * stride);
    for taps in &rows {
        rgb.extend((0..stride).map(|byte| taps.blend(&narrowed[(taps.first - top) * stride + byte..], stride)));
    }
    Image { width: columns.len(), height: rows.len(), rgb }
}
