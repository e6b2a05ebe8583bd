//! From a trained diagram to a program in use: choosing outputs, finding the weights, and running by name.

use marline::{Builder, DType, Diagram, Dim, Ndarray, Port, Result, Tensor, Weights};

use crate::runs::run;
use crate::scratch::{Folder, assert_refused};

fn names(ports: Vec<Port>) -> Vec<String> {
    ports.iter().map(|port| port.name().to_owned()).collect()
}

fn ratio() -> Result<Diagram> {
    let g = Builder::new();
    let ratio = g.input("top", "f32[]") / g.input("bottom", "f32[]") * g.param("w1", ()) + g.param("w2", ());
    let miss = ratio - g.input("truth", "f32[]") * g.param("unit", ());
    g.finish([("ratio", ratio), ("loss", miss * miss)])
}

fn scalars<const N: usize>(values: [(&str, f32); N]) -> Weights {
    values.into_iter().map(|(name, value)| (name, Tensor::scalar(value))).collect()
}

#[test]
fn selected_outputs_keep_only_what_they_need() -> Result<()> {
    let selected = ratio()?.select_outputs(&["ratio"])?;
    assert_eq!(names(selected.inputs()), ["top", "bottom"]);
    assert_eq!(names(selected.params()), ["w1", "w2"]);
    assert_eq!(names(ratio()?.select_outputs(&["loss", "ratio"])?.outputs()), ["loss", "ratio"]);
    assert_refused(ratio()?.select_outputs(&["ration"]), &["no output `ration`", "`ratio`"]);
    assert_refused(ratio()?.select_outputs(&["loss", "loss"]), &["two outputs"]);
    Ok(())
}

#[test]
fn an_input_that_only_gives_a_size_is_still_needed() -> Result<()> {
    let g = Builder::new();
    let [_, _, _] =
        [("other", "f32[m]"), ("first", "f32[n]"), ("second", "f32[n]")].map(|(name, ty)| g.input(name, ty));
    let counting = g.finish([("count", g.arange(DType::I32, 0, Dim::symbol("n"), 1))])?.select_outputs(&["count"])?;
    assert_eq!(names(counting.inputs()), ["first"]);
    assert_eq!(run(&counting, &[Tensor::zeros(DType::F32, [3])?]), [Tensor::vector(vec![0, 1, 2])]);
    Ok(())
}

#[test]
fn a_graph_finds_its_weights_from_its_own_folder() -> Result<()> {
    let (folder, diagram) = (Folder::new(), ratio()?.select_outputs(&["ratio"])?);
    diagram.save(folder.path("bare.json"))?;
    assert_refused(Diagram::load_with_weights(folder.path("bare.json")), &["bare.json", "names no weights"]);

    scalars([("w1", 2.0), ("w2", 1.0)]).save(folder.path("w.safetensors"))?;
    let path = folder.with("graphs/ratio.json", diagram.with_weights_location("../w.safetensors").to_json()?);
    let (diagram, weights) = Diagram::load_with_weights(path)?;
    let program = diagram.prepare(Ndarray::new(), &weights)?;
    let outputs = program.run_named(&scalars([("bottom", 4.0), ("truth", 0.0), ("top", 6.0)]))?;
    assert_eq!(outputs.get("ratio")?.item::<f32>()?, 4.0);
    assert_refused(program.run_named(&scalars([("top", 6.0), ("botom", 4.0)])), &["bottom: f32[]", "`botom`"]);
    Ok(())
}

#[test]
fn a_missing_param_is_not_taken_for_a_misspelling_of_another() -> Result<()> {
    let error = ratio()?.prepare(Ndarray::new(), &scalars([("w1", 0.0), ("unit", 0.0)])).unwrap_err();
    assert_eq!(error.to_string(), "the weights lack the param w2: f32[]");
    Ok(())
}
