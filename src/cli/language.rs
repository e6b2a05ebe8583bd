//! What `generate` and `chat` share: their flags, and printing a text as it comes.

use std::ops::ControlFlow;

use marline::Backend;
use marline::pretrained::{Completion, Finish, Prompt, Sampling, Session};

use super::compute::ComputeArgs;
use super::failure::Outcome;
use super::model::ModelArgs;
use super::output;
use super::parse::within;

#[derive(clap::Args)]
pub struct LanguageArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// Instructions that precede the user's first message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    #[command(flatten)]
    pub compute: ComputeArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling (by default the model's own settings, else greedy)")]
pub struct SamplingArgs {
    /// Stop after this many new tokens
    #[arg(long, value_name = "N", default_value_t = 512)]
    pub max_tokens: usize,
    /// Higher is more random; 0 always takes the likeliest token
    #[arg(long, value_name = "T", value_parser = |text: &str| within(text, 0.0, 100.0))]
    temperature: Option<f32>,
    /// Draw from the K likeliest tokens only; 0 means all [default: the model's, else 50]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draw from the fewest likeliest tokens whose probabilities reach P
    #[arg(long, value_name = "P", value_parser = |text: &str| within(text, 0.0, 1.0))]
    top_p: Option<f32>,
    /// Above 1, tokens that have appeared become less likely
    #[arg(long, value_name = "R", value_parser = |text: &str| within(text, 0.01, 100.0))]
    repetition_penalty: Option<f32>,
    /// Make the draws repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Carry on past the model's end tokens
    #[arg(long)]
    ignore_eos: bool,
}

impl SamplingArgs {
    pub fn settings(&self) -> Sampling {
        let mut sampling = Sampling::new().max_tokens(self.max_tokens).ignore_eos(self.ignore_eos);
        if let Some(temperature) = self.temperature {
            sampling = sampling.temperature(temperature);
        }
        if let Some(k) = self.top_k {
            sampling = sampling.top_k(k);
        }
        if let Some(p) = self.top_p {
            sampling = sampling.top_p(p);
        }
        if let Some(penalty) = self.repetition_penalty {
            sampling = sampling.repetition_penalty(penalty);
        }
        if let Some(seed) = self.seed {
            sampling = sampling.seed(seed);
        }
        sampling
    }
}

/// Prints the text as it comes, and says if it was cut short.
pub fn print(session: &mut Session<impl Backend>, prompt: Prompt, flags: &SamplingArgs) -> Outcome<Completion> {
    let mut written = Ok(());
    let completion = session.stream(prompt, &flags.settings(), |piece| {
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

pub fn warn_of_full_context(completion: &Completion) {
    if completion.finish == Finish::ContextFull {
        let length = completion.prompt_tokens.len() + completion.tokens.len();
        output::warning(format_args!("the text stops here because the model's context of {length} tokens is full"));
    }
}
