//! How a GGUF file's tensor differs from the one that Transformers has.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Same,
    /// A matrix, which the file lists as a vector if it has one row.
    Matrix,
    Transposed,
    /// The file interleaves the halves of each head, of which there are as many as this setting says.
    Heads(&'static str),
    /// A vector, which the file may list as a matrix.
    Vector,
    /// The file leaves out the axis of a convolution's one input channel.
    Filters,
    /// The file has added one.
    PlusOne,
    /// The file has `-exp` of it.
    Decay,
    /// The rows before the last so many as this setting says, or else the first half.
    Upper(Option<&'static str>),
    /// The other rows.
    Lower(Option<&'static str>),
}
