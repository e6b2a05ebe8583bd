//! Parsers of flags' values. A value that they refuse is a fault of the call, found before any work is done.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// How the names of tensor files end.
pub const TENSOR_EXTENSIONS: [&str; 5] = ["safetensors", "gguf", "npz", "json", "npy"];

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

pub fn file_with(text: &str, extensions: &[&str]) -> Result<PathBuf, String> {
    match has_extension(text.as_ref(), extensions) {
        true => Ok(text.into()),
        false => Err(format!("expected a file that ends in .{}", extensions.join(" or ."))),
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
