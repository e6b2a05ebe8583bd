//! From the definition that inference runs to the one that training does.

use indexmap::IndexMap;

use crate::diagram::{Builder, Definition, Diagram, Graph, Operation, Wire, scoped_name};
use crate::error::{Result, ensure};
use crate::ops::Op;
use crate::ops::batch_norm::{BatchNorm, other_axes};
use crate::ops::control::{If, Invoke, Scan, While};
use crate::ops::dropout::one_per_row;
use crate::types::{DType, Dim, Type};

/// Before the name of a running statistic, it names the output that gives its next value.
pub(crate) const NEXT: &str = "next.";

/// Says whether the running statistic of this name moves.
type Moves<'a> = &'a dyn Fn(&str) -> bool;

/// The next value of each running statistic, by its full name.
type Statistics<'g> = IndexMap<String, Wire<'g>>;

impl Diagram {
    /// The diagram as it behaves while it is trained, with its calls inlined. [`Trainer`](crate::train::Trainer) applies
    /// this by itself.
    ///
    /// It has one more input, `dropout_key: u64[]`, from which every dropout draws its own mask, anew in each turn of a
    /// loop. A batch norm whose moments are params uses the batch's instead, and adds the outputs `next.NAME`: what those
    /// params become.
    pub fn in_training(&self) -> Result<Diagram> {
        self.in_training_where(&|_| true)
    }

    /// A batch norm with a statistic that does not move stays as it is at inference.
    pub(crate) fn in_training_where(&self, moves: Moves) -> Result<Diagram> {
        let (g, flat) = (Builder::new(), self.without_calls()?);
        let inputs = g.inputs_of(self);
        let mut name = "dropout_key".to_owned();
        while self.inputs().iter().any(|port| port.name() == name) {
            name.push('_');
        }
        let mut pass = Pass::new(g.input(&name, key_type()), "", moves);
        let outputs = pass.copy(flat.graph(), &inputs)?;
        let own = self.outputs().into_iter().map(|port| port.name().to_owned()).zip(outputs);
        let next = pass.statistics.into_iter().map(|(name, wire)| (format!("{NEXT}{name}"), wire));
        let mut training = g.finish(own.chain(next))?;
        training.graph_mut().file.weights = self.graph().file.weights.clone();
        Ok(training)
    }
}

fn key_type() -> Type {
    Type::new(DType::U64, ())
}

/// The copying of one diagram or definition.
struct Pass<'a, 'g> {
    key: Wire<'g>,
    draws: u64,
    scope: &'a str,
    moves: Moves<'a>,
    statistics: Statistics<'g>,
}

/// A definition in training, whose first input is a key.
struct Keyed {
    definition: Definition,
    draws: bool,
    /// The names of the statistics whose next values are its last outputs.
    statistics: Vec<String>,
}

impl<'a, 'g> Pass<'a, 'g> {
    fn new(key: Wire<'g>, scope: &'a str, moves: Moves<'a>) -> Self {
        Pass { key, draws: 0, scope, moves, statistics: Statistics::new() }
    }

    fn copy(&mut self, graph: &Graph, inputs: &[Wire<'g>]) -> Result<Vec<Wire<'g>>> {
        let copies = self.key.builder().replay(graph, inputs, |operation, operands| {
            self.image(operation, operands).map_err(|cause| operation.label.origin.blame(cause))
        })?;
        Ok(copies.of(graph.targets()))
    }

    /// The key is scrambled first, so that neighbouring keys share no draw.
    fn fresh_key(&mut self) -> Wire<'g> {
        self.draws += 1;
        self.key.random_bits(()) + self.draws
    }

    fn image(&mut self, operation: Operation, operands: &[Wire<'g>]) -> Result<Vec<Wire<'g>>> {
        let (g, op) = (self.key.builder(), &operation.label.op);
        let lacks_seeds = operands.last().is_some_and(|last| last.dtype() != DType::U64);
        let rate = match op {
            Op::Dropout(dropout) => Some(dropout.rate),
            Op::Attention(attention) => attention.dropout,
            _ => None,
        };
        if lacks_seeds && rate.is_some_and(|rate| rate.to_f64() > 0.0) {
            let seeds = self.fresh_key().random_bits(one_per_row(&operands[0].shape()));
            return Ok(g.push_all(op.clone(), &[operands, &[seeds]].concat()));
        }
        let changed = match op {
            Op::BatchNorm(norm) => self.batch_norm(norm, operation, operands),
            Op::Invoke(call) => self.call(call, operands)?,
            Op::If(branch) => self.branch(branch, operands)?,
            Op::Scan(scan) => self.repeat(&scan.body, &scan.scope, operands, |body| {
                Scan { body, carries: scan.carries + 1, ..scan.clone() }.into()
            })?,
            Op::While(repeat) => {
                self.repeat(&repeat.body, &repeat.scope, operands, |body| While { body, ..repeat.clone() }.into())?
            }
            _ => None,
        };
        Ok(changed.unwrap_or_else(|| g.push_all(op.clone(), operands)))
    }

    fn batch_norm(&mut self, norm: &BatchNorm, operation: Operation, operands: &[Wire<'g>]) -> Option<Vec<Wire<'g>>> {
        let name_of = |operand| match &operation.producer(operand)?.label.op {
            Op::Param(param) => Some(scoped_name(self.scope, &param.name)).filter(|name| (self.moves)(name)),
            _ => None,
        };
        let (names, x) = ([name_of(3)?, name_of(4)?], operands[0]);
        let wide = x.cast(x.dtype().promote(operands[3].dtype()).widened());
        let (mean, variance) = (wide.mean(other_axes(x)), wide.var(other_axes(x), 0));
        // Inference meets new data, so it keeps the unbiased variance.
        let count = x.ty().with_dim(1, Dim::ONE).count();
        let unbiased = variance * (wide.size_as_value(count) / wide.size_as_value((count - 1).max(1)));
        let momentum = norm.momentum.to_f64();
        for ((name, own), &stored) in names.into_iter().zip([mean, unbiased]).zip(&operands[3..]) {
            let running = self.statistics.entry(name).or_insert(stored);
            *running = ((1.0 - momentum) * running.cast(own.dtype()) + momentum * own).cast(stored.dtype());
        }
        let y = x.then(norm.clone(), &[operands[1], operands[2], mean, variance]);
        Some(vec![y.cast(operation.result_types()[0].dtype())])
    }

    /// A call that is still there marks something, such as a custom op.
    fn call(&mut self, call: &Invoke, operands: &[Wire<'g>]) -> Result<Option<Vec<Wire<'g>>>> {
        let Keyed { definition, draws, statistics } = self.keyed(&call.definition, &call.scope, false)?;
        if !draws && statistics.is_empty() {
            return Ok(None);
        }
        let operands = [&[self.fresh_key()], operands].concat();
        let mut results = self.key.builder().push_all(Invoke { definition, ..call.clone() }.into(), &operands);
        self.key.builder().status()?;
        let next = results.split_off(call.definition.result_count());
        self.statistics.extend(statistics.into_iter().zip(next));
        Ok(Some(results))
    }

    fn branch(&mut self, branch: &If, operands: &[Wire<'g>]) -> Result<Option<Vec<Wire<'g>>>> {
        let then = self.keyed(&branch.then, &branch.scope, false)?.without_statistics()?;
        let otherwise = self.keyed(&branch.otherwise, &branch.scope, false)?.without_statistics()?;
        Ok((then.draws || otherwise.draws).then(|| {
            let operands = [&[operands[0], self.fresh_key()], &operands[1..]].concat();
            let branch = If { then: then.definition, otherwise: otherwise.definition, ..branch.clone() };
            self.key.builder().push_all(branch.into(), &operands)
        }))
    }

    /// A loop that carries a key.
    fn repeat(
        &mut self,
        body: &Definition,
        scope: &str,
        operands: &[Wire<'g>],
        op: impl FnOnce(Definition) -> Op,
    ) -> Result<Option<Vec<Wire<'g>>>> {
        let body = self.keyed(body, scope, true)?.without_statistics()?;
        Ok(body.draws.then(|| {
            let operands = [&[self.fresh_key()], operands].concat();
            self.key.builder().push_all(op(body.definition), &operands).into_iter().skip(1).collect()
        }))
    }

    /// If it `carries` the key, its first output is the next turn's.
    fn keyed(&self, definition: &Definition, scope: &str, carries: bool) -> Result<Keyed> {
        let (g, scope) = (Builder::new(), scoped_name(self.scope, scope));
        let mut pass = Pass::new(g.port(key_type()), &scope, self.moves);
        let outputs = pass.copy(definition.graph(), &g.inputs_of(definition.diagram()))?;
        let draws = pass.draws > 0;
        let next_key = carries.then(|| pass.fresh_key());
        let outputs = Vec::from_iter(next_key.into_iter().chain(outputs).chain(pass.statistics.values().copied()));
        let definition = g.finish_unnamed(&outputs)?.define(definition.name());
        Ok(Keyed { definition, draws, statistics: pass.statistics.into_keys().collect() })
    }
}

impl Keyed {
    fn without_statistics(self) -> Result<Keyed> {
        let name = self.statistics.first().map_or("", String::as_str);
        ensure!(
            name.is_empty(),
            Unsupported,
            "holds a batch norm, which cannot update `{name}` there; freeze that param"
        );
        Ok(self)
    }
}
