//! A mixture of experts (Shazeer et al., 2017): a router sends each token to a few of many feed-forward blocks.

use super::FeedForward;
use crate::pretrained::architectures::Config;
use crate::{Combine, DType, Result, Scope, Wire, keepdims};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scores {
    Softmax,
    Sigmoid,
}

#[derive(Clone, Copy)]
pub(crate) struct Router {
    pub experts: usize,
    pub chosen: usize,
    pub scores: Scores,
    /// If the chosen experts' shares are made to sum to one: what is added to their sum.
    pub norm_eps: Option<f64>,
    pub scale: f64,
    /// How many groups the experts form.
    pub groups: usize,
    /// From how many of the best groups a token may choose.
    pub kept_groups: usize,
}

/// For each token, its experts and their shares: `[tokens, chosen]`.
#[derive(Clone, Copy)]
pub(crate) struct Routes<'g> {
    pub choices: Wire<'g>,
    pub shares: Wire<'g>,
}

impl Router {
    /// Mixtral's.
    pub fn read(config: &Config) -> Result<Router> {
        let key = config.either("n_routed_experts", config.either("num_local_experts", "num_experts"));
        let experts = config.size(key)?;
        let key = config.either("top_k_experts", "num_experts_per_tok");
        let chosen = config.size_or(key, 2)?;
        if chosen > experts {
            return Err(config.invalid(key, format!("there are only {experts} experts")));
        }
        Ok(Router {
            experts,
            chosen,
            scores: Scores::Softmax,
            norm_eps: Some(0.0),
            scale: 1.0,
            groups: 1,
            kept_groups: 1,
        })
    }

    /// DeepSeek's.
    pub fn read_grouped(config: &Config) -> Result<Router> {
        let router = Router::read(config)?;
        Ok(Router {
            scores: Scores::Sigmoid,
            norm_eps: config.get_or("norm_topk_prob", true)?.then_some(1e-20),
            scale: config.get_or("routed_scaling_factor", 1.0)?,
            groups: config.or(serde_json::json!({"n_group": 1})).divisor("n_group", router.experts)?,
            kept_groups: config.size_or("topk_group", 1)?,
            ..router
        })
    }

    /// By a projection without bias.
    pub fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>, preference: Option<Wire<'g>>) -> Routes<'g> {
        self.choose(crate::nn::linear_no_bias(p, x, self.experts), preference)
    }

    /// A `preference` for each expert counts in the choice, but not in the shares.
    pub fn choose<'g>(&self, logits: Wire<'g>, preference: Option<Wire<'g>>) -> Routes<'g> {
        let logits = logits.flatten_rows();
        let scores = if self.scores == Scores::Softmax { logits.softmax(-1) } else { logits.sigmoid() };
        let ranking = self.in_best_groups(preference.map_or(scores, |preference| scores + preference));
        let [_, choices] = ranking.top_k(self.chosen, -1);
        let shares = scores.take_along_axis(choices, -1);
        let shares = self.norm_eps.map_or(shares, |eps| shares / (shares.sum(keepdims(-1)) + eps));
        Routes { choices, shares: if self.scale == 1.0 { shares } else { shares * self.scale } }
    }

    /// A group is as good as its two best experts.
    fn in_best_groups<'g>(&self, ranking: Wire<'g>) -> Wire<'g> {
        let Router { groups, kept_groups: kept, .. } = *self;
        let tokens = ranking.dim(0);
        let g = ranking.builder();
        if kept >= groups {
            return ranking;
        }
        let grouped = ranking.reshape((tokens, groups, self.experts / groups));
        let [_, best] = grouped.top_k(2, -1)[0].sum(-1).top_k(kept, -1);
        let marks = g.full(DType::Bool, (tokens, kept), true);
        let is_kept = g.full(DType::Bool, (tokens, groups), false).scatter_along_axis(best, marks, 1, Combine::Replace);
        is_kept.unsqueeze(2).select(grouped, f64::NEG_INFINITY).reshape(ranking.shape())
    }
}

/// So many blocks alike.
#[derive(Clone, Copy)]
pub(crate) struct Experts {
    pub router: Router,
    pub each: FeedForward,
}

impl Experts {
    /// With the router in `gate` and the blocks in `experts`.
    pub fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        self.gated(p.at("experts"), x, self.router.of(p.at("gate"), x, None))
    }

    pub fn gated<'g>(&self, p: Scope<'g>, x: Wire<'g>, routes: Routes<'g>) -> Wire<'g> {
        self.with(p, x, routes, |up| (self.each.activation)(up("gate_proj")) * up("up_proj"))
    }

    /// `inner` makes the hidden states, given a way to take the projection of some name.
    pub fn with<'g>(
        &self,
        p: Scope<'g>,
        x: Wire<'g>,
        Routes { choices, shares }: Routes<'g>,
        inner: impl FnOnce(&dyn Fn(&str) -> Wire<'g>) -> Wire<'g>,
    ) -> Wire<'g> {
        let experts = self.router.experts;
        let rows = x.flatten_rows().unsqueeze(1);
        let project = |name: &str, x: Wire<'g>, outputs: usize| {
            let y = x.routed_matmul(p.at(name).param("weight", (experts, outputs, x.dim(-1))), choices);
            if self.each.has_bias { y + p.at(name).param("bias", (experts, outputs)).gather(choices, 0) } else { y }
        };
        let each = project("down_proj", inner(&|name| project(name, rows, self.each.hidden)), self.each.width);
        (each * shares.unsqueeze(2)).sum(1).reshape(x.shape())
    }
}
