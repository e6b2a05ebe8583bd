//! What Transformers calls the tensors of a GGUF file, and how it lays them out.

use super::layout::Layout;
use super::namings::NAMINGS;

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
