//! Running one diagram on two backends, and finding where they part.

mod gap;
mod roundings;
mod trial;

pub(super) use self::gap::{Gap, relative_error};
use self::trial::Trial;
use crate::diagram::Diagram;
use crate::error::{Result, ensure};
use crate::interpreter::Backend;
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::Weights;

/// Prepares a diagram on some backend and runs it.
pub(super) type Runner<'a> = &'a dyn Fn(&Diagram, &[Tensor]) -> Result<Vec<Tensor>>;

/// Runs a diagram on two backends, and gives the largest error in each output.
///
/// If the outputs differ, the error has the kind [`Backend`](crate::ErrorKind::Backend) and names the first wire where
/// the two part. [`Verify`] says what counts as a difference.
///
/// ```
/// use marline::{Builder, Ndarray, Tensor, Weights};
/// let g = Builder::new();
/// let diagram = g.finish([("y", g.input("x", "f32[n]").softmax(0))])?;
/// let inputs = [Tensor::vector(vec![1.0f32, 2.0])];
/// assert_eq!(marline::verify(&diagram, &Weights::new(), &inputs, Ndarray::new(), Ndarray::new())?, [0.0]);
/// # Ok::<(), marline::Error>(())
/// ```
pub fn verify(
    diagram: &Diagram,
    weights: &Weights,
    inputs: &[Tensor],
    backend: impl Backend + Clone,
    reference: impl Backend + Clone,
) -> Result<Vec<f64>> {
    Verify::default().run(diagram, weights, inputs, backend, reference)
}

/// [`verify`] with settings: `Verify::default().tolerance(1e-3).run(..)`.
///
/// Integers and bools have to be equal, and NaN and the infinities have to be in the same places. A float's error is
/// its distance from the reference's, over the largest of that one's magnitude, its tensor's median magnitude and 0.01.
///
/// A rounding (`quantized_matmul`, `block_matmul`, `round`, `floor`, `ceil` or a cast to an integer) can turn an allowed error into a
/// whole step. So if the outputs differ, the reference runs again and rounds the very values that the backend rounded.
/// Those values and the outputs then have to agree, and the errors given are from that run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verify {
    tolerance: Option<f64>,
    /// Errors are relative to at least this, since a result that cancels to nearly nothing is all rounding.
    pub(super) least_scale: f64,
    pub(super) allows_for_roundings: bool,
    sizes: Vec<(String, usize)>,
    turn_limit: u64,
}

impl Default for Verify {
    fn default() -> Verify {
        Verify {
            tolerance: None,
            least_scale: 0.01,
            allows_for_roundings: true,
            sizes: Vec::new(),
            turn_limit: u64::MAX,
        }
    }
}

impl Verify {
    /// The largest error allowed. The default is 1e-4; 4e-3 if the diagram computes in `f16`, and 3e-2 in `bf16`.
    pub fn tolerance(self, tolerance: f64) -> Verify {
        Verify { tolerance: Some(tolerance), ..self }
    }

    /// Sizes for symbols that no input binds.
    pub fn sizes(self, sizes: &[(&str, usize)]) -> Verify {
        Verify { sizes: sizes.iter().map(|&(symbol, size)| (symbol.to_owned(), size)).collect(), ..self }
    }

    /// A [limit](crate::Program::with_turn_limit) on the turns of `while` loops in each run.
    pub fn turn_limit(self, turns: u64) -> Verify {
        Verify { turn_limit: turns, ..self }
    }

    /// As [`verify`].
    pub fn run(
        &self,
        diagram: &Diagram,
        weights: &Weights,
        inputs: &[Tensor],
        backend: impl Backend + Clone,
        reference: impl Backend + Clone,
    ) -> Result<Vec<f64>> {
        let sizes: Vec<_> = self.sizes.iter().map(|(symbol, size)| (symbol.as_str(), *size)).collect();
        self.compare(
            diagram,
            inputs,
            &|diagram, inputs| {
                diagram.prepare(backend.clone(), weights)?.with_turn_limit(self.turn_limit).run_with(inputs, &sizes)
            },
            &|diagram, inputs| {
                diagram.prepare(reference.clone(), weights)?.with_turn_limit(self.turn_limit).run_with(inputs, &sizes)
            },
        )
    }

    pub(super) fn compare(
        &self,
        diagram: &Diagram,
        inputs: &[Tensor],
        backend: Runner,
        reference: Runner,
    ) -> Result<Vec<f64>> {
        let inlined = diagram.inline()?;
        let tolerance = self.tolerance.unwrap_or_else(|| default_tolerance(&inlined));
        ensure!(tolerance >= 0.0, Attribute, "the tolerance must be zero or more, not {tolerance}");
        let least_scale = self.least_scale;
        let mut trial =
            Trial { diagram: inlined, inputs, rounded: Vec::new(), backend, reference, tolerance, least_scale };
        // The diagram as it is comes first: a wire that is looked at cannot be fused away.
        let mut wires = trial.diagram.graph().targets().to_vec();
        let mut gaps = trial.gaps(diagram)?;
        if self.allows_for_roundings && gaps.iter().any(|gap| gap.error > tolerance) {
            trial.rounded = roundings::rounded_wires(&trial.diagram, &trial.working_boxes());
        }
        if !trial.rounded.is_empty() {
            gaps = trial.gaps(&trial.diagram)?;
            wires.extend(&trial.rounded);
        }
        let outputs = diagram.outputs();
        let Some(first) = gaps.iter().position(|gap| gap.error > tolerance) else {
            return Ok(gaps[..outputs.len()].iter().map(|gap| gap.error).collect());
        };
        let parting = match trial.first_exposed()? {
            Some(parting) => trial.report(parting),
            None => {
                let note =
                    "the wires agree when each is looked at, so a kernel that fuses ops or works in place is at fault";
                trial.report(trial.first_fused((wires[first], gaps[first].clone()))?).note(note)
            }
        };
        Err(match outputs.get(first) {
            Some(output) => parting.note(format!("the output `{}` differs: {}", output.name(), gaps[first].place)),
            None => parting.note("the difference reaches a rounding, and through it the outputs"),
        })
    }
}

fn default_tolerance(diagram: &Diagram) -> f64 {
    let definitions = diagram.definitions();
    let bodies = std::iter::once(diagram).chain(definitions.iter().map(|definition| definition.diagram()));
    let computed = bodies.flat_map(Diagram::boxes).filter(|operation| operation.name() != "param");
    let tolerance = |dtype| match dtype {
        DType::BF16 => 3e-2,
        DType::F16 => 4e-3,
        _ => 0.0,
    };
    computed.flat_map(|operation| operation.results()).map(|port| tolerance(port.ty().dtype())).fold(1e-4, f64::max)
}
