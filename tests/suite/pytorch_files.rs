//! Files that `torch.save` wrote; `samples/make.py` makes them.

use marline::{ErrorKind, Tensor, Weights, bf16};

use crate::scratch::{Folder, assert_refused};

const ZIP: &[u8] = include_bytes!("samples/zip.bin");
const LEGACY: &[u8] = include_bytes!("samples/legacy.bin");

fn open(bytes: &[u8]) -> marline::Result<Weights> {
    Weights::open(Folder::new().with("weights.bin", bytes))
}

fn replaced(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|part| part == from).unwrap();
    [&bytes[..at], to, &bytes[at + from.len()..]].concat()
}

#[test]
fn both_forms_give_views_of_shared_storages() {
    let floats = |shape: [usize; 2], values: &[u8]| Tensor::new(shape, values.iter().map(|&x| f32::from(x)).collect());
    let tensors = [
        ("grid", floats([3, 4], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]).unwrap()),
        ("turned", floats([4, 3], &[0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]).unwrap()),
        ("part", floats([2, 2], &[5, 7, 9, 11]).unwrap()),
        ("half", Tensor::vector([8.0, 9.0, 10.0, 11.0].map(bf16::from_f32).into())),
        ("empty", floats([0, 2], &[]).unwrap()),
        ("inner.count", Tensor::scalar(7i64)),
        ("inner.flags", Tensor::vector(vec![true, false])),
    ];
    for bytes in [ZIP, LEGACY] {
        let weights = open(bytes).unwrap();
        assert_eq!(Vec::from_iter(weights.names().map(|name| (name, weights.get(name).unwrap()))), tensors);
    }
    let state = open(include_bytes!("samples/state.pt")).unwrap();
    assert_eq!(Vec::from_iter(state.names()), ["weight", "bias", "wide"]);
    assert_eq!(state.get("wide").unwrap(), Tensor::vector(vec![9u16]));
}

#[test]
fn a_folder_may_hold_it_whole_or_in_shards() {
    let folder = Folder::new();
    assert_refused(Weights::open(folder.0.path()), &["model.safetensors", "pytorch_model.bin"]);
    folder.with("a.bin", ZIP);
    folder.with("b.bin", LEGACY);
    folder.with("pytorch_model.bin.index.json", r#"{"weight_map": {"grid": "a.bin", "half": "b.bin"}}"#);
    assert_eq!(Vec::from_iter(Weights::open(folder.0.path()).unwrap().names()), ["grid", "half"]);
    folder.with("pytorch_model.bin", ZIP);
    assert_eq!(Weights::open(folder.0.path()).unwrap().names().len(), 7);
}

#[test]
fn a_pickle_that_asks_for_anything_but_tensors_is_refused() {
    assert_refused(open(include_bytes!("samples/module.pt")), &["torch.nn.modules.linear.Linear", "state_dict"]);
    let calling = replaced(LEGACY, b"collections\nOrderedDict", b"builtins\nprint");
    assert_eq!(open(&calling).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_refused(open(&calling), &["builtins.print", "runs no code"]);
}

#[test]
fn damage_is_an_error() {
    assert_refused(open(b"version https://git-lfs"), &["git lfs pull"]);
    assert_refused(open(&replaced(LEGACY, b"K\x03K\x04\x86", b"K\x04K\x04\x86")), &["`grid`", "beyond"]);
    for bytes in [ZIP, LEGACY] {
        for length in (0..bytes.len() - 22).step_by(13) {
            assert_eq!(open(&bytes[..length]).unwrap_err().kind(), ErrorKind::Format, "{length}");
        }
    }
    for at in 0..LEGACY.len() {
        let mut changed = LEGACY.to_vec();
        changed[at] ^= 1 << (at % 8);
        let Ok(weights) = open(&changed) else { continue };
        for name in weights.names().filter(|name| weights.type_of(name).is_ok()) {
            assert_eq!(weights.get(name).unwrap().ty(), weights.type_of(name).unwrap());
        }
    }
}
