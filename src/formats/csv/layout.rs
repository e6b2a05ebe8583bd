//! Which rows are a title, a header and data. A row that might be data is never skipped.

use super::dialect::Decimal;
use crate::error::{Result, bail, ensure};
use crate::formats::text::excerpt;

/// What people write for a missing value. A row of these is data, and so an error, rather than a header.
const MISSING: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "-", "--", "?", "."];

/// A row with something in it.
#[derive(Debug)]
pub(super) struct Row {
    pub line: usize,
    /// Empty columns to the left of the table.
    pub offset: usize,
    cells: csv::StringRecord,
}

impl Row {
    /// The row up to its last cell that is not empty, if it has one.
    pub fn new<'a>(line: usize, cells: impl Iterator<Item = &'a str>) -> Option<Row> {
        let mut cells: Vec<&str> = cells.collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        Some(Row { line, offset: 0, cells: cells.into() })
    }

    pub fn width(&self) -> usize {
        self.cells.len().saturating_sub(self.offset)
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(self.offset + column).unwrap_or("")
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().skip(self.offset)
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    fn is_comment(&self) -> bool {
        self.cell(0) == "#" || self.cell(0).starts_with("# ")
    }

    fn is_data(&self) -> bool {
        let is_missing = |cell: &str| MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing));
        // Such as `12%`, `$5` or `3kg`; a title such as `2024 results` has a space.
        let has_unit = |cell: &str| {
            cell.trim_start_matches(['$', '€', '£', '(', '\'', '=', '-', '+']).starts_with(|c: char| c.is_ascii_digit())
                && (self.filled().count() > 1 || cell.split_whitespace().nth(1).is_none_or(|unit| unit.len() <= 3))
        };
        let is_value = |cell: &str| is_missing(cell) || has_unit(cell);
        !self.is_comment() && (self.filled().any(Decimal::looks_like_number) || self.filled().all(is_value))
    }
}

/// The columns' names, and the data.
pub(super) fn arrange(mut rows: Vec<Row>) -> Result<(Vec<String>, Vec<Row>)> {
    let Some(start) = rows.iter().position(Row::is_data) else { bail!(Format, "the file has no row of numbers") };
    let mut data = rows.split_off(start);
    let first = &data[0];
    let is_wide = |row: &Row| row.filled().count() > 1 || row.width() == first.width();
    let mut header = rows.pop_if(|row| is_wide(row) && (!row.is_comment() || row.width() == first.width()));
    if let Some(header) = &header {
        check_titles(&rows, header)?;
    } else {
        check_numbered_header(&data)?;
    }
    let margin = |row: &Row| row.cells().take_while(|cell| cell.is_empty()).count();
    let offset = data.iter().chain(&header).map(margin).min().unwrap_or(0);
    data.iter_mut().chain(&mut header).for_each(|row| row.offset = offset);

    let model = header.as_ref().unwrap_or(&data[0]);
    // With a header, short rows are rows with empty cells, which matter only in the columns that are read.
    let is_ragged = |row: &&Row| row.width() > model.width() || (header.is_none() && row.width() < model.width());
    if let Some(row) = data.iter().find(is_ragged) {
        bail!(Format, "line {} has {} cells, but line {} has {}", row.line, row.width(), model.line, model.width());
    }
    let Some(header) = header else { return Ok((Vec::new(), data)) };
    ensure!(
        !header.cell(0).is_empty(),
        Format,
        "line {} gives the first column no name, as for row numbers; remove the column, or name it",
        header.line
    );
    Ok((header.cells().map(|name| name.trim_start_matches("# ").to_owned()).collect(), data))
}

/// Text that fills the columns right above the header may be the header itself, and the "header" a row of data.
fn check_titles(titles: &[Row], header: &Row) -> Result<()> {
    let Some(above) = titles.last() else { return Ok(()) };
    let is_sentence = above.width() == 1 && above.cell(0).contains(' ');
    let is_apart = above.line + 1 < header.line || above.is_comment() || is_sentence;
    ensure!(
        is_apart || above.filled().count() < header.filled().count(),
        Format,
        "line {} has `{}` where numbers should follow the header on line {}; if that is a title, add an empty line",
        header.line,
        excerpt(header.filled().next().unwrap_or("")),
        above.line
    );
    Ok(())
}

/// pandas names columns `0,1,2` by default, which only the rows below can tell from data.
fn check_numbered_header(data: &[Row]) -> Result<()> {
    let (first, rest) = (&data[0], &data[1..]);
    let counts_up = first.cells().enumerate().all(|(column, cell)| cell == column.to_string());
    let rest_are_reals = !rest.is_empty() && rest.iter().flat_map(Row::cells).all(|cell| cell.parse::<i128>().is_err());
    ensure!(
        !(counts_up && first.width() > 1 && rest_are_reals),
        Format,
        "line {} may be data or the columns' numbers; remove it, or write `0.0` for its first cell",
        first.line
    );
    Ok(())
}
