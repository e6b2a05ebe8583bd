//! The shapes of program that a backend's compilers are offered: whole ops, epilogues, siblings, regions and custom ops.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;

use super::data::uniform;
use super::{Subject, agree};
use crate::backend::WithKernels;
use crate::diagram::{Builder, Diagram, Wire};
use crate::error::{Result, ensure};
use crate::interpreter::Backend;
use crate::ops::attention::Attention;
use crate::ops::conv::Conv;
use crate::ops::reduce::keepdims;
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::Weights;

const TOLERANCE: f64 = 1e-4;
const TYPE: &str = "f32[2, rows, 8]";

/// From `x` of [`TYPE`] to the outputs.
type Case = for<'g> fn(&'g Builder, Wire<'g>) -> Vec<Wire<'g>>;

const CASES: [(&str, Case); 9] = [
    ("a region whose inputs broadcast and convert", |g, x| {
        let column = x.narrow(2, 0, 1).cast(DType::F16).cast(DType::F32);
        vec![(x.gt(column) | x.lt(-0.5)).select(x.sigmoid() * g.param("row", [8]), column.gelu())]
    }),
    ("a region with a wire that is read outside it", |_, x| {
        let inner = x.tanh() * x;
        vec![(inner + 1.0).rsqrt(), inner]
    }),
    ("regions that end in reductions", |g, x| {
        vec![(x * g.param("row", [8])).sum(-1), x.relu().sum([1, 2]), (x * x).min(-1)]
    }),
    ("an epilogue that reads its product twice, and the left factor", |g, x| {
        let y = x.matmul(g.param("w", [8, 8]));
        vec![y.silu() * y + x]
    }),
    ("more siblings than one group holds", |g, x| {
        let sibling = |width: usize| {
            x.matmul(g.param(&format!("w{width}"), [width, 8]).t()) + g.param(&format!("b{width}"), [width])
        };
        (6..12).map(|width| sibling(width).relu()).collect()
    }),
    ("one param under several views", |g, x| {
        let (table, ids) = (g.param("table", [8, 8]), g.constant(Tensor::vector(vec![3i64, -1, 3])));
        vec![x.matmul(table.t()), x.matmul(table), x.matmul(table.narrow(1, 2, 3)), table.gather(ids, 0), table.sum(0)]
    }),
    ("a convolution with a bias and an epilogue", |g, x| {
        let y = x.t().conv(g.param("w", [8, 8, 3]), Some(g.param("b", [8])), Conv::default().padding([[3, 3]]));
        vec![(y * g.param("scale", [8, 1])).relu()]
    }),
    ("a norm and a gelu that are spelt out", |g, x| {
        let centred = x - x.mean(keepdims(-1));
        let y =
            centred / ((centred * centred).mean(keepdims(-1)) + 0.25).sqrt() * g.param("w", [8]) + g.param("b", [8]);
        vec![y * 0.5 * (1.0 + (y / std::f64::consts::SQRT_2).erf())]
    }),
    ("attentions in which a query sees nothing", |g, x| {
        let position = g.arange(DType::I64, 0, x.dim(1), 1);
        let (earlier, heads) = (position.lt(position.unsqueeze(1)), x.unsqueeze(1));
        let spelt = |fill: f64| earlier.select(x.matmul(x.t()) * 0.5, fill).softmax(-1).matmul(x);
        let whole = |settings| heads.attention(heads, heads, Some(earlier), settings);
        vec![spelt(-1e9), whole(Attention::default()), whole(Attention::default().fill(f64::NEG_INFINITY))]
    }),
];

fn diagram(case: impl for<'g> FnOnce(&'g Builder, Wire<'g>) -> Vec<Wire<'g>>) -> Result<Diagram> {
    let g = Builder::new();
    let outputs = case(&g, g.input("x", TYPE));
    g.finish(outputs.into_iter().enumerate().map(|(index, wire)| (format!("result{index}"), wire)))
}

pub(super) fn check(subject: Subject) -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    for (name, case) in CASES {
        let diagram = diagram(case)?;
        for (stored, rows) in [(DType::F32, 19), (DType::BF16, 1), (DType::F16, 0)] {
            let mut weights = Weights::new();
            for param in diagram.params() {
                weights.insert(param.name(), uniform(rng, stored, &param.ty().sizes().unwrap_or_default())?);
            }
            let agreement = agree(subject, &diagram, &weights, &[uniform(rng, DType::F32, &[2, rows, 8])?], TOLERANCE);
            agreement.map_err(|cause| cause.note(format!("in {name}, with {rows} rows and weights of {stored}")))?;
        }
    }
    Ok(())
}

/// A custom op runs as its body, or as a kernel that is given views as dense tensors, among ops that may be fused.
pub(super) fn check_custom_ops(backend: impl Backend + Clone) -> Result<()> {
    let g = Builder::new();
    let x = g.input("x", "f32[a, b, c]");
    let op = g.finish([("twice", x * 2.0), ("squared", x * x)])?.custom_op("twice_and_squared")?;
    let diagram = diagram(|g, x| {
        let [twice, squared] = g.root().call_n(&op, &[x.tanh().t()]);
        vec![(twice + squared).exp()]
    })?;
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let with_kernel = WithKernels::new(backend.clone()).kernel(&op, move |operands, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        let (x, shape) = (operands[0].as_slice::<f32>()?, operands[0].shape());
        Ok(vec![
            Tensor::new(shape, x.iter().map(|x| x * 2.0).collect())?,
            Tensor::new(shape, x.iter().map(|x| x * x).collect())?,
        ])
    });
    let inputs = [uniform(&mut Rng::with_seed(0), DType::F32, &[2, 5, 8])?];
    let as_body: Subject = &|diagram, weights, inputs| diagram.prepare(backend.clone(), weights)?.run(inputs);
    let as_kernel: Subject = &|diagram, weights, inputs| diagram.prepare(with_kernel.clone(), weights)?.run(inputs);
    for subject in [as_body, as_kernel] {
        agree(subject, &diagram, &Weights::new(), &inputs, TOLERANCE).map_err(|cause| cause.note("in a custom op"))?;
    }
    ensure!(runs.load(Ordering::Relaxed) > 0, Backend, "the kernel of a custom op never ran");
    Ok(())
}
