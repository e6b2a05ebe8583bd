//! The law of `vmap`: a run on a batch is the stack of the runs on its examples.

use super::*;
use crate::backend::conformance::{answers, programs};
use crate::{Attention, Conv, Dim, ErrorKind, Pool, Window, nn};

/// Maps the inputs at `mapped` over the `examples`. The other inputs are those of `first`.
#[track_caller]
fn assert_law_on<B: Backend + Clone>(
    backend: B,
    [diagram, batched]: [&Diagram; 2],
    weights: &Weights,
    mapped: &[usize],
    first: &[Tensor],
    examples: &[Vec<Tensor>],
) {
    let program = diagram.prepare(backend.clone(), weights).unwrap();
    let own = |example: &Vec<Tensor>| {
        let input = |at: usize| if mapped.contains(&at) { example[at].clone() } else { first[at].clone() };
        program.run(&Vec::from_iter((0..first.len()).map(input))).unwrap()
    };
    let each = Vec::from_iter(examples.iter().map(own));
    let stack = |rows: &[Vec<Tensor>], at: usize, like: &Tensor| stacked(like, rows.iter().map(|row| &row[at]));
    let wanted =
        Vec::from_iter(program.run(first).unwrap().iter().enumerate().map(|(at, like)| stack(&each, at, like)));
    let input =
        |(at, like): (usize, &Tensor)| if mapped.contains(&at) { stack(examples, at, like) } else { like.clone() };
    let got = run_on(backend, batched, weights, &Vec::from_iter(first.iter().enumerate().map(input)));
    assert_close(&got.unwrap_or_else(|cause| panic!("{cause}\n{batched}")), &wanted, batched);
}

/// On both backends, for a batch whose size is a symbol and one whose size is a number, and for an empty one.
#[track_caller]
pub(super) fn assert_law(diagram: &Diagram, weights: &Weights, mapped: &[usize], examples: &[Vec<Tensor>]) {
    let batched = |size: Dim| {
        let outcome = diagram.vmap(&input_names(diagram, mapped), size);
        outcome.unwrap_or_else(|cause| panic!("{cause}\nmapping {mapped:?} of {diagram}"))
    };
    let (open, fixed) = (saved(&batched("examples".into())), batched(examples.len().into()));
    assert_law_on(Ndarray::new(), [diagram, &open], weights, mapped, &examples[0], examples);
    assert_law_on(native(), [diagram, &open], weights, mapped, &examples[0], examples);
    assert_law_on(native(), [diagram, &fixed], weights, mapped, &examples[0], examples);
    assert_law_on(native(), [diagram, &open], weights, mapped, &examples[0], &[]);
}

/// For every choice of inputs, on random examples.
#[track_caller]
pub(super) fn assert_law_for_any_inputs(diagram: &Diagram, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let weights = random_weights(rng, diagram);
    for mapped in choices(diagram.inputs().len()) {
        assert_law(diagram, &weights, &mapped, &Vec::from_iter((0..5).map(|_| random_inputs(rng, diagram))));
    }
}

fn backwards(tensor: &Tensor) -> Tensor {
    let elements = tensor.as_bytes().chunks(tensor.dtype().size()).rev().flatten();
    Tensor::from_bytes(tensor.dtype(), tensor.shape(), &Vec::from_iter(elements.copied())).unwrap()
}

#[test]
fn every_op_maps_over_any_of_its_operands() {
    let subject = |diagram: &Diagram, weights: &Weights, inputs: &[Tensor]| {
        let results = run_on(Ndarray::new(), diagram, weights, inputs)?;
        // The cases come again with views of their operands, which would only test those views.
        if diagram.boxes().count() > 1 {
            return Ok(results);
        }
        let diagram = &with_named_ports(diagram);
        let count = inputs.len();
        for mapped in choices(count).filter(|mapped| count <= 3 || mapped.len() == 1 || mapped.len() == count) {
            if let Err(refusal) = diagram.vmap(&input_names(diagram, &mapped), "examples") {
                let is_due = refusal.kind() == ErrorKind::Unsupported && !diagram.computed_symbols().is_empty();
                assert!(is_due, "{refusal}\nmapping {mapped:?} of {diagram}");
                continue;
            }
            let varied =
                |(at, input): (usize, &Tensor)| if mapped.contains(&at) { backwards(input) } else { input.clone() };
            let other = Vec::from_iter(inputs.iter().enumerate().map(varied));
            let other = if run_on(Ndarray::new(), diagram, weights, &other).is_ok() { other } else { inputs.to_vec() };
            assert_law(diagram, weights, &mapped, &[inputs.to_vec(), other.clone(), other]);
        }
        Ok(results)
    };
    answers::check(&subject).unwrap();
}

#[test]
fn random_programs_and_their_gradients_map_over_inputs_and_weights() {
    for seed in 0..40 {
        let subject = |diagram: &Diagram, weights: &Weights, inputs: &[Tensor]| {
            let rng = &mut Rng::with_seed(seed);
            let params = diagram.params();
            let names = Vec::from_iter(params.iter().map(|param| param.name()));
            let source = if seed % 2 == 0 {
                diagram.clone()
            } else {
                with_loss(diagram).grad("loss", &[&["x"], &names[..]].concat())?
            };
            let names = Vec::from_iter(names.into_iter().filter(|name| source.graph().params().contains_key(*name)));
            let lifted = source.params_as_inputs(&names)?;
            let example = |rng: &mut Rng| {
                let data = Vec::from_iter(inputs.iter().map(|input| random_like(rng, input)));
                [data, lifted.inputs()[2..].iter().map(|port| random_of(rng, port.ty())).collect()].concat()
            };
            let examples = [example(rng), example(rng)];
            let some = Vec::from_iter((0..examples[0].len()).filter(|&at| at == 1 || rng.bool()));
            for mapped in [vec![0], some] {
                assert_law(&lifted, weights, &mapped, &examples);
            }
            run_on(Ndarray::new(), diagram, weights, inputs)
        };
        programs::check(&subject, seed).unwrap();
    }
}

#[test]
fn products_of_any_ranks_map() {
    let lefts = ["f32[k]", "f32[2, k]", "f32[3, 2, k]", "f32[2, 1, 2, k]"];
    for left in lefts {
        for right in ["f32[k]", "f32[k, 5]", "f32[3, k, 5]"] {
            assert_law_for_any_inputs(&diagram(&[left, right], |_, x| vec![x[0].matmul(x[1])]), 1);
        }
    }
}

#[test]
fn layers_map_with_their_groups_masks_and_seeds() {
    for mask in ["bool[5]", "f32[4, 3, 5]", "f32[2, 1, 3, 5]"] {
        let types = ["f32[2, 4, 3, 8]", "f32[2, 2, 5, 8]", mask, "u64[2, 4, 3, 1]"];
        let settings = Attention::default().causal(true);
        assert_law_for_any_inputs(
            &diagram(&types[..3], |_, x| vec![x[0].attention(x[1], x[1].sin(), Some(x[2]), settings.clone())]),
            2,
        );
        let dropping = diagram(&types, |_, x| {
            vec![x[0].then(settings.clone().dropout(0.5), &[x[1], x[1], x[2], scrambled(x[3])])]
        });
        assert_law_for_any_inputs(&with_loss(&dropping).grad("loss", &["x0", "x1"]).unwrap(), 3);
    }
    for (filters, groups) in [("f32[6, 4, 3]", 1), ("f32[6, 2, 3]", 2)] {
        let settings = Conv::default().groups(groups).strides([2]);
        let conv = diagram(&["f32[2, 4, 7]", filters, "f32[6]"], |_, x| {
            vec![x[0].conv(x[1], Some(x[2]), settings.clone()).relu()]
        });
        assert_law_for_any_inputs(&conv, 4);
        assert_law_for_any_inputs(&with_loss(&conv).grad("loss", &["x0", "x1", "x2"]).unwrap(), 5);
    }
}

/// Spreads small integers over all 64 bits.
fn scrambled(seeds: Wire) -> Wire {
    (seeds + 1) * 0x9E37_79B9_7F4A_7C15u64
}

#[test]
fn a_batched_model_runs_the_same_kernels() {
    let dense = diagram(&["f32[16]"], |g, x| vec![nn::linear(g.scope("a"), x[0], 32).gelu()]);
    let block = diagram(&["f32[1, t, 16]"], |g, x| {
        let normed = nn::layer_norm(g.scope("norm"), x[0], 1e-5);
        let [q, k, v] = ["q", "k", "v"].map(|name| nn::split_heads(nn::linear(g.scope(name), normed, 16), 2));
        let attended = nn::merge_heads(q.attention(k, v, None, Attention::default().causal(true)));
        vec![x[0] + nn::linear(g.scope("out"), attended, 16)]
    });
    let pictures = diagram(&["f32[1, 3, 8, 8]"], |g, x| {
        let first = nn::conv2d(g.scope("a"), x[0], 16, 3, 1, 1).relu();
        let second = (nn::conv2d(g.scope("b"), first, 16, 3, 1, 1) + first).relu();
        vec![second.reduce_window(Pool::Max, Window::new([1, 1, 2, 2]).strides([1, 1, 2, 2]))]
    });
    for (model, count) in [(dense, 1), (block, 4), (pictures, 3)] {
        let weights = random_weights(&mut Rng::with_seed(0), &model);
        let batched = kernels(&model.vmap(&["x0"], "batch").unwrap(), &weights);
        assert_eq!(batched, kernels(&model, &weights));
        assert_eq!(batched.len(), count, "{batched:?}");
    }
}

#[test]
fn a_shared_matrix_meets_the_whole_batch_in_one_product() {
    let model = diagram(&["f32[16]"], |g, x| vec![g.param("w", (32, 16)).matmul(x[0]).relu()]);
    let weights = random_weights(&mut Rng::with_seed(0), &model);
    assert_eq!(kernels(&model.vmap(&["x0"], "batch").unwrap(), &weights).len(), 1);
}

#[test]
fn it_keeps_composition_and_nests() {
    let f = diagram(&["f32[n]"], |_, x| vec![x[0].softmax(0)]);
    let g = diagram(&["f32[n]"], |_, x| vec![x[0].cumsum(0) * x[0].sum(..)]);
    let batched = |diagram: &Diagram| diagram.vmap(&["x0"], "b").unwrap();
    assert!(batched(&f.clone().then(&g).unwrap()).equivalent(&batched(&f).then(&batched(&g)).unwrap()));

    let distance = diagram(&["f32[n]", "f32[n]"], |_, x| vec![(x[0] - x[1]).norm(..)]);
    let table = distance.vmap(&["x1"], "columns").unwrap().vmap(&["x0"], "rows").unwrap();
    assert_eq!(table.outputs()[0].to_string(), "y0: f32[rows, columns]");
    let points = [Tensor::new([2, 1], vec![0f32, 1.0]).unwrap(), Tensor::new([3, 1], vec![1f32, 3.0, 6.0]).unwrap()];
    assert_eq!(numbers(&run(&table, &Weights::new(), &points)[0]), [1.0, 3.0, 6.0, 0.0, 2.0, 5.0]);
}

#[test]
fn mistakes_are_named() {
    let model = diagram(&["f32[n]"], |g, x| vec![x[0] * g.param("gain", ())]);
    let refusal = |names: &[&str], size: &str| model.vmap(names, size).unwrap_err().to_string();
    assert!(refusal(&["x1"], "b").contains("there is no input `x1`; did you mean `x0`?"));
    assert!(refusal(&["gain"], "b").contains("`gain` is a param"));
    assert!(refusal(&["x0", "x0"], "b").contains("named twice"));
    assert!(refusal(&[], "b").contains("at least one input"));
    assert!(refusal(&["x0"], "not a size").contains("the input `x0`"));
    assert!(refusal(&["x0"], "-1").contains("a batch cannot have the size -1"));
}
