//! `marline tag`

use std::io::{self, Write};

use marline::Backend;
use marline::pretrained::{Entities, Entity, Tagger};
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::json_rows::JsonRows;
use crate::cli::model::{self, ModelArgs};
use crate::cli::output;
use crate::cli::texts::Texts;
use crate::cli::windows::{self, FileArgs};

/// Find the named entities in texts
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline tag dslim/bert-base-NER 'Siemens hired a sailor from New Zealand.'")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "file", conflicts_with = "file")]
    texts: Vec<String>,
    #[command(flatten)]
    file: FileArgs,
    /// Print the entities as JSON, with their places counted in characters
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Serialize)]
struct Found<'a> {
    label: &'a str,
    text: &'a str,
    start: usize,
    end: usize,
    score: f32,
}

pub fn run(args: Args) -> Outcome {
    let file = args.file.open()?;
    on_backend!(args.compute, |backend| tag(&args, file, backend))
}

fn tag(args: &Args, file: Option<Texts>, backend: impl Backend) -> Outcome {
    let tagger = Tagger::load(backend, args.model.model())?;
    model::warn(tagger.warnings());
    let mut json = JsonRows::new("entities");
    let print = |texts: &[String], all: Entities| {
        if args.json {
            json.append(all.rows().map(|entities| Vec::from_iter(entities.iter().map(found))))?;
        } else {
            output::stream(|out| {
                texts.iter().zip(all.rows()).try_for_each(|(text, entities)| list(out, text, entities))
            })?;
        }
        // No text is cut.
        Ok(0)
    };
    windows::for_each(&args.texts, file, |texts| tagger.tag(texts), print)?;
    if args.json { json.finish(None) } else { Ok(()) }
}

fn found(entity: &Entity) -> Found<'_> {
    let Entity { label, text, characters, score, .. } = entity;
    Found { label, text, start: characters.start, end: characters.end, score: *score }
}

fn list(out: &mut dyn Write, text: &str, entities: &[Entity]) -> io::Result<()> {
    writeln!(out, "{text}")?;
    let width = entities.iter().map(|entity| entity.label.chars().count()).max().unwrap_or(0);
    for Entity { label, text, score, .. } in entities {
        writeln!(out, "{:7.2}%  {label:width$}  {text}", 100.0 * score)?;
    }
    Ok(())
}
