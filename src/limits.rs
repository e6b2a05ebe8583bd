//! Bounds on what marline accepts, each far above real use. `docs/limits.md` states them for users.

/// Axes of a tensor.
pub(crate) const RANK: usize = 32;
/// Axes inside an op's definition, which may add a window axis per axis.
pub(crate) const INNER_RANK: usize = 2 * RANK + 8;
/// Nesting of parentheses, `min`, `max` and `//` in a dim.
pub(crate) const DIM_DEPTH: usize = 32;
/// Terms and atoms of a dim, once multiplied out.
pub(crate) const DIM_SIZE: usize = 1024;
/// Nesting of `call`, `if` and `scan`.
pub(crate) const CALL_DEPTH: usize = 64;
/// Boxes after every call is inlined.
pub(crate) const BOXES: usize = 4_000_000;
/// Params, those of called definitions included.
pub(crate) const PARAMS: usize = 500_000;
/// Results of one `split`.
pub(crate) const PARTS: usize = 65_536;
/// Boxes in the left side of a rule.
pub(crate) const RULE_BOXES: usize = 256;
/// Steps of the search for one rule's left side behind one wire.
pub(crate) const MATCH_STEPS: usize = 100_000;
/// Uses of rules at one box, and within what they put in its place.
pub(crate) const REWRITE_STEPS: usize = 256;
/// Bytes in the header of a safetensors, GGUF or `.npy` file.
pub(crate) const HEADER_BYTES: u64 = 100_000_000;
/// Keys, tensors and items of lists in the header of a GGUF file.
pub(crate) const GGUF_VALUES: u64 = 4_000_000;
/// Boxes in one drawing, plus the ranks of boxes that each wire passes on its way.
pub(crate) const DRAWING: usize = 1_000_000;
/// Terms and factors of all the different dims that one load or build makes, which take about 100 bytes each.
pub(crate) const DIM_ALLOWANCE: usize = 2_000_000;
/// Bytes of a grammar, a JSON Schema, or the schemas of all the tools of one prompt.
#[cfg(feature = "pretrained")]
pub(crate) const GRAMMAR_BYTES: usize = 256 << 10;
/// The highest id of a token, where a table of them all is needed.
#[cfg(feature = "pretrained")]
pub(crate) const TOKEN_ID: u32 = 4_000_000;
/// Bytes of a chat template.
#[cfg(feature = "pretrained")]
pub(crate) const TEMPLATE_SOURCE_BYTES: usize = 256 << 10;
/// Instructions of a chat template for one conversation. Each 64 bytes that it makes count as one more.
#[cfg(feature = "pretrained")]
pub(crate) const TEMPLATE_STEPS: u64 = 20_000_000;
/// Bytes that a chat template may write, besides [`TEMPLATE_GROWTH`] for each byte of the conversation as JSON.
#[cfg(feature = "pretrained")]
pub(crate) const TEMPLATE_BYTES: usize = 1 << 20;
#[cfg(feature = "pretrained")]
pub(crate) const TEMPLATE_GROWTH: usize = 16;
