//! Einstein summation, as matrix products from the left.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::diagram::Origin;
use crate::error::Location;

/// A letter's code, or for an axis of the ellipsis its negative position from the end.
type Label = i32;

/// An equation, read for operands of known ranks.
pub(crate) struct Equation {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
}

/// The labels that some subscripts give, where `spare` says how many axes an ellipsis has beside so many letters.
fn labels(subscripts: &str, spare: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = subscripts.split_once("...").unwrap_or((subscripts, ""));
    let is_plain = before.bytes().chain(after.bytes()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(is_plain, Attribute, "cannot read the subscripts `{subscripts}`");
    let dots = if before.len() < subscripts.len() { spare(before.len() + after.len()) } else { 0 };
    Ok(before.bytes().map(Label::from).chain(-(dots as Label)..0).chain(after.bytes().map(Label::from)).collect())
}

impl Equation {
    pub fn parse(text: &str, operands: &[Wire]) -> Result<Equation> {
        let text = text.replace(' ', "");
        let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        ensure!(left.split(',').count() == operands.len(), Arity, "needs an input for each term of `{text}`");
        let mut inputs = Vec::new();
        let mut counts = BTreeMap::<Label, usize>::new();
        for (subscripts, x) in left.split(',').zip(operands) {
            let labels = labels(subscripts, |letters| x.rank().saturating_sub(letters))?;
            ensure!(labels.len() == x.rank(), Shape, "cannot label {} with `{subscripts}`", x.ty());
            labels.iter().for_each(|&label| *counts.entry(label).or_default() += 1);
            inputs.push(labels);
        }
        let output = match right {
            Some(subscripts) => labels(subscripts, |_| counts.range(..0).count())?,
            None => counts.keys().copied().filter(|label| *label < 0 || counts[label] == 1).collect(),
        };
        let is_sound = |(index, label): (usize, &Label)| counts.contains_key(label) && !output[..index].contains(label);
        let are_sound = output.iter().enumerate().all(is_sound);
        ensure!(are_sound, Attribute, "has an unknown or repeated result axis in `{text}`");
        Ok(Equation { inputs, output })
    }

    /// The shape that each operand is to be stretched to, where `joint` gives the size that two of one label come to.
    pub fn shapes(&self, operands: &[Wire], joint: impl Fn(Dim, Dim) -> Dim) -> Vec<Vec<Dim>> {
        let mut sizes = BTreeMap::new();
        for (&label, size) in self.inputs.iter().zip(operands).flat_map(|(labels, x)| labels.iter().zip(x.shape())) {
            sizes.entry(label).and_modify(|known| *known = joint(*known, size)).or_insert(size);
        }
        self.inputs.iter().map(|labels| labels.iter().map(|label| sizes[label]).collect()).collect()
    }

    /// The sum of products, of operands that have their [`shapes`](Self::shapes).
    pub fn apply<'g>(&self, operands: &[Wire<'g>]) -> Wire<'g> {
        let term = |index: usize| Term { x: operands[index], labels: self.inputs[index].clone() }.diagonal();
        let is_needed_after = |index: usize, label: Label| {
            self.output.contains(&label) || self.inputs[index + 1..].iter().any(|labels| labels.contains(&label))
        };
        let mut result = term(0).summed(&|label| is_needed_after(0, label));
        for index in 1..operands.len() {
            let next = term(index).summed(&|label| is_needed_after(index, label) || result.labels.contains(&label));
            result = result.contract(next, &|label| is_needed_after(index, label));
        }
        result.arranged(&self.output)
    }

    /// Only a literal 1 stretches, as in any broadcast.
    fn stretched<'g>(&self, operands: &[Wire<'g>]) -> Result<Vec<Wire<'g>>> {
        let shapes = self.shapes(operands, |known, size| if known == Dim::ONE { size } else { known });
        for ((x, labels), shape) in operands.iter().zip(&self.inputs).zip(&shapes) {
            for ((own, &label), &joint) in x.shape().into_iter().zip(labels).zip(shape) {
                let name = u8::try_from(label).map_or("...".to_owned(), |letter| char::from(letter).to_string());
                ensure!(own == joint || own == Dim::ONE, Shape, "has the sizes {joint} and {own} for `{name}`");
            }
        }
        Ok(operands.iter().zip(shapes).map(|(x, shape)| x.broadcast(shape)).collect())
    }
}

struct Term<'g> {
    x: Wire<'g>,
    labels: Vec<Label>,
}

impl<'g> Term<'g> {
    fn axis(&self, label: Label) -> i64 {
        self.labels.iter().position(|&own| own == label).unwrap_or(0) as i64
    }

    fn sizes(&self, labels: &[Label]) -> Vec<Dim> {
        labels.iter().map(|&label| self.x.dim(self.axis(label))).collect()
    }

    fn count(&self, labels: &[Label]) -> Dim {
        self.sizes(labels).into_iter().product()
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
            let size = x.dim(first);
            let along_first =
                Vec::from_iter((0..x.rank() as i64).map(|axis| if axis == first { size } else { Dim::ONE }));
            let places = x.builder().arange(DType::I64, 0, size, 1).reshape(along_first);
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
        let left = self.arranged(&[&batch[..], &rows, &inner].concat());
        let right = other.arranged(&[&batch[..], &inner, &columns].concat());
        let (lead, depth, width) = (self.sizes(&batch), self.count(&inner), other.count(&columns));
        let product = if inner.is_empty() {
            let ones = |labels: &[Label]| vec![Dim::ONE; labels.len()];
            left.reshape([left.shape(), ones(&columns)].concat())
                * right.reshape([lead.clone(), ones(&rows), other.sizes(&columns)].concat())
        } else if batch.is_empty() {
            // With one matrix on the right, a backend can pack it and fuse what follows.
            left.reshape([self.sizes(&rows), vec![depth]].concat()).matmul(right.reshape((depth, width)))
        } else {
            let matrices = |x: Wire<'g>, sizes: [Dim; 2]| x.reshape([&lead[..], &sizes].concat());
            matrices(left, [self.count(&rows), depth]).matmul(matrices(right, [depth, width]))
        };
        let shape = [lead, self.sizes(&rows), other.sizes(&columns)].concat();
        Term { x: product.reshape(shape), labels: [batch, rows, columns].concat() }
    }
}

impl Builder {
    /// NumPy's `einsum`: `g.einsum("bhid,bhjd->bhij", &[q, k])`. It takes `...`, repeated letters for diagonals, and an
    /// equation without `->`. Operands are multiplied from the left, by `matmul`. Halves compute in `f32`.
    ///
    /// ```
    /// let g = marline::Builder::new();
    /// let y = g.einsum("bi,oij,bj->bo", &[g.input("x", "f32[n, 3]"), g.param("w", (5, 3, 4)), g.input("z", "f32[n, 4]")]);
    /// assert_eq!(y.ty().to_string(), "f32[n, 5]");
    /// ```
    #[track_caller]
    pub fn einsum<'g>(&'g self, equation: &str, operands: &[Wire<'g>]) -> Wire<'g> {
        let origin = self.origin().unwrap_or(Origin { op: "einsum", location: Location::caller() });
        let outer = self.set_origin(Some(origin));
        let result = einsum(equation, operands).unwrap_or_else(|cause| self.fail(cause.in_op("einsum")));
        self.set_origin(outer);
        result
    }
}

fn einsum<'g>(text: &str, operands: &[Wire<'g>]) -> Result<Wire<'g>> {
    let equation = Equation::parse(text, operands)?;
    let Promotion { common, working, .. } = Promotion::of(&Vec::from_iter(operands.iter().map(|x| x.ty())));
    ensure!(common != DType::Bool, DType, "does not take bool");
    let operands = Vec::from_iter(operands.iter().map(|x| x.cast(common).cast(working)));
    Ok(equation.apply(&equation.stretched(&operands)?).cast(common))
}
