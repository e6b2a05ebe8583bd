//! Calls of `apply` that no checker has seen, for a property test and for the fuzzer.
//!
//! A call starts as a well-typed one, on strided operands, and some of its numbers and dtypes are then spoiled.

use fastrand::Rng;

use super::data::tame;
use crate::backend::verify::Gap;
use crate::backend::{Native, Ndarray};
use crate::error::{ErrorKind, Result};
use crate::interpreter::{Backend, Call};
use crate::ops::primitive::{MapOp, Nan, Primitive, ReduceOp, Sliding};
use crate::tensor::Tensor;
use crate::types::DType;

/// Keeps a case quick.
const MOST_ELEMENTS: usize = 20_000;

/// Makes the call that `bytes` describe on both backends, and gives the primitive's name if it ran.
///
/// # Panics
/// Unless both give the same error, or the same result of the type asked for.
pub fn apply_on_both(native: &Native, bytes: &[u8]) -> Option<String> {
    let mut choices = Choices(bytes.iter());
    let Case { primitive, operands, result } = choices.case();
    let is_small = |ty: &Form| ty.shape.iter().map(|&size| size.max(1)).product::<usize>() <= MOST_ELEMENTS;
    if !operands.iter().all(is_small) || !is_small(&result) {
        return None;
    }
    let rng = &mut Rng::with_seed(choices.byte().into());
    let operands: Vec<Operand> = operands.into_iter().map(|ty| choices.operand(rng, ty)).collect();
    let call = Call { dtype: result.dtype, shape: &result.shape };
    let case = || format!("{primitive:?} of {operands:?} as {call:?}");
    match (apply(native, &primitive, &operands, &call), apply(&Ndarray::new(), &primitive, &operands, &call)) {
        (Ok(got), Ok(wanted)) => {
            assert!(got.dtype() == call.dtype && got.shape() == call.shape, "{} for {}", got.ty(), case());
            let gap = Gap::between(&got, &wanted, 1.0);
            // A long product overflows or not by the order of its factors.
            let is_float_product = !call.dtype.is_integer() && format!("{primitive:?}").contains("Prod");
            assert!(is_float_product || gap.error <= super::tolerance(call.dtype), "{} for {}", gap.place, case());
            Some(primitive.name())
        }
        (Err(got), Err(wanted)) => {
            let expected = matches!(got.kind(), ErrorKind::Backend | ErrorKind::Value);
            assert!(expected && got.kind() == wanted.kind(), "{got} and {wanted} for {}", case());
            None
        }
        (got, wanted) => panic!("{got:?} and {wanted:?} for {}", case()),
    }
}

fn apply<B: Backend>(backend: &B, primitive: &Primitive, operands: &[Operand], call: &Call) -> Result<Tensor> {
    let upload = |operand: &Operand| {
        let view = |value, (primitive, shape): &(Primitive, Vec<usize>)| {
            backend.apply(primitive, vec![value], &Call { dtype: operand.stored.dtype(), shape })
        };
        let uploaded = backend.upload(&operand.stored);
        uploaded.and_then(|value| operand.view.iter().try_fold(value, view)).expect("the view is well typed")
    };
    backend.download(backend.apply(primitive, operands.iter().map(upload).collect(), call)?)
}

/// A type whose sizes are all known.
#[derive(Clone)]
struct Form {
    dtype: DType,
    shape: Vec<usize>,
}

impl Form {
    fn with_dtype(&self, dtype: DType) -> Form {
        Form { dtype, shape: self.shape.clone() }
    }

    fn with_shape(&self, shape: impl IntoIterator<Item = usize>) -> Form {
        Form { dtype: self.dtype, shape: shape.into_iter().collect() }
    }

    fn with_size(&self, axis: usize, size: usize) -> Form {
        self.with_shape(self.shape.iter().enumerate().map(|(own, &kept)| if own == axis { size } else { kept }))
    }
}

struct Case {
    primitive: Primitive,
    operands: Vec<Form>,
    result: Form,
}

/// A tensor, and the primitive that makes the operand from it, with its result's shape.
#[derive(Debug)]
struct Operand {
    stored: Tensor,
    view: Option<(Primitive, Vec<usize>)>,
}

/// Bytes that steer the case, and zeros once they run out.
struct Choices<'a>(std::slice::Iter<'a, u8>);

impl Choices<'_> {
    fn byte(&mut self) -> u8 {
        self.0.next().copied().unwrap_or(0)
    }

    fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit.max(1)
    }

    fn one_of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn spoils(&mut self) -> bool {
        self.byte() >= 240
    }

    /// Around the widths of vectors and tiles.
    fn size(&mut self) -> usize {
        self.one_of(&[1, 2, 3, 1, 2, 3, 4, 5, 7, 0, 15, 16, 17, 33, 65, 300])
    }

    fn dtype(&mut self) -> DType {
        if self.below(3) == 0 { DType::F32 } else { self.one_of(DType::ALL) }
    }

    /// The number, or now and then one that is slightly or wildly wrong.
    fn number(&mut self, right: i64) -> i64 {
        if !self.spoils() {
            return right;
        }
        self.one_of(&[right + 1, right - 1, 0, -1, 1 << 31, 1 << 32, 1 << 62, i64::MAX, i64::MIN])
    }

    fn count(&mut self, right: usize) -> usize {
        self.number(right as i64) as usize
    }

    fn counts(&mut self, right: &[usize]) -> Vec<usize> {
        right.iter().map(|&each| self.count(each)).collect()
    }

    fn reduction(&mut self) -> ReduceOp {
        use ReduceOp::*;
        self.one_of(&[Sum, Max, Min, Prod, Sum, Max, ArgMax(Nan::Skip), ArgMin(Nan::First)])
    }

    /// Windows over the last `count` axes of `x`, and the shape that their positions give it.
    fn windows(&mut self, x: &Form, count: usize) -> (Vec<Sliding>, Vec<usize>) {
        let mut shape = x.shape.clone();
        let mut axes = Vec::new();
        for length in &mut shape[x.shape.len() - count..] {
            let [size, stride, dilation] = [3, 3, 2].map(|limit| 1 + self.below(limit));
            let [before, after] = [3, 3].map(|limit| self.below(limit));
            *length = (*length + before + after).saturating_sub(dilation * (size - 1)).div_ceil(stride);
            let [size, stride, dilation, before, after] =
                [size, stride, dilation, before, after].map(|n| self.count(n));
            axes.push(Sliding { size, stride, dilation, before, after });
        }
        (axes, shape)
    }

    fn case(&mut self) -> Case {
        let mut case = self.nearly_typed();
        if self.spoils() {
            let arity = self.below(4);
            case.operands.resize(arity, case.result.clone());
        }
        for ty in case.operands.iter_mut().chain([&mut case.result]) {
            if self.spoils() {
                ty.dtype = self.dtype();
            }
            if self.spoils() {
                match self.below(3) {
                    0 => ty.shape.push(self.size()),
                    1 => _ = ty.shape.pop(),
                    _ => *ty = ty.with_size(self.below(ty.shape.len()), self.size()),
                }
            }
        }
        case
    }

    /// Right in its shapes, unless an attribute is spoiled. The primitive may not take the dtype.
    fn nearly_typed(&mut self) -> Case {
        let kind = self.below(24);
        let rank = self.one_of(&[2, 1, 3, 2, 3, 4, 0]);
        let x = Form { dtype: self.dtype(), shape: (0..rank).map(|_| self.size()).collect() };
        let along = self.below(rank);
        let length = x.shape.get(along).copied().unwrap_or(1);
        let axis = self.count(along);
        let resized = x.with_size(along, self.size());
        let indices = resized.with_dtype(self.one_of(&[DType::I64, DType::I8, DType::U16, DType::I32, DType::U64]));
        let (primitive, operands, result) = match kind {
            0 => (Primitive::Constant(Tensor::vector(vec![7u8; length])), vec![], x.with_shape([length])),
            1 => {
                let iota = Primitive::Iota { start: self.number(-2), step: self.number(3) };
                (iota, vec![], x.with_dtype(DType::I64))
            }
            2 => (Primitive::Cast, vec![x.clone()], x.with_dtype(self.dtype())),
            3 | 4 => {
                let op = self.reduction();
                let axes = Vec::from_iter((0..rank).filter(|&other| other == along || self.below(3) == 1));
                let kept = x.with_shape((0..rank).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis]));
                let finds = matches!(op, ReduceOp::ArgMax(_) | ReduceOp::ArgMin(_));
                let result = if finds { kept.with_dtype(DType::I64) } else { kept };
                (Primitive::Reduce { op, axes: self.counts(&axes) }, vec![x], result)
            }
            5 => (Primitive::Cumulate { axis }, vec![x.clone()], x),
            6 => (Primitive::Argsort { axis }, vec![x], resized.with_dtype(DType::I64)),
            7 => {
                let (axes, shape) = self.windows(&x, rank);
                (Primitive::Window { op: self.reduction(), axes }, vec![x.clone()], x.with_shape(shape))
            }
            8 | 9 => {
                let (axes, positions) = self.windows(&x, rank - along);
                let windows = x.with_shape(positions.into_iter().chain(axes.iter().map(|axis| axis.size.min(4))));
                match kind {
                    8 => (Primitive::Unfold(axes), vec![x], windows),
                    _ => (Primitive::Fold(axes), vec![windows], x),
                }
            }
            10 | 11 => {
                let [m, k, n] = [self.size(), self.size(), self.size()];
                let matrices = |sizes: [usize; 2]| x.with_shape(x.shape.iter().copied().skip(2).chain(sizes));
                (Primitive::Matmul, vec![matrices([m, k]), matrices([k, n])], matrices([m, n]))
            }
            12 => {
                let (front, back) = x.shape.split_at(along);
                let shape = back.iter().rev().copied().chain([front.iter().product()]);
                (Primitive::Reshape, vec![x.clone()], x.with_shape(shape))
            }
            13 => {
                let order = Vec::from_iter((along..rank).chain(0..along));
                let result = x.with_shape(order.iter().map(|&axis| x.shape[axis]));
                (Primitive::Permute(self.counts(&order)), vec![x], result)
            }
            14 => (Primitive::Broadcast, vec![x.with_size(along, 1)], x),
            15 => {
                let (start, step) = (self.below(length), self.one_of(&[1i64, -1, 2, -3, 16]));
                let reach = if step > 0 { length - start } else { length.min(start + 1) };
                let result = x.with_size(along, reach.div_ceil(step.unsigned_abs() as usize));
                (Primitive::Slice { axis, start: self.number(start as i64), step: self.number(step) }, vec![x], result)
            }
            16 => {
                let result = x.with_size(along, length + resized.shape.get(along).unwrap_or(&0));
                (Primitive::Concat { axis }, vec![x, resized], result)
            }
            17 => (Primitive::Gather { axis }, vec![x, indices], resized),
            18 => {
                let combine = (self.below(3) > 0).then(|| self.reduction());
                (Primitive::Scatter { axis, combine }, vec![x.clone(), indices, resized], x)
            }
            19 => (Primitive::CheckIndex, vec![indices.clone(), Form { dtype: DType::I64, shape: vec![] }], indices),
            _ => return self.map(x),
        };
        Case { primitive, operands, result }
    }

    fn map(&mut self, x: Form) -> Case {
        use MapOp::*;
        const UNARY: [MapOp; 17] =
            [Neg, Abs, Sign, Floor, Ceil, Round, Exp, Expm1, Log, Log1p, Sqrt, Sin, Cos, Tanh, Erf, Atan, Not];
        const BINARY: [MapOp; 12] = [Add, Sub, Mul, Div, Pow, FloorDiv, Mod, Maximum, Minimum, And, Or, Xor];
        let truths = x.with_dtype(DType::Bool);
        let (op, operands, result) = match self.below(8) {
            0..3 => (self.one_of(&UNARY), vec![x.clone()], x),
            3..6 => (self.one_of(&BINARY), vec![x.clone(); 2], x),
            6 => (self.one_of(&[Eq, Ne, Lt, Le]), vec![x; 2], truths),
            _ => (Where, vec![truths, x.clone(), x.clone()], x),
        };
        Case { primitive: Primitive::Map(op), operands, result }
    }

    /// Dense, transposed, backwards with gaps, repeated, or in memory that the backend owns and may overwrite.
    fn operand(&mut self, rng: &mut Rng, ty: Form) -> Operand {
        let axis = self.below(ty.shape.len());
        let (stored, view) = match (self.below(5), ty.shape.get(axis)) {
            (0, _) | (_, None) => (ty.clone(), None),
            (1, _) => {
                let reversed = Primitive::Permute((0..ty.shape.len()).rev().collect());
                (ty.with_shape(ty.shape.iter().rev().copied()), Some(reversed))
            }
            (2, Some(&size)) => {
                (ty.with_size(axis, 2 * size), Some(Primitive::Slice { axis, start: 2 * size as i64 - 1, step: -2 }))
            }
            (3, _) => (ty.with_size(axis, 1), Some(Primitive::Broadcast)),
            _ => (ty.clone(), Some(Primitive::Concat { axis })),
        };
        let stored = tame(rng, stored.dtype, &stored.shape).expect("the tensor is small");
        Operand { stored, view: view.map(|view| (view, ty.shape)) }
    }
}

#[test]
fn any_call_is_refused_by_both_backends_or_gives_one_result() {
    let (native, mut rng) = (Native::with_threads(2), Rng::with_seed(0));
    let mut bytes = [0; 128];
    let mut ran = std::collections::BTreeSet::new();
    for _ in 0..6000 {
        rng.fill(&mut bytes);
        ran.extend(apply_on_both(&native, &bytes).and_then(|name| name.split('.').next().map(str::to_owned)));
    }
    assert_eq!(ran.len(), 19, "every primitive should run, not only {ran:?}");
}
