//! `marline embed`

use std::path::{Path, PathBuf};

use marline::files::NpyWriter;
use marline::pretrained::{Embedder, Embeddings};
use marline::{Backend, DType};
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::model::{self, ModelArgs};
use crate::cli::texts::{Format, Texts};
use crate::cli::{output, overwrite, parse, progress};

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
    model: ModelArgs,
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
    #[arg(long, value_name = "KEY", default_value = "text", requires = "file")]
    field: String,
    /// Put this before each text, in place of the model's default prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Option<String>,
    /// Write a row for each text to this .npy file instead of printing
    #[arg(long, short, value_name = "FILE.npy", value_parser = |text: &str| parse::file_with(text, &["npy"]))]
    output: Option<PathBuf>,
    /// Print the embeddings as JSON or, with --output, their counts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Serialize)]
struct Counts {
    texts: usize,
    dimensions: usize,
    truncated: usize,
}

pub fn run(args: Args) -> Outcome {
    if let (Some(output), Some(file)) = (&args.output, &args.file) {
        overwrite::spare_file(output, file, "the texts")?;
    }
    let file = args.file.as_ref().map(|path| Texts::open(path, args.format, &args.field)).transpose()?;
    on_backend!(args.compute, |backend| embed(&args, file, backend))
}

fn embed(args: &Args, mut file: Option<Texts>, backend: impl Backend) -> Outcome {
    let embedder = Embedder::load(backend, args.model.model())?;
    model::warn(embedder.warnings());
    let mut counts = Counts { texts: 0, dimensions: embedder.dimensions(), truncated: 0 };
    let mut sink = Sink::new(args, counts.dimensions)?;
    let bar = progress::bar("texts", file.as_ref().map_or(Some(args.texts.len() as u64), |file| file.lines));
    let mut given = args.texts.chunks(WINDOW);
    let mut broken = Broken::default();
    loop {
        let texts = match &mut file {
            Some(file) => file.take(WINDOW, WINDOW_BYTES)?,
            None => given.next().unwrap_or_default().to_vec(),
        };
        if texts.is_empty() {
            break;
        }
        let embeddings = match &args.prefix {
            Some(prefix) => embedder.embed_with_prefix(prefix, &texts)?,
            None => embedder.embed(&texts)?,
        };
        bar.suspend(|| sink.append(&embeddings, counts.texts))?;
        broken.count(&embeddings, counts.texts);
        counts.texts += texts.len();
        counts.truncated += embeddings.truncated().len();
        bar.set_position(counts.texts as u64);
        bar.set_message(format!("{} truncated", counts.truncated));
    }
    drop(bar);
    sink.finish(&counts)?;
    warn(&counts, embedder.max_tokens(), file.map_or(0, |file| file.blanks));
    broken.warn(counts.texts);
    Ok(())
}

/// The rows that hold NaN or an infinity.
#[derive(Default)]
struct Broken {
    rows: usize,
    first: Option<usize>,
}

impl Broken {
    /// Adds those among the rows that follow `before` others.
    fn count(&mut self, embeddings: &Embeddings, before: usize) {
        for (index, row) in (before..).zip(embeddings.rows()) {
            if !row.iter().all(|value| value.is_finite()) {
                self.rows += 1;
                self.first.get_or_insert(index);
            }
        }
    }

    fn warn(&self, texts: usize) {
        if let Broken { rows, first: Some(first) } = self {
            output::warning(format_args!(
                "{rows} of {texts} embeddings hold NaN or an infinity, first that of text {}; check the model's weights",
                first + 1
            ));
        }
    }
}

fn warn(&Counts { texts, truncated, .. }: &Counts, max_tokens: usize, blanks: u64) {
    if texts == 0 {
        output::warning("the file has no texts");
    }
    if truncated > 0 {
        output::warning(format_args!("{truncated} of {texts} texts were truncated to {max_tokens} tokens"));
    }
    if blanks > 0 {
        output::warning(format_args!("{blanks} of {texts} lines are blank; each has a row, so that rows match lines"));
    }
}

/// Where the rows go, as they come.
enum Sink<'a> {
    Lines,
    Json,
    Npy { writer: NpyWriter, path: &'a Path, prints_counts: bool },
}

/// Written with the first row, so that a file whose first window is bad prints nothing.
const JSON_OPENING: &str = r#"{"embeddings":["#;

impl<'a> Sink<'a> {
    fn new(args: &'a Args, dimensions: usize) -> Outcome<Self> {
        let Some(path) = &args.output else { return Ok(if args.json { Sink::Json } else { Sink::Lines }) };
        Ok(Sink::Npy { writer: NpyWriter::create(path, DType::F32, &[dimensions])?, path, prints_counts: args.json })
    }

    /// Adds the rows that follow `before` others.
    fn append(&mut self, embeddings: &Embeddings, before: usize) -> Outcome {
        match self {
            Sink::Lines => output::stream(|out| {
                let line = |row: &[f32]| row.iter().map(f32::to_string).collect::<Vec<_>>().join(" ");
                embeddings.rows().try_for_each(|row| writeln!(out, "{}", line(row)))
            }),
            Sink::Json => output::stream(|out| {
                for (index, row) in (before..).zip(embeddings.rows()) {
                    write!(out, "{}{}", if index == 0 { JSON_OPENING } else { "," }, serde_json::to_string(row)?)?;
                }
                Ok(())
            }),
            Sink::Npy { writer, .. } => Ok(writer.append(embeddings.tensor())?),
        }
    }

    fn finish(self, counts: &Counts) -> Outcome {
        let Counts { texts, dimensions, truncated } = *counts;
        match self {
            Sink::Lines => Ok(()),
            Sink::Json => {
                let opening = if texts == 0 { JSON_OPENING } else { "" };
                output::line(format_args!(r#"{opening}],"truncated":{truncated}}}"#))
            }
            Sink::Npy { writer, path, prints_counts } => {
                writer.finish()?;
                if prints_counts {
                    return output::json(counts);
                }
                output::note(format_args!("wrote f32[{texts}, {dimensions}] to {}", path.display()));
                Ok(())
            }
        }
    }
}
