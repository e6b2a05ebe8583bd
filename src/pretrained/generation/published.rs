//! A published checkpoint as the engine takes it: its step over pages, and its settings for writing.

use super::defaults::{Defaults, token_ids};
use super::described::Described;
use super::template::Template;
use super::text::{EncoderSide, Takes, TextSide};
use crate::error::{Result, error};
use crate::pretrained::architectures::{Architecture, EncoderDecoder, Medium};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::Config;
use crate::pretrained::state::{self, DecoderState, Form, Ports};
use crate::pretrained::{Task, Tokenizer, hearing};
use crate::{DType, Type, Weights, Wire};

pub(super) fn describe(
    checkpoint: &Checkpoint,
    task: Task,
    given: Option<Tokenizer>,
    cache_dtype: DType,
) -> Result<(Described, TextSide)> {
    let (described, text) = match &checkpoint.architecture {
        Architecture::Decoder(decoder) if task == Task::Generate => {
            let text = text_side(checkpoint, &settings(checkpoint)?, given)?;
            let context = decoder.context_length();
            (paged(checkpoint, cache_dtype, context, |ids, state, weights| decoder.logits(ids, state, weights))?, text)
        }
        Architecture::EncoderDecoder(model) if task == model.task() => {
            encoder_decoder(checkpoint, &**model, given, cache_dtype)?
        }
        _ => return Err(checkpoint.cannot(if task == Task::Generate { "generate" } else { "transcribe" })),
    };
    Ok((described, TextSide { warnings: checkpoint.warnings(), ..text }))
}

fn encoder_decoder(
    checkpoint: &Checkpoint,
    model: &dyn EncoderDecoder,
    given: Option<Tokenizer>,
    cache_dtype: DType,
) -> Result<(Described, TextSide)> {
    let generation = settings(checkpoint)?;
    let sizes = model.sizes();
    generation.only("guidance_scale", 1)?;
    let text = text_side(checkpoint, &generation, given)?;
    let start_token =
        named_tokens(checkpoint, &generation, "decoder_start_token_id")?.and_then(|ids| ids.first().copied());
    let start_token = start_token.or(text.start_token);
    let start_token =
        start_token.ok_or_else(|| error!(Model, "{} has no `decoder_start_token_id`", checkpoint.files))?;
    // The start token counts towards `max_length`.
    let max_tokens = generation.limit("max_new_tokens")?.or(generation.limit("max_length")?.map(|length| length - 1));
    let takes = match sizes.medium {
        Medium::Text { vocabulary } => Takes::Text { vocabulary },
        Medium::Sound { bands, frames } => Takes::Sound(hearing::Settings::read(
            checkpoint,
            &generation,
            &text.tokenizer,
            [bands, frames, sizes.source],
        )?),
    };
    let described = paged(checkpoint, cache_dtype, sizes.target, |ids, state, weights| {
        let g = ids.builder();
        let source = match &takes {
            Takes::Text { .. } => g.input("source", "i64[source]").unsqueeze(0),
            Takes::Sound(speech) => {
                speech.log_mel.apply(g.input("source", Type::new(DType::F32, [speech.window])).unsqueeze(0))?
            }
        };
        model.logits(ids, model.encode(source, None, weights)?, state, weights)
    })?;
    let encoder = Some(EncoderSide { start_token, max_tokens, takes });
    Ok((Described { longest_source: sizes.source, ..described }, TextSide { encoder, ..text }))
}

fn paged(
    checkpoint: &Checkpoint,
    cache_dtype: DType,
    context: usize,
    logits: impl for<'g> FnOnce(Wire<'g>, &mut DecoderState<'g>, &Weights) -> Result<Wire<'g>>,
) -> Result<Described> {
    let mut ports = Ports::default();
    let (diagram, weights) = checkpoint.build(|weights| {
        let (diagram, own) = state::diagram(Form::Paged(cache_dtype), |ids, state| logits(ids, state, weights))?;
        ports = own;
        Ok(diagram)
    })?;
    Ok(Described { diagram, weights, ports, cache_dtype, context, longest_source: 0 })
}

/// The settings of generation, which older checkpoints have in `config.json`.
pub(super) fn settings(checkpoint: &Checkpoint) -> Result<Config> {
    let name = "generation_config.json";
    if checkpoint.files.find(name)?.is_some() { checkpoint.require(name) } else { Ok(checkpoint.config.clone()) }
}

fn named_tokens(checkpoint: &Checkpoint, generation: &Config, key: &str) -> Result<Option<Vec<u32>>> {
    let named_in = [generation, &checkpoint.config].into_iter().find(|settings| settings.raw(key).is_some());
    named_in.map(|settings| token_ids(settings, key)).transpose()
}

pub(super) fn text_side(checkpoint: &Checkpoint, generation: &Config, given: Option<Tokenizer>) -> Result<TextSide> {
    let (tokenizer, tokenizer_config) =
        given.map_or_else(|| Tokenizer::of_checkpoint(checkpoint), |given| Ok((given, Config::default())))?;
    let template = Template::load(checkpoint.template_files()?, &tokenizer_config)?;
    let ids = |key| named_tokens(checkpoint, generation, key);
    let end_tokens = ids("eos_token_id")?.unwrap_or_else(|| tokenizer.id_of("eos_token").into_iter().collect());
    let start_token = ids("bos_token_id")?.and_then(|ids| ids.first().copied());
    let vocabulary = match &checkpoint.architecture {
        Architecture::Decoder(decoder) => decoder.vocabulary(),
        _ => checkpoint.config.size(checkpoint.config.either("decoder_vocab_size", "vocab_size"))?,
    };
    let defaults = Defaults::read(generation, vocabulary, &end_tokens)?;
    Ok(TextSide { end_tokens, start_token, template, ..TextSide::new(tokenizer, defaults) })
}
