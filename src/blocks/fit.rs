//! Choosing the block that stands best for some weights, in a format whose codes are evenly spaced.

use half::f16;

use super::{Block, Factor, Format, Integers};

/// How many levels more or fewer than there are a run's range is tried as spanning.
const STRETCHES: [f32; 13] = [0.0, -1.2, -1.0, -0.8, -0.6, -0.4, -0.2, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2];
/// Sums are kept in this many parts, which lets the compiler use vectors.
const PARTS: usize = 8;

/// The least and the greatest value of some integers.
fn range(integers: &Integers) -> [f32; 2] {
    integers.values().map(f32::from).fold([0.0; 2], |[low, high], value| [low.min(value), high.max(value)])
}

/// The one of largest magnitude, with its sign.
fn extreme(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(0.0, |most, value| if value.abs() > most.abs() { value } else { most })
}

#[inline]
fn nearest(x: f32, [low, high]: [f32; 2]) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let at_least_low = if x > low { x } else { low };
    (if at_least_low < high { at_least_low } else { high } + ROUNDER) - ROUNDER
}

/// Weights that share a scale.
struct Run<'a> {
    weights: &'a [f32],
    /// What an error in each costs: more for the large ones, which a plain least-squares fit would clip.
    costs: [f32; 32],
    levels: [f32; 2],
}

impl<'a> Run<'a> {
    fn new(weights: &'a [f32], levels: [f32; 2]) -> Run<'a> {
        let typical = (weights.iter().map(|x| x * x).sum::<f32>() / weights.len() as f32).sqrt();
        let cost = |x: &f32| if typical > 0.0 { 1.0 + x.abs() / typical } else { 1.0 };
        Run { weights, costs: std::array::from_fn(|k| weights.get(k).map_or(0.0, cost)), levels }
    }

    /// The sums, by cost, of some terms of each weight and its level.
    #[inline]
    fn sums<const N: usize>(&self, [scale, minimum]: [f32; 2], terms: impl Fn(f32, f32) -> [f32; N]) -> [f32; N] {
        let (inverse, mut sums) = (scale.recip(), [[0.0; PARTS]; N]);
        for (weights, costs) in self.weights.as_chunks::<PARTS>().0.iter().zip(self.costs.as_chunks::<PARTS>().0) {
            for part in 0..PARTS {
                let terms = terms(weights[part], nearest((weights[part] - minimum) * inverse, self.levels));
                (0..N).for_each(|term| sums[term][part] += costs[part] * terms[term]);
            }
        }
        sums.map(|parts| parts.iter().sum())
    }

    fn error(&self, line @ [scale, minimum]: [f32; 2]) -> f32 {
        self.sums(line, |x, level| [(level * scale + minimum - x) * (level * scale + minimum - x)])[0]
    }

    /// The line with the least error, of those that are offered.
    fn best<T>(&self, offered: impl Iterator<Item = T>, line: impl Fn(&T) -> [f32; 2]) -> Option<T> {
        let scored = offered.map(|each| (self.error(line(&each)), each)).filter(|(error, _)| error.is_finite());
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, each)| each)
    }

    /// A scale and a minimum, which is at most zero: levels from each stretch, and then least squares.
    fn line(&self, has_minimum: bool) -> [f32; 2] {
        let [low, high] = self.weights.iter().fold([0.0f32; 2], |[low, high], &x| [low.min(x), high.max(x)]);
        let [cost, x] = self.sums([1.0, 0.0], |x, _| [1.0, x]);
        let refined = |stretch: f32| {
            let guess = match has_minimum {
                true => [(high - low) / (self.levels[1] + stretch), low],
                false => [extreme([low, high]) / (self.levels[0] - stretch), 0.0],
            };
            let [l, ll, lx] = self.sums(guess, |x, level| [level, level * level, level * x]);
            let determinant = cost * ll - l * l;
            let free = [(cost * lx - l * x) / determinant, (ll * x - l * lx) / determinant];
            match () {
                () if has_minimum && determinant > 0.0 && free[1] <= 0.0 => free,
                () if ll > 0.0 => [lx / ll, 0.0],
                () => guess,
            }
        };
        self.best(STRETCHES.into_iter().map(refined), |&line| line).unwrap_or_default()
    }
}

/// A factor's unit for these values of its runs, and the range of its multiples.
fn unit(factor: Option<&Factor>, values: impl Iterator<Item = f32>) -> (f16, [f32; 2]) {
    let multiples = factor.and_then(|factor| factor.multiples.as_ref()).map_or([1.0; 2], range);
    (f16::from_f32(extreme(values) / extreme(multiples)), multiples)
}

/// Fills `block` for one block's weights. It fails if one is not finite, or too large for a unit.
pub(crate) fn fit(format: &Format, weights: &[f32], block: &mut Block) -> Option<()> {
    weights.iter().all(|weight| weight.abs() < f16::MAX.to_f32()).then_some(())?;
    let levels = range(&format.codes);
    let runs: Vec<Run> = weights.chunks(format.run).map(|weights| Run::new(weights, levels)).collect();
    let lines: Vec<[f32; 2]> = runs.iter().map(|run| run.line(format.minimum.is_some())).collect();
    let (scale_unit, scale_range) = unit(Some(&format.scale), lines.iter().map(|line| line[0]));
    let (minimum_unit, minimum_range) = unit(format.minimum.as_ref(), lines.iter().map(|line| line[1]));
    block.units = [scale_unit.to_bits(), minimum_unit.to_bits()];
    let units = [scale_unit.to_f32(), minimum_unit.to_f32()];

    for (index, (run, line)) in runs.iter().zip(lines).enumerate() {
        let around = |value: f32, range @ [low, high]: [f32; 2]| {
            let middle = nearest(value, range);
            [middle, middle - 1.0, middle + 1.0].into_iter().filter(move |multiple| (low..=high).contains(multiple))
        };
        let pairs = around(line[0] / units[0], scale_range)
            .flat_map(|scale| around(line[1] / units[1], minimum_range).map(move |minimum| [scale, minimum]));
        let [scale, minimum] = run.best(pairs, |pair| [pair[0] * units[0], pair[1] * units[1]])?;
        block.multiples[0][index] = scale as i8;
        block.multiples[1][index] = minimum as i8;
        for (code, weight) in block.codes[index * format.run..].iter_mut().zip(run.weights) {
            *code = format.codes.bits_of(nearest((weight - minimum * units[1]) / (scale * units[0]), levels) as i8);
        }
    }
    Some(())
}

#[test]
fn a_fitted_block_beats_plain_rounding() {
    use super::formats::{q4_k, q5_0, q5_1, q5_k, q6_k, q8_0};
    let mut random = fastrand::Rng::with_seed(2);
    let weights: Vec<f32> =
        (0..4096).map(|k| if k < 300 { 0.0 } else { (0..6).map(|_| random.f32() - 0.5).sum() }).collect();
    for format in [&q4_k::FORMAT, &q5_0::FORMAT, &q5_1::FORMAT, &q5_k::FORMAT, &q6_k::FORMAT, &q8_0::FORMAT] {
        let (reader, mut block, mut bytes) = (super::Reader::new(format), Block::default(), vec![0; format.bytes]);
        let (mut again, mut error) = (vec![0.0; format.weights], 0.0);
        for weights in weights.chunks(format.weights) {
            fit(format, weights, &mut block).unwrap();
            reader.write(&block, &mut bytes);
            reader.unpack(&bytes, &mut again);
            error += weights.iter().zip(&again).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        }
        let steps = ((1 << format.codes.bits()) - 1) as f32;
        let plain = |run: &[f32]| run.len() as f32 * (2.0 * extreme(run.iter().copied()) / steps).powi(2) / 12.0;
        assert!(error < weights.chunks(format.run).map(plain).sum(), "{format:?}: {error}");
        assert!(fit(format, &vec![f32::NAN; format.weights], &mut block).is_none());
    }
}
