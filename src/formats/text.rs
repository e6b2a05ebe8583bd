//! What the formats share: reading UTF-8, JSON objects that lose no key, and parts of messages.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};

use super::memory;
use crate::error::{Error, Result, error};

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::OutOfMemory => memory::exhausted().in_file(path),
        _ => Error::io("read", path, cause),
    })?;
    String::from_utf8(bytes).map_err(|cause| {
        let line = cause.as_bytes()[..cause.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        error!(Format, "line {line} is not UTF-8 text; save the file as UTF-8").in_file(path)
    })
}

pub(super) fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(&read_text(path)?).map_err(|error| error.in_file(path))
}

pub(crate) fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    let text = without_bom(text);
    serde_json::from_str(text).map_err(|cause| {
        let line = text.split('\n').nth(cause.line().saturating_sub(1)).unwrap_or("");
        let rest = line[line.floor_char_boundary(cause.column().saturating_sub(1))..].trim();
        let error = error!(Format, "cannot read the JSON: {cause}");
        match rest {
            // Python writes these by default.
            _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
                error.note(r#"write non-finite numbers as "nan", "inf" and "-inf""#)
            }
            _ if cause.is_syntax() && !rest.is_empty() => error.note(format!("near `{}`", excerpt(rest))),
            _ => error,
        }
    })
}

/// A JSON object in its own order. A repeated key is an error, where serde's maps would keep the last in silence.
pub(super) struct Object<V>(pub IndexMap<String, V>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Object<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

struct Entries<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
    type Value = Object<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<V>, A::Error> {
        let mut entries = IndexMap::new();
        while let Some(key) = map.next_key::<String>()? {
            if entries.contains_key(&key) {
                return Err(A::Error::custom(format!("the key `{key}` appears twice")));
            }
            entries.try_reserve(1).map_err(|_| A::Error::custom(memory::exhausted()))?;
            entries.insert(key, map.next_value()?);
        }
        Ok(Object(entries))
    }
}

/// An error that arose in one named tensor of a file.
pub(super) fn in_tensor(name: &str, cause: &Error) -> Error {
    Error::new(cause.kind(), format!("in `{name}`, {}", cause.headline()))
}

/// The start of a user's text, short enough for a message.
pub(super) fn excerpt(text: &str) -> String {
    let shown = text.chars().take(40).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(40).map(|_| '…')).collect()
}
