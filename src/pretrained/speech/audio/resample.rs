//! Changing the rate of samples as they come, with a windowed sinc. The sums have one order on every processor.

use std::f64::consts::PI;

/// Zero crossings of the sinc on each side. With the cutoff, they stop all above the lower rate's limit.
const CROSSINGS: f64 = 32.0;
/// As a share of the highest frequency that both rates can hold.
const CUTOFF: f64 = 0.94;
/// The most filters for places between two inputs. Usual rates need fewer; others take the nearest.
const MOST_PHASES: u64 = 1024;
const LANES: usize = 8;

pub(super) struct Resampler {
    input_rate: u64,
    output_rate: u64,
    phases: u64,
    taps: usize,
    /// A row of taps for each phase, both ends included.
    filters: Vec<f32>,
    /// The inputs that are still needed. The first are zeros, which stand for the time before the start.
    held: Vec<f32>,
    dropped: u64,
    received: u64,
    given: u64,
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// A low-pass filter's response at this many zero crossings from its middle, under Blackman's window.
fn response(crossings: f64) -> f64 {
    let angle = PI * crossings;
    let across = PI * (crossings / CROSSINGS).clamp(-1.0, 1.0);
    let sinc = if angle == 0.0 { 1.0 } else { libm::sin(angle) / angle };
    sinc * (0.42 + 0.5 * libm::cos(across) + 0.08 * libm::cos(2.0 * across))
}

impl Resampler {
    pub fn new(input_rate: u32, output_rate: u32) -> Resampler {
        let bandwidth = CUTOFF * (f64::from(output_rate) / f64::from(input_rate)).min(1.0);
        let (input_rate, output_rate) = (u64::from(input_rate), u64::from(output_rate));
        let phases = (output_rate / common_divisor(input_rate, output_rate)).min(MOST_PHASES);
        let taps = (2 * (CROSSINGS / bandwidth).ceil() as usize).next_multiple_of(LANES);
        let lead = taps / 2 - 1;
        let mut filters = Vec::new();
        for phase in 0..=phases {
            let middle = lead as f64 + phase as f64 / phases as f64;
            filters.extend((0..taps).map(|tap| (bandwidth * response((tap as f64 - middle) * bandwidth)) as f32));
        }
        Resampler {
            input_rate,
            output_rate,
            phases,
            taps,
            filters,
            held: vec![0.0; lead],
            dropped: 0,
            received: 0,
            given: 0,
        }
    }

    pub fn input_rate(&self) -> u32 {
        self.input_rate as u32
    }

    /// Takes more inputs, and appends the outputs that they complete.
    pub fn push(&mut self, inputs: &[f32], outputs: &mut Vec<f32>) {
        if self.input_rate == self.output_rate {
            return outputs.extend(inputs);
        }
        self.held.extend(inputs);
        self.received += inputs.len() as u64;
        self.give(outputs);
    }

    /// Appends the rest, as if silence followed.
    pub fn finish(mut self, outputs: &mut Vec<f32>) {
        self.held.resize(self.held.len() + self.taps, 0.0);
        self.give(outputs);
    }

    fn give(&mut self, outputs: &mut Vec<f32>) {
        loop {
            let time = self.given * self.input_rate;
            let (input, between) = (time / self.output_rate, time % self.output_rate);
            let first = (input - self.dropped) as usize;
            let Some(inputs) = self.held.get(first..first + self.taps).filter(|_| input < self.received) else {
                let needless = first.min(self.held.len());
                self.held.drain(..needless);
                self.dropped += needless as u64;
                return;
            };
            let phase = (between * self.phases + self.output_rate / 2) / self.output_rate;
            outputs.push(dot(inputs, &self.filters[phase as usize * self.taps..][..self.taps]));
            self.given += 1;
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum()
}
