//! Results to standard output and diagnostics to standard error. `println!` would panic on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};
use marline::ErrorKind;
use serde::Serialize;

use super::failure::{Failure, Outcome};

/// Writes to standard output through a buffer, and flushes it.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::fault(ErrorKind::Io, format!("cannot write to standard output: {cause}")),
    })
}

/// Text as it is, seen at once.
pub fn text(text: impl Display) -> Outcome {
    stream(|out| write!(out, "{text}"))
}

pub fn line(text: impl Display) -> Outcome {
    stream(|out| writeln!(out, "{text}"))
}

/// One line of JSON.
pub fn json(value: &impl Serialize) -> Outcome {
    stream(|out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}

/// A line on standard error.
pub fn note(text: impl Display) {
    // If this fails, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn wrote(path: &Path) {
    note(format_args!("wrote {}", path.display()));
}

pub fn warning(text: impl Display) {
    labelled("warning", AnsiColor::Yellow, text);
}

pub fn error(text: impl Display) {
    labelled("error", AnsiColor::Red, text);
}

fn labelled(label: &str, colour: AnsiColor, text: impl Display) {
    let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let style = if is_coloured { colour.on_default().bold() } else { Style::new() };
    note(format_args!("{style}{label}:{style:#} {text}"));
}
