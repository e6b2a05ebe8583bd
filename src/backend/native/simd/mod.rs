//! Sixteen lanes of f32 on every instruction set. Kernels are written once over [`Lanes`], whose every operation gives
//! the same bits on each.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod bytes;
pub mod dot;
mod isa;
pub mod math;
pub mod narrow;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
pub mod transpose;

use std::ops::{Add, Div, Mul, Sub};

pub use self::isa::{Isa, Level};
pub(super) use self::isa::{apart, per_isa};

pub const LANES: usize = 16;

/// Sixteen f32. A *mask* is one whose lanes are all ones or all zeros.
///
/// An implementation is named only by [`per_isa!`], under the features that it needs, so its methods are safe to call.
pub trait Lanes: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    /// Whether 24 of these fit in registers with room to spare. Otherwise 6 do.
    const PLENTIFUL: bool = false;
    /// Whether this lives in registers at all, so that work to keep it there pays for its time to compile.
    const IS_IN_REGISTERS: bool = true;

    /// Runs an `#[inline(always)]` closure as a function of its own, with this vector's features. The time to compile a
    /// function grows faster than its length, so a kernel with many variants keeps them apart.
    fn apart(work: impl FnOnce());

    fn splat(value: f32) -> Self;
    /// `self * factor + addend`, rounded once.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn trunc(self) -> Self;
    /// Halves go to the even neighbour.
    fn round(self) -> Self;
    /// `if self > other { self } else { other }`: NaN in `other` comes through, NaN in `self` does not.
    fn max(self, other: Self) -> Self;
    /// `if self < other { self } else { other }`.
    fn min(self, other: Self) -> Self;
    fn lt(self, other: Self) -> Self;
    fn le(self, other: Self) -> Self;
    fn eq(self, other: Self) -> Self;
    /// `if_set` where this mask is set, else `if_clear`.
    fn select(self, if_set: Self, if_clear: Self) -> Self;
    /// Whether any lane of this mask is set.
    fn any(self) -> bool;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// The bits moved up by the width of the mantissa.
    fn to_exponent_field(self) -> Self;
    /// The bits moved down by the width of the mantissa.
    fn to_low_bits(self) -> Self;
    /// Reads 16 values in the upper halves of f32.
    unsafe fn load_bf16(source: *const u16) -> Self;
    unsafe fn load_f16(source: *const u16) -> Self;
    fn to_f16(self) -> [u16; LANES];

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller has 16 elements there, and every implementation is 16 f32.
        unsafe { source.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: as in `load`.
        unsafe { target.cast::<Self>().write_unaligned(self) }
    }

    /// Reads `count` lanes, fewer than 16; the rest are zero.
    #[inline(always)]
    unsafe fn load_few(source: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; LANES];
        // SAFETY: the caller has `count` elements there.
        unsafe { source.copy_to_nonoverlapping(lanes.as_mut_ptr(), count) };
        Self::from_array(lanes)
    }

    /// Writes `count` lanes, fewer than 16.
    #[inline(always)]
    unsafe fn store_few(self, target: *mut f32, count: usize) {
        // SAFETY: the caller has `count` elements there.
        unsafe { target.copy_from_nonoverlapping(self.to_array().as_ptr(), count) }
    }

    /// Reads `count` lanes, or all if it is 16 or more; the rest are zero.
    #[inline(always)]
    unsafe fn load_up_to(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller has that many elements there.
        unsafe { if count >= LANES { Self::load(source) } else { Self::load_few(source, count) } }
    }

    #[inline(always)]
    unsafe fn store_up_to(self, target: *mut f32, count: usize) {
        // SAFETY: the caller has that many elements there.
        unsafe { if count >= LANES { self.store(target) } else { self.store_few(target, count) } }
    }

    /// The first 16 elements, or all of fewer and then zeros.
    #[inline(always)]
    fn read(source: &[f32]) -> Self {
        // SAFETY: no more than the slice holds.
        unsafe { Self::load_up_to(source.as_ptr(), source.len()) }
    }

    /// Fills the first 16 elements, or all of fewer.
    #[inline(always)]
    fn write(self, target: &mut [f32]) {
        // SAFETY: no more than the slice holds.
        unsafe { self.store_up_to(target.as_mut_ptr(), target.len()) }
    }

    #[inline(always)]
    fn from_array(lanes: [f32; LANES]) -> Self {
        Self::read(&lanes)
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        let mut lanes = [0.0; LANES];
        // SAFETY: the array has 16 elements.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn bits(bits: u32) -> Self {
        Self::splat(f32::from_bits(bits))
    }

    /// Lanes 0, 2, 4 and so on of this and then of `next`.
    #[inline(always)]
    fn even_lanes(self, next: Self) -> Self {
        let (both, mut lanes) = ([self.to_array(), next.to_array()], [0.0; LANES]);
        for (lane, slot) in lanes.iter_mut().enumerate() {
            *slot = both.as_flattened()[2 * lane];
        }
        Self::from_array(lanes)
    }

    /// Lanes 1, 3, 5 and so on.
    #[inline(always)]
    fn odd_lanes(self, next: Self) -> Self {
        const SWAPPED: [u32; LANES] = [1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14];
        self.shuffle(&SWAPPED).even_lanes(next.shuffle(&SWAPPED))
    }

    /// Lane `i` of the result is lane `from[i] % 16` of this.
    #[inline(always)]
    fn shuffle(self, from: &[u32; LANES]) -> Self {
        let (own, mut lanes) = (self.to_array(), [0.0; LANES]);
        for lane in 0..LANES {
            lanes[lane] = own[from[lane] as usize % LANES];
        }
        Self::from_array(lanes)
    }

    /// 0, 1, .., 15.
    #[inline(always)]
    fn positions() -> Self {
        Self::from_array([0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.])
    }

    /// The first `count` lanes of this, then those of `rest`.
    #[inline(always)]
    fn first(self, count: usize, rest: Self) -> Self {
        if count >= LANES { self } else { Self::positions().lt(Self::splat(count as f32)).select(self, rest) }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.and(Self::bits(!0 >> 1))
    }

    #[inline(always)]
    fn neg(self) -> Self {
        self.xor(Self::splat(-0.0))
    }

    /// The sign bits alone.
    #[inline(always)]
    fn sign_bits(self) -> Self {
        self.and(Self::splat(-0.0))
    }

    /// The larger of each pair; NaN wins.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        self.eq(self).select(self.max(other), self)
    }

    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        self.eq(self).select(self.min(other), self)
    }

    /// Combines the lanes as a balanced tree, halves first.
    #[inline(always)]
    fn fold(self, combine: impl Fn(f32, f32) -> f32) -> f32 {
        // As a loop over the halves, this is compiled to scalar code through memory.
        #[inline(always)]
        fn halved<const HALF: usize>(lanes: &[f32], combine: impl Fn(f32, f32) -> f32) -> [f32; HALF] {
            let mut half = [0.0; HALF];
            for lane in 0..HALF {
                half[lane] = combine(lanes[lane], lanes[lane + HALF]);
            }
            half
        }
        let [a, b] = halved(&halved::<4>(&halved::<8>(&self.to_array(), &combine), &combine), &combine);
        combine(a, b)
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        self.fold(|a, b| a + b)
    }
}

/// Asks for a cache line that will be read soon. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags))
    };
    let _ = address;
}

/// The same number, of which the compiler then knows nothing.
#[inline(always)]
#[allow(unused_mut, reason = "some processors leave it alone")]
pub fn opaque(mut value: isize) -> isize {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: no instruction at all.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// Implements methods of a vector that is an array of registers, from an expression for one register.
macro_rules! each_register {
    ($vector:ident $parts:tt: $($methods:tt)*) => {
        super::each_register!(inline(always) $vector $parts: $($methods)*);
    };
    (inline($when:ident) $vector:ident $parts:tt: $($method:ident($own:ident $(, $other:ident)*) $expression:expr;)*) => {$(
        #[inline($when)]
        fn $method(self $(, $other: Self)*) -> Self {
            $vector(super::each_part!($parts PART => {
                let ($own, $($other,)*) = (self.0[PART], $($other.0[PART],)*);
                // SAFETY: see `Lanes`: the features are present.
                #[allow(unused_unsafe, reason = "the portable vector needs none")]
                unsafe { $expression }
            }))
        }
    )*};
}

/// An array of `$value` for each index. A loop would be inlined thousands of times in a kernel, and each unrolled slowly.
macro_rules! each_part {
    ([$($index:literal)*] $part:ident => $value:expr) => {
        [$({
            const $part: usize = $index;
            $value
        }),*]
    };
}

/// `+ - * /` in the same way.
macro_rules! arithmetic {
    ($vector:ident $parts:tt: $($paths:path),*) => {
        super::arithmetic!(inline(always) $vector $parts: $($paths),*);
    };
    (inline($when:ident) $vector:ident $parts:tt: $add:path, $sub:path, $mul:path, $div:path) => {
        impl std::ops::Add for $vector {
            type Output = Self;
            super::each_register!(inline($when) $vector $parts: add(a, b) $add(a, b););
        }
        impl std::ops::Sub for $vector {
            type Output = Self;
            super::each_register!(inline($when) $vector $parts: sub(a, b) $sub(a, b););
        }
        impl std::ops::Mul for $vector {
            type Output = Self;
            super::each_register!(inline($when) $vector $parts: mul(a, b) $mul(a, b););
        }
        impl std::ops::Div for $vector {
            type Output = Self;
            super::each_register!(inline($when) $vector $parts: div(a, b) $div(a, b););
        }
    };
}

use {arithmetic, each_part, each_register};
