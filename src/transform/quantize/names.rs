//! What a narrow param was made from. A graph file keeps nothing of that but the ending that quantizing gave its name.

use crate::blocks::formats;

pub(super) const BF16: &str = ".bf16";
pub(super) const Q8: &str = ".q8";
pub(super) const Q8_TRANSPOSED: &str = ".q8t";
/// What follows the name of some codes, for their scales.
pub(super) const SCALES: &str = "_scales";

#[derive(Clone, Copy)]
pub(crate) struct Narrowed<'a> {
    /// The name of the plain param.
    pub source: &'a str,
    /// Whether its rows are that one's columns.
    pub is_transposed: bool,
    pub is_scales: bool,
}

impl Narrowed<'_> {
    /// `None` for a param that is not narrow.
    pub fn of(name: &str) -> Option<Narrowed<'_>> {
        let (source, ending) = name.split_at(name.rfind('.')?);
        let codes = ending.strip_suffix(SCALES);
        let is_blocks = |is_transposed| formats::ALL.iter().any(|format| format.suffix(is_transposed) == ending);
        let is_transposed = match codes.unwrap_or(ending) {
            Q8 | BF16 => false,
            Q8_TRANSPOSED => true,
            _ => [false, true].into_iter().find(|&is_transposed| is_blocks(is_transposed))?,
        };
        Some(Narrowed { source, is_transposed, is_scales: codes.is_some() })
    }
}
