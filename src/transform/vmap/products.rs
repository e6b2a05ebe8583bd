//! Products, convolutions and attention: a batch of them is one larger op of the same kind.

use super::batch::{Mapped, Value};
use crate::diagram::Wire;
use crate::ops::Op;
use crate::ops::conv::Conv;
use crate::types::Dim;

impl<'g> Mapped<'_, 'g> {
    /// `None` if the op has no rule for these operands.
    pub fn by_product_rule(self) -> Option<Vec<Wire<'g>>> {
        match self.op {
            Op::Matmul(_) => Some(self.shaped([matmul(self.operands[0], self.operands[1])])),
            Op::QuantizedMatmul(_) | Op::BlockMatmul(_) => self.leading(self.op, &[0]),
            Op::IntegerMatmul(_) if self.takes[1].rank() <= self.takes[0].rank().max(2) => self.leading(self.op, &[0]),
            Op::RoutedMatmul(_) => self.merging(&[0, 2]),
            Op::Conv(conv) => self.merging(&[0]).or_else(|| self.conv_with_mapped_weights(conv)),
            Op::ConvTranspose(_) | Op::IntegerConv(_) => self.merging(&[0]),
            Op::Attention(_) => self.attention_as_heads().or_else(|| Some(self.attention(3))),
            Op::AttentionGradient(_) => Some(self.attention(5)),
            _ => None,
        }
    }

    fn conv_with_mapped_weights(self, conv: &Conv) -> Option<Vec<Wire<'g>>> {
        // In a half type, a bias that is added afterwards would be rounded twice.
        if self.op.pending_promotion(self.takes).is_some() {
            return None;
        }
        let (batch, x, filters) = (self.batch, self.operands[0], self.operands[1]);
        let result = self.gives[0].shape();
        // From `[n, batch * channels, ..]`.
        let from_channels = |y: Wire<'g>| y.reshape([&[result[0], batch.size], &result[1..]].concat()).swap_axes(0, 1);
        let y = match (x.is_mapped, filters.is_mapped) {
            (false, false) => x.wire.conv(filters.wire, None, conv.clone()),
            (true, false) => self.shaped([batch.merged(x).conv(filters.wire, None, conv.clone())])[0],
            (false, true) if conv.groups == 1 => from_channels(x.wire.conv(batch.merged(filters), None, conv.clone())),
            // Each example is a group of channels, and the number of groups cannot be a symbol.
            (_, true) => {
                let groups = batch.size.constant().filter(|&count| count > 0)?.checked_mul(conv.groups)?;
                let side_by_side = self.takes[0].with_dim(1, batch.size * self.takes[0].shape()[1]);
                let x = batch.for_each(x).swap_axes(0, 1).reshape(side_by_side.shape());
                from_channels(x.conv(batch.merged(filters), None, conv.clone().groups(groups)))
            }
        };
        let Some(&bias) = self.operands.get(2) else { return Some(vec![y]) };
        let wire = bias.wire.reshape([bias.wire.shape(), vec![Dim::ONE; result.len() - 2]].concat());
        Some(vec![y + Value { wire, ..bias }.aligned(result.len())])
    }

    /// The first `count` operands are `[b, heads, ..]`. The rest, such as a mask, broadcast to the scores.
    fn attention(self, count: usize) -> Vec<Wire<'g>> {
        let (batch, rows) = (self.batch, self.takes[0].shape()[0]);
        let for_scores = |operand: &Value<'g>| {
            let own = [vec![Dim::ONE; 4usize.saturating_sub(operand.shape().len())], operand.shape()].concat();
            if !operand.is_mapped && own[0] == Dim::ONE {
                return operand.wire;
            }
            batch.merged(Value::mapped(operand.aligned(4).broadcast([&[batch.size, rows], &own[1..]].concat())))
        };
        let (tensors, rest) = self.operands.split_at(count);
        let operands = tensors.iter().map(|&tensor| batch.merged(tensor)).chain(rest.iter().map(for_scores));
        self.shaped(self.apply(self.op, &Vec::from_iter(operands)))
    }

    /// Where only the queries are mapped, the examples are more heads of each group, and the keys need no copying.
    fn attention_as_heads(self) -> Option<Vec<Wire<'g>>> {
        let suits_all_heads = |operand: &Value| operand.wire.rank() < 3 || operand.wire.dim(-3) == Dim::ONE;
        if self.marks()[1..].contains(&true) || !self.operands[3..].iter().all(suits_all_heads) {
            return None;
        }
        let [examples, rows, heads, length, size] = self.operands[0].wire.shape_n();
        let mut operands = Vec::from_iter(self.operands.iter().map(|operand| operand.wire));
        operands[0] = operands[0].transpose([1, 2, 0, 3, 4]).reshape((rows, heads * examples, length, size));
        let y = self.apply(self.op, &operands)[0];
        Some(vec![y.reshape((rows, heads, examples, length, y.dim(3))).transpose([2, 0, 1, 3, 4])])
    }
}

/// The products' elements in order, perhaps with further axes of size one.
fn matmul<'g>(a: Value<'g>, b: Value<'g>) -> Wire<'g> {
    let [a_rank, b_rank] = [a, b].map(|factor| factor.shape().len());
    // A matrix that all the examples share goes on the right, where it meets the rows of all of them in one product.
    if !b.is_mapped && b_rank <= 2 {
        return a.wire.matmul(b.wire);
    }
    if !a.is_mapped && a_rank <= 2 {
        let shared = if a_rank == 2 { a.wire.t() } else { a.wire };
        let product = if b_rank == 1 { b.wire } else { b.wire.t() }.matmul(shared);
        return if a_rank == 2 && b_rank > 1 { product.t() } else { product };
    }
    let columns = if b_rank == 1 { Value { wire: b.wire.unsqueeze(-1), ..b } } else { b };
    let rank = a_rank.max(b_rank).max(2);
    a.aligned(rank).matmul(columns.aligned(rank))
}
