//! An ONNX file is refused, or gives a diagram that survives saving and has a tensor for each param.

#![no_main]

use marline::Diagram;
use marline::onnx::Model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, bytes).unwrap();
    let Ok((diagram, weights)) = Model::open(path).and_then(|model| model.import()) else { return };
    assert!(diagram.params().iter().all(|param| weights.contains(param.name())));
    let saved = diagram.to_json().expect("what is imported can be saved");
    assert!(Diagram::from_json(&saved).expect("what is saved loads").equivalent(&diagram));
});
