//! `marline export`

use std::path::{Component, Path, PathBuf};

use marline::ErrorKind;

use super::{Failure, Outcome, model, output};

/// Write a published model as a graph file, whose params are those of the untouched checkpoint
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline export distilbert/distilgpt2 -o gpt2.json
  marline run gpt2.json --input input_ids='[[464, 2106]]'")]
pub struct Args {
    #[command(flatten)]
    model: model::Named,
    /// The graph file to write; quantized weights go beside it
    #[arg(long, short, value_name = "GRAPH")]
    output: PathBuf,
    /// Write a language model's decoding step, which takes and gives each layer's keys and values
    #[arg(long)]
    cache: bool,
}

pub fn run(args: Args) -> Outcome {
    let model = args.model.model();
    let (diagram, weights) = if args.cache { model.decoding_step()? } else { model.diagram()? };
    let location = match args.model.quantize {
        Some(model::Format::Q8) => {
            // Not plain `.safetensors`, which beside `model.json` could be the checkpoint itself.
            let path = args.output.with_extension("q8.safetensors");
            weights.save(&path)?;
            output::note(format_args!("wrote {}", path.display()));
            path.file_name().unwrap_or_default().to_string_lossy().into_owned()
        }
        None => checkpoint_location(&args)?,
    };
    diagram.with_weights_location(location).save(&args.output)?;
    output::note(format_args!("wrote {}", args.output.display()));
    Ok(())
}

/// The checkpoint as a graph file names it: by its id, or relative to that file.
fn checkpoint_location(args: &Args) -> Outcome<String> {
    let model::Named { model, revision, .. } = &args.model;
    if !model.is_dir() {
        let name = model.to_string_lossy();
        let id = name.trim_start_matches("hf:");
        return Ok(match revision {
            Some(revision) => format!("hf:{}@{revision}", id.split('@').next().unwrap_or(id)),
            None => format!("hf:{id}"),
        });
    }
    let (from, to) = (resolved(&Path::new(".").join(args.output.with_file_name("")))?, resolved(model)?);
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    // Folders that share only the root are unlikely to move together.
    if shared <= 1 {
        return Ok(to.display().to_string());
    }
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(shared)).collect();
    Ok(if from == to { ".".into() } else { path.display().to_string() })
}

fn resolved(folder: &Path) -> Outcome<PathBuf> {
    let absent = |cause| Failure::fault(ErrorKind::Io, format!("cannot open the folder {}: {cause}", folder.display()));
    folder.canonicalize().map_err(absent)
}
