//! The law of `checkpoint`: the same values and gradients, in less memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::backend::conformance::programs;
use crate::{Attention, Call, Primitive, nn};

const LAYERS: usize = 12;

/// A transformer whose layers are calls.
fn transformer() -> Diagram {
    let layer = definition("layer", &["f32[b, t, 16]"], |g, x| {
        let normed = nn::layer_norm(g.scope("norm"), x[0], 1e-5);
        let [q, k, v] = ["q", "k", "v"].map(|name| nn::split_heads(nn::linear(g.scope(name), normed, 16), 2));
        let h = x[0] + nn::merge_heads(q.attention(k, v, None, Attention::default().causal(true))).dropout(0.1);
        vec![h + nn::linear(g.scope("down"), nn::linear(g.scope("up"), h, 64).gelu(), 16) * 0.1]
    });
    with_loss(&diagram(&["f32[b, t, 16]"], |g, x| {
        (0..LAYERS).fold(x.to_vec(), |x, at| g.root().at(at).call(&layer, &x))
    }))
}

fn param_names(diagram: &Diagram) -> Vec<String> {
    diagram.params().iter().map(|param| param.name().to_owned()).collect()
}

fn gradient(model: &Diagram) -> Diagram {
    model.grad("loss", &param_names(model)).unwrap()
}

/// The plain backend, which notes the most bytes that the results of its primitives have held at once.
#[derive(Clone, Default)]
struct Metered {
    held: Arc<AtomicUsize>,
    peak: Arc<AtomicUsize>,
}

struct Lease(Arc<AtomicUsize>, usize);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl Backend for Metered {
    type Value = (<Ndarray as Backend>::Value, Option<Arc<Lease>>);

    fn upload(&self, tensor: &Tensor) -> Result<Self::Value> {
        Ok((Ndarray::new().upload(tensor)?, None))
    }

    fn download(&self, value: Self::Value) -> Result<Tensor> {
        Ndarray::new().download(value.0)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Self::Value>, call: &Call) -> Result<Self::Value> {
        let (values, leases): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        let value = Ndarray::new().apply(primitive, values, call)?;
        if primitive.is_view() {
            return Ok((value, leases[0].clone()));
        }
        let bytes = call.shape().iter().product::<usize>() * call.dtype().size();
        self.peak.fetch_max(self.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Ok((value, Some(Arc::new(Lease(self.held.clone(), bytes)))))
    }
}

/// The most bytes that the native plan's kernels have given and later steps have yet to read.
fn planned_peak(diagram: &Diagram, weights: &Weights) -> usize {
    let plan = diagram.prepare(native(), weights).unwrap().to_string();
    let lines = Vec::from_iter(plan.lines().skip(1));
    // Each name's buffer, as a position in `spans`: its bytes, and the first and last lines on which it is alive.
    let (mut buffers, mut spans) = (HashMap::<&str, usize>::new(), Vec::<(usize, usize, usize)>::new());
    for (at, line) in lines.iter().enumerate() {
        let (results, step) = line.trim().split_once(" = ").unwrap_or(("", line));
        let words = Vec::from_iter(step.split(['(', ')', ',', ' ']).filter(|word| !word.is_empty()));
        words.iter().skip(1).filter_map(|word| buffers.get(word)).for_each(|&buffer| spans[buffer].2 = at);
        for (name, ty) in
            results.split_inclusive(']').filter_map(|result| result.trim_start_matches(", ").split_once(": "))
        {
            if ["after", "reshape", "permute", "broadcast", "slice"].contains(&words[0]) {
                buffers.extend(buffers.get(words[1]).map(|&buffer| (name, buffer)));
                continue;
            }
            let ty: Type = ty.parse().unwrap();
            buffers.insert(name, spans.len());
            spans.push((ty.count().evaluate(&|_| Some(32)).unwrap() as usize * ty.dtype().size(), at, at));
        }
    }
    let held = |at: usize| spans.iter().filter(|span| (span.1..=span.2).contains(&at)).map(|span| span.0).sum();
    (0..lines.len()).map(held).max().unwrap()
}

#[test]
fn peak_memory_falls_and_the_gradients_stay() {
    let (rng, model) = (&mut Rng::with_seed(0), transformer());
    let (weights, inputs) = (random_weights(rng, &model), [random(rng, DType::F32, &[8, 16, 16])]);
    let plain = gradient(&model);
    // The mark survives a graph file, and so does the gradient's recomputation.
    let frugal = saved(&gradient(&saved(&model.checkpoint(&["layer"]).unwrap())));
    let [(before, wanted), (after, got)] = [&plain, &frugal].map(|gradient| {
        let meter = Metered::default();
        let outputs = run_on(meter.clone(), gradient, &weights, &inputs).unwrap();
        (meter.peak.load(Relaxed), outputs)
    });
    println!("measured: {before} -> {after}");
    assert!(after * 4 < before, "{before} bytes have become {after}");
    assert_close(&got, &wanted, &frugal);
    let [wanted, got] = [&plain, &frugal].map(|gradient| run_on(native(), gradient, &weights, &inputs).unwrap());
    assert_close(&got, &wanted, &frugal);
}

#[test]
fn fusion_and_other_transformations_do_not_undo_it() {
    let model = transformer();
    let weights = random_weights(&mut Rng::with_seed(0), &model);
    type Pipeline = fn(&Diagram) -> Diagram;
    let pipelines: [(&str, Pipeline); 6] = [
        ("grad", gradient),
        ("frozen", |model| model.grad("loss", &["x0"]).unwrap()),
        ("training", |model| {
            let names = param_names(model);
            model.in_training().unwrap().params_as_inputs(&names).unwrap().grad("loss", &names).unwrap()
        }),
        ("vmap of grad", |model| gradient(model).vmap(&["x0"], 2).unwrap()),
        ("grad of vmap", |model| gradient(&with_loss(&model.vmap(&["x0"], 2).unwrap()))),
        ("jvp of grad", |model| gradient(model).jvp(&["x0"]).unwrap()),
    ];
    let marked = model.checkpoint(&["layer"]).unwrap();
    for (name, pipeline) in pipelines {
        let [before, after] = [&model, &marked].map(|model| planned_peak(&pipeline(model), &weights));
        println!("{name}: {before} -> {after}");
        assert!(after * 3 < before, "in {name}, {before} bytes have become {after}");
    }
}

#[test]
fn it_costs_a_forward_pass_nothing() {
    let model = transformer();
    let weights = random_weights(&mut Rng::with_seed(0), &model);
    assert_eq!(kernels(&model.checkpoint(&["layer"]).unwrap(), &weights), kernels(&model, &weights));
}

#[test]
fn a_recomputed_dropout_draws_the_same_mask() {
    let (rng, model) = (&mut Rng::with_seed(0), transformer());
    let training = model.checkpoint(&["layer"]).unwrap().in_training().unwrap();
    let flat = training.inline_unless(&|_, _, _| false).unwrap();
    let (weights, inputs) = (random_weights(rng, &model), random_inputs(rng, &training));
    let [got, wanted] = [&training, &flat]
        .map(|model| run_on(native(), &model.grad("loss", &["x0", "3.v.weight"]).unwrap(), &weights, &inputs).unwrap());
    assert_close(&got, &wanted, &training);
}

/// The diagram as a checkpoint within a checkpoint, whose params have the same names.
fn nested(diagram: &Diagram) -> Diagram {
    let called = |inner: &Diagram| {
        let g = Builder::new();
        let results = g.root().checkpoint(&inner.clone().define("inner"), &g.inputs_of(inner));
        g.finish(inner.outputs().iter().map(|port| port.name()).zip(results)).unwrap()
    };
    called(&called(diagram))
}

#[track_caller]
fn assert_same_gradients(diagram: &Diagram, weights: &Weights, inputs: &[Tensor]) {
    let floats = diagram.inputs().into_iter().filter(|port| port.ty().dtype().is_float());
    // Half of the params stay frozen.
    let ports = Vec::from_iter(floats.chain(diagram.params().into_iter().step_by(2)));
    let names = Vec::from_iter(ports.iter().map(|port| port.name()));
    let [plain, frugal] = [diagram, &nested(diagram)].map(|model| with_loss(model).grad("loss", &names).unwrap());
    assert!(frugal.boxes().any(|operation| operation.name() == "after"));
    assert_close(
        &run_on(native(), &frugal, weights, inputs).unwrap(),
        &run_on(native(), &plain, weights, inputs).unwrap(),
        &frugal,
    );
}

#[test]
fn random_programs_keep_their_gradients() {
    for seed in 0..30 {
        let subject = |diagram: &Diagram, weights: &Weights, inputs: &[Tensor]| {
            assert_same_gradients(diagram, weights, inputs);
            run_on(Ndarray::new(), diagram, weights, inputs)
        };
        programs::check(&subject, seed).unwrap();
    }
}

#[test]
fn control_flow_custom_ops_and_computed_sizes_keep_their_gradients() {
    let (rng, rounded) = (&mut Rng::with_seed(0), straight_through());
    let custom = diagram(&["f64[m]", "f64[]"], |g, x| g.root().checkpoint(&rounded, x));
    let kept = diagram(&["f64[n]"], |g, x| g.op("compress", serde_json::json!({}), &[x[0].sin(), x[0].gt(0)]));
    let layer = definition("layer", &["f32[4]"], |g, x| vec![nn::linear(g.root(), x[0], 4).tanh()]);
    let cell = definition("cell", &["f32[4]", "f32[4]"], |g, x| g.scope("inner").call(&layer, &[x[0] + x[1]]));
    let in_loop = diagram(&["f32[4]", "f32[t, 4]"], |g, x| g.scope("outer").scan(&cell, &x[..1], &x[1..]));
    let marked = in_loop.checkpoint(&["layer"]).unwrap();
    for source in control_flow().into_iter().take(2).chain([custom, kept, marked.clone()]) {
        assert_same_gradients(&source, &random_weights(rng, &source), &random_inputs(rng, &source));
    }
    let (weights, inputs) = (random_weights(rng, &in_loop), random_inputs(rng, &in_loop));
    let [plain, frugal] = [&in_loop, &marked].map(|model| gradient(&with_loss(model)));
    assert!(frugal.to_json().unwrap().contains("\"after\""));
    assert_close(&run(&frugal, &weights, &inputs), &run(&plain, &weights, &inputs), &frugal);
}

#[test]
fn marking_by_name_is_marking_each_call() {
    let layer = definition("layer", &["f32[n]"], |_, x| vec![x[0].sin()]);
    let plain = diagram(&["f32[n]"], |g, x| g.root().call(&layer, x));
    let marked = diagram(&["f32[n]"], |g, x| g.root().checkpoint(&layer, x));
    assert!(plain.checkpoint(&["layer"]).unwrap().equivalent(&marked) && !plain.equivalent(&marked));
    assert!(marked.inline().unwrap().equivalent(&marked));

    let refusal = |diagram: &Diagram, name: &str| diagram.checkpoint(&[name]).unwrap_err().to_string();
    assert_eq!(refusal(&plain, "layers"), "there is no call of `layers`; did you mean `layer`?");
    assert_eq!(refusal(&plain, "x"), "there is no call of `x`; there are calls of layer");
    assert_eq!(refusal(layer.diagram(), "x"), "there is no call of `x`: the diagram has no calls");
}
