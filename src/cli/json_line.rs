//! One line of JSON Lines, as Python and JavaScript write it.

use std::collections::HashMap;

use serde_json::value::RawValue;

type Fields<'a> = HashMap<String, &'a RawValue>;

pub fn is_object(line: &str) -> bool {
    serde_json::from_slice::<Fields>(&mended(line)).is_ok()
}

/// The line's string, or the string under a key of its object. The other values are skipped, not interpreted.
pub fn text(line: &str, field: &str) -> serde_json::Result<Option<String>> {
    let line = mended(line);
    let value = match line.trim_ascii_start().starts_with(b"{") {
        true => serde_json::from_slice::<Fields>(&line)?.get(field).copied(),
        false => Some(serde_json::from_slice::<&RawValue>(&line)?),
    };
    Ok(value.and_then(|value| serde_json::from_str(value.get()).ok()))
}

/// The line with 0 for `NaN` and `Infinity`, and U+FFFD for half a surrogate pair. Every column stays where it was.
pub fn mended(line: &str) -> Vec<u8> {
    let mut bytes = line.as_bytes().to_vec();
    let mut in_string = false;
    let mut index = 0;
    while index < bytes.len() {
        let rest = &mut bytes[index..];
        index += match rest[0] {
            b'"' => {
                in_string = !in_string;
                1
            }
            b'\\' if in_string => match (escaped_unit(rest), rest.get(6..).and_then(escaped_unit)) {
                (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
                (Some(0xd800..=0xdfff), _) => overwrite(rest, br"\ufffd"),
                _ => 2,
            },
            b'N' if !in_string && rest.starts_with(b"NaN") => overwrite(rest, b"0  "),
            b'I' if !in_string && rest.starts_with(b"Infinity") => overwrite(rest, b"0       "),
            _ => 1,
        };
    }
    bytes
}

/// The number of the `\uXXXX` that the bytes start with.
fn escaped_unit(bytes: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(bytes.strip_prefix(br"\u")?.get(..4)?).ok()?, 16).ok()
}

fn overwrite(bytes: &mut [u8], start: &[u8]) -> usize {
    bytes[..start.len()].copy_from_slice(start);
    start.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_pairs_change_in_a_text() {
        let line = r#"{"text": "NaN \"\ud83d\ud83d\ude00\ude00 \\ud83d", "score": NaN}"#;
        assert_eq!(text(line, "text").unwrap().unwrap(), "NaN \"\u{fffd}😀\u{fffd} \\ud83d");
    }
}
