//! A template's text, made fit for the engine.

/// Jinja reads every line end as `\n`. Transformers' own `generation` block only marks text for training, and like
/// `with` it has a scope of its own.
pub(super) fn as_plain_jinja(source: &str) -> String {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut plain = String::new();
    let mut rest = source.as_str();
    let mut is_raw = false;
    while let Some(start) = rest.find('{') {
        let (text, opened) = rest.split_at(start);
        let (tag, after) = opened.split_at(if is_raw { raw_length(opened) } else { tag_length(opened) });
        plain += text;
        match statement(tag) {
            Some("generation" | "endgeneration") => plain += &tag.replace("generation", "with"),
            word => {
                is_raw = word == Some("raw") || (is_raw && word != Some("endraw"));
                plain += tag;
            }
        }
        rest = after;
    }
    plain + rest
}

/// What stands between `{%` and `%}`.
fn statement(tag: &str) -> Option<&str> {
    Some(tag.strip_prefix("{%")?.strip_suffix("%}")?.trim_matches(['-', '+']).trim())
}

/// In a raw block, the only tag is the one that ends it.
fn raw_length(text: &str) -> usize {
    let length = tag_length(text);
    if statement(&text[..length]) == Some("endraw") { length } else { 1 }
}

/// The bytes of the comment, expression or statement that opens the text; one for a brace that opens none.
fn tag_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let close = match bytes.get(1) {
        Some(b'#') => return text[2..].find("#}").map_or(text.len(), |end| end + 4),
        Some(b'%') => b"%}",
        Some(b'{') => b"}}",
        _ => return 1,
    };
    let mut quote = None;
    let mut index = 2;
    while let Some(&byte) = bytes.get(index) {
        match (quote, byte) {
            (None, _) if bytes[index..].starts_with(close) => return index + 2,
            (None, b'\'' | b'"') => quote = Some(byte),
            (Some(_), b'\\') => index += 1,
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        index += 1;
    }
    text.len()
}
