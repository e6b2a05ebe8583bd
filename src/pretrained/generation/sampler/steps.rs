//! The steps that change logits before a token is chosen, be it by sampling or not.

use std::collections::{BTreeMap, BTreeSet};

use super::logprobs::log_total;

/// The text so far.
pub(super) struct Text<'a> {
    /// The prompt's tokens, then the new ones.
    pub(super) tokens: &'a [u32],
    pub(super) prompt_length: usize,
    /// What an encoder read, which then counts as the prompt for the settings that are named after it.
    pub(super) source: &'a [u32],
    /// How many new tokens there may be in all.
    pub(super) room: usize,
    pub(super) end_tokens: &'a [u32],
}

impl Text<'_> {
    pub(super) fn written(&self) -> usize {
        self.tokens.len() - self.prompt_length
    }
}

/// Called on one text as it grows, so it may keep state. It rules a token out with minus infinity.
pub(super) type Step = Box<dyn FnMut(&Text, &mut [f32]) + Send>;

/// Which tokens a step counts as already said.
#[derive(Clone, Copy)]
pub(super) enum Said {
    InPrompt,
    Anywhere,
}

impl Said {
    fn of<'a>(self, text: &'a Text) -> &'a [u32] {
        match self {
            Said::InPrompt if !text.source.is_empty() => text.source,
            Said::InPrompt => &text.tokens[..text.prompt_length],
            Said::Anywhere => text.tokens,
        }
    }
}

fn change<'a>(logits: &mut [f32], tokens: impl IntoIterator<Item = &'a u32>, rule: impl Fn(f32) -> f32) {
    for &token in tokens {
        if let Some(logit) = logits.get_mut(token as usize) {
            *logit = rule(*logit);
        }
    }
}

fn rule_out<'a>(logits: &mut [f32], tokens: impl IntoIterator<Item = &'a u32>) {
    change(logits, tokens, |_| f32::NEG_INFINITY);
}

/// Adds each amount to the token that would complete its sequence.
pub(super) fn bias(sequences: Vec<(Vec<u32>, f32)>) -> Step {
    Box::new(move |text, logits| {
        for (sequence, amount) in &sequences {
            if let Some((last, _)) = sequence.split_last().filter(|(_, start)| text.tokens.ends_with(start)) {
                change(logits, [last], |logit| logit + amount);
            }
        }
    })
}

/// Above 1, makes the tokens that were said less likely.
pub(super) fn penalise(said: Said, penalty: f32) -> Step {
    let mut seen = BTreeSet::<u32>::new();
    let mut counted = 0;
    Box::new(move |text, logits| {
        let said = said.of(text);
        seen.extend(&said[counted..]);
        counted = said.len();
        change(logits, &seen, |logit| if logit < 0.0 { logit * penalty } else { logit / penalty });
    })
}

/// Takes from the logit of each token in the new text: `once`, and `each` for every time that it is there.
pub(super) fn discourage(once: f32, each: f32) -> Step {
    let mut counts = BTreeMap::<u32, f32>::new();
    let mut counted = 0;
    Box::new(move |text, logits| {
        for &token in &text.tokens[text.prompt_length + counted..] {
            *counts.entry(token).or_default() += 1.0;
        }
        counted = text.written();
        counts.iter().for_each(|(token, count)| change(logits, [token], |logit| logit - once - each * count));
    })
}

/// Rules out saying any run of this many tokens again. The length is not zero.
pub(super) fn forbid_repeats(said: Said, length: usize) -> Step {
    Box::new(move |text, logits| {
        let runs = said.of(text).windows(length).filter(|run| text.tokens.ends_with(&run[..length - 1]));
        rule_out(logits, runs.filter_map(<[u32]>::last));
    })
}

pub(super) fn forbid_ending(when: impl Fn(&Text) -> bool + Send + 'static) -> Step {
    Box::new(move |text, logits| {
        if when(text) {
            rule_out(logits, text.end_tokens);
        }
    })
}

pub(super) fn suppress(tokens: Vec<u32>, when: impl Fn(&Text) -> bool + Send + 'static) -> Step {
    Box::new(move |text, logits| {
        if when(text) {
            rule_out(logits, &tokens);
        }
    })
}

pub(super) fn force(tokens: Vec<u32>, when: impl Fn(&Text) -> bool + Send + 'static) -> Step {
    Box::new(move |text, logits| {
        if when(text) {
            logits.fill(f32::NEG_INFINITY);
            change(logits, &tokens, |_| 0.0);
        }
    })
}

pub(super) fn make_finite() -> Step {
    Box::new(|_, logits| {
        for logit in logits {
            *logit = if logit.is_nan() { 0.0 } else { logit.clamp(f32::MIN, f32::MAX) };
        }
    })
}

/// Makes the end tokens likelier by a factor for each new token after the first `start`.
pub(super) fn hasten_ending(start: usize, factor: f32) -> Step {
    Box::new(move |text, logits| {
        let growth = libm::powf(factor, text.written().saturating_sub(start) as f32) - 1.0;
        let raise = |logit: f32| if logit.is_finite() { (logit + logit.abs() * growth).min(f32::MAX) } else { logit };
        change(logits, text.end_tokens, raise);
    })
}

/// Classifier-free guidance: moves the logits away from those that the model gives without the prompt. Transformers
/// does it before any other step.
pub(crate) fn guide(logits: &[f32], unprompted: &[f32], scale: f32) -> Vec<f32> {
    let [with, without] = [logits, unprompted].map(log_total);
    let guided = |(logit, base): (&f32, &f32)| scale * ((logit - with) - (base - without)) + (base - without);
    logits.iter().zip(unprompted).map(guided).collect()
}
