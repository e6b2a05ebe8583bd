//! Tests that choose the instruction set, which the public API leaves to the environment.

mod blocks;
#[cfg(unix)]
mod forks;
mod fusion;
mod gradients;
mod manners;
mod maths;
mod narrow;
mod pages;
mod pictures;
pub(super) mod shortage;

use super::Native;
use super::simd::Isa;
use crate::{Builder, DType, Diagram, Ndarray, Scalar, Tensor, Type, Weights, Wire};

const CLOSE: f64 = 2e-6;

fn input<'g>(g: &'g Builder, name: &str, shape: &[usize]) -> Wire<'g> {
    g.input(name, Type::new(DType::F32, shape))
}

#[test]
fn the_kernels_conform() {
    crate::conformance::check(Native::with_threads(2)).unwrap();
}

/// Seeded values in -1..1.
fn random(rng: &mut fastrand::Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let draw = |_| match dtype {
        DType::Bool => Scalar::Bool(rng.bool()),
        DType::I8 => rng.i8(-127..=127).into(),
        DType::U8 => rng.u8(..).into(),
        DType::I64 => rng.i64(-5..5).into(),
        _ => (rng.f32() * 2.0 - 1.0).into(),
    };
    let values: Vec<Scalar> = (0..shape.iter().product()).map(draw).collect();
    Tensor::from_scalars(dtype, shape, &values).unwrap()
}

/// A diagram with random inputs, and random weights whose floats are `stored` in some dtype.
struct Case {
    diagram: Diagram,
    weights: Weights,
    inputs: Vec<Tensor>,
}

impl Case {
    fn new(stored: DType, build: impl for<'g> Fn(&'g Builder) -> Vec<Wire<'g>>) -> Case {
        let g = Builder::new();
        let diagram =
            g.finish(build(&g).into_iter().enumerate().map(|(index, wire)| (format!("y{index}"), wire))).unwrap();
        let rng = &mut fastrand::Rng::with_seed(7);
        let mut fill = |port: &crate::Port, floats: DType| {
            let dtype = if port.ty().dtype() == DType::F32 { floats } else { port.ty().dtype() };
            random(rng, dtype, &port.ty().sizes().unwrap())
        };
        let weights = diagram.params().iter().map(|param| (param.name().to_owned(), fill(param, stored))).collect();
        let inputs = diagram.inputs().iter().map(|input| fill(input, DType::F32)).collect();
        Case { diagram, weights, inputs }
    }

    /// Turns to the gradients of one output, for every input of floats.
    fn differentiate(&mut self, output: &str) {
        let inputs = self.diagram.inputs();
        let floats = inputs.iter().filter(|port| port.ty().dtype().is_float()).map(|port| port.name());
        self.diagram = self.diagram.grad(output, &Vec::from_iter(floats)).unwrap();
    }

    fn run(&self, backend: Native) -> Vec<Tensor> {
        self.diagram.prepare(backend, &self.weights).unwrap().run(&self.inputs).unwrap()
    }

    /// The plan has these kernels, gives what the unfused diagram does, and gives the same bits everywhere.
    #[track_caller]
    fn check(&self, kernels: &[&str], tolerance: f64) {
        let plan = self.diagram.prepare(Native::with_threads(1), &self.weights).unwrap().to_string();
        kernels.iter().for_each(|kernel| assert!(plan.contains(kernel), "no `{kernel}` in {plan}"));
        let wanted = self.diagram.prepare(Ndarray::new(), &self.weights).unwrap().run(&self.inputs).unwrap();
        let first = self.run(Native::with_threads(1));
        for (got, wanted) in first.iter().zip(&wanted) {
            assert_eq!(got.ty(), wanted.ty());
            let scale = wanted.scalars().map(|value| value.to_f64().abs()).fold(1.0, f64::max);
            for (position, (a, b)) in got.scalars().zip(wanted.scalars()).enumerate() {
                assert!(
                    (a.to_f64() - b.to_f64()).abs() <= tolerance * scale,
                    "element {position} is {a}, not {b}, in {plan}"
                );
            }
        }
        for (isa, threads) in Isa::available().into_iter().zip([3, 2, 5]) {
            assert!(
                self.run(Native::on(isa, threads)) == first,
                "other bits on {isa:?} with {threads} threads in {plan}"
            );
        }
    }
}
