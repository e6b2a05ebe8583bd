//! Whisper (Radford et al., 2022): a Transformer that normalises before each block, and whose encoder starts with two
//! convolutions over a spectrogram.

use super::tables::Tables;
use super::transformer::{EPS, Layers, Norm};
use super::{EncoderDecoder, Medium, Sizes, architecture};
use crate::nn::layer_norm;
use crate::pretrained::architectures::{Architecture, Config, body, require_head};
use crate::pretrained::{DecoderState, Task};
use crate::{Conv, Result, Scope, Weights, Wire};

/// Frames of the spectrogram for each position of the encoder.
const STRIDE: usize = 2;

struct Whisper {
    vocabulary: usize,
    bands: usize,
    source_positions: usize,
    target_positions: usize,
    encoder: Layers,
    decoder: Layers,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    require_head(config, "ForConditionalGeneration")?;
    config.only("scale_embedding", false)?;
    // For training, for other heads, and for the times of single words.
    config.ignore(&["apply_spec_augment", "mask_feature_length", "mask_feature_min_masks", "mask_feature_prob"]);
    config.ignore(&["mask_time_length", "mask_time_min_masks", "mask_time_prob"]);
    config.ignore(&["classifier_proj_size", "use_weighted_layer_sum", "median_filter_width"]);
    // Read with the settings of generation.
    config.ignore(&["forced_decoder_ids"]);
    let [encoder, decoder] = Layers::read(config, Norm::Before, false)?;
    architecture(Whisper {
        vocabulary: config.size("vocab_size")?,
        bands: config.size_or("num_mel_bins", 80)?,
        source_positions: config.size_or("max_source_positions", 1500)?,
        target_positions: config.size_or("max_target_positions", 448)?,
        encoder,
        decoder,
    })
}

impl Whisper {
    fn convolve<'g>(&self, p: Scope<'g>, x: Wire<'g>, stride: usize) -> Wire<'g> {
        let width = self.encoder.width();
        let settings = Conv::default().strides([stride as i64]).padding([[1, 1]]);
        x.conv(p.param("weight", (width, x.dim(1), 3)), Some(p.param("bias", [width])), settings).gelu()
    }
}

impl EncoderDecoder for Whisper {
    fn sizes(&self) -> Sizes {
        let medium = Medium::Sound { bands: self.bands, frames: STRIDE * self.source_positions };
        Sizes { medium, source: self.source_positions, target: self.target_positions }
    }

    fn encode<'g>(&self, spectrogram: Wire<'g>, _: Option<Wire<'g>>, weights: &Weights) -> Result<Wire<'g>> {
        let p = body(spectrogram.builder(), weights, "model").at("encoder");
        let x = self.convolve(p.at("conv2"), self.convolve(p.at("conv1"), spectrogram, 1), STRIDE).swap_axes(1, 2);
        let x = x + p.param("embed_positions.weight", (self.source_positions, self.encoder.width()));
        Ok(layer_norm(p.at("layer_norm"), self.encoder.encode(p, x, None)?, EPS))
    }

    fn logits<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        let model = body(ids.builder(), weights, "model");
        let width = self.decoder.width();
        let tables = Tables { model, head: "proj_out", width, weights };
        let p = model.at("decoder");
        let places = p.param("embed_positions.weight", (self.target_positions, width));
        let x = tables.decoder(self.vocabulary)?.gather(ids, 0) + state.at_positions(places, ids);
        let x = self.decoder.decode(p, x, encoded, state)?;
        tables.logits(layer_norm(p.at("layer_norm"), state.wanted(x), EPS), self.vocabulary)
    }

    fn task(&self) -> Task {
        Task::Transcribe
    }
}
