//! `marline embed`

use std::path::PathBuf;

use marline::files::NpyWriter;
use marline::pretrained::{Embedder, Embeddings};
use marline::{Backend, DType};

use super::texts::{Format, Texts};
use super::{Outcome, compute, model, output, progress};

/// Texts are sorted by length within windows of this many, or of this many bytes. That bounds the memory.
const WINDOW: usize = 1024;
const WINDOW_BYTES: usize = 8 << 20;

/// Turn texts into vectors with a sentence embedding model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline embed sentence-transformers/all-MiniLM-L6-v2 'A rope is made of strands.' --json
  marline embed intfloat/e5-small-v2 --prefix 'passage: ' --file passages.txt --output passages.npy")]
pub struct Args {
    #[command(flatten)]
    model: model::Named,
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "file", conflicts_with = "file")]
    texts: Vec<String>,
    /// Read the texts from a file, or from standard input if it is -
    #[arg(long, short)]
    file: Option<PathBuf>,
    /// The file's format [default: jsonl if its extension says so or its first line is a JSON object, else lines]
    #[arg(long, requires = "file")]
    format: Option<Format>,
    /// The key that holds the text in each object of JSON Lines
    #[arg(long, value_name = "KEY", default_value = "text")]
    field: String,
    /// Put this before each text, in place of the model's default prompt
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Write a row for each text to this .npy file instead of printing
    #[arg(long, short, value_name = "FILE.npy", value_parser = npy_path)]
    output: Option<PathBuf>,
    /// Print the embeddings as JSON or, with --output, their counts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: compute::Compute,
}

fn npy_path(text: &str) -> Result<PathBuf, &'static str> {
    if text.to_lowercase().ends_with(".npy") { Ok(text.into()) } else { Err("expected a file that ends in .npy") }
}

pub fn run(args: Args) -> Outcome {
    let file = args.file.as_ref().map(|path| Texts::open(path, args.format, &args.field)).transpose()?;
    compute::on_backend!(args.compute, |backend| embed(&args, file, backend))
}

fn embed(args: &Args, mut file: Option<Texts>, backend: impl Backend) -> Outcome {
    let embedder = Embedder::load(backend, args.model.model())?;
    let dimensions = embedder.dimensions();
    let mut npy = args.output.as_ref().map(|path| NpyWriter::create(path, DType::F32, &[dimensions])).transpose()?;
    let bar = progress::bar("texts", file.as_ref().map_or(Some(args.texts.len() as u64), |file| file.lines));
    let (mut given, mut count, mut truncated) = (args.texts.chunks(WINDOW), 0, 0);
    loop {
        let texts = match &mut file {
            Some(file) => file.take(WINDOW, WINDOW_BYTES)?,
            None => given.next().unwrap_or_default().to_vec(),
        };
        let embeddings = match &args.prefix {
            Some(prefix) => embedder.embed_with_prefix(prefix, &texts)?,
            None => embedder.embed(&texts)?,
        };
        match &mut npy {
            Some(npy) => npy.append(embeddings.tensor())?,
            None => bar.suspend(|| print(&embeddings, count, args.json))?,
        }
        if texts.is_empty() {
            break;
        }
        (count, truncated) = (count + texts.len(), truncated + embeddings.truncated().len());
        bar.set_position(count as u64);
        bar.set_message(format!("{truncated} truncated"));
    }
    drop(bar);
    match (npy.map(NpyWriter::finish).transpose()?.and(args.output.as_ref()), args.json) {
        (Some(_), true) => {
            output::json(&serde_json::json!({"texts": count, "dimensions": dimensions, "truncated": truncated}))?
        }
        (Some(path), false) => output::note(format_args!("wrote f32[{count}, {dimensions}] to {}", path.display())),
        (None, true) => output::line(format_args!("],\"truncated\":{truncated}}}"))?,
        (None, false) => {}
    }
    if count == 0 {
        output::warning("the file has no texts");
    }
    if truncated > 0 {
        output::warning(format_args!(
            "{truncated} of {count} texts were truncated to {} tokens",
            embedder.max_tokens()
        ));
    }
    if let Some(blanks @ 1..) = file.map(|file| file.blanks) {
        output::warning(format_args!("{blanks} of {count} lines are blank; each has a row, so that rows match lines"));
    }
    Ok(())
}

/// Prints the rows that follow `before` others: a line of numbers each, or the next part of one JSON object.
fn print(embeddings: &Embeddings, before: usize, json: bool) -> Outcome {
    output::stream(|out| {
        if json && before == 0 {
            write!(out, "{{\"embeddings\":[")?;
        }
        for (index, row) in (before..).zip(embeddings.rows()) {
            if json {
                write!(out, "{}{}", if index == 0 { "" } else { "," }, serde_json::to_string(row)?)?;
            } else {
                writeln!(out, "{}", row.iter().map(f32::to_string).collect::<Vec<_>>().join(" "))?;
            }
        }
        Ok(())
    })
}
