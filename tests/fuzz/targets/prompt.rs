//! A chat `template` with its `messages`, `tools` and a `schema`, `regex` or `lark` grammar is refused, or gives a
//! reply whose calls have JSON for arguments. The model writes the input's `reply` as far as the grammar lets it.

#![no_main]

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use marline::pretrained::*;
use marline::{Native, Result, Tensor, Weights, nn};
use marline_fuzz::json;
use serde_json::Value;

const VOCABULARY: usize = 259;
const END: u32 = 257;

/// The tests' own, with a token for each byte.
static TOKENIZER: LazyLock<Tokenizer> = LazyLock::new(|| {
    let answers: Value = serde_json::from_str(include_str!("../../suite/pretrained/answers.json")).unwrap();
    Tokenizer::from_json(&answers["bytes"].to_string()).unwrap()
});

/// Next to no model, so that the time goes to the text.
fn generator(template: &str) -> Result<Generator<Native>> {
    let model = LanguageModel::new(2048, |ids, state| {
        let g = ids.builder();
        let x = nn::split_heads(nn::embedding(g.scope("words"), ids, VOCABULARY, 1), 1);
        let x = nn::merge_heads(state.attend(x, x, x, CausalAttention::default().window(2)));
        Ok(state.wanted(x) * g.param("head", [VOCABULARY]))
    });
    let words = Tensor::new([VOCABULARY, 1], vec![0f32; VOCABULARY])?;
    let weights = Weights::from_iter([("head", words.reshaped([VOCABULARY])?), ("words.weight", words)]);
    let model = model.weights(weights).tokenizer(TOKENIZER.clone()).end_tokens([END]).chat_template(template);
    Generator::with_options(Native::with_threads(1), model, EngineOptions::new().cache_bytes(1 << 20))
}

/// A generator's first grammar takes far longer than most inputs do.
fn kept_generator(template: &str) -> Arc<Generator<Native>> {
    static KEPT: LazyLock<Mutex<HashMap<String, Arc<Generator<Native>>>>> = LazyLock::new(Mutex::default);
    let mut kept = KEPT.lock().unwrap();
    if kept.len() > 200 {
        kept.clear();
    }
    let load = || Arc::new(generator(template).expect("a template is not read until it is used"));
    kept.entry(template.into()).or_insert_with(load).clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each<T>(list: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    list.as_array().into_iter().flatten().map(read).collect()
}

fn message(turn: &Value) -> Message {
    let calls =
        each(&turn["calls"], |call| ToolCall::new(text(&call["id"]), text(&call["name"]), text(&call["arguments"])));
    match turn["answers"].as_str() {
        Some(call) => Message::tool(call, text(&turn["content"])),
        None => Message::new(text(&turn["role"]), text(&turn["content"])).with_tool_calls(calls),
    }
}

fn tools(input: &Value) -> Tools {
    let all = each(&input["tools"], |tool| {
        Tool::new(text(&tool["name"]), text(&tool["description"]), tool["parameters"].clone())
    });
    let choice = match &input["choice"] {
        Value::Bool(true) => ToolChoice::Required,
        Value::String(name) => ToolChoice::Named(name.clone()),
        _ => ToolChoice::Auto,
    };
    Tools::new(all).choice(choice).parallel(input["parallel"] != false)
}

fn grammar(input: &Value) -> Option<Grammar> {
    let schema = input.get("schema").cloned().map(Grammar::json_schema);
    schema.or(input["regex"].as_str().map(Grammar::regex)).or(input["lark"].as_str().map(Grammar::lark))
}

fn reply(input: &Value) -> Result<Completion> {
    let generator = kept_generator(text(&input["template"]));
    let (messages, tools) = (each(&input["messages"], message), tools(input));
    let prompt = Prompt::ChatWithTools(&messages, &tools);
    let (start, wanted) = (generator.encode(prompt)?.len(), TOKENIZER.encode(text(&input["reply"]))?);
    let sampling =
        Sampling::new().seed(0).max_tokens(wanted.len().min(120) + 4).logits_processor(move |tokens, logits| {
            // The tokenizer has put a start token first.
            logits[*wanted.get(1 + tokens.len() - start).unwrap_or(&END) as usize] += 99.0;
        });
    let sampling = each(&input["stop"], |stop| text(stop).to_owned()).into_iter().fold(sampling, Sampling::stop);
    generator.generate(prompt, &grammar(input).into_iter().fold(sampling, Sampling::grammar))
}

libfuzzer_sys::fuzz_target!(init: marline_fuzz::allow_caught_panics(), |bytes: &[u8]| {
    let Ok(input) = serde_json::from_slice::<Value>(bytes) else { return };
    for call in reply(&input).iter().flat_map(|completion| &completion.tool_calls) {
        serde_json::from_str::<&serde_json::value::RawValue>(call.arguments()).expect("arguments are JSON");
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    marline_fuzz::mutate(data, size, most, seed, json::mutated)
});

libfuzzer_sys::fuzz_crossover!(|file: &[u8], donor: &[u8], out: &mut [u8], seed: u32| {
    marline_fuzz::cross(file, donor, out, seed, json::crossed)
});
