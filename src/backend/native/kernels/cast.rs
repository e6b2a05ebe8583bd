//! Conversions between dtypes: a load into the source's class, and a store from it.

use half::{bf16, f16};

use super::Cpu;
use super::class::Class;
use crate::backend::native::layout::{Grid, Walk};
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::simd::{Isa, LANES, narrow, per_isa};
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
        Walk::new(&x.shape, &order, [&x, &y]).for_tiles(&self.pool, 8, &|grids, rows, columns| unsafe {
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
        let has_vectors = source.column == 1 && target.column == 1 && columns >= LANES;
        if has_vectors && convert_vectors(isa, source, target, rows, columns) {
            return;
        }
        for row in 0..rows {
            for start in (0..columns).step_by(RUN) {
                let (source, target, count) =
                    (source.from(row, start), target.from(row, start), RUN.min(columns - start));
                with_element!(source.dtype, T => load_and_store::<T>(source, target, count));
            }
        }
    }
}

per_isa! {
    /// Converts dense rows of 16 elements or more, if these dtypes have a vector form.
    unsafe fn convert_vectors<V>(source: Grid, target: Grid, rows: usize, columns: usize) -> bool {
        macro_rules! each {
            ($From:ty => $To:ty, |$from:ident| $converted:expr) => {
                for row in 0..rows {
                    let (from, to) = (source.at::<$From>(row, 0), target.at::<$To>(row, 0));
                    for column in (0..columns).step_by(LANES) {
                        // The last vector steps back to end with the row.
                        let column = column.min(columns - LANES);
                        // SAFETY: a whole vector within the extent.
                        unsafe {
                            let $from = from.add(column);
                            to.add(column).cast::<[$To; LANES]>().write_unaligned($converted);
                        }
                    }
                }
            };
        }
        match (source.dtype, target.dtype) {
            (DType::F16, DType::F32) => each!(u16 => f32, |from| V::load_f16(from).to_array()),
            (DType::BF16, DType::F32) => each!(u16 => f32, |from| V::load_bf16(from).to_array()),
            (DType::U8 | DType::Bool, DType::F32) => each!(u8 => f32, |from| narrow::load_integers::<V, _>(from).to_array()),
            (DType::I8, DType::F32) => each!(i8 => f32, |from| narrow::load_integers::<V, _>(from).to_array()),
            (DType::I32, DType::F32) => each!(i32 => f32, |from| narrow::load_integers::<V, _>(from).to_array()),
            (DType::F32, DType::F16) => each!(f32 => u16, |from| V::load(from).to_f16()),
            (DType::F32, DType::BF16) => each!(f32 => u16, |from| narrow::to_bf16(V::load(from))),
            (DType::F32, DType::U8 | DType::I8) => {
                let range = byte_range(target.dtype);
                each!(f32 => u8, |from| narrow::to_bytes(narrow::to_whole(V::load(from), range)))
            }
            _ => return false,
        }
        true
    }
}

/// The least and the greatest `u8` or `i8`.
pub fn byte_range(dtype: DType) -> [f32; 2] {
    if dtype == DType::I8 { [-128.0, 127.0] } else { [0.0, 255.0] }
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
