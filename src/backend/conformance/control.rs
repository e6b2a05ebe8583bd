//! What the interpreter asks of a backend beyond single ops: control flow, state that stays on it, and threads.

use super::Subject;
use crate::diagram::{Builder, Definition};
use crate::error::{Result, ensure, error};
use crate::interpreter::Backend;
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::Weights;

fn expect(case: &str, got: &[Tensor], wanted: &[Tensor]) -> Result<()> {
    ensure!(got == wanted, Backend, "{case} gives {got:?}, not {wanted:?}");
    Ok(())
}

/// `x[index]`.
fn lookup(index: i64) -> Result<Definition> {
    let g = Builder::new();
    let y = g.input("x", "f32[n]").gather(g.full(DType::I64, (), index), 0);
    Ok(g.finish([("y", y)])?.define(&format!("lookup{index}")))
}

/// A scan whose body holds a branch, one side of which would fail.
pub(super) fn check(subject: Subject) -> Result<()> {
    let g = Builder::new();
    let (total, row) = (g.input("total", "f32[]"), g.input("row", "f32[n]"));
    let last = g.root().branch(total.ge(0), &lookup(-1)?, &lookup(99)?, &[row])[0];
    let body = g.finish([("total", total + last), ("row", row * total)])?.define("body");

    let g = Builder::new();
    let results = g.root().scan(&body, &[g.input("start", "f32[]")], &[g.input("rows", "f32[steps, 2]")]);
    let diagram = g.finish([("total", results[0]), ("rows", results[1])])?;
    let rows = |elements: &[f32]| Tensor::new([elements.len() / 2, 2], elements.to_vec());
    let run = |elements| subject(&diagram, &Weights::new(), &[Tensor::scalar(1f32), rows(elements)?]);
    let wanted = [Tensor::scalar(13f32), rows(&[1.0, 2.0, 9.0, 12.0, 35.0, 42.0])?];
    expect("a scan", &run(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?, &wanted)?;
    expect("a scan of no steps", &run(&[])?, &[Tensor::scalar(1f32), rows(&[])?])
}

/// Grows a cache from several threads on one program. A value that something else holds must never change.
pub(super) fn check_state<B: Backend>(backend: B) -> Result<()> {
    let g = Builder::new();
    let (cache, entry) = (g.input("cache", "f32[2, t]"), g.input("entry", "f32[]"));
    let grown = cache.concat(entry.broadcast((2, 1)), 1);
    let program = g.finish([("cache", grown), ("entry", entry + 1.0)])?.prepare(backend, &Weights::new())?;
    let state = |entries: &[f32], next: f32| -> Result<_> {
        Ok([Tensor::new([2, entries.len()], entries.repeat(2))?, Tensor::scalar(next)])
    };
    let download = |values: Vec<_>| values.into_iter().map(|value| program.download(value)).collect::<Result<Vec<_>>>();
    let caller = |first: f32| {
        let mut values = state(&[], first)?.iter().map(|tensor| program.upload(tensor)).collect::<Result<Vec<_>>>()?;
        let entries: Vec<f32> = (0..=40).map(|step| first + step as f32).collect();
        for _ in 0..39 {
            values = program.step(values)?;
        }
        let kept = values.clone();
        let other = program.step(vec![kept[0].clone(), program.upload(&Tensor::scalar(-1f32))?])?;
        expect("the last step", &download(program.step(values)?)?, &state(&entries[..40], entries[40])?)?;
        expect("another step from one state", &download(other)?, &state(&[&entries[..39], &[-1.0]].concat(), 0.0)?)?;
        expect("a state that was kept", &download(kept)?, &state(&entries[..39], entries[39])?)
    };
    std::thread::scope(|threads| {
        let callers = [0.0, 100.0, 200.0, 300.0].map(|first| threads.spawn(move || caller(first)));
        let ends = callers.map(|caller| caller.join().unwrap_or_else(|_| Err(error!(Backend, "a caller panicked"))));
        ends.into_iter().collect()
    })
}
