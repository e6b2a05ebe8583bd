//! Choosing the next token from a model's logits.
//!
//! The logits pass through a chain: first the [steps](steps::Step), which see the text and every logit; then, unless the
//! choice is greedy, the temperature and the [cuts](cuts::Cut). A sampler knows nothing of how logits are computed.

mod beams;
mod chain;
mod cuts;
mod logprobs;
mod steps;

use cuts::{Candidates, Cut};
use steps::{Step, Text};

use super::Sampling;
use super::defaults::Defaults;
use super::grammar::Constraint;
use crate::error::{Result, ensure, error};

pub(super) use beams::{Branch, Search, Searched};
pub(crate) use logprobs::log_total;
pub(super) use logprobs::logprob;
pub(super) use steps::guide;

/// Chooses the tokens of one text from their logits, for a decoding loop of one's own.
///
/// ```
/// use marline::pretrained::{Sampler, Sampling};
/// let mut sampler = Sampler::new(&Sampling::new().frequency_penalty(2.0), &[])?;
/// assert_eq!([sampler.sample(&[0.0, 1.0])?, sampler.sample(&[0.0, 1.0])?], [1, 0]);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Sampler {
    steps: Vec<Step>,
    constraint: Option<Constraint>,
    temperature: f32,
    cuts: Vec<Cut>,
    random: fastrand::Rng,
    /// The prompt's tokens, then those chosen.
    tokens: Vec<u32>,
    prompt_length: usize,
    /// What an encoder read, if it read a text.
    source: Vec<u32>,
    room: usize,
    end_tokens: Vec<u32>,
}

impl Sampler {
    /// For the text that follows a prompt. When to stop is the caller's to decide.
    pub fn new(sampling: &Sampling, prompt: &[u32]) -> Result<Sampler> {
        ensure!(sampling.grammar.is_none(), Attribute, "a grammar needs the tokenizer of a `Generator`");
        if let Some(beams) = sampling.beams {
            ensure!(beams == 1, Attribute, "a sampler follows one text; a search by {beams} beams needs a `Generator`");
        }
        Sampler::with_defaults(sampling, &Defaults::read(&Default::default(), 0, &[])?, prompt, usize::MAX, &[], None)
    }

    /// For up to `room` tokens after the prompt.
    pub(super) fn with_defaults(
        asked: &Sampling,
        model: &Defaults,
        prompt: &[u32],
        room: usize,
        end_tokens: &[u32],
        constraint: Option<Constraint>,
    ) -> Result<Sampler> {
        let temperature = chain::temperature(asked, model)?;
        Ok(Sampler {
            steps: chain::steps(asked, model)?,
            constraint,
            temperature,
            cuts: chain::cuts(asked, model, temperature == 0.0)?,
            random: asked.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            tokens: prompt.to_vec(),
            prompt_length: prompt.len(),
            source: Vec::new(),
            room,
            end_tokens: end_tokens.to_vec(),
        })
    }

    pub(super) fn with_source(self, source: &[u32]) -> Sampler {
        Sampler { source: source.to_vec(), ..self }
    }

    fn text(&self) -> Text<'_> {
        let Sampler { prompt_length, room, .. } = *self;
        Text { tokens: &self.tokens, prompt_length, source: &self.source, room, end_tokens: &self.end_tokens }
    }

    /// Whether its grammar allows nothing more.
    pub(super) fn is_complete(&self) -> bool {
        self.constraint.as_ref().is_some_and(Constraint::is_complete)
    }

    /// The next token, which then counts as a part of the text.
    pub fn sample(&mut self, logits: &[f32]) -> Result<u32> {
        let mut changed = std::borrow::Cow::Borrowed(logits);
        let mut steps = std::mem::take(&mut self.steps);
        for step in &mut steps {
            step(&self.text(), changed.to_mut());
        }
        self.steps = steps;
        if let Some(constraint) = &mut self.constraint {
            constraint.restrict(changed.to_mut(), &self.end_tokens)?;
        }
        let best = argmax(&changed).ok_or_else(|| match argmax(logits) {
            Some(_) => error!(Model, "the generation settings leave no token to choose"),
            None => error!(Value, "the model gave no finite logit: check its weights"),
        })?;
        let token = if self.temperature == 0.0 {
            best as u32
        } else {
            Candidates::new(&changed, changed[best], self.temperature, &self.cuts).draw(self.random.f64())
        };
        if let Some(constraint) = self.constraint.as_mut().filter(|_| !self.end_tokens.contains(&token)) {
            constraint.advance(token)?;
        }
        self.tokens.push(token);
        Ok(token)
    }
}

impl std::fmt::Debug for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("temperature", &self.temperature).finish_non_exhaustive()
    }
}

/// The first greatest value, if it is finite. Blocks are scanned lane by lane so that the loop is vectorised.
pub(crate) fn argmax(values: &[f32]) -> Option<usize> {
    const BLOCK: usize = 512;
    let greater = |a: f32, b: f32| if b > a { b } else { a };
    let mut top = f32::NEG_INFINITY;
    let mut start = 0;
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
            top = greatest;
            start = index * BLOCK;
        }
    }
    values[start..].iter().position(|&value| value == top && top.is_finite()).map(|offset| start + offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(sampling: Sampling) -> Vec<f64> {
        let mut sampler = Sampler::new(&sampling.seed(1), &[]).unwrap();
        let mut shares = vec![0.0; 4];
        for _ in 0..20_000 {
            shares[sampler.sample(&[0.1f32, 0.4, 0.2, 0.3].map(f32::ln)).unwrap() as usize] += 1.0 / 20_000.0;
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
            (Sampling::new().min_p(0.6), [0.0, 4.0, 0.0, 3.0]),
            (Sampling::new().logit_bias(0, 2f32.ln()).logit_bias(1, f32::NEG_INFINITY), [2.0, 0.0, 2.0, 3.0]),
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
    fn presence_counts_once_and_frequency_each_time() {
        let draws = |sampling: Sampling| {
            let mut sampler = Sampler::new(&sampling, &[0, 0, 0]).unwrap();
            [(); 5].map(|()| sampler.sample(&[2.5, 0.0, 1.0]).unwrap())
        };
        assert_eq!(draws(Sampling::new().presence_penalty(2.0)), [0, 2, 0, 0, 0]);
        assert_eq!(draws(Sampling::new().frequency_penalty(1.1)), [0, 0, 2, 0, 1]);
        assert_eq!(
            draws(Sampling::new().logits_processor(|tokens, logits| logits[tokens.len() % 3] += 9.0)),
            [0, 1, 2, 0, 1]
        );
    }

    #[test]
    fn beams_are_refused() {
        assert!(Sampler::new(&Sampling::new().beams(2), &[]).unwrap_err().to_string().contains("2 beams"));
        assert!(Sampler::new(&Sampling::new().beams(1), &[]).is_ok());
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
