//! Running a diagram in a test: on both backends, which have to agree.

use marline::{Builder, Diagram, Native, Ndarray, Result, Tensor, Weights, Wire};

/// The outputs or the error, once both backends have given the same bits or the same kind of error.
pub fn try_run(diagram: &Diagram, weights: &Weights, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let plain = diagram.prepare(Ndarray::new(), weights).and_then(|program| program.run(inputs));
    let native = diagram.prepare(Native::new(), weights).and_then(|program| program.run(inputs));
    match (&plain, &native) {
        (Ok(plain), Ok(native)) => assert_eq!(plain, native, "{diagram}"),
        (Err(plain), Err(native)) => assert_eq!(plain.kind(), native.kind(), "{plain}\n{native}"),
        _ => panic!("ndarray gives {plain:?}, but native gives {native:?}"),
    }
    native
}

pub fn run(diagram: &Diagram, inputs: &[Tensor]) -> Vec<Tensor> {
    try_run(diagram, &Weights::new(), inputs).unwrap()
}

/// The diagram whose inputs `x0`, `x1`.. have these types, and whose outputs are `y0`, `y1`..
pub fn try_build(
    types: &[&str],
    body: impl for<'g> FnOnce(&'g Builder, &[Wire<'g>]) -> Vec<Wire<'g>>,
) -> Result<Diagram> {
    let g = Builder::new();
    let inputs: Vec<Wire> = types.iter().enumerate().map(|(index, &ty)| g.input(&format!("x{index}"), ty)).collect();
    g.finish(body(&g, &inputs).into_iter().enumerate().map(|(index, wire)| (format!("y{index}"), wire)))
}

pub fn build(types: &[&str], body: impl for<'g> FnOnce(&'g Builder, &[Wire<'g>]) -> Vec<Wire<'g>>) -> Diagram {
    try_build(types, body).unwrap()
}

pub fn floats<const N: usize>(shape: [usize; N], elements: &[f32]) -> Tensor {
    Tensor::new(shape, elements.to_vec()).unwrap()
}

/// 0, 1, 2.. in this shape.
pub fn counting<const N: usize>(shape: [usize; N]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|i: usize| i as f32).collect()).unwrap()
}
