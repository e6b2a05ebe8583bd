//! A file of texts, read a few at a time: one to a line, or JSON Lines.

use std::io::{BufRead, Read};
use std::path::Path;

use marline::ErrorKind;

use super::failure::{Failure, Outcome};
use super::parse::has_extension;
use super::{json_line, text_file};

const LONGEST_LINE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Each line is a text
    Lines,
    /// Each line is a JSON string, or an object that holds the text
    Jsonl,
}

impl Format {
    /// Of a file that starts with this line. A broken object still counts, so that it is reported and not embedded.
    fn of(line: &str) -> Format {
        let is_object = line.trim_start().starts_with("{\"") || json_line::is_object(line);
        if is_object { Format::Jsonl } else { Format::Lines }
    }
}

pub struct Texts {
    reader: Box<dyn BufRead>,
    name: String,
    /// If unknown, the first line that is not blank decides.
    format: Option<Format>,
    field: String,
    line: u64,
    /// Blank lines count as texts, so that rows match lines, but only once a later line has text.
    blanks_ahead: u64,
    ahead: Option<String>,
    /// Blank lines given out so far.
    pub blanks: u64,
    /// The file's length in lines, if that can be known beforehand.
    pub lines: Option<u64>,
}

impl Texts {
    pub fn open(path: &Path, format: Option<Format>, field: &str) -> Outcome<Texts> {
        // A pipe can be read only once.
        let is_plain_file = !text_file::is_stdin(path) && path.is_file();
        let lines = if is_plain_file { Some(count_lines(text_file::open(path)?)) } else { None };
        let reader = text_file::open(path)?;
        let name = text_file::name_of(path);
        let format = format.or(has_extension(path, &["jsonl", "ndjson", "json"]).then_some(Format::Jsonl));
        Ok(Texts { reader, name, format, field: field.into(), line: 0, blanks_ahead: 0, ahead: None, blanks: 0, lines })
    }

    /// The next texts, up to a count and about a size; none at the end of the file.
    pub fn take(&mut self, count: usize, mut bytes: usize) -> Outcome<Vec<String>> {
        let mut texts = Vec::new();
        while texts.len() < count && bytes > 0 {
            let Some(text) = self.next_text()? else { break };
            bytes = bytes.saturating_sub(text.len());
            texts.push(text);
        }
        Ok(texts)
    }

    fn next_text(&mut self) -> Outcome<Option<String>> {
        while self.ahead.is_none() {
            match self.next_line()? {
                None => return Ok(None),
                Some(line) if line.trim().is_empty() => self.blanks_ahead += 1,
                Some(line) => self.ahead = Some(self.text_of(line)?),
            }
        }
        if self.blanks_ahead > 0 && self.format == Some(Format::Lines) {
            self.blanks_ahead -= 1;
            self.blanks += 1;
            return Ok(Some(String::new()));
        }
        Ok(self.ahead.take())
    }

    pub fn next_line(&mut self) -> Outcome<Option<String>> {
        let mut bytes = Vec::new();
        self.line += 1;
        let read = self.reader.by_ref().take(LONGEST_LINE + 1).read_until(b'\n', &mut bytes);
        match read.map_err(|cause| self.fault(ErrorKind::Io, format!("cannot be read: {cause}")))? as u64 {
            0 => return Ok(None),
            1..=LONGEST_LINE => {}
            _ => return Err(self.fault(ErrorKind::Limit, format!("is longer than the limit of {LONGEST_LINE} bytes"))),
        }
        let line = text_file::as_text(&bytes);
        let line = line.ok_or_else(|| {
            self.fault(ErrorKind::Format, "has a NUL or bytes that are not UTF-8; save the file as UTF-8".into())
        })?;
        let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if line.contains('\r') {
            return Err(self.fault(ErrorKind::Format, "has a lone carriage return; end lines with LF or CRLF".into()));
        }
        Ok(Some(line.into()))
    }

    fn text_of(&mut self, line: String) -> Outcome<String> {
        if *self.format.get_or_insert_with(|| Format::of(&line)) == Format::Lines {
            return Ok(line);
        }
        let problem = match json_line::text(&line, &self.field) {
            Ok(Some(text)) => return Ok(text),
            Ok(None) => format!("has no string under `{}`; name the text's key with --field", self.field),
            Err(cause) => format!("is not JSON at column {}; for plain text use --format lines", cause.column()),
        };
        Err(self.fault(ErrorKind::Format, problem))
    }

    fn fault(&self, kind: ErrorKind, problem: String) -> Failure {
        Failure::fault(kind, format!("line {} of {} {problem}", self.line, self.name))
    }
}

fn count_lines(mut file: impl BufRead) -> u64 {
    (0..).take_while(|_| file.skip_until(b'\n').is_ok_and(|bytes| bytes > 0)).count() as u64
}
