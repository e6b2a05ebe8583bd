//! The ways in which models write calls of tools: the grammar that holds a call, and reading one back.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::{Result, bail, ensure};
use crate::pretrained::Tokenizer;
use crate::pretrained::generation::grammar::{Grammar, Source, json_rule};
use crate::pretrained::generation::{ToolCall, ToolChoice, Tools};

const TAGS: [&str; 2] = ["<tool_call>", "</tool_call>"];
const LIST_MARKER: &str = "[TOOL_CALLS]";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    /// Each call between tags, as Hermes and Qwen write them.
    Tagged,
    /// A marker and then a list, as Mistral does.
    Listed,
    /// A reply that is one call and nothing else, as Llama 3's is.
    Bare,
    /// The template knows no tools, so the system message describes them and asks for tags.
    Described,
}

impl Dialect {
    pub fn of_template(source: &str) -> Dialect {
        if !source.contains("tools") {
            Dialect::Described
        } else if source.contains(TAGS[0]) && !source.contains("<function=") {
            Dialect::Tagged
        } else if source.contains(LIST_MARKER) && !source.contains("[ARGS]") {
            Dialect::Listed
        } else if source.contains("ipython") && source.contains("\"parameters\"") {
            Dialect::Bare
        } else {
            Dialect::Described
        }
    }

    /// What the calls start with.
    pub fn opening(self) -> Option<&'static str> {
        match self {
            Dialect::Tagged | Dialect::Described => Some(TAGS[0]),
            Dialect::Listed => Some(LIST_MARKER),
            Dialect::Bare => None,
        }
    }

    /// Those of its markers that are special tokens, which decoding leaves out.
    pub fn special_markers(self, tokenizer: &Tokenizer) -> Vec<(u32, &'static str)> {
        let markers = self.opening().into_iter().chain((self.opening() == Some(TAGS[0])).then_some(TAGS[1]));
        markers.filter_map(|marker| Some((tokenizer.special_id(marker)?, marker))).collect()
    }

    /// Calls of these tools or, unless one is required, any other text that meets the grammar for the `answer`.
    pub fn grammar(self, tools: &Tools, answer: Option<&Grammar>, tokenizer: &Tokenizer) -> Result<Grammar> {
        let key = if self == Dialect::Bare { "parameters" } else { "arguments" };
        let mut rules = Vec::new();
        let mut bodies = Vec::new();
        for (index, tool) in tools.callable().enumerate() {
            bodies.push(format!(
                "{} arguments_{index} \"}}\"",
                json!(format!("{{\"name\": {}, \"{key}\": ", json!(tool.name())))
            ));
            rules.push(format!("arguments_{index}: {}", json_rule(&as_object_schema(tool.parameters()))));
        }
        ensure!(!bodies.is_empty(), Attribute, "the tool that has to be called is not among those given");
        rules.push(format!("body: {}", bodies.join(" | ")));

        let literal = |marker: &str| {
            tokenizer.special_id(marker).map_or_else(|| json!(marker).to_string(), |id| format!("<[{id}]>"))
        };
        // A model that never learnt to call tools repeats a call for as long as it is let.
        let may_repeat = tools.parallel && self != Dialect::Described && !matches!(tools.choice, ToolChoice::Named(_));
        let more = |next: String| if may_repeat { format!("({next})*") } else { String::new() };
        let tagged = format!(r#""\n" body "\n" {}"#, literal(TAGS[1]));
        rules.push(match self {
            Dialect::Tagged | Dialect::Described => {
                format!("calls: {tagged} {}", more(format!(r#""\n" {} {tagged}"#, literal(TAGS[0]))))
            }
            Dialect::Listed => format!(r#"calls: " "? "[" body {} "]""#, more(r#"", " body"#.into())),
            Dialect::Bare => "calls: body".into(),
        });

        let opening = self.opening().map(literal).unwrap_or_default();
        let is_special = self.opening().is_some_and(|marker| tokenizer.special_id(marker).is_some());
        rules.push(match answer.map(|answer| &answer.0) {
            _ if tools.must_call() => format!("start: {opening} calls"),
            Some(Source::Schema(schema)) => format!("start: {opening} calls | answer\nanswer: {}", json_rule(schema)),
            Some(_) => bail!(Attribute, "tools go with a JSON Schema for the answer, but with no other grammar"),
            None if self == Dialect::Bare => r"start: calls | /\s*([^{\s](.|\n)*)?/".into(),
            None if is_special => format!("start: TEXT | TEXT {opening} calls\nTEXT: /(.|\\n)*/"),
            None => format!("start: TEXT | opening calls\nopening[lazy]: TEXT {opening}\nTEXT: /(.|\\n)*/"),
        });
        Ok(Grammar::lark(rules.join("\n")))
    }

    /// The whole calls at the start of a text, and what follows them.
    pub fn read_calls<'t>(self, mut text: &'t str, names: &[String]) -> (Vec<ToolCall>, &'t str) {
        #[derive(Deserialize)]
        struct Call<'a> {
            name: String,
            #[serde(borrow, alias = "parameters")]
            arguments: &'a RawValue,
        }
        let mut calls = Vec::new();
        while let Some(start) = text.find('{') {
            let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Call>();
            let Some(call) = values.next().and_then(Result::ok).filter(|call| names.contains(&call.name)) else {
                break;
            };
            // Mistral's template takes no other kind of id.
            let id: String = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
            calls.push(ToolCall::new(id, call.name, call.arguments.get()));
            let rest = text[start + values.byte_offset()..].trim_start();
            text = [TAGS[1], "]"].iter().find_map(|closing| rest.strip_prefix(closing)).unwrap_or(rest).trim_start();
        }
        (calls, text)
    }
}

/// Arguments are an object, whatever their schema leaves open.
fn as_object_schema(parameters: &Value) -> Value {
    let mut schema = parameters.as_object().cloned().unwrap_or_default();
    if !schema.contains_key("$ref") {
        schema.entry("type").or_insert("object".into());
    }
    schema.into()
}
