//! Which rows are a title, a header and data. A row that might be data is never skipped.

use super::dialect::Decimal;
use super::rows::{Row, Rows};
use crate::error::{Result, bail, ensure};
use crate::formats::memory;
use crate::formats::text::excerpt;

/// What people write for a missing value. A row of these is data, and so an error, rather than a header.
const MISSING: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "-", "--", "?", "."];

impl Row<'_> {
    fn is_comment(&self) -> bool {
        self.first() == "#" || self.first().starts_with("# ")
    }

    fn is_data(&self) -> bool {
        let is_missing = |cell: &str| MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing));
        // Such as `12%`, `$5` or `3kg`; a title such as `2024 results` has a space.
        let has_unit = |cell: &str| {
            cell.trim_start_matches(['$', '€', '£', '(', '\'', '=', '-', '+']).starts_with(|c: char| c.is_ascii_digit())
                && (self.filled().nth(1).is_some() || cell.split_whitespace().nth(1).is_none_or(|unit| unit.len() <= 3))
        };
        let is_value = |cell: &str| is_missing(cell) || has_unit(cell);
        !self.is_comment() && (self.filled().any(Decimal::looks_like_number) || self.filled().all(is_value))
    }
}

/// Where the data lies in a file's rows.
#[derive(Debug)]
pub(super) struct Layout {
    /// The columns' names, if the file gives them.
    pub header: Vec<String>,
    pub width: usize,
    /// Rows of titles and header.
    skipped: usize,
    /// Empty columns to the left.
    offset: usize,
}

impl Layout {
    pub fn of(rows: &Rows) -> Result<Layout> {
        let Some((skipped, first)) = rows.iter(0).enumerate().find(|(_, row)| row.is_data()) else {
            bail!(Format, "the file has no row of numbers")
        };
        let data = |offset| rows.iter(offset).skip(skipped);
        let above = |distance| rows.iter(0).nth(skipped.checked_sub(distance)?);
        let is_header = |row: &Row| row.width() == first.width() || (row.filled().count() > 1 && !row.is_comment());
        let header = above(1).filter(is_header);
        match header {
            Some(header) => above(2).map_or(Ok(()), |title| check_title(title, header))?,
            None => check_numbered_header(first, data(0).skip(1))?,
        }
        let margin = |row: Row| row.cells().take_while(|cell| cell.is_empty()).count();
        let offset = data(0).chain(header).map(margin).min().unwrap_or(0);

        let mut model = header.unwrap_or(first);
        model.offset = offset;
        let width = model.width();
        // With a header, short rows are rows with empty cells, which matter only in the columns that are read.
        let is_ragged = |row: &Row| if header.is_some() { row.width() > width } else { row.width() != width };
        if let Some(row) = data(offset).find(is_ragged) {
            bail!(Format, "line {} has {} cells, but line {} has {width}", row.line, row.width(), model.line);
        }
        let header = if header.is_some() { names(model)? } else { Vec::new() };
        Ok(Layout { header, width, skipped, offset })
    }

    pub fn data<'a>(&self, rows: &'a Rows) -> impl Iterator<Item = Row<'a>> {
        rows.iter(self.offset).skip(self.skipped)
    }
}

fn names(header: Row) -> Result<Vec<String>> {
    ensure!(
        !header.first().is_empty(),
        Format,
        "line {} gives the first column no name, as for row numbers; remove the column, or name it",
        header.line
    );
    let mut names = memory::collect(std::iter::repeat_n(String::new(), header.width()))?;
    for (name, cell) in names.iter_mut().zip(header.cells()) {
        memory::push_str(name, cell.trim_start_matches("# "))?;
    }
    Ok(names)
}

/// Text that fills the columns right above the header may be the header itself, and the "header" a row of data.
fn check_title(above: Row, header: Row) -> Result<()> {
    let is_sentence = above.width() == 1 && above.first().contains(' ');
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
fn check_numbered_header<'a>(first: Row, rest: impl Iterator<Item = Row<'a>>) -> Result<()> {
    let counts_up = first.cells().enumerate().all(|(column, cell)| cell == column.to_string());
    let mut cells = rest.flat_map(Row::cells).peekable();
    let rest_are_reals = cells.peek().is_some() && cells.all(|cell| cell.parse::<i128>().is_err());
    ensure!(
        !(counts_up && first.width() > 1 && rest_are_reals),
        Format,
        "line {} may be data or the columns' numbers; remove it, or write `0.0` for its first cell",
        first.line
    );
    Ok(())
}
