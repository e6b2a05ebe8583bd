//! Sixteen lanes as four NEON registers.

use std::arch::aarch64::*;

use super::{Lanes, apart, arithmetic, each_register};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Neon(pub [float32x4_t; 4]);

arithmetic!(Neon [0 1 2 3]: vaddq_f32, vsubq_f32, vmulq_f32, vdivq_f32);

use {vreinterpretq_f32_u32 as floats, vreinterpretq_u32_f32 as bits};

impl Lanes for Neon {
    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        apart!(work)
    }

    each_register! { Neon [0 1 2 3]:
        mul_add(a, b, c) vfmaq_f32(c, a, b);
        sqrt(a) vsqrtq_f32(a);
        floor(a) vrndmq_f32(a);
        trunc(a) vrndq_f32(a);
        round(a) vrndnq_f32(a);
        // NEON's own maximum treats NaN and the zeros otherwise than the other sets do.
        max(a, b) vbslq_f32(vcgtq_f32(a, b), a, b);
        min(a, b) vbslq_f32(vcltq_f32(a, b), a, b);
        lt(a, b) floats(vcltq_f32(a, b));
        le(a, b) floats(vcleq_f32(a, b));
        eq(a, b) floats(vceqq_f32(a, b));
        select(mask, a, b) vbslq_f32(bits(mask), a, b);
        and(a, b) floats(vandq_u32(bits(a), bits(b)));
        or(a, b) floats(vorrq_u32(bits(a), bits(b)));
        xor(a, b) floats(veorq_u32(bits(a), bits(b)));
        to_exponent_field(a) floats(vshlq_n_u32::<23>(bits(a)));
        to_low_bits(a) floats(vshrq_n_u32::<23>(bits(a)));
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: every aarch64 processor has NEON.
        Neon([unsafe { vdupq_n_f32(value) }; 4])
    }

    #[inline(always)]
    fn any(self) -> bool {
        let [a, b, c, d] = self.0;
        // SAFETY: every aarch64 processor has NEON.
        unsafe { vmaxvq_u32(vorrq_u32(vorrq_u32(bits(a), bits(b)), vorrq_u32(bits(c), bits(d)))) != 0 }
    }

    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        Neon(std::array::from_fn(|part| unsafe { floats(vshll_n_u16::<16>(vld1_u16(source.add(4 * part)))) }))
    }

    #[inline(always)]
    fn to_f16(self) -> [u16; 16] {
        let mut halves = [0; 16];
        for (part, target) in self.0.into_iter().zip(halves.chunks_exact_mut(4)) {
            let narrowed: uint16x4_t;
            // SAFETY: the conversion is part of NEON, and the target has four elements.
            unsafe {
                std::arch::asm!("fcvtn {:v}.4h, {:v}.4s", out(vreg) narrowed, in(vreg) part, options(pure, nomem, nostack));
                vst1_u16(target.as_mut_ptr(), narrowed);
            }
        }
        halves
    }

    #[inline(always)]
    unsafe fn load_f16(source: *const u16) -> Self {
        Neon(std::array::from_fn(|part| {
            let widened: float32x4_t;
            // SAFETY: the caller has 16 elements there, and the conversion is part of NEON.
            unsafe {
                let halves = vld1_u16(source.add(4 * part));
                std::arch::asm!("fcvtl {:v}.4s, {:v}.4h", out(vreg) widened, in(vreg) halves, options(pure, nomem, nostack));
            }
            widened
        }))
    }
}
