//! `/v1/chat/completions`

use axum::extract::State;
use axum::response::Response;
use marline::pretrained::{Completion, Logprob, Message, Piece, Prompt, Tokenizer, Tools};
use serde_json::{Value, json};

use super::body::Body;
use super::generating::{self, LEAST_LOGPROB, Route, finish_reason};
use super::refusal::{Refusal, Reply};
use super::settings::Settings;
use super::{Shared, limits};
use crate::cli::conversation::{Conversation, call_to_json};

pub async fn answer(State(server): Shared, body: Body) -> Reply<Response> {
    generating::answer::<Chat>(server, body).await
}

struct Chat {
    messages: Vec<Message>,
    tools: Tools,
    has_logprobs: bool,
}

impl Route for Chat {
    const ID_PREFIX: &'static str = "chatcmpl";
    const OBJECTS: [&'static str; 2] = ["chat.completion", "chat.completion.chunk"];

    fn read(body: &Body) -> Reply<(Chat, Settings)> {
        Refusal::unless_at_most(body.count("messages"), limits::MESSAGES, "messages")?;
        Refusal::unless_at_most(body.count("tools"), limits::TOOLS, "tools")?;
        if body.count("functions") > 0 {
            return Err(Refusal::invalid("`functions` is not supported; give them as `tools`"));
        }
        let (messages, tools) = Conversation::read(&body.0)
            .map_err(|cause| Refusal::invalid(format!("the messages or tools are wrong: {cause}")))?;
        let has_logprobs = body.get("logprobs")?.unwrap_or(false);
        let top = body.get("top_logprobs")?.unwrap_or(0);
        Ok((Chat { messages, tools, has_logprobs }, Settings::read(body, None, has_logprobs.then_some(top))?))
    }

    fn prompts(&self) -> Vec<Prompt<'_>> {
        vec![Prompt::ChatWithTools(&self.messages, &self.tools)]
    }

    fn whole(&self, _: usize, completion: &Completion, tokenizer: &Tokenizer) -> Value {
        let mut message = json!({"role": "assistant", "content": completion.content});
        if !completion.reasoning.is_empty() {
            message["reasoning_content"] = json!(completion.reasoning);
        }
        if !completion.tool_calls.is_empty() {
            message["tool_calls"] = completion.tool_calls.iter().map(call_to_json).collect();
            message["content"] = json!(Some(&completion.content).filter(|content| !content.trim().is_empty()));
        }
        let logprobs = self.has_logprobs.then(|| logprobs(&completion.logprobs, tokenizer));
        json!({"message": message, "logprobs": logprobs, "finish_reason": finish_reason(completion)})
    }

    fn opening(&self, _: usize) -> Option<Value> {
        Some(json!({"delta": {"role": "assistant", "content": ""}, "finish_reason": null}))
    }

    fn piece(&mut self, _: usize, piece: &Piece, tokenizer: &Tokenizer) -> Option<Value> {
        let texts = [("content", &piece.content), ("reasoning_content", &piece.reasoning)];
        let delta: serde_json::Map<String, Value> = texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key.into(), json!(text)))
            .collect();
        let logprobs = piece.logprob.is_some().then(|| logprobs(piece.logprob.as_slice(), tokenizer));
        (!delta.is_empty() || logprobs.is_some())
            .then(|| json!({"delta": delta, "logprobs": logprobs, "finish_reason": null}))
    }

    fn closing(&self, completion: &Completion) -> Vec<Value> {
        let call = |(index, mut call): (usize, Value)| {
            call["index"] = index.into();
            json!({"delta": {"tool_calls": [call]}, "finish_reason": null})
        };
        let calls = completion.tool_calls.iter().map(call_to_json).enumerate().map(call);
        calls.chain([json!({"delta": {}, "finish_reason": finish_reason(completion)})]).collect()
    }
}

fn logprobs(all: &[Logprob], tokenizer: &Tokenizer) -> Value {
    let entry = |token: u32, logprob: f32| {
        let bytes = tokenizer.token_bytes(token);
        json!({"token": String::from_utf8_lossy(&bytes), "logprob": logprob.max(LEAST_LOGPROB), "bytes": bytes})
    };
    let with_top = |each: &Logprob| {
        let mut chosen = entry(each.token, each.logprob);
        chosen["top_logprobs"] = each.top.iter().map(|other| entry(other.token, other.logprob)).collect();
        chosen
    };
    json!({"content": all.iter().map(with_top).collect::<Value>()})
}
