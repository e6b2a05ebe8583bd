//! `/v1/completions`

use axum::extract::State;
use axum::response::Response;
use marline::pretrained::{Completion, Logprob, Piece, Prompt, Tokenizer};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Shared;
use super::body::Body;
use super::generating::{self, LEAST_LOGPROB, Route, finish_reason};
use super::refusal::{Refusal, Reply};
use super::settings::Settings;

/// OpenAI's default on this route.
const MAX_TOKENS: usize = 16;

pub async fn answer(State(server): Shared, body: Body) -> Reply<Response> {
    generating::answer::<Texts>(server, body).await
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Given {
    Text(String),
    Tokens(Vec<u32>),
}

struct Texts {
    prompts: Vec<Given>,
    choices: usize,
    echoes: bool,
    has_logprobs: bool,
    /// The choice that is being streamed.
    streamed_choice: usize,
    /// The characters of its tokens so far.
    streamed_characters: usize,
}

impl Texts {
    /// What a choice's text starts with.
    fn echo(&self, choice: usize) -> &str {
        match &self.prompts[choice / self.choices] {
            Given::Text(text) if self.echoes => text,
            _ => "",
        }
    }
}

impl Route for Texts {
    const ID_PREFIX: &'static str = "cmpl";
    const OBJECTS: [&'static str; 2] = ["text_completion"; 2];

    fn read(body: &Body) -> Reply<(Texts, Settings)> {
        let is_list = body.0["prompt"].get(0).is_some_and(|first| !first.is_number());
        let prompts = if is_list { body.need("prompt") } else { body.need("prompt").map(|only| vec![only]) };
        let prompts: Vec<Given> = prompts
            .map_err(|_| Refusal::invalid("`prompt` has to be a string, a list of tokens, or a list of either"))?;
        let top = body.get("logprobs")?;
        let echoes = body.get("echo")?.unwrap_or(false);
        let settings = Settings::read(body, Some(MAX_TOKENS), top)?;
        let unsupported = [
            (body.get::<&str>("suffix")?.is_some_and(|suffix| !suffix.is_empty()), "`suffix`"),
            (body.get::<usize>("best_of")?.is_some_and(|count| count > settings.choices), "`best_of`"),
            (
                echoes && (top.is_some() || prompts.iter().any(|prompt| matches!(prompt, Given::Tokens(_)))),
                "`echo` with `logprobs` or with tokens",
            ),
        ];
        if let Some((_, what)) = unsupported.into_iter().find(|(is_asked, _)| *is_asked) {
            return Err(Refusal::invalid(format!("{what} is not supported")));
        }
        Ok((
            Texts {
                prompts,
                choices: settings.choices,
                echoes,
                has_logprobs: top.is_some(),
                streamed_choice: 0,
                streamed_characters: 0,
            },
            settings,
        ))
    }

    fn prompts(&self) -> Vec<Prompt<'_>> {
        let prompts = self.prompts.iter().map(|given| match given {
            Given::Text(text) => Prompt::Text(text),
            Given::Tokens(tokens) => Prompt::Tokens(tokens),
        });
        prompts.collect()
    }

    fn whole(&self, choice: usize, completion: &Completion, tokenizer: &Tokenizer) -> Value {
        let logprobs = self.has_logprobs.then(|| logprobs(&completion.logprobs, tokenizer, &mut 0));
        json!({"text": format!("{}{}", self.echo(choice), completion.text), "logprobs": logprobs, "finish_reason": finish_reason(completion)})
    }

    fn opening(&self, choice: usize) -> Option<Value> {
        self.echoes.then(|| json!({"text": self.echo(choice), "finish_reason": null}))
    }

    fn piece(&mut self, choice: usize, piece: &Piece, tokenizer: &Tokenizer) -> Option<Value> {
        if self.streamed_choice != choice {
            self.streamed_choice = choice;
            self.streamed_characters = 0;
        }
        let logprobs = piece
            .logprob
            .is_some()
            .then(|| logprobs(piece.logprob.as_slice(), tokenizer, &mut self.streamed_characters));
        (!piece.text.is_empty() || logprobs.is_some())
            .then(|| json!({"text": piece.text, "logprobs": logprobs, "finish_reason": null}))
    }

    fn closing(&self, completion: &Completion) -> Vec<Value> {
        vec![json!({"text": "", "finish_reason": finish_reason(completion)})]
    }
}

/// In the older form that this route has. `offset` counts the characters of the tokens before.
fn logprobs(all: &[Logprob], tokenizer: &Tokenizer, offset: &mut usize) -> Value {
    let spelt = |token: u32| String::from_utf8_lossy(&tokenizer.token_bytes(token)).into_owned();
    let tokens = Vec::from_iter(all.iter().map(|each| spelt(each.token)));
    let offsets = Vec::from_iter(tokens.iter().map(|token| std::mem::replace(offset, *offset + token.chars().count())));
    let top = |each: &Logprob| {
        Map::from_iter(each.top.iter().map(|other| (spelt(other.token), json!(other.logprob.max(LEAST_LOGPROB)))))
    };
    json!({
        "tokens": tokens,
        "token_logprobs": Vec::from_iter(all.iter().map(|each| each.logprob.max(LEAST_LOGPROB))),
        "top_logprobs": Vec::from_iter(all.iter().map(top)),
        "text_offset": offsets,
    })
}
