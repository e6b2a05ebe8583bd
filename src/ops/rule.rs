//! What every op has to say about itself, and the expansion of one op into its definition.

use std::ops::{Range, RangeInclusive};

use super::primitive::{Lowered, Primitive};
use super::{Derivative, Op, Reverse};
use crate::diagram::check::Check;
use crate::diagram::{Builder, Diagram, Wire};
use crate::error::Result;
use crate::types::{DType, Dim, Type};

pub(crate) trait Rule {
    /// How many operands it takes. The other methods are called only with that many.
    fn arity(&self) -> RangeInclusive<usize> {
        1..=1
    }

    /// How many results it has, which is known even where it does not check.
    fn result_count(&self) -> usize {
        1
    }

    /// The results' types. An error's message follows the op's name: "cannot contract 64 with 32".
    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>>;

    /// The dtype that the operands are brought to first, so that `define` meets only that one.
    fn promotion(&self, _operands: &[Type]) -> Option<Promotion> {
        None
    }

    /// The op in terms of simpler ones, on operands that `infer` accepted. Structural ops have none.
    fn define<'g>(&self, _site: Site<'_, 'g>, _operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        Vec::new()
    }

    /// The reverse derivative, in ops that graph files can hold. Every basic op that maps floats to floats has its own.
    fn derivative<'g>(&self, _at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::OfDefinition
    }

    fn work(&self) -> Work {
        Work::Other
    }

    /// Its arithmetic by the textbook formula, which `docs/cost.md` gives users. Costs and profiles both count this.
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        let computes = !operands.is_empty() && !matches!(self.work(), Work::View | Work::Copy);
        if computes { results[0].count() } else { Dim::ZERO }
    }
}

/// The kind of work that an op does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// It passes its operands' elements on in another arrangement or dtype.
    View,
    /// It picks, repeats or pads elements, with no arithmetic.
    Copy,
    /// Sums of products, where a model's time goes.
    Product,
    Other,
}

/// Some operands are rounded to `common`, and the op then computes in `working`.
pub(crate) struct Promotion {
    pub operands: Range<usize>,
    pub common: DType,
    pub working: DType,
}

impl Promotion {
    /// The operands promote from the left; halves compute in f32.
    pub fn of(operands: &[Type]) -> Promotion {
        let common = operands.iter().map(Type::dtype).reduce(DType::promote).unwrap_or(DType::F32);
        Promotion { operands: 0..operands.len(), common, working: common.widened() }
    }

    /// As [`Promotion::of`], and bool and the integers become f32.
    pub fn floating(operands: &[Type]) -> Promotion {
        let common = Promotion::of(operands).common.float_valued();
        Promotion { operands: 0..operands.len(), common, working: common.widened() }
    }

    /// Primitives do no arithmetic on bool, so it computes in this integer type.
    pub fn with_bool_as(self, integer: DType) -> Promotion {
        Promotion { working: if self.working == DType::Bool { integer } else { self.working }, ..self }
    }
}

/// Where a definition is built, and the types that it has to give.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a, 'g> {
    pub g: &'g Builder,
    pub results: &'a [Type],
}

impl<'a, 'g> Site<'a, 'g> {
    pub fn result(self) -> &'a Type {
        &self.results[0]
    }

    /// The definition of an op that is exactly one primitive.
    pub fn primitive(self, primitive: Primitive, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![self.g.primitive(primitive, operands, self.result().clone())]
    }
}

impl Builder {
    pub(crate) fn primitive<'g>(&'g self, primitive: Primitive, operands: &[Wire<'g>], result: Type) -> Wire<'g> {
        self.push(Lowered { primitive, start: Dim::ZERO, result }, operands)
    }
}

impl Op {
    /// The promotion that these operands have yet to undergo, if any.
    pub fn pending_promotion(&self, operands: &[Type]) -> Option<Promotion> {
        let promotion = self.rule().promotion(operands)?;
        operands[promotion.operands.clone()].iter().any(|ty| ty.dtype() != promotion.working).then_some(promotion)
    }

    /// One step of explanation: casts around this same op if its operands have yet to promote, else its definition.
    pub fn expansion(&self, operands: &[Type], results: &[Type]) -> Result<Diagram> {
        let g = Builder::unconditional();
        g.with_graph(|graph| graph.fresh.avoid(results.iter().flat_map(Type::shape)));
        let mut wires: Vec<Wire> = operands.iter().map(|ty| g.port(ty.clone())).collect();
        let outputs = match self.pending_promotion(operands) {
            Some(Promotion { operands, common, working }) => {
                wires[operands].iter_mut().for_each(|wire| *wire = wire.cast(common).cast(working));
                g.push_many(self.clone(), &wires, results.len())
            }
            None => self.rule().define(Site { g: &g, results }, &wires),
        };
        let outputs = outputs.iter().zip(results).map(|(wire, ty)| ("", wire.cast(ty.dtype()).conform(ty)));
        g.finish(outputs.collect::<Vec<_>>())
    }
}
