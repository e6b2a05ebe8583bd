//! `if` as `If`, and both loops as `Loop`.

use super::Writer;
use super::file::{Id, inner_port, subgraph};
use crate::diagram::{Definition, scoped_name};
use crate::error::Result;
use crate::onnx::proto;
use crate::ops::control::{If, Scan, While};
use crate::types::{DType, Type};

fn output_types(definition: &Definition) -> Vec<Type> {
    definition.graph().types(definition.graph().targets())
}

/// The inputs of a `Loop`'s body: the turn's number, the condition and the carries.
fn loop_inputs(carries: &[Type]) -> Vec<Type> {
    [&[Type::new(DType::I64, ()), Type::new(DType::Bool, ())], carries].concat()
}

impl Writer<'_> {
    /// A graph with inputs and outputs of these types. It may read this graph's values too.
    fn nested(
        &self,
        scope: &str,
        [takes, gives]: [&[Type]; 2],
        body: impl FnOnce(&Writer, &[Id]) -> Result<Vec<Id>>,
    ) -> Result<proto::Graph> {
        let inner = Writer::new(self.file, scoped_name(&self.scope, scope));
        let inputs: Vec<Id> = takes.iter().map(|_| self.file.fresh("carry")).collect();
        // Each output has to be the result of a node of the graph's own.
        let outputs: Vec<Id> = body(&inner, &inputs)?.into_iter().map(|id| inner.node("Identity", &[id])).collect();
        let ports = |ids: &[Id], types: &[Type]| {
            ids.iter().zip(types).map(|(&id, ty)| inner_port(&self.file.name(id), ty)).collect()
        };
        Ok(inner.finish(ports(&inputs, takes), ports(&outputs, gives)))
    }

    pub fn branch(&self, op: &If, operands: &[Id], wanted: &[Type]) -> Result<Vec<Id>> {
        let arm = |name: &str, definition: &Definition| {
            let body = |inner: &Writer, _: &[Id]| inner.diagram(definition.diagram(), &operands[1..]);
            self.nested(&op.scope, [&[], &output_types(definition)], body).map(|graph| subgraph(name, graph))
        };
        let arms = vec![arm("then_branch", &op.then)?, arm("else_branch", &op.otherwise)?];
        Ok(self.several("If", &operands[..1], arms, wanted.len()))
    }

    pub fn scan(&self, op: &Scan, operands: &[Id], given: &[Type], wanted: &[Type]) -> Result<Vec<Id>> {
        let count = op.carries as usize;
        let (carries, sequences) = operands.split_at(count);
        let gives = [vec![Type::new(DType::Bool, ())], output_types(&op.body)].concat();
        let body = self.nested(&op.scope, [&loop_inputs(&given[..count]), &gives], |inner, inputs| {
            let rows = sequences.iter().map(|&sequence| inner.node("Gather", &[sequence, inputs[0]]));
            let operands: Vec<Id> = inputs[2..].iter().copied().chain(rows).collect();
            Ok([vec![inputs[1]], inner.diagram(op.body.diagram(), &operands)?].concat())
        })?;
        let inputs = [&[self.dim(given[count].shape()[0])?, self.file.known_as("")], carries].concat();
        let mut results = self.several("Loop", &inputs, vec![subgraph("body", body)], wanted.len());
        // After no turns, a runtime cannot know the shape of a row.
        for (stack, ty) in results.iter_mut().zip(wanted).skip(count) {
            *stack = self.reshape(*stack, ty.shape())?;
        }
        Ok(results)
    }

    pub fn repeat(&self, op: &While, carries: &[Id], given: &[Type]) -> Result<Vec<Id>> {
        let (takes, last) = (loop_inputs(given), carries.len() - 1);
        let body = self.nested(&op.scope, [&takes, &takes[1..]], |inner, inputs| {
            let next = inner.diagram(op.body.diagram(), &inputs[2..])?;
            Ok([&next[last..], &next].concat())
        })?;
        let inputs = [&[self.file.known_as(""), carries[last]], carries].concat();
        Ok(self.several("Loop", &inputs, vec![subgraph("body", body)], carries.len()))
    }
}
