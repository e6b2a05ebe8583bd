//! The rules that find each use of a stored matrix, and add a thin product to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::matrix::{Matrix, Use};
use crate::transform::Narrowed;
use crate::{Conv, DType, Diagram, Match, Result, Rewrite, Wire};

/// The size and the weight of what is added to a matrix.
#[derive(Clone, Copy)]
pub(super) struct Addition {
    pub rank: usize,
    pub scale: f64,
    pub dropout: f64,
}

/// Hears of each use of a matrix, and says what to add to it.
type Choose = Arc<dyn Fn(Matrix) -> Option<Addition> + Send + Sync>;

/// Every use that can be adapted, in the diagram's order.
pub(super) fn matrices(diagram: &Diagram) -> Result<Vec<Matrix>> {
    let found = Arc::new(Mutex::new(Vec::new()));
    let list = found.clone();
    diagram.rewrite(&rules(Arc::new(move |matrix| {
        let mut list = list.lock().unwrap_or_else(PoisonError::into_inner);
        if !list.contains(&matrix) {
            list.push(matrix);
        }
        None
    })))?;
    Ok(std::mem::take(&mut found.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// The params whose rows are looked up, by their names before any quantizing.
pub(super) fn tables(diagram: &Diagram) -> Result<Vec<String>> {
    let found = Arc::new(Mutex::new(Vec::new()));
    let list = found.clone();
    diagram.rewrite(&[Rewrite::with_match(
        "tables",
        |[table, ids]| table.gather(ids, 0),
        move |found, [table, _]| {
            let name = found.param(table)?;
            let source = Narrowed::of(&name).map_or(name.as_str(), |narrowed| narrowed.source);
            list.lock().unwrap_or_else(PoisonError::into_inner).push(source.to_owned());
            None
        },
    )])?;
    Ok(std::mem::take(&mut found.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// The table of embeddings that is also the matrix of a product, if there is one.
#[cfg(feature = "pretrained")]
pub(crate) fn tied_table(diagram: &Diagram) -> Result<Option<String>> {
    let tables = tables(diagram)?;
    let mut products = matrices(diagram)?.into_iter().filter(|matrix| matrix.usage == Use::Product);
    Ok(products.find(|matrix| tables.contains(&matrix.param)).map(|matrix| matrix.param))
}

/// The diagram with these additions, which go by the name of their `A`.
pub(super) fn with_additions(diagram: &Diagram, additions: HashMap<String, Addition>) -> Result<Diagram> {
    diagram.rewrite(&rules(Arc::new(move |matrix| additions.get(&matrix.factor_names()[0]).copied())))
}

/// Whether a rule's left side casts the stored numbers to `f32`.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    AsRead,
    Widened,
}

/// A match of any of the rules.
struct Found<'m, 'a, 'g> {
    at: &'m Match<'a, 'g>,
    usage: Use,
    is_transposed: bool,
    /// The other factor, or the indices.
    x: Wire<'g>,
    stored: Wire<'g>,
    /// The left side over again.
    y: Wire<'g>,
}

/// A rule for each way in which a stored matrix is read, plain or as quantizing leaves it. No two match one box, so a
/// right side, which holds its left, is not adapted twice.
fn rules(choose: Choose) -> Vec<Rewrite> {
    use Storage::{AsRead, Widened};
    type Left<const N: usize> = for<'g> fn([Wire<'g>; N]) -> Wire<'g>;
    type Again<const N: usize> = for<'a, 'g> fn(&Match<'a, 'g>, [Wire<'g>; N]) -> Wire<'g>;
    /// `again` is for a left side that matches whatever its attributes.
    fn rule<const N: usize>(
        choose: &Choose,
        (usage, is_transposed): (Use, bool),
        storage: Storage,
        left: Left<N>,
        again: Option<Again<N>>,
    ) -> Rewrite {
        let choose = choose.clone();
        let rule = Rewrite::with_match("lora", left, move |at, operands| {
            // A cast that changes nothing matches no box, so here the rule without it has matched too.
            if storage == Widened && operands[1].dtype() == DType::F32 {
                return None;
            }
            let y = again.map_or_else(|| left(operands), |again| again(at, operands));
            Found { at, usage, is_transposed, x: operands[0], stored: operands[1], y }.adapted(&choose)
        });
        rule.changing_meaning()
    }
    fn wide(w: Wire) -> Wire {
        w.cast(DType::F32)
    }
    let (rows, columns) = ((Use::Product, false), (Use::Product, true));
    let filters = (Use::Convolution, false);
    let table = (Use::Lookup, true);
    let choose = &choose;
    let products = [
        rule(choose, rows, AsRead, |[x, w]| x.matmul(w.t()), None),
        rule(choose, columns, AsRead, |[x, w]| x.matmul(w), None),
        rule(choose, rows, Widened, |[x, w]| x.matmul(wide(w).t()), None).example(["f32[3, 64]", "bf16[9, 64]"]),
        rule(choose, columns, Widened, |[x, w]| x.matmul(wide(w)), None).example(["f32[3, 64]", "bf16[64, 9]"]),
        rule(choose, rows, AsRead, |[x, codes, scales]| x.quantized_matmul(codes, scales), None).example([
            "f32[3, 32]",
            "i8[9, 32]",
            "f16[9, 1]",
        ]),
        rule(choose, rows, AsRead, |[x, w]| x.block_matmul(w, "q8_0"), Some(|at, all| at.apply("block_matmul", &all)))
            .for_any("block_matmul")
            .example(["f32[3, 32]", "u8[9, 34]"]),
    ];
    let lookups = [
        rule(choose, table, AsRead, |[ids, w]| w.gather(ids, 0), None).example(["i64[3]", "f32[9, 32]"]),
        rule(choose, table, Widened, |[ids, w]| wide(w.gather(ids, 0)), None).example(["i64[3]", "bf16[9, 32]"]),
        rule(
            choose,
            table,
            AsRead,
            |[ids, w]| w.gather(ids, 0).unpack_blocks("q8_0"),
            Some(|at, [ids, w]| at.apply("unpack_blocks", &[w.gather(ids, 0)])),
        )
        .for_any("unpack_blocks")
        .example(["i64[3]", "u8[9, 34]"]),
    ];
    let convolutions = [
        rule(
            choose,
            filters,
            AsRead,
            |[x, w]| x.conv(w, None, Conv::default()),
            Some(|at, all| at.apply("conv", &all)),
        )
        .example(["f32[2, 8, 9]", "f32[4, 8, 3]"]),
        rule(
            choose,
            filters,
            AsRead,
            |[x, w, b]| x.conv(w, Some(b), Conv::default()),
            Some(|at, all| at.apply("conv", &all)),
        )
        .example(["f32[2, 8, 9]", "f32[4, 8, 3]", "f32[4]"]),
        rule(
            choose,
            filters,
            Widened,
            |[x, w]| x.conv(wide(w), None, Conv::default()),
            Some(|at, [x, w]| at.apply("conv", &[x, wide(w)])),
        )
        .example(["f32[2, 8, 9]", "bf16[4, 8, 3]"]),
        rule(
            choose,
            filters,
            Widened,
            |[x, w, b]| x.conv(wide(w), Some(b), Conv::default()),
            Some(|at, [x, w, b]| at.apply("conv", &[x, wide(w), b])),
        )
        .example(["f32[2, 8, 9]", "bf16[4, 8, 3]", "f32[4]"]),
    ];
    products.into_iter().chain(lookups).chain(convolutions.map(|rule| rule.for_any("conv"))).collect()
}

impl<'g> Found<'_, '_, 'g> {
    fn adapted(&self, choose: &Choose) -> Option<Wire<'g>> {
        let matrix = self.matrix()?;
        let Addition { rank, scale, dropout } = choose(matrix.clone())?;
        let names = matrix.factor_names();
        let shapes = matrix.factor_shapes(rank);
        let dtype = self.y.dtype().widened();
        let [a, b] = [0, 1].map(|which| self.param(&names[which], &shapes[which]).cast(dtype));
        let x = || if dropout > 0.0 { self.x.cast(dtype).dropout(dropout) } else { self.x.cast(dtype) };
        // The scale goes where the tensor is thinnest.
        let added = match self.usage {
            Use::Product => (x().matmul(a.t()) * scale).matmul(b.t()),
            Use::Lookup => (a.t().gather(self.x, 0) * scale).matmul(b.t()),
            Use::Convolution => (self.at.apply("conv", &[x(), a]) * scale).conv(b, None, Conv::default()),
        };
        Some(self.y + added.cast(self.y.dtype()))
    }

    fn matrix(&self) -> Option<Matrix> {
        let Found { usage, x, stored, y, .. } = *self;
        let name = self.at.param(stored)?;
        let sizes = stored.ty().sizes()?;
        let narrowed = Narrowed::of(&name);
        // A narrow table's rows are numbers only once they are widened, and a plain one's are before any cast.
        let is_last_step = usage != Use::Lookup || narrowed.is_some() != (stored.dtype() == y.dtype());
        let is_whole = narrowed.map_or(stored.dtype().is_float(), |narrowed| !narrowed.is_scales);
        let has_rank = if usage == Use::Convolution { sizes.len() > 2 } else { sizes.len() == 2 };
        let is_codes = usage == Use::Lookup && stored.dtype() == DType::I8;
        if !y.dtype().is_float() || !is_last_step || !is_whole || !has_rank || is_codes || sizes.contains(&0) {
            return None;
        }
        let size = |wire: Wire, axis: i64| wire.dim(axis).constant().map(|size| size as usize);
        let (inputs, outputs) = match usage {
            Use::Product => (vec![size(x, -1)?], size(y, -1)?),
            Use::Lookup => (vec![sizes[0]], size(y, -1)?),
            // Groups share no factor.
            Use::Convolution if x.dim(1) != stored.dim(1) => return None,
            Use::Convolution => (sizes[1..].to_vec(), sizes[0]),
        };
        Some(Matrix {
            param: narrowed.map_or(name.as_str(), |narrowed| narrowed.source).to_owned(),
            usage,
            dtype: stored.dtype(),
            is_transposed: self.is_transposed || narrowed.is_some_and(|narrowed| narrowed.is_transposed),
            is_quantized: narrowed.is_some(),
            inputs,
            outputs,
        })
    }

    /// A new param of this full name, which lies within the scope of the match as the matrix does.
    fn param(&self, name: &str, shape: &[usize]) -> Wire<'g> {
        let local = name.strip_prefix(&format!("{}.", self.at.scope())).filter(|_| !self.at.scope().is_empty());
        self.y.builder().param(local.unwrap_or(name), shape)
    }
}
