//! GGUF files, whole or split: their metadata, and their tensors under the names that Transformers gives them.

mod header;
mod layout;
mod names;
mod namings;
mod tensors;

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use self::layout::Layout;
use self::tensors::{Among, Located};
use super::source::Source;
use crate::error::{Result, bail, ensure, error};
use crate::weights::{Tensors, Weights};

pub(crate) struct Gguf {
    pub metadata: Map<String, Value>,
    tensors: IndexMap<String, Located>,
}

/// From `NAME-00002-of-00003.gguf`: the name and the count.
pub(crate) fn split_name(file: &str) -> Option<(&str, usize)> {
    let (rest, count) = file.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (name, number) = rest.rsplit_once('-')?;
    let is_number = |text: &str| text.len() == 5 && text.bytes().all(|digit| digit.is_ascii_digit());
    Some((name, count.parse().ok()?)).filter(|&(_, parts)| parts > 0 && is_number(number) && is_number(count))
}

impl Gguf {
    /// Opens a file, with the other parts beside it if it is one of several.
    pub fn open(path: &Path) -> Result<Gguf> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Gguf::find(&name, |part| Ok(if part == name { path.into() } else { path.with_file_name(part) }))
    }

    /// The same wherever the parts are.
    pub fn find(name: &str, path_of: impl Fn(&str) -> Result<PathBuf>) -> Result<Gguf> {
        let names = match split_name(name) {
            Some((stem, count)) => (1..=count).map(|part| format!("{stem}-{part:05}-of-{count:05}.gguf")).collect(),
            None => vec![name.to_owned()],
        };
        let mut gguf = Gguf { metadata: Map::new(), tensors: IndexMap::new() };
        for (index, name) in names.iter().enumerate() {
            let path = path_of(name)?;
            gguf.add(Source::open(&path)?, index, names.len()).map_err(|error| error.in_file(&path))?;
        }
        let found = gguf.tensors.len() as u64;
        let promised = gguf.metadata.get("split.tensors.count").and_then(Value::as_u64).unwrap_or(found);
        ensure!(promised == found, Format, "{name} promises {promised} tensors, but its parts have {found}");
        Ok(gguf)
    }

    /// Takes in one of so many parts.
    fn add(&mut self, source: Source, index: usize, count: usize) -> Result<()> {
        let header = header::read(BufReader::new(&*source.lock()), source.length)?;
        let number = |key: &str| header.metadata.get(key).and_then(Value::as_u64).unwrap_or(0);
        let place = number("split.no").saturating_add(1);
        let parts = number("split.count").max(1);
        ensure!(
            (place, parts) == (index as u64 + 1, count as u64),
            Format,
            "this is part {place} of {parts}, so its name has to end in -{place:05}-of-{parts:05}.gguf"
        );
        let source = Arc::new(source);
        let mut extents = Vec::new();
        for entry in &header.entries {
            let name = &entry.name;
            let located = Located::new(&source, header.data_start, entry)?;
            extents.extend((located.bytes > 0).then_some((located.start, located.start + located.bytes as u64, name)));
            ensure!(self.tensors.insert(name.clone(), located).is_none(), Format, "two tensors are called `{name}`");
        }
        extents.sort_unstable();
        if let Some([(.., first), (.., second)]) = extents.array_windows().find(|[a, b]| a.1 > b.0) {
            bail!(Format, "the tensors `{first}` and `{second}` overlap");
        }
        if index == 0 {
            self.metadata = header.metadata;
        }
        Ok(())
    }

    pub fn architecture(&self) -> &str {
        self.metadata.get("general.architecture").and_then(Value::as_str).unwrap_or_default()
    }

    /// One of the architecture's own settings.
    fn setting(&self, key: &str) -> Option<&Value> {
        self.metadata.get(&format!("{}.{key}", self.architecture()))
    }

    /// The tensors' numbers, by Transformers' names where those are known. The file's own names, and the blocks as they
    /// are stored, can be asked for too.
    pub fn weights(&self) -> Result<Weights> {
        let mut listed = Tensors::new();
        let mut unlisted = Tensors::new();
        for (own_name, tensor) in &self.tensors {
            unlisted.insert(own_name.clone(), tensor.numbers());
            unlisted.extend(tensor.format.map(|format| (own_name.clone() + &format.suffix(false), tensor.stored())));

            let mut meanings = names::translate(self.architecture(), own_name);
            meanings.extend(meanings.is_empty().then(|| (own_name.clone(), Layout::Same)));
            for (name, layout) in meanings {
                let tensor = self.laid_out(tensor.clone(), layout).ok_or_else(|| {
                    error!(
                        Format,
                        "the shape {:?} of the tensor `{own_name}` does not fit the file's metadata", tensor.shape
                    )
                })?;
                let suffix = tensor.format.map(|format| format.suffix(layout == Layout::Transposed));
                unlisted.extend(suffix.map(|suffix| (name.clone() + &suffix, tensor.stored())));
                let numbers = match layout {
                    Layout::Transposed => tensor.transposed(),
                    Layout::PlusOne => tensor.mapped(|weight| weight - 1.0),
                    Layout::Decay => tensor.mapped(|decay| (-decay).ln()),
                    _ => tensor.numbers(),
                };
                ensure!(
                    listed.insert(name.clone(), numbers).is_none(),
                    Format,
                    "two tensors of the file stand for `{name}`"
                );
            }
        }
        Ok(Weights::from_stored(listed).with_unlisted(unlisted))
    }

    fn laid_out(&self, mut tensor: Located, layout: Layout) -> Option<Located> {
        match layout {
            Layout::Matrix if tensor.shape.len() == 1 => tensor.shape.insert(0, 1),
            Layout::Transposed if tensor.shape.len() != 2 => return None,
            Layout::Vector | Layout::Decay => tensor.shape = vec![tensor.shape.iter().product()],
            Layout::Filters if tensor.shape.len() == 2 => tensor.shape.insert(1, 1),
            Layout::Upper(key) | Layout::Lower(key) => {
                let axis = tensor.shape.len().checked_sub(2)?;
                let all = tensor.shape[axis];
                let lower = key.map_or(Some(all / 2), |key| Some(self.setting(key)?.as_u64()? as usize))?;
                let upper = all.checked_sub(lower)?;
                let rows = if let Layout::Upper(_) = layout { 0..upper } else { upper..all };
                tensor.shape[axis] = rows.len();
                tensor.among = Some(Among { first: rows.start, all });
            }
            Layout::Heads(key) => {
                // A hybrid lists them by layer, with none where it does not attend.
                let heads = self.setting(key).or(self.setting("attention.head_count"))?;
                let heads =
                    heads.as_u64().or_else(|| heads.as_array()?.iter().filter_map(Value::as_u64).max())? as usize;
                let rows = *tensor.shape.first()?;
                let has_whole_rows = tensor.format.is_none() || tensor.shape.len() > 1;
                let each =
                    rows.checked_div(heads).filter(|each| each % 2 == 0 && each * heads == rows && has_whole_rows)?;
                tensor.interleaved = Some(each);
            }
            _ => {}
        }
        Some(tensor)
    }

    #[cfg(feature = "pretrained")]
    pub fn has_blocks(&self) -> bool {
        self.tensors.values().any(|tensor| tensor.format.is_some())
    }

    /// The shape of the tensor that the file calls so.
    #[cfg(feature = "pretrained")]
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.tensors.get(name).map(|tensor| &tensor.shape[..])
    }
}
