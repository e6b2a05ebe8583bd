//! The promise about stored files: every release opens those of format version 1, and computes the same from them.
//!
//! The files in `tests/version1/` are never edited, only added to. `NAME.json` is a graph, and `recorded/` has its
//! inputs in `NAME.npz` and its outputs in `NAME.safetensors`.

use std::path::{Path, PathBuf};

use marline::{Backend, Diagram, Native, Ndarray, Scalar, Tensor, Weights};

pub const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version1");

fn graphs() -> Vec<PathBuf> {
    let paths = std::fs::read_dir(VERSION_1).unwrap().map(|entry| entry.unwrap().path());
    let graphs: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
    assert!(graphs.len() >= 6);
    graphs
}

fn recorded(graph: &Path, extension: &str) -> Weights {
    Weights::open(Path::new(VERSION_1).join("recorded").join(graph.file_name().unwrap()).with_extension(extension))
        .unwrap()
}

fn is_close((got, wanted): (Scalar, Scalar)) -> bool {
    match (got, wanted) {
        (Scalar::Float(got), Scalar::Float(wanted)) if wanted.is_finite() => {
            (got - wanted).abs() <= 1e-5 * wanted.abs().max(1.0)
        }
        (Scalar::Float(got), Scalar::Float(wanted)) if wanted.is_nan() => got.is_nan(),
        _ => got == wanted,
    }
}

fn assert_recorded_outputs(graph: &Path, backend: impl Backend) {
    let diagram = Diagram::load(graph).unwrap();
    let weights = diagram.weights_location().map(|name| Weights::open(graph.with_file_name(name)).unwrap());
    let (inputs, wanted) = (recorded(graph, "npz"), recorded(graph, "safetensors"));
    let inputs: Vec<Tensor> = diagram.inputs().iter().map(|port| inputs.get(port.name()).unwrap()).collect();
    let outputs = diagram.prepare(backend, &weights.unwrap_or_default()).unwrap().run(&inputs).unwrap();
    assert_eq!(outputs.len(), wanted.names().len());
    for (port, got) in diagram.outputs().iter().zip(outputs) {
        let wanted = wanted.get(port.name()).unwrap();
        let agrees = got.ty() == wanted.ty() && got.scalars().zip(wanted.scalars()).all(is_close);
        assert!(agrees, "{port} of {} is {got:?}, not {wanted:?}", graph.display());
    }
}

#[test]
fn they_give_their_recorded_outputs() {
    for graph in graphs() {
        assert_recorded_outputs(&graph, Ndarray::new());
        assert_recorded_outputs(&graph, Native::new());
    }
}

#[test]
fn they_survive_saving() {
    for graph in graphs() {
        let diagram = Diagram::load(graph).unwrap();
        let text = diagram.to_json().unwrap();
        let again = Diagram::from_json(&text).unwrap();
        assert!(again.equivalent(&diagram), "{text}");
        assert_eq!(again.to_json().unwrap(), text);
    }
}
