//! Every ONNX op's values and slopes, for the cases in `onnx_answers.txt` and `onnx_values.txt`.

use std::collections::BTreeSet;

use marline::{DType, Diagram, Native, Ndarray, Program, Tensor, Weights, onnx};

use crate::onnx_ops::parse;
use crate::onnx_writer::{Graph, assert_close, run};

/// Zero, the kinks of the ops' defaults and of the cases' settings, and places where `exp` overflows.
const PROBES: [f64; 13] = [0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -2.5, 3.0, -3.0, 100.0, -100.0, 1e4, -1e4];
const STEP: f64 = 1e-6;

/// Bodies of loops.
const SUMMING: &str = "v = Gather x i; next = Add sum v; still = Identity on; row = Mul next v";
const DOUBLING: &str = "next = Add v v; still = Less next 20.0; row = Neg next";
const PEELING: &str =
    "from = Unsqueeze i [0]; to = Add from [1]; v = Slice x from to; next = Add sum v; still = Less i 1";

struct Case {
    opset: i64,
    x: Tensor,
    nodes: &'static str,
    y: Tensor,
}

const WITH_SLOPES: &str = include_str!("onnx_answers.txt");
const WITHOUT_SLOPES: &str = include_str!("onnx_values.txt");

fn all_cases() -> impl Iterator<Item = Case> {
    cases(WITH_SLOPES).chain(cases(WITHOUT_SLOPES))
}

fn cases(text: &'static str) -> impl Iterator<Item = Case> {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| {
        let [opset, x, nodes, y] = Vec::from_iter(line.split(" | ")).try_into().unwrap();
        Case { opset: opset.parse().unwrap(), x: parse(x), nodes, y: parse(y) }
    })
}

impl Case {
    /// The last op, and any that give a sequence, which no case can end with.
    fn ops(self) -> impl Iterator<Item = &'static str> {
        let ops = self.nodes.rsplit(';').map(|node| node.split_once(" = ").unwrap().1.split(' ').next().unwrap());
        ops.enumerate().filter(|(index, op)| *index == 0 || op.contains("Sequence")).map(|(_, op)| op)
    }

    fn graph(&self, dtype: DType) -> Graph {
        let graph = Graph::new(&format!("x: {}", self.x.ty().with_dtype(dtype)));
        let graph = if dtype == DType::F64 { graph.in_f64() } else { graph };
        let turn = |carry: &str, nodes| Graph::new(&format!("i: i64[]; on: bool[]; {carry}")).nodes(nodes);
        graph
            .subgraph("DOUBLED", Graph::new("").nodes("t = Add x x").outputs("t"))
            .subgraph("NEGATED", Graph::new("").nodes("e = Neg x").outputs("e"))
            .subgraph("PRODUCT", Graph::new("p: f32[]; row: f32[]").nodes("next = Mul p row").outputs("next next"))
            .subgraph("SUMMING", turn("sum: f32[]", SUMMING).outputs("still next row"))
            .subgraph("DOUBLING", turn("v: f32[]", DOUBLING).outputs("still next row"))
            .subgraph("PEELING", turn("sum: f32[1]", PEELING).outputs("still next"))
            .nodes(self.nodes)
    }

    fn import(&self, dtype: DType) -> (Diagram, Weights) {
        let imported = self.graph(dtype).outputs("y").model(self.opset).import();
        imported.unwrap_or_else(|cause| panic!("{}: {cause}", self.nodes))
    }
}

#[test]
fn every_op_has_a_case() {
    let tested: BTreeSet<&str> = all_cases().flat_map(Case::ops).collect();
    let untested: Vec<_> = onnx::supported_ops().into_iter().filter(|op| !tested.contains(op)).collect();
    assert!(untested.is_empty(), "add {untested:?} to onnx_answers.txt");
}

#[test]
fn values() {
    for case in all_cases() {
        let imported = case.import(case.x.dtype());
        let native = imported.0.prepare(Native::new(), &imported.1).unwrap();
        for results in [run(&imported, std::slice::from_ref(&case.x)), native.run(std::slice::from_ref(&case.x))] {
            assert_close(&results.unwrap()[0], &case.y, case.nodes);
        }
    }
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(|number| number.to_f64()).collect()
}

/// A weighted sum of a case's `y`: its gradient in `f32`, and its differences in `f64`.
struct Slopes {
    shape: Vec<usize>,
    seed: Vec<f64>,
    gradient: Program<Ndarray>,
    precise: Program<Ndarray>,
}

impl Slopes {
    fn of(case: &Case) -> Slopes {
        // Falling weights keep a sum of sorted elements convex, so that the rule for kinks holds at ties too.
        let seed: Vec<f32> = (0..case.y.len()).map(|index| 8.0 / (4.0 + index as f32)).collect();
        let seed = Tensor::new(case.y.shape(), seed).unwrap();
        let graph = case.graph(DType::F32).with("seed", seed.clone());
        let graph = graph.nodes("weighted = Mul y seed; loss = ReduceSum weighted keepdims=0").outputs("loss");
        let (diagram, weights) = graph.model(case.opset).import().unwrap();
        let gradient = diagram.grad("loss", &["x"]).unwrap().prepare(Ndarray::new(), &weights).unwrap();
        let (diagram, weights) = case.import(DType::F64);
        let precise = diagram.prepare(Ndarray::new(), &weights).unwrap();
        Slopes { shape: case.x.shape().to_vec(), seed: numbers(&seed), gradient, precise }
    }

    /// `None` if the sum is not finite at `x`.
    fn derived(&self, x: &[f64]) -> Option<Vec<f64>> {
        let x = Tensor::new(&self.shape[..], x.iter().map(|&x| x as f32).collect()).unwrap();
        let results = self.gradient.run(&[x]).unwrap();
        numbers(&results[0])[0].is_finite().then(|| numbers(&results[1]))
    }

    /// The slope on the side that `step` points to; `None` at a jump, or at the edge of the domain.
    fn measured(&self, x: &[f64], index: usize, step: f64) -> Option<f64> {
        let y = |step: f64| {
            let mut x = x.to_vec();
            x[index] += step;
            numbers(&self.precise.run(&[Tensor::new(&self.shape[..], x).unwrap()]).unwrap()[0])
        };
        let start = y(0.0);
        let quotient = |step: f64| {
            let changes = y(step).into_iter().zip(&start).map(|(after, before)| after - before);
            changes.zip(&self.seed).map(|(change, weight)| change * weight / step).sum::<f64>()
        };
        let (near, far) = (quotient(step), quotient(2.0 * step));
        ((near - far).abs() <= tolerance(near)).then_some(near)
    }
}

fn tolerance(slope: f64) -> f64 {
    1e-3 * (1.0 + slope.abs())
}

/// At a kink, any slope between those of the two sides is right.
#[test]
fn slopes_at_zero_at_kinks_and_far_out() {
    let (mut compared, mut faults) = (0, Vec::new());
    for case in cases(WITH_SLOPES).filter(|case| case.x.dtype() == DType::F32 && case.y.dtype() == DType::F32) {
        let (slopes, own) = (Slopes::of(&case), numbers(&case.x));
        let probed = PROBES.map(|probe| [&[probe], &own[1..]].concat());
        for x in probed.into_iter().chain([vec![0.0; own.len()], vec![1.0; own.len()], own]) {
            for (index, derived) in slopes.derived(&x).unwrap_or_default().into_iter().enumerate() {
                let is_right = match [-STEP, STEP].map(|step| slopes.measured(&x, index, step)) {
                    [Some(left), Some(right)] => {
                        compared += 1;
                        (left.min(right) - tolerance(left)..=left.max(right) + tolerance(right)).contains(&derived)
                    }
                    _ => !derived.is_nan(),
                };
                faults.extend((!is_right).then(|| format!("`{}` has {derived} for {index} of {x:?}", case.nodes)));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(compared > 8000, "only {compared} slopes were compared");
}
