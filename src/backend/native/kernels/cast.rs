//! Conversions between dtypes: a load into the source's class, and a store from it.

use half::{bf16, f16};

use super::Cpu;
use super::class::Class;
use crate::backend::native::layout::{Grid, Walk};
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::simd::{Isa, LANES, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::{Complex, round_to_odd, with_element};
use crate::types::DType;

/// Elements converted at a time, on the stack.
const RUN: usize = 256;

impl Cpu {
    pub fn cast(&self, x: Value, dtype: DType) -> Result<Value> {
        if x.dtype == dtype {
            return Ok(x);
        }
        let order = x.memory_order();
        let y = Value::with_order(dtype, &x.shape, order.iter().copied())?;
        // SAFETY: both grids lie within their values, and tiles do not overlap.
        Walk::new(&x.shape, &order, [&x, &y]).for_tiles(&self.pool, 16, &|grids, rows, columns| unsafe {
            convert(self.isa, grids[0], grids[1], rows, columns)
        });
        Ok(y)
    }

    /// The value in its class, row-major.
    pub fn widen<C: Class>(&self, x: Value) -> Result<Value> {
        self.contiguous(self.cast(x, C::DTYPE)?)
    }
}

/// Copies `rows` by `columns` elements from one dtype to another.
///
/// # Safety
/// Both grids have that extent and do not overlap.
pub unsafe fn convert(isa: Isa, source: Grid, target: Grid, rows: usize, columns: usize) {
    // SAFETY: every part lies within the extent.
    unsafe {
        if source.dtype == target.dtype {
            return copy_grid(isa, source, target, rows, columns);
        }
        let widens = source.dtype.is_half() && target.dtype == DType::F32 && source.column == 1 && target.column == 1;
        let done = if widens { columns / LANES * LANES } else { 0 };
        if done > 0 {
            widen_halves(isa, source, target, rows, done);
        }
        for row in 0..rows {
            for start in (done..columns).step_by(RUN) {
                let (source, target, count) =
                    (source.from(row, start), target.from(row, start), RUN.min(columns - start));
                with_element!(source.dtype, T => load_and_store::<T>(source, target, count));
            }
        }
    }
}

per_isa! {
    unsafe fn widen_halves<V>(source: Grid, target: Grid, rows: usize, columns: usize) {
        for row in 0..rows {
            let (from, to) = (source.at::<u16>(row, 0), target.at::<f32>(row, 0));
            for column in (0..columns).step_by(LANES) {
                // SAFETY: whole vectors within the extent.
                unsafe {
                    let from = from.add(column);
                    if source.dtype == DType::BF16 { V::load_bf16(from) } else { V::load_f16(from) }.store(to.add(column));
                }
            }
        }
    }
}

/// A stored element, and the class that holds all its values.
trait Load: Copy {
    type Class: Store;
    fn load(self) -> Self::Class;
}

macro_rules! loads {
    ($($class:ty: $($element:ty),*;)*) => {$($(
        impl Load for $element {
            type Class = $class;

            #[inline(always)]
            fn load(self) -> $class {
                self.into()
            }
        }
    )*)*};
}

loads!(u64: bool, u8, u16, u32, u64; i64: i8, i16, i32, i64; f32: f16, bf16, f32; f64: f64; Complex: Complex;);

unsafe fn load_and_store<T: Load>(source: Grid, target: Grid, count: usize) {
    let mut run = [const { std::mem::MaybeUninit::<T::Class>::uninit() }; RUN];
    // SAFETY: `count` elements of the first row of each grid; they are written to `run` before they are read.
    unsafe {
        for (column, slot) in run[..count].iter_mut().enumerate() {
            slot.write(source.at::<T>(0, column).read().load());
        }
        T::Class::store(run[..count].assume_init_ref(), target);
    }
}

trait Store: Copy {
    /// Writes the values along the first row of `target`.
    unsafe fn store(values: &[Self], target: Grid);
}

#[inline(always)]
unsafe fn store_each<C: Copy, T>(values: &[C], target: Grid, convert: impl Fn(C) -> T) {
    for (column, &value) in values.iter().enumerate() {
        // SAFETY: the caller's row is that long.
        unsafe { target.at::<T>(0, column).write(convert(value)) };
    }
}

// Rust's `as` is the `cast` op: it wraps integers, and truncates and saturates floats with 0 for NaN.
macro_rules! stores {
    ($($class:ty),*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one arm casts each class to itself")]
        impl Store for $class {
            #[inline(never)]
            unsafe fn store(values: &[Self], target: Grid) {
                // SAFETY: each arm writes the target's own dtype.
                unsafe {
                    match target.dtype {
                        DType::Bool => store_each(values, target, |x| x != 0 as $class),
                        DType::U8 => store_each(values, target, |x| x as u8),
                        DType::U16 => store_each(values, target, |x| x as u16),
                        DType::U32 => store_each(values, target, |x| x as u32),
                        DType::U64 => store_each(values, target, |x| x as u64),
                        DType::I8 => store_each(values, target, |x| x as i8),
                        DType::I16 => store_each(values, target, |x| x as i16),
                        DType::I32 => store_each(values, target, |x| x as i32),
                        DType::I64 => store_each(values, target, |x| x as i64),
                        DType::F16 => store_each(values, target, |x| f16::from_f32(round_to_odd(x as f64))),
                        DType::BF16 => store_each(values, target, |x| bf16::from_f32(round_to_odd(x as f64))),
                        DType::F32 => store_each(values, target, |x| x as f32),
                        DType::F64 => store_each(values, target, |x| x as f64),
                        DType::C64 => store_each(values, target, |x| Complex { re: x as f32, im: 0.0 }),
                    }
                }
            }
        }
    )*};
}

stores!(u64, i64, f32, f64);

impl Store for Complex {
    unsafe fn store(values: &[Complex], target: Grid) {
        // SAFETY: the caller's row is that long.
        unsafe {
            match target.dtype {
                DType::C64 => store_each(values, target, |z| z),
                DType::Bool => store_each(values, target, |z| z != Complex::default()),
                _ => f32::store(&values.iter().map(|z| z.re).collect::<Vec<_>>(), target),
            }
        }
    }
}
