//! JSON as Python writes it, with `Infinity` and `NaN` among the numbers.

/// The text as plain JSON: an infinity becomes a number beyond any limit, and NaN becomes `null`.
pub(super) fn as_plain_json(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let (outside, quoted) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        let (string, after) = quoted.split_at(string_length(quoted));
        plain += &outside.replace("Infinity", "1.0e+308").replace("NaN", "null");
        plain += string;
        rest = after;
    }
    plain
}

/// The bytes of the string that opens the text, with its quotes.
fn string_length(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => return index + 1,
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_change() {
        let text = r#"{"NaN": [NaN, -Infinity], "é\"Infinity\\": Infinity, "open NaN"#;
        assert_eq!(as_plain_json(text), r#"{"NaN": [null, -1.0e+308], "é\"Infinity\\": 1.0e+308, "open NaN"#);
    }
}
