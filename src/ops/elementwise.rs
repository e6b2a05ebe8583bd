//! Functions of single elements, which broadcast and promote.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::prelude::*;
use super::primitive::MapOp;
use crate::diagram::{IntoWire, Operand};

words!(pub(crate) UnaryFn {
    Identity "identity", StopGradient "stop_gradient", Neg "neg", Abs "abs", Sign "sign", Floor "floor", Ceil "ceil",
    Round "round", Not "not", IsNan "is_nan", Exp "exp", Expm1 "expm1", Log "log", Log1p "log1p", Sqrt "sqrt",
    Sin "sin", Cos "cos", Tanh "tanh", Erf "erf", Atan "atan",
});
op!(pub(crate) Unary(UnaryFn) {});

impl UnaryFn {
    fn is_float_valued(self) -> bool {
        use UnaryFn::*;
        matches!(self, Exp | Expm1 | Log | Log1p | Sqrt | Sin | Cos | Tanh | Erf | Atan)
    }
}

impl Rule for Unary {
    fn work(&self) -> Work {
        if matches!(self.kind, UnaryFn::Identity | UnaryFn::StopGradient) { Work::View } else { Work::Other }
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        use UnaryFn::*;
        let dtype = operands[0].dtype();
        let result = match self.kind {
            Neg if dtype == DType::Bool => bail!(DType, "does not take bool; use `not`"),
            Identity | StopGradient | Neg => dtype,
            Abs if dtype == DType::C64 => DType::F32,
            IsNan => DType::Bool,
            Not => check::logical(dtype)?,
            Abs | Sign | Floor | Ceil | Round => check::real(dtype)?,
            _ => check::real(dtype)?.float_valued(),
        };
        Ok(vec![operands[0].with_dtype(result)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        match self.kind {
            UnaryFn::Identity | UnaryFn::StopGradient | UnaryFn::Not => None,
            kind if kind.is_float_valued() => Some(Promotion::floating(operands)),
            _ => Some(Promotion::of(operands).with_bool_as(DType::U8)),
        }
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        use UnaryFn::*;
        let x = operands[0];
        let map = match self.kind {
            Identity | StopGradient => return vec![x],
            Floor | Ceil | Round if x.dtype().is_integer() => return vec![x],
            IsNan => return vec![x.ne(x)],
            Neg => MapOp::Neg,
            Abs => MapOp::Abs,
            Sign => MapOp::Sign,
            Floor => MapOp::Floor,
            Ceil => MapOp::Ceil,
            Round => MapOp::Round,
            Not => MapOp::Not,
            Exp => MapOp::Exp,
            Expm1 => MapOp::Expm1,
            Log => MapOp::Log,
            Log1p => MapOp::Log1p,
            Sqrt => MapOp::Sqrt,
            Sin => MapOp::Sin,
            Cos => MapOp::Cos,
            Tanh => MapOp::Tanh,
            Erf => MapOp::Erf,
            Atan => MapOp::Atan,
        };
        site.primitive(Primitive::Map(map), operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        use UnaryFn::*;
        let (x, y, dy) = at.first();
        Derivative::of([match self.kind {
            StopGradient | Sign | Floor | Ceil | Round | Not | IsNan => return Derivative::ZERO,
            Identity => dy,
            Neg => -dy,
            Abs => dy * x.sign(),
            Exp => dy * y,
            Expm1 => dy * x.exp(),
            Log => dy / x,
            Log1p => dy / (1.0 + x),
            Sqrt => dy / (2.0 * y),
            Sin => dy * x.cos(),
            Cos => -dy * x.sin(),
            Tanh => dy * (1.0 - y * y),
            Erf => dy * (FRAC_2_SQRT_PI * (-x * x).exp()),
            Atan => dy / (1.0 + x * x),
        }])
    }
}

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

op!(pub(crate) Where "where" {});

impl Rule for Where {
    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(Promotion::of(&operands[1..]).common, check::broadcast(operands.iter().map(Type::shape))?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion { operands: 1..3, ..Promotion::of(&operands[1..]) })
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let operands = [operands[0].cast(DType::Bool), operands[1], operands[2]];
        site.primitive(Primitive::Map(MapOp::Where), &operands.map(|operand| operand.broadcast(site.result().shape())))
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (condition, _, dy) = at.first();
        Derivative::of([None, Some(condition.select(dy, 0)), Some(condition.select(0, dy))])
    }
}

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

macro_rules! methods {
    (unary { $($unary:ident $function:ident $unary_doc:literal)* } binary { $($binary:ident $of_two:ident $doc:literal)* }) => {
        impl<'g> Wire<'g> {
            $(#[doc = $unary_doc]
            #[track_caller]
            pub fn $unary(self) -> Wire<'g> {
                self.unary(UnaryFn::$function)
            })*

            $(#[doc = $doc]
            #[track_caller]
            pub fn $binary(self, other: impl Operand<'g>) -> Wire<'g> {
                self.binary(BinaryFn::$of_two, other.beside(self))
            })*
        }
    };
}

methods! {
    unary {
        identity Identity "The same value on a wire of its own."
        stop_gradient StopGradient "The same value, through which no gradient flows."
        abs Abs "The magnitude; of a `c64` it is an `f32`."
        sign Sign "-1, 0 or 1; NaN passes through."
        floor Floor "Rounds down."
        ceil Ceil "Rounds up."
        round Round "Rounds to the nearest whole number, halves to the even one."
        is_nan IsNan "Whether each element is NaN."
        exp Exp "`e` to this power."
        expm1 Expm1 "`exp(x) - 1`, accurate near zero."
        log Log "The natural logarithm."
        log1p Log1p "`log(1 + x)`, accurate near zero."
        sqrt Sqrt "The square root."
        sin Sin "The sine, of radians."
        cos Cos "The cosine, of radians."
        tanh Tanh "The hyperbolic tangent."
        erf Erf "The error function."
        atan Atan "The inverse tangent, in radians."
    }
    binary {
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
}

impl<'g> Wire<'g> {
    #[track_caller]
    fn unary(self, kind: UnaryFn) -> Wire<'g> {
        self.then(Unary { kind }, &[])
    }

    #[track_caller]
    fn binary(self, kind: BinaryFn, other: Wire<'g>) -> Wire<'g> {
        self.then(Binary { kind }, &[other])
    }

    /// The `where` op: `if_true` where this wire is not zero, else `if_false`.
    #[track_caller]
    pub fn select(self, if_true: impl Operand<'g>, if_false: impl Operand<'g>) -> Wire<'g> {
        let neighbour = if_true.as_wire().or(if_false.as_wire()).unwrap_or(self);
        self.then(Where {}, &[if_true.beside(neighbour), if_false.beside(neighbour)])
    }

    /// Converts the elements. Adds no box if they have that dtype already.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Wire<'g> {
        if self.dtype() == dtype { self } else { self.then(Cast { dtype }, &[]) }
    }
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

impl<'g> std::ops::Neg for Wire<'g> {
    type Output = Wire<'g>;

    #[track_caller]
    fn neg(self) -> Wire<'g> {
        self.unary(UnaryFn::Neg)
    }
}

impl<'g> std::ops::Not for Wire<'g> {
    type Output = Wire<'g>;

    #[track_caller]
    fn not(self) -> Wire<'g> {
        self.unary(UnaryFn::Not)
    }
}
