//! CSV as people and spreadsheets save it. Nothing is guessed where a wrong guess would change a value.

mod columns;
mod dialect;
mod layout;
mod rows;

use std::path::Path;

use self::dialect::Decimal;
use self::layout::Layout;
use self::rows::{Row, Rows};
use super::literal::Elements;
use super::memory;
use super::text::{excerpt, read_text};
use crate::error::{Error, Location, Result, bail, ensure, error, listed};
use crate::tensor::Tensor;
use crate::types::Type;

/// The rows of a CSV file, whose columns can be read as tensors.
///
/// The separator, a title, a header and decimal commas are recognised, and empty rows are skipped.
///
/// ```
/// use marline::files::Table;
/// let table = Table::parse("width;label\n1,5;7\n2,25;3\n")?;
/// assert_eq!(table.header(), ["width", "label"]);
/// assert_eq!(table.read(&[0], &"f32[rows]".parse()?)?.as_slice::<f32>()?, [1.5, 2.25]);
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Debug)]
pub struct Table {
    path: Option<String>,
    rows: Rows,
    layout: Layout,
    decimal: Decimal,
}

impl Table {
    /// Reads a UTF-8 file.
    pub fn open(path: impl AsRef<Path>) -> Result<Table> {
        let path = path.as_ref();
        let table = Table::parse(&read_text(path)?).map_err(|error| error.in_file(path))?;
        Ok(Table { path: Some(path.display().to_string()), ..table })
    }

    /// Reads the text of a file.
    pub fn parse(text: &str) -> Result<Table> {
        let (separator, rows) = dialect::split(text)?;
        let layout = Layout::of(&rows)?;
        let decimal = Decimal::of(separator, layout.data(&rows).flat_map(Row::cells));
        Ok(Table { path: None, rows, layout, decimal })
    }

    /// The columns' names; none if the file has no header.
    pub fn header(&self) -> &[String] {
        &self.layout.header
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.layout.width
    }

    /// Some columns, counted from zero, with the dtype and rank of `wanted`. The rows lie along the first axis, and
    /// each fills the other axes. A lone row may also be a vector, and a lone cell a scalar.
    pub fn read(&self, columns: &[usize], wanted: &Type) -> Result<Tensor> {
        if let Some(absent) = columns.iter().find(|&&column| column >= self.width()) {
            return Err(self.locate(error!(
                Input,
                "there is no column {}: the table has {}",
                absent + 1,
                self.width()
            )));
        }
        let mut elements = Elements::new(wanted.dtype());
        let blank = std::iter::repeat_n("", columns.iter().max().map_or(0, |last| last + 1));
        let mut cells = memory::collect(blank).map_err(|error| self.locate(error))?;
        let mut rows = 0;
        for row in self.layout.data(&self.rows) {
            for (place, cell) in cells.iter_mut().zip(row.cells().chain(std::iter::repeat(""))) {
                *place = cell;
            }
            for &column in columns {
                let pushed = self.decimal.parse(cells[column]).and_then(|value| elements.push(value));
                pushed.map_err(|cause| self.in_cell(cause, &row, column))?;
            }
            rows += 1;
        }
        let tensor = self.shape(rows, columns.len(), wanted).and_then(|shape| elements.finish(shape));
        tensor.map_err(|error| self.locate(error))
    }

    fn shape(&self, rows: usize, columns: usize, wanted: &Type) -> Result<Vec<usize>> {
        let misfit = || format!("{rows} rows of {columns} columns cannot fill {wanted}{}", self.columns_note());
        let Some((_, inner)) = wanted.shape().split_first() else {
            ensure!(rows * columns == 1, Input, "{}", misfit());
            return Ok(Vec::new());
        };
        if inner.is_empty() && rows == 1 {
            return Ok(vec![columns]);
        }
        let sizes: Vec<Option<usize>> = inner.iter().map(|dim| dim.constant()?.try_into().ok()).collect();
        let known = sizes.iter().flatten().fold(1usize, |product, &size| product.saturating_mul(size));
        let open = match sizes.iter().filter(|size| size.is_none()).count() {
            0 if known == columns => 0,
            1 if known > 0 && columns.is_multiple_of(known) => columns / known,
            _ => bail!(Input, "{}", misfit()),
        };
        Ok([rows].into_iter().chain(sizes.iter().map(|size| size.unwrap_or(open))).collect())
    }

    fn columns_note(&self) -> String {
        if self.header().is_empty() {
            String::new()
        } else {
            format!("; the header is {}", excerpt(&listed(self.header())))
        }
    }

    fn in_cell(&self, cause: Error, row: &Row, column: usize) -> Error {
        let name = self.header().get(column).map_or_else(String::new, |name| format!(" (`{}`)", excerpt(name)));
        let place = format!("line {}, column {}{name}", row.line, row.offset + column + 1);
        match &self.path {
            Some(path) => cause.at(Location::in_file(path.as_str(), place)),
            None => cause.note(format!("at {place}")),
        }
    }

    fn locate(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.in_file(path.as_ref()),
            None => error,
        }
    }
}
