//! Functions of single elements, which broadcast and promote.

mod binary;
mod cast;
mod select;
mod unary;

pub(crate) use binary::{Binary, BinaryFn};
pub(crate) use cast::Cast;
pub(crate) use select::Where;
pub(crate) use unary::{Unary, UnaryFn};
