//! LoRA as a rewrite: it changes nothing at first, and then what merging it would.

use marline::lora::{Adapter, Lora};
use marline::train::Trainer;
use marline::{Builder, DType, Diagram, Native, Ndarray, Quantization, Tensor, Weights, nn};

use crate::scratch::{Folder, assert_refused};

/// A table, a convolution, and a definition that is called twice, with matrices in both layouts.
fn network() -> Diagram {
    let g = Builder::new();
    let hidden = nn::linear(g.scope("up"), g.input("x", "f32[n, 32]"), 64).tanh();
    let block = g.finish([("y", hidden.matmul(g.param("down", (64, 32))))]).unwrap().define("block");

    let g = Builder::new();
    let words = nn::embedding(g.scope("words"), g.input("ids", "i64[n]"), 256, 32);
    let picture = nn::conv2d(g.scope("conv"), words.reshape(("n", 2, 4, 4)), 8, 3, 2, 1);
    let x = (0..2).fold(picture.reshape(("n", 32)), |x, index| g.scope("blocks").at(index).call(&block, &[x])[0]);
    g.finish([("y", x), ("loss", (x * x).mean(..))]).unwrap()
}

fn noise(shape: &[usize], rng: &mut fastrand::Rng) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product::<usize>()).map(|_| 0.4 * rng.f32() - 0.2).collect()).unwrap()
}

fn weights_of(diagram: &Diagram) -> Weights {
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes =
        |port: &marline::Port| Vec::from_iter(port.ty().shape().iter().map(|dim| dim.constant().unwrap() as usize));
    diagram.params().iter().map(|param| (param.name(), noise(&sizes(param), &mut rng))).collect()
}

fn as_if_trained(adapter: &Adapter) -> Adapter {
    let (old, mut rng) = (adapter.weights(), fastrand::Rng::with_seed(2));
    adapter
        .with_weights(&old.names().map(|name| (name, noise(old.get(name).unwrap().shape(), &mut rng))).collect())
        .unwrap()
}

fn ids() -> [Tensor; 1] {
    [Tensor::vector(vec![3i64, 200, 17, 3])]
}

fn result((diagram, weights): &(Diagram, Weights)) -> Vec<f32> {
    diagram.prepare(Native::new(), weights).unwrap().run(&ids()).unwrap()[0].to_vec().unwrap()
}

fn distance(got: &[f32], wanted: &[f32]) -> f32 {
    let squares: f32 = got.iter().zip(wanted).map(|(got, wanted)| (got - wanted).powi(2)).sum();
    (squares / wanted.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

#[test]
fn a_new_adapter_changes_nothing_and_a_trained_one_equals_its_merge() {
    let (diagram, weights) = (network(), weights_of(&network()));
    let adapter = Lora::new(3).rank_stabilized(true).dropout(0.5).targets(["*"]).adapter_for(&diagram).unwrap();
    assert_eq!(adapter.weights().names().len(), 12);
    let before = result(&(diagram.clone(), weights.clone()));
    assert!(distance(&result(&diagram.adapted(&weights, &adapter).unwrap()), &before) < 1e-6);

    let (adapter, folder) = (as_if_trained(&adapter), Folder::new());
    adapter.save(folder.path("new/adapter")).unwrap();
    let merged = Adapter::open(folder.path("new/adapter")).unwrap().merge_into(&diagram, &weights).unwrap();
    let (adapted, wanted) = (diagram.adapted(&weights, &adapter).unwrap(), result(&(diagram, merged)));
    assert!(distance(&result(&adapted), &wanted) < 1e-5 && distance(&before, &wanted) > 0.3);
    let plain = adapted.0.prepare(Ndarray::new(), &adapted.1).unwrap().run(&ids()).unwrap();
    assert!(distance(plain[0].as_slice().unwrap(), &wanted) < 1e-5);
}

#[test]
fn a_quantized_graph_file_takes_the_same_adapter_and_trains_it() {
    let (diagram, weights) = (network(), weights_of(&network()));
    let lora = Lora::new(3).rank_stabilized(true).targets(["*"]);
    let adapter = as_if_trained(&lora.adapter_for(&diagram).unwrap());
    let wanted = result(&diagram.adapted(&weights, &adapter).unwrap());
    for (format, error) in [(Quantization::Bf16, 0.02), (Quantization::Q8, 0.03), (Quantization::Q4, 0.15)] {
        let (narrow, weights) = diagram.quantize(&weights, format).unwrap();
        let narrow = Diagram::from_json(&narrow.to_json().unwrap()).unwrap();
        assert!(lora.adapter_for(&narrow).unwrap().weights().names().eq(adapter.weights().names()));
        let (adapted, start) = narrow.adapted(&weights, &adapter).unwrap();
        let found = result(&(adapted.clone(), start.clone()));
        assert!((1e-5..error).contains(&distance(&found, &wanted)), "{format:?}: {}", distance(&found, &wanted));
        assert_refused(adapter.merge_into(&narrow, &weights), &["quantized"]);

        let trainer = Trainer::new(&adapted, "loss").adapter(&adapter).learning_rate(0.01).epochs(30);
        let after = result(&(adapted.clone(), trainer.fit(Native::new(), &ids(), &start).unwrap()));
        let size = |values: &[f32]| values.iter().map(|value| value * value).sum::<f32>();
        assert!(size(&after) < 0.2 * size(&found), "{format:?}");
    }
}

#[test]
fn targets_choose_layers_and_calls_of_one_definition_may_differ() {
    let diagram = network();
    let layers = |lora: Lora| {
        let adapter = lora.adapter_for(&diagram).unwrap();
        let adapted = diagram.adapted(&weights_of(&diagram), &adapter).unwrap().0.params();
        Vec::from_iter(adapted.iter().filter_map(|param| Some(param.name().strip_suffix(".lora_A.weight")?.to_owned())))
    };
    assert_eq!(layers(Lora::new(1)), ["blocks.0.up", "blocks.0.down", "blocks.1.up", "blocks.1.down"]);
    assert_eq!(layers(Lora::new(1).targets(["blocks.1.*", "conv"]).except(["down"])), ["conv", "blocks.1.up"]);
    assert_refused(Lora::new(1).targets(["dwon"]).adapter_for(&diagram), &["`dwon`", "did you mean `down`"]);
    assert_refused(Lora::new(1).except(["dwon"]).adapter_for(&diagram), &["`dwon`"]);
    assert_refused(Lora::new(1).targets([""; 0]).adapter_for(&diagram), &["targets is empty"]);
    assert_refused(Lora::new(0).adapter_for(&diagram), &["rank"]);
    assert_refused(Lora::new(usize::MAX).adapter_for(&diagram), &["rank"]);

    let adapter = Lora::new(1).adapter_for(&diagram).unwrap();
    let (adapted, weights) = diagram.adapted(&weights_of(&diagram), &adapter).unwrap();
    assert_refused(adapted.adapted(&weights, &adapter), &["already"]);
    assert_refused(adapter.merge_into(&adapted, &weights), &["already"]);
}

#[test]
fn the_trainer_changes_the_adapter_alone() {
    let (diagram, weights) = (network(), weights_of(&network()));
    let adapter = Lora::new(2).adapter_for(&diagram).unwrap();
    let (adapted, start) = diagram.adapted(&weights, &adapter).unwrap();
    let trained = Trainer::new(&adapted, "loss").adapter(&adapter).fit(Native::new(), &ids(), &start).unwrap();
    let changed = start.names().filter(|name| start.get(name).unwrap() != trained.get(name).unwrap());
    assert!(changed.eq(adapter.weights().names()));
    let again = diagram.adapted(&weights, &adapter.with_weights(&trained).unwrap()).unwrap();
    assert_eq!(result(&again), result(&(adapted, trained)));
}

#[test]
fn halves_keep_their_dtype_and_a_tied_matrix_is_not_merged() {
    let g = Builder::new();
    let matrix = g.root().typed_param("w", "f16[4, 4]".parse().unwrap());
    let diagram = g.finish([("y", g.input("x", "f16[n, 4]").matmul(matrix))]).unwrap();
    let weights = Weights::from_iter([("w", Tensor::zeros(DType::F16, [4, 4]).unwrap())]);
    let adapter = as_if_trained(&Lora::new(2).adapter_for(&diagram).unwrap());
    assert_eq!(diagram.adapted(&weights, &adapter).unwrap().0.outputs()[0].ty().dtype(), DType::F16);
    assert_eq!(adapter.merge_into(&diagram, &weights).unwrap().get("w").unwrap().dtype(), DType::F16);

    let g = Builder::new();
    let table = g.param("words.weight", (9, 4));
    let diagram = g.finish([("y", table.gather(g.input("ids", "i64[n]"), 0).matmul(table.t()))]).unwrap();
    assert_refused(Lora::new(2).adapter_for(&diagram), &["no product"]);
    let adapter = Lora::new(2).targets(["words"]).adapter_for(&diagram).unwrap();
    assert_refused(adapter.merge_into(&diagram, &weights_of(&diagram)), &["tied"]);
}
