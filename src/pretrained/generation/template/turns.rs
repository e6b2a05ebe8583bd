//! A conversation and its tools as the JSON that a template takes.

use serde_json::{Value, json};

use super::json::dumps;
use crate::pretrained::generation::{Message, Tools};

const INSTRUCTIONS: &str = "You can call these functions. To call one, reply in just this form:
<tool_call>
{\"name\": \"the function's name\", \"arguments\": {\"an argument's name\": \"its value\"}}
</tool_call>
Its result then comes between <tool_response> tags. If no function is needed, answer as usual.";

/// For a template that knows tools.
pub(super) fn as_they_are(messages: &[Message]) -> Vec<Value> {
    let turn = |message: &Message| {
        let mut turn = json!({"role": message.role(), "content": message.content()});
        if !message.tool_calls().is_empty() {
            let calls = message
                .tool_calls()
                .iter()
                .map(|call| json!({"id": call.id(), "type": "function", "function": call.to_json()}));
            turn["tool_calls"] = calls.collect();
        }
        if let Some(id) = message.tool_call_id() {
            turn["tool_call_id"] = id.into();
        }
        turn
    };
    messages.iter().map(turn).collect()
}

/// For one that does not: tools, calls and results are all spelt out. The tools go in the first message, which is a
/// new system message if there is none and one `may_be_added`.
pub(super) fn spelt_out(messages: &[Message], tools: Option<&Tools>, may_be_added: bool) -> Vec<Value> {
    let mut turns: Vec<(&str, String)> = Vec::new();
    let mut follows_result = false;
    for message in messages {
        let calls =
            message.tool_calls().iter().map(|call| format!("<tool_call>\n{}\n</tool_call>", dumps(&call.to_json())));
        let said = Some(message.content().to_owned()).filter(|content| !content.is_empty());
        let content = Vec::from_iter(said.into_iter().chain(calls)).join("\n");
        let result = message.tool_call_id().map(|_| format!("<tool_response>\n{content}\n</tool_response>"));
        // Many templates need the roles to alternate.
        match (&result, turns.last_mut().filter(|_| follows_result)) {
            (Some(result), Some((_, last))) => *last += &format!("\n{result}"),
            (Some(result), None) => turns.push(("user", result.clone())),
            (None, _) => turns.push((message.role(), content)),
        }
        follows_result = result.is_some();
    }
    if let Some(tools) = tools {
        let listed = Vec::from_iter(tools.all.iter().map(|tool| dumps(&tool.to_json()["function"]))).join("\n");
        let description = format!("{INSTRUCTIONS}\n\nThe functions:\n{listed}");
        match turns.first_mut() {
            Some(("system", content)) => *content += &format!("\n\n{description}"),
            Some((_, content)) if !may_be_added => *content = format!("{description}\n\n{content}"),
            _ => turns.insert(0, ("system", description)),
        }
    }
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

/// Every string of a value, its keys included.
pub(super) fn strings<'v>(value: &'v Value, found: &mut Vec<&'v str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(entries) => {
            found.extend(entries.keys().map(String::as_str));
            entries.values().for_each(|item| strings(item, found));
        }
        _ => {}
    }
}

/// The value with each of those changed.
pub(super) fn with_strings(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| with_strings(item, change)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, item)| (change(key), with_strings(item, change))).collect(),
        other => other.clone(),
    }
}
