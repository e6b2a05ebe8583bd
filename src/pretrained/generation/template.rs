//! A model's chat template, rendered as Transformers renders it.

use std::collections::{BTreeMap, HashSet};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};

use super::{Message, date};
use crate::error::{Result, error};
use crate::formats::read_text;
use crate::hub::Files;
use crate::pretrained::config::Config;
use crate::pretrained::tokenizer::Tokenizer;

pub(super) struct Template {
    source: String,
    special_tokens: BTreeMap<&'static str, String>,
}

/// A setting such as `eos_token`, which is a string or an object with a `content`.
pub(super) fn special_token<'a>(config: &'a Config, key: &str) -> Option<&'a str> {
    config.raw(key).and_then(|token| token.get("content").unwrap_or(token).as_str())
}

impl Template {
    /// `None` for a model that was not made for chat.
    pub(super) fn load(files: &Files, tokenizer_config: &Config) -> Result<Option<Template>> {
        let source = match (files.find("chat_template.jinja")?, tokenizer_config.raw("chat_template")) {
            (Some(path), _) => Some(read_text(&path)?),
            (None, Some(serde_json::Value::Array(named))) => {
                let default = named.iter().find(|entry| entry["name"] == "default");
                default.and_then(|entry| entry["template"].as_str()).map(String::from)
            }
            (None, _) => tokenizer_config.get("chat_template")?,
        };
        let older = Config::optional(files, "special_tokens_map.json")?;
        let token = |key| Some((key, special_token(tokenizer_config, key).or(special_token(&older, key))?.to_owned()));
        let special_tokens =
            ["bos_token", "eos_token", "unk_token", "pad_token"].into_iter().filter_map(token).collect();
        Ok(source.map(|source| Template { source: as_plain_jinja(&source), special_tokens }))
    }

    /// The tokens that ask for the assistant's next turn. Only the template writes special tokens, the start token
    /// included: where a message spells one, it is cut in two and so stays text.
    pub(super) fn encode(&self, messages: &[Message], tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        let texts = messages.iter().flat_map(|turn| [turn.role(), turn.content()]).chain([self.source.as_str()]);
        let used: HashSet<char> = texts.flat_map(str::chars).collect();
        let cut = ('\u{fdd0}'..=char::MAX).find(|letter| !used.contains(letter)).unwrap_or(char::MAX);
        let marked = |text| mark_special_tokens(text, tokenizer, cut);
        let messages: Vec<Message> =
            messages.iter().map(|turn| Message::new(marked(turn.role()), marked(turn.content()))).collect();
        let mut tokens = Vec::new();
        for piece in self.render(&messages)?.split(cut) {
            tokens.extend(tokenizer.encode(piece, false)?);
        }
        Ok(tokens)
    }

    fn render(&self, messages: &[Message]) -> Result<String> {
        let failed = |cause: minijinja::Error| error!(Model, "the model's chat template failed: {cause}");
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failed)?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_function("strftime_now", date::now);
        for (name, token) in &self.special_tokens {
            jinja.add_global(*name, token.clone());
        }
        let turn =
            |message: &Message| context! { role => message.role().to_owned(), content => message.content().to_owned() };
        let messages: Vec<Value> = messages.iter().map(turn).collect();
        let variables = context! { messages, add_generation_prompt => true, tools => (), documents => () };
        jinja.render_str(&self.source, variables).map_err(failed)
    }
}

/// Jinja reads every line end as `\n`. Transformers' own `generation` tag only marks text for training.
fn as_plain_jinja(source: &str) -> String {
    source
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace(" endgeneration ", " endif ")
        .replace("% generation ", "% if true ")
        .replace("%- generation ", "%- if true ")
}

/// The text with `cut` after the first character of each special token that it spells.
fn mark_special_tokens(text: &str, tokenizer: &Tokenizer, cut: char) -> String {
    let mut text = text.to_owned();
    for special in tokenizer.special_tokens() {
        if text.contains(special) {
            let (head, tail) = special.split_at(special.ceil_char_boundary(1));
            text = text.replace(special, &format!("{head}{cut}{tail}"));
        }
    }
    text
}
