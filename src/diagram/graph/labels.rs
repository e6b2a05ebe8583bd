//! What a graph's boxes and ports are labelled with.

use std::sync::Arc;

use serde_json::Value;

use crate::error::{Error, Location};
use crate::ops::Op;
use crate::types::Condition;

/// The op that a user wrote, and where. Boxes that explain it inherit this, so errors speak of the user's op.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub op: &'static str,
    pub location: Location,
}

impl Origin {
    pub fn blame(&self, cause: Error) -> Error {
        cause.in_op(self.op).at(self.location.clone())
    }
}

/// What a hyperedge is labelled with.
#[derive(Clone)]
pub(crate) struct Label {
    pub op: Op,
    pub origin: Origin,
    pub conditions: Vec<Condition>,
    pub meta: Option<Arc<Value>>,
}

/// What a wire on the boundary is labelled with.
#[derive(Clone)]
pub(crate) struct PortLabel {
    pub name: Arc<str>,
    pub meta: Option<Arc<Value>>,
}

impl PortLabel {
    pub fn named(name: &str) -> PortLabel {
        PortLabel { name: name.into(), meta: None }
    }
}
