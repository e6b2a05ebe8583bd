//! Messages and tools in OpenAI's JSON, which files and requests share.

use marline::pretrained::{Message, Tool, ToolCall, ToolChoice, Tools};
use serde::Deserialize;
use serde_json::{Value, json};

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
