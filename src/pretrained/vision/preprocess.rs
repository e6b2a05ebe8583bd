//! What `preprocessor_config.json` asks for: resize, crop, rescale, normalise.

use super::Image;
use super::resample::{Filter, resample};
use super::resize::{Habit, Resize};
use crate::Tensor;
use crate::error::{Result, listed};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::Config;

const FILE: &str = "preprocessor_config.json";

/// One of Transformers' image processors, by what it does unless its settings say otherwise.
struct Processor {
    /// What its class's name starts with.
    name: &'static str,
    /// The models that have it if their settings name none.
    model_types: &'static [&'static str],
    habit: Habit,
    filter: Filter,
    mean: [f32; 3],
    deviation: [f32; 3],
}

const VIT: Processor = Processor {
    name: "ViT",
    model_types: &["vit"],
    habit: Habit::Squash,
    filter: Filter::Bilinear,
    mean: [0.5; 3],
    deviation: [0.5; 3],
};

const CLIP: Processor = Processor {
    name: "CLIP",
    model_types: &["clip"],
    habit: Habit::Crop,
    filter: Filter::Bicubic,
    mean: [0.481_454_66, 0.457_827_5, 0.408_210_73],
    deviation: [0.268_629_54, 0.261_302_6, 0.275_777_1],
};

const PROCESSORS: &[Processor] = &[
    Processor { name: "Bit", model_types: &["dinov2"], ..CLIP },
    CLIP,
    Processor {
        name: "ConvNext",
        model_types: &["convnext", "resnet"],
        habit: Habit::ConvNext,
        filter: Filter::Bicubic,
        ..VIT
    },
    Processor { name: "Siglip", model_types: &["siglip"], filter: Filter::Bicubic, ..VIT },
    VIT,
];

pub(crate) struct Preprocessor {
    resize: Resize,
    filter: Filter,
    rescale: f64,
    mean: [f32; 3],
    deviation: [f32; 3],
}

fn processor(config: &Config, model_type: &str) -> Result<&'static Processor> {
    let key = config.either("image_processor_type", "feature_extractor_type");
    let class = config.get::<String>(key)?;
    let is_meant = |processor: &&Processor| match &class {
        Some(class) => class
            .strip_prefix(processor.name)
            .is_some_and(|rest| rest.starts_with("ImageProcessor") || rest == "FeatureExtractor"),
        None => processor.model_types.contains(&model_type),
    };
    let known = || listed(PROCESSORS.iter().map(|processor| format!("{}ImageProcessor", processor.name)));
    PROCESSORS.iter().find(is_meant).ok_or_else(|| config.unsupported(key, &known()))
}

/// A processor of both images and texts is saved with the image's settings inside its own.
fn settings(checkpoint: &Checkpoint) -> Result<Config> {
    if checkpoint.files.find(FILE)?.is_none() {
        let both = checkpoint.optional("processor_config.json")?;
        both.ignore(&["processor_class"]);
        if let Some(settings) = both.section("image_processor")? {
            return Ok(settings);
        }
    }
    checkpoint.require(FILE)
}

impl Preprocessor {
    pub(crate) fn load(checkpoint: &Checkpoint) -> Result<Preprocessor> {
        checkpoint.config.only("num_channels", 3)?;
        let config = settings(checkpoint)?;
        let usual = processor(&config, &checkpoint.config.need::<String>("model_type")?)?;
        config.only("do_pad", false)?;
        // These count only beside another setting.
        config.ignore(&["pad_size", "rescale_factor"]);
        // Images are always RGB here, and their layout is the model's.
        config.ignore(&["do_convert_rgb", "data_format", "input_data_format", "return_tensors", "device"]);
        config.ignore(&["default_to_square", "disable_grouping", "processor_class"]);
        let filter = match config.get::<u32>("resample")? {
            None => usual.filter,
            Some(1) => Filter::Lanczos,
            Some(2) => Filter::Bilinear,
            Some(3) => Filter::Bicubic,
            _ => return Err(config.unsupported("resample", "1 (Lanczos), 2 (bilinear), 3 (bicubic)")),
        };
        let normalises = config.get_or("do_normalize", true)?;
        let per_channel = |key, usual, neutral| match config.list::<f32>(key)?[..] {
            _ if !normalises => Ok([neutral; 3]),
            [] => Ok(usual),
            [all] => Ok([all; 3]),
            [red, green, blue] => Ok([red, green, blue]),
            _ => Err(config.invalid(key, "expected one number or three")),
        };
        let deviation = per_channel("image_std", usual.deviation, 1.0)?;
        if deviation.contains(&0.0) {
            return Err(config.invalid("image_std", "pixels cannot be divided by 0"));
        }
        let rescales = config.get_or("do_rescale", true)?;
        Ok(Preprocessor {
            resize: Resize::read(&config, usual.habit)?,
            filter,
            rescale: if rescales { config.get_or("rescale_factor", 1.0 / 255.0)? } else { 1.0 },
            mean: per_channel("image_mean", usual.mean, 0.0)?,
            deviation,
        })
    }

    /// `f32[1, 3, height, width]`
    pub(crate) fn pixel_values(&self, image: &Image) -> Result<Tensor> {
        let [down, across] = self.resize.axes(image)?;
        let image = resample(image, &across, &down, self.filter);
        let plane = |channel: usize| {
            let scaled = image.rgb[channel..].iter().step_by(3).map(|&byte| (f64::from(byte) * self.rescale) as f32);
            scaled.map(move |value| (value - self.mean[channel]) / self.deviation[channel])
        };
        Tensor::new([1, 3, image.height, image.width], (0..3).flat_map(plane).collect())
    }
}
