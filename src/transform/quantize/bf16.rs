//! Factors rounded to `bf16`. The rounding is in the diagram, so every backend and processor computes the same function.

use half::{bf16, f16};

use super::names::BF16 as SUFFIX;
use crate::diagram::{Diagram, Wire};
use crate::error::Result;
use crate::ops::conv::Conv;
use crate::tensor::Tensor;
use crate::transform::{Match, Rewrite};
use crate::types::{DType, Dim};

/// The relative error of a product whose factors both keep eight bits, with room to spare.
const ERROR: f64 = 0.01;

pub(super) fn products() -> Vec<Rewrite> {
    fn matrix<'g>(found: &Match<'_, 'g>, w: Wire<'g>) -> Option<Wire<'g>> {
        (w.rank() == 2).then(|| Some(narrow(found, w)?.cast(DType::F32)))?
    }
    fn conv<'g>(found: &Match<'_, 'g>, x: Wire<'g>, w: Wire<'g>, bias: &[Wire<'g>]) -> Option<Wire<'g>> {
        // A depthwise filter has no pairs of channels to multiply at once.
        let w = (w.dim(1) != Dim::ONE).then(|| narrow(found, w))??;
        Some(found.apply("conv", &[&[rounded(x)?, w.cast(DType::F32)], bias].concat()))
    }
    let rules = [
        Rewrite::with_match(
            "bf16",
            |[x, w]| x.matmul(w.t()),
            |found, [x, w]| Some(rounded(x)?.matmul(matrix(found, w)?.t())),
        )
        .example(["f32[3, 64]", "f32[9, 64]"]),
        Rewrite::with_match("bf16", |[x, w]| x.matmul(w), |found, [x, w]| Some(rounded(x)?.matmul(matrix(found, w)?)))
            .example(["f32[3, 64]", "f32[64, 9]"]),
        Rewrite::with_match(
            "bf16",
            |[x, w, choices]| x.routed_matmul(w, choices),
            |found, [x, w, choices]| Some(rounded(x)?.routed_matmul(narrow(found, w)?.cast(DType::F32), choices)),
        )
        .example(["f32[3, 1, 64]", "f32[9, 5, 64]", "i64[3, 2]"]),
        Rewrite::with_match("bf16", |[x, w]| x.conv(w, None, Conv::default()), |found, [x, w]| conv(found, x, w, &[]))
            .for_any("conv")
            .example(["f32[2, 8, 9]", "f32[4, 8, 3]"]),
        Rewrite::with_match(
            "bf16",
            |[x, w, b]| x.conv(w, Some(b), Conv::default()),
            |found, [x, w, b]| conv(found, x, w, &[b]),
        )
        .for_any("conv")
        .example(["f32[2, 8, 9]", "f32[4, 8, 3]", "f32[4]"]),
    ];
    rules.map(|rule| rule.approximate(ERROR)).into()
}

/// An embedding reads the narrow form of its table, if a product of `diagram` does.
pub(super) fn tied_lookup(diagram: &Diagram) -> Rewrite {
    let params = diagram.graph().params().clone();
    let rule = Rewrite::with_match(
        "bf16 lookup",
        |[table, ids]| table.gather(ids, 0),
        move |found, [table, ids]| {
            params.get(&format!("{}{SUFFIX}", found.param(table)?))?;
            Some(narrow(found, table)?.gather(ids, 0).cast(DType::F32))
        },
    );
    rule.approximate(ERROR)
}

fn rounded(x: Wire) -> Option<Wire> {
    (x.dtype() == DType::F32).then(|| x.cast(DType::BF16).cast(DType::F32))
}

/// An `f32` param as a `bf16` one.
fn narrow<'g>(found: &Match<'_, 'g>, w: Wire<'g>) -> Option<Wire<'g>> {
    let ty = (w.dtype() == DType::F32).then(|| w.ty().with_dtype(DType::BF16))?;
    found.derive_shared_param(w, SUFFIX, ty, |stored| match stored[0].dtype() {
        DType::BF16 => Ok(stored[0].clone()),
        DType::F16 => round_all::<f16>(&stored[0]),
        _ => round_all::<f32>(&stored[0]),
    })
}

fn round_all<T: bytemuck::Pod + Into<f32>>(tensor: &Tensor) -> Result<Tensor> {
    let elements = bytemuck::cast_slice::<u8, T>(tensor.as_bytes()).iter();
    Tensor::new(tensor.shape(), crate::tensor::working::collect(elements.map(|&x| bf16::from_f32(x.into())))?)
}
