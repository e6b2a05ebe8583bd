//! Refusing an `--output` that would destroy a file which the command reads, and which it could not stand in for.

use std::path::Path;

use marline::Diagram;

use super::failure::{Failure, Outcome};

/// `what` is the input's part in the command, such as `the graph file`.
pub fn spare_file(output: &Path, input: &Path, what: &str) -> Outcome {
    if is_same(output, input) { Err(refusal(what)) } else { Ok(()) }
}

/// Spares a file of weights, or a checkpoint folder's own: whole, or shards and their index.
pub fn spare_weights(output: &Path, weights: &Path) -> Outcome {
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    let in_checkpoint = name.starts_with("model") && name.contains(".safetensors") && is_in(output, weights);
    if in_checkpoint || is_same(output, weights) { Err(refusal("the graph's weights")) } else { Ok(()) }
}

/// Spares the weights of another graph file, if there is one at that path.
pub fn spare_weights_of(output: &Path, graph: &Path) -> Outcome {
    if !output.exists() || !graph.is_file() {
        return Ok(());
    }
    let Ok(diagram) = Diagram::load(graph) else { return Ok(()) };
    let Some(location) = diagram.weights_location() else { return Ok(()) };
    spare_file(output, &graph.with_file_name(location), &format!("the weights of {}", graph.display()))
}

/// Spares a model's one file, or everything in its folder but an earlier export.
pub fn spare_model(output: &Path, model: &Path) -> Outcome {
    if is_same(output, model) || is_in(output, model) && Diagram::load(output).is_err() {
        Err(refusal("a file of the model"))
    } else {
        Ok(())
    }
}

fn is_same(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

fn is_in(file: &Path, folder: &Path) -> bool {
    file.is_file() && is_same(&file.with_file_name("."), folder)
}

fn refusal(what: &str) -> Failure {
    Failure::Usage(format!("--output would replace {what}; name another file"))
}
