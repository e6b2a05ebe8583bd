//! Sixteen lanes as one AVX-512 register.

use std::arch::x86_64::*;

use super::{Lanes, apart, arithmetic, each_register};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Avx512(pub [__m512; 1]);

arithmetic!(Avx512 [0]: _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps);

// Masks pass through vectors, as on the other sets; the compiler keeps them in mask registers.
impl Lanes for Avx512 {
    const PLENTIFUL: bool = true;

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        apart!(work, "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl")
    }

    each_register! { Avx512 [0]:
        mul_add(a, b, c) _mm512_fmadd_ps(a, b, c);
        sqrt(a) _mm512_sqrt_ps(a);
        floor(a) _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        trunc(a) _mm512_roundscale_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(a);
        even_lanes(a, b) _mm512_permutex2var_ps(a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), b);
        round(a) _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        max(a, b) _mm512_max_ps(a, b);
        min(a, b) _mm512_min_ps(a, b);
        lt(a, b) _mm512_castsi512_ps(_mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b)));
        le(a, b) _mm512_castsi512_ps(_mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b)));
        eq(a, b) _mm512_castsi512_ps(_mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b)));
        select(mask, a, b) _mm512_mask_blend_ps(_mm512_movepi32_mask(_mm512_castps_si512(mask)), b, a);
        and(a, b) _mm512_and_ps(a, b);
        or(a, b) _mm512_or_ps(a, b);
        xor(a, b) _mm512_xor_ps(a, b);
        to_exponent_field(a) _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        to_low_bits(a) _mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(a)));
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: see `Lanes`.
        Avx512([unsafe { _mm512_set1_ps(value) }])
    }

    #[inline(always)]
    fn any(self) -> bool {
        // SAFETY: see `Lanes`.
        unsafe { _mm512_movepi32_mask(_mm512_castps_si512(self.0[0])) != 0 }
    }

    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        unsafe {
            Avx512([_mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(
                source.cast(),
            ))))])
        }
    }

    #[inline(always)]
    unsafe fn load_f16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        unsafe { Avx512([_mm512_cvtph_ps(_mm256_loadu_si256(source.cast()))]) }
    }

    #[inline(always)]
    fn to_f16(self) -> [u16; 16] {
        // SAFETY: see `Lanes`.
        bytemuck::cast(unsafe { _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0[0]) })
    }

    #[inline(always)]
    fn shuffle(self, from: &[u32; 16]) -> Self {
        // SAFETY: see `Lanes`; there are 16 positions.
        Avx512([unsafe { _mm512_permutexvar_ps(_mm512_loadu_si512(from.as_ptr().cast()), self.0[0]) }])
    }

    #[inline(always)]
    unsafe fn load_few(source: *const f32, count: usize) -> Self {
        // SAFETY: masked lanes are not read.
        unsafe { Avx512([_mm512_maskz_loadu_ps((1 << count) - 1, source)]) }
    }

    #[inline(always)]
    unsafe fn store_few(self, target: *mut f32, count: usize) {
        // SAFETY: masked lanes are not written.
        unsafe { _mm512_mask_storeu_ps(target, (1 << count) - 1, self.0[0]) }
    }
}
