//! A model's chat template, rendered as Transformers renders it.

mod date;
mod json;
mod source;

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, ErrorKind, Value, context};

use super::Message;
use crate::error::{Result, error};
use crate::formats::read_text;
use crate::hub::Files;
use crate::pretrained::config::Config;
use crate::pretrained::tokenizer::{Disguise, Tokenizer};

pub(super) struct Template {
    source: String,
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
        Ok(source.map(|source| Template { source: source::as_plain_jinja(&source) }))
    }

    /// The tokens that ask for the assistant's next turn. Only the template writes special tokens, the start token
    /// included: where a message spells one, it stays text.
    pub(super) fn encode(&self, messages: &[Message], tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        let texts: Vec<&str> =
            messages.iter().flat_map(|turn| [turn.role(), turn.content()]).chain([self.source.as_str()]).collect();
        let disguise = tokenizer.disguise(&texts);
        let text = self.render(messages, &tokenizer.named, &disguise);
        let text = text.map_err(|cause| error!(Model, "the model's chat template failed: {cause}"))?;
        tokenizer.encode_disguised(&text, &disguise)
    }

    fn render(
        &self,
        messages: &[Message],
        special_tokens: &BTreeMap<String, String>,
        disguise: &Disguise,
    ) -> Result<String, minijinja::Error> {
        let mut jinja = environment(disguise.clone())?;
        for (name, token) in special_tokens {
            jinja.add_global(name.clone(), token.clone());
        }
        let turn =
            |turn: &Message| context! { role => disguise.hide(turn.role()), content => disguise.hide(turn.content()) };
        let messages: Vec<Value> = messages.iter().map(turn).collect();
        let variables = context! { messages, add_generation_prompt => true, tools => (), documents => () };
        jinja.render_str(&self.source, variables)
    }
}

/// Jinja as Python has it, with Transformers' additions.
fn environment<'a>(disguise: Disguise) -> Result<Environment<'a>, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    jinja.add_function("strftime_now", date::now);
    jinja.add_filter("tojson", move |value: &Value, arguments: Rest<ValueOrKwargs>| {
        json::tojson(value, &arguments.into_values(), &disguise)
    });
    jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_test("sequence", |value: &Value| {
        matches!(value.kind(), ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map)
    });
    Ok(jinja)
}
