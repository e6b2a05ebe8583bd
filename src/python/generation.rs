//! Language models. Python takes one piece at a time, and sees signals between them.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::released;
use super::models::Model;
use super::program::Backend;
use super::{from_json, given};
use crate::error::error;
use crate::pretrained::{
    self, Canceller, Completion, EngineOptions, Finish, Grammar, Message, Prompt, Sampling, Tool, ToolCall, ToolChoice,
    Tools,
};
use crate::{DType, Native};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Engine {
    cache_bytes: Option<usize>,
    cache_dtype: Option<String>,
    max_batch: Option<usize>,
    #[serde(default)]
    prompt_lookup: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Start {
    Text(String),
    Tokens(Vec<u32>),
    Chat(Vec<Turn>),
}

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: String,
    tool_call_id: Option<String>,
    /// Each one's id, name and arguments.
    tool_calls: Vec<(String, String, String)>,
}

impl From<Turn> for Message {
    fn from(turn: Turn) -> Message {
        let calls = turn.tool_calls.into_iter().map(|(id, name, arguments)| ToolCall::new(id, name, arguments));
        match turn.tool_call_id {
            Some(id) => Message::tool(id, turn.content),
            None => Message::new(turn.role, turn.content).with_tool_calls(Vec::from_iter(calls)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    max_tokens: Option<usize>,
    ignore_eos: Option<bool>,
    beams: Option<usize>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    seed: Option<u64>,
    repetition_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    logprobs: Option<usize>,
    logit_bias: Vec<(u32, f32)>,
    stop: Vec<String>,
    json_schema: Option<Value>,
    regex: Option<String>,
    grammar: Option<String>,
    /// Each one's name, description and schema.
    tools: Vec<(String, String, Value)>,
    tool_choice: Option<String>,
}

impl Options {
    fn sampling(self) -> Sampling {
        let mut own = given(Sampling::new(), self.max_tokens, Sampling::max_tokens);
        own = given(own, self.ignore_eos, Sampling::ignore_eos);
        own = given(own, self.beams, Sampling::beams);
        own = given(own, self.temperature, Sampling::temperature);
        own = given(own, self.top_k, Sampling::top_k);
        own = given(own, self.top_p, Sampling::top_p);
        own = given(own, self.min_p, Sampling::min_p);
        own = given(own, self.seed, Sampling::seed);
        own = given(own, self.repetition_penalty, Sampling::repetition_penalty);
        own = given(own, self.presence_penalty, Sampling::presence_penalty);
        own = given(own, self.frequency_penalty, Sampling::frequency_penalty);
        own = given(own, self.logprobs, Sampling::logprobs);
        own = self.logit_bias.into_iter().fold(own, |own, (token, amount)| own.logit_bias(token, amount));
        own = self.stop.into_iter().fold(own, Sampling::stop);
        own = given(own, self.json_schema.map(Grammar::json_schema), Sampling::grammar);
        own = given(own, self.regex.map(Grammar::regex), Sampling::grammar);
        given(own, self.grammar.map(Grammar::lark), Sampling::grammar)
    }

    fn tools(&self) -> Option<Tools> {
        let choice = match self.tool_choice.as_deref() {
            None | Some("auto") => ToolChoice::Auto,
            Some("none") => ToolChoice::Never,
            Some("required") => ToolChoice::Required,
            Some(name) => ToolChoice::Named(name.to_owned()),
        };
        let tools = self.tools.iter().map(|(name, description, schema)| Tool::new(name, description, schema.clone()));
        (!self.tools.is_empty()).then(|| Tools::new(Vec::from_iter(tools)).choice(choice))
    }
}

#[pyclass(frozen, module = "marline._native")]
pub struct Generator(pretrained::Generator<Native>);

#[pymethods]
impl Generator {
    #[new]
    fn new(py: Python<'_>, model: &Model, backend: &Backend, engine: &str, draft: Option<&Model>) -> PyResult<Self> {
        released(py, || {
            let engine: Engine = from_json(engine)?;
            let cache_dtype = engine.cache_dtype.as_deref().map(str::parse::<DType>).transpose()?;
            let mut options = EngineOptions::new().prompt_lookup(engine.prompt_lookup);
            options = given(options, engine.cache_bytes, EngineOptions::cache_bytes);
            options = given(options, cache_dtype, EngineOptions::cache_dtype);
            options = given(options, engine.max_batch, EngineOptions::max_batch);
            options = given(options, draft.map(|draft| draft.model.clone()), EngineOptions::draft);
            pretrained::Generator::with_options(backend.0.clone(), model.model.clone(), options).map(Generator)
        })
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn context_length(&self) -> usize {
        self.0.context_length()
    }

    /// How many texts are being written, or wait to be.
    fn active(&self) -> usize {
        let activity = self.0.activity();
        activity.running + activity.waiting
    }

    fn start(&self, py: Python<'_>, prompt: &str, options: &str) -> PyResult<Generation> {
        released(py, || {
            let options: Options = from_json(options)?;
            let tools = options.tools();
            let sampling = options.sampling();
            let generation = match (from_json(prompt)?, &tools) {
                (Start::Chat(turns), tools) => {
                    let messages = Vec::from_iter(turns.into_iter().map(Message::from));
                    let with_tools = tools.as_ref().map(|tools| Prompt::ChatWithTools(&messages, tools));
                    self.0.start(with_tools.unwrap_or(Prompt::Chat(&messages)), &sampling)
                }
                (_, Some(_)) => Err(error!(Input, "tools need a list of messages as the prompt")),
                (Start::Text(text), None) => self.0.start(&text, &sampling),
                (Start::Tokens(tokens), None) => self.0.start(Prompt::Tokens(&tokens), &sampling),
            }?;
            Ok(Generation { canceller: generation.canceller(), pieces: Mutex::new(Some(generation)) })
        })
    }
}

#[pyclass(frozen, module = "marline._native")]
pub struct Generation {
    /// `None` once it has finished.
    pieces: Mutex<Option<pretrained::Generation>>,
    canceller: Canceller,
}

/// Each token with its log probability, and the likeliest in its place. JSON has no minus infinity.
type Logprobs = Vec<(u32, f32, Vec<(u32, f32)>)>;

#[pymethods]
impl Generation {
    fn next(&self, py: Python<'_>) -> PyResult<Option<String>> {
        released(py, || {
            let mut pieces = self.pieces.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(pieces.as_mut().and_then(Iterator::next).transpose()?.map(|piece| piece.text))
        })
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }

    fn finish(&self, py: Python<'_>) -> PyResult<(String, Logprobs)> {
        released(py, || {
            let pieces = self.pieces.lock().unwrap_or_else(PoisonError::into_inner).take();
            let completion = pieces.ok_or_else(|| error!(Input, "this text has ended already"))?.finish()?;
            let fields = to_json(&completion).to_string();
            let logprobs = completion.logprobs.iter().map(|own| {
                (own.token, own.logprob, own.top.iter().map(|other| (other.token, other.logprob)).collect())
            });
            Ok((fields, logprobs.collect()))
        })
    }
}

fn to_json(completion: &Completion) -> Value {
    let calls = completion
        .tool_calls
        .iter()
        .map(|call| json!({"id": call.id(), "name": call.name(), "arguments": call.arguments()}));
    json!({
        "text": completion.text,
        "content": completion.content,
        "reasoning": completion.reasoning,
        "tool_calls": Value::from_iter(calls),
        "tokens": completion.tokens,
        "prompt_tokens": completion.prompt_tokens,
        "cached_tokens": completion.cached_tokens,
        "finish": match completion.finish {
            Finish::EndToken | Finish::StopString => "stop",
            Finish::MaxTokens => "length",
            Finish::ContextFull => "context",
            Finish::Cancelled => "cancelled",
        },
    })
}
