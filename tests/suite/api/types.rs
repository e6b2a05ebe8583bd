//! The public types: their variants, fields, traits and conversions, and the traits that users implement.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{Seek, Write};
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use std::str::FromStr;
use std::time::Duration;

use marline::*;

macro_rules! variants {
    ($($enumeration:ty: $($variant:ident),+;)*) => { $($(let _ = <$enumeration>::$variant;)+)* };
}

macro_rules! fields {
    ($($structure:ty { $($field:ident: $ty:ty),+ })*) => { $($(let _: fn($structure) -> $ty = |value| value.$field;)+)* };
}

macro_rules! implements {
    ($($($ty:ty),+: [$($bounds:tt)+];)*) => {$({
        fn holds<T: $($bounds)+>() {}
        $(holds::<$ty>();)+
    })*};
}

fn enums(primitive: Primitive) {
    variants! {
        draw::Direction: Right, Down;
        draw::Format: Svg, Html, Tikz, Dot;
        Combine: Replace, Add, Mul, Max, Min;
        DType: Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64;
        ErrorKind: Shape, DType, Axis, Attribute, Arity, Graph, Condition, Input, Weights, Value, Limit, Format, Io,
            Network, Model, Unsupported, Functor, Backend;
        MapOp: Neg, Abs, Sign, Floor, Ceil, Round, Exp, Expm1, Log, Log1p, Sqrt, Sin, Cos, Tanh, Erf, Atan, Not, Add,
            Sub, Mul, Div, Pow, FloorDiv, Mod, Maximum, Minimum, Eq, Ne, Lt, Le, And, Or, Xor, Where;
        Nan: Skip, First;
        Pool: Max, Min, Sum, Mean;
        Quantization: Q8;
        ReduceOp: Sum, Prod, Max, Min;
    }
    let _: &[DType] = DType::ALL;
    let _ = [ReduceOp::ArgMax(Nan::Skip), ReduceOp::ArgMin(Nan::Skip)];
    let _ = [Scalar::Bool(true), Scalar::Int(0i128), Scalar::Float(0f64), Scalar::Complex(0f64, 0f64)];
    match primitive {
        Primitive::Constant(tensor) => drop::<Tensor>(tensor),
        Primitive::Iota { start: 0i64, step: 1i64, .. } | Primitive::Map(MapOp::Neg) => {}
        Primitive::Cast | Primitive::Matmul | Primitive::Reshape | Primitive::Broadcast => {}
        Primitive::Reduce { op: ReduceOp::Sum, axes, .. } | Primitive::Permute(axes) => drop::<Vec<usize>>(axes),
        Primitive::Window { op: ReduceOp::Sum, axes, .. } => drop::<Vec<Sliding>>(axes),
        Primitive::Unfold(axes) | Primitive::Fold(axes) => drop::<Vec<Sliding>>(axes),
        Primitive::Cumulate { axis: 0usize, .. } | Primitive::Argsort { axis: 0usize, .. } => {}
        Primitive::Concat { axis: 0usize, .. } | Primitive::Gather { axis: 0usize, .. } => {}
        Primitive::Slice { axis: 0usize, start: 0i64, step: 1i64, .. } => {}
        Primitive::Scatter { axis: 0usize, combine: Some(ReduceOp::Sum), .. } => {}
        _ => {}
    }
}

fn structs() {
    let _ = Complex { re: 0f32, im: 0f32 };
    fields! {
        Sliding { size: usize, stride: usize, dilation: usize, before: usize, after: usize }
        KernelTime { name: String, calls: usize, time: Duration, flops: f64, bytes: f64 }
        train::Progress { epoch: usize, step: u64, steps: u64, loss: f64, ends_epoch: bool }
        train::Progress { validation: Vec<(String, f64)> }
    }
}

fn iterators(diagram: &Diagram, cost: &Cost, tensor: &Tensor, weights: &Weights) {
    let _: Vec<Operation> = diagram.boxes().collect();
    let _: Vec<(&str, Dim)> = cost.flops_by_op().collect();
    let _: (usize, Option<Scalar>) = (tensor.scalars().len(), tensor.scalars().next());
    let _: (usize, Option<&str>) = (weights.names().len(), weights.names().clone().next());
}

fn traits() {
    implements! {
        Diagram, Definition, Tensor, Weights, Type, Dim, Port, Condition, Cost, Error, Location, Native, Ndarray,
            Resident<Native>, Verify, draw::Drawing, train::Trainer, train::Optimizer: [Clone + Debug + Send + Sync];
        Program<Native>, Program<Ndarray>: [Debug + Display + Send + Sync];
        Wire, Scope, Operation, Call, Dim, DType, Scalar, ErrorKind, Index, Bound, Complex, Sliding: [Copy + Debug];
        Tensor, Type, Dim, DType, Scalar, Condition, Definition, Primitive, ErrorKind, Attention, Conv: [Eq + Hash];
        Diagram, Operation, Port, Tensor, Type, Dim, DType, Scalar, Condition, Location: [Display];
        Builder, Weights, Native, Ndarray, Verify, Attention, Conv, Complex: [Default];
        Type, Dim, DType: [FromStr<Err = Error>];
        Error: [std::error::Error];
        Weights: [FromIterator<(String, Tensor)>];
        files::AtomicFile: [Write + Seek];
        Native, Ndarray: [Backend];
        bool, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex: [Element];
    }
}

fn conversions() {
    implements! {
        bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, f32, f64: [Into<Scalar> + Into<Bound> + Operand<'static>];
        i32, i64, usize, &str: [Into<Dim>];
        Dim: [Into<Bound>];
        (), (Dim,), (i32, &str), (Dim, i32, i64, usize, Dim, Dim), [usize; 3], Vec<Dim>, &[Dim]: [Into<Shape>];
        i64, [i64; 2], Vec<i64>, RangeFull: [Into<Axes>];
        i64, Dim, Range<Dim>, RangeFrom<i32>, RangeTo<usize>, RangeFull: [Into<Index> + Into<Indices>];
        (i64, RangeFull), (Index, Index, Index, Index, Index, Index): [Into<Indices>];
    }
}

fn operators(x: Wire, y: Wire, n: Dim) {
    let _: [Wire; 10] = [x + y, x - 1, x * 0.5, x / y, x % 2, x & y, x | true, x ^ y, -x, !x];
    let _: [Wire; 6] = [1 + x, 1 - x, 0.5 * x, 1.0 / x, 7 % x, 1 & x];
    let _: [Dim; 9] = [n + n, n - 1, n * 2, 1 + n, 1 - n, 2 * n, -n, [n].into_iter().sum(), [n].into_iter().product()];
}

#[cfg(feature = "pretrained")]
fn published_models(embeddings: &pretrained::Embeddings) {
    use marline::pretrained::*;
    variants! {
        Finish: EndToken, MaxTokens, ContextFull, Cancelled;
    }
    let _ = [Prompt::Text(""), Prompt::Chat(&[] as &[Message]), Prompt::Tokens(&[0u32])];
    let _: (usize, Option<&[f32]>) = (embeddings.rows().len(), embeddings.rows().next());
    fields! {
        Completion { text: String, tokens: Vec<u32>, prompt_tokens: Vec<u32>, cached_tokens: usize, finish: Finish }
        Completion { prefill_tokens_per_s: f64, decode_tokens_per_s: f64 }
        Prediction { index: usize, label: String, score: f32 }
        hub::Progress<'static> { file: &'static str, done: u64, total: Option<u64> }
    }
    implements! {
        Embedder<Native>, Reranker<Native>, Classifier<Native>, Generator<Native>: [Debug + Send + Sync];
        Session<Native>: [Debug + Send + 'static];
        Model, hub::Source, Sampling, Message, Image, Embeddings, Scores, Completion: [Clone + Debug + Send + Sync];
        &str, String, std::path::PathBuf, hub::Source: [Into<Model> + Into<hub::Source>];
        &str, &String, &[Message], &[Message; 1], &Vec<Message>: [Into<Prompt<'static>>];
    }
}

/// What a backend has to implement, and no more.
struct Least;

impl Backend for Least {
    type Value = Tensor;

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.clone())
    }

    fn download(&self, value: Tensor) -> Result<Tensor> {
        Ok(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Tensor>, call: &Call) -> Result<Tensor> {
        call.on_host(self, primitive, operands)
    }
}

impl Functor for Least {
    fn map_op<'g>(&self, _: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(OpImage::keep())
    }
}

fn provided_methods(plan: &mut Plan<Least>, ty: &Type) -> (Result<()>, Vec<Type>, String) {
    (Least.rewrite(plan), Least.map_type(ty), Least.port_name("x", 0usize, 1usize))
}
