//! Prints a tensor as NumPy would: nested brackets, aligned columns, and the middle of a large one left out.

use std::fmt;

use super::Tensor;
use crate::types::{DType, Scalar};

/// NumPy's defaults: past this many elements, only each axis's edges are shown.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let shown = |size: usize| -> Vec<Option<usize>> {
            if self.len() > THRESHOLD && size > 2 * EDGE {
                (0..EDGE).map(Some).chain([None]).chain((size - EDGE..size).map(Some)).collect()
            } else {
                (0..size).map(Some).collect()
            }
        };
        let axes: Vec<_> = self.shape().iter().map(|&size| shown(size)).collect();
        let mut positions = vec![0];
        for (axis, &size) in axes.iter().zip(self.shape()) {
            positions =
                positions.iter().flat_map(|outer| axis.iter().flatten().map(move |i| outer * size + i)).collect();
        }
        let values: Vec<Scalar> = positions.into_iter().map(|position| self.scalar_at(position)).collect();
        write_nested(f, &axes, 0, &mut spell(&values, self.dtype()).into_iter())
    }
}

fn write_nested(
    f: &mut fmt::Formatter<'_>,
    axes: &[Vec<Option<usize>>],
    depth: usize,
    cells: &mut dyn Iterator<Item = String>,
) -> fmt::Result {
    let Some((axis, inner)) = axes.split_first() else { return f.write_str(&cells.next().unwrap_or_default()) };
    let (indent, mut column) = (" ".repeat(depth + 1), depth);
    f.write_str("[")?;
    for (index, entry) in axis.iter().enumerate() {
        if inner.is_empty() {
            let cell = entry.and_then(|_| cells.next()).unwrap_or_else(|| "...".to_owned());
            if index > 0 && column + cell.len() + depth + 2 > LINE_WIDTH {
                write!(f, "\n{indent}")?;
                column = depth;
            } else if index > 0 {
                f.write_str(" ")?;
            }
            column += cell.len() + 1;
            f.write_str(&cell)?;
            continue;
        }
        if index > 0 {
            write!(f, "{}{indent}", "\n".repeat(inner.len()))?;
        }
        if entry.is_some() { write_nested(f, inner, depth + 1, cells)? } else { f.write_str("...")? }
    }
    f.write_str("]")
}

/// Every value as text of one width.
fn spell(values: &[Scalar], dtype: DType) -> Vec<String> {
    let reals = |part: fn(&Scalar) -> f64| spell_floats(&values.iter().map(part).collect::<Vec<_>>(), dtype);
    let cells: Vec<String> = match dtype {
        DType::Bool => values.iter().map(|value| if value.to_f64() == 0.0 { "False" } else { "True" }.into()).collect(),
        DType::C64 => {
            let imaginary = reals(|value| if let Scalar::Complex(_, im) = value { *im } else { 0.0 });
            let signed = |im: &str| if im.starts_with('-') { im.to_owned() } else { format!("+{im}") };
            reals(|value| value.to_f64())
                .iter()
                .zip(imaginary)
                .map(|(re, im)| format!("{re}{}j", signed(im.trim())))
                .collect()
        }
        _ if dtype.is_float() => reals(|value| value.to_f64()),
        _ => values.iter().map(Scalar::to_string).collect(),
    };
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    cells.into_iter().map(|cell| format!("{cell:>width$}")).collect()
}

/// The fewest digits that tell the value apart, eight at most, with the points lined up.
fn spell_floats(values: &[f64], dtype: DType) -> Vec<String> {
    let magnitudes = || values.iter().map(|value| value.abs()).filter(|value| value.is_finite() && *value > 0.0);
    let (least, most) = (magnitudes().fold(f64::INFINITY, f64::min), magnitudes().fold(0.0, f64::max));
    let scientific = most >= 1e8 || least < 1e-4 || most / least > 1e3;
    let with_digits = |value: f64, digits: usize| match scientific {
        true => format!("{value:.digits$e}"),
        false => format!("{value:.digits$}"),
    };
    let digits_of = |value: f64| {
        let stored = |text: String| text.parse::<f64>().ok().map(|read| Scalar::Float(read).rounded_to(dtype).to_f64());
        (0..8).find(|&digits| !value.is_finite() || stored(with_digits(value, digits)) == Some(value)).unwrap_or(8)
    };
    let most_digits = values.iter().map(|&value| digits_of(value)).max().unwrap_or(0);
    let point = |digits: usize| if digits == 0 { "." } else { "" };
    let spell_one = |&value: &f64| {
        if !value.is_finite() {
            return value.to_string().to_lowercase();
        }
        if let Some((mantissa, exponent)) = with_digits(value, most_digits).split_once('e') {
            return format!("{mantissa}{}e{:+03}", point(most_digits), exponent.parse().unwrap_or(0));
        }
        let digits = digits_of(value);
        format!("{}{}{}", with_digits(value, digits), point(digits), " ".repeat(most_digits - digits))
    };
    values.iter().map(spell_one).collect()
}
