//! Elementwise functions that are a few simpler ones.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::prelude::*;

/// Below this every gate is exactly zero, so clamping its other factor here only keeps `-inf * 0` from being NaN.
const GATE_CLOSED: f64 = -1000.0;

/// `x` within the range where a gate still moves, so that a slope is never `inf * 0`.
fn unsaturated(x: Wire) -> Wire {
    x.maximum(GATE_CLOSED).minimum(-GATE_CLOSED)
}

/// The slope of `x * sigmoid(u)`, given `sigmoid(u)` and `x * du/dx`.
fn gated_slope<'g>(gate: Wire<'g>, stretch: Wire<'g>) -> Wire<'g> {
    gate * (1.0 + stretch * (1.0 - gate))
}

words!(pub(crate) ActivationFn { Relu "relu", Rsqrt "rsqrt", Sigmoid "sigmoid", Silu "silu" });
op!(pub(crate) Activation(ActivationFn) {});

impl Rule for Activation {
    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let dtype = check::real(operands[0].dtype())?;
        Ok(vec![operands[0].with_dtype(if self.kind == ActivationFn::Relu { dtype } else { dtype.float_valued() })])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(if self.kind == ActivationFn::Relu { Promotion::of(operands) } else { Promotion::floating(operands) })
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0];
        vec![match self.kind {
            ActivationFn::Relu => x.maximum(0),
            ActivationFn::Rsqrt => 1.0 / x.sqrt(),
            ActivationFn::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            ActivationFn::Silu => x.maximum(GATE_CLOSED) * x.sigmoid(),
        }]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, y, dy) = at.first();
        Derivative::of([match self.kind {
            ActivationFn::Relu => y.gt(0).select(dy, 0),
            ActivationFn::Rsqrt => dy * (-0.5 * y * y * y),
            ActivationFn::Sigmoid => dy * (y * (1.0 - y)),
            ActivationFn::Silu => dy * gated_slope(x.sigmoid(), unsaturated(x)),
        }])
    }
}

op!(pub(crate) Gelu "gelu" { approximate: bool = false });

/// (1 + tanh(u)) / 2 is sigmoid(2u), where 2u is this times `x + CUBIC * x^3`.
const TANH_FORM: f64 = FRAC_2_SQRT_PI * SQRT_2;
pub(crate) const CUBIC: f64 = 0.044715;

impl Gelu {
    fn gate<'g>(&self, x: Wire<'g>) -> Wire<'g> {
        match self.approximate {
            true => (TANH_FORM * (x + CUBIC * x * x * x)).sigmoid(),
            false => 0.5 * (1.0 + (x * FRAC_1_SQRT_2).erf()),
        }
    }
}

impl Rule for Gelu {
    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![operands[0].with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0].maximum(GATE_CLOSED);
        vec![x * self.gate(x)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, dy) = (unsaturated(at.operands[0]), at.seeds[0]);
        let slope = match self.approximate {
            true => gated_slope(self.gate(x), TANH_FORM * x * (1.0 + 3.0 * CUBIC * x * x)),
            false => self.gate(x) + x * (-0.5 * x * x).exp() * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2),
        };
        Derivative::of([dy * slope])
    }
}

impl<'g> Wire<'g> {
    /// `max(x, 0)`.
    #[track_caller]
    pub fn relu(self) -> Wire<'g> {
        self.then(Activation { kind: ActivationFn::Relu }, &[])
    }

    /// `1 / sqrt(x)`.
    #[track_caller]
    pub fn rsqrt(self) -> Wire<'g> {
        self.then(Activation { kind: ActivationFn::Rsqrt }, &[])
    }

    /// `1 / (1 + exp(-x))`.
    #[track_caller]
    pub fn sigmoid(self) -> Wire<'g> {
        self.then(Activation { kind: ActivationFn::Sigmoid }, &[])
    }

    /// `x * sigmoid(x)`.
    #[track_caller]
    pub fn silu(self) -> Wire<'g> {
        self.then(Activation { kind: ActivationFn::Silu }, &[])
    }

    /// `x` times the normal distribution function of `x`.
    #[track_caller]
    pub fn gelu(self) -> Wire<'g> {
        self.then(Gelu { approximate: false }, &[])
    }

    /// The tanh approximation of [`gelu`](Self::gelu).
    #[track_caller]
    pub fn gelu_tanh(self) -> Wire<'g> {
        self.then(Gelu { approximate: true }, &[])
    }
}
