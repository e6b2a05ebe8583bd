//! Messages and tools in OpenAI's JSON, which files and requests share, and the reading of such files.

use std::io::{self, Read};
use std::path::Path;

use marline::ErrorKind;
use marline::pretrained::{Message, Tool, ToolCall, ToolChoice, Tools};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::failure::{Failure, Outcome};
use super::json_line;

const LARGEST_FILE: u64 = 64 << 20;

#[derive(Deserialize)]
#[serde(expecting = "a message: an object with `role` and `content`")]
struct Turn {
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Offer {
    function: Function,
}

/// As it is offered, or as it was called.
#[derive(Deserialize)]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
    arguments: Option<Value>,
}

/// The keys of a request that make its prompt.
#[derive(Deserialize)]
#[serde(expecting = "an object with `messages`")]
pub struct Conversation {
    messages: Vec<Turn>,
    tools: Option<Vec<Offer>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
}

impl Conversation {
    /// From such an object, or from a list of messages.
    pub fn read(json: &Value) -> Result<(Vec<Message>, Tools), String> {
        let wrapped = json.is_array().then(|| json!({"messages": json}));
        let all = Conversation::deserialize(wrapped.as_ref().unwrap_or(json)).map_err(|cause| cause.to_string())?;
        if all.messages.is_empty() {
            return Err("`messages` is empty".into());
        }
        let choice = match all.tool_choice.as_ref().map(|choice| (choice.as_str(), choice["function"]["name"].as_str()))
        {
            None | Some((Some("auto"), _)) => ToolChoice::Auto,
            Some((Some("none"), _)) => ToolChoice::Never,
            Some((Some("required"), _)) => ToolChoice::Required,
            Some((_, Some(name))) => ToolChoice::Named(name.into()),
            _ => return Err("`tool_choice` has to be auto, none, required, or an object that names a function".into()),
        };
        let tool = |Offer { function }| {
            let parameters = function
                .parameters
                .unwrap_or_else(|| json!({"type": "object", "properties": {}, "additionalProperties": false}));
            Tool::new(function.name, function.description.unwrap_or_default(), parameters)
        };
        let tools = Tools::new(Vec::from_iter(all.tools.into_iter().flatten().map(tool)));
        let messages = all.messages.into_iter().map(Turn::into_message).collect::<Result<_, _>>()?;
        Ok((messages, tools.choice(choice).parallel(all.parallel_tool_calls.unwrap_or(true))))
    }
}

impl Turn {
    fn into_message(self) -> Result<Message, String> {
        let content = match self.content {
            Value::Null if self.role == "assistant" => String::new(),
            Value::Null => return Err(format!("a message of the role `{}` has no `content`", self.role)),
            Value::String(text) => text,
            Value::Array(parts) => {
                let texts: Option<Vec<&str>> = parts.iter().map(|part| part["text"].as_str()).collect();
                texts
                    .ok_or(
                        "a message's parts have to be of the type `text`; this model takes no images, sound or files",
                    )?
                    .join("\n")
            }
            _ => return Err("a message's `content` has to be a string or a list of parts".into()),
        };
        let call = |Call { id, function }| {
            let arguments = function.arguments.unwrap_or_else(|| json!({}));
            ToolCall::new(
                id.unwrap_or_default(),
                function.name,
                arguments.as_str().map_or_else(|| arguments.to_string(), String::from),
            )
        };
        let message = match self.role.as_str() {
            "tool" => Message::tool(self.tool_call_id.unwrap_or_default(), content),
            "developer" => Message::system(content),
            _ => Message::new(self.role, content),
        };
        Ok(message.with_tool_calls(Vec::from_iter(self.tool_calls.into_iter().flatten().map(call))))
    }
}

pub fn call_to_json(call: &ToolCall) -> Value {
    json!({"id": call.id(), "type": "function", "function": {"name": call.name(), "arguments": call.arguments()}})
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// A file of UTF-8, or standard input for `-`, with every line ending in a line feed.
pub fn read_text(path: &Path) -> Outcome<String> {
    let (name, mut bytes) = (name_of(path), Vec::new());
    let source: io::Result<Box<dyn Read>> =
        if path == "-" { Ok(Box::new(io::stdin())) } else { std::fs::File::open(path).map(|file| Box::new(file) as _) };
    let read = source.and_then(|source| source.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Failure::fault(ErrorKind::Io, format!("cannot read {name}: {cause}")))? as u64
        > LARGEST_FILE
    {
        return Err(Failure::fault(
            ErrorKind::Limit,
            format!("{name} is larger than the limit of {LARGEST_FILE} bytes"),
        ));
    }
    match String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
        Some(text) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")),
        None => Err(Failure::fault(
            ErrorKind::Format,
            format!("{name} has a NUL or bytes that are not UTF-8; save it as UTF-8"),
        )),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Outcome<T> {
    serde_json::from_slice(&json_line::mended(&read_text(path)?)).map_err(|cause| {
        Failure::fault(ErrorKind::Format, format!("{} is not the JSON that is needed: {cause}", name_of(path)))
    })
}
