//! The register tile: a few rows by a few panels of 16 columns, summed along k without touching memory.

use half::{bf16, f16};

use crate::backend::native::simd::{Lanes, opaque, prefetch};

/// Six rows of one panel are twelve AVX2 or 24 NEON registers, and six of four panels 24 AVX-512 ones: enough chains to
/// hide a multiply-add's latency, with registers left for the operands.
pub const ROWS: usize = 6;

/// How many of `left` rows the next tile takes. A tile of one or two rows waits on its own chains, so the last two
/// share evenly.
#[inline(always)]
pub fn next_rows(left: usize) -> usize {
    if left > ROWS && left < ROWS + 4 { left.div_ceil(2) } else { left.min(ROWS) }
}

/// A type that weights are stored in.
pub trait Weight<V: Lanes>: Copy {
    /// Otherwise the sums are bits, to be stored as they are.
    const ARE_FLOATS: bool = true;

    unsafe fn load(source: *const Self) -> V;

    #[inline(always)]
    fn add_product(x: V, weights: V, sums: V) -> V {
        x.mul_add(weights, sums)
    }

    /// As [`Lanes::apart`], with the features of `add_product` too.
    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        V::apart(work)
    }
}

macro_rules! weights {
    ($($weight:ty: $load:ident),*) => {$(
        impl<V: Lanes> Weight<V> for $weight {
            #[inline(always)]
            unsafe fn load(source: *const Self) -> V {
                // SAFETY: the caller has 16 elements there.
                unsafe { V::$load(source.cast()) }
            }
        }
    )*};
}

weights!(f32: load, bf16: load_bf16, f16: load_f16);

/// Memory to ask for while a tile is computed: `pace` bytes further for every two steps along k, in each panel.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub start: *const u8,
    pub panel: usize,
    pub pace: usize,
}

/// The operands of a tile. Element `k` of row `r` is at `rows[r] + offset + k * step`; a panel has 16 adjacent weights for each `k`.
#[derive(Clone, Copy)]
pub struct Operands<W, const R: usize> {
    pub rows: [*const f32; R],
    pub offset: isize,
    pub step: isize,
    pub weights: *const W,
    /// Elements from one panel to the next.
    pub panel: usize,
}

/// Carries each chain of `sums` on for `depth` steps.
///
/// # Safety
/// The operands reach that far, for `R` rows and `P` panels.
#[inline(always)]
pub unsafe fn accumulate<V: Lanes, W: Weight<V>, const R: usize, const P: usize>(
    sums: &mut [[V; P]; R],
    Operands { rows, offset, step, weights, panel }: Operands<W, R>,
    depth: usize,
    mut ahead: Option<&mut Ahead>,
) {
    // One offset for all the rows. Left to itself, the compiler keeps more pointers than there are registers.
    let mut offset = offset - step;
    macro_rules! advance {
        ($k:expr) => {
            offset = opaque(offset + step);
            // SAFETY: the caller's promise.
            unsafe {
                let mut column = [V::zero(); P];
                for p in 0..P {
                    column[p] = W::load(weights.add(p * panel + $k * 16));
                }
                for r in 0..R {
                    let x = V::splat(*rows[r].offset(offset));
                    for p in 0..P {
                        sums[r][p] = W::add_product(x, column[p], sums[r][p]);
                    }
                }
            }
        };
    }
    // Unrolled any further, the compiler loads several steps' weights at once and spills the sums.
    let mut k = 0;
    while k + 2 <= depth {
        if let Some(ahead) = &mut ahead {
            for p in 0..P {
                prefetch(ahead.start.wrapping_add(p * ahead.panel));
            }
            ahead.start = ahead.start.wrapping_add(ahead.pace);
        }
        advance!(k);
        advance!(k + 1);
        k += 2;
    }
    if k < depth {
        advance!(k);
    }
}

/// Evaluates `$body` with `$rows`, from 1 to [`ROWS`], as the constant `$R`.
macro_rules! with_rows {
    ($rows:expr, $R:ident => $body:expr) => {
        match $rows {
            1 => {
                const $R: usize = 1;
                $body
            }
            2 => {
                const $R: usize = 2;
                $body
            }
            3 => {
                const $R: usize = 3;
                $body
            }
            4 => {
                const $R: usize = 4;
                $body
            }
            5 => {
                const $R: usize = 5;
                $body
            }
            _ => {
                const $R: usize = 6;
                $body
            }
        }
    };
}

pub(in crate::backend::native) use with_rows;
