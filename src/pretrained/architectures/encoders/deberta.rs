//! DeBERTa-v2 and v3 (He et al., 2021): BERT whose attention is disentangled. A score has a term for the two tokens'
//! contents, one for the query's content and their distance, and one for the key's content and their distance.

use serde_json::json;

use super::bert::Parts;
use super::embeddings::{Embeddings, Positions};
use super::places::{offsets, positions};
use super::{Encoded, Family, Text, encoder};
use crate::nn::{linear, linear_no_bias, merge_heads, split_heads};
use crate::pretrained::architectures::block::{Block, project_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Activation, Architecture, Config, activation, output_of};
use crate::{Attention, Conv, DType, Result, Scope, Weights, Wire};

struct Deberta {
    embeddings: Embeddings,
    stack: Stack,
    distances: Distances,
    convolution: Option<Convolution>,
    pooler_activation: Activation,
}

/// A table with a row for each distance, up to `span` either way.
struct Distances {
    span: usize,
    /// If set, rows beyond half the span stand for ever wider ranges, the last of which ends here.
    farthest: Option<usize>,
    is_normed: bool,
    /// Whether its rows go through the same projections as the tokens' states.
    shares_projections: bool,
}

/// Over the embeddings, beside the first layer.
struct Convolution {
    size: usize,
    groups: usize,
    activation: Activation,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // For training, and for the head that fills in masks.
    config.ignore(&["cls_dropout", "legacy", "pooler_dropout"]);
    let config = &config.or(json!({"layer_norm_eps": 1e-7, "type_vocab_size": 0}));
    let stack = Stack::read_encoder(config)?;
    config.only("attention_head_size", stack.width / stack.heads)?;
    config.only("pooler_hidden_size", stack.width)?;
    let mut embeddings = Embeddings::read(config, config.size_or("embedding_size", stack.width)?)?;
    if !config.get_or("position_biased_input", true)? {
        embeddings.positions = Positions::None;
    }
    let model = Deberta {
        distances: Distances::read(config, embeddings.position_count)?,
        embeddings,
        stack,
        convolution: Convolution::read(config)?,
        pooler_activation: activation(config, "pooler_hidden_act", "gelu")?,
    };
    encoder(config, model)
}

/// A list of words, or one text with `|` between them. They come back sorted.
fn words(config: &Config, key: &str) -> Result<Vec<String>> {
    let texts = config.list::<String>(key)?;
    let mut words =
        Vec::from_iter(texts.iter().flat_map(|text| text.split('|')).map(|word| word.trim().to_lowercase()));
    words.sort();
    Ok(words)
}

/// A size that is switched off by any number below 1.
fn size_if_on(config: &Config, key: &str) -> Result<Option<usize>> {
    (config.get_or(key, 0i64)? > 0).then(|| config.size(key)).transpose()
}

impl Family for Deberta {
    fn prefix(&self) -> &'static str {
        "deberta"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let Stack { layers, width, .. } = self.stack;
        let bert = Parts::new(self.stack, weights);
        let mut sum = self.embeddings.sum(p.at("embeddings"), text.ids);
        if self.embeddings.width != width {
            sum = linear_no_bias(p.at("embeddings.embed_proj"), sum, width);
        }
        let embedded = text.is_token.unsqueeze(2).select(bert.norm(p.at("embeddings"), sum), 0.0);
        let embedded = output_of(p.at("embeddings"), embedded);

        let p = p.at("encoder");
        let table = p.param("rel_embeddings.weight", (2 * self.distances.span, width));
        let table = if self.distances.is_normed { bert.norm(p, table) } else { table };
        let shared = [("visible", text.visible()), ("table", table), ("rows", self.distances.rows(text.ids))];
        let layer = Block::define("encoder_layer", width, shared, |p, x, shared| {
            bert.feed_forward(p, bert.add_attended(p, x, self.attend(p.at("attention.self"), x, shared)))
        })?;
        let mut x = layer.call(p.at("layer.0"), embedded);
        if let Some(convolution) = &self.convolution {
            x = bert.norm(p.at("conv"), x + convolution.apply(p.at("conv.conv"), embedded));
        }
        Ok((1..layers).fold(x, |x, index| layer.call(p.at("layer").at(index), x)))
    }

    fn text_logits<'g>(&self, p: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        let g = p.builder();
        let pooled = (self.pooler_activation)(linear(g.scope("pooler.dense"), encoded.first(), self.stack.width));
        linear(g.scope("classifier"), pooled, labels)
    }
}

impl Deberta {
    fn attend<'g>(&self, p: Scope<'g>, x: Wire<'g>, [visible, table, rows]: [Wire<'g>; 3]) -> Wire<'g> {
        let Stack { width, heads, .. } = self.stack;
        let [q, k, v] = project_heads(self.stack, p, ["query_proj", "key_proj", "value_proj"], x, true);
        let names = match self.distances.shares_projections {
            true => ["query_proj", "key_proj"],
            false => ["pos_query_proj", "pos_key_proj"],
        };
        let [distance_q, distance_k] =
            names.map(|name| split_heads(linear(p.at(name), table.unsqueeze(0), width), heads));
        let content_to_distance = q.matmul(distance_k.t()).take_along_axis(rows, 3);
        let distance_to_content = k.matmul(distance_q.t()).t().take_along_axis(rows, 2);

        let scale = 1.0 / (3.0 * (width / heads) as f64).sqrt();
        let bias = visible.select((content_to_distance + distance_to_content) * scale, f64::NEG_INFINITY);
        merge_heads(q.attention(k, v, Some(bias), Attention::default().scale(scale)))
    }
}

impl Distances {
    fn read(config: &Config, positions: usize) -> Result<Distances> {
        if !config.get_or("relative_attention", false)? {
            return Err(config.unsupported("relative_attention", "true"));
        }
        if words(config, "pos_att_type")? != ["c2p", "p2c"] {
            return Err(config.unsupported("pos_att_type", "p2c|c2p"));
        }
        let farthest = size_if_on(config, "max_relative_positions")?.unwrap_or(positions);
        let buckets = size_if_on(config, "position_buckets")?;
        if buckets.is_some_and(|buckets| buckets < 2 || buckets / 2 + 1 >= farthest) {
            return Err(config.invalid("position_buckets", format!("they cannot cover distances up to {farthest}")));
        }
        Ok(Distances {
            span: buckets.unwrap_or(farthest),
            farthest: buckets.map(|_| farthest),
            is_normed: words(config, "norm_rel_ebd")?.iter().any(|word| word == "layer_norm"),
            shares_projections: config.get_or("share_att_key", false)?,
        })
    }

    /// The table's row for each query and key, `i64[1, 1, length, length]`.
    fn rows<'g>(&self, ids: Wire<'g>) -> Wire<'g> {
        let span = self.span as i64;
        let mut offsets = offsets(ids);
        if let Some(farthest) = self.farthest {
            let distance = positions(ids);
            let exact = span / 2;
            let ratio = distance.maximum(exact).cast(DType::F64) / exact as f64;
            let steps = ratio.log() * ((exact - 1) as f64 / libm::log((farthest - 1) as f64 / exact as f64));
            // The farthest distance lies on the edge of a range, and must not round up into the next.
            let far = (steps - 1e-9).ceil().cast(DType::I64) + exact;
            offsets = distance.le(exact).select(distance, far).gather(offsets.abs(), 0) * offsets.sign();
        }
        (offsets + span).maximum(0).minimum(2 * span - 1).reshape((1, 1, "length", "length"))
    }
}

impl Convolution {
    fn read(config: &Config) -> Result<Option<Convolution>> {
        let groups = config.size_or("conv_groups", 1)?;
        let activation = activation(config, "conv_act", "tanh")?;
        Ok(size_if_on(config, "conv_kernel_size")?.map(|size| Convolution { size, groups, activation }))
    }

    fn apply<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let width = x.dim(2);
        let filters = p.param("weight", (width, width.floor_div(self.groups), self.size));
        let settings = Conv::default().padding([[(self.size as i64 - 1) / 2; 2]]).groups(self.groups as i64);
        (self.activation)(x.t().conv(filters, Some(p.param("bias", [width])), settings).t())
    }
}
