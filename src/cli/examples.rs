//! Examples for fine-tuning, from JSON Lines.

use std::io::BufRead;
use std::path::Path;

use marline::ErrorKind;
use marline::pretrained::Example;
use serde_json::{Value, json};

use super::conversation::Conversation;
use super::failure::{Failure, Outcome};
use super::{json_line, text_file};

#[derive(clap::Args)]
pub struct FieldArgs {
    /// The key of an example's text
    #[arg(long, value_name = "KEY", default_value = "text")]
    field: String,
    /// The key of its label [default: label, if it has one]
    #[arg(long, value_name = "KEY")]
    label_field: Option<String>,
}

impl FieldArgs {
    /// A file, or standard input for `-`. Blank lines are passed over.
    pub fn read(&self, path: &Path) -> Outcome<Vec<Example>> {
        let name = text_file::name_of(path);
        let mut examples = Vec::new();
        for (number, bytes) in (1..).zip(text_file::open(path)?.split(b'\n')) {
            let bytes = bytes.map_err(|cause| text_file::unreadable(path, cause))?;
            let place = format!("line {number} of {name}");
            let faulty = |cause: String| Failure::fault(ErrorKind::Format, format!("{place} {cause}"));
            let line = text_file::as_text(&bytes);
            let line = line.ok_or_else(|| faulty("is not UTF-8 text; save the file as UTF-8".into()))?;
            // Files that were joined may each have had a byte order mark.
            let lines = line.trim_start_matches('\u{feff}').split('\r').filter(|line| !line.trim().is_empty());
            for line in lines {
                let json = serde_json::from_slice(&json_line::mended(line)).map_err(|cause| {
                    faulty(format!("is not JSON (column {}); each line has to be one whole example", cause.column()))
                })?;
                let example = self.example(&json).map_err(|cause| faulty(format!("is no example: {cause}")))?;
                examples.push(example.named(&place));
            }
        }
        if examples.is_empty() {
            return Err(Failure::fault(ErrorKind::Format, format!("{name} has no examples")));
        }
        Ok(examples)
    }

    fn example(&self, json: &Value) -> Result<Example, String> {
        let label_field = self.label_field.as_deref().unwrap_or("label");
        let is_labelled = self.label_field.is_some() || json.get(label_field).is_some();
        let text = |key: &str| json[key].as_str().ok_or_else(|| self.lacks(json, key));
        if is_labelled {
            let label = match &json[label_field] {
                Value::String(label) if !label.trim().is_empty() => label.trim().to_owned(),
                Value::Bool(label) => label.to_string(),
                // A table's column of whole numbers is often written as floats.
                Value::Number(label) if label.as_f64().is_some_and(|label| label.fract() == 0.0) => {
                    label.to_string().trim_end_matches(".0").to_owned()
                }
                other => return Err(format!("`{label_field}` is {other}, and has to be one word or whole number")),
            };
            return Ok(Example::labelled(text(&self.field)?, label));
        }
        match (&json["prompt"], &json["completion"]) {
            _ if json.is_array() => conversation(&json!({"messages": json}), 0),
            _ if !json["messages"].is_null() => conversation(json, 0),
            (Value::Array(prompt), Value::Array(completion)) => {
                let messages = [&prompt[..], completion].concat();
                conversation(&json!({"messages": messages, "tools": json["tools"]}), prompt.len())
            }
            (Value::Null, Value::Null) => Ok(Example::completion("", text(&self.field)?)),
            _ => Ok(Example::completion(text("prompt")?, text("completion")?)),
        }
    }

    fn lacks(&self, json: &Value, key: &str) -> String {
        let Some(object) = json.as_object() else { return "it has to be an object".into() };
        if object.contains_key(key) {
            return format!("`{key}` has to be a string");
        }
        let keys = Vec::from_iter(object.keys().map(|key| format!("`{key}`"))).join(", ");
        format!(
            "it has no `{key}`, only {keys}; use `messages`, `prompt` and `completion`, or --field and --label-field"
        )
    }
}

/// Of which so many messages are `given`, and so not learnt. Nor are those whose `weight` is 0.
fn conversation(json: &Value, given: usize) -> Result<Example, String> {
    let (messages, tools) = Conversation::read(json)?;
    let spared =
        (0..messages.len()).filter(|&turn| turn < given || json["messages"][turn]["weight"].as_f64() == Some(0.0));
    Ok(spared.fold(Example::conversation_with_tools(messages, tools), Example::skip_turn))
}
