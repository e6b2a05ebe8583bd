//! Telling from the samples alone that nobody speaks. Whisper was trained on subtitles, and writes some for silence too.

/// Samples whose power is measured together: a tenth of a second, which is shorter than a syllable.
pub(super) const FRAME: usize = 1600;
/// The power of a sound at -74 dB of full scale, a few steps of a 16-bit sample.
const INAUDIBLE: f32 = 4e-8;
/// Speech rises and falls by more than this factor in power, even under a noise that is as loud.
const STEADY: f32 = 1.6;
/// With fewer frames than this, a sound may be one long vowel.
const FEWEST_STEADY_FRAMES: usize = 10;

/// About the frame's own mean, so that an offset in the recording is no sound.
fn power(frame: &[f32]) -> f32 {
    let mean = frame.iter().sum::<f32>() / frame.len() as f32;
    frame.iter().map(|sample| (sample - mean) * (sample - mean)).sum::<f32>() / frame.len() as f32
}

/// How many samples at the start are inaudible.
pub(super) fn silent_start(samples: &[f32]) -> usize {
    samples.chunks(FRAME).position(|frame| power(frame) > INAUDIBLE).map_or(samples.len(), |frames| frames * FRAME)
}

/// Whether it is all silence, hum or hiss.
pub(super) fn is_speechless(samples: &[f32]) -> bool {
    let mut powers = Vec::from_iter(samples.chunks_exact(FRAME).map(power));
    powers.sort_by(f32::total_cmp);
    let (Some(&quiet), Some(&loudest)) = (powers.get(powers.len() / 10), powers.last()) else { return true };
    loudest <= INAUDIBLE || (powers.len() >= FEWEST_STEADY_FRAMES && loudest < STEADY * quiet)
}
