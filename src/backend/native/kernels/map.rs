//! Single elementwise functions of the dtypes other than f32, in their classes.

use super::Cpu;
use super::cast::convert;
use super::class::Class;
use super::formula::{Opcode, Routine};
use crate::backend::native::layout::{Grid, Walk};
use crate::backend::native::pool::Failure;
use crate::backend::native::value::Value;
use crate::error::{Result, bail, ensure};
use crate::ops::primitive::MapOp::{self, *};
use crate::tensor::Complex;
use crate::types::DType;

/// Elements of each operand held in their class at a time.
const RUN: usize = 256;

impl Cpu {
    pub fn map(&self, op: MapOp, operands: Vec<Value>, dtype: DType, shape: &[usize]) -> Result<Value> {
        match operands[operands.len() - 1].dtype {
            DType::F64 => self.map_in(op, &operands, dtype, shape, float),
            DType::C64 => self.map_in(op, &operands, dtype, shape, complex),
            signed if signed.is_signed_integer() => self.map_in(op, &operands, dtype, shape, signed_integer),
            unsigned if unsigned.is_integer() => self.map_in(op, &operands, dtype, shape, unsigned_integer),
            _ => {
                let formula = Routine::new(operands.len(), &[(Opcode::Map(op), (0..operands.len()).collect())]);
                self.evaluate(&formula, operands, dtype, shape)
            }
        }
    }

    /// `apply` overwrites a run of the first operand with the results.
    fn map_in<C: Class>(
        &self,
        op: MapOp,
        operands: &[Value],
        dtype: DType,
        shape: &[usize],
        apply: Apply<C>,
    ) -> Result<Value> {
        let (result, failure) = (Value::new(dtype, shape)?, Failure::default());
        let walk = Walk::new(shape, &result.memory_order(), std::iter::once(&result).chain(operands));
        walk.for_tiles(&self.pool, 100, &|grids, rows, columns| {
            let mut runs = [[C::default(); RUN]; 3];
            let grid = |run: &mut [C; RUN]| Grid { start: run.as_mut_ptr().cast(), dtype: C::DTYPE, row: 0, column: 1 };
            for (row, start) in (0..rows).flat_map(|row| (0..columns).step_by(RUN).map(move |start| (row, start))) {
                let count = RUN.min(columns - start);
                for (operand, run) in grids[1..].iter().zip(&mut runs) {
                    // SAFETY: `count` elements of one row of the tile, and of the run.
                    unsafe { convert(self.isa, operand.from(row, start), grid(run), 1, count) };
                }
                let [a, b, c] = &mut runs;
                match op {
                    Where => (0..count).for_each(|i| a[i] = if a[i] == C::default() { c[i] } else { b[i] }),
                    Eq => each(&mut a[..count], b, |a, b| truth(a == b)),
                    Ne => each(&mut a[..count], b, |a, b| truth(a != b)),
                    Lt => each(&mut a[..count], b, |a, b| truth(b.exceeds(a))),
                    Le => each(&mut a[..count], b, |a, b| truth(b.exceeds(a) || a == b)),
                    Add => each(&mut a[..count], b, C::plus),
                    Mul => each(&mut a[..count], b, C::times),
                    Maximum => each(&mut a[..count], b, C::maximum),
                    Minimum => each(&mut a[..count], b, C::minimum),
                    _ => failure.record(apply(op, &mut a[..count], &b[..count])),
                }
                // SAFETY: as above; tiles do not overlap.
                unsafe { convert(self.isa, grid(a), grids[0].from(row, start), 1, count) };
            }
        });
        failure.into_result().map(|()| result)
    }
}

type Apply<C> = fn(MapOp, &mut [C], &[C]) -> Result<()>;

fn each<C: Copy>(a: &mut [C], b: &[C], function: impl Fn(C, C) -> C) {
    a.iter_mut().zip(b).for_each(|(a, &b)| *a = function(*a, b));
}

fn truth<C: Class>(holds: bool) -> C {
    if holds { C::ONE } else { C::default() }
}

/// Python's `%`: the remainder has the divisor's sign.
pub fn modulo(a: f64, b: f64) -> f64 {
    match libm::fmod(a, b) {
        0.0 => 0.0f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    }
}

/// Python's `//`, which agrees with its `%` where `floor(a / b)` would not.
pub fn floor_div(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    match libm::round((a - rest) / b) - f64::from(rest != 0.0 && (rest < 0.0) != (b < 0.0)) {
        _ if b == 0.0 => a / b,
        0.0 => 0.0f64.copysign(a / b),
        quotient => quotient,
    }
}

fn float(op: MapOp, a: &mut [f64], b: &[f64]) -> Result<()> {
    let function: fn(f64, f64) -> f64 = match op {
        Neg => |x, _| -x,
        Abs => |x, _| x.abs(),
        Sign => |x, _| if x == 0.0 { 0.0 } else { x.signum() },
        Floor => |x, _| libm::floor(x),
        Ceil => |x, _| libm::ceil(x),
        Round => |x, _| libm::rint(x),
        Exp => |x, _| libm::exp(x),
        Expm1 => |x, _| libm::expm1(x),
        Log => |x, _| libm::log(x),
        Log1p => |x, _| libm::log1p(x),
        Sqrt => |x, _| x.sqrt(),
        Sin => |x, _| libm::sin(x),
        Cos => |x, _| libm::cos(x),
        Tanh => |x, _| libm::tanh(x),
        Erf => |x, _| libm::erf(x),
        Atan => |x, _| libm::atan(x),
        Sub => |a, b| a - b,
        Div => |a, b| a / b,
        Pow => libm::pow,
        FloorDiv => floor_div,
        Mod => modulo,
        _ => bail!(Backend, "has no native kernel for {op:?} on f64"),
    };
    each(a, b, function);
    Ok(())
}

macro_rules! integer_maps {
    ($($name:ident $class:ty;)*) => {$(
        fn $name(op: MapOp, a: &mut [$class], b: &[$class]) -> Result<()> {
            let is_negative = |x: $class| i128::from(x) < 0;
            ensure!(!matches!(op, FloorDiv | Mod) || !b.contains(&0), Value, "divides an integer by zero");
            ensure!(op != Pow || !b.iter().any(|&x| is_negative(x)), Value, "raises an integer to a negative power");
            // Division truncates; where that went up, the floor is one less.
            let went_up = |a: $class, b: $class| a.wrapping_rem(b) != 0 && is_negative(a) != is_negative(b);
            match op {
                Neg => each(a, b, |x, _| x.wrapping_neg()),
                Abs => each(a, b, |x, _| if is_negative(x) { x.wrapping_neg() } else { x }),
                Sign => each(a, b, |x, _| i128::from(x).signum() as $class),
                Not => each(a, b, |x, _| !x),
                Sub => each(a, b, <$class>::wrapping_sub),
                Pow => each(a, b, |base, power| wrapping_pow(base as u64, power as u64) as $class),
                FloorDiv => each(a, b, |a, b| a.wrapping_div(b).wrapping_sub(went_up(a, b).into())),
                Mod => each(a, b, |a, b| a.wrapping_rem(b).wrapping_add(if went_up(a, b) { b } else { 0 })),
                And => each(a, b, |a, b| a & b),
                Or => each(a, b, |a, b| a | b),
                Xor => each(a, b, |a, b| a ^ b),
                _ => bail!(Backend, "has no native kernel for {op:?} on integers"),
            }
            Ok(())
        }
    )*};
}

integer_maps!(signed_integer i64; unsigned_integer u64;);

fn wrapping_pow(base: u64, power: u64) -> u64 {
    let base_to_2_32 = base.wrapping_pow(1 << 16).wrapping_pow(1 << 16);
    base.wrapping_pow(power as u32).wrapping_mul(base_to_2_32.wrapping_pow((power >> 32) as u32))
}

fn complex(op: MapOp, a: &mut [Complex], b: &[Complex]) -> Result<()> {
    let function: fn([f64; 4]) -> [f64; 2] = match op {
        Neg => |[re, im, ..]| [-re, -im],
        Abs => |[re, im, ..]| [libm::hypot(re, im), 0.0],
        Sub => |[a, b, c, d]| [a - c, b - d],
        Div => |[a, b, c, d]| match c * c + d * d {
            0.0 => [a / 0.0, b / 0.0],
            size => [(a * c + b * d) / size, (b * c - a * d) / size],
        },
        Pow => |[a, b, c, d]| match (libm::log(libm::hypot(a, b)), libm::atan2(b, a)) {
            _ if c == 0.0 && d == 0.0 => [1.0, 0.0],
            (f64::NEG_INFINITY, _) if c > 0.0 => [0.0, 0.0],
            (log_size, angle) => {
                let (size, turn) = (libm::exp(c * log_size - d * angle), d * log_size + c * angle);
                [size * libm::cos(turn), size * libm::sin(turn)]
            }
        },
        _ => bail!(Backend, "has no native kernel for {op:?} on c64"),
    };
    each(a, b, |a, b| {
        let [re, im] = function([a.re, a.im, b.re, b.im].map(f64::from));
        Complex { re: re as f32, im: im as f32 }
    });
    Ok(())
}
