//! `marline generate`

use std::ops::ControlFlow;

use marline::Backend;
use marline::pretrained::{Completion, Finish, Generator, Message, Prompt, Session};
use serde_json::json;

use super::{Outcome, compute, model, output, sampling};

/// Carry on a text with a language model, or have it answer one message
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline generate distilbert/distilgpt2 --prompt 'A rope is made of' --max-tokens 20
  marline generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt 'What is a rainbow?'")]
pub struct Args {
    #[command(flatten)]
    model: model::Named,
    /// The text to carry on or, with --chat, the user's message
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Lay the prompt out with the model's chat template
    #[arg(long)]
    chat: bool,
    /// Instructions that precede the user's message; implies --chat
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Print the text, its tokens and the speeds as JSON, at the end
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: compute::Compute,
    #[command(flatten)]
    sampling: sampling::Flags,
}

pub fn run(args: Args) -> Outcome {
    compute::on_backend!(args.compute, |backend| generate(&args, backend))
}

fn generate(args: &Args, backend: impl Backend) -> Outcome {
    let generator = Generator::load(backend, args.model.model())?;
    let messages: Vec<_> = args.system.iter().map(Message::system).chain([Message::user(&args.prompt)]).collect();
    let prompt = if args.chat || args.system.is_some() { Prompt::Chat(&messages) } else { Prompt::Text(&args.prompt) };
    if !args.json {
        return print(&mut generator.session(), prompt, &args.sampling).map(drop);
    }
    let completion = generator.generate(prompt, &args.sampling.sampling())?;
    warn_of_full_context(&completion);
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

/// Prints the text as it comes, and says if it was cut short.
pub fn print(session: &mut Session<impl Backend>, prompt: Prompt, flags: &sampling::Flags) -> Outcome<Completion> {
    let mut written = Ok(());
    let completion = session.stream(prompt, &flags.sampling(), |piece| {
        written = output::text(piece);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written.and_then(|()| output::line(""))?;
    if completion.finish == Finish::MaxTokens {
        output::note(format_args!("[stopped at --max-tokens {}]", flags.max_tokens));
    }
    warn_of_full_context(&completion);
    Ok(completion)
}

fn warn_of_full_context(completion: &Completion) {
    if completion.finish == Finish::ContextFull {
        let length = completion.prompt_tokens.len() + completion.tokens.len();
        output::warning(format_args!("the text stops here because the model's context of {length} tokens is full"));
    }
}
