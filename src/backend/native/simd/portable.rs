//! Sixteen lanes in plain Rust, for any processor. It fuses the same multiply-adds as the others, in software if need be.
//!
//! Its operations are calls: inlined, their sixteen lanes make the kernels several times as large and slow to compile.

use std::ops::{Add, Div, Mul, Sub};

use half::{bf16, f16};

use super::{LANES, Lanes, apart, arithmetic, each_register};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Portable(pub [f32; LANES]);

arithmetic!(inline(never) Portable [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]: Add::add, Sub::sub, Mul::mul, Div::div);

fn mask(set: bool) -> f32 {
    f32::from_bits(if set { !0 } else { 0 })
}

impl Lanes for Portable {
    const IS_IN_REGISTERS: bool = false;

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        apart!(work)
    }

    each_register! { inline(never) Portable [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]:
        sqrt(a) a.sqrt();
        floor(a) libm::floorf(a);
        trunc(a) libm::truncf(a);
        round(a) libm::rintf(a);
        max(a, b) if a > b { a } else { b };
        min(a, b) if a < b { a } else { b };
        lt(a, b) mask(a < b);
        le(a, b) mask(a <= b);
        eq(a, b) mask(a == b);
        select(set, a, b) if set.to_bits() != 0 { a } else { b };
        and(a, b) f32::from_bits(a.to_bits() & b.to_bits());
        or(a, b) f32::from_bits(a.to_bits() | b.to_bits());
        xor(a, b) f32::from_bits(a.to_bits() ^ b.to_bits());
        to_exponent_field(a) f32::from_bits(a.to_bits() << 23);
        to_low_bits(a) f32::from_bits(a.to_bits() >> 23);
    }

    #[inline(never)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Portable(std::array::from_fn(|lane| self.0[lane].mul_add(factor.0[lane], addend.0[lane])))
    }

    fn splat(value: f32) -> Self {
        Portable([value; LANES])
    }

    fn any(self) -> bool {
        self.0.iter().any(|lane| lane.to_bits() != 0)
    }

    unsafe fn load_bf16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        Portable(unsafe { source.cast::<[bf16; LANES]>().read() }.map(bf16::to_f32))
    }

    #[inline(never)]
    fn to_f16(self) -> [u16; LANES] {
        self.0.map(|lane| f16::from_f32(lane).to_bits())
    }

    #[inline(never)]
    unsafe fn load_f16(source: *const u16) -> Self {
        // SAFETY: the caller has 16 elements there.
        Portable(unsafe { source.cast::<[f16; LANES]>().read() }.map(f16::to_f32))
    }
}
