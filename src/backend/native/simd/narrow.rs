//! Vectors of f32 to and from the dtypes that are narrower.
//!
//! The loops over lanes are left for the compiler to vectorise, which it does under each instruction set's features.

use super::{LANES, Lanes};

/// Adding this to a small whole number leaves that, as an integer, in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// Reads 16 integers.
///
/// # Safety
/// There are 16 elements at `source`.
#[inline(always)]
pub unsafe fn load_integers<V: Lanes, T: Copy + Into<i32>>(source: *const T) -> V {
    // SAFETY: the caller's promise.
    let integers = unsafe { source.cast::<[T; LANES]>().read_unaligned() };
    let mut lanes = [0.0; LANES];
    for lane in 0..LANES {
        lanes[lane] = integers[lane].into() as f32;
    }
    V::from_array(lanes)
}

/// What a cast to an integer of this range keeps: it truncates and saturates, and NaN becomes zero.
#[inline(always)]
pub fn to_whole<V: Lanes>(x: V, [least, greatest]: [f32; 2]) -> V {
    // Adding zero drops the sign of a zero.
    x.and(x.eq(x)).max(V::splat(least)).min(V::splat(greatest)).trunc() + V::zero()
}

/// The low byte of each whole number.
#[inline(always)]
pub fn to_bytes<V: Lanes>(whole: V) -> [u8; LANES] {
    let lanes = (whole + V::splat(ROUNDER)).to_array();
    let mut bytes = [0; LANES];
    for lane in 0..LANES {
        bytes[lane] = lanes[lane].to_bits() as u8;
    }
    bytes
}

/// The nearest bf16, with ties to even.
#[inline(always)]
pub fn round_to_bf16<V: Lanes>(x: V) -> V {
    let mut lanes = x.to_array();
    for lane in &mut lanes {
        let bits = lane.to_bits();
        *lane = f32::from_bits(bits.wrapping_add(0x7fff + (bits >> 16 & 1)));
    }
    x.eq(x).select(V::from_array(lanes), V::splat(f32::NAN)).and(V::bits(0xffff_0000))
}

#[inline(always)]
pub fn to_bf16<V: Lanes>(x: V) -> [u16; LANES] {
    let lanes = round_to_bf16(x).to_array();
    let mut halves = [0; LANES];
    for lane in 0..LANES {
        halves[lane] = (lanes[lane].to_bits() >> 16) as u16;
    }
    halves
}

/// The nearest f16, with ties to even.
#[inline(always)]
pub fn round_to_f16<V: Lanes>(x: V) -> V {
    // SAFETY: the array has 16 elements.
    unsafe { V::load_f16(x.to_f16().as_ptr()) }
}
