//! A child process works, whatever its parent's other threads were doing when it was forked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use super::super::memory::Recycler;
use super::super::value::Value;
use crate::{DType, Native, Tensor};

/// Whether `work` ends without a panic in a forked child. One that hangs is ended by an alarm.
fn succeeds_in_a_child(work: impl FnOnce()) -> bool {
    // SAFETY: the child runs `work` alone, and leaves without returning to the test harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        let mut status = 0;
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

#[test]
fn a_child_forked_in_the_middle_of_a_job_has_threads_and_memory_of_its_own() {
    let cpu = Native::with_threads(2).cpu;
    let use_everything = || {
        // Two tasks can meet only if a worker takes one.
        let meeting = Barrier::new(2);
        cpu.pool.for_each(2, usize::MAX, &|_| _ = meeting.wait());
        let row = Value::from_host(&Tensor::vector(vec![3.0f32; 5000]));
        let state = cpu.append(vec![Value::new(DType::F32, &[0]).unwrap(), row], 0, &[5000]).unwrap();
        assert_eq!(cpu.duplicate(&state).unwrap().elements::<f32>(), [3.0; 5000]);
    };
    let (started, forked) = (Barrier::new(3), Barrier::new(3));
    let hold_everything = |task: usize| {
        let _locks = (task == 0).then(|| (Recycler::lock(), cpu.state()));
        started.wait();
        forked.wait();
    };
    let succeeded = std::thread::scope(|scope| {
        scope.spawn(|| cpu.pool.for_each(2, usize::MAX, &hold_everything));
        started.wait();
        let succeeded = succeeds_in_a_child(use_everything);
        forked.wait();
        succeeded
    });
    assert!(succeeded);
    use_everything();
}
