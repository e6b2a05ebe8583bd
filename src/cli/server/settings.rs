//! The keys of a request that say how to generate, which both routes share.

use std::collections::BTreeMap;

use marline::pretrained::{Grammar, Sampling};
use serde_json::json;

use super::body::Body;
use super::limits;
use super::refusal::{Refusal, Reply};

/// At this bias OpenAI's models never write a token.
const BAN: f32 = -100.0;

pub struct Settings {
    sampling: Sampling,
    seed: Option<u64>,
    /// Texts for each prompt.
    pub choices: usize,
    pub streams: bool,
    pub streams_usage: bool,
}

impl Settings {
    /// `top` is how many alternatives to report with each token's log probability, if that is asked for.
    pub fn read(body: &Body, default_length: Option<usize>, top: Option<usize>) -> Reply<Settings> {
        let mut sampling = Sampling::new().ignore_eos(body.get("ignore_eos")?.unwrap_or(false));
        let length = body.get("max_completion_tokens")?.or(body.get("max_tokens")?).or(default_length);
        if let Some(length) = length {
            sampling = sampling.max_tokens(length);
        }
        type Setter = fn(Sampling, f32) -> Sampling;
        let numbers: [(&str, Setter); 6] = [
            ("temperature", Sampling::temperature),
            ("top_p", Sampling::top_p),
            ("min_p", Sampling::min_p),
            ("presence_penalty", Sampling::presence_penalty),
            ("frequency_penalty", Sampling::frequency_penalty),
            ("repetition_penalty", Sampling::repetition_penalty),
        ];
        for (key, set) in numbers {
            if let Some(number) = body.get(key)? {
                sampling = set(sampling, number);
            }
        }
        if let Some(beams) = body.get("beams")? {
            sampling = sampling.beams(beams);
        }
        // Other servers take -1 for no limit.
        if let Some(k) = body.get::<i64>("top_k")? {
            sampling = sampling.top_k(k.max(0) as usize);
        }
        Refusal::unless_at_most(top.unwrap_or(0), limits::TOP_LOGPROBS, "top log probabilities")?;
        if let Some(top) = top {
            sampling = sampling.logprobs(top);
        }

        Refusal::unless_at_most(body.count("stop"), limits::STOPS, "stop strings")?;
        for stop in body.strings("stop")?.into_iter().filter(|stop| !stop.is_empty()) {
            Refusal::unless_at_most(stop.len(), limits::STOP_BYTES, "bytes in a stop string")?;
            sampling = sampling.stop(stop);
        }
        let biases: BTreeMap<&str, f32> = body.get("logit_bias")?.unwrap_or_default();
        Refusal::unless_at_most(biases.len(), limits::BIASES, "logit biases")?;
        for (token, amount) in biases {
            let token = token
                .parse()
                .map_err(|_| Refusal::invalid("the keys of `logit_bias` have to be the numbers of tokens"))?;
            sampling = sampling.logit_bias(token, if amount <= BAN { f32::NEG_INFINITY } else { amount });
        }
        if let Some(grammar) = grammar(body)? {
            sampling = sampling.grammar(grammar);
        }

        let choices = body.get("n")?.unwrap_or(1);
        if choices == 0 {
            return Err(Refusal::invalid("`n` has to be at least 1"));
        }
        Ok(Settings {
            sampling,
            seed: body.get::<i128>("seed")?.map(|seed| seed as u64),
            choices,
            streams: body.get("stream")?.unwrap_or(false),
            streams_usage: body.0["stream_options"]["include_usage"] == true,
        })
    }

    /// Each choice for one prompt has a seed of its own.
    pub fn for_choice(&self, choice: usize) -> Sampling {
        match self.seed {
            Some(seed) => self.sampling.clone().seed(seed.wrapping_add(choice as u64)),
            None => self.sampling.clone(),
        }
    }
}

fn grammar(body: &Body) -> Reply<Option<Grammar>> {
    let format = &body.0["response_format"];
    let schema = match format["type"].as_str() {
        None if format.is_null() => None,
        Some("text") => None,
        Some("json_object") => Some(format.get("schema").cloned().unwrap_or_else(|| json!({"type": "object"}))),
        Some("json_schema") if !format["json_schema"]["schema"].is_null() => {
            Some(format["json_schema"]["schema"].clone())
        }
        _ => {
            return Err(Refusal::invalid(
                "`response_format` has to be of the type text, json_object, or json_schema with `json_schema.schema`",
            ));
        }
    };
    let all = [
        schema.map(Grammar::json_schema),
        body.get::<&str>("grammar")?.map(Grammar::lark),
        body.get::<&str>("regex")?.map(Grammar::regex),
    ];
    let mut given = all.into_iter().flatten();
    match (given.next(), given.next()) {
        (first, None) => Ok(first),
        _ => Err(Refusal::invalid("only one of `response_format`, `grammar` and `regex` can hold the text")),
    }
}
