//! The optimizers' arithmetic, and whole runs of training.

mod layers;
mod stepping;

use std::ops::ControlFlow;

use marline::train::{Optimizer, Progress, Trainer};
use marline::{Builder, DType, Diagram, Ndarray, Result, Tensor, Type, Weights, nn};

use crate::scratch::assert_refused;

/// The mean squared error of a `line` from two features to `y`.
fn regression() -> Diagram {
    let g = Builder::new();
    let miss = nn::linear(g.scope("line"), g.input("x", "f32[n, 2]"), 1).squeeze(1) - g.input("y", "f32[n]");
    g.finish([("loss", (miss * miss).mean(..)), ("miss", miss), ("size", miss.abs().mean(..))]).unwrap()
}

/// Fifty points of `y = 2a - 3b + 1`.
fn plane() -> [Tensor; 2] {
    let mut rng = fastrand::Rng::with_seed(0);
    let x: Vec<f32> = (0..100).map(|_| 2.0 * rng.f32() - 1.0).collect();
    let y = x.chunks(2).map(|row| 2.0 * row[0] - 3.0 * row[1] + 1.0).collect();
    [Tensor::new([50, 2], x).unwrap(), Tensor::vector(y)]
}

fn fit(trainer: &Trainer, data: &[Tensor], start: &Weights) -> Result<Weights> {
    trainer.fit(Ndarray::new(), data, start)
}

fn values(weights: &Weights) -> Vec<f64> {
    let tensors: Vec<Tensor> = weights.names().map(|name| weights.get(name).unwrap()).collect();
    tensors.iter().flat_map(Tensor::scalars).map(|value| value.to_f64()).collect()
}

#[track_caller]
fn assert_near(got: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{got:?}, not {expected:?}");
}

#[test]
fn updates_follow_their_published_formulas() -> Result<()> {
    let g = Builder::new();
    let w = g.root().typed_param("w", Type::new(DType::F64, ()));
    let bowl = g.finish([("loss", (g.input("x", "f64[n]") * w * w).sum(..))])?;
    let three_steps = |optimizer| {
        let trainer = Trainer::new(&bowl, "loss").optimizer(optimizer).learning_rate(0.1).epochs(3);
        fit(&trainer, &[Tensor::vector(vec![1.0])], &Weights::from_iter([("w", Tensor::scalar(2.0))]))
    };
    let (mut sgd, mut velocity, mut adam, mut mean, mut square) = (2.0, 0.0, 2.0f64, 0.0, 0.0);
    for step in 1..=3 {
        velocity = 0.9 * velocity + 2.0 * sgd + 0.5 * sgd;
        sgd -= 0.1 * velocity;
        (mean, square) = (0.9 * mean + 0.1 * 2.0 * adam, 0.999 * square + 0.001 * 4.0 * adam * adam);
        let change = mean / (1.0 - 0.9f64.powi(step)) / ((square / (1.0 - 0.999f64.powi(step))).sqrt() + 1e-8);
        adam -= 0.1 * (change + 0.01 * adam);
    }
    assert_near(&values(&three_steps(Optimizer::sgd(0.0))?), &[2.0 * 0.8f64.powi(3)], 1e-12);
    assert_near(&values(&three_steps(Optimizer::sgd(0.9).weight_decay(0.5))?), &[sgd], 1e-12);
    assert_near(&values(&three_steps(Optimizer::adamw())?), &[adam], 1e-12);
    Ok(())
}

#[test]
fn a_plane_is_recovered_and_the_seed_decides_the_bits() -> Result<()> {
    let trainer = Trainer::new(&regression(), "loss").optimizer(Optimizer::sgd(0.5)).learning_rate(0.2).batch_size(8);
    assert_near(&values(&fit(&trainer.clone().epochs(30), &plane(), &Weights::new())?), &[2.0, -3.0, 1.0], 1e-4);
    let [a, b, c] =
        [1, 1, 2].map(|seed| values(&fit(&trainer.clone().epochs(1).seed(seed), &plane(), &Weights::new()).unwrap()));
    assert!(a == b && a != c);
    Ok(())
}

#[test]
fn every_example_is_either_trained_on_or_validated_on() -> Result<()> {
    let g = Builder::new();
    let loss = g.input("x", "f64[n]").mean(..) * g.input("unit", "f64[]") + g.param("w", ());
    let trainer = Trainer::new(&g.finish([("loss", loss)])?, "loss").learning_rate(0.0).validation(0.3);
    let mut seen: Vec<Progress> = Vec::new();
    // Each example is one bit, so a sum tells which were in it.
    let data = [Tensor::vector((0..10).map(|bit| f64::from(1 << bit)).collect()), Tensor::scalar(1.0)];
    trainer.batch_size(2).epochs(2).fit_with(Ndarray::new(), &data, &Weights::new(), |progress| {
        seen.push(progress.clone());
        ControlFlow::Continue(())
    })?;
    assert_eq!(
        seen.iter().map(|each| (each.step, each.steps)).collect::<Vec<_>>(),
        Vec::from_iter((1..=8).map(|step| (step, 8)))
    );
    let bits = |end: &Progress| ((end.loss * 7.0).round() as u32, (end.validation[0].1 * 3.0).round() as u32);
    let (trained, validated) = bits(&seen[3]);
    assert_eq!((trained.count_ones(), trained ^ validated, bits(&seen[7])), (7, 1023, (trained, validated)));
    assert!(seen[..3].iter().zip(&seen[4..]).any(|(first, second)| first.loss != second.loss), "the order is new");
    Ok(())
}

#[test]
fn a_run_that_is_stopped_gives_the_weights_so_far() -> Result<()> {
    let trainer = Trainer::new(&regression(), "loss").batch_size(8);
    let stopped = trainer.clone().epochs(100).fit_with(Ndarray::new(), &plane(), &Weights::new(), |progress| {
        if progress.ends_epoch && progress.epoch == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    assert_eq!(values(&stopped), values(&fit(&trainer.epochs(2), &plane(), &Weights::new())?));
    Ok(())
}

#[test]
fn frozen_params_and_other_tensors_stay() -> Result<()> {
    let start = Weights::from_iter([("line.bias", Tensor::vector(vec![1f32])), ("note", Tensor::scalar(7u8))]);
    let trainer = Trainer::new(&regression(), "loss").optimizer(Optimizer::sgd(0.0)).learning_rate(0.5).epochs(40);
    let weights = values(&fit(&trainer.clone().freeze("line.bias"), &plane(), &start)?);
    assert_eq!(weights[..2], [1.0, 7.0]);
    assert_near(&weights[2..], &[2.0, -3.0], 1e-4);
    assert_refused(fit(&trainer.clone().freeze("line"), &plane(), &start), &["lack line.weight"]);
    assert_refused(fit(&trainer.freeze("line.bia"), &plane(), &start), &["did you mean `line.bias`"]);
    Ok(())
}

#[test]
fn a_half_precision_param_in_a_scan_keeps_small_steps() -> Result<()> {
    let cell = Builder::new();
    let step = cell.input("row", "f32[]") * cell.root().typed_param("w", Type::new(DType::F16, ()));
    let body = cell.finish([("step", step)])?.define("cell");
    let g = Builder::new();
    let loss = g.scope("loop").scan(&body, &[], &[g.input("x", "f32[n]")])[0].sum(..);
    // A step of 2^-13 is a quarter of the gap between the halves just under 1.
    let trainer = Trainer::new(&g.finish([("loss", loss)])?, "loss").optimizer(Optimizer::sgd(0.0)).epochs(16);
    let start = Weights::from_iter([("loop.w", Tensor::scalar(marline::f16::ONE))]);
    let weights = fit(&trainer.learning_rate(0.5f64.powi(13)), &[Tensor::vector(vec![1f32])], &start)?;
    assert_eq!(weights.get("loop.w")?, Tensor::scalar(marline::f16::from_f64(1.0 - 0.5f64.powi(9))));
    Ok(())
}

#[test]
fn bad_data_and_settings_are_named() {
    let (trainer, [x, y], none) = (Trainer::new(&regression(), "loss"), plane(), &Weights::new());
    assert_refused(fit(&trainer, &[x.clone(), Tensor::vector(vec![1f32])], none), &["`x` has 50", "`y` has 1"]);
    assert_refused(fit(&trainer, &[y.clone(), y.clone()], none), &["`x` must be f32[n, 2]"]);
    assert_refused(fit(&trainer, &[x], none), &["2 tensors"]);
    assert_refused(fit(&Trainer::new(&regression(), "miss"), &plane(), none), &["`miss`", "scalar"]);
    assert_refused(fit(&trainer.clone().batch_size(0), &plane(), none), &["batches of 0"]);
    assert_refused(fit(&trainer.clone().validation(0.999), &plane(), none), &["none to train on"]);
    assert_refused(fit(&trainer.clone().optimizer(Optimizer::sgd(1.5)), &plane(), none), &["momentum of 1.5"]);
    let overshoot = trainer.optimizer(Optimizer::sgd(0.0)).learning_rate(1e39).epochs(1).batch_size(50);
    assert_refused(fit(&overshoot, &plane(), none), &["`line.weight`", "NaN or an infinity"]);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_reads_csv_and_a_failed_run_leaves_the_old_weights() -> Result<()> {
    let folder = crate::scratch::Folder::new();
    regression().with_weights_location("w.safetensors").save(folder.path("line.json"))?;
    folder.with("plane.csv", "y;x0;x1\r\n1;0;0\r\n3;1;0\r\n-2;0;1\r\n0,5;0,5;0,5\r\n");
    let train = "train line.json --loss loss --data plane.csv --optimizer sgd -o w.safetensors";
    assert_eq!(folder.stdout(&format!("{train} --lr 0.4 --epochs 200")).lines().count(), 200);
    assert_near(&values(&Weights::open(folder.path("w.safetensors"))?), &[2.0, -3.0, 1.0], 1e-3);
    let resumed = folder.json(&format!("{train} --epochs 1 --validation 0.25"));
    assert!(resumed["validation"]["size"].as_f64().unwrap() < 1e-3, "{resumed}");

    let before = std::fs::read(folder.path("w.safetensors")).unwrap();
    folder.with("plane.csv", "y,x0,x1\nnan,0,0\n");
    folder.assert_fails(train, 1, &["the loss is NaN at step 1"]);
    folder.assert_fails("train line.json --loss loss --data plane.csv -o line.json", 2, &["graph file"]);
    assert_eq!(std::fs::read(folder.path("w.safetensors")).unwrap(), before);
    Ok(())
}

#[test]
fn starting_weights_that_fit_no_param_are_a_mistake() {
    let start = fit(&Trainer::new(&regression(), "loss"), &plane(), &Weights::new()).unwrap();
    let renamed = regression().scoped("encoder").unwrap();
    assert_refused(fit(&Trainer::new(&renamed, "loss"), &plane(), &start), &["`line.weight`", "`encoder.line.weight`"]);
}

#[test]
fn cross_entropy_refuses_a_label_that_is_no_class() {
    let g = Builder::new();
    let loss = nn::cross_entropy(g.input("logits", "f32[1, classes]"), g.input("label", "i8[1]"));
    let program = g.finish([("loss", loss)]).unwrap().prepare(Ndarray::new(), &Weights::new()).unwrap();
    let loss = |label: i8| program.run(&[Tensor::zeros(DType::F32, [1, 120])?, Tensor::vector(vec![label])]);
    assert!((loss(119).unwrap()[0].item::<f32>().unwrap() - 120f32.ln()).abs() < 1e-5);
    for label in [120, -1, -100] {
        assert_refused(loss(label), &[&format!("index {label},"), "120"]);
    }
}
