//! Running a formula's instructions over one block.

use super::{Instruction, Opcode, Routine};
use crate::backend::native::kernels::cast::byte_range;
use crate::backend::native::kernels::map::{floor_div, modulo};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, Lanes, math, narrow, per_isa, prefetch};
use crate::ops::primitive::MapOp;
use crate::types::DType;

/// Where a block of f32 lies. With a `step` of 0, each row is one vector that stands for all its columns.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub start: *mut f32,
    pub row: isize,
    pub step: usize,
}

impl Slot {
    pub fn on(grid: Grid) -> Slot {
        Slot { start: grid.start.cast(), row: grid.row, step: 1 }
    }

    /// The one value of all its elements, if it is known to have one and that is no NaN.
    #[inline(always)]
    unsafe fn number(self) -> Option<f32> {
        // SAFETY: the caller's slot has an element.
        (self.row == 0 && self.step == 0).then(|| unsafe { *self.start }).filter(|value| !value.is_nan())
    }
}

/// Applies `function` to every vector of a block. Loads that it does not use are compiled away.
///
/// The slots are three operands, the result, and memory to ask for along the way.
#[inline(always)]
unsafe fn sweep<V: Lanes>(slots: [Slot; 5], rows: usize, columns: usize, function: impl Fn(V, V, V) -> V) {
    for row in 0..rows as isize {
        let start = |slot: usize| slots[slot].start.wrapping_offset(row * slots[slot].row);
        let (mut a, mut b, mut c, mut result) = (start(0), start(1), start(2), start(3));
        let mut upcoming = start(4);
        // SAFETY: the caller's slots hold the block.
        unsafe {
            for _ in 0..columns / LANES {
                prefetch(upcoming);
                upcoming = upcoming.wrapping_add(LANES);
                function(V::load(a), V::load(b), V::load(c)).store(result);
                a = a.add(slots[0].step * LANES);
                b = b.add(slots[1].step * LANES);
                c = c.add(slots[2].step * LANES);
                result = result.add(LANES);
            }
            if let tail @ 1.. = columns % LANES {
                function(V::load_few(a, tail), V::load_few(b, tail), V::load_few(c, tail)).store_few(result, tail);
            }
        }
    }
}

/// The same where the second and third operands have one value for each row, which then stays in a register.
#[inline(always)]
unsafe fn sweep_with_constants<V: Lanes>(
    slots: [Slot; 5],
    rows: usize,
    columns: usize,
    function: impl Fn(V, V, V) -> V,
) {
    for row in 0..rows as isize {
        let start = |slot: usize| slots[slot].start.wrapping_offset(row * slots[slot].row);
        let (a, result, upcoming, whole) = (start(0), start(3), start(4), columns / LANES * LANES);
        // SAFETY: the caller's slots hold the block.
        unsafe {
            let (b, c) = (V::load(start(1)), V::load(start(2)));
            for at in (0..whole).step_by(LANES) {
                prefetch(upcoming.wrapping_add(at));
                function(V::load(a.add(at)), b, c).store(result.add(at));
            }
            if let tail @ 1.. = columns - whole {
                function(V::load_few(a.add(whole), tail), b, c).store_few(result.add(whole), tail);
            }
        }
    }
}

per_isa! {
    pub(super) unsafe fn run<V>(formula: &Routine, slots: &[Slot], rows: usize, columns: usize, ahead: usize) {
        let (zero, one) = (V::zero(), V::splat(1.0));
        // Each instruction in turn reads ahead in one input, or in the output.
        let streams = slots[..=formula.inputs].iter().cycle();
        for (&Instruction { function, operands: [a, b, c], result }, stream) in formula.code.iter().zip(streams) {
            let upcoming = if ahead == 0 { slots[result] } else { Slot { start: stream.start.wrapping_add(ahead), ..*stream } };
            let slots = [slots[a], slots[b], slots[c], slots[result], upcoming];
            macro_rules! each {
                (|$a:tt, $b:tt, $c:tt| $value:expr) => {
                    // SAFETY: the caller's slots hold the block.
                    unsafe { sweep::<V>(slots, rows, columns, #[inline(always)] |$a, $b, $c| $value) }
                };
                (|$a:tt, $b:tt| $value:expr) => { each!(|$a, $b, _| $value) };
                (|$a:tt| $value:expr) => { each!(|$a, _, _| $value) };
            }
            // For the functions whose loads take longer than their arithmetic.
            macro_rules! cheap {
                (|$a:tt, $b:tt, $c:tt| $value:expr) => {
                    match [slots[0].step, slots[1].step, slots[2].step] {
                        // SAFETY: the caller's slots hold the block.
                        [1, 0, 0] => unsafe { sweep_with_constants::<V>(slots, rows, columns, #[inline(always)] |$a, $b, $c| $value) },
                        _ => each!(|$a, $b, $c| $value),
                    }
                };
            }
            match function {
                Opcode::MulThenAdd => cheap!(|a, b, c| a * b + c),
                Opcode::AddThenRelu => each!(|a, b| zero.max(a + b)),
                Opcode::SubThenMul => cheap!(|a, b, c| (a - b) * c),
                Opcode::DivThenRound => each!(|a, b| (a / b).round()),
                // SAFETY: the caller's slots hold the block.
                Opcode::MaximumThenMinimum => match unsafe { (slots[1].number(), slots[2].number()) } {
                    (Some(least), Some(most)) => each!(|x| V::splat(most).min(V::splat(least).max(x))),
                    _ => each!(|a, b, c| a.maximum(b).minimum(c)),
                },
                Opcode::Narrow(DType::F16) => each!(|x| narrow::round_to_f16(x)),
                Opcode::Narrow(DType::BF16) => each!(|x| narrow::round_to_bf16(x)),
                Opcode::Narrow(bytes) => {
                    let range = byte_range(bytes);
                    each!(|x| narrow::to_whole(x, range))
                }
                Opcode::Relu => each!(|x| zero.max(x)),
                Opcode::Rsqrt => each!(|x| one / x.sqrt()),
                Opcode::Sigmoid => each!(|x| math::sigmoid(x)),
                Opcode::Silu => each!(|x| math::silu(x)),
                Opcode::Gelu => each!(|x| math::gelu(x)),
                Opcode::GeluTanh => each!(|x| math::gelu_tanh(x)),
                Opcode::Map(op) => match op {
                    MapOp::Neg => each!(|x| x.neg()),
                    MapOp::Abs => each!(|x| x.abs()),
                    MapOp::Sign => each!(|x| zero.lt(x.abs()).select(one.or(x.sign_bits()), x.abs())),
                    MapOp::Floor => each!(|x| x.floor()),
                    MapOp::Ceil => each!(|x| x.neg().floor().neg()),
                    MapOp::Round => each!(|x| x.round()),
                    MapOp::Exp => each!(|x| math::exp(x)),
                    MapOp::Expm1 => each!(|x| math::expm1(x)),
                    MapOp::Log => each!(|x| math::log(x)),
                    MapOp::Log1p => each!(|x| math::log1p(x)),
                    MapOp::Sqrt => each!(|x| x.sqrt()),
                    MapOp::Sin => each!(|x| math::sin(x)),
                    MapOp::Cos => each!(|x| math::cos(x)),
                    MapOp::Tanh => each!(|x| math::tanh(x)),
                    MapOp::Erf => each!(|x| math::erf(x)),
                    MapOp::Not => each!(|x| x.xor(one)),
                    MapOp::Add => cheap!(|a, b, _| a + b),
                    MapOp::Sub => each!(|a, b| a - b),
                    MapOp::Mul => cheap!(|a, b, _| a * b),
                    MapOp::Div => each!(|a, b| a / b),
                    MapOp::Maximum => each!(|a, b| a.maximum(b)),
                    MapOp::Minimum => each!(|a, b| a.minimum(b)),
                    MapOp::Eq => each!(|a, b| a.eq(b).and(one)),
                    MapOp::Ne => each!(|a, b| a.eq(b).select(zero, one)),
                    MapOp::Lt => each!(|a, b| a.lt(b).and(one)),
                    MapOp::Le => each!(|a, b| a.le(b).and(one)),
                    MapOp::And => each!(|a, b| a.and(b)),
                    MapOp::Or => each!(|a, b| a.or(b)),
                    MapOp::Xor => each!(|a, b| a.xor(b)),
                    MapOp::Where => each!(|truth, a, b| truth.eq(zero).select(b, a)),
                    MapOp::Atan | MapOp::Pow | MapOp::FloorDiv | MapOp::Mod => {
                        let scalar = scalar_function(op);
                        each!(|a, b| math::each_lane(a, b, scalar))
                    }
                },
            }
        }
    }
}

/// The maps that have no vector form.
fn scalar_function(op: MapOp) -> fn(f32, f32) -> f32 {
    match op {
        MapOp::Atan => |x, _| libm::atanf(x),
        MapOp::Pow => |base, power| if power == 2.0 { base * base } else { libm::powf(base, power) },
        MapOp::FloorDiv => |a, b| floor_div(a.into(), b.into()) as f32,
        _ => |a, b| modulo(a.into(), b.into()) as f32,
    }
}
