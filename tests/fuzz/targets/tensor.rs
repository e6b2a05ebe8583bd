//! A tensor file is refused, or its tensors have the types that it announced.

#![no_main]

use marline::Weights;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["x.npy", "x.npz", "x.safetensors", "x.gguf", "x.bin", "x.json"] {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let Ok(weights) = Weights::open(path) else { continue };
        for name in weights.names() {
            if let Ok(tensor) = weights.get(name) {
                assert_eq!(tensor.ty(), weights.type_of(name).unwrap());
            }
        }
    }
});
