//! The texts that a command works through, from its arguments or from a file, a window at a time.

use std::path::PathBuf;

use super::failure::Outcome;
use super::texts::{Format, Texts};
use super::{output, progress};

/// Texts are sorted by length within windows of this many, or of this many bytes. That bounds the memory.
const WINDOW: usize = 1024;
const WINDOW_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct FileArgs {
    /// Read the texts from a file, or from standard input if it is -
    #[arg(long, short)]
    pub file: Option<PathBuf>,
    /// The file's format [default: jsonl if its extension says so or its first line is a JSON object, else lines]
    #[arg(long, requires = "file")]
    format: Option<Format>,
    /// The key that holds the text in each object of JSON Lines
    #[arg(long, value_name = "KEY", default_value = "text", requires = "file")]
    field: String,
}

impl FileArgs {
    pub fn open(&self) -> Outcome<Option<Texts>> {
        self.file.as_ref().map(|path| Texts::open(path, self.format, &self.field)).transpose()
    }
}

/// How many texts there have been, and how many of them a model cut short.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub texts: usize,
    pub truncated: usize,
}

impl Tally {
    pub fn warn_if_truncated(self, max_tokens: usize) {
        let Tally { texts, truncated } = self;
        if truncated > 0 {
            output::warning(format_args!("{truncated} of {texts} texts were truncated to {max_tokens} tokens"));
        }
    }
}

/// Shows a progress bar while `compute` runs on each window, and hides it while `print` has the result. `print` gives
/// the number of texts that were cut.
pub fn for_each<T>(
    given: &[String],
    mut file: Option<Texts>,
    compute: impl Fn(&[String]) -> marline::Result<T>,
    mut print: impl FnMut(&[String], T) -> Outcome<usize>,
) -> Outcome<Tally> {
    let bar = progress::bar("texts", file.as_ref().map_or(Some(given.len() as u64), |file| file.lines));
    let mut given = given.chunks(WINDOW);
    let mut tally = Tally::default();
    loop {
        let texts = match &mut file {
            Some(file) => file.take(WINDOW, WINDOW_BYTES)?,
            None => given.next().unwrap_or_default().to_vec(),
        };
        if texts.is_empty() {
            break;
        }
        let result = compute(&texts)?;
        tally.truncated += bar.suspend(|| print(&texts, result))?;
        tally.texts += texts.len();
        bar.set_position(tally.texts as u64);
        bar.set_message(format!("{} truncated", tally.truncated));
    }
    drop(bar);
    let Tally { texts, .. } = tally;
    if texts == 0 {
        output::warning("the file has no texts");
    }
    if let Some(blanks @ 1..) = file.map(|file| file.blanks) {
        output::warning(format_args!("{blanks} of {texts} lines are blank; each has a row, so that rows match lines"));
    }
    Ok(tally)
}
