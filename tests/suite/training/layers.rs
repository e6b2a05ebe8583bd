//! Layers that differ in training, losses, and where params start.

use marline::train::{Optimizer, Trainer};
use marline::{Attention, Builder, CrossEntropy, DType, Diagram, Initial, Ndarray, Result, Tensor, Weights, Wire, nn};

use super::{assert_near, fit, values};
use crate::scratch::assert_refused;

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(|value| value.to_f64()).collect()
}

fn run(diagram: &Diagram, inputs: &[Tensor]) -> Result<Vec<Vec<f64>>> {
    Ok(diagram.prepare(Ndarray::new(), &Weights::new())?.run(inputs)?.iter().map(numbers).collect())
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn dropout_acts_only_in_training_and_every_mask_is_its_own() -> Result<()> {
    let g = Builder::new();
    let ones = g.full(DType::F32, [100, 100], 1);
    let diagram = g.finish([("a", ones.dropout(0.25)), ("b", ones.dropout(0.25))])?;
    assert!(run(&diagram, &[])?.concat().iter().all(|&value| value == 1.0));

    let with_key = |key: u64| run(&diagram.in_training().unwrap(), &[Tensor::scalar(key)]).unwrap();
    let (first, second) = (with_key(1), with_key(2));
    assert_eq!(first, with_key(1));
    let mask = &first[0];
    assert!(mask.iter().all(|&value| value == 0.0 || value == f64::from(4f32 / 3.0)));
    assert_near(&[mean(mask.iter().copied())], &[1.0], 0.02);
    // Independent masks both drop a sixteenth: so for another box, another key, the next column and the next row.
    for other in [&first[1], &second[0], &second[1], &mask[1..], &mask[100..]] {
        let both = mean(mask.iter().zip(other).map(|(a, b)| f64::from(a + b == 0.0)));
        assert_near(&[both], &[0.0625], 0.01);
    }
    Ok(())
}

#[test]
fn each_turn_of_a_loop_drops_anew_and_its_gradient_has_the_same_masks() -> Result<()> {
    let cell = Builder::new();
    let body = cell.finish([("y", cell.input("row", "f32[64]").dropout(0.5))])?.define("cell");
    let g = Builder::new();
    let rows = g.root().scan(&body, &[], &[g.input("x", "f32[2, 64]")])[0];
    let training = g.finish([("rows", rows), ("sum", rows.sum(..))])?.in_training()?;
    let inputs = [Tensor::new([2, 64], vec![1f32; 128])?, Tensor::scalar(5u64)];
    let rows = run(&training, &inputs)?.remove(0);
    assert_ne!(rows[..64], rows[64..]);
    assert_eq!(run(&training.grad("sum", &["x"])?, &inputs)?[1], rows);
    Ok(())
}

#[test]
fn attention_drops_its_weights_as_dropout_would() -> Result<()> {
    let gradients = |attend: for<'g> fn([Wire<'g>; 3]) -> Wire<'g>| {
        let g = Builder::new();
        let loss = attend(["q", "k", "v"].map(|name| g.input(name, "f64[1, 2, 5, 4]"))).sin().sum(..);
        let mut rng = fastrand::Rng::with_seed(0);
        let mut random = || Tensor::new([1, 2, 5, 4], Vec::from_iter((0..40).map(|_| rng.f64()))).unwrap();
        let inputs = [random(), random(), random(), Tensor::scalar(3u64)];
        run(&g.finish([("loss", loss)])?.in_training()?.grad("loss", &["q", "k", "v"])?, &inputs)
    };
    let whole = gradients(|[q, k, v]| q.attention(k, v, None, Attention::default().dropout(0.3)))?;
    let spelt = gradients(|[q, k, v]| (q.matmul(k.t()) * 0.5).softmax(-1).dropout(0.3).matmul(v))?;
    assert_near(&whole.concat(), &spelt.concat(), 1e-12);
    assert_ne!(whole, gradients(|[q, k, v]| q.attention(k, v, None, Attention::default()))?);
    Ok(())
}

fn normed() -> Diagram {
    let g = Builder::new();
    let y = nn::batch_norm(g.scope("norm"), g.input("x", "f32[n, 1]"), 0.0);
    g.finish([("loss", (y * y).mean(..))]).unwrap()
}

#[test]
fn a_batch_norm_trains_on_the_batchs_moments_and_keeps_running_ones() -> Result<()> {
    let (trainer, data) = (Trainer::new(&normed(), "loss").learning_rate(0.0), [Tensor::new([2, 1], vec![1f32, 5.0])?]);
    let mut run = trainer.start(Ndarray::new(), &Weights::new())?;
    assert_near(&[run.step(&data)?.loss], &[1.0], 1e-6);
    // The mean is 3 and the unbiased variance 8, a tenth of the way from 0 and 1.
    let weights = run.weights()?;
    let moments = ["norm.running_mean", "norm.running_var"].map(|name| numbers(&weights.get(name).unwrap())[0]);
    assert_near(&moments, &[0.3, 1.7], 1e-6);
    let at_inference = (0.7 * 0.7 + 4.7 * 4.7) / 1.7 / 2.0;
    assert_near(&[run.evaluate([&data])?[0].1], &[at_inference], 1e-5);

    let mut frozen = trainer.learning_rate(0.1).freeze("*.running_var").start(Ndarray::new(), &weights)?;
    assert_near(&[frozen.step(&data)?.loss], &[at_inference], 1e-5);
    assert_eq!(frozen.weights()?.get("norm.running_mean")?, weights.get("norm.running_mean")?);
    Ok(())
}

#[test]
fn a_batch_norms_gradient_passes_through_its_moments() -> Result<()> {
    let gradient = |is_spelt: bool| {
        let g = Builder::new();
        let (x, weight) = (g.input("x", "f64[3, 2, 2]"), g.input("weight", "f64[2]"));
        let (mean, variance, along) = (x.mean([0, 2]), x.var([0, 2], 0), |vector| Wire::unsqueeze(vector, 1));
        let y = match is_spelt {
            true => (x - along(mean)) / along((variance + 0.1).sqrt()) * along(weight) + along(weight),
            false => x.batch_norm(weight, weight, mean, variance, 0.1, 0.1),
        };
        let x = Tensor::new([3, 2, 2], Vec::from_iter((0..12).map(|index| f64::from(index * index).sin())))?;
        run(
            &g.finish([("loss", y.sin().sum(..))])?.grad("loss", &["x", "weight"])?,
            &[x, Tensor::vector(vec![0.5, -2.0])],
        )
    };
    assert_near(&gradient(false)?.concat(), &gradient(true)?.concat(), 1e-12);
    Ok(())
}

#[test]
fn a_batch_norm_that_cannot_update_is_named() -> Result<()> {
    let g = Builder::new();
    let loss = g.scope("loop").scan(&normed().define("cell"), &[], &[g.input("x", "f32[t, 4, 1]")])[0].sum(..);
    assert_refused(g.finish([("loss", loss)])?.in_training(), &["scan", "`loop.norm.running_mean`", "freeze"]);
    Ok(())
}

#[test]
fn cross_entropy_ignores_a_label_and_smooths_the_rest() -> Result<()> {
    let g = Builder::new();
    let settings = CrossEntropy::default().ignore(-100).smoothing(0.2);
    let loss = nn::cross_entropy_with(g.input("logits", "f64[2, 2]"), g.input("label", "i64[2]"), settings);
    let slope = g.finish([("loss", loss)])?.grad("loss", &["logits"])?;
    let logits = Tensor::new([2, 2], vec![0.0, 3f64.ln(), 5.0, -5.0])?;
    let with_labels = |labels: [i64; 2]| run(&slope, &[logits.clone(), Tensor::vector(labels.to_vec())]);
    // The softmax is (0.25, 0.75), and the target (0.1, 0.9).
    let loss = -0.1 * 0.25f64.ln() - 0.9 * 0.75f64.ln();
    assert_near(&with_labels([1, -100])?.concat(), &[loss, 0.15, -0.15, 0.0, 0.0], 1e-12);
    assert_eq!(with_labels([-100, -100])?.concat(), [0.0; 5]);
    assert_refused(with_labels([1, -1]), &["index -1,"]);
    Ok(())
}

#[test]
fn params_start_where_they_say_even_after_saving() -> Result<()> {
    let inner = Builder::new();
    let y =
        nn::linear(inner.root().initializing(Initial::normal(0.02)).at("wide"), inner.input("x", "f32[n, 100]"), 100);
    let g = Builder::new();
    let [y] = g.scope("layer").call_n(&inner.finish([("y", y)])?.define("layer"), &[g.input("x", "f32[n, 100]")]);
    let gate = g.root().initialized_param("gate", [100], Initial::uniform(2.0, 3.0));
    let loss = (y * gate + g.root().initialized_param("shift", (), Initial::constant(-4.0))).sum(..);
    let diagram = Diagram::from_json(&g.finish([("loss", loss)])?.to_json()?)?;
    let trainer = Trainer::new(&diagram, "loss").optimizer(Optimizer::sgd(0.0)).epochs(0);
    let weights = fit(&trainer, &[Tensor::zeros(DType::F32, [1, 100])?], &Weights::new())?;
    let of = |name: &str| numbers(&weights.get(name).unwrap());
    assert_near(&[mean(of("layer.wide.weight").iter().map(|value| value * value)).sqrt()], &[0.02], 0.001);
    assert!(of("gate").iter().all(|value| (2.0..=3.0).contains(value)) && of("gate")[0] != of("gate")[1]);
    assert_eq!((of("shift"), of("layer.wide.bias"), values(&weights).len()), (vec![-4.0], vec![0.0; 100], 10_201));

    let g = Builder::new();
    assert_refused(g.finish([("w", g.root().initialized_param("w", (), Initial::normal(-1.0)))]), &["normal"]);
    Ok(())
}
