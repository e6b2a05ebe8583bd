//! `marline rerank`

use marline::Backend;
use marline::pretrained::Reranker;
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::model::{self, ModelArgs};
use crate::cli::output;
use crate::cli::windows::FileArgs;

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
    #[command(flatten)]
    file: FileArgs,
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
    if let Some(mut file) = args.file.open()? {
        args.texts = file.take(usize::MAX, usize::MAX)?;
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
        let count = args.texts.len();
        let limit = reranker.max_tokens();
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
