//! A model's folder as one JSON object, from each file's name to its contents, so that JSON's mutator reaches them all.
//!
//! | File | Contents |
//! |---|---|
//! | `.safetensors` | each tensor's shape, by name |
//! | `.gguf` | `metadata`, and such `tensors` |
//! | `.model`, `.spm` | its bytes in hexadecimal |
//! | any other | its text, or its JSON |

use std::path::Path;

use fastrand::Rng;
use marline::{Tensor, Weights};
use serde_json::{Map, Value};

use crate::{json, protobuf, scrambled};

/// `None` for a name that leaves the folder, or for contents that do not suit their file.
pub fn write(files: &Map<String, Value>, folder: &Path) -> Option<()> {
    for (name, contents) in files {
        if name.starts_with('/') || name.contains("..") {
            return None;
        }
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent()?).ok()?;
        match (path.extension()?.to_str()?, contents) {
            ("safetensors", shapes) => Weights::from_iter(tensors(shapes)?).save(&path).ok()?,
            ("gguf", file) => std::fs::write(&path, gguf(file)?).ok()?,
            ("model" | "spm", hex) => std::fs::write(&path, from_hex(hex.as_str()?)?).ok()?,
            (_, Value::String(text)) => std::fs::write(&path, text).ok()?,
            (_, json) => std::fs::write(&path, json.to_string()).ok()?,
        }
    }
    Some(())
}

pub fn tensors(shapes: &Value) -> Option<Vec<(&str, Tensor)>> {
    let tensor = |shape: &Value| {
        let shape: Vec<usize> = serde_json::from_value(shape.clone()).ok()?;
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        let row = [0.25f32, -0.5, 0.125, 1.0, 0.5, -0.25, 0.75];
        let mut values = row.repeat(Some(count).filter(|&count| count <= 1 << 16)?.div_ceil(row.len()));
        values.truncate(count);
        Tensor::new(shape, values).ok()
    };
    shapes.as_object()?.iter().map(|(name, shape)| Some((name.as_str(), tensor(shape)?))).collect()
}

fn from_hex(hex: &str) -> Option<Vec<u8>> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}

fn gguf(file: &Value) -> Option<Vec<u8>> {
    let (metadata, tensors) = (file["metadata"].as_object()?, tensors(&file["tensors"])?);
    let metadata = Vec::from_iter(metadata.iter().filter_map(|(key, value)| Some((key, gguf_value(value)?))));
    let counts = [tensors.len(), metadata.len()].map(|count| (count as u64).to_le_bytes());
    let (mut header, mut data) = ([b"GGUF\x03\0\0\0", counts.as_flattened()].concat(), Vec::<u8>::new());
    for (key, (kind, bytes)) in metadata {
        header.extend([gguf_string(key), kind.to_le_bytes().into(), bytes].concat());
    }
    for (name, tensor) in tensors {
        header.extend(gguf_string(name));
        header.extend((tensor.shape().len() as u32).to_le_bytes());
        header.extend(tensor.shape().iter().rev().flat_map(|&size| (size as u64).to_le_bytes()));
        data.resize(data.len().next_multiple_of(32), 0);
        header.extend(0u32.to_le_bytes().into_iter().chain((data.len() as u64).to_le_bytes()));
        data.extend(tensor.as_bytes());
    }
    header.resize(header.len().next_multiple_of(32), 0);
    Some([header, data].concat())
}

fn gguf_string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// A value's type and bytes. A list keeps the items that have the type of its first.
fn gguf_value(value: &Value) -> Option<(u32, Vec<u8>)> {
    Some(match value {
        Value::Bool(truth) => (7, vec![u8::from(*truth)]),
        Value::String(text) => (8, gguf_string(text)),
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().filter_map(gguf_value));
            let kind = items.first().map_or(8, |first| first.0);
            items.retain(|item| item.0 == kind);
            let head = [&kind.to_le_bytes()[..], &(items.len() as u64).to_le_bytes()].concat();
            (
                9,
                items.into_iter().fold(head, |mut all, item| {
                    all.extend(item.1);
                    all
                }),
            )
        }
        _ if value.is_i64() => (11, value.as_i64()?.to_le_bytes().into()),
        _ => (12, value.as_f64()?.to_le_bytes().into()),
    })
}

/// The folder with one file changed. Tensors are seldom that file, since the `tensor` target has their formats.
pub fn mutated(folder: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut files: Map<String, Value> = serde_json::from_slice(folder).ok()?;
    let spares_tensors = rng.u8(..6) > 0;
    let names = Vec::from_iter(files.keys().filter(|name| !(spares_tensors && name.ends_with(".safetensors"))));
    let name = rng.choice(names)?.clone();
    match &mut files[&name] {
        _ if rng.u8(..32) == 0 => drop(files.remove(&name)),
        Value::String(hex) if name.ends_with(".model") || name.ends_with(".spm") => {
            let bytes = from_hex(hex)?;
            let bytes = protobuf::mutated(&bytes, rng).unwrap_or_else(|| scrambled(&bytes));
            *hex = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        }
        contents => json::change(contents, rng)?,
    }
    serde_json::to_vec(&files).ok()
}
