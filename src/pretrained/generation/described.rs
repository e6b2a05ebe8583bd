//! A model as the engine takes it.

use crate::pretrained::state::Ports;
use crate::{DType, Diagram, Weights};

/// A model's step over pages, ready to be prepared.
pub(super) struct Described {
    pub diagram: Diagram,
    pub weights: Weights,
    pub ports: Ports,
    pub cache_dtype: DType,
    pub context: usize,
    /// Zero if it has no encoder.
    pub longest_source: usize,
}
