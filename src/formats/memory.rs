//! Buffers whose size a file decides. Where a plain `Vec` would abort the process, these give an error.

use std::borrow::Cow;

use crate::error::{Error, Result, error};

pub(super) fn exhausted() -> Error {
    error!(Limit, "cannot allocate the memory to read the file: it is too large")
}

pub(super) fn reserve<T>(buffer: &mut Vec<T>, additional: usize) -> Result<()> {
    buffer.try_reserve(additional).map_err(|_| exhausted())
}

pub(super) fn extend<T: Copy>(buffer: &mut Vec<T>, items: &[T]) -> Result<()> {
    reserve(buffer, items.len())?;
    buffer.extend_from_slice(items);
    Ok(())
}

pub(super) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    reserve(&mut buffer, items.len())?;
    buffer.extend(items);
    Ok(buffer)
}

pub(super) fn push_str(text: &mut String, part: &str) -> Result<()> {
    text.try_reserve(part.len()).map_err(|_| exhausted())?;
    text.push_str(part);
    Ok(())
}

pub(super) fn push(text: &mut String, letter: char) -> Result<()> {
    push_str(text, letter.encode_utf8(&mut [0; 4]))
}

/// As `str::replace`, but with no copy if there is nothing to replace.
pub(super) fn replace<'a>(text: Cow<'a, str>, from: &str, to: &str) -> Result<Cow<'a, str>> {
    if !text.contains(from) {
        return Ok(text);
    }
    let mut replaced = String::new();
    for (index, part) in text.split(from).enumerate() {
        push_str(&mut replaced, if index == 0 { "" } else { to })?;
        push_str(&mut replaced, part)?;
    }
    Ok(replaced.into())
}
