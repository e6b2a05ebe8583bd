//! Functions of one element.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::ops::prelude::*;
use crate::ops::primitive::MapOp;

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

impl<'g> Wire<'g> {
    #[track_caller]
    fn unary(self, kind: UnaryFn) -> Wire<'g> {
        self.then(Unary { kind }, &[])
    }
}

macro_rules! methods {
    ($($method:ident $kind:ident $doc:literal)*) => {
        impl<'g> Wire<'g> {
            $(#[doc = $doc]
            #[track_caller]
            pub fn $method(self) -> Wire<'g> {
                self.unary(UnaryFn::$kind)
            })*
        }
    };
}

methods! {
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
