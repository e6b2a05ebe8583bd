//! `marline chat`

use std::io::{self, IsTerminal};

use marline::pretrained::{Generator, Message, Prompt};
use marline::{Backend, ErrorKind};

use crate::cli::compute::on_backend;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::language::{self, LanguageArgs};
use crate::cli::output;

/// Talk with a language model, a line to a turn
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline chat HuggingFaceTB/SmolLM2-135M-Instruct --system 'Answer briefly.'

Type /clear to start again, and /exit or Ctrl-D to leave.")]
pub struct Args {
    #[command(flatten)]
    language: LanguageArgs,
}

pub fn run(args: Args) -> Outcome {
    on_backend!(args.language.compute, |backend| chat(&args.language, backend))
}

fn chat(args: &LanguageArgs, backend: impl Backend) -> Outcome {
    let sampling = args.sampling.settings()?;
    let generator = args.load(backend, args.options())?;
    let max_tokens = args.sampling.max_tokens(&generator);
    let sampling = sampling.max_tokens(max_tokens);
    let mut messages: Vec<_> = args.system.iter().map(Message::system).collect();
    let opening = messages.len();
    // A model that cannot chat says so before anything is typed.
    generator.encode(&[&messages[..], &[Message::user("Hello")]].concat())?;
    let is_typed = io::stdin().is_terminal();
    if is_typed {
        output::note("Type /clear to start again, and /exit or Ctrl-D to leave.");
    }
    loop {
        if is_typed {
            output::text("\n> ")?;
        }
        let Some(line) = io::stdin().lines().next() else { return Ok(()) };
        let line =
            line.map_err(|cause| Failure::fault(ErrorKind::Io, format!("cannot read standard input: {cause}")))?;
        match line.trim_start_matches('\u{feff}').trim() {
            "" => {}
            "/exit" => return Ok(()),
            "/clear" => messages.truncate(opening),
            line => {
                let mut asked = [&messages[..], &[Message::user(line)]].concat();
                make_room(&generator, &mut asked, opening, max_tokens)?;
                match language::print(&generator, Prompt::Chat(&asked), &sampling) {
                    Ok(reply) => messages = [asked, vec![Message::assistant(reply.text)]].concat(),
                    Err(Failure::Fault(error)) if is_typed && error.kind() == ErrorKind::Limit => output::error(error),
                    Err(failure) => return Err(failure),
                }
            }
        }
    }
}

/// Once the context has no room for a reply, forgets the oldest exchanges until it is half empty. What is left has to be
/// read again, so that should be rare.
fn make_room(
    generator: &Generator<impl Backend>,
    messages: &mut Vec<Message>,
    opening: usize,
    reply: usize,
) -> Outcome {
    let context = generator.context_length();
    let before = messages.len();
    if generator.encode(&*messages)?.len() <= context - reply.min(context / 4) {
        return Ok(());
    }
    while messages.len() > opening + 1 && generator.encode(&*messages)?.len() > context / 2 {
        messages.drain(opening..opening + 2);
    }
    if messages.len() < before {
        let count = before - messages.len();
        output::warning(format_args!(
            "the context holds {context} tokens, so the {count} oldest messages are forgotten"
        ));
    }
    Ok(())
}
