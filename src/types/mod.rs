//! What a wire carries: a dtype and a shape of symbolic dims.

mod bounds;
mod condition;
mod dim;
mod dtype;
mod parse;
mod scalar;
mod shape;

pub use condition::Condition;
pub(crate) use condition::Relation;
pub(crate) use dim::Allowance;
pub use dim::Dim;
pub use dtype::DType;
pub use scalar::Scalar;
pub use shape::{Shape, Type};
