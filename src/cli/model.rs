//! The arguments that name a published model.

use std::path::{Path, PathBuf};

use marline::Quantization;
use marline::hub::Source;
use marline::pretrained::Model;

use super::{output, progress};

#[derive(clap::Args)]
pub struct ModelArgs {
    /// A Hugging Face id, a folder in that layout, a .gguf file, or OWNER/NAME:TYPE for one on the Hub
    #[arg(value_name = "MODEL")]
    pub model: PathBuf,
    /// A branch, tag or commit of the model on the Hub
    #[arg(long, value_name = "REV")]
    pub revision: Option<String>,
    /// Store the model's matrices in fewer bits: faster and smaller, and slightly less exact
    #[arg(long, value_name = "FORMAT")]
    pub quantize: Option<Quantize>,
    #[command(flatten)]
    pub adapter: AdapterArgs,
}

#[derive(Clone, Default, clap::Args)]
pub struct AdapterArgs {
    /// A LoRA adapter in PEFT's format: a folder or a Hugging Face id. One that names its model can stand as MODEL
    #[arg(long, value_name = "ADAPTER")]
    pub adapter: Option<PathBuf>,
    /// Add the adapter into the model's matrices as they load, before any quantizing
    #[arg(long)]
    pub merge: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Quantize {
    /// Eight bits a weight, with a scale for each 32
    Q8,
    /// Factors rounded to bf16, and summed in f32
    Bf16,
    /// Four to six bits a weight, in GGUF's block formats
    Q4,
}

impl Quantize {
    pub fn quantization(self) -> Quantization {
        match self {
            Quantize::Q8 => Quantization::Q8,
            Quantize::Bf16 => Quantization::Bf16,
            Quantize::Q4 => Quantization::Q4,
        }
    }

    /// What goes into the name of the weights' file.
    pub fn tag(self) -> &'static str {
        match self {
            Quantize::Q8 => "q8",
            Quantize::Bf16 => "bf16",
            Quantize::Q4 => "q4",
        }
    }
}

impl ModelArgs {
    /// For a model that has no flags of its own.
    pub fn named(model: &Path, quantize: Option<Quantize>) -> ModelArgs {
        ModelArgs { model: model.into(), revision: None, quantize, adapter: AdapterArgs::default() }
    }

    pub fn source(&self) -> Source {
        let mut source = progress::source(&self.model);
        if let Some(revision) = &self.revision {
            source = source.revision(revision);
        }
        source
    }

    pub fn model(&self) -> Model {
        let mut model = Model::new(self.source());
        if let Some(format) = self.quantize {
            model = model.quantized(format.quantization());
        }
        if let Some(adapter) = &self.adapter.adapter {
            model = model.adapter(progress::source(adapter));
        }
        if self.adapter.merge { model.merged() } else { model }
    }
}

/// Prints a loaded model's warnings.
pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(output::warning);
}
