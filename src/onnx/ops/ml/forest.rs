//! Decision trees as tables. Every row goes down every tree at once, one level in each step of a `scan`.

use super::{integers, vector};
use crate::onnx::bodies;
use crate::onnx::ops::prelude::*;

/// The leaves' values are a dense table of nodes by targets, of at most this many.
const MOST_VALUES: usize = 1 << 28;

/// The comparisons, in the order in which `TreeEnsemble` numbers them. Each has its outcome for a feature that is less
/// than the threshold, equal, greater, and NaN.
pub(super) const COMPARISONS: [(&str, [bool; 4]); 6] = [
    ("BRANCH_LEQ", [true, true, false, false]),
    ("BRANCH_LT", [true, false, false, false]),
    ("BRANCH_GTE", [false, true, true, false]),
    ("BRANCH_GT", [false, false, true, false]),
    ("BRANCH_EQ", [false, true, false, false]),
    ("BRANCH_NEQ", [true, false, true, true]),
];

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub feature: i64,
    pub threshold: f64,
    pub outcomes: [bool; 4],
    pub missing_is_true: bool,
    pub if_true: usize,
    pub if_false: usize,
}

pub(super) struct Vote {
    pub leaf: usize,
    pub target: i64,
    pub weight: f64,
}

pub(super) struct Forest {
    /// `None` for a leaf.
    pub nodes: Vec<Option<Branch>>,
    pub roots: Vec<usize>,
    pub votes: Vec<Vote>,
}

impl Forest {
    /// The most branches on any way down. Refuses a node that is missing or lies below itself.
    fn depth(&self) -> Result<usize> {
        let children = |node: usize| self.nodes[node].into_iter().flat_map(|branch| [branch.if_true, branch.if_false]);
        let count = self.nodes.len();
        let named =
            (0..count).flat_map(children).chain(self.roots.clone()).chain(self.votes.iter().map(|vote| vote.leaf));
        ensure!(named.max().is_none_or(|last| last < count), Attribute, "names a node that it does not have");
        let mut parents = vec![0usize; count];
        (0..count).flat_map(children).for_each(|child| parents[child] += 1);
        let mut level: Vec<usize> = (0..count).filter(|&node| parents[node] == 0).collect();
        let mut levels = 0usize;
        while !level.is_empty() {
            let is_reached = |&child: &usize| {
                parents[child] -= 1;
                parents[child] == 0
            };
            level = level.into_iter().flat_map(children).filter(is_reached).collect();
            levels += 1;
        }
        ensure!(parents.iter().all(|&left| left == 0), Attribute, "has a tree with a cycle");
        Ok(levels.saturating_sub(1))
    }

    /// The leaf at which each row ends in each tree, `[n, trees]`.
    fn leaves<'g>(&self, n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
        let levels = [fit::counting(x, self.depth()?.into())];
        let next = |(own, node): (usize, &Option<Branch>)| {
            let Some(branch) = node else { return [own as i64; 4] };
            let mut outcomes = branch.outcomes;
            outcomes[3] |= branch.missing_is_true;
            outcomes.map(|holds| if holds { branch.if_true } else { branch.if_false } as i64)
        };
        let thresholds: Vec<f64> = self.nodes.iter().map(|node| node.map_or(0.0, |branch| branch.threshold)).collect();
        let captured = [
            x,
            integers(n, "features", self.nodes.iter().map(|node| node.map_or(0, |branch| branch.feature)).collect())?,
            vector(n, "thresholds", &thresholds, x.dtype())?,
            integers(n, "next", self.nodes.iter().enumerate().flat_map(next).collect())?,
        ];
        let roots = integers(n, "roots", self.roots.iter().map(|&root| root as i64).collect())?;
        let roots = [roots.broadcast((x.dim(0), self.roots.len()))];
        let reached = bodies::scan(n.sheet, "descend", [&roots, &levels, &captured], &|_, inputs, captured| {
            let (nodes, [x, features, thresholds, next]) = (inputs[0], std::array::from_fn(|index| captured[index]));
            let (value, threshold) = (x.take_along_axis(features.gather(nodes, 0), 1), thresholds.gather(nodes, 0));
            let outcome = value.is_nan().select(3, value.ge(threshold).cast(DType::I64) + value.gt(threshold));
            Ok(vec![next.gather(nodes * 4 + outcome, 0)])
        })?;
        Ok(reached[0])
    }

    /// The votes for each row, `[n, targets]`, combined by `SUM`, `AVERAGE`, `MIN` or `MAX`.
    pub fn scores<'g>(&self, n: &Node<'_, 'g>, x: Wire<'g>, targets: i64, aggregate: &str) -> Result<Wire<'g>> {
        let leaves = self.leaves(n, x)?;
        let width = usize::try_from(targets).unwrap_or(0);
        ensure!(width > 0, Attribute, "cannot have {targets} targets");
        let fits = self.nodes.len().saturating_mul(width) <= MOST_VALUES;
        ensure!(fits, Limit, "has more nodes times targets than the limit of {MOST_VALUES}");
        let (no_vote, combine): (f64, fn(f64, f64) -> f64) = match aggregate {
            "MIN" => (f64::INFINITY, f64::min),
            "MAX" => (f64::NEG_INFINITY, f64::max),
            _ => (0.0, |a, b| a + b),
        };
        let mut values = vec![no_vote; self.nodes.len() * width];
        for &Vote { leaf, target, weight } in &self.votes {
            ensure!((0..targets).contains(&target), Attribute, "votes for target {target} of {targets}");
            let value = &mut values[leaf * width + target as usize];
            *value = combine(*value, weight);
        }
        let votes = vector(n, "values", &values, x.dtype())?.reshape((self.nodes.len(), width)).gather(leaves, 0);
        let or_zero = |extreme: Wire<'g>| extreme.eq(no_vote).select(0, extreme);
        Ok(match aggregate {
            "MIN" => or_zero(votes.min(1)),
            "MAX" => or_zero(votes.max(1)),
            "AVERAGE" => votes.mean(1),
            _ => votes.sum(1),
        })
    }
}
