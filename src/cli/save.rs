//! Writing a graph file that can find its weights.

use std::io::Write;
use std::path::{Path, PathBuf};

use marline::files::AtomicFile;
use marline::{Diagram, ErrorKind, Weights};

use super::failure::{Failure, Outcome};
use super::graph::Graph;
use super::parse::has_extension;
use super::{output, overwrite};

pub fn graph(diagram: &Diagram, path: &Path) -> Outcome {
    diagram.save(path)?;
    output::wrote(path);
    Ok(())
}

/// Writes the graph and, if it has params, [a file of its own](weights_beside) for the weights.
pub fn graph_with_weights(diagram: Diagram, weights: &Weights, path: &Path, tag: &str) -> Outcome {
    if diagram.params().is_empty() {
        return graph(&diagram, path);
    }
    let beside = weights_beside(path, tag)?;
    let json = diagram.with_weights_location(beside.file_name().unwrap_or_default().to_string_lossy()).to_json()?;
    // Neither old file is replaced until both new ones are written, so that the two still match after a failure.
    let mut file = AtomicFile::create(path)?;
    let failed = |cause| Failure::fault(ErrorKind::Io, format!("cannot write {}: {cause}", path.display()));
    file.write_all(json.as_bytes()).and_then(|()| file.flush()).map_err(failed)?;
    weights.save(&beside)?;
    file.commit()?;
    output::wrote(&beside);
    output::wrote(path);
    Ok(())
}

/// Writes a diagram that has been made from `source`, and reads the same weights.
pub fn derived(diagram: Diagram, source: &Graph, path: &Path) -> Outcome {
    match (&source.embedded, source.diagram.weights_location()) {
        (Some(embedded), _) => graph_with_weights(diagram, embedded, path, "weights"),
        (None, Some(location)) => graph(&diagram.with_weights_location(relocated(location, &source.path, path)?), path),
        (None, None) => graph(&diagram, path),
    }
}

/// How the graph file `to` names the weights that `from` calls `name`.
fn relocated(name: &str, from: &Path, to: &Path) -> Outcome<String> {
    if name.starts_with("hf:") || Path::new(name).is_absolute() {
        return Ok(name.to_owned());
    }
    location(&folder_of(from)?.join(name), to)
}

/// `NAME.TAG.safetensors`, for a graph file called `NAME.json` or `NAME`. With no tag that could be
/// `model.safetensors`, the checkpoint that often lies in the same folder.
pub fn weights_beside(graph: &Path, tag: &str) -> Outcome<PathBuf> {
    let is_json = has_extension(graph, &["json"]);
    let name = if is_json { graph.with_extension("") } else { graph.to_owned() };
    let weights = name.with_added_extension(format!("{tag}.safetensors"));
    let twin = if is_json { name } else { name.with_added_extension("json") };
    overwrite::spare_weights_of(&weights, &twin)?;
    Ok(weights)
}

/// What the graph file at `graph` calls the weights at an absolute path: a relative one, unless the two share only
/// the root and so are unlikely to move together.
pub fn location(weights: &Path, graph: &Path) -> Outcome<String> {
    let folder = folder_of(graph)?;
    let shared = folder.components().zip(weights.components()).take_while(|(a, b)| a == b).count();
    Ok(match pathdiff::diff_paths(weights, &folder) {
        Some(relative) if relative.as_os_str().is_empty() => ".".into(),
        Some(relative) if shared > 1 => relative.display().to_string(),
        _ => weights.display().to_string(),
    })
}

fn folder_of(file: &Path) -> Outcome<PathBuf> {
    resolved(&file.with_file_name("."))
}

pub fn resolved(folder: &Path) -> Outcome<PathBuf> {
    let failed = |cause| Failure::fault(ErrorKind::Io, format!("cannot open the folder {}: {cause}", folder.display()));
    folder.canonicalize().map_err(failed)
}
