//! Products whose factors are both exactly bf16, on the instruction that multiplies two pairs at once.
//!
//! A product of two bf16 is exact in f32, so `vdpbf16ps` is two fused multiply-adds, the upper halves first. A word here
//! has element `k` in its upper half and `k + 1` in its lower, which makes the chain that of the f32 kernel. The results
//! are then the same on every processor, except that the instruction takes numbers below 2⁻¹²⁶ for zero.

use std::ops::Range;

use super::panels::Panels;
use super::strips::Block;
use super::tile::Ahead;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{Isa, LANES, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::types::DType;

/// A way to multiply pairs that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pairing {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// The instruction's arithmetic in plain code, so that all around it is tested on any processor.
    #[cfg(test)]
    Emulated,
}

impl Pairing {
    pub fn of(isa: Isa) -> Option<Pairing> {
        #[cfg(target_arch = "x86_64")]
        if isa.level() == crate::backend::native::simd::Level::Avx512 && is_x86_feature_detected!("avx512bf16") {
            return Some(Pairing::Avx512);
        }
        let _ = isa;
        None
    }

    /// # Safety
    /// As for the f32 kernel, with words for elements.
    #[allow(unused_variables, reason = "some processors have no way")]
    pub(super) unsafe fn multiply_rows(self, block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
        match self {
            // SAFETY: the caller's promises; the processor has the features.
            #[cfg(target_arch = "x86_64")]
            Pairing::Avx512 => unsafe { x86::multiply_rows(block, rows, ahead) },
            // SAFETY: the caller's promises.
            #[cfg(test)]
            Pairing::Emulated => unsafe { emulated::multiply_rows(block, rows, ahead) },
        }
    }
}

impl Cpu {
    /// Half as many words as there are f32 along the last axis. Their count is even, and each is exactly a bf16.
    pub fn pair_up(&self, x: Value) -> Result<Value> {
        let x = self.contiguous(x)?;
        let mut shape: Sizes = x.shape.clone();
        shape[x.rank() - 1] /= 2;
        let words = Value::new(DType::F32, &shape)?;
        let (source, target) = (x.elements::<u32>().as_chunks::<2>().0, words.shared::<u32>());
        self.pool.for_ranges(words.len().div_ceil(LANES), 4, &|vectors| {
            let range = vectors.start * LANES..source.len().min(vectors.end * LANES);
            // SAFETY: ranges of the fresh words do not overlap.
            join_neighbours(self.isa, &source[range.clone()], unsafe { target.slice(range.start, range.len()) });
        });
        Ok(words)
    }
}

per_isa! {
    fn join_neighbours<V>(source: &[[u32; 2]], target: &mut [u32]) {
        for (word, [first, second]) in target.iter_mut().zip(source) {
            *word = first & 0xffff_0000 | second >> 16;
        }
    }
}

per_isa! {
    /// Copies a block of bf16 panels, `words` deep, into panels of pairs.
    pub(super) unsafe fn pack<V>(panels: &Panels, words: Range<usize>, columns: Range<usize>, target: Grid) {
        for (index, column) in columns.step_by(LANES).enumerate() {
            // SAFETY: the caller's block lies within the panels, and the target has room for it.
            let (source, target) = unsafe {
                let source = panels.from(2 * words.start, column).start.cast::<[[u16; LANES]; 2]>();
                let target = target.at::<[u32; LANES]>(0, 0).add(index * words.len());
                (std::slice::from_raw_parts(source, words.len()), std::slice::from_raw_parts_mut(target, words.len()))
            };
            for (row, [first, second]) in target.iter_mut().zip(source) {
                for lane in 0..LANES {
                    row[lane] = u32::from(first[lane]) << 16 | u32::from(second[lane]);
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::super::strips::strips;
    use super::super::tile::Weight;
    use super::{Ahead, Block, Range};
    use crate::backend::native::simd::avx512::Avx512;
    use crate::backend::native::simd::{Lanes, apart};

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Pair(u32);

    impl Weight<Avx512> for Pair {
        #[inline(always)]
        fn apart(work: impl FnOnce()) {
            apart!(work, "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512bf16")
        }

        #[inline(always)]
        unsafe fn load(source: *const Pair) -> Avx512 {
            // SAFETY: the caller has 16 words there.
            unsafe { Avx512::load(source.cast()) }
        }

        #[inline(always)]
        fn add_product(x: Avx512, weights: Avx512, sums: Avx512) -> Avx512 {
            // SAFETY: any bits are a vector of bf16; `Pair` is named only under the instruction's feature.
            unsafe {
                let [x, weights] = transmute::<[Avx512; 2], [__m512bh; 2]>([x, weights]);
                Avx512([_mm512_dpbf16_ps(sums.0[0], x, weights)])
            }
        }
    }

    #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512bf16")]
    pub unsafe fn multiply_rows(block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
        // SAFETY: the caller's promises pass through.
        unsafe { strips::<Avx512, Pair>(block, rows, ahead) }
    }
}

#[cfg(test)]
mod emulated {
    use super::super::strips::strips;
    use super::super::tile::Weight;
    use super::{Ahead, Block, Range};
    use crate::backend::native::simd::Lanes;
    use crate::backend::native::simd::portable::Portable;

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Pair(u32);

    impl Weight<Portable> for Pair {
        unsafe fn load(source: *const Pair) -> Portable {
            // SAFETY: the caller has 16 words there.
            unsafe { Portable::load(source.cast()) }
        }

        #[inline(never)]
        fn add_product(x: Portable, weights: Portable, sums: Portable) -> Portable {
            let upper = |words: Portable| words.and(Portable::bits(0xffff_0000));
            let lower = |words: Portable| Portable(words.0.map(|word| f32::from_bits(word.to_bits() << 16)));
            lower(x).mul_add(lower(weights), upper(x).mul_add(upper(weights), sums))
        }
    }

    pub unsafe fn multiply_rows(block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
        // SAFETY: the caller's promises pass through.
        unsafe { strips::<Portable, Pair>(block, rows, ahead) }
    }
}
