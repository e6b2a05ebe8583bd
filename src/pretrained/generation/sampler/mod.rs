//! Choosing the next token from a model's logits.
//!
//! The logits pass through a chain: first the [steps](steps::Step), which see the text and every logit; then, unless the
//! choice is greedy, the temperature and the [cuts](cuts::Cut). A sampler knows nothing of how logits are computed.

mod chain;
mod cuts;
mod steps;

use cuts::{Candidates, Cut};
use steps::{Step, Text};

use super::Sampling;
use super::defaults::Defaults;
use crate::error::{Result, error};

pub(super) use steps::guide;

/// Writes one text.
pub(super) struct Sampler {
    steps: Vec<Step>,
    temperature: f32,
    cuts: Vec<Cut>,
    random: fastrand::Rng,
    /// The prompt's tokens, then those chosen.
    tokens: Vec<u32>,
    prompt_length: usize,
    room: usize,
    end_tokens: Vec<u32>,
}

impl Sampler {
    /// For up to `room` tokens after the prompt.
    pub(super) fn new(
        asked: &Sampling,
        model: &Defaults,
        prompt: &[u32],
        room: usize,
        end_tokens: &[u32],
    ) -> Result<Sampler> {
        let temperature = chain::temperature(asked, model)?;
        Ok(Sampler {
            steps: chain::steps(asked, model)?,
            temperature,
            cuts: chain::cuts(asked, model, temperature == 0.0)?,
            random: asked.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            tokens: prompt.to_vec(),
            prompt_length: prompt.len(),
            room,
            end_tokens: end_tokens.to_vec(),
        })
    }

    pub(super) fn next(&mut self, logits: &[f32]) -> Result<u32> {
        let Sampler { prompt_length, room, .. } = *self;
        let text = Text { tokens: &self.tokens, prompt_length, room, end_tokens: &self.end_tokens };
        let mut changed = std::borrow::Cow::Borrowed(logits);
        for step in &mut self.steps {
            step(&text, changed.to_mut());
        }
        let best = argmax(&changed).ok_or_else(|| match argmax(logits) {
            Some(_) => error!(Model, "the model's generation settings leave no token to choose"),
            None => error!(Value, "the model gave no finite logit: check its weights"),
        })?;
        let token = if self.temperature == 0.0 {
            best as u32
        } else {
            Candidates::new(&changed, changed[best], self.temperature, &self.cuts).draw(self.random.f64())
        };
        self.tokens.push(token);
        Ok(token)
    }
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
        let model = Defaults::read(&Default::default(), 4, &[]).unwrap();
        let mut sampler = Sampler::new(&sampling.seed(1), &model, &[], usize::MAX, &[]).unwrap();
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
