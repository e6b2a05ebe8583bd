//! Whether two ops differ only in how their attributes are spelt.

use serde_json::Value;

use super::Op;
use crate::types::Type;

/// Numbers that a file has rounded to `f32` still match the ones that were typed.
const CLOSE: f64 = 2.0 * f32::EPSILON as f64;

impl Op {
    /// Whether two ops of one name, on these operands and with results of equal types, compute the same.
    pub fn means_the_same(&self, other: &Op, operands: &[Type]) -> bool {
        if self == other || matches!(self, Op::Reshape(_) | Op::Squeeze(_) | Op::Broadcast(_)) {
            return true;
        }
        // As attributes, definitions are only their names.
        let Some(first) = operands.first().filter(|_| self.definitions().is_empty()) else { return false };
        let mut pairs = self.attributes().into_iter().zip(other.attributes());
        pairs.all(|((key, ours, _), (_, theirs, _))| is_same(key, &ours, &theirs, first.rank() as i64))
    }
}

fn is_same(key: &str, a: &Value, b: &Value, rank: i64) -> bool {
    let from_front = |axis: &Value| axis.as_i64().map(|axis| if axis < 0 { axis + rank } else { axis });
    let listed = |axes: &Value| match axes.as_array() {
        Some(axes) => axes.iter().filter_map(from_front).collect(),
        None => Vec::from_iter(0..rank),
    };
    let as_set = |axes: &Value| listed(axes).into_iter().collect::<std::collections::BTreeSet<_>>();
    match (key, a.as_f64().zip(b.as_f64())) {
        ("axis", _) => from_front(a) == from_front(b),
        ("perm", _) => listed(a) == listed(b),
        ("axes", _) => as_set(a) == as_set(b),
        (_, Some((x, y))) if a.is_f64() || b.is_f64() => (x - y).abs() <= CLOSE * x.abs(),
        _ => a == b,
    }
}
