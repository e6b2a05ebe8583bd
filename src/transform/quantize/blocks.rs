//! Matrices in block formats: those that a file holds so already, and those that `q4` fits.

use std::sync::Arc;

use crate::blocks::formats::{q4_k, q5_0, q5_1, q5_k, q6_k, q8_0};
use crate::blocks::{Block, Format, Reader, fit};
use crate::diagram::{Diagram, Wire};
use crate::error::error;
use crate::ops::routed::RoutedMatmul;
use crate::tensor::Tensor;
use crate::transform::{Match, Rewrite};
use crate::types::{DType, Type};

/// The relative error of a product with four-bit weights, with room to spare.
const ERROR: f64 = 0.25;

/// How a matrix param is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// In a product, as `[out, in]`.
    Rows,
    /// In a product, as `[in, out]`.
    Columns,
    Lookup,
    /// As one of a stack `[matrices, out, in]`.
    Routed,
}

/// Gives the blocks that stand for a matrix.
type Blocks = Arc<dyn for<'g> Fn(&Match<'_, 'g>, Wire<'g>, Use) -> Option<(Wire<'g>, &'static Format)> + Send + Sync>;

fn products(blocks: Blocks) -> Vec<Rewrite> {
    fn product<'g>(x: Wire<'g>, (blocks, format): (Wire<'g>, &Format)) -> Wire<'g> {
        x.block_matmul(blocks, format.name)
    }
    let (same, of_stacks) = (blocks.clone(), routed(blocks.clone()));
    let of_rows = Rewrite::with_match(
        "blocks",
        |[x, w]| x.matmul(w.t()),
        move |found, [x, w]| Some(product(x, blocks(found, w, Use::Rows)?)),
    );
    let of_columns = Rewrite::with_match(
        "blocks",
        |[x, w]| x.matmul(w),
        move |found, [x, w]| Some(product(x, same(found, w, Use::Columns)?)),
    );
    [of_rows.example(["f32[3, 256]", "f32[90, 256]"]), of_columns.example(["f32[3, 64]", "f32[64, 9]"]), of_stacks]
        .map(|rule| rule.approximate(ERROR))
        .into()
}

fn routed(blocks: Blocks) -> Rewrite {
    let rule = Rewrite::with_match(
        "routed blocks",
        |[x, stack, choices]| x.routed_matmul(stack, choices),
        move |found, [x, stack, choices]| {
            let (blocks, format) = blocks(found, stack, Use::Routed)?;
            Some(x.then(RoutedMatmul { format: Some(format) }, &[blocks, choices]))
        },
    );
    rule.example(["f32[3, 1, 64]", "f32[9, 5, 64]", "i64[3, 2]"])
}

/// Stacks have no other form in eight bits.
pub(super) fn q8_stacks() -> Rewrite {
    routed(Arc::new(|found, stack, usage| fitted(found, stack, usage, [&q8_0::FORMAT; 2]))).approximate(ERROR)
}

fn lookup(blocks: Blocks) -> Rewrite {
    let rule = Rewrite::with_match(
        "block lookup",
        |[table, ids]| table.gather(ids, 0),
        move |found, [table, ids]| {
            let (blocks, format) = blocks(found, table, Use::Lookup)?;
            Some(blocks.gather(ids, 0).unpack_blocks(format.name))
        },
    );
    rule.approximate(ERROR)
}

/// The outputs and the inputs of an `f32` matrix that has some.
fn sizes(matrix: Wire, usage: Use) -> Option<[usize; 2]> {
    let [first @ (1..), second @ (1..)] = *matrix.ty().sizes()?.get(usize::from(usage == Use::Routed)..)? else {
        return None;
    };
    (matrix.dtype() == DType::F32).then_some(if usage == Use::Columns { [second, first] } else { [first, second] })
}

/// The type of a matrix's blocks, or of a stack's, if its rows are whole blocks.
fn stored_type(format: &Format, matrix: Wire, usage: Use) -> Option<Type> {
    let [rows, depth] = sizes(matrix, usage)?;
    let each = format.stored_type(rows, depth)?;
    Some(each.with_shape([&matrix.shape()[..matrix.rank() - 2], each.shape()].concat()))
}

/// Rules that read each matrix from the blocks that these weights hold it in, if they do.
#[cfg(feature = "pretrained")]
pub(super) fn stored(weights: &crate::Weights, changed: Vec<String>) -> Vec<Rewrite> {
    let weights = weights.clone();
    let blocks: Blocks = Arc::new(move |found, matrix, usage| {
        let name = found.param(matrix).filter(|name| !changed.contains(name))?;
        let suffix = |format: &Format| format.suffix(usage == Use::Columns);
        let format =
            crate::blocks::formats::ALL.iter().find(|format| weights.contains(&(name.clone() + &suffix(format))))?;
        Some((found.related_param(matrix, &suffix(format), stored_type(format, matrix, usage)?)?, *format))
    });
    [products(blocks.clone()), vec![lookup(blocks)]].concat()
}

/// No feed-forward block widens this much, and a vocabulary does.
fn is_vocabulary([rows, depth]: [usize; 2]) -> bool {
    rows > 6 * depth
}

/// For rows that are a multiple of 256, and for those that are only one of 32.
const PLAIN: [&Format; 2] = [&q4_k::FORMAT, &q5_0::FORMAT];

/// Errors cost most where a product narrows, since fewer outputs carry all that goes on, and then in the logits. A model
/// whose width is no multiple of 256 has five bits for its plain matrices, so those that narrow get more too.
fn formats_of(sizes @ [rows, depth]: [usize; 2]) -> [&'static Format; 2] {
    match () {
        () if is_vocabulary(sizes) => [&q6_k::FORMAT, &q5_1::FORMAT],
        // Routers and gates: they are small, and decide much.
        () if depth >= 8 * rows => [&q8_0::FORMAT; 2],
        () if depth > 2 * rows && rows.is_multiple_of(256) => [&q5_k::FORMAT, &q8_0::FORMAT],
        () if depth > 2 * rows => [&q6_k::FORMAT, &q8_0::FORMAT],
        () => PLAIN,
    }
}

pub(super) fn q4_products() -> Vec<Rewrite> {
    products(Arc::new(|found, matrix, usage| fitted(found, matrix, usage, formats_of(sizes(matrix, usage)?))))
}

/// A table shares the blocks of a product of `diagram`, if there is one.
pub(super) fn q4_lookup(diagram: &Diagram) -> Rewrite {
    let params = diagram.graph().params().clone();
    lookup(Arc::new(move |found, table, usage| {
        let (name, sizes) = (found.param(table)?, sizes(table, usage)?);
        match formats_of(sizes).iter().any(|format| params.contains_key(&(name.clone() + &format.suffix(false)))) {
            true => fitted(found, table, usage, formats_of(sizes)),
            false if is_vocabulary(sizes) => fitted(found, table, usage, PLAIN),
            false => None,
        }
    }))
}

/// In the first of these formats that the rows are whole blocks of.
fn fitted<'g>(
    found: &Match<'_, 'g>,
    matrix: Wire<'g>,
    usage: Use,
    formats: [&'static Format; 2],
) -> Option<(Wire<'g>, &'static Format)> {
    let (name, is_transposed) = (found.param(matrix)?, usage == Use::Columns);
    let (format, ty) = formats.into_iter().find_map(|format| Some((format, stored_type(format, matrix, usage)?)))?;
    let shape = ty.sizes().filter(|shape| !shape.contains(&0))?;
    let derive = move |matrix: &[Tensor]| {
        Tensor::filled_by(DType::U8, shape.clone(), |bytes| {
            let failure =
                || error!(Weights, "cannot quantize `{name}`, which holds a weight that is huge or not finite");
            fit_matrix(format, &matrix[0], is_transposed, bytes).ok_or_else(failure)
        })
    };
    Some((found.derive_shared_param(matrix, &format.suffix(is_transposed), ty, derive)?, format))
}

/// The search is slow enough to share among threads.
fn fit_matrix(format: &'static Format, matrix: &Tensor, is_transposed: bool, bytes: &mut [u8]) -> Option<()> {
    let (width, blocks) = (*matrix.shape().last()?, bytes.len() / format.bytes);
    let in_row = if is_transposed { matrix.shape()[0] } else { width } / format.weights;
    let (row_step, step) = if is_transposed { (1, width) } else { (width, 1) };
    let fit_blocks = |first: usize, bytes: &mut [u8]| {
        let (reader, mut block, mut weights) = (Reader::new(format), Block::default(), vec![0.0; format.weights]);
        for (index, bytes) in (first..).zip(bytes.chunks_exact_mut(format.bytes)) {
            let start = index / in_row * row_step + index % in_row * format.weights * step;
            for (run, weights) in weights.as_chunks_mut().0.iter_mut().enumerate() {
                *weights = super::read_run(matrix, start + run * super::RUN * step, step);
            }
            fit(format, &weights, &mut block)?;
            reader.write(&block, bytes);
        }
        Some(())
    };
    let share = blocks.div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        let parts = bytes.chunks_mut(share * format.bytes).enumerate();
        let threads: Vec<_> = parts.map(|(part, bytes)| scope.spawn(move || fit_blocks(part * share, bytes))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().ok()?)
    })
}
