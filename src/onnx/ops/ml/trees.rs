//! Reading tree ensembles from their attributes, in the old form and the new.

use std::collections::HashMap;

use super::forest::{Branch, COMPARISONS, Forest, Vote};
use super::{TRANSFORMS, labels, rows, stated, transformed};
use crate::error::error;
use crate::onnx::ops::prelude::*;
use crate::onnx::proto::Kind;

pub(in crate::onnx::ops) const OPS: Family = &[
    ("ai.onnx.ml.TreeEnsembleRegressor", One(regressor)),
    ("ai.onnx.ml.TreeEnsembleClassifier", Many(classifier)),
    ("ai.onnx.ml.TreeEnsemble", One(ensemble)),
];

/// The mode that asks whether a feature is in a set, and the comparison that it is made of.
const MEMBER: usize = 6;
const EQUAL: usize = 4;

/// Lists of integers that have an entry for each of `count` nodes or votes.
fn columns<const N: usize>(n: &Node, prefix: &str, names: [&str; N], count: usize) -> Result<[Vec<i64>; N]> {
    let columns = names.map(|name| n.ints(&format!("{prefix}_{name}")).unwrap_or_default());
    match names.iter().zip(&columns).find(|(_, column)| column.len() != count) {
        Some((name, column)) => bail!(Attribute, "needs {count} numbers in `{prefix}_{name}`, not {}", column.len()),
        None => Ok(columns),
    }
}

fn reals(n: &Node, name: &str) -> Result<Vec<f64>> {
    n.reals(name)?.ok_or_else(|| lacks(name))
}

/// Whether each node takes a missing value for true.
fn missing(n: &Node) -> impl Fn(usize) -> bool + use<> {
    n.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let flags = n.ints("nodes_missing_value_tracks_true").unwrap_or_default();
    move |node| flags.get(node).is_some_and(|&flag| flag != 0)
}

/// The old form numbers nodes within each tree. The votes' attributes start with `prefix`.
fn numbered_forest(n: &Node, prefix: &str) -> Result<Forest> {
    let (thresholds, missing) = (reals(n, "nodes_values")?, missing(n));
    let names = ["treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"];
    let [trees, ids, features, if_true, if_false] = columns(n, "nodes", names, thresholds.len())?;
    let modes = n.attribute("nodes_modes", Kind::Strings).map_or(&[][..], |list| &list.texts);
    ensure!(modes.len() == thresholds.len(), Attribute, "needs a mode for each node");
    let places: HashMap<(i64, i64), usize> = trees.iter().copied().zip(ids).zip(0..).collect();
    let place = |tree: i64, id: i64| {
        places.get(&(tree, id)).copied().ok_or_else(|| error!(Attribute, "has no node {id} in tree {tree}"))
    };
    let node = |(at, mode): (usize, &Vec<u8>)| {
        let Some(&(_, outcomes)) = COMPARISONS.iter().find(|(name, _)| name.as_bytes() == mode) else {
            ensure!(mode == b"LEAF", Unsupported, "has the unknown mode `{}`", String::from_utf8_lossy(mode));
            return Ok(None);
        };
        Ok(Some(Branch {
            feature: features[at],
            threshold: thresholds[at],
            outcomes,
            missing_is_true: missing(at),
            if_true: place(trees[at], if_true[at])?,
            if_false: place(trees[at], if_false[at])?,
        }))
    };
    let weights = reals(n, &format!("{prefix}_weights"))?;
    let [voters, leaves, targets] = columns(n, prefix, ["treeids", "nodeids", "ids"], weights.len())?;
    let vote = |at: usize| Ok(Vote { leaf: place(voters[at], leaves[at])?, target: targets[at], weight: weights[at] });
    Ok(Forest {
        nodes: modes.iter().enumerate().map(node).collect::<Result<_>>()?,
        roots: (0..trees.len()).filter(|&at| at == 0 || trees[at] != trees[at - 1]).collect(),
        votes: (0..weights.len()).map(vote).collect::<Result<_>>()?,
    })
}

fn regressor<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let aggregate = n.word("aggregate_function", &["SUM", "AVERAGE", "MIN", "MAX"])?;
    let scores = numbered_forest(n, "target")?.scores(n, rows(n), n.required_int("n_targets")?, aggregate)?;
    let scores = stated(n, "base_values", scores.dtype())?.map_or(scores, |base| scores + base);
    Ok(transformed(scores, n.word("post_transform", &TRANSFORMS)?).cast(DType::F32))
}

fn classifier<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let (labels, forest) = (labels(n, "classlabels_int64s")?, numbered_forest(n, "class")?);
    let (classes, transform) = (labels.dim(0).constant().unwrap_or(0), n.word("post_transform", &TRANSFORMS)?);
    let scores = forest.scores(n, rows(n), classes, "SUM")?;
    let base = stated(n, "base_values", scores.dtype())?;
    let is_one_sided = classes == 2 && forest.votes.iter().all(|vote| vote.target == forest.votes[0].target);
    if !is_one_sided {
        let scores = base.map_or(scores, |base| scores + base);
        return Ok(vec![labels.gather(scores.argmax(1), 0), transformed(scores, transform).cast(DType::F32)]);
    }
    // The one score is the second class's: its probability if no vote is negative, and else its margin.
    let score = base.map_or(scores.sum(keepdims(1)), |base| scores.sum(keepdims(1)) + base.index(-1));
    let (is_second, scores) = match transform == "NONE" && forest.votes.iter().all(|vote| vote.weight >= 0.0) {
        true => (score.gt(0.5), (1.0 - score).concat(score, 1)),
        false => (score.gt(0), transformed((-score).concat(score, 1), transform)),
    };
    Ok(vec![labels.gather(is_second.squeeze(1).cast(DType::I64), 0), scores.cast(DType::F32)])
}

/// The new form numbers branches and leaves apart. Here the leaves come after the branches.
fn indexed_forest(n: &Node) -> Result<Forest> {
    let (thresholds, modes, missing) = (reals(n, "nodes_splits")?, reals(n, "nodes_modes")?, missing(n));
    let (weights, count) = (reals(n, "leaf_weights")?, thresholds.len());
    ensure!(modes.len() == count, Attribute, "needs a mode for each node");
    let names = ["featureids", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"];
    let [features, if_true, true_ends, if_false, false_ends] = columns(n, "nodes", names, count)?;
    let [targets] = columns(n, "leaf", ["targetids"], weights.len())?;
    let place = |id: i64, is_leaf: i64| (id as usize).saturating_add(if is_leaf != 0 { count } else { 0 });
    let members = n.reals("membership_values")?.unwrap_or_default();
    let mut sets = members.split(|member| member.is_nan());
    let mut nodes = vec![None; count + weights.len()];
    for (at, &mode) in modes.iter().enumerate() {
        let is_set = mode as usize == MEMBER;
        let Some(&(_, outcomes)) = COMPARISONS.get(if is_set { EQUAL } else { mode as usize }) else {
            bail!(Unsupported, "has the unknown mode {mode}")
        };
        let mut branch = Branch {
            feature: features[at],
            threshold: if is_set { f64::NAN } else { thresholds[at] },
            outcomes,
            missing_is_true: missing(at),
            if_true: place(if_true[at], true_ends[at]),
            if_false: place(if_false[at], false_ends[at]),
        };
        // A set is a chain of tests for each member, after one that nothing equals.
        for &threshold in if is_set { sets.next().unwrap_or_default() } else { &[] } {
            nodes.push(Some(Branch { threshold, ..branch }));
            branch.if_false = nodes.len() - 1;
        }
        nodes[at] = Some(branch);
    }
    let roots =
        n.ints("tree_roots").ok_or_else(|| lacks("tree_roots"))?.into_iter().map(|root| root as usize).collect();
    let votes = (count..).zip(targets).zip(weights).map(|((leaf, target), weight)| Vote { leaf, target, weight });
    Ok(Forest { nodes, roots, votes: votes.collect() })
}

fn ensemble<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let word = |name: &str, default: i64, words: [&'static str; 4]| {
        let number = n.int(name, default);
        words
            .get(number as usize)
            .copied()
            .ok_or_else(|| error!(Unsupported, "needs `{name}` to be 0 to 3, not {number}"))
    };
    let aggregate = word("aggregate_function", 1, ["AVERAGE", "SUM", "MIN", "MAX"])?;
    let scores = indexed_forest(n)?.scores(n, rows(n), n.required_int("n_targets")?, aggregate)?;
    Ok(transformed(scores, word("post_transform", 0, TRANSFORMS)?).cast(n.input(0).dtype()))
}
