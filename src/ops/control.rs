//! Ops that run a definition: once, on a condition, along a sequence, or for as long as a condition holds.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::Op;
use super::prelude::*;
use crate::diagram::{Definition, Scope, scoped_name};
use crate::error::listed;

op! {
    pub(crate) Invoke "call" {
        definition: Definition,
        scope: String = String::new(),
        binds: Vec<Dim> = Vec::new(),
        checkpoint: bool = false,
    }
}

impl Rule for Invoke {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=usize::MAX
    }

    fn result_count(&self) -> usize {
        self.definition.result_count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        self.definition.enter(check, operands, &self.binds, &self.scope, true)
    }
}

op! {
    pub(crate) If "if" {
        then: Definition,
        otherwise as "else": Definition,
        scope: String = String::new(),
        binds: Vec<Dim> = Vec::new(),
    }
}

impl If {
    /// For each axis of each result in turn, its size in the two branches if either computes that from data.
    pub fn open_axes(&self) -> Vec<Option<[Dim; 2]>> {
        let sizes = |branch: &Definition| -> Vec<Dim> {
            branch.diagram().outputs().iter().flat_map(|port| port.ty().shape().to_vec()).collect()
        };
        let open = |(a, b)| (self.then.computes(a) || self.otherwise.computes(b)).then_some([a, b]);
        sizes(&self.then).into_iter().zip(sizes(&self.otherwise)).map(open).collect()
    }

    /// The distinct ones among those, each of which is one size of the op's own.
    pub fn open_sizes(&self) -> IndexSet<[Dim; 2]> {
        self.open_axes().into_iter().flatten().collect()
    }

    /// What a branch gives, with `sizes` for the [open ones](Self::open_sizes).
    pub fn closed(&self, results: &[Type], sizes: &[Dim]) -> Vec<Type> {
        let (distinct, mut axes) = (self.open_sizes(), self.open_axes().into_iter());
        let mut size = |&own: &Dim| {
            axes.next().flatten().and_then(|pair| distinct.get_index_of(&pair)).map_or(own, |index| sizes[index])
        };
        results.iter().map(|ty| ty.with_shape(ty.shape().iter().map(&mut size).collect::<Vec<_>>())).collect()
    }
}

impl Rule for If {
    fn arity(&self) -> RangeInclusive<usize> {
        1..=usize::MAX
    }

    fn result_count(&self) -> usize {
        self.then.result_count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let condition = &operands[0];
        ensure!(condition.dtype() == DType::Bool, DType, "needs a bool[] condition, not {condition}");
        ensure!(condition.rank() == 0, Shape, "needs a bool[] condition, not {condition}");
        // A branch's conditions are tested on entering it.
        let then = self.then.enter(check, &operands[1..], &[], &self.scope, false)?;
        let otherwise = self.otherwise.enter(check, &operands[1..], &[], &self.scope, false)?;
        let results = self.closed(&then, &self.binds);
        let agree = results == self.closed(&otherwise, &self.binds);
        ensure!(agree, Shape, "has branches that give ({}) and ({})", listed(&then), listed(&otherwise));
        Ok(results)
    }
}

op!(pub(crate) Scan "scan" { body: Definition, carries: i64, scope: String = String::new() });

impl Rule for Scan {
    fn arity(&self) -> RangeInclusive<usize> {
        1..=usize::MAX
    }

    fn result_count(&self) -> usize {
        self.body.result_count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let Some(count) = usize::try_from(self.carries).ok().filter(|&count| count < operands.len()) else {
            bail!(Arity, "cannot find {} carries and a sequence among {} operands", self.carries, operands.len())
        };
        let (carries, sequences) = operands.split_at(count);
        let Some(&steps) = sequences[0].shape().first() else { bail!(Shape, "cannot step along a scalar") };
        let mut inputs = carries.to_vec();
        for sequence in sequences {
            ensure!(
                sequence.shape().first() == Some(&steps),
                Shape,
                "needs sequences of {steps} steps, not {sequence}"
            );
            inputs.push(sequence.with_shape(&sequence.shape()[1..]));
        }
        let mut results = enter_loop(&self.body, check, &inputs, &self.scope, true)?;
        let gives = listed(results.iter().take(count));
        ensure!(
            results.starts_with(carries),
            Shape,
            "carries ({}), but its body gives back ({gives})",
            listed(carries)
        );
        results[count..].iter_mut().for_each(|row| *row = row.with_shape([&[steps], row.shape()].concat()));
        Ok(results)
    }
}

op!(pub(crate) While "while" { body: Definition, scope: String = String::new() });

impl Rule for While {
    fn arity(&self) -> RangeInclusive<usize> {
        1..=usize::MAX
    }

    fn result_count(&self) -> usize {
        self.body.result_count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let last = &operands[operands.len() - 1];
        ensure!(last.dtype() == DType::Bool, DType, "needs a bool[] condition as its last carry, not {last}");
        ensure!(last.rank() == 0, Shape, "needs a bool[] condition as its last carry, not {last}");
        // The body's conditions are tested before its first turn.
        let results = enter_loop(&self.body, check, operands, &self.scope, false)?;
        let (takes, gives) = (listed(operands), listed(&results));
        ensure!(results == operands, Shape, "carries ({takes}), but its body gives back ({gives})");
        Ok(results)
    }
}

fn enter_loop(body: &Definition, check: &mut Check, inputs: &[Type], scope: &str, runs: bool) -> Result<Vec<Type>> {
    if let Some(size) = body.revealed().first() {
        bail!(Shape, "needs the same sizes in every turn, but `{}` computes `{size}` from data", body.name());
    }
    body.enter(check, inputs, &[], scope, runs)
}

impl Op {
    /// The definitions that this op runs, each under its attribute's key.
    pub fn definitions(&self) -> Vec<(&'static str, &Definition)> {
        match self {
            Op::Invoke(call) => vec![("definition", &call.definition)],
            Op::If(branch) => vec![("then", &branch.then), ("else", &branch.otherwise)],
            Op::Scan(Scan { body, .. }) | Op::While(While { body, .. }) => vec![("body", body)],
            _ => Vec::new(),
        }
    }

    /// This op running other definitions. `image` is given each of its own, and the scope of that one's params.
    pub fn with_definitions(&self, mut image: impl FnMut(&Definition, &str) -> Result<Definition>) -> Result<Op> {
        let mut op = self.clone();
        match &mut op {
            Op::Invoke(call) => call.definition = image(&call.definition, &call.scope)?,
            Op::If(branch) => {
                branch.then = image(&branch.then, &branch.scope)?;
                branch.otherwise = image(&branch.otherwise, &branch.scope)?;
            }
            Op::Scan(Scan { body, scope, .. }) | Op::While(While { body, scope }) => *body = image(body, scope)?,
            _ => {}
        }
        Ok(op)
    }

    /// What the symbols of one of its definitions stand for, when the op has these operands.
    pub fn sizes_within(&self, definition: &Definition, operands: &[Type]) -> HashMap<&'static str, Dim> {
        let binds = if let Op::Invoke(call) = self { &call.binds[..] } else { &[] };
        definition.bind_all(&self.definition_operands(operands), binds)
    }

    /// What the op gives each of its definitions, out of its own `operands`.
    fn definition_operands(&self, operands: &[Type]) -> Vec<Type> {
        match self {
            Op::If(_) => operands[1..].to_vec(),
            Op::Scan(scan) => {
                let (carries, sequences) = operands.split_at(scan.carries as usize);
                carries.iter().cloned().chain(sequences.iter().map(|ty| ty.with_shape(&ty.shape()[1..]))).collect()
            }
            _ => operands.to_vec(),
        }
    }

    /// This op with `prefix` before the names of the params that it reads.
    pub fn scoped(mut self, prefix: &str) -> Op {
        match &mut self {
            Op::Invoke(Invoke { scope: name, .. })
            | Op::If(If { scope: name, .. })
            | Op::Scan(Scan { scope: name, .. })
            | Op::While(While { scope: name, .. })
            | Op::Param(super::source::Param { name, .. }) => *name = scoped_name(prefix, name),
            _ => {}
        }
        self
    }
}

impl<'g> Scope<'g> {
    /// Runs a definition, whose params are found within this scope.
    #[track_caller]
    pub fn call(self, definition: &Definition, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        self.builder().push_many(self.invoke(definition), operands, definition.result_count())
    }

    /// A [`call`](Self::call) of which a gradient keeps only the operands. It computes the definition's wires again when
    /// the backward pass reaches them, which costs time and saves memory.
    #[track_caller]
    pub fn checkpoint(self, definition: &Definition, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let call = Invoke { checkpoint: true, ..self.invoke(definition) };
        self.builder().push_many(call, operands, definition.result_count())
    }

    /// [`call`](Self::call) for a known number of results: `let [y] = p.call_n(&layer, &[x])`.
    #[track_caller]
    pub fn call_n<const N: usize>(self, definition: &Definition, operands: &[Wire<'g>]) -> [Wire<'g>; N] {
        self.builder().push_n(self.invoke(definition), operands)
    }

    fn invoke(self, definition: &Definition) -> Invoke {
        Invoke { definition: definition.clone(), scope: self.name(), binds: Vec::new(), checkpoint: false }
    }

    /// The `if` op: runs only the definition that a `bool[]` chooses.
    #[track_caller]
    pub fn branch(
        self,
        condition: Wire<'g>,
        then: &Definition,
        otherwise: &Definition,
        operands: &[Wire<'g>],
    ) -> Vec<Wire<'g>> {
        let branch = If { then: then.clone(), otherwise: otherwise.clone(), scope: self.name(), binds: Vec::new() };
        self.builder().push_many(branch, &[&[condition], operands].concat(), then.result_count())
    }

    /// Steps along axis 0 of the sequences. The body takes the carries and a row of each sequence; it gives the new
    /// carries, then rows to stack. The results are the last carries, then the stacks.
    #[track_caller]
    pub fn scan(self, body: &Definition, carries: &[Wire<'g>], sequences: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let scan = Scan { body: body.clone(), carries: carries.len() as i64, scope: self.name() };
        self.builder().push_many(scan, &[carries, sequences].concat(), body.result_count())
    }

    /// The `while` op: replaces the carries by what the body makes of them, for as long as the last, a `bool[]`, is
    /// true. [`Program::with_turn_limit`](crate::Program::with_turn_limit) stops a loop that does not end.
    #[track_caller]
    pub fn repeat_while(self, body: &Definition, carries: &[Wire<'g>]) -> Vec<Wire<'g>> {
        self.builder().push_many(While { body: body.clone(), scope: self.name() }, carries, body.result_count())
    }
}
