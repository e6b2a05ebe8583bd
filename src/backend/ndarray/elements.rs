//! Reading and writing the elements of any dtype as numbers of a wide class. The rules of `cast` live here.

use half::{bf16, f16};

use super::array::Array;
use super::number::{Number, Pair};
use crate::error::Result;
use crate::interpreter::Call;
use crate::tensor::{Complex, Element, Tensor, round_to_odd, too_large, with_element, working};
use crate::types::DType;

/// A conversion from each of the three classes.
pub(super) trait Convert: Sized {
    fn from_integer(value: i128) -> Self;
    fn from_real(value: f64) -> Self;

    fn from_pair(value: Pair) -> Self {
        Self::from_real(value.re)
    }
}

/// An element type, and the exact conversion to its class.
trait Stored: Element + Convert {
    fn widen<N: Convert>(self) -> N;
}

macro_rules! machine_conversions {
    ($($rust:ty),*) => {$(
        impl Convert for $rust {
            #[inline]
            fn from_integer(value: i128) -> Self {
                value as $rust
            }

            #[inline]
            fn from_real(value: f64) -> Self {
                value as $rust
            }
        }
    )*};
}

machine_conversions!(u8, u16, u32, u64, i8, i16, i32, i64, i128, f32, f64);

macro_rules! half_conversions {
    ($($half:ty),*) => {$(
        impl Convert for $half {
            fn from_integer(value: i128) -> Self {
                // Past 53 bits, one sticky bit stands for the low ones, so that the value is rounded only once.
                let sticky = i128::from(value & 0xfff != 0) << 12;
                let exact = if value.unsigned_abs() >> 53 == 0 { value } else { value & !0xfff | sticky };
                Self::from_real(exact as f64)
            }

            fn from_real(value: f64) -> Self {
                <$half>::from_f32(round_to_odd(value))
            }
        }
    )*};
}

half_conversions!(f16, bf16);

impl Convert for bool {
    fn from_integer(value: i128) -> bool {
        value != 0
    }

    fn from_real(value: f64) -> bool {
        value != 0.0
    }

    fn from_pair(value: Pair) -> bool {
        value != Pair::ZERO
    }
}

impl Convert for Complex {
    fn from_integer(value: i128) -> Complex {
        Complex { re: value as f32, im: 0.0 }
    }

    fn from_real(value: f64) -> Complex {
        Complex { re: value as f32, im: 0.0 }
    }

    fn from_pair(value: Pair) -> Complex {
        Complex { re: value.re as f32, im: value.im as f32 }
    }
}

impl Convert for Pair {
    fn from_integer(value: i128) -> Pair {
        Pair::from_real(value as f64)
    }

    fn from_real(re: f64) -> Pair {
        Pair { re, im: 0.0 }
    }

    fn from_pair(value: Pair) -> Pair {
        value
    }
}

macro_rules! stored {
    ($from:ident: $($rust:ty),*) => {$(
        impl Stored for $rust {
            #[inline]
            fn widen<N: Convert>(self) -> N {
                N::$from(self.into())
            }
        }
    )*};
}

stored!(from_integer: bool, u8, u16, u32, u64, i8, i16, i32, i64);
stored!(from_real: f16, bf16, f32, f64);

impl Stored for Complex {
    fn widen<N: Convert>(self) -> N {
        N::from_pair(Pair { re: self.re.into(), im: self.im.into() })
    }
}

/// An array's elements in row-major order.
pub(super) struct Reader<'a, N> {
    bytes: &'a [u8],
    read: fn(&[u8], usize) -> N,
}

impl<'a, N: Number> Reader<'a, N> {
    pub fn new(tensor: &'a Tensor) -> Self {
        fn read<T: Stored, N: Number>(bytes: &[u8], position: usize) -> N {
            bytemuck::checked::pod_read_unaligned::<T>(&bytes[position * size_of::<T>()..][..size_of::<T>()]).widen()
        }
        Reader { bytes: tensor.as_bytes(), read: with_element!(tensor.dtype(), T => read::<T, N>) }
    }

    pub fn at(&self, position: usize) -> N {
        (self.read)(self.bytes, position)
    }
}

/// The result of `call`, from each element's flat position.
pub(super) fn generate<N: Number>(call: &Call, mut element: impl FnMut(usize) -> N) -> Result<Tensor> {
    fn write<T: Stored, N: Number>(cell: &mut [u8], value: N) {
        cell.copy_from_slice(bytemuck::bytes_of(&value.narrow::<T>()));
    }
    let write: fn(&mut [u8], N) = with_element!(call.dtype, T => write::<T, N>);
    Tensor::filled_by(call.dtype, call.shape.to_vec(), |bytes| {
        for (position, cell) in bytes.chunks_exact_mut(call.dtype.size()).enumerate() {
            write(cell, element(position));
        }
        Ok(())
    })
}

/// Working memory, with an item for each element of a tensor. Too much of it is an error, not an abort.
pub(super) fn scratch<T>(dtype: DType, shape: &[usize], item: impl FnMut(usize) -> T) -> Result<Vec<T>> {
    working::collect((0..shape.iter().product()).map(item)).map_err(|_| too_large(dtype, shape))
}

/// Every element, in row-major order.
pub(super) fn load<N: Number>(x: &Array) -> Result<Vec<N>> {
    let tensor = x.to_tensor()?;
    let elements = Reader::new(&tensor);
    scratch(x.dtype(), x.shape(), |position| elements.at(position))
}
