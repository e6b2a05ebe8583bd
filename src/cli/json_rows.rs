//! A JSON object whose list is printed row by row, so that memory does not grow with it.

use serde::Serialize;

use super::failure::Outcome;
use super::output;

pub struct JsonRows {
    key: &'static str,
    has_rows: bool,
}

impl JsonRows {
    /// Prints nothing before the first row, so that a command whose first inputs are bad prints nothing at all.
    pub fn new(key: &'static str) -> JsonRows {
        JsonRows { key, has_rows: false }
    }

    pub fn append(&mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Outcome {
        output::stream(|out| {
            for row in rows {
                write!(out, "{}", if self.has_rows { ",".into() } else { self.opening() })?;
                self.has_rows = true;
                serde_json::to_writer(&mut *out, &row)?;
            }
            Ok(())
        })
    }

    /// Ends the object, with the number of texts that were cut if the command cuts any.
    pub fn finish(self, truncated: Option<usize>) -> Outcome {
        let opening = if self.has_rows { String::new() } else { self.opening() };
        let count = truncated.map(|count| format!(r#","truncated":{count}"#)).unwrap_or_default();
        output::line(format_args!("{opening}]{count}}}"))
    }

    fn opening(&self) -> String {
        format!(r#"{{"{}":["#, self.key)
    }
}
