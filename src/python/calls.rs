//! What surrounds each call from Python: the interpreter's lock, panics, errors and forks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use pyo3::prelude::*;

use crate::{Error, Result};

/// Threads at work without the interpreter's lock, and threads that wait to fork. Neither count is itself a lock.
static COMPUTING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);
const PAUSE: Duration = Duration::from_millis(1);

/// Does brief work under the interpreter's lock.
pub fn held<T>(py: Python<'_>, work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    raised(py, catch_unwind(AssertUnwindSafe(work)))
}

/// Does work while other Python threads run.
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let outcome = py.detach(|| {
        COMPUTING.fetch_add(1, SeqCst);
        while FORKING.load(SeqCst) > 0 {
            COMPUTING.fetch_sub(1, SeqCst);
            sleep(PAUSE);
            COMPUTING.fetch_add(1, SeqCst);
        }
        let outcome = catch_unwind(AssertUnwindSafe(work));
        COMPUTING.fetch_sub(1, SeqCst);
        outcome
    });
    raised(py, outcome)
}

/// PyO3's own exception for a panic neither pickles nor is an `Exception`, so it would take a pool's worker down.
fn raised<T>(py: Python<'_>, outcome: std::thread::Result<Result<T>>) -> PyResult<T> {
    let make = || py.import("marline._errors")?.getattr("from_native");
    let exception = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => {
            let place = error.location().map(ToString::to_string);
            make()?.call1((format!("{:?}", error.kind()), error.to_string(), error.op(), place, is_in_rust(&error)))?
        }
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            make()?.call1(("Panic", format!("marline panicked: {}", text.unwrap_or("with no message"))))?
        }
    };
    Err(PyErr::from_value(exception))
}

fn is_in_rust(error: &Error) -> bool {
    error.location().is_some_and(|location| location.line().is_some())
}

/// Holds new calls back and waits for those under way. A child would inherit their locks, and a generator in mid-step,
/// without the threads that were to finish.
#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    FORKING.fetch_add(1, SeqCst);
    py.detach(|| {
        while COMPUTING.load(SeqCst) > 0 {
            sleep(PAUSE);
        }
    });
}

#[pyfunction]
pub fn after_fork_in_parent() {
    // A fork that began before this module was imported has not been counted.
    let _ = FORKING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

#[pyfunction]
pub fn after_fork_in_child() {
    FORKING.store(0, SeqCst);
    COMPUTING.store(0, SeqCst);
}

/// Panics as a bug would, since no input is known to.
#[pyfunction]
pub fn panic(py: Python<'_>, message: &str) -> PyResult<()> {
    released(py, || panic!("{message}"))
}
