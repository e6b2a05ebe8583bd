//! A cache of keys and values in pages, which many texts share: writing to it, and attending to it.
//!
//! Keys are `[pages, heads, size, page]` and values `[pages, heads, page, size]`, so that both products run along rows.

use super::attention::{Attention, grouped};
use super::gather::Combine;
use super::prelude::*;
use super::reduce::keepdims;

/// The sizes of a cache.
struct Cache {
    heads: Dim,
    key_size: Dim,
    value_size: Dim,
}

impl Cache {
    fn of(keys: &Type, values: &Type) -> Result<Cache> {
        let (&[pages, heads, key_size, page], &[.., value_size]) = (keys.shape(), values.shape()) else {
            bail!(Shape, "needs a cache of keys [pages, heads, size, page], not {keys}")
        };
        let wanted = keys.with_shape([pages, heads, page, value_size]);
        ensure!(keys.dtype().is_float(), DType, "needs a cache of floats, not {}", keys.dtype());
        ensure!(*values == wanted, Shape, "needs a cache of values {wanted}, not {values}");
        Ok(Cache { heads, key_size, value_size })
    }
}

/// Requires an `i64` for each of so many tokens.
pub(super) fn for_each_token(check: &mut Check, numbers: &Type, tokens: Dim, what: &str) -> Result<()> {
    ensure!(
        numbers.dtype() == DType::I64 && numbers.rank() == 1,
        Shape,
        "needs its {what} as i64[{tokens}], not {numbers}"
    );
    check.require(numbers.shape()[0], Relation::Equals, tokens, "a number for each token")
}

op!(pub(crate) WritePages "write_pages" {});

impl Rule for WritePages {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn arity(&self) -> RangeInclusive<usize> {
        5..=5
    }

    fn result_count(&self) -> usize {
        2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let cache = Cache::of(&operands[0], &operands[1])?;
        let tokens = operands[2].shape().first().copied().unwrap_or(Dim::ONE);
        for (new, size) in [(&operands[2], cache.key_size), (&operands[3], cache.value_size)] {
            let wanted = new.with_shape([tokens, cache.heads, size]);
            ensure!(
                *new == wanted && new.dtype().is_float(),
                Shape,
                "needs new rows of floats like {wanted}, not {new}"
            );
        }
        for_each_token(check, &operands[4], tokens, "slots")?;
        Ok(operands[..2].to_vec())
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let slots = operands[4].reshape((operands[2].dim(0), 1, 1));
        let write = |by_token: Wire<'g>, new: Wire<'g>| {
            let [pages, page, heads, size] = by_token.shape_n();
            let rows = by_token.reshape((pages * page, heads, size));
            rows.scatter_along_axis(slots, new.cast(rows.dtype()), 0, Combine::Replace).reshape(by_token.shape())
        };
        let keys = write(operands[0].transpose([0, 3, 1, 2]), operands[2]).transpose([0, 2, 3, 1]);
        vec![keys, write(operands[1].swap_axes(1, 2), operands[3]).swap_axes(1, 2)]
    }
}

op! {
    pub(crate) PagedAttention "paged_attention" { scale: Option<Scalar> = None, window: Option<i64> = None, cap: Option<Scalar> = None }
}

impl PagedAttention {
    /// The mask for queries that `sees` some keys, so far behind them: each head's bias for that distance.
    pub(crate) fn biased<'g>(sees: Wire<'g>, distances: Wire<'g>, biases: Wire<'g>) -> Wire<'g> {
        let farthest = biases.builder().dim(biases.dim(1) - 1);
        sees.select(biases.gather(distances.maximum(0).minimum(farthest), 1), f64::NEG_INFINITY)
    }

    /// The same attention on keys and values that lie in order, `[b, g, t, ..]`, for queries that `sees` some of them.
    pub(crate) fn in_order<'g>(&self, [q, k, v]: [Wire<'g>; 3], sees: Wire<'g>, sinks: Option<Wire<'g>>) -> Wire<'g> {
        if self.cap.is_none() && sinks.is_none() {
            return q.attention(k, v, Some(sees), Attention { scale: self.scale, ..Attention::default() });
        }
        let ([b, h, s, size], t) = (q.shape_n(), k.dim(2));
        let products = grouped(q, k).matmul(k.t()).reshape((b, h, s, t));
        let scores = match self.scale {
            Some(scale) => products * scale.to_f64(),
            None => products * q.builder().dim(size).cast(products.dtype()).rsqrt(),
        };
        let scores = self.cap.map_or(scores, |cap| (scores / cap.to_f64()).tanh() * cap.to_f64());
        let scores = sees.select(scores, f64::NEG_INFINITY);
        // With no sinks, one that takes all the weight of a row that sees nothing, and none of any other's.
        let sinks = match sinks {
            Some(sinks) => sinks.reshape((h, 1, 1)),
            None => sees.any(keepdims(-1)).select(scores.builder().full(scores.dtype(), (), f64::NEG_INFINITY), 0),
        };
        let weights = scores.concat(sinks.broadcast((b, h, s, 1)), 3).softmax(-1).narrow(3, 0, t);
        grouped(weights, k).matmul(v).reshape((b, h, s, v.dim(3)))
    }
}

impl Rule for PagedAttention {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        let keys = operands[3].shape()[1] * operands[1].shape()[3];
        (operands[0].count() + results[0].count()) * keys * 2
    }

    fn arity(&self) -> RangeInclusive<usize> {
        6..=7
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (cache, pages) = (Cache::of(&operands[1], &operands[2])?, &operands[3]);
        let &[tokens, heads, size] = operands[0].shape() else { bail!(Shape, "needs queries [tokens, heads, size]") };
        ensure!(
            size == cache.key_size,
            Shape,
            "cannot contract queries of size {size} with keys of size {}",
            cache.key_size
        );
        check.require(cache.heads, Relation::AtLeast, Dim::ONE, "at least one head of keys")?;
        check.require(cache.heads, Relation::Divides, heads, "heads of keys that divide the heads of queries")?;
        ensure!(
            pages.dtype() == DType::I64 && pages.rank() == 2,
            Shape,
            "needs its pages as i64[texts, pages], not {pages}"
        );
        for_each_token(check, &operands[4], tokens, "texts")?;
        for_each_token(check, &operands[5], tokens, "positions")?;
        ensure!(self.window.is_none_or(|window| window > 0), Attribute, "needs a `window` of at least 1");
        self.scale.iter().chain(&self.cap).try_for_each(|&number| check::literal(number, DType::F64))?;
        ensure!(self.cap.is_none_or(|cap| cap.to_f64() > 0.0), Attribute, "needs a `cap` above 0");
        if let Some(biases) = operands.get(6).filter(|last| last.rank() == 2) {
            let wanted = operands[0].with_shape([heads, biases.shape()[1]]);
            ensure!(*biases == wanted, Shape, "needs its biases as {wanted}, not {biases}");
            ensure!(self.cap.is_none(), Attribute, "takes a `cap` or biases, not both");
            check.require(biases.shape()[1], Relation::AtLeast, Dim::ONE, "a bias for at least one distance")?;
        } else if let Some(sinks) = operands.get(6) {
            let wanted = operands[0].with_shape([heads]);
            ensure!(*sinks == wanted, Shape, "needs its sinks as {wanted}, not {sinks}");
        }
        Ok(vec![Type::new(check::floating(&operands[..3])?, [tokens, heads, cache.value_size])])
    }

    /// Every text's pages end to end, under a mask.
    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (q, pages, g) = (operands[0], operands[3], site.g);
        let ([texts, count], tokens) = (pages.shape_n(), q.dim(0));
        let length = count * operands[1].dim(3);
        let joined = |by_head: Wire<'g>| by_head.reshape((1, by_head.dim(0), texts * length, by_head.dim(3)));
        let keys = joined(operands[1].gather(pages.reshape([texts * count]), 0).transpose([1, 0, 3, 2]));
        let values = joined(operands[2].gather(pages.reshape([texts * count]), 0).swap_axes(0, 1));

        let [own, position] = [operands[4].check_index(texts), operands[5]].map(|x| x.reshape((tokens, 1, 1)));
        let places = g.arange(DType::I64, 0, length, 1);
        let sees = own.eq(g.arange(DType::I64, 0, texts, 1).unsqueeze(1)) & places.le(position);
        let sees = self.window.map_or(sees, |window| sees & (position - places).lt(window));
        let (all, sees) = ([q.swap_axes(0, 1).unsqueeze(0), keys, values], sees.reshape((tokens, texts * length)));
        let attended = match operands.get(6).copied() {
            Some(biases) if biases.rank() == 2 => {
                let distances = (position - places).broadcast((tokens, texts, length)).reshape(sees.shape());
                self.in_order(all, PagedAttention::biased(sees, distances, biases), None)
            }
            sinks => self.in_order(all, sees, sinks),
        };
        vec![attended.squeeze(0).swap_axes(0, 1)]
    }
}
