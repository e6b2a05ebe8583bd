//! Running products, as a `scan`. Its derivative divides by nothing, so zeros do no harm.

use super::prelude::*;
use super::reduce::Cumsum;
use crate::diagram::Definition;

op!(pub(crate) Cumprod "cumprod" { axis: i64 });

fn multiplying(dtype: DType) -> Result<Definition> {
    let g = Builder::new();
    let [so_far, factor] = ["so_far", "factor"].map(|name| g.input(name, Type::new(dtype, ["n"])));
    Ok(g.finish_unnamed(&[so_far * factor; 2])?.define("multiply"))
}

impl Rule for Cumprod {
    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Cumsum { axis: self.axis }.infer(check, operands)
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Cumsum { axis: self.axis }.promotion(operands)
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0].swap_axes(0, self.axis);
        let Some(body) = site.g.attempt(multiplying(x.dtype())) else { return Vec::new() };
        let width: Dim = x.shape()[1..].iter().copied().product();
        let products =
            site.g.root().scan(&body, &[site.g.full(x.dtype(), [width], 1)], &[x.reshape((x.dim(0), width))]);
        vec![products[1].reshape(x.shape()).swap_axes(0, self.axis)]
    }
}

impl<'g> Wire<'g> {
    /// Running products along an axis.
    #[track_caller]
    pub fn cumprod(self, axis: i64) -> Wire<'g> {
        self.then(Cumprod { axis }, &[])
    }
}
