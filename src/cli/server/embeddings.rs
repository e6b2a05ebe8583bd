//! `/v1/embeddings`

use axum::extract::State;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use super::body::{self, Body};
use super::models::Worker;
use super::refusal::{Refusal, Reply};
use super::{Shared, batcher, limits};

#[derive(Serialize)]
struct List<'a> {
    object: &'static str,
    model: &'a str,
    data: Vec<Item>,
    usage: Value,
}

#[derive(Serialize)]
struct Item {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Floats(Vec<f32>),
    Base64(String),
}

pub async fn answer(State(server): Shared, body: Body) -> Reply<Response> {
    let model = server.model(&body)?;
    let Worker::Embedder(embedder) = &model.worker else { return Err(model.cannot("embed")) };
    if has_ids(&body) {
        return Err(Refusal::invalid(
            "`input` has to be text, since token ids would be another tokenizer's; in LangChain, set check_embedding_ctx_length=False",
        ));
    }
    Refusal::unless_at_most(body.count("input"), limits::INPUTS, "inputs")?;
    let texts = body.strings("input")?;
    if texts.is_empty() {
        return Err(Refusal::invalid("`input` has no text"));
    }
    let is_base64 = match body.get("encoding_format")? {
        None | Some("float") => false,
        Some("base64") => true,
        Some(_) => return Err(Refusal::invalid("`encoding_format` has to be float or base64")),
    };
    let dimensions = body.get::<usize>("dimensions")?;
    drop(body);

    let _place = model.admit()?;
    let results = embedder.run(texts).await?;
    let width = results[0].values.len();
    if dimensions.is_some_and(|asked| asked != width) {
        return Err(Refusal::invalid(format!("this model's embeddings have {width} `dimensions`")));
    }
    let (tokens, usage) = batcher::usage(&results);
    server.metrics.add_tokens(&model.name, "prompt", tokens);
    let item = |(index, scored): (usize, batcher::Scored)| {
        let bytes = || Vec::from_iter(scored.values.iter().flat_map(|value| value.to_le_bytes()));
        let embedding =
            if is_base64 { Vector::Base64(BASE64_STANDARD.encode(bytes())) } else { Vector::Floats(scored.values) };
        Item { object: "embedding", index, embedding }
    };
    Ok(body::json(&List {
        object: "list",
        model: &model.name,
        data: results.into_iter().enumerate().map(item).collect(),
        usage,
    }))
}

fn has_ids(body: &Body) -> bool {
    body.0["input"][0].is_number() || body.0["input"][0][0].is_number()
}
