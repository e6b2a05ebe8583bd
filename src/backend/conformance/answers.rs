//! Known answers. Backends share the ops' definitions, so their agreement alone cannot show that one is right.

use serde_json::{Value, json};

use super::data::disguised;
use super::{Subject, tolerance};
use crate::backend::verify::Gap;
use crate::diagram::{Builder, Wire};
use crate::error::{ErrorKind, Result, bail, ensure, error};
use crate::ops::Attribute;
use crate::tensor::Tensor;
use crate::types::{Scalar, Type};
use crate::weights::Weights;

const ANSWERS: &str = include_str!("answers.txt");

/// Where a case's operands come from. Params meet constant folding and weight packing.
#[derive(Clone, Copy, Debug)]
enum Feed {
    Inputs,
    Views,
    Params,
}

struct Case<'a> {
    op: &'a str,
    attributes: Value,
    operands: Vec<Tensor>,
    /// The results, or words of the error.
    answer: Result<Vec<Tensor>, &'a str>,
}

pub(crate) fn check(subject: Subject) -> Result<()> {
    for line in ANSWERS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let case = Case::parse(line)?;
        for feed in [Feed::Inputs, Feed::Views, Feed::Params] {
            let context = || format!("in the known answer `{line}`, with its operands as {feed:?}");
            case.check(subject, feed).map_err(|cause| cause.note(context()))?;
        }
    }
    Ok(())
}

impl<'a> Case<'a> {
    fn parse(line: &'a str) -> Result<Case<'a>> {
        let (question, answer) = line.split_once(" -> ").unwrap_or((line, ""));
        let mut parts = question.split(" | ");
        let head = parts.next().unwrap_or_default();
        let (op, attributes) = head.split_once(' ').unwrap_or((head, "{}"));
        let answer = match answer.strip_prefix("error ") {
            Some(words) => Err(words),
            None => Ok(answer.split(" | ").map(tensor).collect::<Result<_>>()?),
        };
        let attributes = serde_json::from_str(attributes).map_err(|cause| error!(Format, "{cause} in `{line}`"))?;
        Ok(Case { op, attributes, operands: parts.map(tensor).collect::<Result<_>>()?, answer })
    }

    fn run(&self, subject: Subject, feed: Feed) -> Result<Vec<Tensor>> {
        let (g, mut weights) = (Builder::new(), Weights::new());
        let operand = |(index, tensor): (usize, &Tensor)| match feed {
            Feed::Inputs => g.port(tensor.ty()),
            Feed::Views => disguised(g.port(tensor.ty())),
            Feed::Params => {
                weights.insert(format!("p{index}"), tensor.clone());
                g.root().typed_param(&format!("p{index}"), tensor.ty())
            }
        };
        let operands: Vec<Wire> = self.operands.iter().enumerate().map(operand).collect();
        let diagram = g.finish(g.op(self.op, self.attributes.clone(), &operands).into_iter().map(|wire| ("", wire)))?;
        subject(&diagram, &weights, if weights.names().len() == 0 { &self.operands } else { &[] })
    }

    fn check(&self, subject: Subject, feed: Feed) -> Result<()> {
        let (results, answers) = match (self.run(subject, feed), &self.answer) {
            (Err(cause), Err(words)) if cause.kind() == ErrorKind::Value && cause.headline().contains(words) => {
                return Ok(());
            }
            (Err(cause), _) => return Err(cause),
            (Ok(results), Err(_)) => bail!(Backend, "expected an error of the kind `Value`, but got {results:?}"),
            (Ok(results), Ok(answers)) => (results, answers),
        };
        ensure!(results.len() == answers.len(), Backend, "expected {} results, not {}", answers.len(), results.len());
        for (result, answer) in results.iter().zip(answers) {
            let allowed = if answer.dtype().is_half() { 0.0 } else { tolerance(answer.dtype()) };
            let gap = Gap::between(result, answer, f64::MIN_POSITIVE);
            ensure!(gap.error <= allowed, Backend, "{} gives a wrong result: {}", self.op, gap.place);
        }
        Ok(())
    }
}

/// Reads a type and then its elements, with spaces between them.
fn tensor(text: &str) -> Result<Tensor> {
    let mut words = text.split(' ');
    let ty: Type = words.next().unwrap_or_default().parse()?;
    let elements: Value = words.map(|word| serde_json::from_str(word).unwrap_or_else(|_| json!(word))).collect();
    let elements = Vec::<Scalar>::read(&elements, &|name| bail!(Graph, "there is no definition `{name}`"))?;
    Tensor::from_scalars(ty.dtype(), ty.sizes().unwrap_or_default(), &elements)
}
