//! Seeded values for `--random`.

use fastrand::Rng;
use marline::{Complex, DType, Element, ErrorKind, Tensor, Type, bf16, f16};

use super::failure::{Failure, Outcome};

/// Floats lie in [-1, 1). Integers are 0 or 1, which is in range as an index, a token or a mask.
pub fn tensor(rng: &mut Rng, ty: &Type) -> Outcome<Tensor> {
    let real = |rng: &mut Rng| 2.0 * rng.f32() - 1.0;
    match ty.dtype() {
        DType::Bool => filled(ty, || rng.bool()),
        DType::U8 => filled(ty, || rng.u8(0..2)),
        DType::U16 => filled(ty, || rng.u16(0..2)),
        DType::U32 => filled(ty, || rng.u32(0..2)),
        DType::U64 => filled(ty, || rng.u64(0..2)),
        DType::I8 => filled(ty, || rng.i8(0..2)),
        DType::I16 => filled(ty, || rng.i16(0..2)),
        DType::I32 => filled(ty, || rng.i32(0..2)),
        DType::I64 => filled(ty, || rng.i64(0..2)),
        DType::F16 => filled(ty, || f16::from_f32(real(rng))),
        DType::BF16 => filled(ty, || bf16::from_f32(real(rng))),
        DType::F32 => filled(ty, || real(rng)),
        DType::F64 => filled(ty, || 2.0 * rng.f64() - 1.0),
        DType::C64 => filled(ty, || Complex { re: real(rng), im: real(rng) }),
        other => Err(Failure::fault(ErrorKind::Unsupported, format!("--random cannot fill {other}"))),
    }
}

fn filled<T: Element>(ty: &Type, next: impl FnMut() -> T) -> Outcome<Tensor> {
    let too_large = || Failure::fault(ErrorKind::Limit, format!("cannot allocate a tensor of {ty}: it is too large"));
    let size = |dim: marline::Dim| dim.constant().and_then(|size| usize::try_from(size).ok()).ok_or_else(too_large);
    let shape = ty.shape().iter().copied().map(size).collect::<Outcome<Vec<_>>>()?;
    let count = size(ty.count())?;
    let mut elements = Vec::new();
    elements.try_reserve_exact(count).map_err(|_| too_large())?;
    elements.resize_with(count, next);
    Ok(Tensor::new(shape, elements)?)
}
