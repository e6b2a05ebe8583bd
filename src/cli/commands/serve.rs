//! `marline serve`

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use crate::cli::engine::{BatchArgs, EngineArgs};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::model::{AdapterArgs, ModelArgs, Quantize};
use crate::cli::server::{self, Access, Served};
use crate::cli::{compute, output};

const KEY_VARIABLE: &str = "MARLINE_API_KEY";

/// Keep models loaded, and answer requests in OpenAI's protocol
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline serve HuggingFaceTB/SmolLM2-135M-Instruct sentence-transformers/all-MiniLM-L6-v2 --port 8000

Ctrl-C lets running requests finish; a second one does not.")]
pub struct Args {
    /// Language, embedding, reranking and speech models. Requests name each as it is given here
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port to listen on; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// Refuse requests that lack this bearer token [default: $MARLINE_API_KEY, which other users cannot see]
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// Let the pages of this origin, such as https://example.org, call from a browser; * allows all
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// The most requests in progress or waiting for one model; more get status 429
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..=1024))]
    max_requests: u16,
    /// Store the models' matrices in fewer bits: faster and smaller, and slightly less exact
    #[arg(long, value_name = "FORMAT")]
    quantize: Option<Quantize>,
    #[command(flatten)]
    adapter: AdapterArgs,
    /// Threads for the kernels [default: the cores that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    batch: BatchArgs,
}

pub fn run(args: Args) -> Outcome {
    let key = args.api_key.clone().or_else(|| std::env::var(KEY_VARIABLE).ok());
    if key.as_ref().is_some_and(|key| key.trim().is_empty()) {
        return Err(Failure::Usage(format!(
            "the API key is empty; give one, or leave out --api-key and {KEY_VARIABLE}"
        )));
    }
    if key.is_none() && !args.host.is_loopback() {
        output::warning(format_args!("anyone who can reach {} may use these models; set {KEY_VARIABLE}", args.host));
    }
    if let Some(twice) = args.models.iter().enumerate().find(|(index, model)| args.models[..*index].contains(model)) {
        return Err(Failure::Usage(format!("{} is given twice", twice.1.display())));
    }
    if args.adapter.adapter.is_some() && args.models.len() > 1 {
        return Err(Failure::Usage(
            "--adapter is for one MODEL; among several, give the adapter itself as a MODEL".into(),
        ));
    }
    let access = Access { key, origins: args.allow_origin.clone() };
    server::run(SocketAddr::new(args.host, args.port), access, move || {
        let backend = compute::native(args.threads);
        let load = |path: &PathBuf| {
            let model = ModelArgs { adapter: args.adapter.clone(), ..ModelArgs::named(path, args.quantize) }.model();
            Served::load(
                path.display().to_string(),
                model,
                backend.clone(),
                args.batch.apply(args.engine.options(args.quantize)),
                args.max_requests.into(),
            )
        };
        args.models.iter().map(load).collect()
    })
}
