//! T5 (Raffel et al., 2019) and mT5: RMS norms before each block, no biases, and no positions but a learned amount that
//! each head adds to a score, by how far the key is from the query.

use super::tables::Tables;
use super::{EncoderDecoder, Medium, Sizes, architecture};
use crate::nn::{linear_no_bias, merge_heads, rms_norm, split_heads};
use crate::pretrained::architectures::buckets::Buckets;
use crate::pretrained::architectures::{Activation, Architecture, Config, activation, floats, output_of, require_head};
use crate::pretrained::{CausalAttention, DecoderState};
use crate::{Attention, Builder, Result, Scope, Weights, Wire};

/// The model sets no limit, but the encoder's table of biases grows with the square of the length.
const LONGEST: usize = 4096;

struct T5 {
    vocabulary: usize,
    width: usize,
    heads: usize,
    head_width: usize,
    hidden: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    activation: Activation,
    is_gated: bool,
    eps: f64,
    buckets: Buckets,
    scales_output: bool,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // The first T5 scales its states down for a head that is the table of embeddings. Version 1.1 has neither.
    let scales_output = config.get_or("scale_decoder_outputs", config.get_or("tie_word_embeddings", true)?)?;
    architecture(T5 { scales_output, ..T5::read(config, "relu")? })
}

pub(super) fn read_mt5(config: &Config) -> Result<Architecture> {
    architecture(T5::read(config, "gated-gelu")?)
}

impl T5 {
    fn read(config: &Config, usual_block: &str) -> Result<T5> {
        require_head(config, "ForConditionalGeneration")?;
        config.ignore(&["dropout_rate", "initializer_factor", "n_positions"]);
        let block = config.get_or("feed_forward_proj", usual_block.to_owned())?;
        let function = if block == "gated-gelu" { "gelu_new" } else { block.trim_start_matches("gated-") };
        let farthest = config.size_or("relative_attention_max_distance", 128)?;
        if farthest > 16 * LONGEST {
            return Err(config.unsupported("relative_attention_max_distance", &format!("up to {}", 16 * LONGEST)));
        }
        Ok(T5 {
            vocabulary: config.size("vocab_size")?,
            width: config.size("d_model")?,
            heads: config.size("num_heads")?,
            head_width: config.size("d_kv")?,
            hidden: config.size("d_ff")?,
            encoder_layers: config.layers("num_layers")?,
            decoder_layers: config.layers(config.either("num_decoder_layers", "num_layers"))?,
            activation: activation(config, "dense_act_fn", function)?,
            is_gated: config.get_or("is_gated_act", block.starts_with("gated-"))?,
            eps: config.get_or("layer_norm_epsilon", 1e-6)?,
            buckets: Buckets { count: config.size_or("relative_attention_num_buckets", 32)?, farthest },
            scales_output: false,
        })
    }

    fn tables<'a, 'g>(&self, g: &'g Builder, weights: &'a Weights) -> Tables<'a, 'g> {
        Tables { model: g.root(), head: "lm_head", width: self.width, weights }
    }

    /// `f32[heads, n]`: each head's bias for these buckets. All layers use the first one's.
    fn biases<'g>(&self, p: Scope<'g>, buckets: Wire<'g>) -> Wire<'g> {
        let shape = (self.buckets.count, self.heads);
        p.param("block.0.layer.0.SelfAttention.relative_attention_bias.weight", shape).t().gather(buckets, 1)
    }

    /// A block whose keys and values come from the source, or else from its own input.
    fn attention<'g>(
        &self,
        p: Scope<'g>,
        x: Wire<'g>,
        source: Option<Wire<'g>>,
        attend: impl FnOnce(Wire<'g>, Wire<'g>, Wire<'g>) -> Wire<'g>,
    ) -> Wire<'g> {
        let normed = rms_norm(p.at("layer_norm"), x, self.eps);
        let (p, seen) = source.map_or((p.at("SelfAttention"), normed), |source| (p.at("EncDecAttention"), source));
        let part = |name, x| split_heads(linear_no_bias(p.at(name), x, self.heads * self.head_width), self.heads);
        let attended = attend(part("q", normed), part("k", seen), part("v", seen));
        x + linear_no_bias(p.at("o"), merge_heads(attended), self.width)
    }

    fn feed_forward<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let normed = rms_norm(p.at("layer_norm"), x, self.eps);
        let p = p.at("DenseReluDense");
        let widen = |name| linear_no_bias(p.at(name), normed, self.hidden);
        let inner = match self.is_gated {
            true => (self.activation)(widen("wi_0")) * widen("wi_1"),
            false => (self.activation)(widen("wi")),
        };
        x + linear_no_bias(p.at("wo"), inner, self.width)
    }
}

impl EncoderDecoder for T5 {
    fn sizes(&self) -> Sizes {
        Sizes { medium: Medium::Text { vocabulary: self.vocabulary }, source: LONGEST, target: LONGEST }
    }

    fn encode<'g>(&self, ids: Wire<'g>, is_token: Option<Wire<'g>>, weights: &Weights) -> Result<Wire<'g>> {
        let p = ids.builder().scope("encoder");
        let mut x = self.tables(ids.builder(), weights).encoder(self.vocabulary)?.gather(ids, 0);
        let biases = self.biases(p, self.buckets.two_way(p.builder())).gather(self.buckets.indices(ids), 1);
        let biases = is_token.map_or(biases, |real| real.unsqueeze(1).unsqueeze(1).select(biases, f64::NEG_INFINITY));
        let layer = {
            let g = Builder::new();
            let x = g.input("x", x.ty());
            let biases = g.input("biases", biases.ty());
            let unscaled = Attention::default().scale(1.0);
            let x = self.attention(g.scope("layer.0"), x, None, |q, k, v| q.attention(k, v, Some(biases), unscaled));
            g.finish([("y", self.feed_forward(g.scope("layer.1"), x))])?.define("encoder_layer")
        };
        for index in 0..self.encoder_layers {
            let p = p.at("block").at(index);
            x = output_of(p, p.call_n::<1>(&layer, &[x, biases])[0]);
        }
        Ok(rms_norm(p.at("final_layer_norm"), x, self.eps))
    }

    fn logits<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        let tables = self.tables(ids.builder(), weights);
        let p = ids.builder().scope("decoder");
        let mut x = tables.decoder(self.vocabulary)?.gather(ids, 0);
        let biases = self.biases(p, self.buckets.one_way(p.builder()));
        let layer = state.layer("decoder_layer", |g, state| {
            let p = g.scope("layer");
            let unscaled = CausalAttention::default().scale(1.0);
            let x = g.input("x", floats(("batch", "length", self.width)));
            let source = g.input("source", floats(("batch", "source", self.width)));
            let biases = g.input("biases", biases.ty());
            let x = self.attention(p.at(0), x, None, |q, k, v| state.attend_with_biases([q, k, v], biases, unscaled));
            let x = self.attention(p.at(1), x, Some(source), |q, k, v| state.attend_to_source(q, k, v, unscaled));
            self.feed_forward(p.at(2), x)
        })?;
        for index in 0..self.decoder_layers {
            let p = p.at("block").at(index);
            x = output_of(p, state.call(p, &layer, &[x, encoded, biases]));
        }
        let x = rms_norm(p.at("final_layer_norm"), state.wanted(x), self.eps);
        tables.logits(if self.scales_output { x / (self.width as f64).sqrt() } else { x }, self.vocabulary)
    }
}
