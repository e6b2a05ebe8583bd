//! What the backend does with memory and threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::super::pool::ThreadPool;
use super::super::value::Value;
use super::random;
use crate::{Backend, Call, DType, ErrorKind, Native, Primitive};

#[test]
fn views_share_their_memory() {
    let x = Value::new(DType::F32, &[4, 6, 10]).unwrap();
    let view = x
        .clone()
        .permuted(&[2, 0, 1])
        .reshaped(&[2, 5, 24])
        .ok()
        .unwrap()
        .sliced(2, 23, -2, 12)
        .broadcast(&[3, 2, 5, 12]);
    assert_eq!(view.start::<f32>(), x.start::<f32>().wrapping_add(230));
    assert_eq!(view.strides[..], [0, 5, 1, -20]);
    assert!(x.permuted(&[1, 0, 2]).reshaped(&[24, 10]).is_err());
}

#[test]
fn appending_moves_state_only_when_its_room_doubles() {
    let (cpu, rng) = (Native::with_threads(1).cpu, &mut fastrand::Rng::with_seed(1));
    let whole = Value::from_host(&random(rng, DType::F32, &[2, 1000, 3]));
    let (mut state, mut moves) = (Value::new(DType::F32, &[2, 0, 3]).unwrap(), 0);
    for length in 1..=1000 {
        let before = state.start::<f32>();
        state =
            cpu.append(vec![state, whole.clone().sliced(1, length as isize - 1, 1, 1)], 1, &[2, length, 3]).unwrap();
        moves += usize::from(state.start() != before);
    }
    assert_eq!(moves, 3);
    assert_eq!(cpu.contiguous(state).unwrap().elements::<f32>(), whole.elements::<f32>());
}

#[test]
fn appending_leaves_a_shared_state_as_it_was() {
    let cpu = Native::with_threads(1).cpu;
    let one = |value: f32| Value::from_host(&crate::Tensor::vector(vec![value]));
    let state = cpu.append(vec![Value::new(DType::F32, &[0]).unwrap(), one(1.0)], 0, &[1]).unwrap();
    let branches = [2.0, 3.0].map(|next| cpu.append(vec![state.clone(), one(next)], 0, &[2]).unwrap());
    assert_eq!(branches.each_ref().map(Value::elements::<f32>), [[1.0, 2.0], [1.0, 3.0]]);
}

#[test]
fn every_task_runs_once_for_callers_that_share_a_pool() {
    let pool = ThreadPool::new(4);
    let call = || {
        for count in 0..200 {
            let runs: Vec<AtomicUsize> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            pool.for_each(count, usize::MAX, &|task| _ = runs[task].fetch_add(1, Relaxed));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(call))));
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    use DType::{F16, F32, U8};
    let native = Native::with_threads(1);
    let value = |dtype, shape: [usize; 2]| Value::zeros(dtype, &shape).unwrap();
    for (primitive, operands, dtype, shape) in [
        (Primitive::Matmul, vec![value(F32, [2, 9]), value(F32, [3, 2])], F32, [2, 2]),
        (Primitive::Matmul, vec![value(F16, [2, 2]), value(F16, [2, 2])], F16, [2, 2]),
        (Primitive::Permute(vec![0, 0]), vec![value(F32, [2, 1])], F32, [2, 2]),
        (Primitive::Concat { axis: 0 }, vec![value(F32, [1, 2]), value(F32, [1, 2])], F32, [9, 2]),
        (Primitive::Concat { axis: 0 }, vec![value(U8, [1, 2]), value(U8, [1, 2])], F32, [2, 2]),
        (Primitive::Slice { axis: 0, start: 0, step: 1 << 62 }, vec![value(F32, [5, 1])], F32, [5, 1]),
    ] {
        let error = native.apply(&primitive, operands, &Call { dtype, shape: &shape }).unwrap_err();
        assert!(error.kind() == ErrorKind::Backend && error.to_string().contains(&primitive.name()), "{error}");
    }
}

#[test]
fn lowering_refuses_a_primitive_that_breaks_its_rule() {
    let g = crate::Builder::new();
    let x = g.input("x", "f32[n, 3]");
    let joined = g.primitive(Primitive::Concat { axis: 1 }, &[x, x], x.ty());
    assert!(g.finish([("y", joined)]).unwrap_err().to_string().contains("sizes that add up"));
}
