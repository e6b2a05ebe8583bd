//! `marline generate`

use marline::Backend;
use marline::pretrained::{Finish, Generator, Message, Prompt};
use serde_json::json;

use crate::cli::compute::on_backend;
use crate::cli::failure::Outcome;
use crate::cli::language::{self, LanguageArgs};
use crate::cli::{model, output};

/// Carry on a text with a language model, or have it answer one message
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline generate distilbert/distilgpt2 --prompt 'A rope is made of' --max-tokens 20
  marline generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt 'What is a rainbow?'")]
pub struct Args {
    /// The text to carry on or, with --chat, the user's message
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Lay the prompt out with the model's chat template; --system implies this
    #[arg(long)]
    chat: bool,
    /// Print the text, its tokens and the speeds as JSON, at the end
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    language: LanguageArgs,
}

pub fn run(args: Args) -> Outcome {
    on_backend!(args.language.compute, |backend| generate(&args, backend))
}

fn generate(args: &Args, backend: impl Backend) -> Outcome {
    let LanguageArgs { model, system, sampling, .. } = &args.language;
    let generator = Generator::load(backend, model.model())?;
    model::warn(generator.warnings());
    let messages: Vec<_> = system.iter().map(Message::system).chain([Message::user(&args.prompt)]).collect();
    let prompt = if args.chat || system.is_some() { Prompt::Chat(&messages) } else { Prompt::Text(&args.prompt) };
    if !args.json {
        return language::print(&mut generator.session(), prompt, sampling).map(drop);
    }
    let completion = generator.generate(prompt, &sampling.settings())?;
    language::warn_of_full_context(&completion);
    output::json(&json!({
        "text": completion.text,
        "tokens": completion.tokens,
        "prompt_tokens": completion.prompt_tokens,
        "finish": match completion.finish {
            Finish::MaxTokens => "length",
            Finish::ContextFull => "context",
            _ => "stop",
        },
        "prefill_tokens_per_s": completion.prefill_tokens_per_s,
        "decode_tokens_per_s": completion.decode_tokens_per_s,
    }))
}
