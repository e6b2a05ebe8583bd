//! The table that `marline show --cost` prints.

use marline::{Cost, Dim};

use super::failure::Outcome;
use super::output;

pub fn print(cost: &Cost) -> Outcome {
    let shares = cost.flops_by_op().map(|(op, flops)| (format!("  {op}"), flops.to_string()));
    let mut rows = vec![("FLOPs".to_owned(), with_magnitude(cost.flops(), "FLOP"))];
    rows.extend(shares);
    rows.push(("parameters".to_owned(), with_magnitude(cost.param_count(), "")));
    rows.push(("parameter bytes".to_owned(), with_magnitude(cost.param_bytes(), "B")));
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    output::stream(|out| rows.iter().try_for_each(|(name, formula)| writeln!(out, "{name:width$}  {formula}")))
}

/// `538060032 (538.1 MB)`; a formula or a small number stands alone.
fn with_magnitude(amount: Dim, unit: &str) -> String {
    let Some(number) = amount.constant().filter(|&number| number >= 1000) else { return amount.to_string() };
    let thousands = number.ilog10() / 3;
    let prefix = ["k", "M", "G", "T", "P", "E"][thousands as usize - 1];
    format!("{number} ({:.1} {prefix}{unit})", number as f64 / 1000f64.powi(thousands as i32))
}
