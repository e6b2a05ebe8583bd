//! BART (Lewis et al., 2019): the first Transformer, with learned positions and a norm on the embeddings.

use super::tables::Tables;
use super::transformer::{EPS, Layers, Norm, OUTDATED, embedding_scale, with_final_bias};
use super::{EncoderDecoder, Medium, Sizes, architecture};
use crate::nn::{layer_norm, linear};
use crate::pretrained::architectures::{Architecture, Config, Labeller, Text, body, label_count, require_head};
use crate::pretrained::{DecoderState, Task};
use crate::{Builder, DType, Diagram, Result, Scope, Weights, Wire};

/// Rows at the start of a table of positions that fairseq kept for padding.
const UNUSED_POSITIONS: usize = 2;

struct Bart {
    vocabulary: usize,
    positions: usize,
    scale: f64,
    encoder: Layers,
    decoder: Layers,
}

/// BART with a head that labels a text, or a pair of them, in place of writing.
struct Classifier {
    bart: Bart,
    labels: usize,
    start_token: u32,
    end_token: u32,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.ignore(OUTDATED);
    let [encoder, decoder] = Layers::read(config, Norm::After, true)?;
    let bart = Bart {
        vocabulary: config.size("vocab_size")?,
        positions: config.size_or("max_position_embeddings", 1024)?,
        scale: embedding_scale(config)?,
        encoder,
        decoder,
    };
    if require_head(config, "ForConditionalGeneration").is_ok() {
        return architecture(bart);
    }
    require_head(config, "ForSequenceClassification")?;
    architecture(Classifier {
        bart,
        labels: label_count(config)?,
        start_token: config.get_or("decoder_start_token_id", 2)?,
        end_token: config.get_or("eos_token_id", 2)?,
    })
}

impl Bart {
    fn tables<'a, 'g>(&self, g: &'g Builder, weights: &'a Weights) -> Tables<'a, 'g> {
        Tables { model: body(g, weights, "model"), head: "lm_head", width: self.encoder.width(), weights }
    }

    fn places<'g>(&self, p: Scope<'g>) -> Wire<'g> {
        let table = p.param("embed_positions.weight", (UNUSED_POSITIONS + self.positions, self.encoder.width()));
        table.narrow(0, UNUSED_POSITIONS, self.positions)
    }

    fn decode<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        let tables = self.tables(ids.builder(), weights);
        let p = tables.model.at("decoder");
        let x = tables.decoder(self.vocabulary)?.gather(ids, 0) * self.scale + state.at_positions(self.places(p), ids);
        self.decoder.decode(p, layer_norm(p.at("layernorm_embedding"), x, EPS), encoded, state)
    }
}

impl EncoderDecoder for Bart {
    fn sizes(&self) -> Sizes {
        Sizes { medium: Medium::Text { vocabulary: self.vocabulary }, source: self.positions, target: self.positions }
    }

    fn encode<'g>(&self, ids: Wire<'g>, is_token: Option<Wire<'g>>, weights: &Weights) -> Result<Wire<'g>> {
        let tables = self.tables(ids.builder(), weights);
        let p = tables.model.at("encoder");
        let x = tables.encoder(self.vocabulary)?.gather(ids, 0) * self.scale + self.places(p).narrow(0, 0, ids.dim(1));
        self.encoder.encode(p, layer_norm(p.at("layernorm_embedding"), x, EPS), is_token)
    }

    fn logits<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        let x = self.decode(ids, encoded, state, weights)?;
        Ok(with_final_bias(self.tables(ids.builder(), weights).logits(state.wanted(x), self.vocabulary)?, weights))
    }
}

impl EncoderDecoder for Classifier {
    fn sizes(&self) -> Sizes {
        self.bart.sizes()
    }

    fn encode<'g>(&self, ids: Wire<'g>, is_token: Option<Wire<'g>>, weights: &Weights) -> Result<Wire<'g>> {
        self.bart.encode(ids, is_token, weights)
    }

    /// The decoder reads the text too, one place behind, and the head takes its state at the last end token.
    fn logits<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        let g = ids.builder();
        let [batch, length] = ids.shape_n();
        let width = self.bart.decoder.width();
        let behind = g.full(DType::I64, (batch, 1), self.start_token).concat(ids, 1).narrow(1, 0, length);
        let states = self.bart.decode(behind, encoded, state, weights)?;
        let ends = ids.eq(self.end_token).select(g.arange(DType::I64, 0, length, 1), 0);
        let last = states.take_along_axis(ends.max(1).reshape((batch, 1, 1)), 1).squeeze(1);
        let p = g.scope("classification_head");
        Ok(linear(p.at("out_proj"), linear(p.at("dense"), last, width).tanh(), self.labels))
    }

    fn task(&self) -> Task {
        if self.labels == 1 { Task::Rerank } else { Task::ClassifyText }
    }

    fn labeller(&self) -> Option<&dyn Labeller> {
        Some(self)
    }

    /// From `input_ids` and `attention_mask`, padded on the right, to `logits`, `f32[batch, labels]`.
    fn diagram(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let Text { ids, is_token, .. } = Text::inputs(&g);
        let encoded = self.encode(ids, Some(is_token), weights)?;
        g.finish([(
            "logits",
            EncoderDecoder::logits(self, ids, encoded, &mut DecoderState::of_whole_targets(is_token), weights)?,
        )])
    }
}

impl Labeller for Classifier {
    fn max_tokens(&self) -> usize {
        self.bart.positions
    }

    fn logits(&self, weights: &Weights) -> Result<Diagram> {
        self.diagram(weights)
    }
}
