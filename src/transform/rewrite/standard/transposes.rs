//! Transposes that cancel, or that a product can take over.

use super::gathering;
use crate::diagram::{Wire, check};
use crate::ops::Op;
use crate::transform::{Match, Rewrite};

pub(super) fn rules() -> Vec<Rewrite> {
    vec![
        Rewrite::with_match("transposes", |[x]| x.t().t(), |found, [x]| transposed_once(found, x)).for_any("transpose"),
        // Exporters scale the keys of an attention between two transposes.
        gathering(
            "transposes",
            2,
            |x| (x[0].t() * x[1]).t(),
            |found, x| (x[1].ty().count() == 1.into()).then(|| Some(transposed_once(found, x[0])? * x[1]))?,
        )
        .for_any("transpose"),
        // The gradient of `w` in `x @ w.T` then comes out in the order in which `w` is stored.
        gathering(
            "transposed product",
            2,
            |x| x[0].t().matmul(x[1]).t(),
            |_, x| (x[0].rank() == 2 && x[1].rank() == 2).then(|| x[1].t().matmul(x[0])),
        ),
    ]
}

/// `x` under the two transposes that were matched.
fn transposed_once<'g>(found: &Match<'_, 'g>, x: Wire<'g>) -> Option<Wire<'g>> {
    let [Op::Transpose(first), Op::Transpose(second)] = found.ops() else { return None };
    let first = check::axes(&first.perm, x.rank()).ok()?;
    let second = check::axes(&second.perm, x.rank()).ok().filter(|axes| axes.len() == first.len())?;
    let perm: Vec<i64> = second.into_iter().map(|axis| first[axis] as i64).collect();
    Some(if perm.is_sorted() { x } else { x.transpose(perm) })
}
