//! Rotary position embedding (Su et al., 2021), and the ways to stretch it over longer texts.

use std::f64::consts::TAU;

use super::Config;
use crate::pretrained::DecoderState;
use crate::{Builder, DType, Definition, Result, Tensor, Wire};

const ORIGINAL_CONTEXT: &str = "original_max_position_embeddings";

#[derive(Clone)]
pub(super) struct Rotary {
    base: f64,
    /// The share of a head that turns, from its start.
    share: f64,
    scaling: Scaling,
    /// What cosines and sines are multiplied by.
    magnitude: f64,
    /// One for each frequency, or none. A GGUF file has these in place of some formulas.
    divisors: Vec<f64>,
    /// The length beyond which a whole text has other divisors, and those (LongRoPE; Ding et al., 2024).
    long: Option<(usize, Vec<f64>)>,
}

#[derive(Clone, Copy)]
enum Scaling {
    /// Only so great a share of the waves turn at all, the fastest.
    Linear { factor: f64, turning: f64 },
    /// Slows the waves that make under `low` turns in the original context, and leaves those that make over `high`.
    Llama3 { factor: f64, low: f64, high: f64, original_context: f64 },
    /// The same, but the blend follows a wave's place among the others (Peng et al., 2023).
    Yarn { factor: f64, low: f64, high: f64, original_context: f64, is_rounded: bool },
}

/// The cosines and sines for some tokens.
#[derive(Clone, Copy)]
pub(super) struct Turn<'g> {
    tables: [Wire<'g>; 2],
    /// The part of a head that turns, and what follows it.
    width: usize,
    rest: usize,
}

impl<'g> Turn<'g> {
    /// Turns queries or keys, `[batch, heads, length, width]`.
    pub(super) fn of(self, x: Wire<'g>) -> Wire<'g> {
        let Turn { tables: [cos, sin], width, rest } = self;
        if rest == 0 {
            x.rotary(cos, sin)
        } else {
            x.narrow(3, 0, width).rotary(cos, sin).concat(x.narrow(3, width, rest), 3)
        }
    }
}

const UNSCALED: Scaling = Scaling::Linear { factor: 1.0, turning: 1.0 };

/// The section of the settings that is about positions, under its older name or its newer.
pub(super) fn section(config: &Config) -> Result<Option<Config>> {
    config.ignore(&["rope_parameters"]);
    config.section("rope_scaling")?.map_or_else(|| config.section("rope_parameters"), |scaling| Ok(Some(scaling)))
}

/// How much YaRN sharpens attention.
pub(super) fn sharpening(factor: f64, strength: f64) -> f64 {
    1.0 + 0.1 * strength * factor.max(1.0).ln()
}

impl Rotary {
    /// For a model that turns all of each head, alike in all layers.
    pub(super) fn read(config: &Config, context: usize) -> Result<Rotary> {
        let own = section(config)?;
        let rope = own.as_ref().unwrap_or(config);
        config.only("partial_rotary_factor", 1)?;
        rope.only("partial_rotary_factor", 1)?;
        Rotary::of_section(config, rope, context)
    }

    /// For layers that see all of a text and those that slide. Older settings scale only the first, and may give the
    /// second a base of their own.
    pub(super) fn read_both(config: &Config, context: usize) -> Result<[Rotary; 2]> {
        let none = Config::default();
        let all = section(config)?.unwrap_or_default();
        let [full, sliding] = [all.section("full_attention")?, all.section("sliding_attention")?];
        let full = Rotary::of_section(config, full.as_ref().unwrap_or(&all), context)?;
        let base = config.get_or("rope_local_base_freq", full.base)?;
        let sliding = sliding.as_ref().unwrap_or(&none).or(serde_json::json!({"rope_theta": base}));
        Ok([full, Rotary::of_section(config, &sliding, context)?])
    }

    pub(super) fn of_section(config: &Config, rope: &Config, context: usize) -> Result<Rotary> {
        config.only("rope_interleaved", false)?;
        rope.refuse(&["full_attention", "sliding_attention"], "the same rotary settings for every layer")?;
        let original = config.size_or(ORIGINAL_CONTEXT, rope.size_or(ORIGINAL_CONTEXT, context)?)?;
        let original_context = original as f64;
        let key = rope.either("rope_type", "type");
        let stretch = || rope.get_or("factor", context as f64 / original_context);
        let mut rotary = Rotary {
            base: rope.get_or("rope_theta", config.get_or("rope_theta", 10_000.0)?)?,
            share: rope.get_or("partial_rotary_factor", config.get_or("partial_rotary_factor", 1.0)?)?,
            scaling: UNSCALED,
            magnitude: 1.0,
            divisors: rope.list("frequency_divisors")?,
            long: None,
        };
        match rope.get::<String>(key)?.as_deref() {
            None | Some("default") => {}
            Some("linear") => rotary.scaling = Scaling::Linear { factor: rope.need("factor")?, turning: 1.0 },
            Some("proportional") => {
                let turning = std::mem::replace(&mut rotary.share, 1.0);
                rotary.scaling = Scaling::Linear { factor: rope.get_or("factor", 1.0)?, turning };
            }
            Some("llama3") => {
                let (low, high) = (rope.need("low_freq_factor")?, rope.need("high_freq_factor")?);
                rotary.scaling = Scaling::Llama3 { factor: rope.need("factor")?, low, high, original_context };
            }
            // Phi-3's first checkpoints had other names for it.
            Some("longrope" | "su" | "yarn") if rope.mentions("long_factor") => {
                let usual = (1.0 + stretch()?.max(1.0).ln() / original_context.ln()).sqrt();
                rotary.magnitude = rope.get_or("attention_factor", usual)?;
                rotary.divisors = rope.need("short_factor")?;
                rotary.long = Some((original, rope.need("long_factor")?));
            }
            Some("yarn") => {
                let factor = stretch()?;
                let is_rounded = rope.get_or("truncate", true)?;
                let (low, high) = (rope.get_or("beta_slow", 1.0)?, rope.get_or("beta_fast", 32.0)?);
                let usual = match [rope.get_or("mscale", 0.0)?, rope.get_or("mscale_all_dim", 0.0)?] {
                    [0.0, _] | [_, 0.0] => sharpening(factor, 1.0),
                    [own, all] => sharpening(factor, own) / sharpening(factor, all),
                };
                rotary.magnitude = rope.get_or("attention_factor", usual)?;
                rotary.scaling = Scaling::Yarn { factor, low, high, original_context, is_rounded };
            }
            Some(_) => return Err(rope.unsupported(key, "default, linear, llama3, longrope, proportional, yarn")),
        }
        Ok(rotary)
    }

    /// For the tokens of `[batch, length, ..]`, and heads of this width.
    pub(super) fn turn<'g>(&self, tokens: Wire<'g>, head_width: usize, state: &mut DecoderState<'g>) -> Turn<'g> {
        let g = tokens.builder();
        let width = ((head_width as f64 * self.share) as usize).min(head_width);
        let mut operands = vec![state.positions(tokens)];
        operands.extend(self.long.as_ref().map(|&(threshold, _)| state.is_longer_than(threshold, tokens)));
        let operands = Vec::from_iter(operands.iter().map(|each| each.assume([tokens.dim(1)])));
        let tables = match self.tables(width) {
            Ok(tables) => g.root().call_n(&tables, &operands),
            Err(mistake) => [g.fail(mistake); 2],
        };
        Turn { tables, width, rest: head_width - width }
    }

    fn tables(&self, width: usize) -> Result<Definition> {
        let g = Builder::new();
        let positions = g.input("positions", "i64[length]");
        let mut angles = self.angles(positions, width);
        if let Some((_, divisors)) = &self.long {
            let long = Rotary { divisors: divisors.clone(), ..self.clone() }.angles(positions, width);
            angles = g.input("is_long", "bool[length]").unsqueeze(1).select(long, angles);
        }
        let tables =
            [angles.cos(), angles.sin()].map(|part| if self.magnitude == 1.0 { part } else { part * self.magnitude });
        Ok(g.finish(["cos", "sin"].into_iter().zip(tables))?.define("rotary_tables"))
    }

    /// From `i64[length]` to radians, `f32[length, width / 2]`.
    fn angles<'g>(&self, positions: Wire<'g>, width: usize) -> Wire<'g> {
        let g = positions.builder();
        let exponents = g.arange(DType::F64, 0, width as i64, 2) / width as f64;
        let frequency = g.full(DType::F64, (), self.base).pow(-exponents);
        let blend = |kept: Wire<'g>, factor: f64| {
            let kept = kept.maximum(0.0).minimum(1.0);
            frequency * (kept + (1.0 - kept) / factor)
        };
        let places = || g.arange(DType::F64, 0, width.div_ceil(2) as i64, 1);
        let frequency = match self.scaling {
            Scaling::Linear { factor: 1.0, turning: 1.0 } => frequency,
            Scaling::Linear { factor, turning: 1.0 } => frequency / factor,
            Scaling::Linear { factor, turning } => {
                places().lt((turning * width as f64 / 2.0).floor()).select(frequency / factor, 0)
            }
            Scaling::Llama3 { factor, low, high, original_context } => {
                blend((frequency * (original_context / TAU) - low) / (high - low), factor)
            }
            Scaling::Yarn { factor, low, high, original_context, is_rounded } => {
                let place = |turns: f64| width as f64 / 2.0 * (original_context / (turns * TAU)).log(self.base);
                let (first, last) = (place(high), place(low));
                let (first, last) = if is_rounded { (first.floor(), last.ceil()) } else { (first, last) };
                let (first, last) = (first.max(0.0), last.min(width as f64 - 1.0));
                blend(1.0 - (places() - first) / if first == last { 0.001 } else { last - first }, factor)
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
