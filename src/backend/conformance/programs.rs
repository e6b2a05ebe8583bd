//! Seeded random programs, in which ops meet as they do in models: views, shared wires, narrow weights and odd sizes.

use fastrand::Rng;

use super::data::{disguised, uniform};
use super::{Subject, agree};
use crate::diagram::{Builder, Wire};
use crate::error::Result;
use crate::ops::attention::Attention;
use crate::ops::conv::Conv;
use crate::ops::reduce::keepdims;
use crate::ops::slice::step;
use crate::ops::window::{Pool, Window};
use crate::tensor::Tensor;
use crate::types::{DType, Dim, Type};
use crate::weights::Weights;

/// Every step keeps its result near 1 and is well conditioned, so rounding stays far below this.
const TOLERANCE: f64 = 1e-4;
const WIDTHS: [usize; 9] = [1, 2, 3, 8, 15, 16, 17, 33, 70];
/// A wire that outgrows this is not built on.
const MOST_ELEMENTS: usize = 20_000;

/// A program so far. Each of its wires is `f32[batch, rows, columns]`; only `columns` is never symbolic.
struct Writer<'g> {
    g: &'g Builder,
    rng: Rng,
    weights: Weights,
    wires: Vec<Wire<'g>>,
}

pub(crate) fn check(subject: Subject, seed: u64) -> Result<()> {
    let g = Builder::new();
    let mut writer = Writer { g: &g, rng: Rng::with_seed(seed), weights: Weights::new(), wires: Vec::new() };
    let shape = [writer.rng.usize(1..4), writer.width(), writer.width()];
    let ty = match writer.rng.bool() {
        true => Type::new(DType::F32, ("b", "n", shape[2])),
        false => Type::new(DType::F32, shape),
    };
    writer.wires = vec![g.input("x", ty.clone()), g.input("y", ty)];
    let inputs = [uniform(&mut writer.rng, DType::F32, &shape)?, uniform(&mut writer.rng, DType::F32, &shape)?];
    let size_of = |symbol: &str| Some(shape[usize::from(symbol == "n")] as i64);
    let mut outputs = Vec::new();
    for _ in 0..writer.rng.usize(2..16) {
        let wire = writer.step()?;
        if wire.ty().count().evaluate(&size_of).is_some_and(|count| count as usize <= MOST_ELEMENTS) {
            writer.wires.push(wire);
        }
        outputs.extend((writer.rng.u8(..6) == 0).then_some(wire));
    }
    outputs.extend(writer.wires.last());
    let diagram = g.finish(outputs.into_iter().enumerate().map(|(index, wire)| (format!("result{index}"), wire)))?;
    agree(subject, &diagram, &writer.weights, &inputs, TOLERANCE)
        .map_err(|cause| cause.note(format!("in the random program of seed {seed}, on {}:\n{diagram}", inputs[0].ty())))
}

impl<'g> Writer<'g> {
    fn width(&mut self) -> usize {
        WIDTHS[self.rng.usize(..WIDTHS.len())]
    }

    /// An f32 param, which may be stored as a half.
    fn param(&mut self, shape: &[usize]) -> Result<Wire<'g>> {
        let stored = [DType::F32, DType::F32, DType::F16, DType::BF16][self.rng.usize(..4)];
        let name = format!("p{}", self.weights.names().len());
        self.weights.insert(name.as_str(), uniform(&mut self.rng, stored, shape)?);
        Ok(self.g.param(&name, shape))
    }

    /// Mostly the newest wire, which makes chains for a backend to fuse.
    fn operand(&mut self) -> Wire<'g> {
        let count = self.wires.len();
        self.wires[if self.rng.u8(..4) == 0 { self.rng.usize(..count) } else { count - 1 }]
    }

    /// A wire of the type of `x`, perhaps `x` itself.
    fn peer(&mut self, x: Wire<'g>) -> Wire<'g> {
        let peers: Vec<Wire> = self.wires.iter().copied().filter(|wire| wire.ty() == x.ty()).collect();
        self.rng.choice(peers).unwrap_or(x)
    }

    fn step(&mut self) -> Result<Wire<'g>> {
        let x = self.operand();
        let columns = x.dim(2).constant().unwrap_or(1) as usize;
        Ok(match self.rng.u8(..12) {
            0 | 1 => self.unary(x),
            2 | 3 => self.binary(x, columns)?,
            4 | 5 => self.view(x, columns),
            6 => self.reduction(x),
            7 | 8 => self.linear(x, columns)?,
            9 => self.norm(x, columns)?,
            10 => self.attention(x, columns),
            _ => self.image(x)?,
        })
    }

    fn unary(&mut self, x: Wire<'g>) -> Wire<'g> {
        match self.rng.u8(..12) {
            0 => x.relu(),
            1 => x.gelu(),
            2 => x.gelu_tanh(),
            3 => x.silu(),
            4 => x.sigmoid(),
            5 => x.tanh(),
            6 => x.erf(),
            7 => (-x.abs()).exp(),
            8 => (x * x).log1p(),
            9 => x.sin() * x.cos(),
            10 => (x * x + 1.0).rsqrt(),
            _ => (x.cast(DType::F64) * 0.5 - 0.25).cast(DType::F32),
        }
    }

    fn binary(&mut self, x: Wire<'g>, columns: usize) -> Result<Wire<'g>> {
        let y = match self.rng.u8(..5) {
            0 => self.param(&[columns])?,
            1 => self.peer(x).narrow(2, 0, 1),
            _ => self.peer(x),
        };
        Ok(match self.rng.u8(..6) {
            0 => x + y,
            1 => y - x,
            2 => x * y.tanh(),
            3 => x / (y * y + 1.0),
            4 => x.maximum(y),
            // Where the two nearly tie, so do the branches.
            _ => x.lt(y).select(x, y),
        })
    }

    fn view(&mut self, x: Wire<'g>, columns: usize) -> Wire<'g> {
        let axis = self.rng.i64(0..3);
        match self.rng.u8(..9) {
            0 if x.dim(1).constant().is_some() => x.t(),
            0 | 1 => x.swap_axes(0, 1),
            2 => x.slice(axis, step(.., [-2, -1, 2, 3][self.rng.usize(..4)])),
            3 => x.narrow(2, columns / 2, columns - columns / 2),
            4 => x.concat(self.peer(x), axis),
            5 => x.pad([[0, 0], [1, 0], [0, 2]], 0.5),
            6 => x.reshape((1, x.dim(0) * x.dim(1), columns)),
            7 => {
                let indices = (0..self.width()).map(|_| self.rng.i64(-(columns as i64)..columns as i64));
                x.gather(self.g.constant(Tensor::vector(indices.collect())), 2)
            }
            _ => disguised(x),
        }
    }

    fn reduction(&mut self, x: Wire<'g>) -> Wire<'g> {
        let axis = self.rng.i64(0..3);
        let reduced = match self.rng.u8(..7) {
            0 => x.mean(keepdims(axis)),
            1 => x.max(keepdims(axis)),
            2 => x.min(keepdims([0, 2])),
            3 => x.tanh().var(keepdims(axis), 0),
            4 => x.cumsum(axis) / x.size_as_value(x.dim(axis)),
            5 => x.log_softmax(axis) * 0.25,
            _ => x.softmax(axis),
        };
        if self.rng.bool() { x - reduced } else { reduced }
    }

    fn linear(&mut self, x: Wire<'g>, columns: usize) -> Result<Wire<'g>> {
        let width = if self.rng.bool() { columns } else { self.width() };
        let weight = if self.rng.bool() { self.param(&[columns, width])? } else { self.param(&[width, columns])?.t() };
        let mut y = (x * (columns as f64).sqrt().recip()).matmul(weight);
        if self.rng.bool() {
            y = y + self.param(&[width])?;
        }
        if self.rng.bool() {
            y = self.unary(y);
        }
        Ok(match self.rng.u8(..4) {
            0 if width == columns => y + x,
            1 => y.tanh() * x.matmul(self.param(&[columns, width])?).tanh(),
            _ => y,
        })
    }

    /// A large `eps` keeps a nearly constant row from magnifying its rounding.
    fn norm(&mut self, x: Wire<'g>, columns: usize) -> Result<Wire<'g>> {
        let weight = self.param(&[columns])?;
        Ok(if self.rng.bool() { x.rms_norm(weight, 0.25) } else { x.layer_norm(weight, self.param(&[columns])?, 0.25) })
    }

    fn attention(&mut self, x: Wire<'g>, columns: usize) -> Wire<'g> {
        let ([batch, rows, _], heads) = (x.shape_n(), if columns.is_multiple_of(2) { 2 } else { 1 });
        let groups = self.rng.usize(1..=heads);
        let split = |x: Wire<'g>| x.reshape((batch, rows, heads, columns / heads)).swap_axes(1, 2);
        let [mut q, k, v] = [x.tanh(), self.peer(x), self.peer(x)].map(split);
        let [k, v] = [k, v].map(|x| x.narrow(1, 0, groups));
        if (columns / heads).is_multiple_of(2) && self.rng.bool() {
            let angles = self.g.arange(DType::F32, 0, rows, 1).unsqueeze(1);
            q = q.rotary(angles.cos(), angles.sin());
        }
        let position = self.g.arange(DType::I64, 0, rows, 1);
        let mask = [None, Some((position % 3).ne(0)), Some(position.sin())][self.rng.usize(..3)];
        let y = q.attention(k, v, mask, Attention::default().causal(self.rng.bool()));
        y.swap_axes(1, 2).reshape(x.shape())
    }

    /// Treats each matrix as a picture of one channel.
    fn image(&mut self, x: Wire<'g>) -> Result<Wire<'g>> {
        let (channels, stride) = (self.rng.usize(1..6), self.rng.i64(1..3));
        let same = Conv::default().padding([[1, 1], [1, 1]]);
        let (filters, bias) = (self.param(&[channels, 1, 3, 3])?, self.param(&[channels])?);
        let y = (x * 0.25).unsqueeze(1).conv(filters, Some(bias), same.clone().strides([stride, stride])).relu();
        let window = Window::new([1, 1, 2, 3]).padding([[0, 0], [0, 0], [0, 1], [1, 1]]);
        let y = match self.rng.u8(..4) {
            0 => y.reduce_window(Pool::Max, window),
            1 => y.mean_window_unpadded(window),
            2 => y.conv(self.param(&[channels, 1, 3, 3])?, None, same.groups(channels as i64)).tanh(),
            _ => y.conv(self.param(&[2, channels, 3, 3])?, None, same).tanh(),
        };
        let [batch, channels, rows, columns]: [Dim; 4] = y.shape_n();
        Ok(y.reshape((batch * channels, rows, columns)))
    }
}
