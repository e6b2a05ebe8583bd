//! The conformance suite's random programs, exported and read back.

use std::path::PathBuf;

use crate::backend::{Ndarray, conformance};
use crate::onnx::{Model, export};
use crate::weights::Weights;

/// To try another runtime, name a folder in `MARLINE_EXPORTS`. It gets each model, with its inputs and outputs.
#[test]
fn random_programs_survive() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("MARLINE_EXPORTS").map_or_else(|| scratch.path().to_owned(), PathBuf::from);
    for seed in 0..100 {
        let path = folder.join(format!("{seed}.onnx"));
        let outcome = conformance::programs::check(
            &|diagram, weights, inputs| {
                export(diagram, weights, &path)?;
                let ports = [diagram.inputs(), diagram.outputs()].concat();
                let values = [inputs, &diagram.prepare(Ndarray::new(), weights)?.run(inputs)?].concat();
                Weights::from_iter(ports.iter().map(|port| port.name()).zip(values))
                    .save(path.with_extension("npz"))?;
                let (imported, weights) = Model::open(&path)?.import()?;
                imported.prepare(Ndarray::new(), &weights)?.run(inputs)
            },
            seed,
        );
        outcome.unwrap();
    }
}
