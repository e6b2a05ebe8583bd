//! Taking a block's bytes apart, and putting them together again.

use super::{Factor, Format, Integers, Unit};

const MOST_WEIGHTS: usize = 256;
const MOST_RUNS: usize = 16;
/// The lowest bit of each byte.
const ONES: u64 = u64::MAX / 255;

/// A block's fields. It has room for the largest.
pub(crate) struct Block {
    /// Each weight's bits.
    pub codes: [u8; MOST_WEIGHTS],
    /// The scale's, then the minimum's: its unit as it is stored, and the value of each run's multiple.
    pub units: [u16; 2],
    pub multiples: [[i8; MOST_RUNS]; 2],
}

impl Default for Block {
    fn default() -> Block {
        Block { codes: [0; MOST_WEIGHTS], units: [0; 2], multiples: [[1; MOST_RUNS]; 2] }
    }
}

/// One plane's place for one integer, or for 16 codes.
#[derive(Clone, Copy)]
struct Spot {
    byte: usize,
    shift: usize,
    mask: u8,
    /// How many of the integer's bits lie in earlier planes.
    below: usize,
    /// Whether the next integer's bits are in the same byte.
    is_bitwise: bool,
}

/// A format with its places worked out.
pub(crate) struct Reader {
    format: &'static Format,
    codes: Vec<Vec<Spot>>,
    multiples: [Vec<Vec<Spot>>; 2],
}

fn spots(integers: &Integers, index: usize) -> impl Iterator<Item = Spot> {
    integers.planes.iter().scan(0, move |bits, plane| {
        let ((byte, shift), below) = ((plane.place)(index), *bits);
        *bits += plane.bits;
        let is_bitwise = (plane.place)(0).0 == (plane.place)(1).0;
        Some(Spot { byte, shift, mask: u8::MAX >> (8 - plane.bits), below, is_bitwise })
    })
}

/// The eight bits of a byte, each as a byte.
#[inline]
fn spread(byte: u8) -> u64 {
    let each_in_its_own = (u64::from(byte) * ONES) & 0x8040_2010_0804_0201;
    ((each_in_its_own + 0x7f * ONES) >> 7) & ONES
}

impl Reader {
    pub fn new(format: &'static Format) -> Reader {
        let multiples = [Some(&format.scale), format.minimum.as_ref()].map(|factor| {
            let all = |integers| (0..format.runs()).map(|run| spots(integers, run).collect()).collect();
            factor.and_then(|factor| factor.multiples.as_ref()).map_or_else(Vec::new, all)
        });
        let codes = (0..format.weights).step_by(16).map(|first| spots(&format.codes, first).collect()).collect();
        Reader { format, codes, multiples }
    }

    /// Takes one block's bytes.
    #[inline]
    pub fn read(&self, bytes: &[u8], block: &mut Block) {
        for (spots, codes) in self.codes.iter().zip(block.codes.as_chunks_mut::<16>().0) {
            let mut halves = [0u64; 2];
            for spot in spots {
                let planes: [u64; 2] = match spot.is_bitwise {
                    true => [spread(bytes[spot.byte]), spread(bytes[spot.byte + 1])],
                    false => bytemuck::pod_read_unaligned(&bytes[spot.byte..][..16]),
                };
                for (half, plane) in halves.iter_mut().zip(planes) {
                    *half |= ((plane >> spot.shift) & (u64::from(spot.mask) * ONES)) << spot.below;
                }
            }
            *codes = bytemuck::cast(halves);
        }
        for (index, factor) in self.format.factors().enumerate() {
            block.units[index] = match factor.unit {
                Unit::F16(at) => u16::from_le_bytes([bytes[at], bytes[at + 1]]),
                Unit::Exponent(at) => bytes[at].into(),
            };
            let Some(integers) = &factor.multiples else { continue };
            for (spots, multiple) in self.multiples[index].iter().zip(&mut block.multiples[index]) {
                let parts = spots.iter().map(|spot| ((bytes[spot.byte] >> spot.shift) & spot.mask) << spot.below);
                *multiple = integers.value(parts.sum());
            }
        }
    }

    /// Fills one block's bytes.
    pub fn write(&self, block: &Block, bytes: &mut [u8]) {
        bytes.fill(0);
        for (spots, codes) in self.codes.iter().zip(block.codes.as_chunks::<16>().0) {
            for spot in spots {
                for (k, code) in codes.iter().enumerate() {
                    let (byte, shift) = if spot.is_bitwise { (k / 8, k % 8) } else { (k, spot.shift) };
                    bytes[spot.byte + byte] |= ((code >> spot.below) & spot.mask) << shift;
                }
            }
        }
        for (index, factor) in self.format.factors().enumerate() {
            match factor.unit {
                Unit::F16(at) => bytes[at..at + 2].copy_from_slice(&block.units[index].to_le_bytes()),
                Unit::Exponent(at) => bytes[at] = block.units[index] as u8,
            }
            let Some(integers) = &factor.multiples else { continue };
            for (spots, &multiple) in self.multiples[index].iter().zip(&block.multiples[index]) {
                for spot in spots {
                    bytes[spot.byte] |= ((integers.bits_of(multiple) >> spot.below) & spot.mask) << spot.shift;
                }
            }
        }
    }

    /// The weights of whole blocks.
    pub fn unpack(&self, bytes: &[u8], weights: &mut [f32]) {
        let (format, mut block) = (self.format, Block::default());
        for (bytes, weights) in bytes.chunks_exact(format.bytes).zip(weights.chunks_exact_mut(format.weights)) {
            self.read(bytes, &mut block);
            for (run, (codes, weights)) in
                block.codes.chunks(format.run).zip(weights.chunks_mut(format.run)).enumerate()
            {
                let value = |factor: &Factor, index: usize| {
                    factor.unit.value(block.units[index]) * f32::from(block.multiples[index][run])
                };
                let scale = value(&format.scale, 0);
                // Adding minus zero changes nothing, not even a zero's sign.
                let minimum = format.minimum.as_ref().map_or(-0.0, |minimum| value(minimum, 1));
                for (weight, &code) in weights.iter_mut().zip(codes) {
                    *weight = f32::from(format.codes.value(code)) * scale + minimum;
                }
            }
        }
    }
}

impl Format {
    /// The scale, and the minimum if there is one.
    #[inline]
    pub fn factors(&self) -> impl Iterator<Item = &Factor> {
        std::iter::once(&self.scale).chain(&self.minimum)
    }
}

#[test]
fn every_bit_of_a_block_is_read_and_written_again() {
    let mut random = fastrand::Rng::with_seed(1);
    for format in super::formats::ALL {
        let (reader, mut block, mut again) = (Reader::new(format), Block::default(), vec![0; format.bytes]);
        for _ in 0..20 {
            let bytes: Vec<u8> = (0..format.bytes).map(|_| random.u8(..)).collect();
            reader.read(&bytes, &mut block);
            reader.write(&block, &mut again);
            assert_eq!(again, bytes, "{format:?}");
        }
    }
}
