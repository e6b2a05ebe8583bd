//! The promise about what training stores: every release opens an adapter and a run's state, and goes on from them.
//!
//! The files are in `tests/version1/runs/`, and are never edited.

use std::path::{Path, PathBuf};

use marline::lora::Adapter;
use marline::train::{Decay, Group, Trainer};
use marline::{Diagram, Native, Result, Weights};

use crate::scratch::Folder;
use crate::version1::VERSION_1;

fn stored(name: &str) -> PathBuf {
    Path::new(VERSION_1).join("runs").join(name)
}

#[track_caller]
fn assert_recorded(got: &Weights, file: &str) {
    let wanted = Weights::open(stored(file)).unwrap();
    assert_eq!(got.names().len(), wanted.names().len());
    for name in wanted.names() {
        let [got, wanted] = [got, &wanted].map(|tensors| tensors.get(name).unwrap().to_vec::<f32>().unwrap());
        let is_close =
            got.iter().zip(&wanted).all(|(got, wanted)| (got - wanted).abs() <= 1e-4 * wanted.abs().max(1.0));
        assert!(got.len() == wanted.len() && is_close, "`{name}` is {got:?}, not {wanted:?}");
    }
}

#[test]
fn an_adapter_gives_its_recorded_outputs() -> Result<()> {
    let (diagram, weights) = Diagram::load_with_weights(stored("model.json"))?;
    let adapter = Adapter::open(stored("adapter"))?;
    assert!(adapter.warnings().is_empty());
    assert_eq!((adapter.weights().names().len(), adapter.base_model()), (4, Some("owner/model")));

    let data = Weights::open(stored("data.safetensors"))?;
    let merged = (diagram.clone(), adapter.merge_into(&diagram, &weights)?);
    for (diagram, weights) in [diagram.adapted(&weights, &adapter)?, merged] {
        assert_recorded(&diagram.prepare(Native::new(), &weights)?.run_named(&data)?, "adapted.safetensors");
    }
    Ok(())
}

#[test]
fn a_run_resumes_to_its_recorded_weights() -> Result<()> {
    let (diagram, weights) = Diagram::load_with_weights(stored("model.json"))?;
    let data = Weights::open(stored("data.safetensors"))?;
    let folder = Folder::new();
    let state = folder.with("state.safetensors", std::fs::read(stored("state.safetensors")).unwrap());
    let trainer = Trainer::new(&diagram, "loss")
        .learning_rate(0.05)
        .warmup(2)
        .decay(Decay::Cosine)
        .clip_norm(1.0)
        .group(Group::new("*.bias").weight_decay(0.0))
        .batch_size(3)
        .epochs(3)
        .state_file(state)
        .resume(true);
    let mut steps = Vec::new();
    let resumed = trainer.fit_with(Native::new(), &[data.get("x")?, data.get("target")?], &weights, |progress| {
        steps.push(progress.step);
        std::ops::ControlFlow::Continue(())
    })?;
    assert_eq!(steps, [5, 6, 7, 8, 9]);
    assert_recorded(&resumed, "resumed.safetensors");
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn a_fine_tuning_resumes_to_its_recorded_adapter() -> Result<()> {
    let folder = Folder::new();
    for part in ["base", "tuned"] {
        std::fs::create_dir(folder.path(part)).unwrap();
        for file in std::fs::read_dir(stored("finetune").join(part)).unwrap().map(|file| file.unwrap()) {
            std::fs::copy(file.path(), folder.path(part).join(file.file_name())).unwrap();
        }
    }
    std::fs::copy(stored("finetune/data.jsonl"), folder.path("data.jsonl")).unwrap();
    folder.stdout("finetune base --data data.jsonl -o tuned --rank 2 --batch-size 2 --lr 0.01 --epochs 2 --resume");
    assert_recorded(&Weights::open(folder.path("tuned/adapter_model.safetensors"))?, "finetune/resumed.safetensors");
    Ok(())
}
