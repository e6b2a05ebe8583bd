//! The size that an image is brought to, and the part of it that is kept.

use super::Image;
use super::resample::Axis;
use crate::error::{Result, ensure};
use crate::pretrained::config::Config;

const LONGEST_SIDE: usize = 8192;

pub(super) struct Resize {
    scale: Scale,
    /// The height and width of the central part that is kept, unless all is.
    crop: Option<[usize; 2]>,
}

#[derive(Clone, Copy)]
enum Scale {
    Keep,
    /// To this height and width.
    Squash([usize; 2]),
    /// In proportion, until the shorter side has this length.
    Shorter(usize),
}

/// What a processor does unless its settings say otherwise.
#[derive(Clone, Copy)]
pub(super) enum Habit {
    /// Squashes the image to a square.
    Squash,
    /// Scales it in proportion, and crops it.
    Crop,
    /// Crops a share of a small image, and squashes a large one.
    ConvNext,
}

impl Resize {
    pub(super) fn read(config: &Config, habit: Habit) -> Result<Resize> {
        // These count only beside another setting.
        config.ignore(&["size", "crop_pct", "crop_size"]);
        config.only("use_square_size", false)?;
        let crops = config.get_or("do_center_crop", matches!(habit, Habit::Crop))?;
        let crop = match crops.then(|| scale(config, "crop_size", Scale::Squash([224; 2]))).transpose()? {
            None => None,
            Some(Scale::Squash(sides)) if !matches!(habit, Habit::ConvNext) => Some(sides),
            Some(_) => return Err(config.unsupported("do_center_crop", "a `crop_size` with a height and a width")),
        };
        let scale = match habit {
            _ if !config.get_or("do_resize", true)? => Scale::Keep,
            Habit::Squash => scale(config, "size", Scale::Squash([224; 2]))?,
            Habit::Crop => scale(config, "size", Scale::Shorter(224))?,
            Habit::ConvNext => return Resize::read_convnext(config),
        };
        Ok(Resize { scale, crop })
    }

    fn read_convnext(config: &Config) -> Result<Resize> {
        let side = match scale(config, "size", Scale::Shorter(384))? {
            Scale::Shorter(side) => side,
            Scale::Squash([height, width]) if height == width => height,
            _ => return Err(config.unsupported("size", "one length, for the shorter side")),
        };
        match config.get_or("crop_pct", 0.875f64)? {
            _ if side >= 384 => Ok(Resize { scale: Scale::Squash([side; 2]), crop: None }),
            share @ 0.01..=1.0 => {
                Ok(Resize { scale: Scale::Shorter((side as f64 / share) as usize), crop: Some([side; 2]) })
            }
            _ => Err(config.unsupported("crop_pct", "0.01 to 1")),
        }
    }

    /// What becomes of an image's height and of its width.
    pub(super) fn axes(&self, image: &Image) -> Result<[Axis; 2]> {
        let old = [image.height, image.width];
        let sides @ [height, width] = match self.scale {
            Scale::Keep => old,
            Scale::Squash(sides) => sides,
            Scale::Shorter(shorter) => old.map(|side| shorter * side / image.width.min(image.height)),
        };
        let kept @ [kept_height, kept_width] = self.crop.unwrap_or(sides);
        ensure!(
            kept_height <= height && kept_width <= width,
            Input,
            "the model crops {kept_width} × {kept_height} pixels, but the image has {width} × {height} by then"
        );
        ensure!(
            kept_height.max(kept_width) <= LONGEST_SIDE || matches!(self.scale, Scale::Keep),
            Limit,
            "the image would be resized to {width} × {height} pixels; the limit is {LONGEST_SIDE} a side"
        );
        Ok([0, 1].map(|axis| {
            let margin = (sides[axis] - kept[axis]) / 2;
            Axis { length: sides[axis], kept: margin..margin + kept[axis] }
        }))
    }
}

/// A size in any of its forms. A lone number is of the usual kind.
fn scale(config: &Config, key: &str, usual: Scale) -> Result<Scale> {
    let named = if config.raw(key).is_some_and(|size| size.is_object()) { config.section(key)? } else { None };
    let scale = match (named, usual) {
        (Some(named), _) if named.raw("shortest_edge").is_some() => {
            named.refuse(&["longest_edge"], "`shortest_edge` alone")?;
            Scale::Shorter(named.size("shortest_edge")?)
        }
        (Some(named), _) => Scale::Squash([named.size("height")?, named.size("width")?]),
        (None, _) if config.raw(key).is_none() => usual,
        (None, Scale::Shorter(_)) if config.raw(key).is_some_and(|size| size.is_number()) => {
            Scale::Shorter(config.size(key)?)
        }
        (None, _) => Scale::Squash(config.sides_or(key, 1)?),
    };
    match scale {
        Scale::Shorter(side) | Scale::Squash([side, _] | [_, side]) if side > LONGEST_SIDE => {
            Err(config.unsupported(key, &format!("up to {LONGEST_SIDE}")))
        }
        _ => Ok(scale),
    }
}
