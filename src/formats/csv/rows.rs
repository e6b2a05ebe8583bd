//! A file's cells, unquoted and trimmed, in one string of about the file's size.

use csv_core::ReadFieldResult;

use crate::error::{Result, error};
use crate::formats::memory;

// Neither can be in a cell: a file with a NUL is refused, and its line ends are all `\n` by now.
const CELL_END: char = '\0';
const ROW_END: char = '\r';

/// A row for each line of the file, so that no line numbers are stored. A row stops at its last filled cell.
#[derive(Debug)]
pub(super) struct Rows(String);

impl Rows {
    pub fn split(text: &str, separator: u8) -> Result<Rows> {
        let mut reader = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let mut input = text.as_bytes();
        let mut rows = String::new();
        let mut cell = Vec::new();
        while !input.is_empty() {
            let before = input;
            if let Some(rest) = input.strip_prefix(b"\n") {
                input = rest;
            } else {
                let mut filled_end = rows.len();
                let mut is_last = false;
                while !is_last {
                    is_last = read_cell(&mut reader, &mut input, &mut cell)?;
                    let cell = str::from_utf8(&cell).map_err(|cause| error!(Format, "cannot read the CSV: {cause}"))?;
                    let cell = cell.trim();
                    if !cell.is_empty() {
                        memory::push_str(&mut rows, cell)?;
                        filled_end = rows.len();
                    }
                    // A run of spaces is one separator.
                    if separator != b' ' || !cell.is_empty() {
                        memory::push(&mut rows, CELL_END)?;
                    }
                }
                rows.truncate(filled_end);
            }
            for _ in before[..before.len() - input.len()].iter().filter(|&&byte| byte == b'\n') {
                memory::push(&mut rows, ROW_END)?;
            }
        }
        Ok(Rows(rows))
    }

    /// The rows with something in them, less the first `offset` columns.
    pub fn iter(&self, offset: usize) -> impl Iterator<Item = Row<'_>> + Clone {
        let lines = self.0.split(ROW_END).zip(1..);
        lines.filter(|(text, _)| !text.is_empty()).map(move |(text, line)| Row { line, offset, text })
    }
}

/// Moves the next cell from `input` to `cell`, and says whether it ends its row.
fn read_cell(reader: &mut csv_core::Reader, input: &mut &[u8], cell: &mut Vec<u8>) -> Result<bool> {
    cell.clear();
    loop {
        let mut piece = [0; 64];
        let (outcome, read, written) = reader.read_field(input, &mut piece);
        *input = &input[read..];
        memory::extend(cell, &piece[..written])?;
        match outcome {
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            ReadFieldResult::Field { record_end } => return Ok(record_end),
            ReadFieldResult::End => return Ok(true),
        }
    }
}

/// A row with something in it.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub line: usize,
    /// Empty columns to the left of the table.
    pub offset: usize,
    text: &'a str,
}

impl<'a> Row<'a> {
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        self.text.split(CELL_END).skip(self.offset)
    }

    pub fn filled(self) -> impl Iterator<Item = &'a str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    pub fn first(self) -> &'a str {
        self.cells().next().unwrap_or("")
    }

    pub fn width(self) -> usize {
        self.cells().count()
    }
}
