//! ONNX's sequences, which last only as long as the import: each tensor that is read from one is an ordinary wire.

use crate::diagram::Wire;
use crate::error::{Result, bail, ensure};
use crate::limits;
use crate::types::Dim;

#[derive(Clone)]
pub(super) enum Sequence<'g> {
    Items(Vec<Wire<'g>>),
    /// Pieces of one size, but for the last, whose number may depend on symbols. With no size they lose the axis.
    Pieces {
        whole: Wire<'g>,
        axis: i64,
        size: Option<i64>,
    },
}

/// A position counted from the front, below `bound`.
pub(super) fn place(position: i64, length: usize, bound: usize) -> Result<usize> {
    let place = if position < 0 { position + length as i64 } else { position };
    ensure!((0..bound as i64).contains(&place), Value, "has no position {position} in a sequence of {length}");
    Ok(place as usize)
}

impl<'g> Sequence<'g> {
    pub fn length(&self) -> Dim {
        match *self {
            Sequence::Items(ref items) => items.len().into(),
            Sequence::Pieces { whole, axis, size } => whole.dim(axis).ceil_div(size.unwrap_or(1)),
        }
    }

    pub fn at(&self, position: i64) -> Result<Wire<'g>> {
        match *self {
            Sequence::Items(ref items) => Ok(items[place(position, items.len(), items.len())?]),
            Sequence::Pieces { whole, axis, size: None } => Ok(whole.slice(axis, position)),
            Sequence::Pieces { whole, axis, size: Some(size) } => {
                let start = (if position < 0 { self.length() + position } else { position.into() }) * size;
                // Its first row is read for the condition that there is such a piece.
                whole.narrow(axis, start, 1);
                Ok(whole.narrow(axis, start, (whole.dim(axis) - start).min(size)))
            }
        }
    }

    pub fn items(&self) -> Result<Vec<Wire<'g>>> {
        let Some(length) = self.length().constant() else {
            bail!(Unsupported, "needs a sequence of a fixed length, not {}", self.length())
        };
        ensure!(length as usize <= limits::PARTS, Limit, "takes {length} tensors; the limit is {}", limits::PARTS);
        (0..length).map(|position| self.at(position)).collect()
    }
}
