//! Running a diagram that a file gave, on made-up values.

use std::hint::black_box;

use marline::{Backend, DType, Diagram, Dim, Native, Ndarray, Port, Scalar, Tensor, Weights};

/// Instrumented code is slow: with these, what is merely large is not mistaken for a hang.
const MOST_ELEMENTS: i64 = 1 << 16;
const MOST_FLOPS: i64 = 1 << 21;
const MOST_TURNS: u64 = 8;

/// Runs it on both backends with this size for every symbol, unless it is too large. Missing params are made up.
pub fn run(diagram: &Diagram, weights: &Weights, size: usize) -> Option<()> {
    let sized = if_small(diagram, size)?;
    // A definition has symbols of its own, and its tensors do not show in the caller.
    diagram.definitions().iter().try_for_each(|definition| if_small(definition.diagram(), size).map(drop))?;

    let inputs: Vec<Tensor> = sized.inputs().iter().map(|port| made_up(port, size)).collect::<Option<_>>()?;
    let mut weights = weights.clone();
    for param in sized.params() {
        if !weights.contains(param.name()) {
            weights.insert(param.name(), made_up(&param, size)?);
        }
    }
    let symbols = diagram.symbols();
    let sizes = Vec::from_iter(symbols.iter().map(|symbol| (symbol.as_str(), size)));
    run_on(Native::with_threads(1), diagram, &weights, &inputs, &sizes);
    run_on(Ndarray::new(), diagram, &weights, &inputs, &sizes);
    Some(())
}

fn run_on(backend: impl Backend, diagram: &Diagram, weights: &Weights, inputs: &[Tensor], sizes: &[(&str, usize)]) {
    let program = diagram.prepare(backend, weights);
    black_box(program.and_then(|program| program.with_turn_limit(MOST_TURNS).run_with(inputs, sizes)).ok());
}

/// The diagram at this size. What is computed from data cannot be known here, and is let through.
fn if_small(diagram: &Diagram, size: usize) -> Option<Diagram> {
    let sized = diagram.substitute(diagram.symbols().iter().map(|symbol| (symbol.as_str(), size))).ok()?;
    let within = |dim: Dim, most: i64| dim.constant().is_none_or(|count| count <= most);
    let mut ports = sized.inputs().into_iter().chain(sized.boxes().flat_map(|operation| operation.results()));
    let is_small =
        ports.all(|port| within(port.ty().count(), MOST_ELEMENTS)) && within(sized.cost().ok()?.flops(), MOST_FLOPS);
    drop(ports);
    is_small.then_some(sized)
}

/// Mostly values that are good as indices, so that a run gets past its first `gather`. At size 3 some are not.
fn made_up(port: &Port, size: usize) -> Option<Tensor> {
    let dtype = port.ty().dtype();
    let shape = port.ty().shape().iter().map(|dim| usize::try_from(dim.constant()?).ok());
    let shape: Vec<usize> = shape.collect::<Option<_>>()?;
    let count = port.ty().count().constant().filter(|&count| count <= MOST_ELEMENTS)?;
    let value = |at: i64| match dtype {
        DType::Bool => Scalar::from(at % 2 == 0),
        _ if dtype.is_float() && size == 3 => [0.5, f64::NAN, -1e4, f64::INFINITY][at as usize % 4].into(),
        _ if dtype.is_float() => (at as f64 % 5.0 - 1.5).into(),
        _ if size == 3 => (at * 37 % 101).into(),
        _ => ((at + 1) % 2).into(),
    };
    Tensor::from_scalars(dtype, shape, &Vec::from_iter((0..count).map(value))).ok()
}
