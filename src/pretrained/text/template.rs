//! A model's chat template, rendered as Transformers renders it.

use std::collections::{BTreeMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};

use super::Tokenizer;
use crate::error::{Result, error};
use crate::formats::read_text;
use crate::hub::Files;
use crate::pretrained::config::Config;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: String,
    content: String,
}

impl Message {
    /// A turn in any role that the model's template knows.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Message {
        Message { role: role.into(), content: content.into() }
    }

    /// Instructions that precede the conversation.
    pub fn system(content: impl Into<String>) -> Message {
        Message::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Message {
        Message::new("user", content)
    }

    /// What the model said.
    pub fn assistant(content: impl Into<String>) -> Message {
        Message::new("assistant", content)
    }

    /// Who speaks.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// What is said.
    pub fn content(&self) -> &str {
        &self.content
    }
}

pub(crate) struct Template {
    source: String,
    special_tokens: BTreeMap<&'static str, String>,
}

/// A setting such as `eos_token`, which is a string or an object with a `content`.
pub(crate) fn special_token<'a>(config: &'a Config, key: &str) -> Option<&'a str> {
    config.raw(key).and_then(|token| token.get("content").unwrap_or(token).as_str())
}

impl Template {
    /// `None` for a model that was not made for chat.
    pub(crate) fn load(files: &Files, tokenizer_config: &Config) -> Result<Option<Template>> {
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
        Ok(source.map(|source| {
            // Jinja reads every line end as `\n`. The `generation` tag only marks text for training.
            let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let source = source.replace(" endgeneration ", " endif ").replace("% generation ", "% if true ");
            Template { source: source.replace("%- generation ", "%- if true "), special_tokens }
        }))
    }

    /// The tokens that ask for the assistant's next turn. Only the template writes special tokens, the start token
    /// included: where a message spells one, it is cut in two and so stays text.
    pub(crate) fn encode(&self, messages: &[Message], tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        let used: HashSet<char> =
            messages.iter().flat_map(|turn| turn.content.chars()).chain(self.source.chars()).collect();
        let cut = ('\u{fdd0}'..=char::MAX).find(|letter| !used.contains(letter)).unwrap_or(char::MAX);
        let mut messages = messages.to_vec();
        for special in tokenizer.special_tokens() {
            let (head, tail) = special.split_at(special.ceil_char_boundary(1));
            for turn in messages.iter_mut().filter(|turn| turn.content.contains(special)) {
                turn.content = turn.content.replace(special, &format!("{head}{cut}{tail}"));
            }
        }
        let pieces: Result<Vec<_>> =
            self.render(&messages)?.split(cut).map(|piece| tokenizer.encode(piece, false)).collect();
        Ok(pieces?.concat())
    }

    fn render(&self, messages: &[Message]) -> Result<String> {
        let failed = |cause: minijinja::Error| error!(Model, "the model's chat template failed: {cause}");
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failed)?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_function("strftime_now", |format: &str| {
            strftime(format, SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()))
        });
        for (name, token) in &self.special_tokens {
            jinja.add_global(*name, token.clone());
        }
        let turn = |message: &Message| context! { role => message.role.clone(), content => message.content.clone() };
        let messages: Vec<Value> = messages.iter().map(turn).collect();
        let variables = context! { messages, add_generation_prompt => true, tools => (), documents => () };
        jinja.render_str(&self.source, variables).map_err(failed)
    }
}

/// The UTC date and time, for templates that tell the model what day it is.
fn strftime(format: &str, seconds: u64) -> String {
    const MONTHS: &str = "January February March April May June July August September October November December";
    const DAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
    let (mut year, mut month, mut day) = (1970u64, 0, seconds / 86_400);
    let weekday = DAYS[day as usize % 7];
    loop {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = [31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
        if day < length {
            break;
        }
        (year, month, day) = (year + u64::from(month == 11), (month + 1) % 12, day - length);
    }
    let name = MONTHS.split(' ').nth(month).unwrap_or_default();
    let numbers = [
        ("%Y", year),
        ("%m", month as u64 + 1),
        ("%d", day + 1),
        ("%H", seconds / 3600 % 24),
        ("%M", seconds / 60 % 60),
    ];
    let text =
        numbers.iter().fold(format.to_owned(), |text, (code, number)| text.replace(code, &format!("{number:02}")));
    text.replace("%B", name).replace("%b", &name[..3]).replace("%A", weekday)
}

#[test]
fn dates_follow_the_calendar() {
    assert_eq!(strftime("%A %d %b %Y, %H:%M", 1_709_210_040), "Thursday 29 Feb 2024, 12:34");
    assert_eq!(strftime("%B %Y-%m-%d", 1_735_689_599), "December 2024-12-31");
}
