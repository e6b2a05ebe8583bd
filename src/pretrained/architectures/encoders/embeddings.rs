//! The tables of words, segments and positions whose rows an encoder sums for each token.

use super::Config;
use crate::nn::embedding;
use crate::{DType, Result, Scope, Wire};

pub(super) struct Embeddings {
    pub(super) vocabulary: usize,
    pub(super) width: usize,
    pub(super) segments: Segments,
    pub(super) positions: Positions,
    /// The rows of the table of positions. A model with no table still has the setting, as its longest text.
    pub(super) position_count: usize,
}

/// Which text of a pair a token is from.
pub(super) enum Segments {
    None,
    /// The table has one row, which every token gets.
    One,
    /// The input `token_type_ids` picks among this many rows.
    Given(usize),
}

pub(super) enum Positions {
    None,
    FromZero,
    /// The padding token has the row of its own id, and the other tokens count on from there.
    AfterPadding(usize),
}

impl Embeddings {
    /// BERT's, from which the other families' differ in a field or two.
    pub(super) fn read(config: &Config, width: usize) -> Result<Embeddings> {
        config.only("position_embedding_type", "absolute")?;
        let segments = match config.get::<usize>("type_vocab_size")? {
            Some(0) => Segments::None,
            _ => Segments::Given(config.size_or("type_vocab_size", 2)?),
        };
        Ok(Embeddings {
            vocabulary: config.size("vocab_size")?,
            width,
            segments,
            positions: Positions::FromZero,
            position_count: config.size_or("max_position_embeddings", 512)?,
        })
    }

    pub(super) fn max_tokens(&self) -> usize {
        match self.positions {
            Positions::AfterPadding(padding) => self.position_count.saturating_sub(padding).saturating_sub(1),
            Positions::None | Positions::FromZero => self.position_count,
        }
    }

    /// From `i64[batch, length]` to `f32[batch, length, width]`.
    pub(super) fn sum<'g>(&self, p: Scope<'g>, ids: Wire<'g>) -> Wire<'g> {
        let words = embedding(p.at("word_embeddings"), ids, self.vocabulary, self.width);
        let segments = |count: usize| p.param("token_type_embeddings.weight", (count, self.width));
        let x = match self.segments {
            Segments::None => words,
            Segments::One => words + segments(1),
            Segments::Given(count) => words + segments(count).gather(p.builder().input("token_type_ids", ids.ty()), 0),
        };
        let positions = || p.param("position_embeddings.weight", (self.position_count, self.width));
        match self.positions {
            Positions::None => x,
            Positions::FromZero => x + positions().narrow(0, 0, ids.dim(1)),
            Positions::AfterPadding(padding) => {
                let is_counted = ids.ne(padding as i64).cast(DType::I64);
                x + positions().gather(is_counted.cumsum(1) * is_counted + padding as i64, 0)
            }
        }
    }
}
