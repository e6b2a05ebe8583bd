//! `/v1/rerank`, in both dialects that clients speak.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde_json::{Value, json};

use super::body::{self, Body};
use super::models::Worker;
use super::refusal::{Refusal, Reply};
use super::{Shared, batcher, limits};

/// The query is read again with each document.
const QUERY_BYTES: usize = 32 << 10;

pub async fn answer(State(server): Shared, body: Body) -> Reply<Response> {
    let model = server.model(&body)?;
    let Worker::Reranker(reranker) = &model.worker else { return Err(model.cannot("rerank")) };
    Refusal::unless_at_most(body.count("documents"), limits::INPUTS, "documents")?;
    let query: Arc<str> = body.need::<&str>("query")?.into();
    Refusal::unless_at_most(query.len(), QUERY_BYTES, "bytes in the query")?;
    let documents = body.0["documents"].as_array().and_then(|all| {
        all.iter().map(|document| document.as_str().or(document["text"].as_str())).collect::<Option<Vec<&str>>>()
    });
    let documents = documents
        .ok_or_else(|| Refusal::invalid("`documents` has to be a list of strings, or of objects with `text`"))?;
    let top = body.get::<usize>("top_n")?.or(body.get("top_k")?).unwrap_or(usize::MAX);
    let returns_documents = body.get("return_documents")?.unwrap_or(false);

    let _place = model.admit()?;
    let results = reranker.run(documents.iter().map(|&text| (query.clone(), text.to_owned())).collect()).await?;
    let (tokens, usage) = batcher::usage(&results);
    server.metrics.add_tokens(&model.name, "prompt", tokens);
    let mut order = Vec::from_iter(0..results.len());
    order.sort_by(|&a, &b| results[b].values[0].total_cmp(&results[a].values[0]));
    let result = |&index: &usize| {
        let logit = results[index].values[0];
        let mut result =
            json!({"index": index, "relevance_score": 1.0 / (1.0 + libm::exp(-f64::from(logit))), "logit": logit});
        if returns_documents {
            result["document"] = json!({"text": documents[index]});
        }
        result
    };
    let ranked: Value = order.iter().take(top).map(result).collect();
    Ok(body::json(&json!({"object": "list", "model": model.name, "results": ranked, "data": ranked, "usage": usage})))
}
