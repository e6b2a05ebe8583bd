//! Running one diagram on two backends, and finding where they part.

mod roundings;

use open_hypergraphs::lax::NodeId;

use crate::diagram::{Diagram, Operation, PortLabel};
use crate::error::{Error, Result, ensure, error, listed};
use crate::interpreter::Backend;
use crate::tensor::Tensor;
use crate::types::{DType, Scalar};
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

/// The largest error in a tensor.
#[derive(Clone)]
pub(super) struct Gap {
    pub error: f64,
    /// Where it is, in words.
    pub place: String,
}

impl Gap {
    pub fn between(got: &Tensor, wanted: &Tensor, least_scale: f64) -> Gap {
        if got.ty() != wanted.ty() {
            return Gap { error: f64::INFINITY, place: format!("it is {}, not {}", got.ty(), wanted.ty()) };
        }
        let sizes = wanted.scalars().flat_map(parts).map(f64::abs);
        let mut sizes: Vec<f64> = sizes.filter(|size| size.is_finite() && *size > 0.0).collect();
        let middle = sizes.len() / 2;
        let median = if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 };
        let mut worst = (0.0, None);
        for (position, (a, b)) in got.scalars().zip(wanted.scalars()).enumerate() {
            let error = relative_error(a, b, median.max(least_scale));
            if error > worst.0 {
                worst = (error, Some((position, a, b)));
            }
        }
        let place = |(position, a, b): (usize, Scalar, Scalar)| {
            let shape = got.shape();
            let index =
                (0..shape.len()).map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
            format!("element [{}] is {a}, not {b}", listed(index))
        };
        Gap { error: worst.0, place: worst.1.map(place).unwrap_or_default() }
    }
}

fn parts(value: Scalar) -> [f64; 2] {
    if let Scalar::Complex(re, im) = value { [re, im] } else { [value.to_f64(), 0.0] }
}

pub(super) fn relative_error(got: Scalar, wanted: Scalar, least_scale: f64) -> f64 {
    if matches!(wanted, Scalar::Bool(_) | Scalar::Int(_)) {
        return if got == wanted { 0.0 } else { f64::INFINITY };
    }
    let scale = parts(wanted).map(f64::abs).into_iter().filter(|size| size.is_finite()).fold(least_scale, f64::max);
    let error = |(a, b): (f64, f64)| match (a - b).abs() {
        _ if a == b || a.is_nan() && b.is_nan() => 0.0,
        distance if distance.is_finite() => distance / scale,
        _ => f64::INFINITY,
    };
    parts(got).into_iter().zip(parts(wanted)).map(error).fold(0.0, f64::max)
}

fn with_outputs(diagram: &Diagram, wires: &[NodeId]) -> Diagram {
    let mut exposed = diagram.clone();
    exposed.graph_mut().set_outputs(wires.iter().map(|&wire| (PortLabel::named(""), wire)));
    exposed
}

/// A wire on which the backends differ.
type Parting = (NodeId, Gap);

struct Trial<'a> {
    /// With its calls inlined, so that the wires within them can be looked at.
    diagram: Diagram,
    inputs: &'a [Tensor],
    /// The wires at whose roundings the reference takes over the backend's values.
    rounded: Vec<NodeId>,
    backend: Runner<'a>,
    reference: Runner<'a>,
    tolerance: f64,
    least_scale: f64,
}

impl Trial<'_> {
    /// A gap for each output, and then for each rounded wire.
    fn gaps(&self, diagram: &Diagram) -> Result<Vec<Gap>> {
        let on_backend = |diagram: &Diagram| {
            (self.backend)(diagram, self.inputs).map_err(|cause| cause.note("the reference backend has no such error"))
        };
        let (got, wanted) = if self.rounded.is_empty() {
            let wanted = (self.reference)(diagram, self.inputs)?;
            (on_backend(diagram)?, wanted)
        } else {
            // The outputs come from a run of their own, in which nothing else is looked at.
            let outputs = diagram.graph().targets();
            let exposed = with_outputs(diagram, &[outputs, &self.rounded].concat());
            let rounded = on_backend(&exposed)?.split_off(outputs.len());
            let fed = roundings::fed_from_outside(&exposed, &self.rounded)?;
            let wanted = (self.reference)(&fed, &[self.inputs, &rounded].concat())?;
            ([on_backend(diagram)?, rounded].concat(), wanted)
        };
        Ok(got.iter().zip(&wanted).map(|(got, wanted)| Gap::between(got, wanted, self.least_scale)).collect())
    }

    /// Runs the diagram with these wires for its outputs, and gives the first that differs.
    fn first_among(&self, wires: &[NodeId]) -> Result<Option<Parting>> {
        let gaps = self.gaps(&with_outputs(&self.diagram, wires))?;
        Ok(wires.iter().copied().zip(gaps).find(|(_, gap)| gap.error > self.tolerance))
    }

    /// The boxes that compute something an output depends on, in order.
    fn working_boxes(&self) -> Vec<Operation<'_>> {
        let live = self.diagram.graph().live_wires();
        let works = |operation: &Operation| operation.edge.targets.iter().any(|wire| live[wire.0]);
        self.diagram.boxes().filter(|operation| operation.name() != "param" && works(operation)).collect()
    }

    /// All in one run: a wire left out could be fused, and a later one would take the blame.
    fn first_exposed(&self) -> Result<Option<Parting>> {
        let wires: Vec<NodeId> = self.working_boxes().iter().flat_map(|each| each.edge.targets.clone()).collect();
        self.first_among(&wires)
    }

    /// Bisects on where to cut the diagram short. Only the wires that cross a cut are looked at, so fusion survives.
    fn first_fused(&self, mut parting: Parting) -> Result<Parting> {
        let (boxes, graph) = (self.working_boxes(), self.diagram.graph());
        let (mut agrees, mut differs) = (0, boxes.len());
        while differs - agrees > 1 {
            let cut = agrees.midpoint(differs);
            let mut read_later = vec![false; graph.wire_count()];
            let reads = boxes[cut..].iter().flat_map(|each| &each.edge.sources).chain(graph.targets());
            reads.for_each(|wire| read_later[wire.0] = true);
            let made = boxes[..cut].iter().flat_map(|each| each.edge.targets.iter().copied());
            match self.first_among(&made.filter(|wire| read_later[wire.0]).collect::<Vec<_>>())? {
                Some(earlier) => (differs, parting) = (cut, earlier),
                None => agrees = cut,
            }
        }
        Ok(parting)
    }

    fn report(&self, (wire, gap): Parting) -> Error {
        let (name, tolerance) = (self.diagram.graph().name(wire), self.tolerance);
        let mut report = error!(Backend, "the backends part at the wire `{name}`: {}", gap.place);
        if let Some(producer) = self.diagram.boxes().find(|operation| operation.edge.targets.contains(&wire)) {
            let operands = producer.operands().into_iter().map(|port| (port.name().to_owned(), port.ty().to_string()));
            report = report.at(producer.location().clone()).showing(producer.to_string(), &Vec::from_iter(operands));
        }
        if gap.error.is_finite() {
            report = report.note(format!("the error is {:.1e}; the tolerance is {tolerance:.1e}", gap.error));
        }
        report
    }
}
