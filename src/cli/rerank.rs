//! `marline rerank`

use marline::pretrained::Reranker;
use serde::Serialize;

use super::{Outcome, compute, model, output};

/// Rank texts by how well a cross-encoder thinks they answer a query
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline rerank cross-encoder/ms-marco-MiniLM-L6-v2 --query 'What is rope made of?' 'Of strands.' 'It rains.'")]
pub struct Args {
    #[command(flatten)]
    model: model::Named,
    /// The texts to rank
    #[arg(value_name = "TEXT", required = true)]
    texts: Vec<String>,
    /// What the texts should answer
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    /// Print the scores as JSON, in the texts' order
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: compute::Compute,
}

#[derive(Serialize)]
struct Reply {
    scores: Vec<f32>,
}

pub fn run(args: Args) -> Outcome {
    let scores = compute::on_backend!(args.compute, |backend| {
        Reranker::load(backend, args.model.model())?.scores(&args.query, &args.texts)?
    });
    if args.json {
        return output::json(&Reply { scores });
    }
    let mut ranking: Vec<_> = scores.into_iter().zip(&args.texts).collect();
    ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
    output::stream(|out| ranking.iter().try_for_each(|(score, text)| writeln!(out, "{score:8.3}  {text}")))
}
