//! Reading a file of text that the command line names, or standard input for `-`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use marline::ErrorKind;
use serde::de::DeserializeOwned;

use super::failure::{Failure, Outcome};
use super::json_line;

/// Of one that is read whole.
const LARGEST_FILE: u64 = 64 << 20;

pub fn is_stdin(path: &Path) -> bool {
    path == "-"
}

/// What messages call it.
pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub fn unreadable(path: &Path, cause: io::Error) -> Failure {
    Failure::fault(ErrorKind::Io, format!("cannot read {}: {cause}", name_of(path)))
}

pub fn open(path: &Path) -> Outcome<Box<dyn BufRead>> {
    if is_stdin(path) {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    Ok(Box::new(BufReader::new(file)))
}

/// `None` unless the bytes are UTF-8. A NUL is the mark of UTF-16.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// All of it, with every line ending in a line feed.
pub fn read_text(path: &Path) -> Outcome<String> {
    let name = name_of(path);
    let mut bytes = Vec::new();
    open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
    if bytes.len() as u64 > LARGEST_FILE {
        let message = format!("{name} is larger than the limit of {LARGEST_FILE} bytes");
        return Err(Failure::fault(ErrorKind::Limit, message));
    }
    let Some(text) = as_text(&bytes) else {
        let message = format!("{name} has a NUL or bytes that are not UTF-8; save it as UTF-8");
        return Err(Failure::fault(ErrorKind::Format, message));
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Outcome<T> {
    serde_json::from_slice(&json_line::mended(&read_text(path)?)).map_err(|cause| {
        Failure::fault(ErrorKind::Format, format!("{} is not the JSON that is needed: {cause}", name_of(path)))
    })
}
