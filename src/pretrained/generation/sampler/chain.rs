//! From a model's settings and a caller's wishes to the steps and cuts that they mean, in Transformers' order.

use super::cuts::Cut;
use super::steps::{self, Said, Step};
use crate::error::{Result, ensure};
use crate::pretrained::generation::Sampling;
use crate::pretrained::generation::defaults::Defaults;

const MOST_BEAMS: usize = 64;

pub(super) fn steps(asked: &Sampling, model: &Defaults) -> Result<Vec<Step>> {
    let penalty = asked.repetition_penalty.unwrap_or(model.repetition_penalty);
    ensure!(penalty > 0.0 && penalty.is_finite(), Attribute, "the repetition penalty is {penalty}; use more than 0");
    let once = asked.presence_penalty;
    let each = asked.frequency_penalty;
    ensure!(once.is_finite() && each.is_finite(), Attribute, "the presence and frequency penalties have to be finite");
    ensure!(
        asked.biases.iter().all(|bias| bias.1 < f32::INFINITY),
        Attribute,
        "a logit bias has to be less than infinity"
    );
    let mut chain = Vec::new();
    if !asked.biases.is_empty() {
        chain.push(steps::bias(asked.biases.iter().map(|&(token, amount)| (vec![token], amount)).collect()));
    }
    if !model.biases.is_empty() {
        chain.push(steps::bias(model.biases.clone()));
    }
    for (said, penalty) in [(Said::InPrompt, 1.0 / model.prompt_reward), (Said::Anywhere, penalty)] {
        if penalty != 1.0 {
            chain.push(steps::penalise(said, penalty));
        }
    }
    if once != 0.0 || each != 0.0 {
        chain.push(steps::discourage(once, each));
    }
    for (said, length) in [(Said::Anywhere, model.unrepeated_run), (Said::InPrompt, model.unrepeated_prompt_run)] {
        if length > 0 {
            chain.push(steps::forbid_repeats(said, length));
        }
    }
    if !model.bad_words.is_empty() {
        chain.push(steps::bias(model.bad_words.iter().map(|word| (word.clone(), f32::NEG_INFINITY)).collect()));
    }
    match (model.min_new_tokens, model.min_length) {
        (Some(0), _) | (None, 0) => {}
        (Some(least), _) => chain.push(steps::forbid_ending(move |text| text.written() < least)),
        (None, least) => chain.push(steps::forbid_ending(move |text| text.tokens.len() < least)),
    }
    let forces_first = !model.forced_first.is_empty();
    if forces_first {
        chain.push(steps::force(model.forced_first.clone(), |text| text.tokens.len() == 1));
    }
    if !model.forced_last.is_empty() {
        chain.push(steps::force(model.forced_last.clone(), |text| text.written() + 1 == text.room));
    }
    if model.makes_finite {
        chain.push(steps::make_finite());
    }
    if let Some((start, factor)) = model.length_decay {
        chain.push(steps::hasten_ending(start, factor));
    }
    if !model.suppressed.is_empty() {
        chain.push(steps::suppress(model.suppressed.clone(), |_| true));
    }
    if !model.suppressed_first.is_empty() {
        // The first token that is not forced.
        chain.push(steps::suppress(model.suppressed_first.clone(), move |text| {
            text.written() == usize::from(forces_first && text.prompt_length == 1)
        }));
    }
    for own in asked.steps.iter().cloned() {
        chain.push(Box::new(move |text, logits| (own.0.0)(text.tokens, logits)));
    }
    Ok(chain)
}

fn asks_to_sample(asked: &Sampling) -> bool {
    let has_cut = asked.top_k.is_some() || asked.top_p.is_some() || asked.min_p.is_some();
    asked.temperature.map_or(has_cut || asked.seed.is_some(), |temperature| temperature > 0.0)
}

/// How many texts are followed at once. The model's own number gives way to what a search cannot do.
pub(super) fn beams(asked: &Sampling, model: &Defaults, has_grammar: bool) -> Result<usize> {
    let needs_one = asks_to_sample(asked) || has_grammar || model.guidance.is_some();
    let beams = asked.beams.unwrap_or(if needs_one { 1 } else { model.beams });
    ensure!((1..=MOST_BEAMS).contains(&beams), Limit, "there are {beams} beams; use from 1 to {MOST_BEAMS}");
    ensure!(beams == 1 || !needs_one, Attribute, "beam search cannot sample, nor follow a grammar or guidance");
    ensure!(
        beams == 1 || !model.samples || asked.beams.is_some() || asked.temperature.is_some(),
        Unsupported,
        "the model asks for both `do_sample` and `num_beams`, which is not supported; set the beams or the temperature"
    );
    Ok(beams)
}

/// Zero if the likeliest token is always taken.
pub(super) fn temperature(asked: &Sampling, model: &Defaults) -> Result<f32> {
    let samples = model.samples || asks_to_sample(asked);
    let temperature = asked.temperature.unwrap_or(if samples { model.temperature } else { 0.0 });
    ensure!(
        temperature >= 0.0 && temperature.is_finite(),
        Attribute,
        "the temperature is {temperature}; use 0 or more"
    );
    Ok(temperature)
}

/// None when greedy, and then the model's settings for them may be anything.
pub(super) fn cuts(asked: &Sampling, model: &Defaults, is_greedy: bool) -> Result<Vec<Cut>> {
    let check = |name: &str, share: f64| {
        ensure!((0.0..=1.0).contains(&share), Attribute, "{name} is {share}; use a number from 0 to 1");
        Ok(share)
    };
    let top_p = asked.top_p.map(|share| check("top-p", share.into())).transpose()?;
    let min_p = asked.min_p.map(|share| check("min-p", share.into())).transpose()?;
    if is_greedy {
        return Ok(Vec::new());
    }
    let top_p = top_p.map_or_else(|| check("the model's `top_p`", model.top_p.min(1.0).into()), Ok)?;
    let min_p = min_p.map_or_else(|| check("the model's `min_p`", model.min_p), Ok)?;
    let top_k = asked.top_k.unwrap_or(model.top_k);
    let is_proper = |share: f64| 0.0 < share && share < 1.0;
    let cuts = [
        model.top_h.map(|share| check("the model's `top_h`", share)).transpose()?.map(Cut::TopH),
        (top_k > 0).then_some(Cut::TopK(top_k)),
        (top_p < 1.0).then_some(Cut::TopP(top_p)),
        (min_p > 0.0).then_some(Cut::MinP(min_p)),
        (check("the model's `typical_p`", model.typical_p.min(1.0))? < 1.0).then_some(Cut::Typical(model.typical_p)),
        is_proper(model.epsilon_cutoff).then_some(Cut::Epsilon(model.epsilon_cutoff)),
        is_proper(model.eta_cutoff).then_some(Cut::Eta(model.eta_cutoff)),
    ];
    Ok(cuts.into_iter().flatten().collect())
}
