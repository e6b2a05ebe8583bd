//! Sums and extremes of one run of f32, in an order that depends on nothing but each element's position.

use crate::backend::native::simd::{LANES, Lanes, prefetch};

/// Elements summed in chains before the pairwise tree takes over: four vectors of chains, each eight long.
const BLOCK: usize = 4 * LANES * 8;

/// Called for each cache line of a long read, asks for one line of the next 64 KB, taking its quarters in turn. A core
/// gets a fifth more from memory in four streams than in one, and more still where pages are small.
#[inline(always)]
pub fn read_ahead(address: *const f32) {
    const QUARTER: usize = 16 << 10;
    let line = address.addr() % (4 * QUARTER) / 64;
    prefetch(
        address.with_addr((address.addr() / (4 * QUARTER) + 1) * 4 * QUARTER + line % 4 * QUARTER + line / 4 * 64),
    );
}

/// The sum of `term(position)` over every vector of `0..length`, as accurate as pairwise summation.
/// `term` gives the 16 elements from a position, or fewer and then zeros; zeros at the end change nothing.
#[inline(always)]
pub fn pairwise<V: Lanes>(length: usize, mut term: impl FnMut(usize, usize) -> V) -> f32 {
    // Level i holds a sum of 2^i blocks if bit i of the count of blocks is set.
    let mut levels = [const { std::mem::MaybeUninit::<V>::uninit() }; 48];
    let mut blocks = 0usize;
    for start in (0..length).step_by(BLOCK) {
        let (end, mut position, mut chains) = (length.min(start + BLOCK), start, [V::zero(); 4]);
        while position + 4 * LANES <= end {
            for chain in &mut chains {
                *chain = *chain + term(position, LANES);
                position += LANES;
            }
        }
        for chain in &mut chains {
            if position < end {
                *chain = *chain + term(position, LANES.min(end - position));
                position += LANES;
            }
        }
        let mut sum = (chains[0] + chains[1]) + (chains[2] + chains[3]);
        let full = blocks.trailing_ones() as usize;
        for level in &levels[..full] {
            // SAFETY: its bit is set.
            sum = unsafe { level.assume_init() } + sum;
        }
        levels[full].write(sum);
        blocks += 1;
    }
    let mut total = V::zero();
    while blocks > 0 {
        // SAFETY: its bit is set.
        total = unsafe { levels[blocks.trailing_zeros() as usize].assume_init() } + total;
        blocks &= blocks - 1;
    }
    total.sum()
}

/// `count` elements from `position`, which `pairwise` keeps within the run.
#[inline(always)]
pub fn part<V: Lanes>(run: &[f32], position: usize, count: usize) -> V {
    V::read(&run[position..][..count])
}

/// `streams` says that the memory after the run will be read next.
#[inline(always)]
pub fn sum<V: Lanes>(run: &[f32], streams: bool) -> f32 {
    pairwise::<V>(
        run.len(),
        #[inline(always)]
        |position, count| {
            if streams {
                read_ahead(run.as_ptr().wrapping_add(position));
            }
            // SAFETY: `pairwise` stays within the length.
            unsafe { V::load_up_to(run.as_ptr().add(position), count) }
        },
    )
}

/// The sum of squared distances from `centre`.
#[inline(always)]
pub fn sum_of_squares<V: Lanes>(run: &[f32], centre: f32) -> f32 {
    pairwise::<V>(
        run.len(),
        #[inline(always)]
        |position, count| {
            // SAFETY: `pairwise` stays within the length.
            let distance = unsafe { V::load_up_to(run.as_ptr().add(position), count) } - V::splat(centre);
            (distance * distance).first(count, V::zero())
        },
    )
}

/// The largest of the elements with their sign bits flipped by `flip`, NaN aside; and whether there is a NaN.
#[inline(always)]
pub fn largest<V: Lanes>(run: &[f32], flip: f32, streams: bool) -> (f32, bool) {
    let (lowest, flip) = (V::splat(f32::NEG_INFINITY), V::splat(flip));
    let (mut best, mut ordered) = (lowest, V::bits(!0));
    let (body, tail) = run.as_chunks::<LANES>();
    for vector in body {
        if streams {
            read_ahead(vector.as_ptr());
        }
        let x = V::read(vector).xor(flip);
        (best, ordered) = (x.max(best), ordered.and(x.eq(x)));
    }
    if !tail.is_empty() {
        let x = V::read(tail).xor(flip).first(tail.len(), lowest);
        (best, ordered) = (x.max(best), ordered.and(x.eq(x)));
    }
    (best.fold(|a, b| if a > b { a } else { b }), ordered.xor(V::bits(!0)).any())
}
