//! Exported models, read back.

use std::path::Path;

use marline::{DType, Diagram, ErrorKind, Ndarray, Tensor, Weights, onnx};

use crate::onnx_writer::{assert_close, run};
use crate::runs::{build, counting};
use crate::scratch::Folder;
use crate::version1::VERSION_1;

fn exported(diagram: &Diagram, weights: &Weights) -> marline::Result<(Diagram, Weights)> {
    let folder = Folder::new();
    let path = folder.with("model.onnx", "");
    onnx::export(diagram, weights, &path)?;
    onnx::Model::open(path)?.import()
}

#[track_caller]
fn assert_survives(diagram: &Diagram, weights: &Weights, runs: &[&[Tensor]]) {
    let (program, again) = (diagram.prepare(Ndarray::new(), weights).unwrap(), exported(diagram, weights).unwrap());
    assert_eq!(again.0.inputs(), diagram.inputs());
    for inputs in runs {
        let (got, wanted) = (run(&again, inputs).unwrap(), program.run(inputs).unwrap());
        for ((got, wanted), port) in got.iter().zip(&wanted).zip(diagram.outputs()) {
            assert_close(got, wanted, port.name());
        }
    }
}

#[test]
fn stored_graphs_survive() {
    for name in ["computed", "control", "sampling"] {
        let (diagram, weights) = Diagram::load_with_weights(format!("{VERSION_1}/{name}.json")).unwrap();
        let recorded = Weights::open(Path::new(VERSION_1).join(format!("recorded/{name}.npz"))).unwrap();
        let inputs: Vec<Tensor> = diagram.inputs().iter().map(|port| recorded.get(port.name()).unwrap()).collect();
        assert_survives(&diagram, &weights, &[&inputs]);
    }
}

#[test]
fn one_file_serves_every_size() {
    let diagram = build(&["f32[b, n]"], |g, x| {
        let half = x[0].dim(1).floor_div(2);
        vec![x[0].narrow(1, half, half).matmul(g.full(DType::F32, (half, 2), 0.5)), x[0].compress(x[0].gt(2), 0)]
    });
    assert_survives(&diagram, &Weights::new(), &[&[counting([2, 5])], &[counting([1, 2])], &[counting([0, 3])]]);
}

#[test]
fn what_cannot_be_written_is_refused_by_name() {
    let refusal = |diagram: Diagram| {
        let error = exported(&diagram, &Weights::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        error.to_string()
    };
    let complex = build(&["f32[n]"], |_, x| vec![x[0].cast(DType::C64).abs()]);
    assert!(refusal(complex).starts_with("cast cannot be written as ONNX"));
    let unbound = build(&[], |g, _| vec![g.full(DType::F32, ["n"], 1)]);
    assert!(refusal(unbound).starts_with("full cannot be written as ONNX: the symbol `n`"));
}
