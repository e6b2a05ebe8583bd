//! The kernels. They know tensors, and nothing of diagrams.
//!
//! Their operands are well typed: a primitive's by its rule, which `apply` tests, and a fused kernel's by the checker.
//! A kernel writes only to a value that it has made or that is unique; a helper that writes to another's is `unsafe`.

#![allow(clippy::needless_range_loop, reason = "a register tile reads best with its indices")]

pub mod attention;
pub mod cast;
mod cells;
pub mod class;
pub mod columns;
pub mod conv;
pub mod copy;
pub mod dropout;
pub mod formula;
pub mod group_norm;
pub mod indexing;
pub mod map;
pub mod map_reduce;
pub mod matmul;
pub mod order;
pub mod random;
pub mod reduce;
pub mod resample;
pub mod rows;
pub mod separable;
pub mod sums;
pub mod suppression;
pub mod unfold;
pub mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};

use self::matmul::pairs::Pairing;
use super::fork::PerProcess;
use super::memory::Arena;
use super::pool::ThreadPool;
use super::simd::Isa;

/// What kernels run on.
pub struct Cpu {
    pub isa: Isa,
    pub pool: ThreadPool,
    pub pairing: Option<Pairing>,
    state: PerProcess<Mutex<Arena>>,
}

impl Cpu {
    pub fn new(isa: Isa, threads: usize) -> Cpu {
        Cpu { isa, pairing: Pairing::of(isa), pool: ThreadPool::new(threads), state: PerProcess::new() }
    }

    /// Where state that grows is kept.
    pub fn state(&self) -> MutexGuard<'_, Arena> {
        self.state.get_or_init(|| Mutex::new(Arena::for_state())).lock().unwrap_or_else(PoisonError::into_inner)
    }
}
