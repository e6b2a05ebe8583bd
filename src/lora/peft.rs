//! Adapters as PEFT saves them: a file of settings and a file of tensors.

use std::io::Write;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::adapter::{Adapter, Update, in_f32};
use super::matrix::factor_names;
use crate::Weights;
use crate::error::{Error, Result, bail, ensure, error, listed};
use crate::formats::{AtomicFile, parse_json, read_text};

pub(crate) const CONFIG_FILE: &str = "adapter_config.json";
const TENSOR_FILES: [&str; 2] = ["adapter_model.safetensors", "adapter_model.bin"];
/// What PEFT's wrappers put before every name.
const PREFIX: &str = "base_model.model.";

/// Settings that change what an adapter computes, and are not implemented.
const REFUSED: &[(&str, &str)] = &[
    ("alora_invocation_tokens", "activated LoRA"),
    ("arrow_config", "Arrow routing"),
    ("ensure_weight_tying", "adapters that are tied to each other"),
    ("kasa_config", "KaSA"),
    ("layer_replication", "repeated layers"),
    ("lora_bias", "a bias in the factors"),
    ("monteclora_config", "MonteCLoRA"),
    ("target_parameters", "factors for stacks of experts"),
    ("trainable_token_indices", "trainable tokens"),
    ("use_bdlora", "block-diagonal LoRA"),
    ("use_dora", "DoRA"),
    ("use_qalora", "QA-LoRA"),
];

/// Ways to start the factors that leave the model's own weights alone. PiSSA, OLoRA, LoftQ and others do not.
const PLAIN_STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];

const KNOWN: &[&str] = &[
    "alpha_pattern",
    "base_model_name_or_path",
    "init_lora_weights",
    "lora_alpha",
    "peft_type",
    "r",
    "rank_pattern",
    "revision",
    "task_type",
    "use_rslora",
    // The tensors tell which layers are adapted or saved, and the diagram how a matrix is laid out.
    "bias",
    "exclude_modules",
    "fan_in_fan_out",
    "layers_pattern",
    "layers_to_transform",
    "modules_to_save",
    "target_modules",
    // For training, and for other programs.
    "astra_config",
    "auto_mapping",
    "corda_config",
    "eva_config",
    "inference_mode",
    "loftq_config",
    "lora_dropout",
    "lora_ga_config",
    "megatron_config",
    "megatron_core",
    "peft_version",
    "qalora_group_size",
    "runtime_config",
    "velora_config",
];

/// The settings that decide each layer's scale.
#[derive(Deserialize)]
struct Scaling {
    r: Option<usize>,
    lora_alpha: Option<f64>,
    use_rslora: Option<bool>,
    rank_pattern: Option<Map<String, Value>>,
    alpha_pattern: Option<Map<String, Value>>,
}

/// A setting that some layers have their own value of.
struct ByLayer<T> {
    usual: T,
    exceptions: Vec<(Regex, T)>,
}

impl<T: Copy + DeserializeOwned> ByLayer<T> {
    fn new(usual: T, patterns: Option<Map<String, Value>>) -> Result<ByLayer<T>> {
        let compile = |(pattern, value): (String, Value)| {
            let regex = Regex::new(&format!(r"^(.*\.)?({pattern})$"));
            let regex = regex.map_err(|cause| error!(Unsupported, "cannot use the pattern `{pattern}`: {cause}"))?;
            Ok((regex, T::deserialize(value).map_err(|cause| error!(Format, "for the pattern `{pattern}`, {cause}"))?))
        };
        Ok(ByLayer { usual, exceptions: patterns.into_iter().flatten().map(compile).collect::<Result<_>>()? })
    }

    fn of(&self, module: &str) -> T {
        self.exceptions.iter().find(|(regex, _)| regex.is_match(module)).map_or(self.usual, |&(_, value)| value)
    }
}

impl Adapter {
    /// Reads a folder that holds `adapter_config.json` and `adapter_model.safetensors`, or the older `.bin`. A setting
    /// that would change its results and is not implemented, such as DoRA, is an error.
    pub fn open(folder: impl AsRef<Path>) -> Result<Adapter> {
        let folder = folder.as_ref();
        let find = |name: &str| Ok(Some(folder.join(name)).filter(|path| path.is_file()));
        Adapter::read(&find, &|name| error!(Model, "the folder {} has no {name}", folder.display()))
    }

    /// From wherever `find` has its files. The settings come first, so that a refused one costs no download.
    pub(crate) fn read(
        find: &dyn Fn(&str) -> Result<Option<PathBuf>>,
        lacks: &dyn Fn(&str) -> Error,
    ) -> Result<Adapter> {
        let config = find(CONFIG_FILE)?.ok_or_else(|| lacks(CONFIG_FILE))?;
        let in_config = |error: Error| error.in_file(&config);
        let text = read_text(&config)?;
        let settings: Map<String, Value> = parse_json(&text).map_err(in_config)?;
        check_settings(&settings).map_err(in_config)?;
        let scaling: Scaling = parse_json(&text).map_err(in_config)?;
        let ranks = ByLayer::new(scaling.r.unwrap_or(8), scaling.rank_pattern).map_err(in_config)?;
        let alphas = ByLayer::new(scaling.lora_alpha.unwrap_or(8.0), scaling.alpha_pattern).map_err(in_config)?;

        let found = TENSOR_FILES.iter().find_map(|name| find(name).transpose());
        let path = found.unwrap_or_else(|| Err(lacks(TENSOR_FILES[0])))?;
        let mut adapter = sorted(&Weights::open(&path)?).map_err(|error| error.in_file(&path))?;
        for update in &mut adapter.updates {
            let module = &update.module;
            let rank = update.rank();
            let stated = ranks.of(&update.module);
            if rank != stated {
                let mismatch =
                    error!(Model, "the factors of `{module}` have rank {rank}, but the settings say {stated}");
                return Err(in_config(mismatch));
            }
            update.scale = Update::scale(alphas.of(module), rank, scaling.use_rslora == Some(true));
        }
        let is_known = |key: &str| KNOWN.contains(&key) || key.starts_with('_');
        let unknown = settings.iter().filter(|(key, value)| is_set(value) && !is_known(key));
        let unknown = listed(unknown.map(|(key, _)| format!("`{}`", key.escape_debug())));
        if !unknown.is_empty() {
            adapter.warnings.push(format!("unknown settings in {} are ignored: {unknown}", config.display()));
        }
        Ok(Adapter { settings, ..adapter })
    }

    /// Writes those two files into a folder, which is made if need be.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        let mut settings = self.settings.clone();
        for (key, usual) in [("peft_type", json!("LORA")), ("bias", json!("none")), ("inference_mode", json!(true))] {
            settings.entry(key).or_insert(usual);
        }
        settings.sort_keys();
        // Neither old file is replaced until both new ones are written.
        let mut config = AtomicFile::create(folder.join(CONFIG_FILE))?;
        config.put(format!("{:#}\n", Value::Object(settings)).as_bytes())?;
        config.flush().map_err(|cause| config.failure(cause))?;

        let is_adapted = |module: &str| self.updates.iter().any(|update| update.module == module);
        let in_file = |name: &str| match name.rsplit_once('.') {
            Some((module, own @ ("weight" | "bias"))) if is_adapted(module) => {
                format!("{PREFIX}{module}.base_layer.{own}")
            }
            _ => format!("{PREFIX}{name}"),
        };
        let tensors = self.weights().stored().iter().map(|(name, stored)| (in_file(name), stored.clone())).collect();
        Weights::from_stored(tensors).save(folder.join(TENSOR_FILES[0]))?;
        config.commit()
    }
}

/// Whether Python would take it as true.
fn is_set(value: &Value) -> bool {
    ![json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(value)
}

fn check_settings(settings: &Map<String, Value>) -> Result<()> {
    let setting = |key: &str| settings.get(key).unwrap_or(&Value::Null);
    let kind = setting("peft_type");
    ensure!(kind == "LORA", Unsupported, "`peft_type` is {kind}, and only \"LORA\" is supported");
    if let Some((key, what)) = REFUSED.iter().find(|(key, _)| is_set(setting(key))) {
        bail!(Unsupported, "`{key}` is {}, but there is no support for {what}", setting(key));
    }
    match setting("init_lora_weights").as_str() {
        Some(start) if !PLAIN_STARTS.contains(&start.to_lowercase().as_str()) => {
            let refusal = error!(Unsupported, "`init_lora_weights` is \"{start}\", which is not supported");
            Err(refusal.note("such a start changes the model's own weights too; have PEFT convert it to plain LoRA"))
        }
        _ => Ok(()),
    }
}

/// A file's tensors as pairs of factors, which have no scale yet, and whole tensors.
fn sorted(tensors: &Weights) -> Result<Adapter> {
    // Each `A` takes itself and its `B` out of `rest`. What stays there is saved whole.
    let bare = |name: &str| name.strip_prefix(PREFIX).unwrap_or(name).replace(".base_layer.", ".");
    let mut rest: crate::weights::Tensors =
        tensors.stored().iter().map(|(name, own)| (bare(name), own.clone())).collect();
    let mut updates = Vec::new();
    for name in tensors.names().map(bare) {
        for is_lookup in [false, true] {
            let [first, _] = factor_names("", is_lookup);
            let Some(module) = name.strip_suffix(&first).map(|module| module.trim_end_matches('.')) else { continue };
            let [a, b] = factor_names(module, is_lookup).map(|name| {
                let stored = rest.shift_remove(&name).ok_or_else(|| error!(Model, "the adapter lacks `{name}`"))?;
                let factor = in_f32(&name, stored.get()?)?;
                ensure!(factor.shape().len() > 1 && !factor.is_empty(), Model, "`{name}` is {}", factor.ty());
                Ok(factor)
            });
            updates.push(Update { module: module.to_owned(), is_lookup, scale: 1.0, factors: [a?, b?] });
        }
    }
    if let Some(name) = rest.keys().find(|name| name.split('.').any(|part| part.starts_with("lora_"))) {
        bail!(Model, "the adapter has the tensor `{name}`, which is not one of a pair of plain LoRA's factors");
    }
    ensure!(!tensors.stored().is_empty(), Model, "the adapter has no tensors");
    Ok(Adapter { whole: Weights::from_stored(rest), ..Adapter::new(updates) })
}
