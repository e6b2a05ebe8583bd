//! The angles of rotary position embedding (Su et al., 2021), and the ways to stretch them over longer texts.

use std::f64::consts::TAU;

use super::Config;
use crate::{DType, Result, Tensor, Wire};

pub(super) struct Rotary {
    base: f64,
    scaling: Scaling,
    /// One for each frequency, or none. A GGUF file has these in place of Llama 3's formula.
    divisors: Vec<f64>,
}

enum Scaling {
    None,
    Linear {
        factor: f64,
    },
    /// Slows the waves that make under `low` turns in the original context, and leaves those that make over `high`.
    Llama3 {
        factor: f64,
        low: f64,
        high: f64,
        original_context: f64,
    },
}

impl Rotary {
    pub(super) fn read(config: &Config, context: usize) -> Result<Rotary> {
        config.ignore(&["rope_parameters"]);
        let own = match config.section("rope_scaling")? {
            None => config.section("rope_parameters")?,
            scaling => scaling,
        };
        let rope = own.as_ref().unwrap_or(config);
        config.only("rope_interleaved", false)?;
        config.only("partial_rotary_factor", 1)?;
        rope.only("partial_rotary_factor", 1)?;
        rope.refuse(&["full_attention", "sliding_attention"], "the same rotary settings for every layer")?;
        let original = "original_max_position_embeddings";
        let original_context = config.get_or(original, rope.get_or(original, context as f64)?)?;
        let key = rope.either("rope_type", "type");
        let scaling = match rope.get::<String>(key)?.as_deref() {
            None | Some("default") => Scaling::None,
            Some("linear") => Scaling::Linear { factor: rope.need("factor")? },
            Some("llama3") => Scaling::Llama3 {
                factor: rope.need("factor")?,
                low: rope.need("low_freq_factor")?,
                high: rope.need("high_freq_factor")?,
                original_context,
            },
            Some(_) => return Err(rope.unsupported(key, "default, linear, llama3")),
        };
        let base = rope.get_or("rope_theta", config.get_or("rope_theta", 10_000.0)?)?;
        Ok(Rotary { base, scaling, divisors: rope.list("frequency_divisors")? })
    }

    /// From `i64[length]` to radians, `f32[length, head_width / 2]`.
    pub(super) fn angles<'g>(&self, positions: Wire<'g>, head_width: usize) -> Wire<'g> {
        let g = positions.builder();
        let exponents = g.arange(DType::F64, 0, head_width as i64, 2) / head_width as f64;
        let frequency = g.full(DType::F64, (), self.base).pow(-exponents);
        let frequency = match self.scaling {
            Scaling::None => frequency,
            Scaling::Linear { factor } => frequency / factor,
            Scaling::Llama3 { factor, low, high, original_context } => {
                let turns = frequency * (original_context / TAU);
                let kept = ((turns - low) / (high - low)).maximum(0.0).minimum(1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        };
        let frequency = if self.divisors.is_empty() {
            frequency
        } else {
            frequency / g.constant(Tensor::vector(self.divisors.clone()))
        };
        positions.cast(DType::F32).unsqueeze(1) * frequency.cast(DType::F32)
    }
}
