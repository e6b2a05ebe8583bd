//! Reading weights for kernels to pack: one tensor at a time, and at the width that it is stored in.

use std::collections::HashMap;
use std::sync::Arc;

use super::Wiring;
use crate::backend::native::Native;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::quantized::Codes;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::{Action, Backend, Call, Plan, Step, Steps, WireId};
use crate::ops::Op;
use crate::ops::primitive::Primitive;
use crate::types::DType;

/// No model reaches its weights through more views than this; the bound keeps the search short.
const MOST_VIEWS: usize = 16;

/// Moves the steps that only give constants and their views to the front, so that any kernel may read them.
/// Says for each wire whether it is one of those.
pub(super) fn constants_first(steps: &mut Steps<Native>) -> Vec<bool> {
    let mut constant = vec![false; steps.types.len()];
    for step in &steps.list {
        let is_constant = match (&step.action, step.primitive()) {
            (Action::Stored(_) | Action::Value(_), _) => true,
            (_, Some(primitive)) => {
                (primitive.is_view() || *primitive == Primitive::Cast) && constant[step.operands[0]]
            }
            _ => false,
        };
        step.results.iter().for_each(|&wire| constant[wire] = is_constant);
    }
    steps.list.sort_by_key(|step| !step.results.iter().all(|&wire| constant[wire]));
    constant
}

/// Packs each weight once, however many kernels read it.
pub(super) struct Packer<'a> {
    plan: &'a Plan<'a, Native>,
    pub wiring: &'a Wiring<'a>,
    pub arena: Arena,
    panels: HashMap<WireId, Arc<Panels>>,
    codes: HashMap<[WireId; 2], Arc<Codes>>,
}

impl<'a> Packer<'a> {
    pub fn new(plan: &'a Plan<'a, Native>, wiring: &'a Wiring<'a>) -> Self {
        Packer { plan, wiring, arena: Arena::default(), panels: HashMap::new(), codes: HashMap::new() }
    }

    pub fn cpu(&self) -> &'a Cpu {
        &self.plan.backend.cpu
    }

    /// The value of a wire that is a view of a constant. A half that is only widened on the way stays a half.
    pub fn read(&self, wire: WireId) -> Result<Option<Value>> {
        let Some(chain) = self.chain(wire) else { return Ok(None) };
        let (backend, mut value) = (self.plan.backend, None::<Value>);
        for step in chain.into_iter().rev() {
            value = Some(match (&step.action, value) {
                (Action::Stored(name), _) => backend.upload(&self.plan.weights.get(name)?)?,
                (Action::Value(value), _) => value.clone(),
                (Action::Op(Op::Lowered(view)), Some(value)) if view.primitive.is_view() => {
                    let (shape, start) = (view.result.sizes().unwrap_or_default(), view.start.constant().unwrap_or(0));
                    let call = Call { dtype: value.dtype, shape: &shape };
                    backend.apply(view.starting_at(start).as_ref().unwrap_or(&view.primitive), vec![value], &call)?
                }
                (_, Some(half)) => half,
                (_, None) => return Ok(None),
            });
        }
        Ok(value)
    }

    /// The steps from `wire` back to a constant, if they are all views of fixed sizes or the widening of a half.
    fn chain(&self, mut wire: WireId) -> Option<Vec<&'a Step<Native>>> {
        let mut chain = Vec::new();
        while chain.len() < MOST_VIEWS {
            let step = self.wiring.producer(wire).filter(|_| self.wiring.ty(wire).sizes().is_some())?;
            chain.push(step);
            let Action::Op(Op::Lowered(lowered)) = &step.action else {
                return matches!(step.action, Action::Stored(_) | Action::Value(_)).then_some(chain);
            };
            wire = *step.operands.first()?;
            let widens = lowered.primitive == Primitive::Cast
                && self.wiring.ty(wire).dtype().is_half()
                && lowered.result.dtype() == DType::F32;
            if !(widens || lowered.primitive.is_view() && lowered.start.constant().is_some()) {
                return None;
            }
        }
        None
    }

    pub fn panels(&mut self, matrix: WireId) -> Result<Option<Arc<Panels>>> {
        if !self.panels.contains_key(&matrix)
            && let Some(value) = self.read(matrix)?
        {
            self.panels.insert(matrix, Arc::new(Panels::new(&self.plan.backend.cpu, &mut self.arena, &value)?));
        }
        Ok(self.panels.get(&matrix).cloned())
    }

    pub fn codes(&mut self, wires: [WireId; 2]) -> Result<Option<Arc<Codes>>> {
        if !self.codes.contains_key(&wires)
            && let Some((codes, scales)) = self.read(wires[0])?.zip(self.read(wires[1])?)
        {
            self.codes.insert(wires, Arc::new(Codes::new(&self.plan.backend.cpu, &mut self.arena, codes, scales)?));
        }
        Ok(self.codes.get(&wires).cloned())
    }
}
