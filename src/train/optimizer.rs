//! Update rules, which are diagrams like any other.

use serde_json::{Value, json};

use crate::diagram::{Builder, Diagram};
use crate::error::{Result, ensure};
use crate::types::{DType, Type};

/// Keeps AdamW from dividing by zero.
const EPSILON: f64 = 1e-8;

/// A rule that turns a param's gradient into its next value, as PyTorch's of the same name does.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Optimizer {
    method: Method,
    weight_decay: f64,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Sgd { momentum: f64 },
    AdamW { betas: [f64; 2] },
}

impl Optimizer {
    /// Stochastic gradient descent, with no weight decay. A momentum of 0 is none.
    pub fn sgd(momentum: f64) -> Optimizer {
        Optimizer { method: Method::Sgd { momentum }, weight_decay: 0.0 }
    }

    /// AdamW with betas of 0.9 and 0.999 and a weight decay of 0.01.
    pub fn adamw() -> Optimizer {
        Optimizer::adamw_with_betas(0.9, 0.999)
    }

    /// AdamW with these rates of forgetting for the gradient and for its square.
    pub fn adamw_with_betas(beta1: f64, beta2: f64) -> Optimizer {
        Optimizer { method: Method::AdamW { betas: [beta1, beta2] }, weight_decay: 0.01 }
    }

    /// Pulls every param towards zero: SGD adds this multiple of it to its gradient, and AdamW shrinks it directly.
    pub fn weight_decay(self, weight_decay: f64) -> Optimizer {
        Optimizer { weight_decay, ..self }
    }

    /// As the state of a run records it.
    pub(super) fn description(&self) -> Value {
        match self.method {
            Method::Sgd { momentum } => json!({"sgd": momentum, "weight decay": self.weight_decay}),
            Method::AdamW { betas } => json!({"adamw": betas, "weight decay": self.weight_decay}),
        }
    }

    /// One step for a param of this type: `(rate, step, gradient, param, state..) → (param, state..)`.
    ///
    /// `rate` and `step`, which counts from 1, are `f64[]`. The rest have the param's type, and the state starts at zero.
    pub fn update(&self, ty: &Type) -> Result<Diagram> {
        let g = Builder::new();
        let decay = self.weight_decay;
        let dtype = ty.dtype();
        ensure!(dtype.is_float(), DType, "cannot train a param of {ty}: only floats have gradients");
        ensure!((0.0..f64::INFINITY).contains(&decay), Attribute, "cannot have a weight decay of {decay}");
        let [rate, step] = ["rate", "step"].map(|name| g.input(name, Type::new(DType::F64, ())));
        let [gradient, param] = ["gradient", "param"].map(|name| g.input(name, ty.clone()));
        let decayed_gradient = || if decay == 0.0 { gradient } else { gradient + decay * param };
        match self.method {
            Method::Sgd { momentum: 0.0 } => g.finish([("next_param", param - rate.cast(dtype) * decayed_gradient())]),
            Method::Sgd { momentum } => {
                let velocity = fraction("momentum", momentum)? * g.input("velocity", ty.clone()) + decayed_gradient();
                g.finish([("next_param", param - rate.cast(dtype) * velocity), ("next_velocity", velocity)])
            }
            Method::AdamW { betas } => {
                let (beta1, beta2) = (fraction("beta", betas[0])?, fraction("beta", betas[1])?);
                let mean = beta1 * g.input("mean", ty.clone()) + (1.0 - beta1) * gradient;
                let square = beta2 * g.input("square", ty.clone()) + (1.0 - beta2) * gradient * gradient;
                // Averages that began at zero are too small by this factor.
                let bias = |beta: f64| 1.0 - step.full_like(beta).pow(step);
                let spread = (square / bias(beta2).cast(dtype)).sqrt() + EPSILON;
                let param = param * (1.0 - rate * decay).cast(dtype) - (rate / bias(beta1)).cast(dtype) * mean / spread;
                g.finish([("next_param", param), ("next_mean", mean), ("next_square", square)])
            }
        }
    }
}

fn fraction(what: &str, value: f64) -> Result<f64> {
    ensure!((0.0..1.0).contains(&value), Attribute, "cannot have a {what} of {value}: use 0 up to 1");
    Ok(value)
}
