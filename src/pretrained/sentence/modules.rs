//! The modules that turn an encoder's output into an embedding. Each reads one named feature and writes one.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::Settings;
use super::pooling::Pooling;
use crate::error::{Error, Result, ensure, error};
use crate::formats::read_json;
use crate::nn::linear_no_bias;
use crate::pretrained::Task;
use crate::pretrained::architectures::{Activation, Encoded, Encoder, project};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::{Config, gguf};
use crate::{Weights, Wire, keepdims};

const TOKENS: &str = "token_embeddings";
const SENTENCE: &str = "sentence_embedding";

pub(crate) struct Modules {
    /// Whether the first feature is the output of BERT's pooler, rather than every token's state.
    starts_pooled: bool,
    first_feature: String,
    modules: Vec<Module>,
    /// How many of the embedding's numbers are kept.
    kept: Option<usize>,
}

struct Module {
    input: String,
    output: String,
    kind: Kind,
}

enum Kind {
    Pooling(Pooling),
    Dense(Dense),
    Normalize,
}

struct Dense {
    folder: String,
    outputs: usize,
    has_bias: bool,
    activation: Activation,
    adds_input: bool,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
pub(super) struct Entry {
    path: String,
    r#type: String,
}

pub(super) fn entries(checkpoint: &Checkpoint) -> Result<Option<Vec<Entry>>> {
    if let Some(gguf) = checkpoint.files.gguf() {
        return Ok(gguf::document(gguf, "modules.json")?.and_then(|entries| serde_json::from_value(entries).ok()));
    }
    checkpoint.files.find("modules.json")?.map(|path| read_json(&path)).transpose()
}

impl Entry {
    /// `None` for another package's class, which may share a name and do something else.
    fn class(&self) -> Option<&str> {
        self.r#type.strip_prefix("sentence_transformers.")?.rsplit('.').next()
    }

    pub(super) fn is_encoder(&self) -> bool {
        self.class() == Some("Transformer") && self.path.is_empty()
    }

    pub(super) fn unsupported(&self, checkpoint: &Checkpoint, supported: &str) -> Error {
        let Entry { path, r#type } = self;
        error!(Unsupported, "modules.json of {} has {type} in `{path}`, which is not supported", checkpoint.files)
            .note(format!("supported: {supported}"))
    }

    /// `None` for one that changes nothing after the encoder.
    fn module(&self, checkpoint: &Checkpoint) -> Result<Option<Module>> {
        let file = format!("{}/config.json", self.path);
        let module = match self.class() {
            _ if self.is_encoder() => return Ok(None),
            Some("Dropout") => return Ok(None),
            Some("Pooling") => Module::pooling(&checkpoint.require(&file)?)?,
            Some("Dense") => {
                let config = checkpoint.require(&file)?;
                let dense = Dense::read(&config, &self.path)?;
                checkpoint.add_weights(&self.path)?;
                Module::new(Kind::Dense(dense), &config)?
            }
            // The releases that kept it under `models` saved no settings for it.
            Some("Normalize") if self.r#type.contains(".models.") => Module::new(Kind::Normalize, &Config::default())?,
            Some("Normalize") => Module::new(Kind::Normalize, &checkpoint.optional(&file)?)?,
            _ => {
                let supported = "Transformer in the model's own folder, Pooling, Dense, Dropout, Normalize";
                return Err(self.unsupported(checkpoint, supported));
            }
        };
        Ok(Some(module))
    }
}

impl Module {
    fn new(kind: Kind, config: &Config) -> Result<Module> {
        let input = config.get_or("module_input_name", SENTENCE.to_owned())?;
        Ok(Module { output: config.get_or("module_output_name", input.clone())?, input, kind })
    }

    fn pooling(config: &Config) -> Result<Module> {
        Ok(Module { input: TOKENS.into(), output: SENTENCE.into(), kind: Kind::Pooling(Pooling::read(config)?) })
    }
}

impl Dense {
    fn read(config: &Config, folder: &str) -> Result<Dense> {
        let activations: [(&str, Activation); 6] = [
            ("Identity", |x| x),
            ("Tanh", |x| x.tanh()),
            ("ReLU", |x| x.relu()),
            ("GELU", |x| x.gelu()),
            ("SiLU", |x| x.silu()),
            ("Sigmoid", |x| x.sigmoid()),
        ];
        let path = config.get_or("activation_function", "torch.nn.Tanh".to_owned())?;
        let class = path.strip_prefix("torch.nn.").and_then(|path| path.rsplit('.').next());
        let Some(&(_, activation)) = activations.iter().find(|(name, _)| Some(*name) == class) else {
            return Err(config.unsupported("activation_function", &activations.map(|(name, _)| name).join(", ")));
        };
        config.ignore(&["in_features"]);
        Ok(Dense {
            folder: folder.into(),
            outputs: config.size("out_features")?,
            has_bias: config.get_or("bias", true)?,
            activation,
            adds_input: config.get_or("use_residual", false)?,
        })
    }

    fn apply<'g>(&self, x: Wire<'g>) -> Wire<'g> {
        let p = x.builder().scope(&self.folder);
        let y = (self.activation)(project(p.at("linear"), x, self.outputs, self.has_bias));
        match self.adds_input {
            false => y,
            true if x.dim(-1) == self.outputs.into() => y + x,
            true => y + linear_no_bias(p.at("residual"), x, self.outputs),
        }
    }
}

/// The settings of the pooling of a model whose modules name none.
fn unlisted_pooling(checkpoint: &Checkpoint) -> Result<Config> {
    let config = checkpoint.optional("1_Pooling/config.json")?;
    // Only a decoder's last token has seen the whole text.
    if config.is_empty() && checkpoint.architecture.task() == Task::Generate {
        let files = &checkpoint.files;
        checkpoint.warn(format!("{files} names no pooling, and may not be trained to embed; its last token is used"));
        return Ok(config.or(json!({"pooling_mode": "lasttoken"})));
    }
    Ok(config)
}

impl Modules {
    pub(crate) fn read(checkpoint: &Checkpoint, settings: &Settings) -> Result<Modules> {
        settings.encoder.only("transformer_task", "feature-extraction")?;
        let starts_pooled = settings.output(&[("last_hidden_state", false), ("pooler_output", true)])?;
        let mut modules = Vec::new();
        for entry in entries(checkpoint)?.unwrap_or_default() {
            modules.extend(entry.module(checkpoint)?);
        }
        if !starts_pooled && modules.iter().all(|module| matches!(module.kind, Kind::Normalize)) {
            modules.insert(0, Module::pooling(&unlisted_pooling(checkpoint)?)?);
        }
        let usual_feature = if starts_pooled { SENTENCE } else { TOKENS };
        Ok(Modules {
            starts_pooled,
            first_feature: settings.encoder.get_or("module_output_name", usual_feature.to_owned())?,
            modules,
            kept: settings.model.limit("truncate_dim")?,
        })
    }

    /// `f32[batch, dimensions]`
    pub(crate) fn after_encoder<'g>(
        &self,
        encoder: &Encoder,
        encoded: Encoded<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>> {
        self.apply(if self.starts_pooled { encoder.pooled(encoded, weights) } else { encoded.states }, encoded.is_token)
    }

    /// The same after a network that has no pooler.
    pub(crate) fn after_states<'g>(&self, encoded: Encoded<'g>) -> Result<Wire<'g>> {
        ensure!(!self.starts_pooled, Unsupported, "`method_output_name` is pooler_output, but the model has no pooler");
        self.apply(encoded.states, encoded.is_token)
    }

    fn apply<'g>(&self, first: Wire<'g>, is_token: Wire<'g>) -> Result<Wire<'g>> {
        let mut features = HashMap::from([(self.first_feature.as_str(), first)]);
        let absent = |name: &str| error!(Model, "none of the modules in modules.json gives `{name}`");
        for Module { input, output, kind } in &self.modules {
            let x = *features.get(input.as_str()).ok_or_else(|| absent(input))?;
            let y = match kind {
                Kind::Pooling(pooling) => pooling.apply(x, is_token),
                Kind::Dense(dense) => dense.apply(x),
                Kind::Normalize => x / x.norm(keepdims(-1)).maximum(1e-12),
            };
            features.insert(output, y);
        }
        let embedding = *features.get(SENTENCE).ok_or_else(|| absent(SENTENCE))?;
        ensure!(
            embedding.rank() != 3,
            Model,
            "the modules in modules.json give a vector for each token, not each text"
        );
        Ok(self.kept.map_or(embedding, |kept| embedding.slice(1, ..i64::try_from(kept).unwrap_or(i64::MAX))))
    }
}
