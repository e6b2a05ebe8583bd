//! The array language. Each op keeps its attributes, typing rule, definition, derivative and builder method together.

pub(crate) mod activation;
pub(crate) mod arange;
pub(crate) mod attention;
mod attribute;
pub(crate) mod batch_norm;
mod bind;
mod blocks;
mod cells;
pub(crate) mod control;
pub(crate) mod conv;
mod conv_adjoints;
pub(crate) mod cross_entropy;
mod cumprod;
mod derivative;
pub(crate) mod dropout;
pub(crate) mod elementwise;
pub(crate) mod fourier;
pub(crate) mod gather;
pub(crate) mod grid;
pub(crate) mod initial;
mod integer;
pub(crate) mod join;
pub(crate) mod matmul;
pub(crate) mod norm;
pub(crate) mod order;
pub(crate) mod pages;
pub(crate) mod primitive;
pub(crate) mod quantized;
pub(crate) mod random;
pub(crate) mod reduce;
#[cfg(test)]
mod reference;
pub(crate) mod regions;
mod resample;
pub(crate) mod rotary;
pub(crate) mod routed;
mod rule;
mod same;
mod selection;
pub(crate) mod slice;
pub(crate) mod softmax;
pub(crate) mod source;
mod suppression;
pub(crate) mod typing;
pub(crate) mod view;
pub(crate) mod window;

use serde_json::{Map, Value};

pub(crate) use attribute::{Attribute, Definitions, Fields, Spelling, Substitution};
pub(crate) use derivative::{Derivative, Reverse};
pub(crate) use rule::{Rule, Site, Work};

use crate::error::{Result, bail, suggest};

/// What an op's file needs.
mod prelude {
    pub(super) use std::ops::RangeInclusive;

    pub(super) use super::attribute::{op, words};
    pub(super) use super::derivative::{Derivative, Reverse};
    pub(super) use super::primitive::Primitive;
    pub(super) use super::rule::{Promotion, Rule, Site, Work};
    pub(super) use crate::diagram::check::{self, Check};
    pub(super) use crate::diagram::{Builder, Wire};
    pub(super) use crate::error::{Result, bail, ensure};
    pub(super) use crate::types::{DType, Dim, Relation, Scalar, Shape, Type};
}

/// How an op is explained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// By a diagram of simpler ops.
    Derived,
    /// By the primitives that backends run.
    Basic,
    /// By the interpreter.
    Structural,
}

macro_rules! op_table {
    ($($level:ident { $($module:ident::$op:ident,)* })*) => {
        /// Any op, with its attributes.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Op { $($($op($module::$op),)*)* }

        $($(impl From<$module::$op> for Op {
            fn from(op: $module::$op) -> Op {
                Op::$op(op)
            }
        })*)*

        impl Op {
            /// The names of each op or family of ops in graph files, with the attributes they take.
            pub const TABLE: &[(&[&str], &[&str])] = &[$($(($module::$op::NAMES, $module::$op::KEYS),)*)*];

            pub fn read(name: &str, fields: &Fields) -> Result<Op> {
                $($(if let Some(known) = $module::$op::NAMES.iter().find(|known| **known == name) {
                    let op = fields.refuse_unknown($module::$op::KEYS).and_then(|()| Spelling::read(name, fields));
                    return op.map(Op::$op).map_err(|cause| cause.in_op(known));
                })*)*
                let names = Op::TABLE.iter().flat_map(|(names, _)| names.iter().copied());
                bail!(Graph, "unknown op `{name}`{}", suggest(name, names))
            }

            pub fn name(&self) -> &'static str {
                match self { $($(Op::$op(op) => op.name(),)*)* }
            }

            /// Each attribute, and whether it has its default value.
            pub fn attributes(&self) -> Vec<(&'static str, Value, bool)> {
                match self { $($(Op::$op(op) => op.attributes(),)*)* }
            }

            pub fn substitute(&self, by: Substitution) -> Op {
                match self { $($(Op::$op(op) => Op::$op(op.substitute(by)),)*)* }
            }

            pub fn rule(&self) -> &dyn Rule {
                match self { $($(Op::$op(op) => op,)*)* }
            }

            pub fn level(&self) -> Level {
                match self { $($(Op::$op(_) => Level::$level,)*)* }
            }
        }
    };
}

op_table! {
    Derived {
        activation::Activation,
        activation::Gelu,
        attention::Attention,
        attention::AttentionGradient,
        batch_norm::BatchNorm,
        blocks::BlockMatmul,
        blocks::UnpackBlocks,
        cells::RecurrentAttention,
        cells::RecurrentConv,
        conv::Conv,
        conv_adjoints::ConvFilterGradient,
        conv_adjoints::ConvTranspose,
        cross_entropy::CrossEntropy,
        cumprod::Cumprod,
        dropout::Dropout,
        fourier::CosineWindow,
        fourier::Fft,
        fourier::Stft,
        gather::Gather,
        gather::ScatterAdd,
        grid::AffineGrid,
        grid::GridSample,
        integer::Dequantize,
        integer::IntegerConv,
        integer::IntegerMatmul,
        join::Pad,
        join::Split,
        norm::GroupNorm,
        norm::LayerNorm,
        norm::NormGradient,
        norm::RmsNorm,
        pages::PagedAttention,
        pages::WritePages,
        quantized::QuantizedMatmul,
        random::Draw,
        random::RandomBits,
        reduce::Average,
        reduce::Spread,
        regions::RoiAlign,
        resample::Resample,
        rotary::Rotary,
        routed::RoutedMatmul,
        selection::Compress,
        selection::Nonzero,
        selection::Unique,
        softmax::Softmax,
        suppression::NonMaxSuppression,
        suppression::SurvivingBoxes,
        view::Squeeze,
        window::ExtremeWindowGradient,
    }
    Basic {
        arange::Arange,
        elementwise::Binary,
        elementwise::Cast,
        elementwise::Unary,
        elementwise::Where,
        gather::CheckIndex,
        gather::ScatterAlongAxis,
        gather::TakeAlongAxis,
        join::Concat,
        matmul::Matmul,
        order::ArgExtreme,
        order::TopK,
        reduce::Cumsum,
        reduce::Reduce,
        slice::Narrow,
        slice::Slice,
        source::Const,
        source::DimValue,
        source::Full,
        view::Assume,
        view::Broadcast,
        view::Reshape,
        view::Transpose,
        window::Fold,
        window::ReduceWindow,
        window::Unfold,
    }
    Structural {
        bind::Bind,
        control::Invoke,
        control::If,
        control::Scan,
        control::While,
        primitive::Lowered,
        source::Param,
    }
}

impl Op {
    pub fn attribute(&self, key: &str) -> Option<Value> {
        self.attributes().into_iter().find(|(own, ..)| *own == key).map(|(_, value, _)| value)
    }

    pub fn attribute_map(&self) -> Map<String, Value> {
        self.attributes().into_iter().map(|(key, value, _)| (key.to_owned(), value)).collect()
    }

    /// Any op that runs no definition, by its name and an object of attributes.
    pub fn from_json(name: &str, attributes: &Value) -> Result<Op> {
        let Value::Object(values) = attributes else {
            bail!(Attribute, "the attributes of `{name}` must be a JSON object")
        };
        let definitions = &|_: &str| bail!(Graph, "use the methods of `Scope` to run a definition");
        Op::read(name, &Fields { values, definitions })
    }
}
