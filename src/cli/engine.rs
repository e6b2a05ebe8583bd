//! The flags of the decoding engine.

use std::path::PathBuf;

use marline::DType;
use marline::pretrained::EngineOptions;

use super::model::{ModelArgs, Quantize};

#[derive(clap::Args)]
#[command(next_help_heading = "Decoding")]
pub struct EngineArgs {
    /// The most memory for the KV cache, in MiB [default: 1024, or what one full context needs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cache_mib: Option<u32>,
    /// What the KV cache is stored in [default: f16 for a quantized model, else f32]
    #[arg(long, value_name = "DTYPE")]
    cache_dtype: Option<CacheDType>,
    /// Guess tokens from earlier in the text: the same output, sooner where it quotes its prompt
    #[arg(long)]
    prompt_lookup: bool,
    /// Guess tokens with a smaller model that has the same tokenizer: the same output, often sooner
    #[arg(long, value_name = "MODEL")]
    draft: Option<PathBuf>,
}

// For the commands that write many texts at once.
#[derive(clap::Args)]
pub struct BatchArgs {
    /// The most texts that advance together
    #[arg(long, help_heading = "Decoding", value_name = "N", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_batch: u16,
}

impl BatchArgs {
    pub fn apply(&self, options: EngineOptions) -> EngineOptions {
        options.max_batch(self.max_batch.into())
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CacheDType {
    F32,
    F16,
}

impl EngineArgs {
    /// The draft is quantized as the model is.
    pub fn options(&self, quantize: Option<Quantize>) -> EngineOptions {
        let mut options = EngineOptions::new().prompt_lookup(self.prompt_lookup);
        if let Some(mebibytes) = self.cache_mib {
            options = options.cache_bytes((mebibytes as usize).saturating_mul(1 << 20));
        }
        if let Some(dtype) = self.cache_dtype {
            options = options.cache_dtype(if matches!(dtype, CacheDType::F16) { DType::F16 } else { DType::F32 });
        }
        if let Some(draft) = &self.draft {
            options = options.draft(ModelArgs::named(draft, quantize).model());
        }
        options
    }
}
