//! Marian (Junczys-Dowmunt et al., 2018): the first Transformer as it was, with sinusoids for positions.

use super::tables::Tables;
use super::transformer::{Layers, Norm, OUTDATED, embedding_scale, with_final_bias};
use super::{EncoderDecoder, Medium, Sizes, architecture};
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::{Architecture, Config, body, require_head};
use crate::{Builder, DType, Result, Scope, Weights, Wire};

struct Marian {
    source_vocabulary: usize,
    target_vocabulary: usize,
    positions: usize,
    scale: f64,
    encoder: Layers,
    decoder: Layers,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.ignore(OUTDATED);
    require_head(config, "MTModel")?;
    let [encoder, decoder] = Layers::read(config, Norm::After, true)?;
    let source_vocabulary = config.size("vocab_size")?;
    let own_vocabulary = config.size_or("decoder_vocab_size", source_vocabulary)?;
    let is_shared = config.get_or("share_encoder_decoder_embeddings", true)?;
    architecture(Marian {
        source_vocabulary,
        target_vocabulary: if is_shared { source_vocabulary } else { own_vocabulary },
        positions: config.size_or("max_position_embeddings", 1024)?,
        scale: embedding_scale(config)?,
        encoder,
        decoder,
    })
}

impl Marian {
    fn tables<'a, 'g>(&self, g: &'g Builder, weights: &'a Weights) -> Tables<'a, 'g> {
        Tables { model: body(g, weights, "model"), head: "lm_head", width: self.encoder.width(), weights }
    }

    /// The sines of each position, and then its cosines. Only some checkpoints store them.
    fn places<'g>(&self, p: Scope<'g>, weights: &Weights) -> Wire<'g> {
        let g = p.builder();
        let width = self.encoder.width();
        if weights.contains(&p.at("embed_positions.weight").name()) {
            return p.param("embed_positions.weight", (self.positions, width));
        }
        let rates = (g.arange(DType::F64, 0, width, 2) * (-libm::log(10_000.0) / width as f64)).exp();
        let angles = g.arange(DType::F64, 0, self.positions, 1).unsqueeze(1) * rates;
        angles.sin().concat(angles.cos(), 1).narrow(1, 0, width).cast(DType::F32)
    }
}

impl EncoderDecoder for Marian {
    fn sizes(&self) -> Sizes {
        let medium = Medium::Text { vocabulary: self.source_vocabulary };
        Sizes { medium, source: self.positions, target: self.positions }
    }

    fn encode<'g>(&self, ids: Wire<'g>, is_token: Option<Wire<'g>>, weights: &Weights) -> Result<Wire<'g>> {
        let tables = self.tables(ids.builder(), weights);
        let p = tables.model.at("encoder");
        let words = tables.encoder(self.source_vocabulary)?.gather(ids, 0) * self.scale;
        self.encoder.encode(p, words + self.places(p, weights).narrow(0, 0, ids.dim(1)), is_token)
    }

    fn logits<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        let tables = self.tables(ids.builder(), weights);
        let p = tables.model.at("decoder");
        let words = tables.decoder(self.target_vocabulary)?.gather(ids, 0) * self.scale;
        let x = words + state.at_positions(self.places(p, weights), ids);
        let x = self.decoder.decode(p, x, encoded, state)?;
        Ok(with_final_bias(tables.logits(state.wanted(x), self.target_vocabulary)?, weights))
    }
}
