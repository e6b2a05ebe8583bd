//! Parsers of flags' values. A value that they refuse is a fault of the call, found before any work is done.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use marline::draw;

/// How the names end of the tensor files that can be written, and of those that can be read.
pub const WRITTEN_TENSORS: [&str; 4] = ["safetensors", "npz", "json", "npy"];
pub const READ_TENSORS: [&str; 8] = ["safetensors", "npz", "json", "npy", "gguf", "bin", "pt", "pth"];

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

pub fn file_with(text: &str, extensions: &[&str]) -> Result<PathBuf, String> {
    match has_extension(text.as_ref(), extensions) {
        true => Ok(text.into()),
        false => Err(format!("expected a file that ends in .{}", extensions.join(" or ."))),
    }
}

/// A name for a graph file: any that does not promise another format.
pub fn graph_file(text: &str) -> Result<PathBuf, String> {
    if has_extension(text.as_ref(), &["onnx"]) {
        return Err("this writes a graph file, such as NAME.json; `marline export` makes ONNX of that".into());
    }
    graph_or_onnx_file(text)
}

pub fn graph_or_onnx_file(text: &str) -> Result<PathBuf, String> {
    let path = Path::new(text);
    let other = if has_extension(path, &["json"]) {
        None
    } else if has_extension(path, &READ_TENSORS) || has_extension(path, &["csv", "jsonl"]) {
        Some("weights or data")
    } else {
        draw::Format::of_path(path).ok().map(|_| "drawings")
    };
    match other {
        Some(other) => Err(format!("that extension is for {other}; name a graph file, such as NAME.json")),
        None => Ok(path.into()),
    }
}

/// `NAME=VALUE`
pub fn assignment<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected a name, `=` and a value")?;
    Ok((name.trim().to_owned(), value.trim().parse().map_err(|cause| format!("{cause}"))?))
}

pub fn non_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number));
    number.ok_or("expected a number, 0 or more")
}

pub fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..1.0).contains(number));
    number.ok_or("expected a number from 0 up to, not including, 1")
}

pub fn within(text: &str, least: f32, most: f32) -> Result<f32, String> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("expected a number from {least} to {most}"))
}

/// The names of a list that may have been typed with spaces after its commas.
pub fn trimmed(names: &[String]) -> Vec<&str> {
    names.iter().map(|name| name.trim()).collect()
}
