//! What the tests of files and commands share.

use std::fs;
use std::path::PathBuf;
#[cfg(feature = "cli")]
use std::process::Command;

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
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }
}

/// The binary, with none of the user's Hub settings.
#[cfg(feature = "cli")]
pub fn marline(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_marline"));
    for (name, _) in std::env::vars() {
        if ["HF_", "HUGGING", "TRANSFORMERS_"].iter().any(|prefix| name.starts_with(prefix))
            || name.to_lowercase().ends_with("_proxy")
        {
            command.env_remove(name);
        }
    }
    command.args(arguments);
    command
}

#[cfg(feature = "cli")]
impl Folder {
    /// The binary, to run in this folder with no network. Spaces part the arguments.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = marline(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(self.0.path()).env("HF_HUB_OFFLINE", "1");
        command
    }

    #[track_caller]
    pub fn stdout(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, arguments: &str, status: i32, words: &[&str]) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments}: {message}");
        assert!(output.stdout.is_empty() && words.iter().all(|word| message.contains(word)), "{arguments}: {message}");
    }
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, words: &[&str]) {
    let message = message.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should mention {words:?}");
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: marline::Result<T>, words: &[&str]) {
    assert_mentions(result.unwrap_err(), words);
}

/// A diagram of a graph file, from `x` of this type to `y`.
pub fn body(ty: &str, ops: Value) -> Value {
    json!({"inputs": [{"name": "x", "type": ty}], "ops": ops, "outputs": [{"name": "y"}]})
}

pub fn graph_file(main: Value, definitions: Value) -> Value {
    json!({"format": "marline", "version": 1, "main": main, "definitions": definitions})
}
