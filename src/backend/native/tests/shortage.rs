//! What both backends do when memory is short.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::{Backend, Builder, DType, ErrorKind, Native, Ndarray, Pool, Result, Tensor, Weights, Window, Wire};

/// More than any bookkeeping takes.
const LARGE: usize = 100_000;

thread_local! {
    /// How many more large allocations this thread may make, if they are rationed.
    static ALLOWED: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

pub fn is_rationed() -> bool {
    ALLOWED.get().is_some()
}

fn is_allowed(layout: Layout) -> bool {
    layout.size() < LARGE || ALLOWED.replace(ALLOWED.get().map(|left| left.saturating_sub(1))) != Some(0)
}

// SAFETY: it is the system's allocator, except that it sometimes says no.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises pass through.
        if is_allowed(layout) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises pass through.
        unsafe { System.dealloc(start, layout) }
    }
}

type Build = for<'g> fn(Wire<'g>) -> Wire<'g>;

/// Runs on one input of zeros, with only so many large allocations.
fn run_rationed(backend: impl Backend, dtype: DType, shape: &[usize], build: Build, allowed: usize) -> Result<()> {
    let (g, x) = (Builder::new(), Tensor::zeros(dtype, shape)?);
    let program = g.finish([("y", build(g.input("x", x.ty())))])?.prepare(backend, &Weights::new())?;
    ALLOWED.set(Some(allowed));
    let outcome = program.run(&[x]);
    ALLOWED.set(None);
    outcome.map(drop)
}

/// Refuses the first large allocation, then the second, and so on until there is no other.
fn survives_each_refusal(backend: impl Backend + Clone, shape: &[usize], build: Build) {
    let errors = (0..).map_while(|allowed| run_rationed(backend.clone(), DType::F32, shape, build, allowed).err());
    let kinds: Vec<ErrorKind> = errors.map(|error| error.kind()).collect();
    assert!(!kinds.is_empty() && kinds.iter().all(|&kind| kind == ErrorKind::Limit), "{shape:?}: {kinds:?}");
}

#[test]
fn a_refused_allocation_is_an_error() {
    let cases: [(&[usize], Build); 3] = [
        (&[30_000], |x| x.top_k(20_000, 0)[1]),
        (&[2, 30_000], |x| x.reduce_window(Pool::Sum, Window::new([2, 2]))),
        (&[2, 26_000], |x| x.reduce_window(Pool::Max, Window::new([70, 2]).padding([[34, 34], [0, 0]]))),
    ];
    for (shape, build) in cases {
        survives_each_refusal(Native::with_threads(1), shape, build);
        survives_each_refusal(Ndarray::new(), shape, build);
    }
    let fused: [(&[usize], Build); 3] = [
        (&[1, 1, 30_000], |x| x.conv(x.narrow(2, 0, 3), None, crate::Conv::default())),
        (&[1, 1, 2, 2000], |x| x.attention(x, x, None, crate::Attention::default())),
        (&[1, 1000, 1, 1], |x| x.attention(x, x, None, crate::Attention::default().causal(true))),
    ];
    for (shape, build) in fused {
        survives_each_refusal(Native::with_threads(1), shape, build);
    }
}

#[test]
fn a_small_result_takes_no_wide_copy_of_the_operand() {
    let cases: [Build; 5] = [|x| x.max(..), |x| x.sum(..), |x| x.argmin(0), |x| x.top_k(5, 0)[0], |x| x.top_k(5, 0)[1]];
    for build in cases {
        for dtype in [DType::U8, DType::I32] {
            run_rationed(Native::with_threads(1), dtype, &[LARGE], build, 0).unwrap();
            run_rationed(Ndarray::new(), dtype, &[LARGE], build, 0).unwrap();
        }
    }
}
