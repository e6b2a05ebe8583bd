//! Unpacking codes of a few bits, and their dot products: four bytes for each of 16 columns at a time.

use super::dot::Dot;
use super::{LANES, Lanes};

/// As with [`Dot`], every implementation gives the same sums.
pub trait ByteDot: Dot {
    /// Whether `add_small` keeps its sums in 16 bits, two for each column, which `add_short` then has to take.
    const HAS_SHORT_SUMS: bool = false;

    /// Reads 64 bytes.
    #[inline(always)]
    unsafe fn load_bytes(source: *const u8) -> Self::Factors {
        // SAFETY: the caller's promise.
        unsafe { Self::load_raw(source.cast()) }
    }

    /// Each byte moved down by `shift`, or up if that is negative, and then only the bits of `mask`. The mask has to hide
    /// what comes in at the ends.
    fn bits(bytes: Self::Factors, shift: i32, mask: u8) -> Self::Factors;
    fn or(a: Self::Factors, b: Self::Factors) -> Self::Factors;
    fn look_up(table: &[i8; 16], indices: Self::Factors) -> Self::Factors;

    /// With weights from 0 to 63, after `start(0)`.
    #[inline(always)]
    fn add_small(self, weights: Self::Factors, activations: i32) -> Self {
        self.add_products(weights, activations)
    }

    /// Adds what `add_small` has summed, if that is short; else that is the whole sum.
    #[inline(always)]
    fn add_short(self, short: Self) -> Self {
        short
    }

    /// With any weights, and activations of at least -127, after `start` with their total.
    #[inline(always)]
    fn add_signed(self, weights: Self::Factors, activations: i32) -> Self {
        self.add_products(weights, activations)
    }

    /// Reads 16 signed bytes.
    #[inline(always)]
    unsafe fn load_multiples(source: *const u8) -> Self::Floats {
        // SAFETY: the caller has 16 there.
        Self::Floats::from_array(unsafe { source.cast::<[i8; LANES]>().read() }.map(f32::from))
    }
}

impl ByteDot for [i32; LANES] {
    #[inline(never)]
    fn bits(bytes: Self::Factors, shift: i32, mask: u8) -> Self::Factors {
        bytes.map(|group| group.map(|byte| ((byte as u8).rotate_right(shift as u32) & mask) as i8))
    }

    #[inline(never)]
    fn or(a: Self::Factors, b: Self::Factors) -> Self::Factors {
        std::array::from_fn(|lane| std::array::from_fn(|k| a[lane][k] | b[lane][k]))
    }

    #[inline(never)]
    fn look_up(table: &[i8; 16], indices: Self::Factors) -> Self::Factors {
        indices.map(|group| group.map(|index| table[index as usize]))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::super::avx2::Avx2;
    use super::super::avx512::Avx512;
    use super::super::dot::{Dot, Vnni, Widening, in_order};
    use super::ByteDot;

    /// Applies an expression to both halves.
    macro_rules! both {
        ($half:ident => $body:expr) => {
            // SAFETY: see `Dot`; a caller who gives a pointer answers for it.
            unsafe {
                [
                    {
                        let $half = 0;
                        $body
                    },
                    {
                        let $half = 1;
                        $body
                    },
                ]
            }
        };
    }

    impl ByteDot for Widening {
        const HAS_SHORT_SUMS: bool = true;

        #[inline(always)]
        unsafe fn load_bytes(source: *const u8) -> [__m256i; 2] {
            both!(half => _mm256_loadu_si256(source.cast::<__m256i>().add(half)))
        }

        #[inline(always)]
        fn bits(bytes: [__m256i; 2], shift: i32, mask: u8) -> [__m256i; 2] {
            both!(half => {
                let count = _mm_cvtsi32_si128(shift.abs());
                let moved = if shift < 0 { _mm256_sll_epi16(bytes[half], count) } else { _mm256_srl_epi16(bytes[half], count) };
                _mm256_and_si256(moved, _mm256_set1_epi8(mask as i8))
            })
        }

        #[inline(always)]
        fn or(a: [__m256i; 2], b: [__m256i; 2]) -> [__m256i; 2] {
            both!(half => _mm256_or_si256(a[half], b[half]))
        }

        #[inline(always)]
        fn look_up(table: &[i8; 16], indices: [__m256i; 2]) -> [__m256i; 2] {
            both!(half => _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytemuck::cast(*table)), indices[half]))
        }

        #[inline(always)]
        fn add_small(self, weights: [__m256i; 2], activations: i32) -> Self {
            Widening(both!(half => {
                in_order(_mm256_add_epi16(self.0[half], _mm256_maddubs_epi16(weights[half], _mm256_set1_epi32(activations))))
            }))
        }

        #[inline(always)]
        fn add_short(self, short: Self) -> Self {
            Widening(both!(half => {
                in_order(_mm256_add_epi32(self.0[half], _mm256_madd_epi16(short.0[half], _mm256_set1_epi16(1))))
            }))
        }

        /// With each weight's sign moved to its activation, a pair of products just fits 16 bits.
        #[inline(always)]
        fn add_signed(self, weights: [__m256i; 2], activations: i32) -> Self {
            self.add_short(Widening(both!(half => {
                let signed = _mm256_sign_epi8(_mm256_set1_epi32(activations), weights[half]);
                _mm256_maddubs_epi16(_mm256_abs_epi8(weights[half]), signed)
            })))
        }

        #[inline(always)]
        unsafe fn load_multiples(source: *const u8) -> Avx2 {
            Avx2(both!(half => _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(source.add(8 * half).cast())))))
        }
    }

    impl ByteDot for Vnni {
        #[inline(always)]
        fn bits(bytes: __m512i, shift: i32, mask: u8) -> __m512i {
            // SAFETY: see `Dot`.
            unsafe {
                let count = _mm_cvtsi32_si128(shift.abs());
                let moved = if shift < 0 { _mm512_sll_epi16(bytes, count) } else { _mm512_srl_epi16(bytes, count) };
                _mm512_and_si512(moved, _mm512_set1_epi8(mask as i8))
            }
        }

        #[inline(always)]
        fn or(a: __m512i, b: __m512i) -> __m512i {
            // SAFETY: see `Dot`.
            unsafe { _mm512_or_si512(a, b) }
        }

        #[inline(always)]
        fn look_up(table: &[i8; 16], indices: __m512i) -> __m512i {
            // SAFETY: see `Dot`.
            unsafe { _mm512_shuffle_epi8(_mm512_broadcast_i32x4(bytemuck::cast(*table)), indices) }
        }

        #[inline(always)]
        fn add_signed(self, weights: __m512i, activations: i32) -> Self {
            // SAFETY: see `Dot`.
            self.add_products(unsafe { _mm512_xor_si512(weights, _mm512_set1_epi8(i8::MIN)) }, activations)
        }

        #[inline(always)]
        unsafe fn load_multiples(source: *const u8) -> Avx512 {
            // SAFETY: the caller has 16 there.
            Avx512([unsafe { _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(source.cast()))) }])
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::super::dot::NeonSums;
    use super::ByteDot;

    impl<const SDOT: bool> ByteDot for NeonSums<SDOT> {
        #[inline(always)]
        fn bits(bytes: [int8x16_t; 4], shift: i32, mask: u8) -> [int8x16_t; 4] {
            // SAFETY: every aarch64 processor has NEON.
            bytes.map(|part| unsafe { vandq_s8(vshlq_s8(part, vdupq_n_s8(-shift as i8)), vdupq_n_s8(mask as i8)) })
        }

        #[inline(always)]
        fn or(a: [int8x16_t; 4], b: [int8x16_t; 4]) -> [int8x16_t; 4] {
            // SAFETY: as above.
            std::array::from_fn(|part| unsafe { vorrq_s8(a[part], b[part]) })
        }

        #[inline(always)]
        fn look_up(table: &[i8; 16], indices: [int8x16_t; 4]) -> [int8x16_t; 4] {
            // SAFETY: as above, and the table has 16 bytes.
            indices.map(|part| unsafe { vqtbl1q_s8(vld1q_s8(table.as_ptr()), vreinterpretq_u8_s8(part)) })
        }
    }
}
