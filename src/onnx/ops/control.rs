//! Nodes that hold graphs.

use super::loops::in_loop;
use super::prelude::*;
use crate::error::error;
use crate::onnx::bodies;
use crate::onnx::proto::Graph;
use crate::onnx::sheet::Sheet;
use crate::onnx::walk::{Names, Slot};

pub(super) const OPS: Family = &[("If", Many(branch)), ("Scan", Many(scan))];

/// What some subgraphs read from the graph around them.
pub(super) struct Outer<'a, 'g> {
    /// The names of `wires`.
    names: Vec<&'a str>,
    pub wires: Vec<Wire<'g>>,
    /// Names that stand for no wire, each with whether that is because it is blocked.
    others: Vec<(&'a str, bool)>,
}

impl<'a, 'g> Outer<'a, 'g> {
    pub fn of(n: &Node<'a, 'g>, graphs: &[&'a Graph]) -> Self {
        let mut outer = Outer { names: Vec::new(), wires: Vec::new(), others: Vec::new() };
        for name in graphs.iter().flat_map(|graph| graph.free_names()).collect::<indexmap::IndexSet<_>>() {
            match n.names.get(name) {
                Some(&Slot::Wire(wire)) => {
                    outer.names.push(name);
                    outer.wires.push(wire);
                }
                Some(Slot::Sequence(_)) => {
                    n.g.fail(error!(Unsupported, "holds a graph that reads the sequence `{name}`"));
                }
                Some(slot) => outer.others.push((name, matches!(slot, Slot::Blocked))),
                None => {}
            }
        }
        outer
    }

    /// Adds a subgraph to a sheet, given its inputs and what stands there for the outer wires.
    pub fn import<'i>(
        &self,
        n: &Node<'a, 'g>,
        graph: &'a Graph,
        sheet: &Sheet<'i>,
        inputs: Vec<Wire<'i>>,
        captured: Vec<Wire<'i>>,
    ) -> Result<Vec<Wire<'i>>> {
        n.g.status()?;
        let (takes, given) = (graph.inputs.len(), inputs.len());
        ensure!(takes == given, Arity, "gives {given} inputs to a graph that takes {takes}");
        let own = graph.inputs.iter().map(|port| port.name.as_str()).zip(inputs);
        let wires = self.names.iter().copied().zip(captured).chain(own).map(|(name, wire)| (name, Slot::Wire(wire)));
        let others =
            self.others.iter().map(|&(name, blocked)| (name, if blocked { Slot::Blocked } else { Slot::Absent }));
        let names: Names = others.chain(wires).collect();
        n.frame.graph(sheet, graph, names).ok_or_else(|| error!(Unsupported, "holds a graph that is blocked"))
    }
}

fn branch<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let condition = n.input(0);
    let then = n.subgraph("then_branch")?;
    let otherwise = n.subgraph("else_branch")?;
    let outer = Outer::of(n, &[then, otherwise]);
    // Exporters branch on shapes, and the branch that is not taken may not fit them.
    if let Some(truth) = n.sheet.number(condition) {
        let taken = if truth.to_f64() != 0.0 { then } else { otherwise };
        return outer.import(n, taken, n.sheet, Vec::new(), outer.wires.clone());
    }
    let then: bodies::Body = &|sheet, inputs, captured| outer.import(n, then, sheet, inputs, captured);
    let otherwise: bodies::Body = &|sheet, inputs, captured| outer.import(n, otherwise, sheet, inputs, captured);
    // Branches that do not go together may still be imported for the condition that a run gives.
    bodies::branch(n.sheet, condition.reshape(()), &outer.wires, [then, otherwise]).inspect_err(|_| drop(n.numbers(0)))
}

/// The axis and the step of each of `count` sequences, from the attributes of one side.
fn layouts(n: &Node, side: &str, count: usize) -> Result<Vec<(i64, i64)>> {
    let list = |key: &str| n.ints(&format!("scan_{side}_{key}")).unwrap_or_else(|| vec![0; count]);
    let (axes, directions) = (list("axes"), list("directions"));
    ensure!(axes.len() == count && directions.len() == count, Attribute, "needs {count} {side} axes and directions");
    Ok(axes.into_iter().zip(directions).map(|(axis, backward)| (axis, if backward == 0 { 1 } else { -1 })).collect())
}

fn moved_axis(x: Wire, from: i64, to: i64) -> Wire {
    let mut perm: Vec<i64> = (0..x.rank() as i64).filter(|&axis| axis as usize != x.axis(from)).collect();
    perm.insert(x.axis(to), x.axis(from) as i64);
    if perm.is_sorted() { x } else { x.transpose(perm) }
}

fn scan<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    ensure!(n.opset() >= 9, Unsupported, "is supported from opset 9");
    let body = n.subgraph("body")?;
    let inputs = n.inputs();
    let count = n.required_int("num_scan_inputs")?;
    ensure!((1..=inputs.len() as i64).contains(&count), Arity, "cannot scan {count} of {} inputs", inputs.len());
    let (carries, sequences) = inputs.split_at(inputs.len() - count as usize);
    let forward = |(&x, (axis, direction)): (&Wire<'g>, _)| moved_axis(x, axis, 0).slice(0, step(.., direction));
    let sequences: Vec<Wire> = sequences.iter().zip(layouts(n, "input", sequences.len())?).map(forward).collect();
    let outer = Outer::of(n, &[body]);
    let body: bodies::Body = &|sheet, inputs, captured| in_loop(n, || outer.import(n, body, sheet, inputs, captured));
    let mut results = bodies::scan(n.sheet, "body", [carries, &sequences, &outer.wires], body)?;
    let stacks = &mut results[carries.len()..];
    let layouts = layouts(n, "output", stacks.len())?;
    for (stack, (axis, direction)) in stacks.iter_mut().zip(layouts) {
        *stack = moved_axis(stack.slice(0, step(.., direction)), 0, axis);
    }
    Ok(results)
}
