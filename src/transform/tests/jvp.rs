//! The laws of `jvp`: it is the limit of differences, and the adjoint of the reverse derivative.

use super::*;
use crate::backend::conformance::{answers, programs};
use crate::{Attention, ErrorKind, nn};

fn float_inputs(diagram: &Diagram) -> Vec<usize> {
    let ports = diagram.inputs();
    (0..ports.len()).filter(|&at| ports[at].ty().dtype().is_float()).collect()
}

/// The sum of the products of two lists' elements, and the sum of those products' sizes.
fn dot(left: &[Tensor], right: &[Tensor]) -> (f64, f64) {
    let products =
        Vec::from_iter(left.iter().flat_map(numbers).zip(right.iter().flat_map(numbers)).map(|(a, b)| a * b));
    (products.iter().sum(), products.iter().map(|product| product.abs()).sum())
}

/// `⟨u, J v⟩ = ⟨Jᵀ u, v⟩`. Gives whether the results and their slopes are finite, so that the two could be compared.
#[track_caller]
fn assert_adjoint(diagram: &Diagram, weights: &Weights, inputs: &[Tensor], rng: &mut Rng) -> bool {
    let (floats, results) = (float_inputs(diagram), run(diagram, weights, inputs));
    let v = Vec::from_iter(floats.iter().map(|&at| random_like(rng, &inputs[at])));
    let u = Vec::from_iter(results.iter().filter(|y| y.dtype().is_float()).map(|y| random_like(rng, y)));
    let (backward, size) = dot(&run(&diagram.reverse_derivative().unwrap(), weights, &[inputs, &u].concat()), &v);
    let dual = diagram.jvp(&input_names(diagram, &floats)).unwrap_or_else(|cause| panic!("{cause}\n{diagram}"));
    let (dual, point) = (saved(&dual), [inputs, &v].concat());
    let outputs = run(&dual, weights, &point);
    assert_close(&outputs[..results.len()], &results, &dual);
    let is_finite = backward.is_finite() && results.iter().flat_map(numbers).all(f64::is_finite);
    let has_halves = inputs.iter().chain(&results).any(|tensor| tensor.dtype().is_half());
    let tolerance = if has_halves { f64::from(half::bf16::EPSILON) } else { 1e-4 };
    for outputs in [outputs, run_on(native(), &dual, weights, &point).unwrap()] {
        let (forward, own_size) = dot(&outputs[results.len()..], &u);
        let agree = (forward - backward).abs() <= tolerance * (1.0 + size + own_size);
        assert!(agree || !is_finite, "{forward} is not {backward} at {inputs:?}\n{dual}");
    }
    is_finite
}

#[test]
fn every_op_has_the_transpose_of_its_reverse_rule() {
    let compared = std::cell::Cell::new(0);
    let subject = |diagram: &Diagram, weights: &Weights, inputs: &[Tensor]| {
        let results = run_on(Ndarray::new(), diagram, weights, inputs)?;
        let is_real = inputs.iter().chain(&results).all(|tensor| tensor.dtype() != DType::C64);
        if diagram.boxes().count() == 1 && is_real && !float_inputs(diagram).is_empty() {
            // The known answers dwell on NaN and the infinities, where a slope says little.
            let ordinary = |x: f64| if x.abs() <= 100.0 { x } else { 0.5 };
            let tamed = |input: &Tensor| match input.dtype().is_float() {
                true => Tensor::from_scalars(
                    input.dtype(),
                    input.shape(),
                    &Vec::from_iter(numbers(input).into_iter().map(|x| ordinary(x).into())),
                ),
                false => Ok(input.clone()),
            };
            let inputs = inputs.iter().map(tamed).collect::<Result<Vec<_>>>()?;
            let is_compared = assert_adjoint(&with_named_ports(diagram), weights, &inputs, &mut Rng::with_seed(0));
            compared.set(compared.get() + usize::from(is_compared));
        }
        Ok(results)
    };
    answers::check(&subject).unwrap();
    assert!(compared.get() > 100, "only {} cases were compared", compared.get());
}

#[test]
fn random_programs_are_adjoint_to_their_reverse_derivatives() {
    for seed in 0..40 {
        let subject = |diagram: &Diagram, weights: &Weights, inputs: &[Tensor]| {
            let (rng, params) = (&mut Rng::with_seed(seed), diagram.params());
            let lifted = diagram.params_as_inputs(&Vec::from_iter(params.iter().map(|param| param.name())))?;
            let values = Vec::from_iter(params.iter().map(|param| random_of(rng, param.ty())));
            assert!(assert_adjoint(&lifted, weights, &[inputs, &values].concat(), rng));
            run_on(Ndarray::new(), diagram, weights, inputs)
        };
        programs::check(&subject, seed).unwrap();
    }
}

/// Moves each float input and param of `f64` in turn, and then all at once.
#[track_caller]
fn assert_differences(diagram: &Diagram, seed: u64) {
    const STEP: f64 = 1e-6;
    let (rng, count) = (&mut Rng::with_seed(seed), diagram.inputs().len());
    let ports = [diagram.inputs(), diagram.params()].concat();
    let point = Vec::from_iter(ports.iter().map(|port| random_of(rng, port.ty())));
    let weights =
        |point: &[Tensor]| ports.iter().map(|port| port.name()).zip(point.iter().cloned()).skip(count).collect();
    let floats = Vec::from_iter((0..ports.len()).filter(|&at| ports[at].ty().dtype().is_float()));
    for moved in floats.chunks(1).chain([&floats[..]]) {
        let directions = Vec::from_iter(moved.iter().map(|&at| random_like(rng, &point[at])));
        let [high, low] = [STEP, -STEP].map(|step| {
            let mut point = point.clone();
            for (&at, direction) in moved.iter().zip(&directions) {
                let elements = numbers(&point[at]).into_iter().zip(numbers(direction)).map(|(x, dx)| x + step * dx);
                point[at] = Tensor::new(direction.shape(), elements.collect()).unwrap();
            }
            let outputs = run(diagram, &weights(&point), &point[..count]);
            Vec::from_iter(outputs.iter().filter(|y| y.dtype().is_float()).flat_map(numbers))
        });
        let dual = saved(&diagram.jvp(&Vec::from_iter(moved.iter().map(|&at| ports[at].name()))).unwrap());
        let outputs = run_on(native(), &dual, &weights(&point), &[&point[..count], &directions].concat()).unwrap();
        let slopes = Vec::from_iter(outputs[diagram.outputs().len()..].iter().flat_map(numbers));
        assert_eq!(slopes.len(), high.len());
        for ((slope, high), low) in slopes.into_iter().zip(high).zip(low) {
            let wanted = (high - low) / (2.0 * STEP);
            assert!(is_close(slope.into(), wanted.into(), 1e-6), "{slope} is not {wanted}\n{dual}");
        }
    }
}

#[test]
fn control_flow_agrees_with_differences() {
    for flow in control_flow() {
        (0..4).for_each(|seed| assert_differences(&flow, seed));
        assert_differences(&flow.vmap(&["x0", "x2"], "b").unwrap(), 4);
        assert_differences(&flow.jvp(&["x1"]).unwrap(), 5);
        super::vmap::assert_law_for_any_inputs(&flow.jvp(&["x1"]).unwrap(), 6);
    }
}

#[test]
fn it_gives_hessian_vector_products_of_a_gradient() {
    let layer = definition("layer", &["f64[1, 2, t, 4]"], |g, x| {
        let [w, gain] = [("w", vec![4, 4]), ("gain", vec![4])]
            .map(|(name, shape)| g.root().typed_param(name, Type::new(DType::F64, shape)));
        let q = x[0].rms_norm(gain, 0.1).matmul(w);
        vec![q.attention(x[0], q.gelu(), None, Attention::default().causal(true)).cumprod(-1)]
    });
    let model = with_loss(&diagram(&["f64[1, 2, t, 4]"], |g, x| g.scope("a").call(&layer, x)));
    for model in [model.checkpoint(&["layer"]).unwrap(), model] {
        assert_differences(&model, 0);
        assert_differences(&model.grad("loss", &["x0", "a.w"]).unwrap(), 1);
    }
}

#[test]
fn computed_sizes_and_custom_ops_pass_tangents() {
    let kept =
        definition("kept", &["f64[n]"], |g, x| g.op("compress", serde_json::json!({}), &[x[0].sin(), x[0].gt(0)]));
    assert_differences(&diagram(&["f64[n]"], |g, x| vec![g.root().checkpoint(&kept, x)[0].exp()]), 0);

    let plain = diagram(&["f64[n]"], |_, x| vec![x[0].exp().log1p()]).custom_op("softplus").unwrap();
    assert_differences(&diagram(&["f64[n]"], |g, x| g.root().call(&plain, x)), 1);

    let rounded = straight_through();
    let dual = diagram(&["f64[1]", "f64[]"], |g, x| g.root().call(&rounded, x)).jvp(&["x1"]).unwrap();
    let outputs = run(&dual, &Weights::new(), &[Tensor::vector(vec![0.6]), Tensor::scalar(1.0), Tensor::scalar(2.0)]);
    assert_eq!(outputs, [vec![0.5], vec![1.2]].map(Tensor::vector));
}

#[test]
fn a_constant_carry_has_no_tangent_to_spoil_the_rest() {
    let step = definition("step", &["f64[]", "f64[]"], |_, x| vec![x[0] + 1.0, x[0].sqrt() * x[1]]);
    let scaled = diagram(&["f64[2]"], |g, x| vec![g.root().scan(&step, &[g.full(DType::F64, (), 0)], x)[1]]);
    let outputs =
        run(&scaled.jvp(&["x0"]).unwrap(), &Weights::new(), &[vec![5.0, 6.0], vec![2.0, 3.0]].map(Tensor::vector));
    assert_eq!(numbers(&outputs[1]), [0.0, 3.0]);
}

#[test]
fn a_layer_and_its_tangent_are_a_few_fused_kernels() {
    let model = diagram(&["f32[n, 16]"], |g, x| vec![nn::linear(g.scope("a"), x[0], 32).tanh()]);
    let steps = kernels(&model.jvp(&["x0"]).unwrap(), &random_weights(&mut Rng::with_seed(0), &model));
    assert!(steps.len() <= 3, "{steps:?}");
}

#[test]
fn mistakes_are_named() {
    let model = diagram(&["f32[n]", "i64[]"], |_, x| vec![x[0].sin().named("inner").cast(DType::C64).abs()]);
    assert_eq!(model.jvp(&["x1"]).unwrap_err().kind(), ErrorKind::DType);
    assert!(model.jvp(&["x"]).unwrap_err().to_string().contains("there is no input, param or wire `x`"));
    assert!(model.jvp(&["inner"]).unwrap_err().to_string().contains("`cut`"));
    let complex = model.jvp(&["x0"]).unwrap_err();
    assert_eq!((complex.kind(), complex.op()), (ErrorKind::Unsupported, Some("cast")));
}
