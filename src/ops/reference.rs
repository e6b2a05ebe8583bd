//! Keeps the manual's op reference, and the known answers, in step with the op table.

use std::collections::{BTreeMap, BTreeSet};

use super::Op;

const REFERENCE: &str = include_str!("../../docs/ops.md");
const ANSWERS: &str = include_str!("../backend/conformance/answers.txt");

fn table() -> BTreeMap<&'static str, BTreeSet<&'static str>> {
    let rows =
        Op::TABLE.iter().flat_map(|(names, keys)| names.iter().map(|&name| (name, keys.iter().copied().collect())));
    rows.collect()
}

fn quoted(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

#[test]
fn the_reference_has_every_op_and_attribute_and_no_other() {
    let mut documented = BTreeMap::new();
    for row in REFERENCE.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<&str> = row.split('|').collect();
        documented.extend(quoted(cells[1]).map(|name| (name, quoted(cells[2]).collect::<BTreeSet<_>>())));
    }
    for (name, keys) in table() {
        assert_eq!(documented.remove(name), Some(keys), "the row for `{name}` in docs/ops.md");
    }
    assert!(documented.is_empty(), "docs/ops.md has ops that do not exist: {documented:?}");
}

#[test]
fn every_op_but_the_control_ones_has_a_known_answer() {
    let answered: BTreeSet<&str> = ANSWERS.lines().filter_map(|line| line.split(' ').next()).collect();
    let unanswered: Vec<&str> = table().into_keys().filter(|name| !answered.contains(name)).collect();
    assert_eq!(unanswered, ["call", "if", "scan", "while"], "add a line to src/backend/conformance/answers.txt");
}
