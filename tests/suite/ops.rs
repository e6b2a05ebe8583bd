//! The promotion table in the op reference is true, and ops are right at sizes that no known answer has.

mod random;
mod signals;
mod suppression;

use marline::DType;

use crate::runs::build;

const REFERENCE: &str = include_str!("../../docs/ops.md");

#[test]
fn the_promotion_table_is_true() {
    let table = REFERENCE.lines().skip_while(|line| !line.trim_start().starts_with("bool u8 ")).skip(1);
    let rows: Vec<Vec<DType>> = table
        .take(DType::ALL.len())
        .map(|row| row.split_whitespace().map(|dtype| dtype.parse().unwrap()).collect())
        .collect();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row[0])), DType::ALL);
    for (i, row) in rows.iter().enumerate() {
        assert_eq!(row.len() - 1, DType::ALL.len() - i);
        for (other, &wanted) in DType::ALL[i..].iter().zip(&row[1..]) {
            let sums = build(&[&format!("{}[]", row[0]), &format!("{other}[]")], |_, x| vec![x[0] + x[1], x[1] + x[0]]);
            sums.outputs().iter().for_each(|sum| assert_eq!(sum.ty().dtype(), wanted, "{} and {other}", row[0]));
        }
    }
}
