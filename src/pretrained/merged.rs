//! Writing a model and its adapter as one plain checkpoint.

use std::path::Path;

use serde_json::{Map, Value};

use super::architectures::{Architecture, PRETRAINING_HEADS, text_names};
use super::checkpoint::Checkpoint;
use super::config::Config;
use crate::error::{Error, Result, bail, ensure};
use crate::formats::{read_json, write};
use crate::{Diagram, Weights};

/// What a checkpoint may have besides its weights and `config.json`.
const OTHER_FILES: &[&str] = &[
    "added_tokens.json",
    "chat_template.jinja",
    "config_sentence_transformers.json",
    "generation_config.json",
    "merges.txt",
    "modules.json",
    "normalizer.json",
    "preprocessor_config.json",
    "processor_config.json",
    "sentence_bert_config.json",
    "sentencepiece.bpe.model",
    "source.spm",
    "special_tokens_map.json",
    "spiece.model",
    "spm.model",
    "target.spm",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
];

/// `whole` gives the checkpoint's whole diagram, and its weights with the adapter merged.
pub(super) fn save(
    checkpoint: &Checkpoint,
    whole: impl FnOnce() -> Result<(Diagram, Weights)>,
    folder: &Path,
) -> Result<()> {
    let files = &checkpoint.files;
    let Some(adapting) = &checkpoint.adapting else { bail!(Model, "{files} has no adapter to merge") };
    ensure!(
        files.gguf().is_none(),
        Unsupported,
        "{files} is a GGUF file, so there is no checkpoint to write again; export it as a graph instead"
    );
    let is_taken = folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    ensure!(!is_taken, Io, "cannot write a checkpoint to {}, which is not empty", folder.display());
    let (diagram, merged) = whole()?;
    let mut weights = under_published_names(checkpoint, &merged)?;
    if adapting.head().is_some() {
        let is_old_head = |name: &&str| {
            PRETRAINING_HEADS.iter().any(|head| name.starts_with(head)) && !diagram.graph().params().contains_key(*name)
        };
        merged.names().filter(is_old_head).for_each(|name| drop(weights.remove_stored(name)));
    }

    let mut config: Map<String, Value> = read_json(&files.require("config.json")?)?;
    config.extend(adapting.changed_settings(&Config::new(String::new(), config.clone()))?);
    if let Some(tied @ Value::Null) = config.get_mut("tie_word_embeddings") {
        *tied = (!weights.contains("lm_head.weight")).into();
    }
    let mut names: Vec<String> = OTHER_FILES.iter().map(|&name| name.to_owned()).collect();
    if let Some(path) = files.find("modules.json")? {
        let modules: Vec<Value> = read_json(&path)?;
        for own in modules.iter().filter_map(|module| module["path"].as_str()).filter(|own| !own.is_empty()) {
            names.extend(["config.json", "model.safetensors"].map(|name| format!("{own}/{name}")));
        }
    }

    let create = |folder: &Path| std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause));
    create(folder)?;
    weights.save(folder.join("model.safetensors"))?;
    for name in &names {
        let holder = if name == "chat_template.jinja" { checkpoint.template_files()? } else { files };
        let Some(source) = holder.find(name)? else { continue };
        let target = folder.join(name);
        create(target.parent().unwrap_or(folder))?;
        write(&target, std::fs::read(&source).map_err(|cause| Error::io("read", &source, cause))?)?;
    }
    // Last, so that a folder that was left unfinished is no model.
    write(folder.join("config.json"), format!("{:#}\n", Value::Object(config)))
}

/// The checkpoint's own tensors, with those that the adapter has changed in their places.
fn under_published_names(checkpoint: &Checkpoint, merged: &Weights) -> Result<Weights> {
    let published = checkpoint.files.weights()?;
    let is_decoder = matches!(checkpoint.architecture, Architecture::Decoder(_));
    let rename = text_names(published.names()).filter(|_| is_decoder);
    let mut weights = published.clone();
    let changed = checkpoint.changed();
    for (name, stored) in merged.stored().iter().filter(|(name, _)| changed.contains(*name)) {
        let in_whole = rename.and_then(|rename| published.names().find(|own| rename(own).as_ref() == Some(name)));
        weights.insert_stored(in_whole.unwrap_or(name).to_owned(), stored.clone());
    }
    Ok(weights)
}
