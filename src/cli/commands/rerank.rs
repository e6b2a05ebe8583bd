//! `marline rerank`

use std::path::PathBuf;

use marline::Backend;
use marline::pretrained::Reranker;
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::model::{self, ModelArgs};
use crate::cli::output;
use crate::cli::texts::{Format, Texts};

/// Rank texts by how well a cross-encoder thinks they answer a query
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline rerank cross-encoder/ms-marco-MiniLM-L6-v2 --query 'What is rope made of?' 'Of strands.' 'It rains.'")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The texts to rank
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
    /// What the texts should answer
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    /// Print the scores as JSON, in the texts' order
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Serialize)]
struct Reply<'a> {
    scores: &'a [f32],
    truncated: usize,
}

pub fn run(mut args: Args) -> Outcome {
    if let Some(path) = &args.file {
        args.texts = Texts::open(path, args.format, &args.field)?.take(usize::MAX, usize::MAX)?;
        if args.texts.is_empty() {
            output::warning("the file has no texts");
        }
    }
    on_backend!(args.compute, |backend| rerank(&args, backend))
}

fn rerank(args: &Args, backend: impl Backend) -> Outcome {
    let reranker = Reranker::load(backend, args.model.model())?;
    model::warn(reranker.warnings());
    let scores = reranker.score(&args.query, &args.texts)?;
    let truncated = scores.truncated().len();
    if truncated > 0 {
        let (count, limit) = (args.texts.len(), reranker.max_tokens());
        output::warning(format_args!(
            "{truncated} of {count} pairs of query and text were truncated to {limit} tokens"
        ));
    }
    let broken = scores.as_slice().iter().filter(|score| !score.is_finite()).count();
    if broken > 0 {
        let count = args.texts.len();
        output::warning(format_args!("{broken} of {count} scores are NaN or infinite; check the model's weights"));
    }
    if args.json {
        return output::json(&Reply { scores: scores.as_slice(), truncated });
    }
    let mut ranking: Vec<_> = scores.as_slice().iter().zip(&args.texts).collect();
    ranking.sort_by(|a, b| b.0.total_cmp(a.0));
    output::stream(|out| ranking.iter().try_for_each(|(score, text)| writeln!(out, "{score:8.3}  {text}")))
}
