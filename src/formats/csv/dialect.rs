//! Which separator and which decimal mark a file uses.

use super::rows::Rows;
use crate::error::{Result, bail, ensure, error};
use crate::formats::text::{excerpt, without_bom};
use crate::formats::{literal, memory};
use crate::types::Scalar;

/// In order of trust: a comma may be a decimal mark, and a space may be padding.
const SEPARATORS: [u8; 5] = *b"\t;|, ";

/// Room for every digit of any f64. A longer cell is not copied in search of a number.
const LONGEST_NUMBER: usize = 2048;

/// The separator, and the rows.
pub(super) fn split(text: &str) -> Result<(u8, Rows)> {
    // One kind of line end keeps the line numbers right.
    let text = memory::replace(without_bom(text).into(), "\r\n", "\n")?;
    let text = memory::replace(text, "\r", "\n")?;
    let text = text.trim_end_matches(['\u{1a}', '\n']);
    ensure!(!text.contains('\0'), Format, "the file has NUL bytes, as UTF-16 does; save it as UTF-8");
    let (separator, text) = match text.strip_prefix("sep=").map(str::as_bytes) {
        Some([separator, b'\n', ..]) => (*separator, &text["sep=;".len()..]),
        _ => (separator(text)?, text),
    };
    Ok((separator, Rows::split(text, separator)?))
}

/// The separator of the first line that has a number in it: titles and headers may hold any punctuation.
fn separator(text: &str) -> Result<u8> {
    let is_number = |cell: &str| Decimal::looks_like_number(cell.trim().trim_matches('"'));
    let separates = |line: &str, separator: u8| {
        let unquoted = line.split('"').step_by(2).any(|part| part.contains(char::from(separator)));
        let mut cells = line.split(char::from(separator)).filter(|cell| !cell.is_empty());
        match separator {
            b' ' => unquoted && cells.clone().count() > 1 && cells.all(is_number),
            _ => unquoted && cells.any(is_number),
        }
    };
    for line in text.lines() {
        // A tab beside a comma or a semicolon is padding.
        let line = memory::replace(line.into(), ",\t", ",")?;
        let line = memory::replace(line, ";\t", ";")?;
        let line = if line.trim().contains([',', ';']) && !line.trim().contains('\t') { line.trim() } else { &line };
        if let Some(found) = SEPARATORS.into_iter().find(|&separator| separates(line, separator)) {
            return Ok(found);
        }
        if is_number(line) {
            break;
        }
    }
    Ok(b',')
}

/// What points and commas mean within a file's numbers.
#[derive(Clone, Copy, Debug)]
pub(super) enum Decimal {
    Point,
    Comma,
    /// Every mark stands where one between thousands would.
    Unknown,
}

impl Decimal {
    pub fn of<'a>(separator: u8, cells: impl Iterator<Item = &'a str>) -> Decimal {
        let (mut points, mut commas) = (false, false);
        // A mark is surely decimal where it cannot stand between thousands.
        let (mut sure_points, mut sure_commas) = (false, false);
        for cell in cells.filter(|cell| cell.contains(['.', ',']) && Decimal::looks_like_number(cell)) {
            let (has_point, has_comma) = (cell.contains('.'), cell.contains(','));
            points |= has_point;
            commas |= has_comma;
            sure_points |= !has_comma && !may_group_thousands(cell, '.');
            sure_commas |= !has_point && !may_group_thousands(cell, ',');
        }
        // Semicolons are the separator where the comma is the decimal mark, and the point groups thousands.
        match (separator == b';', points, commas) {
            _ if sure_points => Decimal::Point,
            _ if sure_commas => Decimal::Comma,
            (true, false, _) => Decimal::Comma,
            (false, _, false) => Decimal::Point,
            _ => Decimal::Unknown,
        }
    }

    /// Whether a cell is meant as a number, under any convention.
    pub fn looks_like_number(cell: &str) -> bool {
        let digits = || cell.replace(['.', ','], "").replace('−', "-");
        literal::parse(cell).is_some() || (cell.len() <= LONGEST_NUMBER && literal::parse(&digits()).is_some())
    }

    pub fn parse(self, cell: &str) -> Result<Scalar> {
        ensure!(!cell.is_empty(), Format, "a cell is empty; write `nan` if its value is missing");
        let shown = || excerpt(cell);
        let (is_foreign, mark) = match self {
            Decimal::Point => (cell.contains(','), "point"),
            Decimal::Comma => (cell.contains('.'), "comma"),
            Decimal::Unknown => (cell.contains(['.', ',']), ""),
        };
        if is_foreign && Decimal::looks_like_number(cell) {
            const FIX: &str = "save the numbers with one decimal mark and none between thousands";
            if mark.is_empty() {
                bail!(Format, "`{}` may have a decimal mark or one between thousands; {FIX}, between commas", shown());
            }
            bail!(Format, "`{}` is ambiguous in a file with a decimal {mark}; {FIX}", shown());
        }
        let respelt = || (cell.len() <= LONGEST_NUMBER).then(|| cell.replace(',', ".").replace('−', "-"));
        let value = literal::parse(cell).or_else(|| literal::parse(&respelt()?));
        value.ok_or_else(|| error!(Format, "`{}` is not a number", shown()))
    }
}

/// Whether a cell reads as `1.234` or `-12.345.678`.
fn may_group_thousands(cell: &str, mark: char) -> bool {
    let mut groups = cell.trim_start_matches(['-', '+', '−']).split(mark);
    let leads = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    leads && groups.all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()))
}
