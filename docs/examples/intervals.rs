//! Interval arithmetic as a functor: proves that noise in the pixels cannot change the digit classifier's answer.
//!
//! Each float wire becomes two, a lower and an upper bound. The bounds are those of exact arithmetic: they are not
//! widened for rounding.

use marline::{
    Builder, Diagram, Error, ErrorKind, Functor, Ndarray, OpImage, Result, SourceOp, Tensor, Type, Weights, Wire,
    keepdims,
};

struct Intervals;

impl Functor for Intervals {
    fn map_type(&self, ty: &Type) -> Vec<Type> {
        vec![ty.clone(); if ty.dtype().is_float() { 2 } else { 1 }]
    }

    fn port_name(&self, name: &str, index: usize, count: usize) -> String {
        if count == 2 { format!("{name}.{}", ["low", "high"][index]) } else { name.to_owned() }
    }

    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let apply = |operands: &[Wire<'g>]| source.apply(operands)[0];
        Ok(OpImage::wires(match (source.name(), &source.operands().concat()[..]) {
            ("param" | "full" | "const", []) => vec![apply(&[]); self.map_type(&source.result_types()[0]).len()],
            // What never decreases maps bounds to bounds. `relu` needs no rule: it is defined by `maximum`.
            ("transpose" | "reshape", &[low, high]) => vec![apply(&[low]), apply(&[high])],
            ("add" | "maximum", &[a, b, c, d]) => vec![apply(&[a, c]), apply(&[b, d])],
            ("div", &[a, b, c, d]) => {
                let (corners, may_be_zero) = ([a / c, a / d, b / c, b / d].into_iter(), (c * d).le(0.0));
                let (low, high) = corners.fold((a / c, a / c), |(low, high), x| (low.minimum(x), high.maximum(x)));
                vec![may_be_zero.select(f64::NEG_INFINITY, low), may_be_zero.select(f64::INFINITY, high)]
            }
            ("matmul", &[a, b, c, d]) => {
                let (x, dx, w, dw) = ((a + b) / 2.0, (b - a) / 2.0, (c + d) / 2.0, (d - c) / 2.0);
                let (centre, radius) = (x.matmul(w), dx.matmul(w.abs() + dw) + x.abs().matmul(dw));
                vec![centre - radius, centre + radius]
            }
            // The position, if no other can reach its lower bound, and else -1.
            ("argmax", &[low, high]) if source.attribute("axis") == Some((-1).into()) => {
                vec![high.ge(low.max(keepdims(-1))).sum(-1).eq(1).select(apply(&[low]), -1)]
            }
            _ => return Ok(OpImage::expand()),
        }))
    }
}

/// `pixels → pixels - noise ⊗ pixels + noise`, within the range that a pixel has.
fn blur(noise: f64) -> Result<Diagram> {
    let g = Builder::new();
    let pixels = g.input("pixels", "f32[batch, 64]");
    g.finish([("low", (pixels - noise).maximum(0.0)), ("high", (pixels + noise).minimum(16.0))])
}

fn main() -> Result<()> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/models/digits");
    let weights = Weights::open(format!("{folder}/weights.safetensors"))?;
    let data = Weights::open(format!("{folder}/held-out.npz"))?;
    let (pixels, labels) = ([data.get("pixels")?], data.get("label")?);
    let run = |diagram: &Diagram| -> Result<Vec<Tensor>> { diagram.prepare(Ndarray::new(), &weights)?.run(&pixels) };

    let classifier = Diagram::load(format!("{folder}/classifier.json"))?;
    let bounded = classifier.map(&Intervals)?;
    for noise in [0.0, 0.1, 0.25, 0.5, 1.0] {
        let bounds = run(&blur(noise)?.then(&bounded)?)?;
        let proved =
            bounds[2].as_slice::<i64>()?.iter().zip(labels.as_slice::<i64>()?).filter(|(digit, label)| digit == label);
        println!(
            "noise of {noise:<4} in every pixel: {} of {} digits are provably right",
            proved.count(),
            labels.len()
        );

        // One case of what the bounds promise: every pixel as bright as the noise allows.
        let brightest = Diagram::wiring(&vec![classifier.inputs()[0].ty().clone(); 2], &[1])?;
        let logits = &run(&blur(noise)?.then(&brightest)?.then(&classifier)?)?[0];
        let [low, high, logits] = [bounds[0].as_slice::<f32>()?, bounds[1].as_slice()?, logits.as_slice()?];
        if (0..logits.len()).any(|i| !(low[i] - 1e-4..=high[i] + 1e-4).contains(&logits[i])) {
            return Err(Error::new(ErrorKind::Value, "a logit lies outside its bounds"));
        }
    }
    Ok(())
}
