//! Guessing types at which a rule applies, and drawing values of those types.

use fastrand::Rng;

use crate::error::Result;
use crate::tensor::Tensor;
use crate::transform::Given;
use crate::types::{DType, Dim, Scalar, Type};

const LITERALS: [f64; 8] = [0.5, 2.0, 0.25, 3.0, -1.5, 1.0, 0.0, f64::NEG_INFINITY];
/// The usual ones come up most, and first.
const DTYPES: [DType; 8] =
    [DType::F32, DType::F32, DType::F32, DType::F64, DType::F32, DType::I64, DType::U8, DType::Bool];

/// Types that have a fair chance of fitting together: most share one dtype and all or part of one shape.
pub(super) fn guess_types(rng: &mut Rng, count: usize, attempt: usize) -> Vec<Type> {
    let dtype = DTYPES[attempt % DTYPES.len()];
    let mut sizes = if rng.bool() { vec![2, 3, 4, 5] } else { vec![rng.usize(1..4); 4] };
    rng.shuffle(&mut sizes);
    // Small cases come first, since they make the plainest counterexamples.
    let rank = if attempt < DTYPES.len() { 1 } else { rng.usize(0..=4) };
    let whole = &sizes[..rank];
    let guess = |_| {
        let shape = match rng.u8(..10) {
            0 | 1 => Vec::new(),
            2 | 3 => whole[rng.usize(0..=rank)..].to_vec(),
            4 => (0..rng.usize(0..=4)).map(|_| sizes[rng.usize(..4)]).collect(),
            5 if rank >= 2 => [&whole[..rank - 2], &[whole[rank - 1], sizes[rng.usize(..4)]]].concat(),
            _ => whole.to_vec(),
        };
        Type::new([DType::Bool, DType::I64].get(rng.usize(..12)).copied().unwrap_or(dtype), shape)
    };
    (0..count).map(guess).collect()
}

/// An example's types, with a small size for each symbol.
pub(super) fn with_sizes(rng: &mut Rng, types: &[Type]) -> Vec<Type> {
    let symbols: Vec<&str> = types.iter().flat_map(Type::shape).flat_map(|dim| dim.symbols()).collect();
    let sizes: Vec<Dim> = symbols.iter().map(|_| rng.i64(1..=6).into()).collect();
    let size_of = |symbol: &str| Some(sizes[symbols.iter().position(|own| *own == symbol)?]);
    types.iter().map(|ty| ty.substitute(&size_of)).collect()
}

/// Makes an input, a param or a literal of an operand, since a rule may take only one of those.
pub(super) fn guess_kind(rng: &mut Rng, ty: Type) -> Given {
    let literal = Scalar::from(LITERALS[rng.usize(..LITERALS.len())]);
    match rng.u8(..4) {
        0 | 1 if ty.rank() == 0 && literal.fits(ty.dtype()) => Given::Literal(ty, literal),
        2 => Given::Param(ty),
        _ => Given::Input(ty),
    }
}

/// The kinds of values that each case is run on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    /// Eighths, among which are ties and zeros.
    Round,
    /// Floats with all their digits, and integers that can be indices.
    Rough,
    /// Round ones, with an infinity for one in so many.
    Infinite(usize),
    /// Round ones, with NaN for one in so many.
    Nan(usize),
}

impl Values {
    pub const FINITE: [Values; 2] = [Values::Round, Values::Rough];
    /// Many special values try every function of two of them; a few leave some rows without.
    pub const SPECIAL: [Values; 4] = [Values::Infinite(3), Values::Infinite(20), Values::Nan(3), Values::Nan(20)];

    pub fn draw(self, rng: &mut Rng, ty: &Type) -> Result<Tensor> {
        let shape = ty.sizes().unwrap_or_default();
        let elements: Vec<Scalar> = (0..shape.iter().product()).map(|_: usize| self.element(rng, ty.dtype())).collect();
        Tensor::from_scalars(ty.dtype(), shape, &elements)
    }

    fn element(self, rng: &mut Rng, dtype: DType) -> Scalar {
        match self {
            _ if dtype == DType::Bool => rng.bool().into(),
            Values::Rough if dtype.is_integer() => rng.i64(0..2).into(),
            _ if dtype.is_integer() => rng.i64(if dtype.is_signed_integer() { -4 } else { 0 }..=4).into(),
            Values::Rough => (rng.f64() * 8.0 - 4.0).into(),
            Values::Infinite(one_in) if rng.usize(..one_in) == 0 => f64::INFINITY.copysign(rng.f64() - 0.5).into(),
            Values::Nan(one_in) if rng.usize(..one_in) == 0 => f64::NAN.into(),
            _ => (f64::from(rng.i32(-32..=32)) / 8.0).into(),
        }
    }
}
