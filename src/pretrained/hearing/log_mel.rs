//! Whisper's front end: from samples to a log-mel spectrogram, in ordinary ops.
//!
//! The Fourier transform is a product with a constant matrix. For frames this short that is about a hundredth of the
//! smallest encoder's arithmetic, and it has the same bits on every processor.

use std::f64::consts::{LN_10, TAU};

use crate::pretrained::config::Config;
use crate::{Result, Tensor, Window, Wire, step};

/// The top of the highest filter, in hertz.
const HIGHEST: f64 = 8000.0;
/// How far below the loudest value the quietest may be, in powers of ten.
const RANGE: f64 = 8.0;

#[derive(Clone, Copy)]
pub(crate) struct LogMel {
    /// Samples in a second.
    pub rate: usize,
    /// Samples in a frame, and from one frame to the next.
    frame: usize,
    pub hop: usize,
    pub bands: usize,
}

impl LogMel {
    /// From `preprocessor_config.json`, for a model that takes so many bands.
    pub(super) fn read(config: &Config, bands: usize) -> Result<LogMel> {
        // The length of a window is the model's to say, and the filters follow from the rest.
        config.ignore(&["chunk_length", "n_samples", "nb_max_frames", "mel_filters"]);
        config.ignore(&["feature_extractor_type", "processor_class", "return_attention_mask"]);
        config.only("feature_size", bands)?;
        config.only("padding_side", "right")?;
        config.only("padding_value", 0)?;
        config.only("dither", 0)?;
        // A timestamp token stands for a fiftieth of a second, which fixes these.
        let [rate, frame, hop] = [16_000, 400, 160];
        config.only("sampling_rate", rate)?;
        config.only("n_fft", frame)?;
        config.only("hop_length", hop)?;
        Ok(LogMel { rate, frame, hop, bands })
    }

    /// From `f32[batch, samples]` to `f32[batch, bands, samples / hop]`.
    pub fn apply<'g>(&self, samples: Wire<'g>) -> Result<Wire<'g>> {
        let g = samples.builder();
        let half = self.frame / 2;
        let mirror = |start| samples.narrow(1, start, half).slice(1, step(.., -1));
        let padded = g.concat(&[mirror(1.into()), samples, mirror(samples.dim(1) - 1 - half as i64)], 1);
        let frames = padded.unfold(Window::new([self.frame as i64]).strides([self.hop as i64])).slice(1, ..-1);

        let [real, imaginary] = frames.matmul(g.constant(self.fourier()?)).split_n(-1);
        let power = real * real + imaginary * imaginary;
        let level = power.matmul(g.constant(self.filters()?)).maximum(1e-10).log() / LN_10;
        let floor = level.max(crate::keepdims([1, 2])) - RANGE;
        Ok(((level.maximum(floor) + 4.0) / 4.0).swap_axes(1, 2))
    }

    fn frequencies(&self) -> usize {
        self.frame / 2 + 1
    }

    /// `[frame, 2 * frequencies]`: the cosines and then the sines, under Hann's window.
    fn fourier(&self) -> Result<Tensor> {
        let angle = |steps: usize| TAU * (steps % self.frame) as f64 / self.frame as f64;
        let mut matrix = Vec::new();
        for sample in 0..self.frame {
            let window = 0.5 - 0.5 * libm::cos(angle(sample));
            for wave in [libm::cos, libm::sin] {
                matrix.extend((0..self.frequencies()).map(|bin| (window * wave(angle(sample * bin))) as f32));
            }
        }
        Tensor::new([self.frame, 2 * self.frequencies()], matrix)
    }

    /// `[frequencies, bands]`: triangles of equal area, evenly spaced in mels.
    fn filters(&self) -> Result<Tensor> {
        let corner = |index: usize| hertz(mels(HIGHEST) * index as f64 / (self.bands + 1) as f64);
        let mut matrix = Vec::new();
        for bin in 0..self.frequencies() {
            let frequency = (bin * self.rate) as f64 / self.frame as f64;
            for band in 0..self.bands {
                let [low, middle, high] = [band, band + 1, band + 2].map(corner);
                let height = ((frequency - low) / (middle - low)).min((high - frequency) / (high - middle));
                matrix.push((height.max(0.0) * 2.0 / (high - low)) as f32);
            }
        }
        Tensor::new([self.frequencies(), self.bands], matrix)
    }
}

// Slaney's scale is linear up to 15 mels at 1 kHz. From there, each 27 mels multiply the frequency by 6.4.

fn mels(hertz: f64) -> f64 {
    if hertz < 1000.0 { hertz * 15.0 / 1000.0 } else { 15.0 + 27.0 * libm::log(hertz / 1000.0) / libm::log(6.4) }
}

fn hertz(mels: f64) -> f64 {
    if mels < 15.0 { mels * 1000.0 / 15.0 } else { 1000.0 * libm::pow(6.4, (mels - 15.0) / 27.0) }
}
