//! Dropout, which does nothing until it is given seeds.
//!
//! Each row has a seed of its own from the counter-based generator, and steps from it as SplitMix does. That costs a few
//! instructions an element, so a kernel can draw a mask again where it would otherwise keep one.

use super::prelude::*;

/// MurmurHash3's finalizer: each round shifts, then multiplies.
pub(crate) const MIXING: [(u32, u32); 3] = [(16, 0x85EB_CA6B), (13, 0xC2B2_AE35), (16, 1)];

pub(super) fn check_rate(rate: Scalar) -> Result<()> {
    let is_fraction = rate.fits(DType::F64) && (0.0..1.0).contains(&rate.to_f64());
    ensure!(is_fraction, Attribute, "cannot drop at a rate of {rate}: use 0 up to 1");
    Ok(())
}

/// The shape of the seeds for a wire of this shape.
pub(crate) fn one_per_row(shape: &[Dim]) -> Vec<Dim> {
    shape.split_last().map_or_else(Vec::new, |(_, rows)| [rows, &[Dim::ONE]].concat())
}

pub(super) fn check_seeds(seeds: &Type, shape: &[Dim]) -> Result<()> {
    ensure!(seeds.dtype() == DType::U64, DType, "needs u64 seeds, not {seeds}");
    check::broadcasts_to(seeds.shape(), &one_per_row(shape))
}

/// An element stays if its 32 bits are at least this.
pub(crate) fn threshold(rate: Scalar) -> u32 {
    libm::scalbn(rate.to_f64(), 32) as u32
}

/// What the elements that stay are multiplied by.
pub(crate) fn gain(rate: Scalar) -> f64 {
    1.0 / (1.0 - rate.to_f64())
}

op!(pub(crate) Dropout "dropout" { rate: Scalar });

impl Rule for Dropout {
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        if operands.len() == 1 { Dim::ZERO } else { results[0].count() }
    }

    fn arity(&self) -> RangeInclusive<usize> {
        1..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let x = &operands[0];
        ensure!(x.dtype().is_float(), DType, "needs floats, not {x}");
        check_rate(self.rate)?;
        operands.get(1).map_or(Ok(()), |seeds| check_seeds(seeds, x.shape()))?;
        Ok(vec![x.clone()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let &[x, seeds] = operands else { return operands.to_vec() };
        let (g, dtype, [start, stride]) = (site.g, x.dtype().widened(), super::random::words(seeds));
        let mut bits =
            if x.rank() == 0 { start } else { start + (stride | 1u32) * g.arange(DType::U32, 0, x.dim(-1), 1) };
        for (shift, factor) in MIXING {
            bits = (bits ^ bits.floor_div(1u32 << shift)) * factor;
        }
        vec![x.cast(dtype) * bits.ge(threshold(self.rate)).select(g.full(dtype, (), gain(self.rate)), 0)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let dy = at.seeds[0];
        Derivative::of([at.operands.get(1).map_or(dy, |&seeds| dy.then(self.clone(), &[seeds]))])
    }
}

impl<'g> Wire<'g> {
    /// This wire as it is. [In training](crate::Diagram::in_training), this fraction of its elements become zero, and the
    /// rest grow to keep the mean.
    #[track_caller]
    pub fn dropout(self, rate: f64) -> Wire<'g> {
        self.then(Dropout { rate: rate.into() }, &[])
    }
}
