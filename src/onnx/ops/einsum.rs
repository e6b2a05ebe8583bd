//! Einstein summation, as matrix products from the left.

use std::collections::BTreeMap;

use super::prelude::*;

pub(super) const OPS: Family = &[("Einsum", Float(|n, _| einsum(n)))];

/// A letter's code, or for an axis of the ellipsis its negative position from the end.
type Label = i32;

struct Term<'g> {
    x: Wire<'g>,
    labels: Vec<Label>,
}

/// The labels that some subscripts give, where `spare` says how many axes an ellipsis has beside so many letters.
fn labels(subscripts: &str, spare: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = subscripts.split_once("...").unwrap_or((subscripts, ""));
    let is_plain = before.bytes().chain(after.bytes()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(is_plain, Attribute, "cannot read the subscripts `{subscripts}`");
    let dots = if before.len() < subscripts.len() { spare(before.len() + after.len()) } else { 0 };
    Ok(before.bytes().map(Label::from).chain(-(dots as Label)..0).chain(after.bytes().map(Label::from)).collect())
}

fn einsum<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let equation = n.text("equation").ok_or_else(|| lacks("equation"))?.replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    ensure!(left.split(',').count() == n.inputs().len(), Arity, "needs an input for each term of `{equation}`");
    // For each label, its size and how many axes have it.
    let (mut terms, mut uses) = (Vec::new(), BTreeMap::<Label, (Dim, usize)>::new());
    for (subscripts, x) in left.split(',').zip(n.inputs()) {
        let labels = labels(subscripts, |letters| x.rank().saturating_sub(letters))?;
        ensure!(labels.len() == x.rank(), Shape, "cannot label {} with `{subscripts}`", x.ty());
        for (&label, size) in labels.iter().zip(x.shape()) {
            let (joint, count) = uses.entry(label).or_insert((size, 0));
            (*joint, *count) = (fit::joint(*joint, size), *count + 1);
        }
        terms.push(Term { x: widened(x), labels });
    }
    let output = match right {
        Some(subscripts) => labels(subscripts, |_| uses.range(..0).count())?,
        None => uses.iter().filter(|(label, (_, count))| **label < 0 || *count == 1).map(|(&label, _)| label).collect(),
    };
    let is_sound = |(index, label): (usize, &Label)| uses.contains_key(label) && !output[..index].contains(label);
    ensure!(
        output.iter().enumerate().all(is_sound),
        Attribute,
        "has an unknown or repeated result axis in `{equation}`"
    );

    let mut result = Term { x: n.g.full(terms[0].x.dtype(), (), 1), labels: Vec::new() };
    for (index, term) in terms.into_iter().enumerate() {
        let shape: Vec<Dim> = term.labels.iter().map(|label| uses[label].0).collect();
        for &label in &term.labels {
            uses.entry(label).and_modify(|(_, count)| *count -= 1);
        }
        let term = Term { x: fit::stretchable(term.x, &shape).broadcast(shape), ..term }.diagonal();
        let is_needed = |label: Label| output.contains(&label) || uses[&label].1 > 0;
        let term = term.summed(&|label| is_needed(label) || result.labels.contains(&label));
        result = if index == 0 { term } else { result.contract(term, &is_needed) };
    }
    Ok(result.arranged(&output))
}

impl<'g> Term<'g> {
    fn axis(&self, label: Label) -> i64 {
        self.labels.iter().position(|&own| own == label).unwrap_or(0) as i64
    }

    fn sizes(&self, labels: &[Label]) -> Vec<Dim> {
        labels.iter().map(|&label| self.x.dim(self.axis(label))).collect()
    }

    fn arranged(&self, labels: &[Label]) -> Wire<'g> {
        let perm: Vec<i64> = labels.iter().map(|&label| self.axis(label)).collect();
        if perm.is_sorted() { self.x } else { self.x.transpose(perm) }
    }

    /// Keeps the diagonal of the axes that share a label.
    fn diagonal(mut self) -> Self {
        while let Some(second) = (0..self.labels.len()).find(|&axis| self.axis(self.labels[axis]) != axis as i64) {
            let label = self.labels.remove(second);
            let (x, first) = (self.x, self.axis(label));
            let places = fit::along(fit::counting(x, x.dim(first)), x, first).with_rank(x.rank());
            self.x = x.take_along_axis(places, second as i64).squeeze(second as i64);
        }
        self
    }

    fn summed(self, keeps: &dyn Fn(Label) -> bool) -> Self {
        let (labels, dropped): (Vec<Label>, Vec<Label>) = self.labels.iter().partition(|&&label| keeps(label));
        let axes: Vec<i64> = dropped.iter().map(|&label| self.axis(label)).collect();
        Term { x: if axes.is_empty() { self.x } else { self.x.sum(axes) }, labels }
    }

    /// The product of two terms, summed over the shared labels that are not kept.
    fn contract(self, other: Self, keeps: &dyn Fn(Label) -> bool) -> Self {
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, inner): (Vec<Label>, Vec<Label>) = shared.iter().partition(|&&label| keeps(label));
        let columns: Vec<Label> = other.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let matrices = |term: &Self, groups: [&[Label]; 3]| {
            term.arranged(&groups.concat()).reshape(groups.map(|group| fit::product(&term.sizes(group))))
        };
        let product = matrices(&self, [&batch, &rows, &inner]).matmul(matrices(&other, [&batch, &inner, &columns]));
        let shape = [self.sizes(&batch), self.sizes(&rows), other.sizes(&columns)].concat();
        Term { x: product.reshape(shape), labels: [batch, rows, columns].concat() }
    }
}
