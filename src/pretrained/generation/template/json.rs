//! The `tojson` filter, which writes what Python's `json.dumps` does.

use minijinja::value::{Kwargs, Serde, ValueKind, from_args};
use minijinja::{Error, ErrorKind, Value};

use crate::pretrained::tokenizer::Disguise;

/// A namespace can be made to hold itself.
const DEEPEST: usize = 128;
const WIDEST_INDENT: usize = 1024;
/// A list can hold another many times over at no cost, and the engine counts only a filter's finished text.
const LONGEST: usize = 16 << 20;

struct Writer<'a> {
    text: String,
    ascii_only: bool,
    indent: Option<String>,
    after_item: String,
    after_key: String,
    sorts_keys: bool,
    disguise: &'a Disguise,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, format!("tojson {}", message.into()))
}

pub(super) fn tojson(value: &Value, arguments: &[Value], disguise: &Disguise) -> Result<String, Error> {
    let (positional, keywords): (&[Value], Kwargs) = from_args(arguments)?;
    let argument = |index: usize, name| -> Result<Option<Value>, Error> {
        let given = positional.get(index).cloned().or(keywords.get(name)?);
        Ok(given.filter(|value| !value.is_none()))
    };
    let indent = match argument(1, "indent")? {
        Some(text) if text.kind() == ValueKind::String => Some(text.to_string()),
        Some(width) => Some(" ".repeat(i64::try_from(width)?.clamp(0, WIDEST_INDENT as i64) as usize)),
        None => None,
    };
    let [after_item, after_key] = match argument(2, "separators")? {
        Some(pair) => {
            let separators: Vec<String> = pair.try_iter()?.take(3).map(|separator| separator.to_string()).collect();
            separators.try_into().map_err(|_| invalid("takes two separators"))?
        }
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let mut writer = Writer {
        text: String::new(),
        ascii_only: argument(0, "ensure_ascii")?.is_some_and(|flag| flag.is_true()),
        sorts_keys: argument(3, "sort_keys")?.is_some_and(|flag| flag.is_true()),
        indent,
        after_item,
        after_key,
        disguise,
    };
    keywords.assert_all_used()?;
    writer.value(value, 0)?;
    Ok(writer.text)
}

/// As the filter writes it with no arguments.
pub(super) fn dumps(value: &serde_json::Value) -> String {
    tojson(&Value::from(Serde(value)), &[], &Disguise::default()).unwrap_or_else(|_| value.to_string())
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value.kind() {
            _ if depth > DEEPEST => return Err(invalid("met a value that is nested too deeply")),
            _ if self.text.len() > LONGEST => return Err(invalid(format!("would write more than {LONGEST} bytes"))),
            ValueKind::String => self.string(&value.to_string()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.collection(value, depth)?,
            _ => self.text += &scalar(value)?,
        }
        Ok(())
    }

    fn collection(&mut self, collection: &Value, depth: usize) -> Result<(), Error> {
        let is_map = collection.kind() == ValueKind::Map;
        let mut items: Box<dyn Iterator<Item = Value>> = Box::new(collection.try_iter()?);
        if is_map && self.sorts_keys {
            let mut keys = Vec::from_iter(items);
            keys.sort();
            items = Box::new(keys.into_iter());
        }
        let mut is_empty = true;
        self.text.push(if is_map { '{' } else { '[' });
        for item in items {
            if !std::mem::take(&mut is_empty) {
                self.text += &self.after_item;
            }
            self.new_line(depth + 1);
            if is_map {
                self.string(&item.as_str().map_or_else(|| scalar(&item), |key| Ok(key.into()))?);
                self.text += &self.after_key;
                self.value(&collection.get_item(&item)?, depth + 1)?;
            } else {
                self.value(&item, depth + 1)?;
            }
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.text.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = &self.indent {
            self.text.push('\n');
            self.text += &indent.repeat(depth);
        }
    }

    fn string(&mut self, string: &str) {
        // Without `ensure_ascii`, Python and serde_json escape the same characters in the same way.
        for letter in serde_json::Value::from(string).to_string().chars() {
            let meant = self.disguise.reveal(letter);
            if self.ascii_only && meant > '~' {
                self.text.extend(meant.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.text.push(letter);
            }
        }
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok("null".into()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number if value.is_integer() => Ok(value.to_string()),
        ValueKind::Number => Ok(float(f64::try_from(value.clone())?)),
        kind => Err(invalid(format!("cannot write a value that is {kind}"))),
    }
}

/// Rust and Python turn to exponents at the same sizes, but Python gives them a sign and two digits.
fn float(number: f64) -> String {
    let text = format!("{number:?}").replace("inf", "Infinity");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
