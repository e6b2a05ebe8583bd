//! An adapter for a published model: what it changes in the model's settings, its weights and its diagram.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::architectures::{Architecture, text_names};
use super::config::Config;
use super::state::Form;
use crate::error::{Result, ensure, error};
use crate::formats::read_json;
use crate::hub::Files;
use crate::lora::{Adapter, tied_table};
use crate::{Diagram, Port, Weights};

/// The names of a classifier's labels, in order. PEFT's files have no place for them.
pub(super) const LABELS_FILE: &str = "labels.json";
/// What an encoder's last layer may be called, whose size is the number of labels.
pub(super) const OUTPUT_LAYERS: [&str; 2] = ["classifier.out_proj", "classifier"];
const HEAD: &str = "lm_head";

pub(super) struct Adapting {
    pub files: Files,
    pub adapter: Adapter,
    pub is_merged: bool,
}

impl Adapting {
    pub fn open(files: Files, is_merged: bool) -> Result<Adapting> {
        Ok(Adapting { adapter: files.adapter()?, files, is_merged })
    }

    /// The settings in `config.json` that are otherwise for the adapted model.
    pub fn changed_settings(&self, config: &Config) -> Result<Map<String, Value>> {
        let mut changed = Map::new();
        if self.unties() {
            changed.insert("tie_word_embeddings".into(), Value::Null);
        }
        let Some(task) = self.head() else { return Ok(changed) };
        let class = config.list::<String>("architectures")?.into_iter().next().unwrap_or_default();
        let family = class.split("For").next().unwrap_or_default().trim_end_matches("Model");
        changed.insert("architectures".into(), json!([format!("{family}For{task}")]));
        let Some(count) = self.label_count() else { return Ok(changed) };
        let has_as_many = config.peek("id2label").and_then(Value::as_object).is_some_and(|own| own.len() == count);
        let labels = match self.files.find(LABELS_FILE)? {
            Some(path) => read_json::<Vec<String>>(&path)?,
            None if has_as_many => return Ok(changed),
            None => (0..count).map(|index| format!("LABEL_{index}")).collect(),
        };
        let files = &self.files;
        let named = labels.len();
        ensure!(named == count, Model, "{LABELS_FILE} of {files} has {named} labels, but its head has {count}");
        changed.extend(label_settings(&labels));
        if self.files.find(LABELS_FILE)?.is_some() {
            changed.insert("problem_type".into(), "single_label_classification".into());
        }
        Ok(changed)
    }

    /// The head that it brings, as Transformers' classes end.
    pub fn head(&self) -> Option<&'static str> {
        match self.adapter.text("task_type")? {
            "SEQ_CLS" => Some("SequenceClassification"),
            "TOKEN_CLS" => Some("TokenClassification"),
            "QUESTION_ANS" => Some("QuestionAnswering"),
            _ => None,
        }
    }

    fn label_count(&self) -> Option<usize> {
        let rows =
            |layer: &&str| self.adapter.whole.type_of(&format!("{layer}.weight")).ok()?.sizes()?.first().copied();
        OUTPUT_LAYERS.iter().find_map(rows)
    }

    /// To PEFT a head and a table of embeddings are two layers, even where they share a matrix.
    fn unties(&self) -> bool {
        let is_table =
            |layer: &str| ["embed_tokens", "wte", "backbone.embeddings"].iter().any(|end| layer.ends_with(end));
        self.adapter.layers().any(|layer| layer == HEAD || is_table(layer))
    }

    /// The adapter under the names of these weights, which gain its whole tensors.
    pub fn fit(&self, architecture: &Architecture, weights: &mut Weights) -> Result<Adapter> {
        let mut adapter = self.adapter.clone();
        match architecture {
            Architecture::Decoder(decoder) => {
                if let Some(rename) = text_names(self.adapter.layers()) {
                    adapter = adapter.renamed(|name| Some(rename(&format!("{name}."))?.trim_end_matches('.').into()));
                }
                let head = format!("{HEAD}.weight");
                if self.unties() && !weights.contains(&head) && !decoder.is_two_way() {
                    let table = tied_table(&decoder.diagram(Form::Whole, weights)?)?;
                    if let Some(copy) = table.and_then(|table| weights.stored().get(&table).cloned()) {
                        weights.insert_stored(head, copy);
                    }
                }
            }
            Architecture::EncoderDecoder(_) if adapter.has_lookups() => {
                let refusal = error!(Unsupported, "the adapter {} has factors for a table of embeddings", self.files);
                return Err(refusal.note("an encoder-decoder shares its table, so those are not supported"));
            }
            _ => {}
        }
        let adapter = adapter.aligned(weights.names());
        for (name, stored) in adapter.whole.stored() {
            weights.insert_stored(name.clone(), stored.clone());
        }
        Ok(adapter)
    }
}

/// The factors of a [fitted](Adapting::fit) adapter, less those for layers of the checkpoint that this use of it leaves
/// out, such as the other tower of a model of images and texts.
pub(super) fn factors_for(adapter: &Adapter, diagram: &Diagram, weights: &Weights) -> Adapter {
    let params = diagram.params();
    let read: HashSet<&str> = params.iter().map(Port::name).collect();
    let mut factors = adapter.renamed(|layer| {
        let matrix = format!("{layer}.weight");
        (read.contains(matrix.as_str()) || !weights.contains(&matrix)).then(|| layer.to_owned())
    });
    factors.whole = Weights::new();
    factors
}

/// Labels as `config.json` has them.
fn label_settings(labels: &[String]) -> Map<String, Value> {
    let numbered = || labels.iter().enumerate();
    let by_index: Map<String, Value> = numbered().map(|(index, label)| (index.to_string(), json!(label))).collect();
    let by_label: Map<String, Value> = numbered().map(|(index, label)| (label.clone(), json!(index))).collect();
    Map::from_iter([("id2label".into(), by_index.into()), ("label2id".into(), by_label.into())])
}
