//! Gradients against finite differences, and the laws that they keep.

mod control;
mod laws;
mod rules;

use fastrand::Rng;
use marline::{Builder, DType, Diagram, Native, Ndarray, Port, Scalar, Tensor, Type, Weights, Wire};

/// The sizes at which symbolic shapes are tried.
const SIZES: [(&str, usize); 3] = [("n", 3), ("m", 4), ("t", 5)];

/// A diagram with inputs `x0`, `x1`, ... of these types and outputs `y0`, `y1`, ...
fn diagram(types: &[&str], build: impl for<'g> Fn(&'g Builder, &[Wire<'g>]) -> Vec<Wire<'g>>) -> Diagram {
    let g = Builder::new();
    let inputs: Vec<Wire> = types.iter().enumerate().map(|(i, ty)| g.input(&format!("x{i}"), *ty)).collect();
    g.finish(build(&g, &inputs).into_iter().enumerate().map(|(i, y)| (format!("y{i}"), y))).unwrap()
}

fn run(diagram: &Diagram, inputs: &[Tensor], weights: &Weights) -> Vec<Tensor> {
    diagram.prepare(Ndarray::new(), weights).unwrap().run(inputs).unwrap()
}

/// Runs both backends, which have to agree.
fn run_both(diagram: &Diagram, inputs: &[Tensor], weights: &Weights) -> Vec<Tensor> {
    let plain = run(diagram, inputs, weights);
    let native = diagram.prepare(Native::with_threads(1), weights).unwrap().run(inputs).unwrap();
    for (plain, native) in plain.iter().zip(&native) {
        let tolerance = if plain.dtype() == DType::F64 { 1e-9 } else { 1e-5 };
        let agree =
            |(a, b): (f64, f64)| a == b || (a - b).abs() <= tolerance * (1.0 + a.abs()) || a.is_nan() && b.is_nan();
        assert!(numbers(plain).into_iter().zip(numbers(native)).all(agree), "{plain:?} and {native:?}\n{diagram}");
    }
    plain
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(Scalar::to_f64).collect()
}

/// Floats between -1 and 1, integers between -3 and 2, and either truth value.
fn random(rng: &mut Rng, ty: &Type) -> Tensor {
    let wire = Diagram::identity(std::slice::from_ref(ty)).unwrap();
    let sizes = SIZES.into_iter().filter(|(symbol, _)| wire.symbols().iter().any(|own| own == symbol));
    let settled = wire.substitute(sizes).unwrap().inputs();
    let shape: Vec<usize> = settled[0].ty().shape().iter().map(|dim| dim.constant().unwrap() as usize).collect();
    let element = |_| match ty.dtype() {
        DType::Bool => Scalar::Bool(rng.bool()),
        dtype if dtype.is_float() => Scalar::Float(2.0 * rng.f64() - 1.0),
        _ => Scalar::Int(rng.i128(-3..3)),
    };
    let elements: Vec<Scalar> = (0..shape.iter().product()).map(element).collect();
    Tensor::from_scalars(ty.dtype(), shape, &elements).unwrap()
}

/// The diagram followed by a scalar `loss` in which every element of every float output has a weight of its own.
fn with_loss(diagram: &Diagram) -> Diagram {
    let g = Builder::new();
    let outputs: Vec<Wire> = diagram.outputs().iter().map(|port| g.input(port.name(), port.ty().clone())).collect();
    let terms = outputs.iter().filter(|y| y.dtype().is_float()).map(|y| {
        let phases = g.arange(DType::F64, 0, y.ty().count(), 1);
        (y.reshape([y.ty().count()]).assume(phases.shape()) * 0.3 + phases).sin().sum(..)
    });
    diagram.clone().then(&g.finish([("loss", terms.reduce(|a, b| a + b).unwrap())]).unwrap()).unwrap()
}

/// Compares the gradient of each float input and param with a central difference, and gives the gradient's diagram
/// as a graph file keeps it.
#[track_caller]
fn assert_first_order(diagram: &Diagram, seed: u64) -> Diagram {
    const STEP: f64 = 1e-6;
    let (mut rng, loss, count) = (Rng::with_seed(seed), with_loss(diagram), diagram.inputs().len());
    let ports = [diagram.inputs(), diagram.params()].concat();
    let point: Vec<Tensor> = ports.iter().map(|port| random(&mut rng, port.ty())).collect();
    let weights = |point: &[Tensor]| ports.iter().map(Port::name).zip(point.iter().cloned()).skip(count).collect();
    let loss_at = |point: &[Tensor]| numbers(&run(&loss, &point[..count], &weights(point))[0])[0];
    let floats: Vec<usize> = (0..ports.len()).filter(|&i| ports[i].ty().dtype().is_float()).collect();
    let gradient = loss.grad("loss", &floats.iter().map(|&i| ports[i].name()).collect::<Vec<_>>()).unwrap();
    let gradient = Diagram::from_json(&gradient.to_json().unwrap()).unwrap();
    let outputs = run_both(&gradient, &point[..count], &weights(&point));
    assert_eq!(numbers(&outputs[0]), [loss_at(&point)]);
    for ((&i, got), port) in floats.iter().zip(&outputs[1..]).zip(&gradient.outputs()[1..]) {
        assert_eq!(port.ty(), ports[i].ty());
        let direction = numbers(&random(&mut rng, ports[i].ty()));
        let [high, low] = [STEP, -STEP].map(|step| {
            let mut moved = point.clone();
            let elements = numbers(&point[i]).into_iter().zip(&direction).map(|(x, dx)| x + step * dx);
            moved[i] = Tensor::new(point[i].shape(), elements.collect()).unwrap();
            loss_at(&moved)
        });
        let slope: f64 = numbers(got).iter().zip(&direction).map(|(g, dx)| g * dx).sum();
        let expected = (high - low) / (2.0 * STEP);
        assert!(
            (slope - expected).abs() <= 1e-6 * (1.0 + expected.abs()),
            "{port}: {slope}, not {expected}\n{diagram}"
        );
    }
    gradient
}

#[track_caller]
fn assert_two_orders(diagram: &Diagram, seed: u64) {
    assert_first_order(&assert_first_order(diagram, seed), seed);
}
