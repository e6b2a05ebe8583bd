//! A model's chat template, rendered as Transformers renders it.

mod date;
mod dialect;
mod json;
mod source;
mod turns;

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, Serde, ValueKind, ValueOrKwargs};
use minijinja::{Environment, ErrorKind, Value, context};

pub(super) use self::dialect::Dialect;
use super::{Message, Tools};
use crate::error::{Error, Result, ensure, error, guarded};
use crate::formats::read_text;
use crate::hub::Files;
use crate::limits;
use crate::pretrained::config::Config;
use crate::pretrained::tokenizer::{Disguise, Tokenizer};

pub(super) struct Template {
    source: String,
    pub(super) dialect: Dialect,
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
        Ok(source.as_deref().map(Template::new))
    }

    pub(super) fn new(source: &str) -> Template {
        Template { source: source::as_plain_jinja(source), dialect: Dialect::of_template(source) }
    }

    pub(super) fn mentions(&self, text: &str) -> bool {
        self.source.contains(text)
    }

    /// The tokens that ask for the assistant's next turn. Only the template writes special tokens, the start token
    /// included: where a message spells one, it stays text.
    pub(super) fn encode(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        tokenizer: &Tokenizer,
    ) -> Result<Vec<u32>> {
        self.lay_out(messages, tools, tokenizer, true)
    }

    /// The tokens of the messages alone, which ask for no further turn.
    pub(super) fn encode_finished(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        tokenizer: &Tokenizer,
    ) -> Result<Vec<u32>> {
        self.lay_out(messages, tools, tokenizer, false)
    }

    fn lay_out(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        tokenizer: &Tokenizer,
        asks: bool,
    ) -> Result<Vec<u32>> {
        tools.map_or(Ok(()), Tools::check)?;
        let tools = tools.filter(|tools| tools.are_offered());
        let encode = |turns: Vec<serde_json::Value>, tools: serde_json::Value| {
            let given = serde_json::json!({"messages": turns, "tools": tools});
            let mut texts = vec![self.source.as_str()];
            turns::strings(&given, &mut texts);
            let disguise = tokenizer.disguise(&texts);
            let given = turns::with_strings(&given, &|text| disguise.hide(text));
            let render = || self.render(&given, &tokenizer.named, &disguise, asks).map_err(failed);
            let text = self.on_deep_stack(|| guarded(crate::ErrorKind::Model, "the model's chat template", render))?;
            // Tokenizing takes a hundred times a text's memory.
            let bytes = text.len();
            let most = limits::TEMPLATE_BYTES + limits::TEMPLATE_GROWTH * given.to_string().len();
            ensure!(bytes <= most, Limit, "the model's chat template wrote {bytes} bytes; the limit here is {most}");
            tokenizer.encode_disguised(&text, &disguise)
        };
        if self.dialect != Dialect::Described {
            let listed = tools.map(|tools| Vec::from_iter(tools.all.iter().map(|tool| tool.to_json())));
            return encode(turns::as_they_are(messages), listed.into());
        }
        // Some templates refuse a system message.
        encode(turns::spelt_out(messages, tools, true), ().into()).or_else(|cause| {
            if tools.is_some() { encode(turns::spelt_out(messages, tools, false), ().into()) } else { Err(cause) }
        })
    }

    /// The engine recurses along a chain of operators, which only the template's length bounds.
    fn on_deep_stack(&self, render: impl FnOnce() -> Result<String> + Send) -> Result<String> {
        const STACK: usize = 256 << 20;
        let bytes = self.source.len();
        let most = limits::TEMPLATE_SOURCE_BYTES;
        ensure!(bytes <= most, Limit, "the model's chat template has {bytes} bytes; the limit is {most}");
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, render);
            let thread = thread.map_err(|cause| error!(Limit, "cannot start a thread for a chat template: {cause}"))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn render(
        &self,
        given: &serde_json::Value,
        special_tokens: &BTreeMap<String, String>,
        disguise: &Disguise,
        asks: bool,
    ) -> Result<String, minijinja::Error> {
        let mut jinja = environment(disguise.clone())?;
        for (name, token) in special_tokens {
            jinja.add_global(name.clone(), token.clone());
        }
        let [messages, tools] = ["messages", "tools"].map(|key| Value::from(Serde(&given[key])));
        jinja.render_str(&self.source, context! { messages, tools, add_generation_prompt => asks, documents => () })
    }
}

fn failed(cause: minijinja::Error) -> Error {
    // Within a macro, the cause is wrapped in another error.
    let mut causes = std::iter::successors(Some(&cause), |cause| std::error::Error::source(*cause)?.downcast_ref());
    if causes.any(|cause| cause.kind() == ErrorKind::OutOfFuel) {
        return error!(
            Limit,
            "the model's chat template takes too many steps; the limit is {}",
            limits::TEMPLATE_STEPS
        );
    }
    error!(Model, "the model's chat template failed: {cause}")
}

/// Jinja as Python has it, with Transformers' additions.
fn environment<'a>(disguise: Disguise) -> Result<Environment<'a>, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(limits::TEMPLATE_STEPS));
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
