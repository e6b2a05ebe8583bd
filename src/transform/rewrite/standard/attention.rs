//! Attention: `softmax(q kᵀ · scale, masked) v`, with the scale and the mask in each of their usual forms.

use super::gathering;
use crate::diagram::Wire;
use crate::ops::Op;
use crate::ops::attention::Attention;
use crate::transform::{Match, Rewrite};
use crate::types::DType;

#[derive(Clone, Copy, PartialEq)]
enum Scaling {
    None,
    Times,
    Over,
}

#[derive(Clone, Copy, PartialEq)]
enum Masking {
    None,
    Added,
    /// `where(mask, scores, fill)`
    Shows,
    /// `where(mask, fill, scores)`
    Hides,
}

/// One way to spell it. The operands are `q`, `kᵀ` and `v`, then the scale, the mask and the fill if it has them.
#[derive(Clone, Copy)]
struct Form {
    scaling: Scaling,
    masking: Masking,
}

pub(super) fn rules() -> Vec<Rewrite> {
    let mut rules = Vec::new();
    for scaling in [Scaling::Times, Scaling::Over, Scaling::None] {
        for masking in [Masking::None, Masking::Added, Masking::Shows, Masking::Hides] {
            let form = Form { scaling, masking };
            let types = form.example();
            let rule =
                gathering("attention", types.len(), move |x| form.spelt(x), move |found, x| form.whole(found, x));
            rules.push(rule.example(types));
        }
    }
    for arity in [3, 4] {
        rules.extend([0, 1].map(|operand| scaled_beforehand(arity, operand)));
    }
    rules
}

impl Form {
    fn example(self) -> Vec<&'static str> {
        let mut types = vec!["f32[2, 2, 3, 4]", "f32[2, 2, 4, 5]", "f32[2, 2, 5, 2]"];
        types.extend((self.scaling != Scaling::None).then_some("f32[]"));
        match self.masking {
            Masking::None => {}
            Masking::Added => types.push("f32[3, 5]"),
            Masking::Shows | Masking::Hides => types.extend(["bool[2, 1, 3, 5]", "f32[]"]),
        }
        types
    }

    /// The mask and the fill.
    fn masks<'a, 'g>(self, operands: &'a [Wire<'g>]) -> &'a [Wire<'g>] {
        &operands[if self.scaling == Scaling::None { 3 } else { 4 }..]
    }

    fn spelt<'g>(self, operands: &[Wire<'g>]) -> Wire<'g> {
        let products = operands[0].matmul(operands[1]);
        let scores = match self.scaling {
            Scaling::None => products,
            Scaling::Times => products * operands[3],
            Scaling::Over => products / operands[3],
        };
        let masks = self.masks(operands);
        let scores = match self.masking {
            Masking::None => scores,
            Masking::Added => scores + masks[0],
            Masking::Shows => masks[0].select(scores, masks[1]),
            Masking::Hides => masks[0].select(masks[1], scores),
        };
        scores.softmax(-1).matmul(operands[2])
    }

    fn whole<'g>(self, found: &Match<'_, 'g>, operands: &[Wire<'g>]) -> Option<Wire<'g>> {
        let result = found.result_type();
        let (rank, dtype) = (result.rank(), result.dtype());
        let has_whole_batch = |x: &Wire| x.rank() == rank && x.shape()[..rank - 2] == result.shape()[..rank - 2];
        if !(2..=4).contains(&rank) || !operands[..3].iter().all(|x| x.dtype() == dtype && has_whole_batch(x)) {
            return None;
        }
        let scale = self.scale(found, operands)?;
        let masks = self.masks(operands);
        let (mask, fill) = match self.masking {
            Masking::None => (None, f64::NEG_INFINITY),
            Masking::Added if masks[0].dtype() == dtype => (Some(masks[0]), f64::NEG_INFINITY),
            Masking::Shows if masks[0].dtype() == DType::Bool => (Some(masks[0]), found.literal(masks[1])?.to_f64()),
            Masking::Hides if masks[0].dtype() == DType::Bool => (Some(!masks[0]), found.literal(masks[1])?.to_f64()),
            _ => return None,
        };
        // The first of three axes is the batch, which unlike the heads may be empty.
        let with_heads = |x: Wire<'g>| if rank == 3 && x.rank() == 3 { x.unsqueeze(1) } else { x };
        let [q, k, v] = [operands[0], operands[1].t(), operands[2]].map(|x| with_heads(x).with_rank(4));
        let settings = Attention::default().scale(scale).fill(fill);
        Some(q.attention(k, v, mask.map(with_heads), settings).reshape(result.shape()))
    }

    /// The factor on the scores, if it is a literal.
    fn scale<'g>(self, found: &Match<'_, 'g>, operands: &[Wire<'g>]) -> Option<f64> {
        if self.scaling == Scaling::None {
            return Some(1.0);
        }
        let by = found.literal(operands[3]).filter(|_| operands[3].ty().count() == 1.into())?.to_f64();
        by.is_normal().then_some(if self.scaling == Scaling::Over { by.recip() } else { by })
    }
}

/// A literal factor on the queries or on the keys, which is the last operand, joins the scale.
fn scaled_beforehand(arity: usize, operand: usize) -> Rewrite {
    let rule = gathering(
        "attention scale",
        arity + 1,
        move |x| {
            let mut operands = x[..arity].to_vec();
            operands[operand] = operands[operand] * x[arity];
            x[0].builder().push(Attention::default().scale(0.5), &operands)
        },
        move |found, x| {
            let [Op::Attention(settings)] = found.ops() else { return None };
            let scale = settings.scale?.to_f64() * found.literal(x[arity])?.to_f64();
            let keeps_types = x[arity].ty().count() == 1.into() && x[operand].dtype() == found.result_type().dtype();
            (keeps_types && (scale as f32).is_normal())
                .then(|| x[0].builder().push(settings.clone().scale(scale), &x[..arity]))
        },
    );
    let types = ["f32[1, 2, 3, 4]", "f32[1, 2, 5, 4]", "f32[1, 2, 5, 2]", "bool[3, 5]"];
    rule.for_any("attention").example(types.into_iter().take(arity).chain(["f32[]"]))
}
