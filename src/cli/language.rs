//! What `generate` and `chat` share: their flags, and printing a text as it comes.

use std::path::PathBuf;

use marline::Backend;
use marline::pretrained::{Completion, EngineOptions, Finish, Generator, Grammar, Prompt, Sampling};

use super::compute::ComputeArgs;
use super::engine::EngineArgs;
use super::failure::Outcome;
use super::model::{self, ModelArgs};
use super::parse::{assignment, within};
use super::{output, text_file};

const MAX_TOKENS: usize = 512;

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
    engine: EngineArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}

impl LanguageArgs {
    pub fn options(&self) -> EngineOptions {
        self.engine.options(self.model.quantize)
    }

    pub fn load<B: Backend>(&self, backend: B, options: EngineOptions) -> Outcome<Generator<B>> {
        let generator = Generator::with_options(backend, self.model.model(), options)?;
        model::warn(generator.warnings());
        Ok(generator)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling (by default the model's own settings, else greedy)")]
pub struct SamplingArgs {
    /// Stop after this many new tokens [default: an encoder-decoder's own length, else 512]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Search for the likeliest text by following this many at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    beams: Option<u8>,
    /// Higher is more random; 0 always takes the likeliest token
    #[arg(long, value_name = "T", value_parser = |text: &str| within(text, 0.0, 100.0))]
    temperature: Option<f32>,
    /// Draw from the K likeliest tokens only; 0 means all [default: the model's, else 50]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draw from the fewest likeliest tokens whose probabilities reach P
    #[arg(long, value_name = "P", value_parser = |text: &str| within(text, 0.0, 1.0))]
    top_p: Option<f32>,
    /// Draw only from the tokens at least this share as likely as the likeliest
    #[arg(long, value_name = "P", value_parser = |text: &str| within(text, 0.0, 1.0))]
    min_p: Option<f32>,
    /// Take this from the logit of each token that is in the new text
    #[arg(long, value_name = "X", default_value_t = 0.0, allow_negative_numbers = true, value_parser = |text: &str| within(text, -100.0, 100.0))]
    presence_penalty: f32,
    /// Take this from a token's logit for each time that it is in the new text
    #[arg(long, value_name = "X", default_value_t = 0.0, allow_negative_numbers = true, value_parser = |text: &str| within(text, -100.0, 100.0))]
    frequency_penalty: f32,
    /// Add an amount to the logit of the token with this number; -inf rules it out
    #[arg(long, value_name = "TOKEN=X", value_parser = bias)]
    logit_bias: Vec<(u32, f32)>,
    /// Above 1, tokens that have appeared become less likely
    #[arg(long, value_name = "R", value_parser = |text: &str| within(text, 0.01, 100.0))]
    repetition_penalty: Option<f32>,
    /// Make the draws repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Carry on past the model's end tokens
    #[arg(long)]
    ignore_eos: bool,
    /// End the text before this string; may be given several times
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    stop: Vec<String>,
    /// Write only JSON that meets the JSON Schema in this file
    #[arg(long, value_name = "FILE", group = "form")]
    json_schema: Option<PathBuf>,
    /// Write only what the Lark grammar in this file allows
    #[arg(long, value_name = "FILE", group = "form")]
    grammar: Option<PathBuf>,
    /// Write only what this regular expression matches
    #[arg(long, value_name = "PATTERN", group = "form", allow_hyphen_values = true)]
    regex: Option<String>,
}

fn bias(text: &str) -> Result<(u32, f32), String> {
    let (token, amount) = assignment(text)?;
    Ok((token.parse().map_err(|_| "expected a token's number before the `=`")?, amount))
}

impl SamplingArgs {
    pub fn max_tokens(&self, generator: &Generator<impl Backend>) -> usize {
        self.max_tokens.or(generator.max_tokens()).unwrap_or(MAX_TOKENS)
    }

    /// All but the length, which may be the model's.
    pub fn settings(&self) -> Outcome<Sampling> {
        let mut sampling = Sampling::new().ignore_eos(self.ignore_eos);
        if let Some(beams) = self.beams {
            sampling = sampling.beams(beams.into());
        }
        sampling = sampling.presence_penalty(self.presence_penalty).frequency_penalty(self.frequency_penalty);
        sampling =
            self.logit_bias.iter().fold(sampling, |sampling, &(token, amount)| sampling.logit_bias(token, amount));
        sampling = self.stop.iter().fold(sampling, Sampling::stop);
        if let Some(p) = self.min_p {
            sampling = sampling.min_p(p);
        }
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
        let grammar = match (&self.json_schema, &self.grammar) {
            (Some(schema), _) => Some(Grammar::json_schema(text_file::read_json(schema)?)),
            (_, Some(rules)) => Some(Grammar::lark(text_file::read_text(rules)?)),
            _ => self.regex.as_ref().map(Grammar::regex),
        };
        if let Some(grammar) = grammar {
            sampling = sampling.grammar(grammar);
        }
        Ok(sampling)
    }
}

/// Prints the text as it comes, and says if it was cut short.
pub fn print(generator: &Generator<impl Backend>, prompt: Prompt, sampling: &Sampling) -> Outcome<Completion> {
    let mut generation = generator.start(prompt, sampling)?;
    generation.by_ref().try_for_each(|piece| output::text(piece?.text))?;
    let completion = generation.finish()?;
    output::line("")?;
    if completion.finish == Finish::MaxTokens {
        output::note(format_args!("[stopped at --max-tokens {}]", completion.tokens.len()));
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
