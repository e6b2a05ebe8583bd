//! What a language model is given: text, tokens or a conversation.

use super::{ToolCall, Tools};

/// What a model starts from. A string converts to [`Text`](Prompt::Text), and messages to [`Chat`](Prompt::Chat).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Prompt<'a> {
    /// Text to carry on.
    Text(&'a str),
    /// A conversation to answer, laid out by the model's chat template.
    Chat(&'a [Message]),
    /// Tokens to carry on, taken as they are.
    Tokens(&'a [u32]),
    /// A conversation to answer, in which the model may call tools.
    ChatWithTools(&'a [Message], &'a Tools),
}

impl<'a> Prompt<'a> {
    pub(super) fn is_chat(self) -> bool {
        matches!(self, Prompt::Chat(_) | Prompt::ChatWithTools(..))
    }

    pub(super) fn callable_tools(self) -> Option<&'a Tools> {
        if let Prompt::ChatWithTools(_, tools) = self { Some(tools).filter(|tools| tools.are_offered()) } else { None }
    }

    /// Of its texts, but for the model's own earlier turns, of which templates leave parts out.
    pub(super) fn bytes(self) -> usize {
        match self {
            Prompt::Text(text) => text.len(),
            Prompt::Chat(messages) | Prompt::ChatWithTools(messages, _) => {
                messages.iter().filter(|message| message.role != "assistant").map(|message| message.content.len()).sum()
            }
            Prompt::Tokens(_) => 0,
        }
    }
}

impl<'a> From<&'a str> for Prompt<'a> {
    fn from(text: &'a str) -> Self {
        Prompt::Text(text)
    }
}

impl<'a> From<&'a String> for Prompt<'a> {
    fn from(text: &'a String) -> Self {
        Prompt::Text(text)
    }
}

impl<'a> From<&'a [Message]> for Prompt<'a> {
    fn from(messages: &'a [Message]) -> Self {
        Prompt::Chat(messages)
    }
}

impl<'a> From<&'a Vec<Message>> for Prompt<'a> {
    fn from(messages: &'a Vec<Message>) -> Self {
        Prompt::Chat(messages)
    }
}

impl<'a, const N: usize> From<&'a [Message; N]> for Prompt<'a> {
    fn from(messages: &'a [Message; N]) -> Self {
        Prompt::Chat(messages)
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: String,
    content: String,
    tool_calls: Vec<ToolCall>,
    tool_call_id: Option<String>,
}

impl Message {
    /// A turn in any role that the model's template knows.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Message {
        Message { role: role.into(), content: content.into(), tool_calls: Vec::new(), tool_call_id: None }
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

    /// What a tool gave for the call that has this id.
    pub fn tool(call_id: impl Into<String>, result: impl Into<String>) -> Message {
        Message { tool_call_id: Some(call_id.into()), ..Message::new("tool", result) }
    }

    /// The same turn with the calls that the model made in it.
    #[must_use]
    pub fn with_tool_calls(self, calls: impl Into<Vec<ToolCall>>) -> Message {
        Message { tool_calls: calls.into(), ..self }
    }

    /// The calls that it makes.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.tool_calls
    }

    /// The call that it answers.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.tool_call_id.as_deref()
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
