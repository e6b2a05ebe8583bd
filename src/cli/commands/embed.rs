//! `marline embed`

use std::path::{Path, PathBuf};

use marline::files::NpyWriter;
use marline::pretrained::{Embedder, Image, ImageEmbedder};
use marline::{Backend, DType, Tensor};
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::json_rows::JsonRows;
use crate::cli::model::{self, ModelArgs};
use crate::cli::texts::Texts;
use crate::cli::windows::{self, FileArgs};
use crate::cli::{output, overwrite, parse, progress};

/// Turn texts or images into vectors
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline embed sentence-transformers/all-MiniLM-L6-v2 'A rope is made of strands.' --json
  marline embed intfloat/e5-small-v2 --prefix 'passage: ' --file passages.txt --output passages.npy
  marline embed facebook/dinov2-small --image cat.jpg --image dog.jpg")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present_any = ["file", "images"], conflicts_with = "file")]
    texts: Vec<String>,
    #[command(flatten)]
    file: FileArgs,
    /// A PNG or JPEG image; repeat the flag for more. Their rows follow those of the texts
    #[arg(long = "image", value_name = "FILE")]
    images: Vec<PathBuf>,
    /// Put this before each text, in place of the model's default prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Option<String>,
    /// Put the model's own prompt of this name, such as `query`, before each text
    #[arg(long, value_name = "NAME", conflicts_with = "prefix")]
    prompt_name: Option<String>,
    /// Write a row for each text or image to this .npy file instead of printing
    #[arg(long, short, value_name = "FILE.npy", value_parser = |text: &str| parse::file_with(text, &["npy"]))]
    output: Option<PathBuf>,
    /// Print the embeddings as JSON or, with --output, their counts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Default, Serialize)]
struct Counts {
    texts: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    images: Option<usize>,
    dimensions: usize,
    truncated: usize,
}

pub fn run(args: Args) -> Outcome {
    if let (Some(output), Some(file)) = (&args.output, &args.file.file) {
        overwrite::spare_file(output, file, "the texts")?;
    }
    // As the shell leaves them after `--image *.jpg`.
    if let Some(name) = args.texts.iter().find(|text| !args.images.is_empty() && Path::new(text).is_file()) {
        output::warning(format_args!("`{name}` is embedded as a text; each image needs an --image of its own"));
    }
    let file = args.file.open()?;
    let mut sink = Sink::new(&args);
    if file.is_some() || !args.texts.is_empty() {
        on_backend!(args.compute, |backend| embed_texts(&args, file, &mut sink, backend))?;
    }
    if !args.images.is_empty() {
        on_backend!(args.compute, |backend| embed_images(&args, &mut sink, backend))?;
    }
    sink.finish()
}

fn embed_texts(args: &Args, file: Option<Texts>, sink: &mut Sink, backend: impl Backend) -> Outcome {
    let embedder = Embedder::load(backend, args.model.model())?;
    model::warn(embedder.warnings());
    let named = args.prompt_name.as_ref().map(|name| embedder.prefix(name)).transpose()?;
    let embed = |texts: &[String]| match named.or(args.prefix.as_deref()) {
        Some(prefix) => embedder.embed_with_prefix(prefix, texts),
        None => embedder.embed(texts),
    };
    sink.open(embedder.dimensions())?;
    let tally = windows::for_each(&args.texts, file, embed, |_, embeddings| {
        sink.append(embeddings.tensor())?;
        Ok(embeddings.truncated().len())
    })?;
    tally.warn_if_truncated(embedder.max_tokens());
    sink.counts.texts = tally.texts;
    sink.counts.truncated = tally.truncated;
    Ok(())
}

fn embed_images(args: &Args, sink: &mut Sink, backend: impl Backend) -> Outcome {
    let embedder = ImageEmbedder::load(backend, args.model.model())?;
    model::warn(embedder.warnings());
    sink.open(embedder.dimensions())?;
    let bar = progress::bar("images", Some(args.images.len() as u64));
    for path in &args.images {
        let row = Tensor::new([1, embedder.dimensions()], embedder.embed(&Image::open(path)?)?)?;
        bar.suspend(|| sink.append(&row))?;
        bar.inc(1);
    }
    sink.counts.images = Some(args.images.len());
    Ok(())
}

/// Where the rows go, as they come.
struct Sink<'a> {
    args: &'a Args,
    npy: Option<NpyWriter>,
    json: JsonRows,
    counts: Counts,
    rows: usize,
    /// How many rows hold NaN or an infinity.
    broken: usize,
    first_broken: Option<usize>,
}

impl<'a> Sink<'a> {
    fn new(args: &'a Args) -> Self {
        let json = JsonRows::new("embeddings");
        Sink { args, npy: None, json, counts: Counts::default(), rows: 0, broken: 0, first_broken: None }
    }

    fn open(&mut self, dimensions: usize) -> Outcome {
        self.counts.dimensions = dimensions;
        if let (Some(path), None) = (&self.args.output, &self.npy) {
            self.npy = Some(NpyWriter::create(path, DType::F32, &[dimensions])?);
        }
        Ok(())
    }

    fn append(&mut self, embeddings: &Tensor) -> Outcome {
        let mut rows = embeddings.as_slice::<f32>()?.chunks(self.counts.dimensions);
        for row in rows.clone() {
            self.rows += 1;
            if !row.iter().all(|value| value.is_finite()) {
                self.broken += 1;
                self.first_broken.get_or_insert(self.rows);
            }
        }
        match &mut self.npy {
            Some(writer) => Ok(writer.append(embeddings)?),
            None if self.args.json => self.json.append(rows),
            None => output::stream(|out| {
                let line = |row: &[f32]| row.iter().map(f32::to_string).collect::<Vec<_>>().join(" ");
                rows.try_for_each(|row| writeln!(out, "{}", line(row)))
            }),
        }
    }

    fn finish(self) -> Outcome {
        let Sink { args, counts, rows, broken, .. } = self;
        if let Some(first) = self.first_broken {
            output::warning(format_args!(
                "{broken} of {rows} embeddings hold NaN or an infinity, first in row {first}; check the model's weights"
            ));
        }
        let Some((writer, path)) = self.npy.zip(args.output.as_ref()) else {
            return if args.json { self.json.finish(Some(counts.truncated)) } else { Ok(()) };
        };
        writer.finish()?;
        if args.json {
            return output::json(&counts);
        }
        output::note(format_args!("wrote f32[{rows}, {}] to {}", counts.dimensions, path.display()));
        Ok(())
    }
}
