//! `marline generate`

use std::collections::VecDeque;
use std::path::PathBuf;

use marline::pretrained::{Completion, Finish, Generation, Generator, Logprob, Message, Prompt, Sampling, Tools};
use marline::{Backend, ErrorKind};
use serde_json::{Value, json};

use crate::cli::compute::on_backend;
use crate::cli::conversation::{self, Conversation};
use crate::cli::engine::BatchArgs;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::language::{self, LanguageArgs};
use crate::cli::texts::{Format, Texts};
use crate::cli::{json_line, output, text_file};

/// Lines of a batch to have started, so that a long answer early on leaves the engine enough to do.
const LINES_AHEAD: usize = 512;

/// Carry on a text with a language model, or have it answer a message, a conversation or a file of many
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline generate distilbert/distilgpt2 --prompt 'A rope is made of' --max-tokens 20
  marline generate google-t5/t5-small --prompt 'translate English to German: Good morning.' --beams 4
  marline generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt 'What is a rainbow?'
  marline generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --batch-file questions.jsonl > answers.jsonl")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Lay the prompt out with the model's chat template; --system implies this
    #[arg(long)]
    chat: bool,
    /// Print the text, its tokens and the speeds as JSON, at the end
    #[arg(long)]
    json: bool,
    /// Add each token's log probability to the JSON, with those of the N likeliest; implies --json
    #[arg(long, value_name = "N")]
    logprobs: Option<usize>,
    #[command(flatten)]
    language: LanguageArgs,
    #[command(flatten)]
    batch: BatchArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Source {
    /// The text to carry on, an encoder-decoder's source or, with --chat, the user's message
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read that from a file, or from standard input if it is -
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Answer the conversation in a JSON file, or -: a list of messages, or an object with `messages` and `tools`
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Answer each line of a JSON Lines file, or -: a prompt as a string or under `prompt`, or a conversation
    #[arg(long, value_name = "FILE")]
    batch_file: Option<PathBuf>,
}

/// A prompt that owns its texts.
enum Asked {
    Text(String),
    Chat(Vec<Message>, Tools),
}

impl Asked {
    fn prompt(&self) -> Prompt<'_> {
        match self {
            Asked::Text(text) => Prompt::Text(text),
            Asked::Chat(messages, tools) => Prompt::ChatWithTools(messages, tools),
        }
    }
}

impl Args {
    fn text(&self, text: &str) -> Asked {
        match self.chat || self.language.system.is_some() {
            true => self.conversation(vec![Message::user(text)], Tools::new([])),
            false => Asked::Text(text.into()),
        }
    }

    fn conversation(&self, messages: Vec<Message>, tools: Tools) -> Asked {
        Asked::Chat(self.language.system.iter().map(Message::system).chain(messages).collect(), tools)
    }

    /// Unless there is a batch.
    fn asked(&self) -> Outcome<Option<Asked>> {
        if let Some(path) = &self.source.messages {
            let read = Conversation::read(&text_file::read_json(path)?);
            let (messages, tools) = read.map_err(|cause| {
                Failure::fault(ErrorKind::Format, format!("in {}: {cause}", text_file::name_of(path)))
            })?;
            return Ok(Some(self.conversation(messages, tools)));
        }
        // An editor's last line feed is not meant as a part of the prompt.
        let file = self.source.file.as_deref().map(text_file::read_text).transpose()?;
        let file = file.as_deref().map(|text| text.strip_suffix('\n').unwrap_or(text));
        Ok(file.or(self.source.prompt.as_deref()).map(|text| self.text(text)))
    }

    fn line(&self, json: &Value) -> Result<Asked, String> {
        match json.as_str().or(json["prompt"].as_str()) {
            Some(text) => check_keys(json, &["id", "prompt"]).map(|()| self.text(text)),
            None if json.is_array() || json.get("messages").is_some() => {
                check_keys(json, &["id", "messages", "tools", "tool_choice", "parallel_tool_calls"])?;
                Conversation::read(json).map(|(messages, tools)| self.conversation(messages, tools))
            }
            None => Err("it has neither a string under `prompt` nor `messages`".into()),
        }
    }
}

/// A key such as `max_tokens` must not seem to have been honoured.
fn check_keys(line: &Value, known: &[&str]) -> Result<(), String> {
    let mut keys = line.as_object().into_iter().flat_map(|object| object.keys());
    match keys.find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!("it has `{key}`, but may have only {}; flags set the sampling", known.join(", "))),
        None => Ok(()),
    }
}

pub fn run(args: Args) -> Outcome {
    on_backend!(args.language.compute, |backend| generate(&args, backend))
}

fn generate(args: &Args, backend: impl Backend) -> Outcome {
    let mut sampling = args.language.sampling.settings()?;
    if let Some(top) = args.logprobs {
        sampling = sampling.logprobs(top);
    }
    let lines = args.source.batch_file.as_ref().map(|path| Texts::open(path, Some(Format::Jsonl), "")).transpose()?;
    let asked = args.asked()?;
    let generator = args.language.load(backend, args.batch.apply(args.language.options()))?;
    let sampling = sampling.max_tokens(args.language.sampling.max_tokens(&generator));
    let Some(asked) = asked else { return lines.map_or(Ok(()), |lines| batch(args, &generator, lines, &sampling)) };
    if !args.json && args.logprobs.is_none() {
        return language::print(&generator, asked.prompt(), &sampling).map(drop);
    }
    let completion = generator.generate(asked.prompt(), &sampling)?;
    language::warn_of_full_context(&completion);
    output::json(&to_json(&completion, args))
}

/// Prints a line of JSON for each line, in order. One that fails gets an `error`, and spoils no other.
fn batch(args: &Args, generator: &Generator<impl Backend>, mut lines: Texts, sampling: &Sampling) -> Outcome {
    // Lines are started far ahead, so that the engine batches them, and finished one at a time. A fault in the file
    // itself is kept in `ending` until the lines before it have been answered.
    let mut started = VecDeque::<(Option<Value>, Result<Generation, String>)>::new();
    let mut count = 0;
    let mut failures = 0;
    let mut ending = None;
    loop {
        while ending.is_none() && started.len() < LINES_AHEAD {
            match lines.next_line() {
                Ok(Some(line)) if line.trim().is_empty() => {}
                Ok(Some(line)) => {
                    let json = serde_json::from_slice::<Value>(&json_line::mended(&line));
                    let id = json.as_ref().ok().and_then(|json| json.get("id").cloned());
                    let asked = json
                        .map_err(|cause| format!("it is not JSON at column {}", cause.column()))
                        .and_then(|json| args.line(&json));
                    started.push_back((
                        id,
                        asked.and_then(|asked| {
                            generator.start(asked.prompt(), sampling).map_err(|cause| cause.to_string())
                        }),
                    ));
                }
                end => ending = Some(end.map(drop)),
            }
        }
        let Some((id, generation)) = started.pop_front() else { break };
        let completion = generation.and_then(|generation| generation.finish().map_err(|cause| cause.to_string()));
        count += 1;
        failures += usize::from(completion.is_err());
        let mut line = completion.map_or_else(|cause| json!({"error": cause}), |completion| to_json(&completion, args));
        if let Some(id) = id {
            line["id"] = id;
        }
        output::json(&line)?;
    }
    ending.transpose()?;
    match (count, failures) {
        (0, _) => output::warning("the file has no prompts"),
        (_, 0) => {}
        _ => {
            return Err(Failure::fault(
                ErrorKind::Input,
                format!("{failures} of {count} lines failed; each has an `error` in its place"),
            ));
        }
    }
    Ok(())
}

fn to_json(completion: &Completion, args: &Args) -> Value {
    let mut json = json!({
        "text": completion.text,
        "content": completion.content,
        "reasoning": completion.reasoning,
        "tool_calls": completion.tool_calls.iter().map(conversation::call_to_json).collect::<Value>(),
        "tokens": completion.tokens,
        "prompt_tokens": completion.prompt_tokens,
        "finish": match completion.finish {
            Finish::MaxTokens => "length",
            Finish::ContextFull => "context",
            _ => "stop",
        },
        "prefill_tokens_per_s": completion.prefill_tokens_per_s,
        "decode_tokens_per_s": completion.decode_tokens_per_s,
        "cached_tokens": completion.cached_tokens,
        "guessed_tokens": completion.guessed_tokens,
    });
    if args.logprobs.is_some() {
        json["logprobs"] = completion.logprobs.iter().map(logprob_to_json).collect();
    }
    json
}

fn logprob_to_json(chosen: &Logprob) -> Value {
    let top = chosen.top.iter().map(|other| json!({"token": other.token, "logprob": other.logprob}));
    json!({"token": chosen.token, "logprob": chosen.logprob, "top": top.collect::<Value>()})
}
