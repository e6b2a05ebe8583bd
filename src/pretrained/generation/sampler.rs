//! Choosing the next token from a model's logits.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::Sampling;
use crate::error::{Result, ensure, error};
use crate::pretrained::config::Config;

/// What a model's `generation_config.json` asks for.
pub(super) struct Defaults {
    samples: bool,
    temperature: f32,
    top_k: usize,
    top_p: f32,
    repetition_penalty: f32,
}

impl Defaults {
    pub(super) fn read(config: &Config) -> Result<Defaults> {
        for key in ["num_beams", "typical_p"] {
            config.only(key, 1)?;
        }
        for key in ["no_repeat_ngram_size", "min_p", "min_length", "min_new_tokens"] {
            config.only(key, 0)?;
        }
        for key in ["bad_words_ids", "suppress_tokens", "begin_suppress_tokens"] {
            config.only(key, serde_json::json!([]))?;
        }
        Ok(Defaults {
            samples: config.get_or("do_sample", false)?,
            temperature: config.get_or("temperature", 1.0)?,
            top_k: config.get_or("top_k", 0)?,
            top_p: config.get_or("top_p", 1.0)?,
            repetition_penalty: config.get_or("repetition_penalty", 1.0)?,
        })
    }
}

pub(super) struct Sampler {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    penalty: f32,
    seen: BTreeSet<u32>,
    random: fastrand::Rng,
}

impl Sampler {
    pub(super) fn new(asked: &Sampling, model: &Defaults, prompt: &[u32]) -> Result<Sampler> {
        let samples = model.samples || asked.top_k.is_some() || asked.top_p.is_some() || asked.seed.is_some();
        let temperature = asked.temperature.unwrap_or(if samples { model.temperature } else { 0.0 });
        let top_p = asked.top_p.unwrap_or(model.top_p);
        let penalty = asked.repetition_penalty.unwrap_or(model.repetition_penalty);
        ensure!(
            temperature >= 0.0 && temperature.is_finite(),
            Attribute,
            "the temperature is {temperature}; use 0 or more"
        );
        ensure!((0.0..=1.0).contains(&top_p), Attribute, "top-p is {top_p}; use a number from 0 to 1");
        ensure!(
            penalty > 0.0 && penalty.is_finite(),
            Attribute,
            "the repetition penalty is {penalty}; use more than 0"
        );
        let random = asked.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let seen = if penalty == 1.0 { BTreeSet::new() } else { prompt.iter().copied().collect() };
        Ok(Sampler { temperature, top_k: asked.top_k.unwrap_or(model.top_k), top_p, penalty, seen, random })
    }

    pub(super) fn next(&mut self, logits: &[f32]) -> Result<u32> {
        if self.penalty == 1.0 {
            return self.choose(logits);
        }
        let mut logits = logits.to_vec();
        for &token in &self.seen {
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit = if *logit < 0.0 { *logit * self.penalty } else { *logit / self.penalty };
            }
        }
        let token = self.choose(&logits)?;
        self.seen.insert(token);
        Ok(token)
    }

    fn choose(&mut self, logits: &[f32]) -> Result<u32> {
        let best = argmax(logits).ok_or_else(|| error!(Value, "the model gave no finite logit: check its weights"))?;
        if self.temperature == 0.0 {
            return Ok(best as u32);
        }
        // A token this far below the best has under 1e-13 of its probability.
        let (top, floor) = (logits[best], logits[best] - 30.0 * self.temperature);
        let candidates = logits.iter().zip(0..).map(|(&weight, token)| Candidate { weight, token });
        let mut candidates: Vec<Candidate> = candidates.filter(|candidate| candidate.weight >= floor).collect();
        if (1..candidates.len()).contains(&self.top_k) {
            candidates.select_nth_unstable_by(self.top_k, likelier_first);
            candidates.truncate(self.top_k);
            candidates.sort_unstable_by(likelier_first);
        }
        for Candidate { weight, .. } in &mut candidates {
            *weight = libm::expf((*weight - top) / self.temperature);
        }
        if self.top_p < 1.0 {
            keep_likeliest(&mut candidates, self.top_p.into());
        }
        let drawn = self.random.f64() * mass(&candidates);
        Ok(candidates[reaching(&candidates, drawn)].token)
    }
}

struct Candidate {
    /// A logit, and later a probability that is not normalised.
    weight: f32,
    token: u32,
}

fn likelier_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.weight.total_cmp(&a.weight).then(a.token.cmp(&b.token))
}

fn mass(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|candidate| f64::from(candidate.weight)).sum()
}

/// Keeps the fewest candidates that have this share of the mass.
fn keep_likeliest(candidates: &mut Vec<Candidate>, share: f64) {
    let total = mass(candidates);
    // Those under this weight cannot add up to the part left out, so they need no sorting.
    let negligible = ((1.0 - share) * total / candidates.len() as f64).min(1.0);
    candidates.retain(|candidate| f64::from(candidate.weight) >= negligible);
    candidates.sort_unstable_by(likelier_first);
    candidates.truncate(reaching(candidates, share * total) + 1);
}

/// The first position at which the running weight reaches `mass`.
fn reaching(candidates: &[Candidate], mut mass: f64) -> usize {
    let reached = candidates.iter().position(|candidate| {
        mass -= f64::from(candidate.weight);
        mass <= 0.0
    });
    reached.unwrap_or(candidates.len() - 1)
}

/// The first greatest value, if it is finite. Blocks are scanned lane by lane so that the loop is vectorised.
fn argmax(values: &[f32]) -> Option<usize> {
    const BLOCK: usize = 512;
    let greater = |a: f32, b: f32| if b > a { b } else { a };
    let (mut top, mut start) = (f32::NEG_INFINITY, 0);
    for (index, block) in values.chunks(BLOCK).enumerate() {
        let (rows, tail) = block.as_chunks::<16>();
        let mut lanes = [top; 16];
        for row in rows {
            for lane in 0..16 {
                lanes[lane] = greater(lanes[lane], row[lane]);
            }
        }
        let greatest = lanes.iter().chain(tail).copied().fold(top, greater);
        if greatest > top {
            (top, start) = (greatest, index * BLOCK);
        }
    }
    values[start..].iter().position(|&value| value == top && top.is_finite()).map(|offset| start + offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(sampling: Sampling) -> Vec<f64> {
        let model = Defaults { samples: false, temperature: 1.0, top_k: 0, top_p: 1.0, repetition_penalty: 1.0 };
        let mut sampler = Sampler::new(&sampling.seed(1), &model, &[]).unwrap();
        let mut shares = vec![0.0; 4];
        for _ in 0..20_000 {
            shares[sampler.next(&[0.1f32, 0.4, 0.2, 0.3].map(f32::ln)).unwrap() as usize] += 1.0 / 20_000.0;
        }
        shares
    }

    #[test]
    fn draws_follow_the_filtered_distribution() {
        for (sampling, weights) in [
            (Sampling::new(), [1.0, 4.0, 2.0, 3.0]),
            (Sampling::new().temperature(0.5), [1.0, 16.0, 4.0, 9.0]),
            (Sampling::new().temperature(0.0), [0.0, 1.0, 0.0, 0.0]),
            (Sampling::new().top_k(2), [0.0, 4.0, 0.0, 3.0]),
            (Sampling::new().top_p(0.75), [0.0, 4.0, 2.0, 3.0]),
            (Sampling::new().top_p(0.0), [0.0, 1.0, 0.0, 0.0]),
            (Sampling::new().top_k(3).top_p(0.75), [0.0, 4.0, 0.0, 3.0]),
        ] {
            for (got, weight) in shares(sampling.clone()).into_iter().zip(weights) {
                let want = weight / weights.iter().sum::<f64>();
                assert!((got - want).abs() <= 0.025 * want.sqrt(), "{sampling:?}: {got} for {want}");
            }
        }
    }

    #[test]
    fn argmax_takes_the_first_greatest_and_skips_nan() {
        let mut random = fastrand::Rng::with_seed(2);
        for length in [1, 15, 16, 513, 2000] {
            let mut values: Vec<f32> = (0..length).map(|_| f32::from(random.i8(..))).collect();
            values.insert(0, f32::NAN);
            let top = values.iter().copied().fold(f32::MIN, f32::max);
            assert_eq!(argmax(&values), values.iter().position(|&value| value == top));
        }
        assert_eq!(argmax(&[f32::NAN, f32::NEG_INFINITY]), None);
    }
}
