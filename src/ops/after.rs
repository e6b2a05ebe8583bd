//! A value that has to wait for others, which is how a gradient says that something is to be computed again, and when.

use super::prelude::*;

op!(pub(crate) After "after" {});

impl Rule for After {
    fn work(&self) -> Work {
        Work::View
    }

    fn arity(&self) -> RangeInclusive<usize> {
        1..=usize::MAX
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![operands[0].clone()])
    }

    /// The interpreter keeps the op itself. What reads its result is then neither merged with the same work on its
    /// operand, nor run before the other operands are there.
    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![operands[0]]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0]])
    }
}

impl<'g> Wire<'g> {
    /// The same value, once `others` have been computed.
    #[track_caller]
    pub(crate) fn after(self, others: &[Wire<'g>]) -> Wire<'g> {
        self.then(After {}, others)
    }
}
