//! Changes to one value of a JSON document.

use fastrand::Rng;
use serde_json::{Map, Value};

use crate::{integer, scrambled, word};

/// The pointer of every value, the document's own included.
fn pointers(value: &Value) -> Vec<String> {
    let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, item)| (escaped(key), item)).collect(),
        _ => Vec::new(),
    };
    let mut all = vec![String::new()];
    for (key, child) in children {
        all.extend(pointers(child).into_iter().map(|rest| format!("/{key}{rest}")));
    }
    all
}

/// A value reached by random steps from the top, so that a long list does not crowd out the settings beside it.
fn descend<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(Map::len)).unwrap_or(0);
    if count == 0 || rng.u8(..5) == 0 {
        return value;
    }
    let at = rng.usize(..count);
    match value {
        Value::Array(items) => descend(&mut items[at], rng),
        Value::Object(entries) => descend(entries.values_mut().nth(at).unwrap(), rng),
        _ => unreachable!("only those have children"),
    }
}

/// The document with one value changed, added, repeated or removed.
pub fn mutated(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut document: Value = serde_json::from_slice(file).ok()?;
    change(&mut document, rng)?;
    serde_json::to_vec(&document).ok()
}

pub(crate) fn change(document: &mut Value, rng: &mut Rng) -> Option<()> {
    let value =
        if rng.bool() { descend(document, rng) } else { document.pointer_mut(&rng.choice(pointers(document))?)? };
    match value {
        any if rng.u8(..16) == 0 => *any = made_up(rng),
        Value::Array(items) if items.is_empty() => items.push(integer(rng).into()),
        Value::Array(items) if rng.bool() => items.push(rng.choice(items.iter())?.clone()),
        Value::Array(items) => drop(items.remove(rng.usize(..items.len()))),
        // Most words mean nothing as keys here, so several go in at once.
        Value::Object(entries) if rng.bool() => entries.extend((0..rng.u8(1..12)).map(|_| (word(rng), made_up(rng)))),
        Value::Object(entries) => drop(entries.remove(&rng.choice(entries.keys())?.clone())),
        Value::String(text) => *text = changed_text(text, rng),
        Value::Bool(truth) => *truth = !*truth,
        number if rng.u8(..8) == 0 => *number = f64::from_bits(rng.u64(..)).into(),
        number if rng.u8(..8) == 0 => *number = rng.choice(["n", "n - 1", "2*n", "n//2", "nan", "-inf"])?.into(),
        number => *number = integer(rng).into(),
    }
    Some(())
}

fn made_up(rng: &mut Rng) -> Value {
    match rng.u8(..10) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => word(rng).into(),
        3 => "".into(),
        4 => (integer(rng) as f64 / 4.0).into(),
        5 => (0..rng.u8(..3)).map(|_| made_up(rng)).collect(),
        6 => Value::Object((0..rng.u8(..3)).map(|_| (word(rng), made_up(rng))).collect()),
        _ => integer(rng).into(),
    }
}

/// Where the text has digits, as a type does, the change is often to a number.
fn changed_text(text: &str, rng: &mut Rng) -> String {
    let digits: Vec<usize> = text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at).collect();
    match rng.choice(digits) {
        Some(at) if rng.bool() => format!("{}{}{}", &text[..at], integer(rng), &text[at + 1..]),
        _ if rng.u8(..8) == 0 => word(rng),
        _ if rng.u8(..4) == 0 => {
            let (before, after) = text.split_at(text.floor_char_boundary(rng.usize(..=text.len())));
            format!("{before}{}{after}", word(rng))
        }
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
