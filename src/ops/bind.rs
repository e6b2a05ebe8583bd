//! Sizes that are computed from data: the op that binds a symbol to a value, and what all ops that bind have in common.

use std::cell::RefCell;

use super::Op;
use super::prelude::*;

op!(pub(crate) Bind "bind" { binds: Vec<Dim> = Vec::new() });

impl Rule for Bind {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let size = &operands[0];
        ensure!(size.dtype() == DType::I64, DType, "needs an i64[], not {size}");
        ensure!(size.rank() == 0, Shape, "needs an i64[], not {size}");
        Ok(vec![size.with_shape([self.binds[0]])])
    }
}

/// The ops that have a `binds` attribute.
macro_rules! binders {
    ($($op:ident),*) => {
        impl Op {
            /// The sizes that a run learns from this op. Where one is known already, the run checks that they agree.
            pub fn binds(&self) -> &[Dim] {
                match self {
                    $(Op::$op(op) => &op.binds,)*
                    _ => &[],
                }
            }

            /// How many sizes it binds, whether or not they have been named yet.
            pub fn bind_count(&self) -> usize {
                match self {
                    Op::Invoke(call) => call.definition.revealed().len(),
                    Op::If(branch) => branch.open_sizes().len(),
                    op => usize::from(matches!(op, $(Op::$op(_))|*)),
                }
            }

            pub fn set_binds(&mut self, sizes: Vec<Dim>) {
                match self {
                    $(Op::$op(op) => op.binds = sizes,)*
                    _ => {}
                }
            }
        }
    };
}

binders!(Bind, Compress, If, Invoke, NonMaxSuppression, Nonzero, Unique);

impl Op {
    /// The symbols in its attributes, with repeats.
    pub fn symbols(&self) -> Vec<&'static str> {
        let found = RefCell::new(Vec::new());
        self.substitute(&|symbol| {
            found.borrow_mut().extend(Dim::symbol(symbol).as_symbol());
            None
        });
        found.into_inner()
    }
}

impl<'g> Wire<'g> {
    /// A fresh symbol whose size is the value of this `i64[]`. A negative value is an error when the program runs.
    ///
    /// ```
    /// use marline::{Builder, DType};
    /// let g = Builder::new();
    /// let length = g.input("durations", "i64[n]").sum(..).bind();
    /// let diagram = g.finish([("silence", g.full(DType::F32, (length, 80), 0))])?;
    /// assert_eq!(diagram.outputs()[0].ty().to_string(), "f32[_1, 80]");
    /// # Ok::<(), marline::Error>(())
    /// ```
    #[track_caller]
    pub fn bind(self) -> Dim {
        self.positions(&[]).dim(0)
    }

    /// The `bind` op: `0, 1, ..` short of this value. `binds` names their number, or is empty.
    #[track_caller]
    pub(super) fn positions(self, binds: &[Dim]) -> Wire<'g> {
        self.then(Bind { binds: binds.to_vec() }, &[])
    }

    /// An [`arange`](Builder::arange) from this scalar, whose bounds and step are computed. Its length is a fresh symbol.
    #[track_caller]
    pub fn arange_to(self, stop: Wire<'g>, step: Wire<'g>) -> Wire<'g> {
        let dtype = self.dtype().promote(stop.dtype()).promote(step.dtype());
        let working = if dtype.is_float() { DType::F64 } else { DType::I64 };
        let [start, stop, step] = [self, stop, step].map(|scalar| scalar.reshape(()).cast(working));
        let steps = if dtype.is_float() { ((stop - start) / step).ceil() } else { -(start - stop).floor_div(step) };
        let positions = steps.cast(DType::I64).maximum(0).positions(&[]);
        (start + positions.cast(working) * step).cast(dtype)
    }
}
