//! The norm of language models, in their layers and after them.

use crate::pretrained::architectures::output_of;
use crate::{DType, Scope, Wire};

/// A root-mean-square norm.
#[derive(Clone, Copy)]
pub(super) struct Norm {
    pub eps: f64,
    /// Whether its weights are stored less one.
    pub is_centred: bool,
}

impl Norm {
    pub fn new(eps: f64) -> Norm {
        Norm { eps, is_centred: false }
    }

    pub fn of<'g>(self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let weight = p.param("weight", [x.dim(-1)]);
        output_of(p, x.rms_norm(if self.is_centred { weight + 1.0 } else { weight }, self.eps))
    }

    /// With one fixed weight for all channels.
    pub fn scaled(self, x: Wire, weight: f64) -> Wire {
        x.rms_norm(x.builder().full(DType::F32, [x.dim(-1)], weight), self.eps)
    }
}
