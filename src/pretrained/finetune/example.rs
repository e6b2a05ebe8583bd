//! What a model is shown.

use crate::error::{Error, Result, ensure};
use crate::pretrained::{Message, Tools};

/// One thing to learn from: for a language model a conversation or a text, and for a classifier a text and its label.
#[derive(Clone, Debug)]
#[must_use]
pub struct Example {
    pub(super) content: Content,
    name: Option<String>,
    last_skipped: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    /// `turns` are those that are learnt.
    Conversation {
        messages: Vec<Message>,
        tools: Tools,
        turns: Vec<usize>,
    },
    Completion {
        prompt: String,
        completion: String,
    },
    Labelled {
        text: String,
        label: String,
    },
}

impl Example {
    /// A conversation, laid out by the model's chat template. The model learns the assistant's turns alone.
    pub fn conversation(messages: impl Into<Vec<Message>>) -> Example {
        Example::conversation_with_tools(messages, Tools::new([]))
    }

    /// The same for one in which the model may call tools.
    pub fn conversation_with_tools(messages: impl Into<Vec<Message>>, tools: Tools) -> Example {
        let messages: Vec<Message> = messages.into();
        let turns = (0..messages.len()).filter(|&turn| messages[turn].role() == "assistant").collect();
        Example { content: Content::Conversation { messages, tools, turns }, name: None, last_skipped: None }
    }

    /// A text as it is, with no template. The model learns what follows the prompt, which may be empty, and to stop.
    pub fn completion(prompt: impl Into<String>, completion: impl Into<String>) -> Example {
        Example {
            content: Content::Completion { prompt: prompt.into(), completion: completion.into() },
            name: None,
            last_skipped: None,
        }
    }

    /// A text and its one label.
    pub fn labelled(text: impl Into<String>, label: impl Into<String>) -> Example {
        Example {
            content: Content::Labelled { text: text.into(), label: label.into() },
            name: None,
            last_skipped: None,
        }
    }

    /// The same conversation, in which the message of this index is read but not learnt. An index with no message is
    /// an error when the run starts.
    pub fn skip_turn(mut self, index: usize) -> Example {
        if let Content::Conversation { turns, .. } = &mut self.content {
            turns.retain(|&turn| turn != index);
        }
        self.last_skipped = self.last_skipped.max(Some(index));
        self
    }

    /// What errors call it, such as `line 7 of data.jsonl`.
    pub fn named(self, name: impl Into<String>) -> Example {
        Example { name: Some(name.into()), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some(index) = self.last_skipped else { return Ok(()) };
        let count = if let Content::Conversation { messages, .. } = &self.content { messages.len() } else { 0 };
        ensure!(index < count, Input, "cannot skip the turn of index {index}: the example has {count} messages");
        Ok(())
    }

    pub(super) fn label(&self) -> Option<&str> {
        if let Content::Labelled { label, .. } = &self.content { Some(label) } else { None }
    }

    pub(super) fn blame(&self, index: usize, cause: Error) -> Error {
        cause.note(format!("in {}", self.name.clone().unwrap_or_else(|| format!("the example of index {index}"))))
    }
}
