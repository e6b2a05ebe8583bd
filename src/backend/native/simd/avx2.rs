//! Sixteen lanes as two AVX2 registers.

use std::arch::x86_64::*;

use super::{Lanes, apart, arithmetic, each_register};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Avx2(pub [__m256; 2]);

arithmetic!(Avx2 [0 1]: _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps);

/// Masks for the first `count` of 16 lanes.
#[inline(always)]
fn first_lanes(count: usize) -> [__m256i; 2] {
    // SAFETY: see `Lanes`.
    unsafe {
        let count = _mm256_set1_epi32(count as i32);
        let (low, high) = (_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_setr_epi32(8, 9, 10, 11, 12, 13, 14, 15));
        [_mm256_cmpgt_epi32(count, low), _mm256_cmpgt_epi32(count, high)]
    }
}

impl Avx2 {
    /// `PICK` chooses two of every four lanes, as `vshufps` does.
    #[inline(always)]
    fn alternate_lanes<const PICK: i32>(self, next: Self) -> Self {
        let mut result = self;
        for (slot, Avx2([low, high])) in result.0.iter_mut().zip([self, next]) {
            // SAFETY: see `Lanes`.
            *slot = unsafe {
                _mm256_castpd_ps(_mm256_permute4x64_pd::<0xd8>(_mm256_castps_pd(_mm256_shuffle_ps::<PICK>(low, high))))
            };
        }
        result
    }
}

impl Lanes for Avx2 {
    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        apart!(work, "avx2,fma,f16c")
    }

    each_register! { Avx2 [0 1]:
        mul_add(a, b, c) _mm256_fmadd_ps(a, b, c);
        sqrt(a) _mm256_sqrt_ps(a);
        floor(a) _mm256_floor_ps(a);
        trunc(a) _mm256_round_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(a);
        round(a) _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        max(a, b) _mm256_max_ps(a, b);
        min(a, b) _mm256_min_ps(a, b);
        lt(a, b) _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        le(a, b) _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        eq(a, b) _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        select(mask, a, b) _mm256_blendv_ps(b, a, mask);
        and(a, b) _mm256_and_ps(a, b);
        or(a, b) _mm256_or_ps(a, b);
        xor(a, b) _mm256_xor_ps(a, b);
        to_exponent_field(a) _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        to_low_bits(a) _mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(a)));
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: see `Lanes`.
        Avx2([unsafe { _mm256_set1_ps(value) }; 2])
    }

    #[inline(always)]
    fn any(self) -> bool {
        // SAFETY: see `Lanes`.
        unsafe { _mm256_movemask_ps(_mm256_or_ps(self.0[0], self.0[1])) != 0 }
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller has 16 elements there.
        unsafe { Avx2([_mm256_loadu_ps(source), _mm256_loadu_ps(source.add(8))]) }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller has 16 elements there.
        unsafe {
            _mm256_storeu_ps(target, self.0[0]);
            _mm256_storeu_ps(target.add(8), self.0[1]);
        }
    }

    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        unsafe {
            let low = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(source.cast())));
            let high = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(source.add(8).cast())));
            Avx2([_mm256_castsi256_ps(low), _mm256_castsi256_ps(high)])
        }
    }

    #[inline(always)]
    unsafe fn load_f16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        unsafe {
            Avx2([
                _mm256_cvtph_ps(_mm_loadu_si128(source.cast())),
                _mm256_cvtph_ps(_mm_loadu_si128(source.add(8).cast())),
            ])
        }
    }

    #[inline(always)]
    fn to_f16(self) -> [u16; 16] {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: see `Lanes`.
        bytemuck::cast(unsafe { [_mm256_cvtps_ph::<NEAREST>(self.0[0]), _mm256_cvtps_ph::<NEAREST>(self.0[1])] })
    }

    #[inline(always)]
    fn shuffle(self, from: &[u32; 16]) -> Self {
        let mut result = self;
        for (part, slot) in result.0.iter_mut().enumerate() {
            // SAFETY: see `Lanes`; eight of the positions.
            *slot = unsafe {
                let from = _mm256_loadu_si256(from.as_ptr().add(8 * part).cast());
                let is_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(from));
                let low = _mm256_permutevar8x32_ps(self.0[0], from);
                _mm256_blendv_ps(low, _mm256_permutevar8x32_ps(self.0[1], from), is_high)
            };
        }
        result
    }

    #[inline(always)]
    unsafe fn load_few(source: *const f32, count: usize) -> Self {
        let [low, high] = first_lanes(count);
        // SAFETY: masked lanes are not read.
        unsafe { Avx2([_mm256_maskload_ps(source, low), _mm256_maskload_ps(source.wrapping_add(8), high)]) }
    }

    #[inline(always)]
    unsafe fn store_few(self, target: *mut f32, count: usize) {
        // A masked store takes a dozen cycles on AMD's processors, so whole halves go without.
        // SAFETY: masked lanes are not written.
        unsafe {
            if count >= 8 {
                _mm256_storeu_ps(target, self.0[0]);
            }
            if !count.is_multiple_of(8) {
                let half = if count > 8 { self.0[1] } else { self.0[0] };
                _mm256_maskstore_ps(target.add(count & 8), first_lanes(count % 8)[0], half);
            }
        }
    }

    #[inline(always)]
    fn even_lanes(self, next: Self) -> Self {
        self.alternate_lanes::<0x88>(next)
    }

    #[inline(always)]
    fn odd_lanes(self, next: Self) -> Self {
        self.alternate_lanes::<0xdd>(next)
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: see `Lanes`.
        unsafe {
            let eight = _mm256_add_ps(self.0[0], self.0[1]);
            let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }
}
