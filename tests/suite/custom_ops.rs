//! Ops that another crate adds: a body, a derivative and a kernel.

use marline::{
    Builder, Definition, Diagram, Native, Ndarray, Result, Rewrite, Tensor, Weights, WithKernels, nn, verify,
};

use crate::runs::{build, floats, run};
use crate::scratch::assert_refused;

fn cube() -> Definition {
    build(&["f32[n]"], |_, x| vec![x[0] * x[0] * x[0]]).custom_op("cube").unwrap()
}

/// With a slope that no one would derive from the body.
fn cube_of_slope(slope: f64) -> Definition {
    cube().with_derivative(build(&["f32[m]", "f32[m]"], |_, x| vec![x[1] * slope])).unwrap()
}

fn with_power(op: &Definition, power: i32) -> WithKernels<Native> {
    WithKernels::new(Native::new()).kernel(op, move |operands, _| {
        Ok(vec![Tensor::vector(operands[0].as_slice::<f32>()?.iter().map(|x| x.powi(power)).collect())])
    })
}

fn slope_at_two(ops: &[Definition]) -> Result<Vec<f32>> {
    let total =
        build(&["f32[k]"], |g, x| vec![ops.iter().fold(x[0] * 0.0, |sum, op| sum + g.root().call(op, x)[0]).sum(..)]);
    let saved = Diagram::from_json(&total.to_json()?)?;
    run(&saved.grad("y0", &["x0"])?, &[floats([1], &[2.0])])[1].to_vec()
}

#[test]
fn gradients_use_the_given_derivative_or_else_the_bodys() -> Result<()> {
    assert_eq!(slope_at_two(&[cube()])?, [12.0]);
    assert_eq!(slope_at_two(&[cube_of_slope(5.0)])?, [5.0]);
    // Equal bodies on one operand, which are not one op.
    assert_eq!(slope_at_two(&[cube(), cube_of_slope(5.0), cube_of_slope(100.0)])?, [117.0]);
    Ok(())
}

#[test]
fn a_kernel_runs_among_fused_ops_in_gradients_and_from_a_file() -> Result<()> {
    let g = Builder::new();
    let hidden = nn::linear(g.scope("a"), g.input("x", "f32[2]"), 2).gelu();
    let y = nn::linear(g.scope("b"), g.root().call(&cube_of_slope(1.0), &[hidden])[0], 2).relu();
    let diagram = Diagram::from_json(&g.finish([("y", y.sum(..))])?.to_json()?)?;
    let value = |rank| if rank == 2 { floats([2, 2], &[1.0, 0.5, -0.5, 1.0]) } else { floats([2], &[0.25, 1.0]) };
    let weights: Weights = diagram.params().iter().map(|param| (param.name(), value(param.ty().rank()))).collect();
    let (backend, inputs) = (with_power(&cube_of_slope(1.0), 3), [value(1)]);
    let plan = diagram.prepare(backend.clone(), &weights)?.to_string();
    assert!(plan.contains("linear.f32{add gelu}") && plan.contains("= cube("), "{plan}");
    assert!(diagram.grad("y", &["x"])?.prepare(backend.clone(), &weights)?.to_string().contains("= cube("));

    verify(&diagram, &weights, &inputs, backend, Ndarray::new())?;
    let wrong = verify(&diagram, &weights, &inputs, with_power(&cube_of_slope(1.0), 2), Ndarray::new());
    assert_refused(wrong, &["the backends part", "definition=cube"]);
    // The derivative has no bearing on which kernel runs.
    assert!(diagram.prepare(with_power(&cube(), 3), &weights)?.to_string().contains("= cube("));
    Ok(())
}

#[test]
fn a_rule_can_bring_one_in() -> Result<()> {
    let op = cube();
    let rule = Rewrite::new("cube", |[x]| x * x * x, move |[x]| x.builder().root().call(&op, &[x])[0]);
    rule.check()?;
    let diagram = build(&["f32[k]"], |_, x| vec![x[0] * (x[0] * x[0])]).rewrite(&[rule])?.inline()?;
    assert_eq!(diagram.definitions(), [cube()]);
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    assert_refused(build(&[], |g, _| vec![g.param("w", ())]).custom_op("own"), &["`own` reads the param `w`"]);
    let derivative = || build(&["f32[n]", "f32[n]"], |_, x| vec![x[1].sum(..)]);
    assert_refused(cube().with_derivative(derivative()), &["must map (f32[n], f32[n]) to (f32[n])", "gives (f32[])"]);
    assert_refused(cube().with_derivative(cube().diagram().clone()), &["derivative of `cube` must map"]);
    let plain = cube().diagram().clone().define("plain");
    assert_refused(plain.clone().with_derivative(derivative()), &["no custom op"]);

    let diagram = build(&["f32[k]"], |g, x| g.root().call(&cube(), x));
    assert_refused(diagram.prepare(with_power(&plain, 3), &Weights::new()), &["`plain` is no custom op"]);
    let short = WithKernels::new(Native::new()).kernel(&cube(), |_, _| Ok(vec![Tensor::scalar(0f32)]));
    assert_refused(
        diagram.prepare(short, &Weights::new())?.run(&[floats([1], &[1.0])]),
        &["gave (f32[]), not (f32[1])"],
    );
    Ok(())
}
