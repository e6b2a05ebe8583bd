//! What a wire carries: a dtype and a shape of symbolic dims.

mod bounds;
mod condition;
mod dim;
mod dtype;
mod fresh;
mod parse;
mod scalar;
mod shape;

pub use condition::Condition;
pub(crate) use condition::Relation;
pub(crate) use dim::Allowance;
pub use dim::Dim;
#[cfg(feature = "onnx")]
pub(crate) use dim::outermost::Outermost;
pub use dtype::DType;
pub(crate) use fresh::Fresh;
pub use scalar::Scalar;
pub use shape::{Shape, Type};
