//! What Transformers calls the tensors of a GGUF file, and how it lays them out.

use super::namings::NAMINGS;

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

/// The file's name for a module or a tensor, Transformers' name, and the layout of its weight.
pub(super) type Modules = &'static [(&'static str, &'static str, Layout)];

/// The first table that has a name decides.
#[derive(Clone, Copy)]
pub(super) struct Naming {
    pub outer: &'static [Modules],
    /// What comes before a layer's number.
    pub layers: &'static str,
    pub layer: &'static [Modules],
}

/// The tensors that one of the file stands for: none if it or the architecture is not known.
pub(super) fn translate(architecture: &str, name: &str) -> Vec<(String, Layout)> {
    let Some((_, naming)) = NAMINGS.iter().find(|(known, _)| known.contains(&architecture)) else { return Vec::new() };
    let (prefix, tables, name) = match name.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) {
        Some((number, rest)) => (format!("{}.{number}.", naming.layers), naming.layer, rest),
        None => (String::new(), naming.outer, name),
    };
    let translated = |&(own, theirs, layout): &(&str, &str, Layout)| {
        let part = name.strip_prefix(own).filter(|part| ["", ".weight", ".bias"].contains(part))?;
        let applies = part != ".bias" || matches!(layout, Layout::Heads(_));
        Some((format!("{prefix}{theirs}{part}"), if applies { layout } else { Layout::Same }))
    };
    let mut found = tables.iter().map(|table| Vec::from_iter(table.iter().filter_map(translated)));
    found.find(|found| !found.is_empty()).unwrap_or_default()
}
