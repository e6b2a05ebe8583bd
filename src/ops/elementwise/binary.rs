//! Arithmetic, comparisons and logic on pairs of elements.

use crate::diagram::{IntoWire, Operand};
use crate::ops::prelude::*;
use crate::ops::primitive::MapOp;

words!(pub(crate) BinaryFn {
    Add "add", Sub "sub", Mul "mul", Div "div", Pow "pow", FloorDiv "floor_div", Mod "mod", Maximum "maximum",
    Minimum "minimum", Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge", And "and", Or "or", Xor "xor",
});
op!(pub(crate) Binary(BinaryFn) {});

impl BinaryFn {
    pub fn commutes(self) -> bool {
        use BinaryFn::*;
        matches!(self, Add | Mul | Maximum | Minimum | Eq | Ne | And | Or | Xor)
    }
}

impl Rule for Binary {
    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        use BinaryFn::*;
        let common = Promotion::of(operands).common;
        let dtype = match self.kind {
            Add | Sub | Mul | Pow => common,
            Div => common.float_valued(),
            FloorDiv | Mod | Maximum | Minimum => check::real(common)?,
            Eq | Ne => DType::Bool,
            Lt | Le | Gt | Ge => check::real(common).map(|_| DType::Bool)?,
            And | Or | Xor => check::logical(common)?,
        };
        Ok(vec![Type::new(dtype, check::broadcast(operands.iter().map(Type::shape))?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(match self.kind {
            BinaryFn::Div => Promotion::floating(operands),
            BinaryFn::And | BinaryFn::Or | BinaryFn::Xor => Promotion::of(operands),
            _ => Promotion::of(operands).with_bool_as(DType::U8),
        })
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        use BinaryFn::*;
        let [a, b] = [operands[0], operands[1]].map(|operand| operand.broadcast(site.result().shape()));
        let map = match self.kind {
            Gt => return vec![b.lt(a)],
            Ge => return vec![b.le(a)],
            Add => MapOp::Add,
            Sub => MapOp::Sub,
            Mul => MapOp::Mul,
            Div => MapOp::Div,
            Pow => MapOp::Pow,
            FloorDiv => MapOp::FloorDiv,
            Mod => MapOp::Mod,
            Maximum => MapOp::Maximum,
            Minimum => MapOp::Minimum,
            Eq => MapOp::Eq,
            Ne => MapOp::Ne,
            Lt => MapOp::Lt,
            Le => MapOp::Le,
            And => MapOp::And,
            Or => MapOp::Or,
            Xor => MapOp::Xor,
        };
        site.primitive(Primitive::Map(map), &[a, b])
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        use BinaryFn::*;
        let ((a, y, dy), b) = (at.first(), at.operands[1]);
        // Equal operands get half each.
        let share = |wins: Wire<'g>| wins.select(dy, a.eq(b).select(dy * 0.5, 0));
        Derivative::of(match self.kind {
            FloorDiv | Eq | Ne | Lt | Le | Gt | Ge | And | Or | Xor => return Derivative::ZERO,
            Add => [dy, dy],
            Sub => [dy, -dy],
            Mul => [dy * b, dy * a],
            Div => [dy / b, -(dy / b) * y],
            // The guards keep `0^0` and `0^b` from giving `0 * inf`.
            Pow => [dy * b * a.pow((a.eq(0) & b.eq(0)).select(1, b - 1)), dy * y * a.or_one().log()],
            Mod => [dy, -dy * a.floor_div(b)],
            Maximum => [share(a.gt(b)), share(a.lt(b))],
            Minimum => [share(a.lt(b)), share(a.gt(b))],
        })
    }
}

impl<'g> Wire<'g> {
    #[track_caller]
    fn binary(self, kind: BinaryFn, other: Wire<'g>) -> Wire<'g> {
        self.then(Binary { kind }, &[other])
    }
}

macro_rules! methods {
    ($($method:ident $kind:ident $doc:literal)*) => {
        impl<'g> Wire<'g> {
            $(#[doc = $doc]
            #[track_caller]
            pub fn $method(self, other: impl Operand<'g>) -> Wire<'g> {
                self.binary(BinaryFn::$kind, other.beside(self))
            })*
        }
    };
}

methods! {
    pow Pow "This to the power of `other`."
    floor_div FloorDiv "Division that rounds down, as Python's `//`; `%` is its remainder."
    maximum Maximum "The larger of each pair; NaN wins."
    minimum Minimum "The smaller of each pair; NaN wins."
    eq Eq "Whether the elements are equal."
    ne Ne "Whether the elements differ."
    lt Lt "Whether this is less than `other`."
    le Le "Whether this is at most `other`."
    gt Gt "Whether this is greater than `other`."
    ge Ge "Whether this is at least `other`."
}

macro_rules! operators {
    ($($operator:ident $method:ident $kind:ident;)*) => {$(
        impl<'g, T: Operand<'g>> std::ops::$operator<T> for Wire<'g> {
            type Output = Wire<'g>;

            #[track_caller]
            fn $method(self, other: T) -> Wire<'g> {
                self.binary(BinaryFn::$kind, other.beside(self))
            }
        }

        // One float and one integer type only, so that `(1.0 - x).exp()` needs no suffix.
        operators!(@literal f64, $operator $method $kind);
        operators!(@literal i64, $operator $method $kind);
    )*};
    (@literal $rust:ty, $operator:ident $method:ident $kind:ident) => {
        impl<'g> std::ops::$operator<Wire<'g>> for $rust {
            type Output = Wire<'g>;

            #[track_caller]
            fn $method(self, wire: Wire<'g>) -> Wire<'g> {
                self.beside(wire).binary(BinaryFn::$kind, wire)
            }
        }
    };
}

operators!(Add add Add; Sub sub Sub; Mul mul Mul; Div div Div; Rem rem Mod; BitAnd bitand And; BitOr bitor Or; BitXor bitxor Xor;);
