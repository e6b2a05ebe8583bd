//! What Sentence Transformers saves around an encoder: how texts are read, and the modules that follow it.

mod modules;
mod pooling;
mod reader;

pub(super) use reader::Reader;

use super::Task;
use super::architectures::{Decoder, Encoded, Encoder, Head, Labeller};
use super::checkpoint::Checkpoint;
use super::config::Config;
use crate::{Builder, Diagram, Result, Weights};
use modules::Modules;

/// What goes before and after a network that reads this many tokens.
pub(super) fn load(checkpoint: &Checkpoint, positions: usize) -> Result<(Reader, Modules)> {
    let settings = Settings::read(checkpoint)?;
    let modules = Modules::read(checkpoint, &settings)?;
    Ok((Reader::load(checkpoint, &settings, positions)?, modules))
}

/// An encoder as it is exported: its logits if it classifies texts; else its states, its embedding and its head's outputs.
pub(super) fn diagram(checkpoint: &Checkpoint, encoder: &Encoder) -> Result<(Diagram, Weights)> {
    if let Head::Sequence(_) = encoder.head {
        return checkpoint.build(|weights| encoder.logits(weights));
    }
    let modules = Modules::read(checkpoint, &Settings::read(checkpoint)?)?;
    checkpoint.build(|weights| {
        let g = Builder::new();
        let encoded = encoder.encode(&g, weights)?;
        let embedding = modules.after_encoder(encoder, encoded, weights)?;
        let outputs = [("last_hidden_state", encoded.states), ("sentence_embedding", embedding)];
        g.finish(outputs.into_iter().chain(encoder.head_outputs(encoded, weights)))
    })
}

/// The same for a decoder that can only embed.
pub(super) fn diagram_of_decoder(checkpoint: &Checkpoint, decoder: &dyn Decoder) -> Result<(Diagram, Weights)> {
    let modules = Modules::read(checkpoint, &Settings::read(checkpoint)?)?;
    checkpoint.build(|weights| {
        let g = Builder::new();
        let encoded = Encoded::by_decoder(decoder, &g, weights)?;
        g.finish([("last_hidden_state", encoded.states), ("sentence_embedding", modules.after_states(encoded)?)])
    })
}

/// What a model is for. A language model that was saved with modules after it is for embedding.
pub(super) fn task(checkpoint: &Checkpoint) -> Result<Task> {
    match checkpoint.architecture.task() {
        Task::Generate if modules::entries(checkpoint)?.is_some() => Ok(Task::EmbedText),
        task => Ok(task),
    }
}

/// The two files of settings.
#[derive(Default)]
pub(super) struct Settings {
    /// Of the encoder and its tokenizer.
    encoder: Config,
    /// Of the model as a whole.
    model: Config,
}

impl Settings {
    fn read(checkpoint: &Checkpoint) -> Result<Settings> {
        let encoder = checkpoint.optional("sentence_bert_config.json")?;
        for key in ["config_args", "config_kwargs", "processing_kwargs"] {
            encoder.only(key, serde_json::json!({}))?;
        }
        encoder.refuse(&["tokenizer_name_or_path"], "the model's own tokenizer")?;
        for key in ["model_args", "model_kwargs"] {
            if let Some(arguments) = encoder.section(key)? {
                arguments.ignore(&["attn_implementation", "dtype", "torch_dtype", "trust_remote_code"]);
            }
        }
        // The lengths by task apply only when a caller names one.
        encoder.ignore(&["unpad_inputs", "query_length", "document_length"]);
        encoder.ignore(reader::SETTINGS);

        let model = checkpoint.optional("config_sentence_transformers.json")?;
        // A reranker's score is documented as the logit, whatever the activation.
        model.ignore(&["activation_fn", "keep_in_fp32_modules", "model_type", "similarity_fn_name"]);
        model.ignore(&["prompts", "default_prompt_name"]);
        Ok(Settings { encoder, model })
    }

    /// Those of a model whose ONNX graph holds its modules.
    pub(super) fn of_pooled_graph(checkpoint: &Checkpoint) -> Result<Settings> {
        let settings = Settings::read(checkpoint)?;
        settings.encoder.ignore(&["modality_config", "module_output_name", "transformer_task"]);
        Ok(settings)
    }

    /// Those of a cross-encoder, which has them only if it was saved as modules.
    pub(super) fn of_cross_encoder(checkpoint: &Checkpoint) -> Result<Settings> {
        let Some(entries) = modules::entries(checkpoint)? else {
            return Ok(Settings::default());
        };
        let settings = Settings::read(checkpoint)?;
        if settings.model.get::<String>("model_type")?.as_deref() == Some("CrossEncoder") {
            if let Some(other) = entries.iter().find(|entry| !entry.is_encoder()) {
                return Err(other.unsupported(checkpoint, "Transformer in the model's own folder"));
            }
            settings.encoder.only("transformer_task", "sequence-classification")?;
            settings.encoder.only("module_output_name", "scores")?;
            settings.output(&[("logits", ())])?;
        }
        Ok(settings)
    }

    /// What the table gives for the encoder's output that the model takes. The first is the default.
    fn output<T: Copy>(&self, table: &[(&str, T)]) -> Result<T> {
        let (default, value) = table[0];
        let Some(modalities) = self.encoder.section("modality_config")? else { return Ok(value) };
        modalities.refuse(&["message"], "plain text")?;
        let Some(text) = modalities.section("text")? else { return Ok(value) };
        text.only("method", "forward")?;
        text.choice("method_output_name", default, table)
    }
}
