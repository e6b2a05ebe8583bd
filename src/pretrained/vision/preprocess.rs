//! What `preprocessor_config.json` asks for: resize, crop, rescale, normalise.

use super::Image;
use super::resample::{Axis, Filter, resample};
use crate::Tensor;
use crate::error::Result;
use crate::pretrained::config::Config;

const LONGEST_SIDE: usize = 8192;

#[derive(Clone, Copy)]
enum Family {
    ConvNext,
    Vit,
}

enum Resize {
    Keep,
    Squash {
        height: usize,
        width: usize,
    },
    /// The shorter side becomes `shorter`, and the central square of side `crop` is kept.
    Crop {
        shorter: usize,
        crop: usize,
    },
}

impl Resize {
    /// What becomes of an image's width and of its height.
    fn axes(&self, image: &Image) -> [Axis; 2] {
        let whole = |length| Axis { length, kept: 0..length };
        match *self {
            Resize::Keep => [image.width, image.height].map(whole),
            Resize::Squash { height, width } => [width, height].map(whole),
            Resize::Crop { shorter, crop } => [image.width, image.height].map(|old| {
                let length = shorter * old / image.width.min(image.height);
                let margin = (length - crop) / 2;
                Axis { length, kept: margin..margin + crop }
            }),
        }
    }
}

pub(crate) struct Preprocessor {
    resize: Resize,
    filter: Filter,
    rescale: f64,
    mean: [f32; 3],
    deviation: [f32; 3],
}

fn family(config: &Config, model_type: &str) -> Result<Family> {
    let key = config.either("image_processor_type", "feature_extractor_type");
    match config.get::<String>(key)? {
        Some(name) if name.starts_with("ConvNext") => Ok(Family::ConvNext),
        Some(name) if name.starts_with("ViTImageProcessor") || name == "ViTFeatureExtractor" => Ok(Family::Vit),
        Some(_) => Err(config.unsupported(key, "ConvNextImageProcessor, ViTImageProcessor")),
        None => Ok(if model_type == "resnet" { Family::ConvNext } else { Family::Vit }),
    }
}

fn resize(config: &Config, family: Family) -> Result<Resize> {
    if !config.get_or("do_resize", true)? {
        return Ok(Resize::Keep);
    }
    let sizes = if config.raw("size").is_some_and(|size| size.is_object()) { config.section("size")? } else { None };
    let [height, width] = match (family, sizes) {
        (Family::Vit, Some(sizes)) => [sizes.size("height")?, sizes.size("width")?],
        (Family::Vit, None) => config.sides_or("size", 224)?,
        (Family::ConvNext, Some(sizes)) => [sizes.size("shortest_edge")?; 2],
        (Family::ConvNext, None) => config.sides_or("size", 384)?,
    };
    if height.max(width) > LONGEST_SIDE {
        return Err(config.unsupported("size", &format!("up to {LONGEST_SIDE}")));
    }
    match family {
        Family::Vit => Ok(Resize::Squash { height, width }),
        Family::ConvNext if height != width => Err(config.unsupported("size", "one length, for the shorter side")),
        Family::ConvNext => match (height, config.get_or("crop_pct", 0.875f64)?) {
            (side @ 384.., _) => Ok(Resize::Squash { height: side, width: side }),
            (crop, share @ 0.01..=1.0) => Ok(Resize::Crop { shorter: (crop as f64 / share) as usize, crop }),
            _ => Err(config.unsupported("crop_pct", "0.01 to 1")),
        },
    }
}

impl Preprocessor {
    pub(crate) fn read(config: &Config, model_type: &str) -> Result<Preprocessor> {
        let family = family(config, model_type)?;
        config.only("do_center_crop", false)?;
        config.only("do_pad", false)?;
        // These count only beside another setting.
        config.ignore(&["size", "crop_pct", "crop_size", "pad_size", "rescale_factor"]);
        // Images are always RGB here, and their layout is the model's.
        config.ignore(&["do_convert_rgb", "data_format", "input_data_format", "return_tensors", "device"]);
        config.ignore(&["default_to_square", "disable_grouping", "processor_class"]);
        let filter = match (config.get::<u32>("resample")?, family) {
            (Some(1), _) => Filter::Lanczos,
            (Some(2), _) | (None, Family::Vit) => Filter::Bilinear,
            (Some(3), _) | (None, Family::ConvNext) => Filter::Bicubic,
            _ => return Err(config.unsupported("resample", "1 (Lanczos), 2 (bilinear), 3 (bicubic)")),
        };
        let normalises = config.get_or("do_normalize", true)?;
        let per_channel = |key, neutral| match config.list::<f32>(key)?[..] {
            _ if !normalises => Ok([neutral; 3]),
            [] => Ok([0.5; 3]),
            [all] => Ok([all; 3]),
            [red, green, blue] => Ok([red, green, blue]),
            _ => Err(config.invalid(key, "expected one number or three")),
        };
        let deviation = per_channel("image_std", 1.0)?;
        if deviation.contains(&0.0) {
            return Err(config.invalid("image_std", "pixels cannot be divided by 0"));
        }
        Ok(Preprocessor {
            resize: resize(config, family)?,
            filter,
            rescale: if config.get_or("do_rescale", true)? {
                config.get_or("rescale_factor", 1.0 / 255.0)?
            } else {
                1.0
            },
            mean: per_channel("image_mean", 0.0)?,
            deviation,
        })
    }

    /// `f32[1, 3, height, width]`
    pub(crate) fn pixel_values(&self, image: &Image) -> Result<Tensor> {
        let [across, down] = self.resize.axes(image);
        let image = resample(image, &across, &down, self.filter);
        let plane = |channel: usize| {
            let scaled = image.rgb[channel..].iter().step_by(3).map(|&byte| (f64::from(byte) * self.rescale) as f32);
            scaled.map(move |value| (value - self.mean[channel]) / self.deviation[channel])
        };
        Tensor::new([1, 3, image.height, image.width], (0..3).flat_map(plane).collect())
    }
}
