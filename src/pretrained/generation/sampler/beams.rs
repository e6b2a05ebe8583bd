//! Beam search, as Transformers does it: the few likeliest texts advance together, and the best that ends is the answer.

use std::sync::Arc;

use super::logprobs::{log_total, logprob};
use super::steps::Text;
use super::{Sampler, chain};
use crate::error::{Result, ensure, error};
use crate::pretrained::generation::defaults::Patience;
use crate::pretrained::generation::text::TextSide;
use crate::pretrained::generation::{Logprob, Sampling};

/// A text that may turn out to be the best.
#[derive(Clone, Default)]
pub(crate) struct Hypothesis {
    /// The new ones, with the end token if it has one.
    pub tokens: Vec<u32>,
    pub logprobs: Vec<Logprob>,
    /// The sum of its tokens' scores and, once it has ended, that over a power of its length.
    score: f32,
}

/// A beam of the next step: one of this step's, and a token after it.
#[derive(Clone, Copy)]
pub(crate) struct Branch {
    pub beam: usize,
    pub token: u32,
    score: f32,
}

pub(crate) enum Searched {
    Goes(Vec<Branch>),
    Found(Hypothesis),
}

pub(crate) struct Search {
    pub width: usize,
    side: Arc<TextSide>,
    asked: Sampling,
    /// Both best first.
    running: Vec<Hypothesis>,
    ended: Vec<Hypothesis>,
}

impl Search {
    /// None if one text is to be written token by token.
    pub fn new(side: &Arc<TextSide>, asked: &Sampling, has_grammar: bool) -> Result<Option<Search>> {
        let width = chain::beams(asked, &side.defaults, has_grammar)?;
        let running = vec![Hypothesis::default()];
        Ok((width > 1).then(|| Search { width, side: side.clone(), asked: asked.clone(), running, ended: Vec::new() }))
    }

    /// Takes a row of logits for each beam. The sampler has the prompt, and has chosen nothing.
    pub fn advance(&mut self, rows: &[&[f32]], start: &Sampler) -> Result<Searched> {
        let end_tokens = if self.asked.ignore_eos { &[] } else { &start.end_tokens[..] };
        // Enough that the beams can be filled even if each one's best tokens end it.
        let mut best = Best { branches: Vec::new(), most: self.width * (1 + end_tokens.len().max(1)) };
        for (beam, (hypothesis, row)) in self.running.iter().zip(rows).enumerate() {
            best.offer(beam, hypothesis.score, &self.scores(hypothesis, row, start)?);
        }
        ensure!(best.branches.len() + self.ended.len() > 0, Model, "the generation settings leave no token to choose");

        let length = self.running[0].tokens.len() + 1;
        let mut running = Vec::new();
        let mut branches = Vec::new();
        for (rank, &branch) in best.branches.iter().enumerate() {
            let ends = length == start.room || end_tokens.contains(&branch.token);
            if ends && rank < self.width {
                let score = self.over_length(branch.score, length);
                self.ended.push(Hypothesis { score, ..self.extended(branch, rows) });
            } else if !ends && running.len() < self.width {
                running.push(self.extended(branch, rows));
                branches.push(branch);
            }
        }
        self.ended.sort_by(|a, b| b.score.total_cmp(&a.score));
        self.ended.truncate(self.width);
        self.running = running;
        Ok(if self.may_improve(start.room) {
            Searched::Goes(branches)
        } else {
            Searched::Found(self.ended.swap_remove(0))
        })
    }

    /// The steps apply to log probabilities here, not to logits.
    fn scores(&self, hypothesis: &Hypothesis, logits: &[f32], start: &Sampler) -> Result<Vec<f32>> {
        let total = log_total(logits);
        if !total.is_finite() {
            return Err(error!(Value, "the model gave no finite logit: check its weights"));
        }
        let mut scores = Vec::from_iter(logits.iter().map(|logit| logit - total));
        let tokens = [&start.tokens[..], &hypothesis.tokens].concat();
        let text = Text { tokens: &tokens, ..start.text() };
        // A step remembers the one text that it has seen, so each beam takes fresh ones.
        for mut step in chain::steps(&self.asked, &self.side.defaults)? {
            step(&text, &mut scores);
        }
        if self.side.defaults.renormalises {
            let total = log_total(&scores);
            scores.iter_mut().for_each(|score| *score -= total);
        }
        Ok(scores)
    }

    fn extended(&self, Branch { beam, token, score }: Branch, rows: &[&[f32]]) -> Hypothesis {
        let mut longer = Hypothesis { score, ..self.running[beam].clone() };
        longer.tokens.push(token);
        longer.logprobs.extend(self.asked.logprobs.map(|top| logprob(rows[beam], token, top)));
        longer
    }

    fn over_length(&self, score: f32, length: usize) -> f32 {
        score / libm::pow(length as f64, self.side.defaults.length_penalty) as f32
    }

    fn may_improve(&self, room: usize) -> bool {
        let Some(best) = self.running.first() else { return false };
        let Some(worst) = self.ended.get(self.width - 1) else { return true };
        let model = &self.side.defaults;
        match model.patience {
            Patience::None => false,
            Patience::Full if model.length_penalty > 0.0 => self.over_length(best.score, room) > worst.score,
            _ => self.over_length(best.score, best.tokens.len()) > worst.score,
        }
    }
}

/// The likeliest branches so far, best first. Of equal ones, the first that was offered wins.
struct Best {
    branches: Vec<Branch>,
    most: usize,
}

impl Best {
    fn offer(&mut self, beam: usize, base: f32, scores: &[f32]) {
        let mut least = self.least();
        for (token, score) in (0..).zip(scores) {
            let score = base + score;
            if score > least {
                let place = self.branches.partition_point(|branch| branch.score >= score);
                self.branches.insert(place, Branch { beam, token, score });
                self.branches.truncate(self.most);
                least = self.least();
            }
        }
    }

    fn least(&self) -> f32 {
        self.branches.get(self.most - 1).map_or(f32::NEG_INFINITY, |branch| branch.score)
    }
}
