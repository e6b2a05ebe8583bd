//! Non-maximum suppression: of boxes that overlap, only the one with the best score stays.

use super::gather::Combine;
use super::prelude::*;
use super::selection::{coordinates, true_positions};
use crate::diagram::{Definition, Operand};

/// Both ops take boxes `[b, n, 4]`, scores `[b, c, n]`, and the scalars overlap, floor and limit.
fn check_operands(operands: &[Type]) -> Result<()> {
    let (boxes, scores) = (&operands[0], &operands[1]);
    let &[batch, _, count] = scores.shape() else { bail!(Shape, "needs scores [batch, classes, boxes], not {scores}") };
    ensure!(boxes.shape() == [batch, count, 4.into()], Shape, "needs boxes [{batch}, {count}, 4], not {boxes}");
    if let Some(other) = operands[2..].iter().find(|ty| ty.rank() > 0) {
        bail!(Shape, "needs a scalar overlap, floor and limit, not {other}");
    }
    ensure!(operands[4].dtype() == DType::I64, DType, "needs an i64 limit, not {}", operands[4].dtype());
    check::floating(&operands[..4]).map(drop)
}

op!(pub(crate) SurvivingBoxes "surviving_boxes" {});

/// Whether each of some boxes overlaps `one` by more than `overlap`. A box is its lower corner, then its upper.
fn overlaps<'g>(boxes: Wire<'g>, one: Wire<'g>, overlap: Wire<'g>) -> Wire<'g> {
    let ([low, high], [own_low, own_high]) = (boxes.split_n(-1), one.split_n(-1));
    let shared = (high.minimum(own_high) - low.maximum(own_low)).relu().prod(-1);
    (shared / ((high - low).prod(-1) + (own_high - own_low).prod(-1) - shared)).gt(overlap)
}

/// One step through the boxes, best first: if this one still stands, it strikes out those that it overlaps.
fn striking(dtype: DType) -> Result<Definition> {
    let g = Builder::new();
    let boxes = g.input("boxes", Type::new(dtype, ("b", "c", "n", 4)));
    let overlap = g.input("overlap", Type::new(dtype, ()));
    let standing = g.input("standing", "bool[b, c, n]");
    let rank = g.input("rank", "i64[]").unsqueeze(0);
    let survives = standing.gather(rank, 2);
    let next = standing & !(survives & overlaps(boxes, boxes.gather(rank, 2), overlap));
    Ok(g.finish_unnamed(&[boxes, overlap, next, survives.squeeze(2)])?.define("strike_overlapping"))
}

impl Rule for SurvivingBoxes {
    fn arity(&self) -> RangeInclusive<usize> {
        5..=5
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check_operands(operands)?;
        Ok(vec![operands[1].with_dtype(DType::I64)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(&operands[..4]))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let [boxes, scores, overlap, floor, limit] = std::array::from_fn(|index| operands[index]);
        let (g, [batch, classes, count]) = (site.g, scores.shape_n());
        let Some(body) = g.attempt(striking(boxes.dtype())) else { return Vec::new() };
        let [corner, opposite] = boxes.split_n(-1);
        let boxes = corner.minimum(opposite).concat(corner.maximum(opposite), -1);
        let [scores, order] = scores.top_k(count, -1);
        let sorted = boxes.unsqueeze(1).take_along_axis(order.unsqueeze(-1), 2);
        let ranks = g.arange(DType::I64, 0, count, 1);
        let survives = g.root().scan(&body, &[sorted, overlap, scores.gt(floor)], &[ranks])[3].transpose([1, 2, 0]);
        // Slots count from 1, and the first takes all that are dropped.
        let slots = survives.cast(DType::I64).cumsum(2);
        let slots = (survives & slots.le(limit)).select(slots, 0);
        let empty = g.full(DType::I64, (batch, classes, count + 1), -1);
        vec![empty.scatter_along_axis(slots, order, 2, Combine::Replace).narrow(2, 1, count)]
    }
}

op!(pub(crate) NonMaxSuppression "non_max_suppression" { binds: Vec<Dim> = Vec::new() });

impl Rule for NonMaxSuppression {
    fn arity(&self) -> RangeInclusive<usize> {
        5..=5
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check_operands(operands)?;
        Ok(vec![Type::new(DType::I64, (self.binds[0], 3))])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let padded = site.g.push(SurvivingBoxes {}, operands);
        let flat = padded.reshape([padded.ty().count()]);
        let places = true_positions(flat.ge(0), &self.binds);
        vec![coordinates(places, &padded.shape()).narrow(1, 0, 2).concat(flat.gather(places, 0).unsqueeze(1), 1)]
    }
}

impl<'g> Wire<'g> {
    /// Picks from these boxes `[batch, n, 4]`, each two opposite corners, by their `scores` `[batch, classes, n]`.
    ///
    /// For each class, best score first, a box is kept if its score is above `floor` and its intersection over union
    /// with each box kept before is at most `overlap`, until `limit` are. Gives a row `[batch, class, box]` for each.
    #[track_caller]
    pub fn non_max_suppression(
        self,
        scores: Wire<'g>,
        overlap: impl Operand<'g>,
        floor: impl Operand<'g>,
        limit: impl Operand<'g>,
    ) -> Wire<'g> {
        let limit = limit.beside(self.builder().dim(0));
        self.then(NonMaxSuppression { binds: Vec::new() }, &[scores, overlap.beside(self), floor.beside(scores), limit])
    }
}
