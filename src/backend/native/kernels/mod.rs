//! The kernels. They know tensors, and nothing of diagrams.

#![allow(clippy::needless_range_loop, reason = "a register tile reads best with its indices")]

pub mod attention;
pub mod cast;
pub mod class;
pub mod conv;
pub mod copy;
pub mod formula;
pub mod indexing;
pub mod map;
pub mod map_reduce;
pub mod matmul;
pub mod order;
pub mod reduce;
pub mod rows;
pub mod sums;
pub mod unfold;
pub mod window;

use std::sync::Mutex;

use super::memory::Arena;
use super::pool::Pool;
use super::simd::Isa;

/// What kernels run on.
pub struct Cpu {
    pub isa: Isa,
    pub pool: Pool,
    /// Where state that grows is kept.
    pub state: Mutex<Arena>,
}
