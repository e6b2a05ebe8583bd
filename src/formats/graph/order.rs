//! An order in which a file's ops can be checked, found without recursion.

use std::collections::HashMap;

use super::syntax::OpLine;
use crate::diagram::Graph;
use crate::error::{Error, bail, error, suggest};
use crate::ops::{Attribute, Fields, Op};
use crate::types::Dim;

/// What makes a wire.
#[derive(Clone, Copy)]
pub(super) enum Producer {
    Input,
    Param,
    Op(usize),
}

impl std::fmt::Display for Producer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Producer::Input => f.write_str("an input"),
            Producer::Param => f.write_str("a param"),
            Producer::Op(index) => write!(f, "op {}", index + 1),
        }
    }
}

/// Each wire's name with its producer.
#[derive(Default)]
pub(super) struct Producers(HashMap<String, Producer>);

impl Producers {
    pub fn add(&mut self, wire: &str, producer: Producer) -> Result<(), Error> {
        match self.0.insert(wire.to_owned(), producer) {
            Some(first) => Err(error!(Graph, "the wire `{wire}` has two producers: {first} and {producer}")),
            None => Ok(()),
        }
    }

    pub fn of(&self, wire: &str) -> Result<Producer, Error> {
        self.0.get(wire).copied().ok_or_else(|| {
            // Sorted, so that a tie gives the same hint every time.
            let mut known: Vec<&str> = self.0.keys().map(String::as_str).collect();
            known.sort_unstable();
            error!(Graph, "nothing produces the wire `{wire}`{}", suggest(wire, known))
        })
    }
}

/// Makes each op that names a computed size await the first that binds it, and keeps those names from being handed out.
/// `graph` has the inputs. An op that cannot be read is passed over, since checking it will say why.
pub(super) fn await_sizes(ops: &mut [OpLine], graph: &mut Graph) {
    let definitions = &|name: &str| bail!(Graph, "`{name}` is not needed to find an op's sizes");
    let given = graph.symbols().given;
    let mut binders = HashMap::new();
    for line in ops.iter().filter(|line| line.has_attribute("binds")) {
        let sizes =
            line.attributes().and_then(|values| Vec::<Dim>::read(&values["binds"], definitions)).unwrap_or_default();
        graph.fresh.avoid(&sizes);
        let symbols = sizes.iter().filter_map(|size| size.as_symbol()).filter(|symbol| !given.contains(symbol));
        for (symbol, wire) in symbols.zip(line.results.iter().cycle()) {
            binders.entry(symbol).or_insert_with(|| wire.clone());
        }
    }
    for line in ops.iter_mut().filter(|_| !binders.is_empty()) {
        let Ok(op) = line.attributes().and_then(|values| Op::read(&line.op, &Fields { values: &values, definitions }))
        else {
            continue;
        };
        let wires = op.symbols().into_iter().filter_map(|symbol| binders.get(symbol));
        line.awaited = wires.filter(|wire| !line.results.contains(wire)).cloned().collect();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Ahead,
    Waiting,
    Done,
}

/// Every op after those that feed it, and otherwise as in the file. If an op can have no place, the order stops
/// short, and that op comes with the reason.
pub(super) fn sort(ops: &[OpLine], producers: &Producers) -> (Vec<usize>, Option<(usize, Error)>) {
    // A search in depth from each op in turn. To meet an op that is still waiting is to have found a cycle.
    let mut order = Vec::with_capacity(ops.len());
    let mut visits = vec![Visit::Ahead; ops.len()];
    // The ops that are waiting, each with the operand that it waits for.
    let mut path: Vec<(usize, usize)> = Vec::new();
    for first in 0..ops.len() {
        path.extend((visits[first] == Visit::Ahead).then_some((first, 0)));
        while let Some((op, next)) = path.last_mut() {
            let op = *op;
            visits[op] = Visit::Waiting;
            let Some(operand) = ops[op].need(*next) else {
                visits[op] = Visit::Done;
                order.push(op);
                path.pop();
                continue;
            };
            match producers.of(operand) {
                Err(unknown) => return (order, Some((op, unknown))),
                Ok(Producer::Op(feeder)) if visits[feeder] == Visit::Ahead => path.push((feeder, 0)),
                Ok(Producer::Op(feeder)) if visits[feeder] == Visit::Waiting => {
                    return (order, Some((op, cycle(ops, &path, feeder))));
                }
                Ok(_) => *next += 1,
            }
        }
    }
    (order, None)
}

fn cycle(ops: &[OpLine], path: &[(usize, usize)], start: usize) -> Error {
    const SHOWN: usize = 8;
    let around = path.iter().skip_while(|(op, _)| *op != start);
    let mut wires: Vec<&str> = around.filter_map(|&(op, operand)| ops[op].need(operand)).map(String::as_str).collect();
    wires.reverse();
    let first = wires[0];
    if wires.len() > SHOWN {
        wires.splice(SHOWN.., ["…"]);
    }
    error!(Graph, "the wires form a cycle: {} → {first}", wires.join(" → "))
}
