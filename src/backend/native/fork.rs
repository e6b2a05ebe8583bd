//! State that a forked child must not inherit.
//!
//! A child has only the thread that forked. A lock that another thread held stays locked, and a worker that was counted
//! as busy never finishes. So the child leaves all such state alone, and makes its own on first use.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Larger in a child than in its parent. Reading it is much quicker than asking for the process's id.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A value that each process makes for itself.
pub struct PerProcess<T> {
    /// Null, or from a `Box` that is freed only by `drop`.
    current: AtomicPtr<Stamped<T>>,
    owns: PhantomData<T>,
}

struct Stamped<T> {
    generation: usize,
    value: T,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        PerProcess { current: AtomicPtr::new(std::ptr::null_mut()), owns: PhantomData }
    }

    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let current = self.current.load(Acquire);
        // SAFETY: the box outlives this borrow of `self`.
        match unsafe { current.as_ref() } {
            Some(own) if own.generation == GENERATION.load(Relaxed) => &own.value,
            _ => self.replace(current, make()),
        }
    }

    /// An inherited value is leaked, since the fork may have caught it half changed.
    #[cold]
    fn replace(&self, stale: *mut Stamped<T>, value: T) -> &T {
        #[cfg(unix)]
        count_forks();
        let fresh = Box::into_raw(Box::new(Stamped { generation: GENERATION.load(Relaxed), value }));
        let kept = match self.current.compare_exchange(stale, fresh, AcqRel, Acquire) {
            Ok(_) => fresh,
            Err(from_another_thread) => {
                // SAFETY: it was never shared.
                drop(unsafe { Box::from_raw(fresh) });
                from_another_thread
            }
        };
        // SAFETY: the box outlives this borrow of `self`.
        unsafe { &(*kept).value }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: it is null or from a `Box`, and nothing borrows it any more.
        unsafe {
            if current.as_ref().is_some_and(|own| own.generation == GENERATION.load(Relaxed)) {
                drop(Box::from_raw(current));
            }
        }
    }
}

#[cfg(unix)]
fn count_forks() {
    use std::sync::atomic::{AtomicBool, Ordering::Release};

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // Not a `Once`, which is itself a lock. Threads that race here add a handler each, which does no harm.
    static COUNTING: AtomicBool = AtomicBool::new(false);
    // SAFETY: the handler touches one atomic, which is allowed between a fork and an exec.
    if !COUNTING.load(Acquire) && unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0 {
        COUNTING.store(true, Release);
    }
}
