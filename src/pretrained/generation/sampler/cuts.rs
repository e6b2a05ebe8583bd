//! The steps that narrow down the tokens to draw from. Each works on a list of what is left, which is soon short.

use std::cmp::Ordering;

/// Top-h weighs this many tokens at most.
const TOP_H_TOKENS: usize = 100;

/// Every cut leaves at least one token.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cut {
    /// The likeliest tokens, within this share of the entropy.
    TopH(f64),
    TopK(usize),
    /// The fewest likeliest tokens that have this share of the probability.
    TopP(f64),
    /// Those at least this share as likely as the likeliest.
    MinP(f64),
    /// Those whose surprise is nearest to the entropy, up to this share of the probability.
    Typical(f64),
    /// Those at least this likely.
    Epsilon(f64),
    /// The same, with a bound that falls as the entropy grows.
    Eta(f64),
}

#[derive(Clone, Copy)]
struct Candidate {
    /// A logit, and later a probability that is not normalised.
    weight: f32,
    token: u32,
}

pub(super) struct Candidates(Vec<Candidate>);

impl Candidates {
    /// What the cuts leave of logits whose greatest is `top`.
    pub(super) fn new(logits: &[f32], top: f32, temperature: f32, cuts: &[Cut]) -> Candidates {
        // A token this far below the best has under 1e-13 of its probability.
        let floor = (top - 30.0 * temperature).max(f32::MIN);
        let all = logits.iter().zip(0..).map(|(&weight, token)| Candidate { weight, token });
        let mut candidates = Candidates(all.filter(|candidate| candidate.weight >= floor).collect());
        // A first cut that goes by rank spares the exponentials of the rest.
        match cuts.first() {
            Some(Cut::TopH(_)) => candidates.keep_first(TOP_H_TOKENS),
            Some(&Cut::TopK(count)) => candidates.keep_first(count),
            _ => {}
        }
        for Candidate { weight, .. } in &mut candidates.0 {
            *weight = libm::expf((*weight - top) / temperature);
        }
        for &cut in cuts {
            candidates.cut(cut);
        }
        candidates
    }

    /// The token at this point, from 0 to 1, of the probability.
    pub(super) fn draw(&self, point: f64) -> u32 {
        self.0[self.reaching(point * self.mass())].token
    }

    fn cut(&mut self, cut: Cut) {
        match cut {
            Cut::TopH(share) => self.keep_within_entropy(share),
            Cut::TopK(count) => self.keep_first(count),
            Cut::TopP(share) => self.keep_likeliest(share),
            Cut::MinP(share) => self.keep_above(share * self.greatest()),
            Cut::Typical(share) => self.keep_typical(share),
            Cut::Epsilon(least) => self.keep_above(least * self.mass()),
            Cut::Eta(least) => self.keep_above(least.min(least.sqrt() * libm::exp(-self.entropy())) * self.mass()),
        }
    }

    fn keep_first(&mut self, count: usize) {
        if count < self.0.len() {
            self.0.select_nth_unstable_by(count, likelier_first);
            self.0.truncate(count);
            self.0.sort_unstable_by(likelier_first);
        }
    }

    fn keep_above(&mut self, weight: f64) {
        let least = weight.min(self.greatest());
        self.0.retain(|candidate| f64::from(candidate.weight) >= least);
    }

    fn keep_likeliest(&mut self, share: f64) {
        let total = self.mass();
        // Those under this weight cannot add up to the part left out, so they need no sorting.
        self.keep_above((1.0 - share) * total / self.0.len() as f64);
        self.0.sort_unstable_by(likelier_first);
        self.0.truncate(self.reaching(share * total) + 1);
    }

    fn keep_within_entropy(&mut self, share: f64) {
        self.keep_first(TOP_H_TOKENS);
        self.0.sort_unstable_by(likelier_first);
        let mut allowed = share * self.entropy();
        let within = self.entropy_terms().take_while(|term| {
            allowed -= term;
            allowed >= 0.0
        });
        self.0.truncate(within.count().max(1));
    }

    fn keep_typical(&mut self, share: f64) {
        let total = self.mass();
        let entropy = self.entropy();
        let oddness = |candidate: &Candidate| (libm::log(f64::from(candidate.weight) / total) + entropy).abs();
        // Numbers that are not negative sort as their bits do.
        self.0.sort_by_cached_key(|candidate| oddness(candidate).to_bits());
        let oddest = oddness(&self.0[self.reaching(share * total)]);
        self.0.truncate(self.0.partition_point(|candidate| oddness(candidate) <= oddest));
    }

    fn weights(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|candidate| f64::from(candidate.weight))
    }

    fn mass(&self) -> f64 {
        self.weights().sum()
    }

    fn greatest(&self) -> f64 {
        self.weights().fold(0.0, f64::max)
    }

    fn entropy_terms(&self) -> impl Iterator<Item = f64> {
        let total = self.mass();
        self.weights().map(move |weight| if weight > 0.0 { -weight / total * libm::log(weight / total) } else { 0.0 })
    }

    fn entropy(&self) -> f64 {
        self.entropy_terms().sum()
    }

    /// The first position at which the running weight reaches `mass`.
    fn reaching(&self, mut mass: f64) -> usize {
        let reached = self.weights().position(|weight| {
            mass -= weight;
            mass <= 0.0
        });
        reached.unwrap_or(self.0.len() - 1)
    }
}

fn likelier_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.weight.total_cmp(&a.weight).then(a.token.cmp(&b.token))
}
