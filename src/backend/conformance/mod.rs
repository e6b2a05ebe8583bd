//! Tests for any [`Backend`]: `marline::conformance::check(MyBackend)?`.
//!
//! They need no files and take a few seconds. Later releases may add cases.

#![allow(unexpected_cfgs, reason = "tests/fuzz/run sets `fuzzing`")]

pub(crate) mod answers;
#[cfg(any(test, fuzzing))]
pub mod arbitrary;
mod control;
mod data;
pub(crate) mod programs;
mod seams;
mod sweep;

use super::{Ndarray, Verify};
use crate::diagram::Diagram;
use crate::error::Result;
use crate::interpreter::Backend;
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::Weights;

/// How many random programs [`check`] runs.
const PROGRAMS: u64 = 60;

/// The backend under test, as a way to prepare a diagram and run it.
type Subject<'a> = &'a dyn Fn(&Diagram, &Weights, &[Tensor]) -> Result<Vec<Tensor>>;

/// Runs the whole suite, and gives the first failure with the case and the wire at fault.
///
/// The suite has known answers for every op, the errors that values can cause, every primitive on every dtype and on
/// views, the accuracy of long sums, control flow, state, concurrent callers, fused kernels, custom ops, and
/// random programs.
pub fn check(backend: impl Backend + Clone) -> Result<()> {
    let subject: Subject = &|diagram, weights, inputs| diagram.prepare(backend.clone(), weights)?.run(inputs);
    answers::check(subject)?;
    sweep::check(subject)?;
    control::check(subject)?;
    control::check_state(backend.clone())?;
    seams::check(subject)?;
    seams::check_custom_ops(backend.clone())?;
    check_programs(backend, 0..PROGRAMS)
}

/// Compares the backend with [`Ndarray`] on one random program for each seed, to search further than [`check`] does
/// or to repeat a failure.
pub fn check_programs(backend: impl Backend + Clone, seeds: impl IntoIterator<Item = u64>) -> Result<()> {
    let subject: Subject = &|diagram, weights, inputs| diagram.prepare(backend.clone(), weights)?.run(inputs);
    seeds.into_iter().try_for_each(|seed| programs::check(subject, seed))
}

/// Compares the subject with the plain backend. Errors are relative to at least 1.
fn agree(subject: Subject, diagram: &Diagram, weights: &Weights, inputs: &[Tensor], tolerance: f64) -> Result<()> {
    let mut settings = Verify::default().tolerance(tolerance);
    settings.least_scale = 1.0;
    settings.allows_for_roundings = false;
    let reference = |diagram: &Diagram, inputs: &[Tensor]| diagram.prepare(Ndarray::new(), weights)?.run(inputs);
    settings.compare(diagram, inputs, &|diagram, inputs| subject(diagram, weights, inputs), &reference).map(drop)
}

/// What an op that is not exact may be off by: 32 ε, or one step of a half, which is computed as an f32.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::EPSILON.into(),
        DType::BF16 => half::bf16::EPSILON.into(),
        DType::F64 => 32.0 * f64::EPSILON,
        _ => 32.0 * f64::from(f32::EPSILON),
    }
}
