//! Functions that a model may call.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::error::{Result, ensure};

/// A function that a model may ask its caller to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    name: String,
    description: String,
    parameters: Value,
}

impl Tool {
    /// `parameters` is the JSON Schema of the object of its arguments, to which calls are held.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Tool {
        Tool { name: name.into(), description: description.into(), parameters }
    }

    /// What calls name it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// As chat templates take it.
    pub(super) fn to_json(&self) -> Value {
        json!({"type": "function", "function": {"name": self.name, "description": self.description, "parameters": self.parameters}})
    }
}

/// Whether a reply has to call a tool.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It is not told of the tools.
    Never,
    /// It calls at least one.
    Required,
    /// It calls the one of this name, once.
    Named(String),
}

/// The tools of a [`Prompt::ChatWithTools`](super::Prompt::ChatWithTools).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Tools {
    pub(super) all: Vec<Tool>,
    pub(super) choice: ToolChoice,
    pub(super) parallel: bool,
}

impl Tools {
    /// The model may call any number of these, or none. Two of one name are an error when they are used.
    pub fn new(tools: impl Into<Vec<Tool>>) -> Tools {
        Tools { all: tools.into(), choice: ToolChoice::Auto, parallel: true }
    }

    /// Says whether it has to.
    pub fn choice(self, choice: ToolChoice) -> Tools {
        Tools { choice, ..self }
    }

    /// Says whether one reply may hold several calls.
    pub fn parallel(self, parallel: bool) -> Tools {
        Tools { parallel, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut names = HashSet::new();
        for Tool { name, .. } in &self.all {
            ensure!(names.insert(name), Input, "two tools are named `{name}`");
        }
        Ok(())
    }

    pub(super) fn are_offered(&self) -> bool {
        self.must_call() || self.choice == ToolChoice::Auto && !self.all.is_empty()
    }

    pub(super) fn must_call(&self) -> bool {
        matches!(self.choice, ToolChoice::Required | ToolChoice::Named(_))
    }

    pub(super) fn callable(&self) -> impl Iterator<Item = &Tool> {
        self.all.iter().filter(|tool| !matches!(&self.choice, ToolChoice::Named(name) if *name != tool.name))
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    id: String,
    name: String,
    arguments: String,
}

impl ToolCall {
    /// A call that was made earlier in a conversation.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> ToolCall {
        ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
    }

    /// What the [message with its result](super::Message::tool) refers to.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// An object, as JSON text.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    /// Its name and arguments, as chat templates take them.
    pub(super) fn to_json(&self) -> Value {
        json!({"name": self.name, "arguments": serde_json::from_str(&self.arguments).unwrap_or_else(|_| json!(self.arguments))})
    }
}
