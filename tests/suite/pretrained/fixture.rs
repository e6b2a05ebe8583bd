//! Tiny checkpoints, made as `answers.py` made those that Transformers ran.

use std::path::Path;
use std::sync::LazyLock;

use marline::{DType, Scalar, Tensor, Weights};
use serde_json::Value;

use crate::scratch::Folder;

static ANSWERS: LazyLock<Value> = LazyLock::new(|| {
    let files = [include_str!("answers.json"), include_str!("tasks.json")];
    files.into_iter().flat_map(|file| serde_json::from_str::<serde_json::Map<_, _>>(file).unwrap()).collect()
});

pub fn noise(name: &str) -> impl Iterator<Item = u8> + use<> {
    let mut state = name.bytes().fold(0u64, |state, byte| state.wrapping_mul(31).wrapping_add(byte.into()));
    std::iter::repeat_with(move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as u8
    })
}

fn weight(name: &str, shape: Vec<usize>, dtype: DType) -> Tensor {
    let near_one = shape.len() == 1 && (name.ends_with("weight") || name.ends_with("running_var"));
    let value = |byte: u8| if near_one { f64::from(byte / 2 + 64) / 128.0 } else { (f64::from(byte) - 128.0) / 256.0 };
    let values: Vec<Scalar> = noise(name).take(shape.iter().product()).map(|byte| value(byte).into()).collect();
    Tensor::from_scalars(dtype, shape, &values).unwrap()
}

pub struct Tiny {
    pub folder: Folder,
    entry: &'static Value,
}

impl Tiny {
    pub fn new(name: &str) -> Tiny {
        let folder = Folder(tempfile::Builder::new().prefix("tiny model").tempdir().unwrap());
        let tiny = Tiny { folder, entry: &ANSWERS[name] };
        for (file, json) in tiny.entry["files"].as_object().unwrap() {
            tiny.write(file, json);
        }
        if let Some(tokenizer) = tiny.entry["tokenizer"].as_str() {
            tiny.write("tokenizer.json", &ANSWERS[tokenizer]);
        }
        tiny.store(DType::F32, |name| Some(name.into()));
        tiny
    }

    pub fn path(&self) -> &Path {
        self.folder.0.path()
    }

    pub fn name(&self) -> &str {
        self.path().to_str().unwrap()
    }

    pub fn answer<T: serde::de::DeserializeOwned>(&self, key: &str) -> T {
        T::deserialize(&self.entry[key]).unwrap()
    }

    /// Writes the weights again, in this dtype and under these names.
    pub fn store(&self, dtype: DType, rename: impl Fn(&str) -> Option<String>) {
        let shapes: std::collections::BTreeMap<String, Vec<usize>> = self.answer("tensors");
        let tensors =
            shapes.into_iter().filter_map(|(name, shape)| Some((rename(&name)?, weight(&name, shape, dtype))));
        tensors.collect::<Weights>().save(self.path().join("model.safetensors")).unwrap();
    }

    /// Writes a file of tensors, given their shapes by name.
    pub fn write_tensors(&self, file: &str, shapes: &Value) {
        let tensor = |name, shape: &Value| weight(name, serde_json::from_value(shape.clone()).unwrap(), DType::F32);
        let tensors = shapes.as_object().unwrap().iter().map(|(name, shape)| (name, tensor(name, shape)));
        let path = self.folder.path(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        tensors.collect::<Weights>().save(path).unwrap();
    }

    /// Splits the weights between two files.
    pub fn shard(&self) {
        let whole = self.path().join("model.safetensors");
        let (weights, mut map) = (Weights::open(&whole).unwrap(), serde_json::Map::new());
        for (index, file) in ["even.safetensors", "odd.safetensors"].into_iter().enumerate() {
            let names = weights.names().skip(index).step_by(2);
            map.extend(names.clone().map(|name| (name.into(), file.into())));
            let shard: Weights = names.map(|name| (name, weights.get(name).unwrap())).collect();
            shard.save(self.path().join(file)).unwrap();
        }
        self.write("model.safetensors.index.json", serde_json::json!({ "weight_map": map }));
        std::fs::remove_file(whole).unwrap();
    }

    pub fn write(&self, file: &str, contents: impl ToString) {
        self.folder.with(file, contents.to_string());
    }

    /// Changes settings of `config.json`.
    pub fn set(&self, settings: Value) {
        let mut config = self.entry["files"]["config.json"].clone();
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.write("config.json", config);
    }
}

#[track_caller]
pub fn assert_close(got: &[f32], want: &[f32], tolerance: f32) {
    assert_eq!(got.len(), want.len());
    let bound = tolerance * want.iter().fold(0.0, |most, value| value.abs().max(most));
    assert!(got.iter().zip(want).all(|(got, want)| (got - want).abs() <= bound), "{got:?}\nis not\n{want:?}");
}
