//! Sound, read a little at a time, and brought to one channel at a model's rate.

#[cfg(feature = "audio")]
mod file;
mod resample;

use std::fmt;

use self::resample::Resampler;
use crate::error::{Result, bail, ensure};

/// Samples a second. No recording of speech is outside these, and the cost of resampling grows with the ratio.
const RATES: std::ops::RangeInclusive<u32> = 1_000..=1_000_000;

/// Far beyond full scale, which is 1, even for floats that were saved as if they were 16-bit integers.
const LOUDEST: f32 = 1e6;

/// A recording to [transcribe](crate::pretrained::Transcriber). A file is decoded as it is heard, so its length costs no
/// memory.
///
/// ```
/// let second = marline::pretrained::Audio::from_samples(vec![0.0; 44_100], 44_100)?;
/// assert_eq!(second.seconds(), Some(1.0));
/// assert_eq!(second.into_samples(16_000)?.len(), 16_000);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Audio {
    source: Box<dyn Source>,
    seconds: Option<f64>,
    /// For the rate of the latest samples, which may change within a file.
    resampler: Option<Resampler>,
}

/// Where samples come from.
trait Source: Send {
    /// Puts the next few in `samples`, as one channel, and gives their rate; or nothing at the end.
    fn next(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>>;

    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

struct InMemory {
    samples: std::vec::IntoIter<f32>,
    rate: u32,
}

impl Source for InMemory {
    fn next(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>> {
        samples.extend(self.samples.by_ref().take(4096));
        Ok(Some(self.rate).filter(|_| !samples.is_empty()))
    }
}

fn check_rate(rate: u32) -> Result<()> {
    let (least, most) = RATES.into_inner();
    ensure!(RATES.contains(&rate), Limit, "a rate of {rate} samples a second is not between {least} and {most}");
    Ok(())
}

impl Audio {
    /// One channel of samples between -1 and 1, with `rate` of them in a second.
    pub fn from_samples(samples: Vec<f32>, rate: u32) -> Result<Audio> {
        check_rate(rate)?;
        if let Some(index) = samples.iter().position(|sample| !sample.is_finite()) {
            bail!(Value, "the sample of index {index} is {}, and has to be finite", samples[index]);
        }
        let seconds = Some(samples.len() as f64 / f64::from(rate));
        Ok(Audio { source: Box::new(InMemory { samples: samples.into_iter(), rate }), seconds, resampler: None })
    }

    /// How long it is, if that is known before it has been read. A file may be wrong about it.
    pub fn seconds(&self) -> Option<f64> {
        self.seconds
    }

    /// All of it, as the mean of its channels at this rate.
    pub fn into_samples(mut self, rate: u32) -> Result<Vec<f32>> {
        check_rate(rate)?;
        let mut samples = Vec::new();
        self.fill(&mut samples, usize::MAX, rate)?;
        Ok(samples)
    }

    /// What was wrong with the part that has been read.
    pub(super) fn warnings(&self) -> Vec<String> {
        self.source.warnings()
    }

    /// Appends samples at this rate until there are at least `count`, or there are no more.
    pub(super) fn fill(&mut self, samples: &mut Vec<f32>, count: usize, rate: u32) -> Result<()> {
        let mut own = Vec::new();
        while samples.len() < count {
            own.clear();
            let own_rate = self.source.next(&mut own)?;
            if let Some(ended) = self.resampler.take_if(|resampler| Some(resampler.input_rate()) != own_rate) {
                ended.finish(samples);
            }
            let Some(own_rate) = own_rate else { break };
            check_rate(own_rate)?;
            // One NaN or huge number in a file of floats would spoil all that is heard with it.
            own.iter_mut().filter(|sample| sample.is_nan() || sample.abs() > LOUDEST).for_each(|sample| *sample = 0.0);
            self.resampler.get_or_insert_with(|| Resampler::new(own_rate, rate)).push(&own, samples);
        }
        Ok(())
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audio").field("seconds", &self.seconds).finish_non_exhaustive()
    }
}
