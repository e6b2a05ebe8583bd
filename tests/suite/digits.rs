//! The digit classifiers that the project ships.

#[path = "../../models/digits-conv/model.rs"]
mod convolutional;
#[path = "../../models/digits/model.rs"]
mod dense;
#[path = "../../models/digits/score.rs"]
mod score;

use std::path::{Path, PathBuf};

use marline::train::{Optimizer, Trainer};
use marline::{Diagram, Native, Ndarray, Result, Tensor, Weights};

fn file(model: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("models").join(model).join(name)
}

fn data(name: &str) -> Result<[Tensor; 2]> {
    let tensors = Weights::open(file("digits", name))?;
    Ok([tensors.get("pixels")?, tensors.get("label")?])
}

fn held_out_accuracy(model: &str, weights: &Weights) -> Result<f32> {
    let program = Diagram::load(file(model, "scored.json"))?.prepare(Ndarray::new(), weights)?;
    Ok(program.run(&data("held-out.npz")?)?[1].as_slice::<f32>()?[0])
}

#[test]
fn graph_files_are_what_the_examples_build() -> Result<()> {
    for (model, classifier) in [("digits", dense::classifier()?), ("digits-conv", convolutional::classifier()?)] {
        for (name, diagram) in score::graph_files(classifier)? {
            let saved = std::fs::read_to_string(file(model, name)).unwrap();
            assert!(saved.lines().eq(diagram.to_json()?.lines()), "run `cargo run --example {model} models/{model}`");
        }
    }
    Ok(())
}

#[test]
fn the_shipped_weights_reach_97_percent() -> Result<()> {
    for model in ["digits", "digits-conv"] {
        let accuracy = held_out_accuracy(model, &Weights::open(file(model, "weights.safetensors"))?)?;
        assert!(accuracy >= 0.97, "{model}: {accuracy}");
    }
    Ok(())
}

#[test]
fn the_documented_training_reaches_97_percent() -> Result<()> {
    let trainer = Trainer::new(&Diagram::load(file("digits", "scored.json"))?, "loss");
    let trainer =
        trainer.optimizer(Optimizer::adamw().weight_decay(0.03)).epochs(40).learning_rate(0.03).cosine_decay(true);
    let weights = trainer.fit(Native::new(), &data("train.npz")?, &Weights::new())?;
    let accuracy = held_out_accuracy("digits", &weights)?;
    assert!(accuracy >= 0.97, "{accuracy}");
    Ok(())
}
