//! Backends that are made of another's parts.

use marline::fusion::{Claim, Compiler, Compilers, Function, Invocation, Kernel, OpGroup, Region, Signature};
use marline::{
    Backend, Call, Diagram, Error, ErrorKind, Native, Plan, Primitive, Result, Tensor, Weights, WithKernels,
    conformance, nn,
};

use crate::runs::{build, counting};
use crate::scratch::assert_refused;

type Value = <Native as Backend>::Value;

/// `Native`, with its compiler changed.
#[derive(Clone)]
struct Wrapper(Native, for<'a> fn(Boxed<'a>) -> Boxed<'a>);

type Boxed<'a> = Box<dyn Compiler<Value> + 'a>;

impl Backend for Wrapper {
    type Value = Value;

    fn upload(&self, tensor: &Tensor) -> Result<Value> {
        self.0.upload(tensor)
    }

    fn download(&self, value: Value) -> Result<Tensor> {
        self.0.download(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Value>, call: &Call) -> Result<Value> {
        self.0.apply(primitive, operands, call)
    }

    fn compilers(&self) -> Result<Compilers<'_, Value>> {
        Ok(self.0.compilers()?.into_iter().map(self.1).collect())
    }
}

fn block() -> (Diagram, Weights) {
    let diagram = build(&["f32[1, n, 8]"], |g, x| {
        let normed = nn::rms_norm(g.scope("norm"), x[0], 1e-5);
        let [q, k, v] = ["q", "k", "v"].map(|name| nn::split_heads(nn::linear(g.scope(name), normed, 8), 2));
        vec![(nn::merge_heads(q.attention(k, v, None, Default::default())) + x[0]).gelu()]
    });
    let value = |rank| if rank == 2 { counting([8, 8]) } else { counting([8]) };
    let weights = diagram.params().iter().map(|param| (param.name(), value(param.ty().rank()))).collect();
    (diagram, weights)
}

#[test]
fn one_that_forwards_has_the_same_plan() -> Result<()> {
    let (diagram, weights) = block();
    let plan = diagram.prepare(Wrapper(Native::new(), |same| same), &weights)?.to_string();
    assert_eq!(plan, diagram.prepare(Native::new(), &weights)?.to_string());
    assert!(plan.contains("linear.f32{add}+linear.f32{add}+linear.f32{add}") && plan.contains("attention("), "{plan}");
    Ok(())
}

/// Passes on less than the inner compiler claims, or more, or meddles with its kernels' operands.
struct Changed<'a> {
    inner: Box<dyn Compiler<Value> + 'a>,
    claim: fn(Claim, &Signature) -> Claim,
    swaps_operands: bool,
}

impl Compiler<Value> for Changed<'_> {
    fn claim(&self, op: &Signature) -> Claim {
        (self.claim)(self.inner.claim(op), op)
    }

    fn computes(&self, function: Function) -> bool {
        matches!(function, Function::Map(_))
    }

    fn compile_ops(&mut self, group: &mut OpGroup<Value>) -> Result<Box<dyn Kernel<Value>>> {
        let kernel = self.inner.compile_ops(group)?;
        Ok(if self.swaps_operands { Box::new(Swapped(kernel)) } else { kernel })
    }

    fn compile_region(&mut self, region: &Region) -> Result<Box<dyn Kernel<Value>>> {
        self.inner.compile_region(region)
    }
}

struct Swapped(Box<dyn Kernel<Value>>);

impl Kernel<Value> for Swapped {
    fn name(&self) -> String {
        self.0.name()
    }

    fn run(&self, mut operands: Vec<Value>, invocation: &Invocation) -> Result<Vec<Value>> {
        operands.reverse();
        self.0.run(operands, invocation)
    }
}

#[test]
fn one_that_takes_less_is_given_less() -> Result<()> {
    let backend = Wrapper(Native::new(), |inner| {
        Box::new(Changed { inner, claim: |claim, _| claim.min(Claim::Op), swaps_operands: false })
    });
    let (diagram, weights) = block();
    let plan = diagram.prepare(backend.clone(), &weights)?.to_string();
    assert!(plan.contains("= linear.f32(") && plan.contains("erf") && !plan.contains("gelu"), "{plan}");
    conformance::check_programs(backend, 0..10)
}

#[test]
fn the_native_kernels_refuse_what_they_were_not_made_for() -> Result<()> {
    let (diagram, weights) = block();
    let meddling =
        Wrapper(Native::new(), |inner| Box::new(Changed { inner, claim: |claim, _| claim, swaps_operands: true }));
    assert_refused(diagram.prepare(meddling, &weights)?.run(&[counting([1, 3, 8])]), &["wrong operands"]);
    let greedy = Wrapper(Native::new(), |inner| {
        let claim = |claim, op: &Signature| if op.name() == "matmul" { Claim::Op } else { claim };
        Box::new(Changed { inner, claim, swaps_operands: false })
    });
    let halves = build(&["f16[2, 2]"], |_, x| vec![x[0].matmul(x[0])]);
    assert_refused(halves.prepare(greedy, &Weights::new()), &["has not claimed this `matmul`"]);
    Ok(())
}

#[test]
fn a_step_that_frees_memory_runs_as_soon_as_it_can() -> Result<()> {
    let diagram = build(&["f32[n, 64]"], |_, x| {
        let sums: Vec<_> = (0..2).map(|axis| x[0].cumsum(axis)).collect();
        sums.iter().map(|sums| sums.max(..)).collect()
    });
    let plan = diagram.prepare(Native::new(), &Weights::new())?.to_string();
    assert!(plan.find("reduce.max") < plan.rfind("cumulate"), "{plan}");
    Ok(())
}

/// Takes `softmax`, and makes a mistake.
enum Faulty {
    TakesAbsentOperand,
    GivesAScalar,
}

impl Compiler<Value> for Faulty {
    fn claim(&self, op: &Signature) -> Claim {
        if op.name() == "softmax" { Claim::Op } else { Claim::Nothing }
    }

    fn compile_ops(&mut self, group: &mut OpGroup<Value>) -> Result<Box<dyn Kernel<Value>>> {
        if let Faulty::TakesAbsentOperand = self {
            group.take_constant(0, 1)?;
        }
        Ok(Box::new(Faulty::GivesAScalar))
    }
}

impl Kernel<Value> for Faulty {
    fn name(&self) -> String {
        "faulty".into()
    }

    fn run(&self, _: Vec<Value>, _: &Invocation) -> Result<Vec<Value>> {
        Ok(vec![Native::new().upload(&Tensor::scalar(0f32))?])
    }
}

#[test]
fn a_compilers_mistakes_are_errors() -> Result<()> {
    let diagram = build(&["f32[n]"], |_, x| vec![x[0].softmax(0)]);
    let greedy = Wrapper(Native::new(), |_| Box::new(Faulty::TakesAbsentOperand));
    assert_refused(diagram.prepare(greedy, &Weights::new()), &["operand 1"]);
    let careless = Wrapper(Native::new(), |_| Box::new(Faulty::GivesAScalar));
    assert_refused(diagram.prepare(careless, &Weights::new())?.run(&[counting([3])]), &["gave f32[]", "f32[3]"]);
    Ok(())
}

/// Refuses every diagram.
struct Unwilling;

impl Backend for Unwilling {
    type Value = Tensor;

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.clone())
    }

    fn download(&self, value: Tensor) -> Result<Tensor> {
        Ok(value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Tensor>, call: &Call) -> Result<Tensor> {
        call.on_host(self, primitive, operands)
    }

    fn rewrite(&self, _: &mut Plan<Self>) -> Result<()> {
        Err(Error::new(ErrorKind::Backend, "unwilling"))
    }
}

#[test]
fn a_backend_with_kernels_may_still_refuse_a_diagram() {
    let (diagram, weights) = block();
    assert_refused(diagram.prepare(WithKernels::new(Unwilling), &weights), &["unwilling"]);
}
