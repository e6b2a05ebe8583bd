//! Telling a reply's reasoning, content and calls of tools apart, as its text comes.

use super::template::Dialect;
use super::text::TextSide;
use super::writer::settled_length;
use super::{Piece, Prompt, Sampling, ToolCall};
use crate::Result;

const THINK: [&str; 2] = ["<think>", "</think>"];

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Before it is known whether the model thinks first.
    Opening,
    Reasoning,
    /// The space after the reasoning.
    Gap,
    Content,
    Calls,
}

pub(super) struct Reply {
    part: Part,
    /// The text that belongs to no part yet.
    held: String,
    has_content: bool,
    /// How calls are written, and the names that they may have.
    tools: Option<(Dialect, Vec<String>)>,
}

impl Reply {
    pub fn new(side: &TextSide, prompt: Prompt, tokens: &[u32], sampling: &Sampling) -> Result<Reply> {
        let template = side.template.as_ref().filter(|_| prompt.is_chat());
        let is_free = sampling.grammar.is_none() && prompt.callable_tools().is_none_or(|tools| !tools.must_call());
        let may_think = is_free && template.is_some_and(|template| template.mentions(THINK[1]));
        // Some templates open the thought themselves.
        let is_thinking = may_think
            && side.tokenizer.decode(&tokens[tokens.len().saturating_sub(12)..])?.trim_end().ends_with(THINK[0]);
        let part = match (may_think, is_thinking) {
            (false, _) => Part::Content,
            (true, false) => Part::Opening,
            (true, true) => Part::Reasoning,
        };
        let names = prompt.callable_tools().map(|tools| tools.callable().map(|tool| tool.name().to_owned()).collect());
        Ok(Reply {
            part,
            held: String::new(),
            has_content: false,
            tools: template.map(|template| template.dialect).zip(names),
        })
    }

    /// Fills in a piece's content and reasoning from its text.
    pub fn sort(&mut self, piece: &mut Piece) {
        self.held += &piece.text;
        while let Some(next) = self.advance(piece) {
            self.part = next;
        }
    }

    /// Gives out what is known to be of the present part, and says which follows if that has ended.
    fn advance(&mut self, piece: &mut Piece) -> Option<Part> {
        let start = self.held.len() - self.held.trim_start().len();
        match self.part {
            Part::Opening if self.held[start..].starts_with(THINK[0]) => {
                self.held.drain(..start + THINK[0].len());
                Some(Part::Reasoning)
            }
            Part::Opening => (!THINK[0].starts_with(&self.held[start..])).then_some(Part::Content),
            Part::Reasoning => self.give_before(THINK[1], &mut piece.reasoning).then(|| {
                self.held.drain(..THINK[1].len());
                Part::Gap
            }),
            Part::Gap => {
                self.held.drain(..start);
                (!self.held.is_empty()).then_some(Part::Content)
            }
            Part::Content => match self.tools.as_ref().map(|(dialect, _)| dialect.opening()) {
                Some(Some(marker)) => self.give_before(marker, &mut piece.content).then_some(Part::Calls),
                // A call without a marker is a reply that is all JSON.
                Some(None) if !self.has_content && self.held[start..].starts_with('{') => Some(Part::Calls),
                Some(None) if !self.has_content && start == self.held.len() => None,
                _ => {
                    self.has_content = true;
                    piece.content += &std::mem::take(&mut self.held);
                    None
                }
            },
            Part::Calls => None,
        }
    }

    /// Gives out the text that is known to precede a marker. Says whether the marker is there.
    fn give_before(&mut self, marker: &str, target: &mut String) -> bool {
        let found = self.held.find(marker);
        target.extend(self.held.drain(..found.unwrap_or_else(|| settled_length(&self.held, [marker]))));
        found.is_some()
    }

    /// Puts what is left in a last piece. A call that was cut short stays text.
    pub fn finish(&mut self, piece: &mut Piece) -> Vec<ToolCall> {
        let held = std::mem::take(&mut self.held);
        let (calls, rest) = match &self.tools {
            Some((dialect, names)) if self.part == Part::Calls => dialect.read_calls(&held, names),
            _ => (Vec::new(), held.as_str()),
        };
        *if self.part == Part::Reasoning { &mut piece.reasoning } else { &mut piece.content } += rest;
        calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reasoning, the content and the calls, which are the same however the text is cut.
    fn parts(dialect: Dialect, text: &str) -> [String; 3] {
        let read = |size: usize| {
            let mut reply = Reply {
                part: Part::Opening,
                held: String::new(),
                has_content: false,
                tools: Some((dialect, vec!["f".into()])),
            };
            let mut all = Piece::default();
            for chunk in text.as_bytes().chunks(size) {
                all.text = String::from_utf8(chunk.to_vec()).unwrap();
                reply.sort(&mut all);
            }
            let calls = Vec::from_iter(
                reply.finish(&mut all).iter().map(|call| format!("{}{}", call.name(), call.arguments())),
            );
            [all.reasoning, all.content, calls.join(" ")]
        };
        assert!([1, 3, 7].into_iter().all(|size| read(size) == read(1000)), "{text}");
        read(1000)
    }

    #[test]
    fn each_dialects_calls_are_told_from_reasoning_and_content() {
        let tagged = "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"</tool_call>\"}}\n</tool_call>";
        let call = r#"f{"a": "</tool_call>"}"#;
        let both = format!("{call} {call}");
        for (dialect, text, wanted) in [
            (Dialect::Tagged, "\n<think>1 < 2</think>\n\nSo <b>.".into(), ["1 < 2", "So <b>.", ""]),
            (Dialect::Tagged, "<thin ice <tool".into(), ["", "<thin ice <tool", ""]),
            (Dialect::Tagged, "<think>cut </th".into(), ["cut </th", "", ""]),
            (Dialect::Tagged, format!("Wait. {tagged}\n{tagged}"), ["", "Wait. ", &both]),
            (Dialect::Tagged, format!("{tagged}\n<tool_call>\n{{\"na"), ["", "<tool_call>\n{\"na", call]),
            (
                Dialect::Listed,
                r#"[TOOL_CALLS][{"name": "f", "arguments": {}}, {"name": "f", "arguments": {}}]"#.into(),
                ["", "", "f{} f{}"],
            ),
            (Dialect::Bare, r#" {"name": "f", "parameters": {"a": 1}}"#.into(), ["", "", r#"f{"a": 1}"#]),
            (Dialect::Bare, r#"{"name": "Ada"}"#.into(), ["", r#"{"name": "Ada"}"#, ""]),
            (Dialect::Bare, "Use {braces}".into(), ["", "Use {braces}", ""]),
        ] {
            assert_eq!(parts(dialect, &text), wanted);
        }
    }
}
