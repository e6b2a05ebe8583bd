//! A third backend: loops of its own for the common f32 primitives, kernels for softmax and for elementwise regions,
//! and the host for the rest.
//! It passes the conformance suite, then classifies the held-out digits.

use std::path::Path;

use marline::fusion::{Claim, Compiler, Compilers, Formula, Function, Invocation, Kernel, OpGroup, Region, Signature};
use marline::{Backend, Call, DType, Diagram, MapOp, Ndarray, Primitive, ReduceOp, Result, Tensor, Weights};

#[derive(Clone)]
struct Loops;

impl Backend for Loops {
    // A real device would keep a handle to its own memory here.
    type Value = Tensor;

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.clone())
    }

    fn download(&self, value: Tensor) -> Result<Tensor> {
        Ok(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Tensor>, call: &Call) -> Result<Tensor> {
        if let Primitive::Reshape = primitive {
            return operands[0].reshaped(call.shape());
        }
        let floats: Option<Vec<_>> = operands.iter().map(Floats::of).collect();
        match floats.filter(|_| call.dtype() == DType::F32).and_then(|floats| kernel(primitive, &floats, call.shape()))
        {
            Some(elements) => Tensor::new(call.shape(), elements),
            None => call.on_host(self, primitive, operands),
        }
    }

    fn compilers(&self) -> Result<Compilers<'_, Tensor>> {
        Ok(vec![Box::new(Loops)])
    }
}

impl Compiler<Tensor> for Loops {
    fn claim(&self, op: &Signature) -> Claim {
        let is_on_rows = || op.attribute("axis") == Some((-1).into()) && op.operand_types()[0].dtype() == DType::F32;
        if op.name() == "softmax" && is_on_rows() { Claim::Op } else { Claim::Nothing }
    }

    fn compile_ops(&mut self, _: &mut OpGroup<Tensor>) -> Result<Box<dyn Kernel<Tensor>>> {
        Ok(Box::new(Softmax))
    }

    fn computes(&self, function: Function) -> bool {
        matches!(function, Function::Map(op) if unary(op).is_some() || binary(op).is_some())
    }

    fn compile_region(&mut self, region: &Region) -> Result<Box<dyn Kernel<Tensor>>> {
        Ok(Box::new(Elementwise(region.formula().clone())))
    }
}

/// One op, in place of its five primitives.
struct Softmax;

impl Kernel<Tensor> for Softmax {
    fn name(&self) -> String {
        "softmax".to_owned()
    }

    fn run(&self, operands: Vec<Tensor>, _: &Invocation) -> Result<Vec<Tensor>> {
        let (mut elements, shape) = (operands[0].to_vec::<f32>()?, operands[0].shape());
        for row in elements.chunks_mut(shape[shape.len() - 1].max(1)) {
            let peak = row.iter().copied().fold(f32::NEG_INFINITY, maximum);
            row.iter_mut().for_each(|x| *x = (*x - peak).exp());
            let total = pairwise_sum(row);
            row.iter_mut().for_each(|x| *x /= total);
        }
        Ok(vec![Tensor::new(shape, elements)?])
    }
}

/// A whole region in one pass, with no tensor in between. A GPU would write a shader from the formula instead.
struct Elementwise(Formula);

impl Kernel<Tensor> for Elementwise {
    fn name(&self) -> String {
        format!("region of {}", self.0.terms().len())
    }

    fn run(&self, operands: Vec<Tensor>, invocation: &Invocation) -> Result<Vec<Tensor>> {
        let shape = invocation.results()[0].shape();
        let inputs: Vec<Vec<f32>> = operands.iter().filter_map(Floats::of).map(|x| x.broadcast(shape)).collect();
        let element = |position: usize| {
            let mut values: Vec<f32> = inputs.iter().map(|input| input[position]).collect();
            for term in self.0.terms() {
                let Function::Map(op) = term.function else { return None };
                values.push(match term.operands[..] {
                    [a, b] => binary(op)?(values[a], values[b]),
                    _ => unary(op)?(values[term.operands[0]]),
                });
            }
            values.pop()
        };
        Ok(vec![Tensor::new(shape, (0..shape.iter().product()).filter_map(element).collect())?])
    }
}

/// An f32 operand that is not empty, in row-major order.
struct Floats<'a> {
    elements: &'a [f32],
    shape: &'a [usize],
}

impl Floats<'_> {
    fn of(tensor: &Tensor) -> Option<Floats<'_>> {
        let elements = tensor.as_slice().ok().filter(|elements| !elements.is_empty())?;
        Some(Floats { elements, shape: tensor.shape() })
    }

    fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }

    /// The elements met by walking `shape` with these strides.
    fn walk(&self, shape: &[usize], strides: impl Iterator<Item = usize>) -> Vec<f32> {
        let positions = shape.iter().zip(strides).fold(vec![0], |starts: Vec<usize>, (&size, stride)| {
            starts.iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect()
        });
        positions.into_iter().map(|position| self.elements[position]).collect()
    }

    fn broadcast(&self, shape: &[usize]) -> Vec<f32> {
        let own = (0..self.shape.len()).map(|axis| if self.shape[axis] == 1 { 0 } else { self.stride(axis) });
        self.walk(shape, std::iter::repeat_n(0, shape.len() - self.shape.len()).chain(own))
    }

    fn permuted(&self, order: &[usize]) -> Vec<f32> {
        let shape: Vec<usize> = order.iter().map(|&axis| self.shape[axis]).collect();
        self.walk(&shape, order.iter().map(|&axis| self.stride(axis)))
    }
}

/// The result's elements, or `None` for a primitive that has no loop here.
fn kernel(primitive: &Primitive, operands: &[Floats], shape: &[usize]) -> Option<Vec<f32>> {
    Some(match (primitive, operands) {
        (Primitive::Map(op), [x]) => x.elements.iter().copied().map(unary(*op)?).collect(),
        (Primitive::Map(op), [a, b]) => {
            let function = binary(*op)?;
            a.elements.iter().zip(b.elements).map(|(&a, &b)| function(a, b)).collect()
        }
        (Primitive::Permute(order), [x]) => x.permuted(order),
        (Primitive::Broadcast, [x]) => x.broadcast(shape),
        (Primitive::Reduce { op, axes, .. }, [x]) => {
            let kept = (0..x.shape.len()).filter(|axis| !axes.contains(axis));
            let rows = x.permuted(&Vec::from_iter(kept.chain(axes.iter().copied())));
            rows.chunks(axes.iter().map(|&axis| x.shape[axis]).product()).map(reduction(*op)?).collect()
        }
        (Primitive::Matmul, [a, b]) => matmul(a, b),
        _ => return None,
    })
}

fn unary(op: MapOp) -> Option<fn(f32) -> f32> {
    Some(match op {
        MapOp::Neg => |x| -x,
        MapOp::Abs => f32::abs,
        MapOp::Exp => f32::exp,
        MapOp::Log => f32::ln,
        MapOp::Sqrt => f32::sqrt,
        MapOp::Tanh => f32::tanh,
        _ => return None,
    })
}

fn binary(op: MapOp) -> Option<fn(f32, f32) -> f32> {
    Some(match op {
        MapOp::Add => |a, b| a + b,
        MapOp::Sub => |a, b| a - b,
        MapOp::Mul => |a, b| a * b,
        MapOp::Div => |a, b| a / b,
        MapOp::Maximum => maximum,
        _ => return None,
    })
}

fn reduction(op: ReduceOp) -> Option<fn(&[f32]) -> f32> {
    Some(match op {
        ReduceOp::Sum => pairwise_sum,
        ReduceOp::Max => |row| row.iter().copied().fold(f32::NEG_INFINITY, maximum),
        _ => return None,
    })
}

/// NaN has to win, and `f32::max` drops it.
fn maximum(a: f32, b: f32) -> f32 {
    if a >= b || a.is_nan() { a } else { b }
}

fn pairwise_sum(row: &[f32]) -> f32 {
    if row.len() <= 8 {
        return row.iter().sum();
    }
    let (left, right) = row.split_at(row.len() / 2);
    pairwise_sum(left) + pairwise_sum(right)
}

/// `[batch.., m, k]` times `[batch.., k, n]`. The interpreter has broadcast the batch axes already.
fn matmul(a: &Floats, b: &Floats) -> Vec<f32> {
    let last = a.shape.len() - 1;
    let (m, k, n) = (a.shape[last - 1], a.shape[last], b.shape[last]);
    let mut result = vec![0.0; a.elements.len() / k * n];
    for (index, (sums, row)) in result.chunks_mut(n).zip(a.elements.chunks(k)).enumerate() {
        for (factor, b_row) in row.iter().zip(b.elements[index / m * k * n..].chunks(n)) {
            sums.iter_mut().zip(b_row).for_each(|(sum, element)| *sum += factor * element);
        }
    }
    result
}

fn main() -> Result<()> {
    marline::conformance::check(Loops)?;
    println!("the conformance suite passes");

    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("models/digits");
    let diagram = Diagram::load(folder.join("classifier.json"))?;
    let (weights, data) =
        (Weights::open(folder.join("weights.safetensors"))?, Weights::open(folder.join("held-out.npz"))?);
    let pixels = [marline::files::read_input(folder.join("held-out.npz"), "pixels", diagram.inputs()[0].ty())?];

    let errors = marline::verify(&diagram, &weights, &pixels, Loops, Ndarray::new())?;
    println!("the logits are within {:.1e} of the ndarray backend's", errors[0]);

    let (outputs, labels) = (diagram.prepare(Loops, &weights)?.run(&pixels)?, data.get("label")?);
    let right = outputs[1].scalars().zip(labels.scalars()).filter(|(digit, label)| digit == label).count();
    println!("{right} of {} held-out digits are right", labels.len());
    Ok(())
}
