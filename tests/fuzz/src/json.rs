//! Changes to one value of a JSON document.

use fastrand::Rng;
use serde_json::Value;

use crate::{integer, scrambled};

/// The pointer of every value, the document's own included.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => Vec::new(),
    };
    let mut all = vec![String::new()];
    for (key, child) in children {
        all.extend(pointers(child).into_iter().map(|rest| format!("/{key}{rest}")));
    }
    all
}

/// The document with one value changed, repeated or removed.
pub fn mutated(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut document: Value = serde_json::from_slice(file).ok()?;
    let pointer = rng.choice(pointers(&document))?;
    match document.pointer_mut(&pointer)? {
        Value::Array(items) if items.is_empty() => items.push(integer(rng).into()),
        Value::Array(items) if rng.bool() => items.push(rng.choice(items.iter())?.clone()),
        Value::Array(items) => drop(items.remove(rng.usize(..items.len()))),
        Value::Object(entries) => drop(entries.remove(&rng.choice(entries.keys())?.clone())),
        Value::String(text) => *text = changed_text(text, rng),
        Value::Bool(truth) => *truth = !*truth,
        number if rng.u8(..8) == 0 => *number = f64::from_bits(rng.u64(..)).into(),
        number if rng.u8(..8) == 0 => *number = rng.choice(["n", "n - 1", "2*n", "n//2", "nan", "-inf"])?.into(),
        number => *number = integer(rng).into(),
    }
    serde_json::to_vec(&document).ok()
}

/// Where the text has digits, as a type does, the change is often to a number.
fn changed_text(text: &str, rng: &mut Rng) -> String {
    let digits: Vec<usize> = text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at).collect();
    match rng.choice(digits) {
        Some(at) if rng.bool() => format!("{}{}{}", &text[..at], integer(rng), &text[at + 1..]),
        _ => String::from_utf8_lossy(&scrambled(text.as_bytes())).into_owned(),
    }
}

/// The document with one value replaced by one that the donor has under the same key.
pub fn crossed(file: &[u8], donor: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut document: Value = serde_json::from_slice(file).ok()?;
    let donor: Value = serde_json::from_slice(donor).ok()?;
    let key = |pointer: &str| pointer.rsplit('/').find(|step| step.parse::<usize>().is_err()).map(str::to_owned);
    let target = rng.choice(pointers(&document))?;
    let alike: Vec<String> = pointers(&donor).into_iter().filter(|source| key(source) == key(&target)).collect();
    *document.pointer_mut(&target)? = donor.pointer(&rng.choice(alike)?)?.clone();
    serde_json::to_vec(&document).ok()
}
