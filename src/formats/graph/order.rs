//! An order in which a file's ops can be checked, found without recursion.

use std::collections::HashMap;

use super::syntax::OpLine;
use crate::error::{Error, error, suggest};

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

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Ahead,
    Waiting,
    Done,
}

/// Every op after those that feed it, and otherwise as in the file. If an op can have no place, the order stops
/// short, and that op comes with the reason.
pub(super) fn sort(ops: &[OpLine], producers: &Producers) -> (Vec<usize>, Option<(usize, Error)>) {
    let (mut order, mut visits) = (Vec::with_capacity(ops.len()), vec![Visit::Ahead; ops.len()]);
    // The ops that are waiting, each with the operand that it waits for.
    let mut path: Vec<(usize, usize)> = Vec::new();
    for first in 0..ops.len() {
        path.extend((visits[first] == Visit::Ahead).then_some((first, 0)));
        while let Some((op, next)) = path.last_mut() {
            let op = *op;
            visits[op] = Visit::Waiting;
            let Some(operand) = ops[op].operands.get(*next) else {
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
    let mut wires: Vec<&str> = around.map(|&(op, operand)| ops[op].operands[operand].as_str()).collect();
    wires.reverse();
    let first = wires[0];
    if wires.len() > SHOWN {
        wires.splice(SHOWN.., ["…"]);
    }
    error!(Graph, "the wires form a cycle: {} → {first}", wires.join(" → "))
}
