//! The same transform on bytes, for processors whose exact products of bytes are no faster than those of `i16`.
//!
//! Points of the input are at most 100 × 255, and those of the filters, times 36 to 576, at most 144 × 128: both are
//! `i16`. The sums wrap, and come to 576 times the result. Dividing by 9 is exact modulo 2³², and the remaining 64
//! leaves 26 bits, which the filters have been found to keep within.

use std::arch::x86_64::*;

use super::{Band, IN, OUT};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::float::DEPTH;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::simd::LANES;
use crate::backend::native::simd::dot::DotKind;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

const LARGEST_RESULT: usize = (1 << 25) - 1;
/// 9 times this is 1, modulo 2³².
const NINTH: i32 = 0x38e3_8e39;
/// 24 times the rows of the f32 transform, but for the last, whose other factor of 4 is in [`from_points`].
const SPREAD: [[i16; 3]; IN] = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]];

/// For each point, `[channels / 2, filters]` words of two `i16`. It exists only on a processor with AVX2.
pub struct IntegerPoints(pub(super) Vec<Panels>);

impl IntegerPoints {
    /// From `[filters, 9, channels]` of `u8` or `i8`, shifted to signed bytes. `None` if they or the processor do not suit.
    pub fn new(cpu: &Cpu, arena: &mut Arena, filters: &Value) -> Result<Option<IntegerPoints>> {
        let (count, channels) = (filters.shape[0], filters.shape[2]);
        let are_whole = count.is_multiple_of(LANES) && channels.is_multiple_of(LANES) && channels <= 2 * DEPTH;
        if DotKind::of(cpu.isa) != DotKind::Avx2 || !are_whole {
            return Ok(None);
        }
        let flip = if filters.dtype == DType::U8 { 0x80 } else { 0 };
        let signed = |byte: u8| i16::from((byte ^ flip) as i8);
        let filters = cpu.contiguous(filters.clone())?;
        let bytes = filters.elements::<u8>();
        let reach =
            |filter: &[u8]| 255 * filter.iter().map(|&byte| signed(byte).unsigned_abs() as usize).sum::<usize>();
        if bytes.chunks_exact(9 * channels).any(|filter| reach(filter) > LARGEST_RESULT) {
            return Ok(None);
        }
        let points = (0..IN * IN).map(|_| Panels::zeros(arena, DType::I32, channels / 2, count));
        let points = points.collect::<Result<Vec<_>>>()?;
        cpu.pool.for_each(count / LANES, count * channels * 200, &|panel| {
            for filter in panel * LANES..(panel + 1) * LANES {
                let words: [Grid; IN * IN] = std::array::from_fn(|point| points[point].from(0, filter));
                for channel in 0..channels {
                    let taps = std::array::from_fn(|tap| signed(bytes[(filter * 9 + tap) * channels + channel]));
                    for (words, value) in words.iter().zip(spread(taps).as_flattened()) {
                        // SAFETY: this filter's own half of a word, in the fresh panels.
                        unsafe { (*words.at::<[i16; 2]>(channel / 2, 0))[channel % 2] = *value };
                    }
                }
            }
        });
        Ok(Some(IntegerPoints(points)))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Panels::bytes).sum()
    }
}

fn spread(taps: [i16; 9]) -> [[i16; IN]; IN] {
    let dot = |row: [i16; 3], [a, b, c]: [i16; 3]| row[0] * a + row[1] * b + row[2] * c;
    SPREAD.map(|down| {
        let line = [0, 1, 2].map(|column| dot(down, [taps[column], taps[3 + column], taps[6 + column]]));
        SPREAD.map(|across| dot(across, line))
    })
}

/// On 16 `i16`.
#[inline]
#[target_feature(enable = "avx2")]
fn to_points([a, b, c, d, e, f]: [__m256i; IN]) -> [__m256i; IN] {
    let (add, sub) = (|x, y| _mm256_add_epi16(x, y), |x, y| _mm256_sub_epi16(x, y));
    let four_times = |x| _mm256_slli_epi16::<2>(x);
    let (even, odd) = (sub(e, four_times(c)), sub(d, four_times(b)));
    let (near, far) = (sub(e, c), _mm256_slli_epi16::<1>(sub(d, b)));
    [
        add(four_times(sub(a, c)), near),
        add(even, odd),
        sub(even, odd),
        add(near, far),
        sub(near, far),
        add(four_times(sub(b, d)), sub(f, d)),
    ]
}

/// On 8 `i32`.
#[inline]
#[target_feature(enable = "avx2")]
fn from_points([a, b, c, d, e, f]: [__m256i; IN]) -> [__m256i; OUT] {
    let (add, sub) = (|x, y| _mm256_add_epi32(x, y), |x, y| _mm256_sub_epi32(x, y));
    let (sum_1, difference_1) = (add(b, c), sub(b, c));
    let (sum_2, difference_2) = (add(d, e), sub(d, e));
    [
        add(a, add(sum_1, sum_2)),
        add(_mm256_slli_epi32::<1>(difference_2), difference_1),
        add(_mm256_slli_epi32::<2>(sum_2), sum_1),
        add(add(_mm256_slli_epi32::<3>(difference_2), difference_1), _mm256_slli_epi32::<2>(f)),
    ]
}

/// From pixels of `u8` or `i8` with this zero point, to points of `i16`.
///
/// # Safety
/// The band lies within its image and its stage, and has whole vectors of channels.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn transform_input(band: &Band, zero: i32) {
    let is_signed = band.pixels.dtype == DType::I8;
    let flip = _mm_set1_epi8(if is_signed { i8::MIN } else { 0 });
    let zero = _mm256_set1_epi16(zero as i16 + if is_signed { 128 } else { 0 });
    let mut turned = [[_mm256_setzero_si256(); IN]; IN];
    for tile in 0..band.tiles {
        for channel in (0..band.channels).step_by(LANES) {
            for row in 0..IN {
                let mut line = [_mm256_setzero_si256(); IN];
                for (column, value) in line.iter_mut().enumerate() {
                    if let Some(pixel) = band.pixel::<u8>(tile, row, column, channel) {
                        // SAFETY: a pixel within the image.
                        let bytes = unsafe { _mm_loadu_si128(pixel.cast()) };
                        *value = _mm256_sub_epi16(_mm256_cvtepu8_epi16(_mm_xor_si128(bytes, flip)), zero);
                    }
                }
                for (column, value) in to_points(line).into_iter().enumerate() {
                    turned[column][row] = value;
                }
            }
            for (column, &line) in turned.iter().enumerate() {
                for (row, value) in to_points(line).into_iter().enumerate() {
                    // SAFETY: the band's own point.
                    unsafe { _mm256_storeu_si256(band.point::<i16>(tile, row, column, channel).cast(), value) };
                }
            }
        }
    }
}

/// From points to pixels, both of `i32`.
///
/// # Safety
/// As for [`transform_input`].
#[target_feature(enable = "avx2")]
pub(super) unsafe fn transform_output(band: &Band) {
    let mut turned = [[_mm256_setzero_si256(); IN]; OUT];
    for tile in 0..band.tiles {
        for channel in (0..band.channels).step_by(LANES / 2) {
            for column in 0..IN {
                let mut line = [_mm256_setzero_si256(); IN];
                for (row, value) in line.iter_mut().enumerate() {
                    // SAFETY: the band's own point.
                    *value = unsafe { _mm256_loadu_si256(band.point::<i32>(tile, row, column, channel).cast()) };
                }
                for (row, value) in from_points(line).into_iter().enumerate() {
                    turned[row][column] = value;
                }
            }
            for (row, &line) in turned.iter().enumerate() {
                for (column, value) in from_points(line).into_iter().enumerate() {
                    if let Some(pixel) = band.pixel::<i32>(tile, row, column, channel) {
                        let sums = _mm256_srai_epi32::<6>(_mm256_mullo_epi32(value, _mm256_set1_epi32(NINTH)));
                        // SAFETY: a pixel within the result.
                        unsafe { _mm256_storeu_si256(pixel.cast(), sums) };
                    }
                }
            }
        }
    }
}
