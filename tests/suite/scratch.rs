//! What the tests of files and commands share.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A temporary folder.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: marline::Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

/// A diagram of a graph file, from `x` of this type to `y`.
pub fn body(ty: &str, ops: Value) -> Value {
    json!({"inputs": [{"name": "x", "type": ty}], "ops": ops, "outputs": [{"name": "y"}]})
}

pub fn graph_file(main: Value, definitions: Value) -> Value {
    json!({"format": "marline", "version": 1, "main": main, "definitions": definitions})
}
