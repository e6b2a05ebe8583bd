//! Causal attention with grouped heads.

use super::super::transformer::Trunk;
use super::{Kind, Norm};
use crate::nn::{merge_heads, split_heads};
use crate::pretrained::architectures::rotary::{Rotary, Turn};
use crate::pretrained::architectures::{Config, dense, output_of, project};
use crate::pretrained::{CausalAttention, DecoderState};
use crate::{Result, Scope, Wire};

#[derive(Clone)]
pub(crate) struct SelfAttention {
    pub width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub has_input_bias: bool,
    pub has_output_bias: bool,
    pub norms: HeadNorms,
    pub rotary: Option<Rotary>,
    pub settings: CausalAttention,
    pub has_sinks: bool,
    pub names: AttentionNames,
}

/// The modules whose names differ among checkpoints.
#[derive(Clone, Copy)]
pub(crate) struct AttentionNames {
    pub query_norm: &'static str,
    pub key_norm: &'static str,
    pub output: &'static str,
}

/// How queries and keys are normed.
#[derive(Clone, Copy)]
pub(crate) enum HeadNorms {
    None,
    Each(Norm),
    Together(Norm),
}

impl SelfAttention {
    /// Llama's.
    pub fn read(config: &Config, trunk: &Trunk) -> Result<SelfAttention> {
        let rotary = Some(Rotary::read(config, trunk.context)?);
        Ok(SelfAttention { rotary, ..SelfAttention::read_unturned(config, trunk)? })
    }

    /// The same without positions.
    pub fn read_unturned(config: &Config, trunk: &Trunk) -> Result<SelfAttention> {
        let heads = config.size("num_attention_heads")?;
        let has_bias = config.get_or("attention_bias", false)?;
        // A family's usual number holds only for as many heads as it usually has.
        let is_usual = config.is_default("num_key_value_heads");
        let key_heads = match config.get::<usize>("num_key_value_heads")? {
            Some(usual) if is_usual && !heads.is_multiple_of(usual) => heads,
            Some(_) => config.divisor("num_key_value_heads", heads)?,
            None => heads,
        };
        Ok(SelfAttention {
            width: trunk.width,
            heads,
            key_heads,
            head_width: config.size_or("head_dim", trunk.width / heads)?,
            has_input_bias: has_bias,
            has_output_bias: has_bias,
            norms: HeadNorms::None,
            rotary: None,
            settings: CausalAttention::default(),
            has_sinks: false,
            names: AttentionNames { query_norm: "q_norm", key_norm: "k_norm", output: "o_proj" },
        })
    }

    /// For a layer of this kind, in a model whose sliding layers have this window.
    pub fn sliding(&self, kind: Kind, window: Option<usize>) -> SelfAttention {
        let window = window.filter(|_| kind == Kind::Sliding);
        SelfAttention { settings: window.map_or(self.settings, |window| self.settings.window(window)), ..self.clone() }
    }

    pub fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        self.output(p, self.mix(p, self.inputs(p, x), state))
    }

    /// Queries, keys and values, each with its heads side by side.
    pub fn inputs<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> [Wire<'g>; 3] {
        [("q_proj", self.heads), ("k_proj", self.key_heads), ("v_proj", self.key_heads)]
            .map(|(name, heads)| self.input(p.at(name), x, heads))
    }

    pub fn input<'g>(&self, p: Scope<'g>, x: Wire<'g>, heads: usize) -> Wire<'g> {
        dense(p, x, heads * self.head_width, self.has_input_bias)
    }

    /// From those to what the queries find.
    pub fn mix<'g>(&self, p: Scope<'g>, [q, k, v]: [Wire<'g>; 3], state: &mut DecoderState<'g>) -> Wire<'g> {
        let turn = self.turn(q, state);
        let (q, k) = (self.queries(p, q, turn), self.keys(p, k, turn));
        state.remember(k, split_heads(v, self.key_heads), self.settings);
        merge_heads(state.recall(q, self.has_sinks.then(|| p.param("sinks", [self.heads])), self.settings))
    }

    pub fn turn<'g>(&self, tokens: Wire<'g>, state: &mut DecoderState<'g>) -> Option<Turn<'g>> {
        self.rotary.as_ref().map(|rotary| rotary.turn(tokens, self.head_width, state))
    }

    pub fn queries<'g>(&self, p: Scope<'g>, q: Wire<'g>, turn: Option<Turn<'g>>) -> Wire<'g> {
        self.placed(p.at(self.names.query_norm), q, self.heads, turn)
    }

    pub fn keys<'g>(&self, p: Scope<'g>, k: Wire<'g>, turn: Option<Turn<'g>>) -> Wire<'g> {
        self.placed(p.at(self.names.key_norm), k, self.key_heads, turn)
    }

    /// Split into heads, normed and turned.
    fn placed<'g>(&self, p: Scope<'g>, x: Wire<'g>, heads: usize, turn: Option<Turn<'g>>) -> Wire<'g> {
        let x = match self.norms {
            HeadNorms::None => split_heads(x, heads),
            HeadNorms::Each(norm) => norm.of(p, super::by_head(x, heads)).swap_axes(1, 2),
            HeadNorms::Together(norm) => split_heads(norm.of(p, x), heads),
        };
        turn.map_or(x, |turn| turn.of(x))
    }

    pub fn output<'g>(&self, p: Scope<'g>, found: Wire<'g>) -> Wire<'g> {
        output_of(p, project(p.at(self.names.output), found, self.width, self.has_output_bias))
    }
}
