//! Wrapping products of `i16`, on the f32 kernel's tiles: a word of either factor holds two, and a sum's bits are an `i32`.

use std::arch::x86_64::*;
use std::ops::Range;

use super::strips::{Block, strips};
use super::tile::{Ahead, Weight};
use crate::backend::native::simd::Lanes;
use crate::backend::native::simd::avx2::Avx2;
use crate::backend::native::simd::dot::in_order;

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Shorts([i16; 2]);

impl Weight<Avx2> for Shorts {
    const ARE_FLOATS: bool = false;

    #[inline(always)]
    unsafe fn load(source: *const Shorts) -> Avx2 {
        // SAFETY: the caller has 16 words there.
        unsafe { Avx2::load(source.cast()) }
    }

    #[inline(always)]
    fn add_product(x: Avx2, weights: Avx2, mut sums: Avx2) -> Avx2 {
        for half in 0..2 {
            // SAFETY: `Shorts` is named only under the instructions' feature.
            sums.0[half] = unsafe {
                let products = _mm256_madd_epi16(_mm256_castps_si256(x.0[half]), _mm256_castps_si256(weights.0[half]));
                _mm256_castsi256_ps(in_order(_mm256_add_epi32(_mm256_castps_si256(sums.0[half]), products)))
            };
        }
        sums
    }
}

/// # Safety
/// As for the f32 kernel, with words for elements, on a processor with AVX2.
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) unsafe fn multiply_rows(block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
    // SAFETY: the caller's promises pass through.
    unsafe { strips::<Avx2, Shorts>(block, rows, ahead) }
}
