//! Integer dot products for 16 columns at once: the one operation that is written for each instruction set.
//! They are exact, so every set gives the same sums.

use super::portable::Portable;
use super::{Isa, LANES, Lanes, Level};

/// Which implementation of [`Dot`] to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DotKind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Vnni,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "aarch64")]
    NeonDot,
}

impl DotKind {
    pub fn of(isa: Isa) -> DotKind {
        match isa.level() {
            Level::Portable => DotKind::Portable,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 if std::arch::is_x86_feature_detected!("avx512vnni") => DotKind::Vnni,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 | Level::Avx512 => DotKind::Avx2,
            #[cfg(target_arch = "aarch64")]
            Level::Neon if std::arch::is_aarch64_feature_detected!("dotprod") => DotKind::NeonDot,
            #[cfg(target_arch = "aarch64")]
            Level::Neon => DotKind::Neon,
        }
    }

    /// Whether [`Dot::add_raw_products`] reads the activations as unsigned.
    pub fn has_unsigned_activations(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self == DotKind::Vnni;
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// [`Dot::GROUP`].
    pub fn group(self) -> usize {
        #[cfg(target_arch = "x86_64")]
        if self == DotKind::Avx2 {
            return Widening::GROUP;
        }
        4
    }
}

/// Sums of products for 16 columns. As with [`Lanes`], an implementation is named only under its features.
pub trait Dot: Copy {
    /// Activations in one 32-bit word: four bytes, or two of 16 bits. Each column's weights come in such groups.
    const GROUP: usize = 4;
    type Floats: Lanes;
    type Factors: Copy;

    /// No products yet, in a block whose activations add up to `total`.
    fn start(total: i32) -> Self;
    /// Reads a group of weights for each column.
    unsafe fn load(source: *const i8) -> Self::Factors;
    fn add_products(self, weights: Self::Factors, activations: i32) -> Self;
    fn to_floats(self) -> Self::Floats;

    /// As [`Lanes::apart`], with the features of the dot products too.
    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        Self::Floats::apart(work)
    }

    /// As [`load`](Self::load), for `add_raw_products`.
    #[inline(always)]
    unsafe fn load_raw(source: *const i8) -> Self::Factors {
        // SAFETY: the caller's promise.
        unsafe { Self::load(source) }
    }

    /// With the activations as the instruction takes them, which needs no total: signed, or for VNNI unsigned.
    #[inline(always)]
    fn add_raw_products(self, weights: Self::Factors, activations: i32) -> Self {
        self.add_products(weights, activations)
    }

    #[inline(always)]
    fn from_sums(sums: &[i32; LANES]) -> Self {
        // SAFETY: every implementation is 16 i32.
        unsafe { sums.as_ptr().cast::<Self>().read_unaligned() }
    }

    /// The sums' bits, in a vector that can store them.
    #[inline(always)]
    fn to_bits(self) -> Self::Floats {
        // SAFETY: both are 16 lanes of any 32 bits.
        unsafe { std::mem::transmute_copy(&self) }
    }
}

impl Dot for [i32; LANES] {
    type Floats = Portable;
    type Factors = [[i8; 4]; LANES];

    fn start(_: i32) -> Self {
        [0; LANES]
    }

    unsafe fn load(source: *const i8) -> Self::Factors {
        // SAFETY: the caller has 16 groups there.
        unsafe { source.cast::<Self::Factors>().read() }
    }

    #[inline(never)]
    fn add_products(self, weights: Self::Factors, activations: i32) -> Self {
        let product = |(weight, activation): (i8, u8)| i32::from(weight) * i32::from(activation as i8);
        std::array::from_fn(|lane| {
            self[lane].wrapping_add(weights[lane].into_iter().zip(activations.to_ne_bytes()).map(product).sum())
        })
    }

    fn to_floats(self) -> Portable {
        Portable(self.map(|sum| sum as f32))
    }
}

#[cfg(target_arch = "x86_64")]
pub use x86::{Vnni, Widening, in_order};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::super::apart;
    use super::super::avx2::Avx2;
    use super::super::avx512::Avx512;
    use super::Dot;

    /// AVX2's byte product saturates, and working round that costs as much as multiplying 16-bit values, which is exact.
    #[derive(Clone, Copy)]
    pub struct Widening(pub [__m256i; 2]);

    /// Left to itself, the compiler regroups integer sums into trees that do not fit the registers.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn in_order(mut sums: __m256i) -> __m256i {
        // SAFETY: no instruction at all.
        unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) sums, options(pure, nomem, nostack, preserves_flags)) };
        sums
    }

    impl Dot for Widening {
        const GROUP: usize = 2;
        type Floats = Avx2;
        type Factors = [__m256i; 2];

        #[inline(always)]
        fn start(_: i32) -> Self {
            // SAFETY: see `Dot`.
            Widening([unsafe { _mm256_setzero_si256() }; 2])
        }

        #[inline(always)]
        unsafe fn load(source: *const i8) -> Self::Factors {
            // SAFETY: the caller has 16 groups there.
            unsafe {
                [
                    _mm256_cvtepi8_epi16(_mm_loadu_si128(source.cast())),
                    _mm256_cvtepi8_epi16(_mm_loadu_si128(source.add(16).cast())),
                ]
            }
        }

        #[inline(always)]
        fn add_products(self, weights: Self::Factors, activations: i32) -> Self {
            // SAFETY: see `Dot`.
            unsafe {
                let pair = _mm256_set1_epi32(activations);
                let low = in_order(_mm256_add_epi32(self.0[0], _mm256_madd_epi16(weights[0], pair)));
                Widening([low, in_order(_mm256_add_epi32(self.0[1], _mm256_madd_epi16(weights[1], pair)))])
            }
        }

        #[inline(always)]
        fn to_floats(self) -> Avx2 {
            // SAFETY: see `Dot`.
            unsafe { Avx2([_mm256_cvtepi32_ps(self.0[0]), _mm256_cvtepi32_ps(self.0[1])]) }
        }
    }

    /// VNNI takes one side unsigned: weights are raised by 128, and the sum starts that much lower.
    #[derive(Clone, Copy)]
    pub struct Vnni(__m512i);

    impl Dot for Vnni {
        type Floats = Avx512;
        type Factors = __m512i;

        #[inline(always)]
        fn apart(work: impl FnOnce()) {
            apart!(work, "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512vnni")
        }

        #[inline(always)]
        fn start(total: i32) -> Self {
            // SAFETY: see `Dot`.
            Vnni(unsafe { _mm512_set1_epi32(-128 * total) })
        }

        #[inline(always)]
        unsafe fn load(source: *const i8) -> __m512i {
            // SAFETY: the caller has 16 groups there.
            unsafe { _mm512_xor_si512(_mm512_loadu_si512(source.cast()), _mm512_set1_epi8(i8::MIN)) }
        }

        #[inline(always)]
        fn add_products(self, weights: __m512i, activations: i32) -> Self {
            // SAFETY: see `Dot`.
            Vnni(unsafe { _mm512_dpbusd_epi32(self.0, weights, _mm512_set1_epi32(activations)) })
        }

        #[inline(always)]
        unsafe fn load_raw(source: *const i8) -> __m512i {
            // SAFETY: the caller has 16 groups there.
            unsafe { _mm512_loadu_si512(source.cast()) }
        }

        #[inline(always)]
        fn add_raw_products(self, weights: __m512i, activations: i32) -> Self {
            // SAFETY: see `Dot`.
            Vnni(unsafe { _mm512_dpbusd_epi32(self.0, _mm512_set1_epi32(activations), weights) })
        }

        #[inline(always)]
        fn to_floats(self) -> Avx512 {
            // SAFETY: see `Dot`.
            Avx512([unsafe { _mm512_cvtepi32_ps(self.0) }])
        }
    }
}

#[cfg(target_arch = "aarch64")]
pub use arm::NeonSums;

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::super::apart;
    use super::super::neon::Neon;
    use super::Dot;

    /// With `SDOT`, the dot product instruction; without, widening multiplies and pairwise sums.
    #[derive(Clone, Copy)]
    pub struct NeonSums<const SDOT: bool>([int32x4_t; 4]);

    #[inline]
    #[target_feature(enable = "dotprod")]
    fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
        // SAFETY: the instruction touches only these registers. It has no stable intrinsic.
        unsafe {
            std::arch::asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack))
        };
        sums
    }

    impl<const SDOT: bool> Dot for NeonSums<SDOT> {
        type Floats = Neon;
        type Factors = [int8x16_t; 4];

        #[inline(always)]
        fn apart(work: impl FnOnce()) {
            if SDOT { apart!(work, "dotprod") } else { apart!(work) }
        }

        #[inline(always)]
        fn start(_: i32) -> Self {
            // SAFETY: every aarch64 processor has NEON.
            NeonSums([unsafe { vdupq_n_s32(0) }; 4])
        }

        #[inline(always)]
        unsafe fn load(source: *const i8) -> Self::Factors {
            // SAFETY: the caller has 16 groups there.
            unsafe { source.cast::<Self::Factors>().read_unaligned() }
        }

        #[inline(always)]
        fn add_products(mut self, weights: Self::Factors, activations: i32) -> Self {
            for (sums, weights) in self.0.iter_mut().zip(weights) {
                // SAFETY: see `Dot`.
                *sums = unsafe {
                    let group = vreinterpretq_s8_s32(vdupq_n_s32(activations));
                    if SDOT {
                        sdot(*sums, weights, group)
                    } else {
                        let (low, high) =
                            (vmull_s8(vget_low_s8(weights), vget_low_s8(group)), vmull_high_s8(weights, group));
                        vaddq_s32(*sums, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)))
                    }
                };
            }
            self
        }

        #[inline(always)]
        fn to_floats(self) -> Neon {
            // SAFETY: every aarch64 processor has NEON.
            Neon(self.0.map(|sums| unsafe { vcvtq_f32_s32(sums) }))
        }
    }
}

/// Declares `unsafe fn name(kind, arguments)`, which runs the body compiled for that [`DotKind`] with `D` as its [`Dot`].
macro_rules! per_dot {
    ($(#[$meta:meta])* unsafe fn $name:ident<$D:ident>($($argument:ident: $ty:ty),* $(,)?) $body:block) => {
        $(#[$meta])*
        unsafe fn $name(kind: $crate::backend::native::simd::dot::DotKind, $($argument: $ty),*) {
            use $crate::backend::native::simd::dot::{self, DotKind};

            #[inline(always)]
            unsafe fn generic<$D: $crate::backend::native::simd::bytes::ByteDot>($($argument: $ty),*) $body

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,f16c")]
            unsafe fn avx2($($argument: $ty),*) {
                // SAFETY: the caller's promises pass through.
                unsafe { generic::<dot::Widening>($($argument),*) }
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512vnni")]
            unsafe fn vnni($($argument: $ty),*) {
                // SAFETY: the caller's promises pass through.
                unsafe { generic::<dot::Vnni>($($argument),*) }
            }

            #[cfg(target_arch = "aarch64")]
            #[target_feature(enable = "dotprod")]
            unsafe fn neon_dot($($argument: $ty),*) {
                // SAFETY: the caller's promises pass through.
                unsafe { generic::<dot::NeonSums<true>>($($argument),*) }
            }

            // SAFETY: a `DotKind` exists only for features that the processor has; the caller answers for the rest.
            unsafe {
                match kind {
                    DotKind::Portable => generic::<[i32; 16]>($($argument),*),
                    #[cfg(target_arch = "x86_64")]
                    DotKind::Avx2 => avx2($($argument),*),
                    #[cfg(target_arch = "x86_64")]
                    DotKind::Vnni => vnni($($argument),*),
                    #[cfg(target_arch = "aarch64")]
                    DotKind::Neon => generic::<dot::NeonSums<false>>($($argument),*),
                    #[cfg(target_arch = "aarch64")]
                    DotKind::NeonDot => neon_dot($($argument),*),
                }
            }
        }
    };
}

pub(in crate::backend::native) use per_dot;
