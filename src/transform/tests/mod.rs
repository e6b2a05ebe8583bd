//! The laws of `vmap`, `jvp` and `checkpoint`, on every op's known answers, on random programs and on control flow.

mod checkpoint;
mod einsum;
mod jvp;
mod vmap;
mod vmap_control;

use fastrand::Rng;

use crate::diagram::PortLabel;
use crate::{
    Backend, Builder, DType, Definition, Diagram, Native, Ndarray, Result, Scalar, Tensor, Type, Weights, Wire,
};

/// A diagram with inputs `x0`, `x1`, ... of these types and outputs `y0`, `y1`, ...
fn diagram(types: &[&str], build: impl for<'g> Fn(&'g Builder, &[Wire<'g>]) -> Vec<Wire<'g>>) -> Diagram {
    let g = Builder::new();
    let inputs: Vec<Wire> = types.iter().enumerate().map(|(i, ty)| g.input(&format!("x{i}"), *ty)).collect();
    g.finish(build(&g, &inputs).into_iter().enumerate().map(|(i, y)| (format!("y{i}"), y))).unwrap()
}

fn definition(
    name: &str,
    types: &[&str],
    build: impl for<'g> Fn(&'g Builder, &[Wire<'g>]) -> Vec<Wire<'g>>,
) -> Definition {
    diagram(types, build).define(name)
}

/// With the ports `p0`, `p1`, ..., since those of the known answers have no names.
fn with_named_ports(diagram: &Diagram) -> Diagram {
    let mut named = diagram.clone();
    for (index, port) in named.graph_mut().port_labels_mut().enumerate() {
        *port = PortLabel::named(&format!("p{index}"));
    }
    named
}

fn input_names(diagram: &Diagram, positions: &[usize]) -> Vec<String> {
    positions.iter().map(|&position| diagram.inputs()[position].name().to_owned()).collect()
}

fn native() -> Native {
    Native::with_threads(1)
}

fn run_on(backend: impl Backend, diagram: &Diagram, weights: &Weights, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    diagram.prepare(backend, weights)?.run(inputs)
}

#[track_caller]
fn run(diagram: &Diagram, weights: &Weights, inputs: &[Tensor]) -> Vec<Tensor> {
    run_on(Ndarray::new(), diagram, weights, inputs).unwrap()
}

/// As a graph file keeps it.
#[track_caller]
fn saved(diagram: &Diagram) -> Diagram {
    Diagram::from_json(&diagram.to_json().unwrap()).unwrap()
}

/// The names of the steps that the native backend runs, but for those that only view a value.
fn kernels(diagram: &Diagram, weights: &Weights) -> Vec<String> {
    let plan = diagram.prepare(native(), weights).unwrap().to_string();
    let names = plan.lines().filter_map(|line| line.split_once(" = ")?.1.split('(').next());
    names.filter(|name| !["reshape", "permute", "broadcast", "slice"].contains(name)).map(str::to_owned).collect()
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(Scalar::to_f64).collect()
}

/// Floats between -1 and 1, the integers 0 to 2, and either truth value.
fn random(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let element = |_| match dtype {
        DType::Bool => Scalar::Bool(rng.bool()),
        dtype if dtype.is_integer() => Scalar::Int(rng.i128(0..3)),
        _ => Scalar::Float(2.0 * rng.f64() - 1.0),
    };
    Tensor::from_scalars(dtype, shape, &Vec::from_iter((0..shape.iter().product()).map(element))).unwrap()
}

fn random_like(rng: &mut Rng, tensor: &Tensor) -> Tensor {
    random(rng, tensor.dtype(), tensor.shape())
}

/// Every symbol is 4.
fn random_of(rng: &mut Rng, ty: &Type) -> Tensor {
    random(rng, ty.dtype(), &ty.substitute(&|_| Some(4.into())).sizes().unwrap())
}

fn random_inputs(rng: &mut Rng, diagram: &Diagram) -> Vec<Tensor> {
    diagram.inputs().iter().map(|port| random_of(rng, port.ty())).collect()
}

fn random_weights(rng: &mut Rng, diagram: &Diagram) -> Weights {
    diagram.params().iter().map(|port| (port.name(), random_of(rng, port.ty()))).collect()
}

fn is_close(got: Scalar, wanted: Scalar, tolerance: f64) -> bool {
    let near = |a: f64, b: f64| {
        a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance * (1.0 + b.abs().min(f64::MAX))
    };
    match (got, wanted) {
        (Scalar::Float(a), Scalar::Float(b)) => near(a, b),
        (Scalar::Complex(a, c), Scalar::Complex(b, d)) => near(a, b) && near(c, d),
        _ => got == wanted,
    }
}

#[track_caller]
fn assert_close(got: &[Tensor], wanted: &[Tensor], context: &Diagram) {
    assert_eq!(got.len(), wanted.len());
    for (got, wanted) in got.iter().zip(wanted) {
        let tolerance = if wanted.dtype() == DType::F64 { 1e-9 } else { 1e-4 };
        let agree =
            got.ty() == wanted.ty() && got.scalars().zip(wanted.scalars()).all(|(a, b)| is_close(a, b, tolerance));
        assert!(agree, "{got:?} is not {wanted:?}\n{context}");
    }
}

/// Tensors like `like`, along a new first axis.
fn stacked<'a>(like: &Tensor, rows: impl ExactSizeIterator<Item = &'a Tensor>) -> Tensor {
    let shape = [&[rows.len()], like.shape()].concat();
    Tensor::from_bytes(like.dtype(), shape, &Vec::from_iter(rows.flat_map(Tensor::as_bytes).copied())).unwrap()
}

/// Every choice of some of so many positions.
fn choices(count: usize) -> impl Iterator<Item = Vec<usize>> {
    (1..1usize << count).map(move |bits| (0..count).filter(|position| bits >> position & 1 == 1).collect())
}

/// A branch, a scan and a while, each with a param of its own and a carry that starts as a constant.
fn control_flow() -> Vec<Diagram> {
    let up = definition("up", &["f64[n]", "f64[n]"], |g, x| {
        vec![x[0].sin() * g.root().typed_param("gain", Type::new(DType::F64, ())), x[1]]
    });
    let down = definition("down", &["f64[n]", "f64[n]"], |_, x| vec![x[0] * x[1], x[1].exp()]);
    let cell = definition("cell", &["f64[n]", "f64[n]", "f64[n]", "f64[n]"], |g, x| {
        let next = g.scope("gate").branch(x[3].sum(..).gt(0), &up, &down, &[x[0] + x[3], x[2]]);
        vec![next[0].tanh(), x[1] + x[0], x[2], next[1] * x[1], x[2].cos()]
    });
    let turn = definition("turn", &["f64[n]", "f64[n]", "f64[]", "i64[]", "bool[]"], |g, x| {
        let gain = g.root().typed_param("gain", Type::new(DType::F64, ()));
        vec![(x[0] * x[1] + gain).sin(), x[1], x[2] + x[0].sum(..), x[3] - 1, x[3].gt(1)]
    });
    vec![
        diagram(&["bool[]", "f64[m]", "f64[m]"], |g, x| g.scope("choice").branch(x[0], &up, &down, &x[1..])),
        diagram(&["f64[m]", "f64[m]", "f64[t, m]"], |g, x| {
            g.scope("steps").scan(&cell, &[x[0], x[0].full_like(0), x[1]], &[x[2]])
        }),
        diagram(&["f64[m]", "f64[m]", "i64[]"], |g, x| {
            g.scope("turns").repeat_while(&turn, &[x[0], x[1], g.full(DType::F64, (), 0), x[2], x[2].gt(0)])
        }),
    ]
}

/// The diagram followed by a scalar `loss` that depends on every element of every float output.
fn with_loss(diagram: &Diagram) -> Diagram {
    let g = Builder::new();
    let outputs = g.splice(diagram, &g.inputs_of(diagram)).unwrap();
    let terms = outputs.iter().filter(|y| y.dtype().is_float()).map(|&y| (y + 0.3).sin().sum(..));
    g.finish([("loss", terms.reduce(|a, b| a + b).unwrap())]).unwrap()
}

/// Rounds in the forward pass, and has the derivative of `x * scale`.
fn straight_through() -> Definition {
    let body = diagram(&["f64[n]", "f64[]"], |_, x| vec![(x[0] * x[1] * 4.0).round() / 4.0]);
    let derivative = diagram(&["f64[n]", "f64[]", "f64[n]"], |_, x| vec![x[2] * x[1], (x[2] * x[0]).sum(..)]);
    body.custom_op("rounded").unwrap().with_derivative(derivative).unwrap()
}
