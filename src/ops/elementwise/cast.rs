//! Converting elements to another dtype.

use crate::ops::prelude::*;

op!(pub(crate) Cast "cast" { dtype: DType });

impl Rule for Cast {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![operands[0].with_dtype(self.dtype)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        if operands[0].dtype() == self.dtype { operands.to_vec() } else { site.primitive(Primitive::Cast, operands) }
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0]])
    }
}

impl<'g> Wire<'g> {
    /// Converts the elements. Adds no box if they have that dtype already.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Wire<'g> {
        if self.dtype() == dtype { self } else { self.then(Cast { dtype }, &[]) }
    }
}
