//! An ONNX file is refused, or gives a diagram that has a tensor for each param, survives saving, lowers, runs and
//! exports.

#![no_main]

use std::hint::black_box;

use marline::onnx::Model;
use marline::{DType, Port, Tensor};
use marline_fuzz::{protobuf, running};

/// Zeros for a small input, with 2 for each symbol.
fn zeros(port: &Port) -> Option<(&str, Tensor)> {
    let ty = port.ty();
    let shape: Vec<usize> = ty.shape().iter().map(|dim| dim.constant().unwrap_or(2) as usize).collect();
    let bytes = shape.iter().try_fold(ty.dtype().size(), |bytes, &size| bytes.checked_mul(size))?;
    let data = vec![0; Some(bytes).filter(|&bytes| bytes <= 4096)?];
    Some((port.name(), Tensor::from_bytes(ty.dtype(), shape, &data).ok()?))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, bytes).unwrap();
    let Ok(model) = Model::open(path) else { return };
    let ports = model.inputs().unwrap_or_default();
    let given: Vec<_> = ports.iter().filter_map(zeros).collect();
    for (diagram, weights) in [model.import(), model.import_for(&given)].into_iter().flatten() {
        for param in diagram.params() {
            let stored = weights.get(param.name()).expect("a param has a tensor").ty();
            let is_half = matches!(stored.dtype(), DType::F16 | DType::BF16);
            assert!(
                stored == *param.ty() || is_half && stored.with_dtype(DType::F32) == *param.ty(),
                "{param}: {stored}"
            );
        }
        marline_fuzz::assert_survives_saving(&diagram);
        black_box(diagram.lowered_listing().ok());
        // Exporting works out constants, so it too is only for what is small.
        if running::run(&diagram, &weights, [2, 0, 1, 2, 3][bytes.len() % 5]).is_some() {
            black_box(marline::onnx::export(&diagram, &weights, folder.path().join("again.onnx")).ok());
        }
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    marline_fuzz::mutate(data, size, most, seed, protobuf::mutated)
});

libfuzzer_sys::fuzz_crossover!(|file: &[u8], donor: &[u8], out: &mut [u8], seed: u32| {
    marline_fuzz::cross(file, donor, out, seed, protobuf::crossed)
});
