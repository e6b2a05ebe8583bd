//! An opened model: its files and settings, the way from those to a program, and what was left unread on the way.

use std::cell::RefCell;
use std::collections::HashSet;

use super::Task;
use super::adapting::{self, Adapting};
use super::architectures::{Architecture, Imported, Labeller, PRETRAINING_HEADS, text_settings};
use super::config::{Config, GENERATION, INERT};
use crate::error::{Error, Result, error, listed};
use crate::hub::Files;
use crate::interpreter::check_weights;
use crate::lora::{Adapter, CONFIG_FILE};
use crate::{Backend, Diagram, Port, Program, Quantization, Weights};

/// What a model is made of.
pub(super) struct Parts {
    pub files: Files,
    pub adapting: Option<Adapting>,
    pub quantization: Option<Quantization>,
}

impl Parts {
    fn adapt(&self, config: Config) -> Result<Config> {
        let Some(adapting) = &self.adapting else { return Ok(config) };
        Ok(config.with(adapting.changed_settings(&config)?))
    }
}

pub(super) struct Checkpoint {
    pub(super) files: Files,
    pub(super) config: Config,
    pub(super) architecture: Architecture,
    pub(super) adapting: Option<Adapting>,
    quantization: Option<Quantization>,
    /// The names of the tensors that the adapter has replaced, added or been merged into.
    changed: RefCell<Vec<String>>,
    /// Every file of settings opened so far.
    opened: RefCell<Vec<Config>>,
    /// Tensors from other files than the model's own.
    added: RefCell<Weights>,
    /// How the names start of the tensors that this use of the model has no need for.
    spare: RefCell<Vec<&'static str>>,
    warnings: RefCell<Vec<String>>,
}

impl Checkpoint {
    /// Reads the settings only, so that a model that cannot run is refused before its weights are downloaded.
    pub(super) fn open(parts: Parts) -> Result<Checkpoint> {
        let config = parts.adapt(text_settings(Config::require(&parts.files, "config.json")?)?)?;
        let architecture = Architecture::read(&config)?;
        Ok(Checkpoint::new(parts, config, architecture))
    }

    /// A text encoder that has an ONNX graph and no other weights is imported; any other model is opened.
    pub(super) fn open_or_import(parts: Parts) -> Result<Checkpoint> {
        let config = Config::optional(&parts.files, "config.json")?;
        let graph = if Imported::may_be_encoder(&config)? { parts.files.lone_onnx_graph()? } else { None };
        let Some(path) = graph else { return Checkpoint::open(parts) };
        let architecture = Architecture::Imported(Imported::open(&path, &config)?);
        Ok(Checkpoint::new(parts, config, architecture))
    }

    fn new(parts: Parts, config: Config, architecture: Architecture) -> Checkpoint {
        let Parts { files, adapting, quantization } = parts;
        // A GGUF file's rotary settings, and layers that only guess ahead.
        let mut spare = vec!["rope_freqs.", "rope_factors_", "mtp."];
        if adapting.as_ref().is_some_and(|adapting| adapting.head().is_some()) {
            spare.extend(PRETRAINING_HEADS);
        }
        config.ignore(INERT);
        config.ignore(GENERATION);
        Checkpoint {
            architecture,
            opened: RefCell::new(vec![config.clone()]),
            added: RefCell::default(),
            spare: RefCell::new(spare),
            warnings: RefCell::default(),
            changed: RefCell::default(),
            files,
            config,
            adapting,
            quantization,
        }
    }

    /// A file of settings, which has none if it is absent. Those that nothing reads are warned of.
    pub(super) fn optional(&self, name: &str) -> Result<Config> {
        Config::optional(&self.files, name).inspect(|config| self.opened.borrow_mut().push(config.clone()))
    }

    pub(super) fn require(&self, name: &str) -> Result<Config> {
        Config::require(&self.files, name).inspect(|config| self.opened.borrow_mut().push(config.clone()))
    }

    /// Adds the tensors of a subfolder to the model's, each under the folder's name.
    pub(super) fn add_weights(&self, folder: &str) -> Result<()> {
        let weights = Weights::open(self.files.require(&format!("{folder}/model.safetensors"))?)?;
        for name in weights.names() {
            self.added.borrow_mut().insert(format!("{folder}.{name}"), weights.get(name)?);
        }
        Ok(())
    }

    /// Gives no warning for unread tensors whose names start so.
    pub(super) fn spare(&self, prefix: &'static str) {
        self.spare.borrow_mut().push(prefix);
    }

    /// The diagram that `describe` makes for the checkpoint's weights, checked against them, and adapted and quantized
    /// if asked. An adapter that is not merged goes in last, so that its factors keep all their bits.
    pub(super) fn build(&self, describe: impl FnOnce(&Weights) -> Result<Diagram>) -> Result<(Diagram, Weights)> {
        let (mut weights, adapter) = self.weights()?;
        let diagram = describe(&weights)?;
        self.check(&diagram, &weights)?;
        let Some((adapting, adapter)) = self.adapting.as_ref().zip(adapter) else {
            return self.narrow(diagram, weights);
        };
        let in_adapter = |error: Error| error.note(format!("in the adapter {}, for {}", adapting.files, self.files));
        let factors = adapting::factors_for(&adapter, &diagram, &weights);
        if adapting.is_merged {
            weights = factors.merge_into(&diagram, &weights).map_err(in_adapter)?;
            self.changed.borrow_mut().extend(factors.layers().map(|layer| format!("{layer}.weight")));
            return self.narrow(diagram, weights);
        }
        let (diagram, weights) = self.narrow(diagram, weights)?;
        diagram.adapted(&weights, &factors).map_err(in_adapter)
    }

    /// The tensors as an architecture reads them, with the adapter's whole ones; and the adapter under their names.
    pub(super) fn weights(&self) -> Result<(Weights, Option<Adapter>)> {
        let mut weights = match &self.architecture {
            Architecture::Imported(graph) => graph.weights.clone(),
            Architecture::Decoder(decoder) => decoder.arrange(self.files.weights()?)?,
            _ => self.files.weights()?,
        };
        let added = self.added.borrow();
        for name in added.names() {
            weights.insert(name, added.get(name)?);
        }
        let Some(adapting) = &self.adapting else { return Ok((weights, None)) };
        let before = weights.clone();
        let adapter = adapting.fit(&self.architecture, &mut weights)?;
        let is_changed = |name: &&str| adapter.whole.contains(name) || !before.contains(name);
        *self.changed.borrow_mut() = weights.names().filter(is_changed).map(String::from).collect();
        Ok((weights, Some(adapter)))
    }

    /// Refuses weights that do not fit the diagram, and warns of those that it does not read.
    pub(super) fn check(&self, diagram: &Diagram, weights: &Weights) -> Result<()> {
        let adapter = self.adapting.as_ref().map(|adapting| format!(", with the adapter {}", adapting.files));
        let place = format!("in the checkpoint {}{}", self.files, adapter.unwrap_or_default());
        check_weights(diagram, weights).map_err(|error| error.note(place))?;
        self.warn_of_unread_tensors(diagram, weights)
    }

    /// On the blocks that were published, and quantized if asked.
    pub(super) fn narrow(&self, diagram: Diagram, weights: Weights) -> Result<(Diagram, Weights)> {
        let (diagram, weights) =
            if self.has_blocks() { diagram.on_stored_blocks(&weights, self.changed())? } else { (diagram, weights) };
        match self.quantization {
            Some(quantization) => diagram.quantize(&weights, quantization),
            None => Ok((diagram, weights)),
        }
    }

    /// The tensors of the last diagram built that are not as they were published.
    pub(super) fn changed(&self) -> Vec<String> {
        self.changed.borrow().clone()
    }

    /// Where the chat template is: an adapter may have been trained with one of its own.
    pub(super) fn template_files(&self) -> Result<&Files> {
        match &self.adapting {
            Some(Adapting { files, .. }) if files.find("chat_template.jinja")?.is_some() => Ok(files),
            _ => Ok(&self.files),
        }
    }

    /// Whether it was quantized before it was published.
    pub(super) fn has_blocks(&self) -> bool {
        self.files.gguf().is_some_and(|gguf| gguf.has_blocks()) || self.config.peek("quantization_config").is_some()
    }

    pub(super) fn prepare<B: Backend>(
        &self,
        backend: B,
        describe: impl FnOnce(&Weights) -> Result<Diagram>,
    ) -> Result<Program<B>> {
        let (diagram, weights) = self.build(describe)?;
        diagram.prepare(backend, &weights)
    }

    fn warn_of_unread_tensors(&self, diagram: &Diagram, weights: &Weights) -> Result<()> {
        const SHOWN: usize = 4;
        let params = diagram.params();
        let read: HashSet<&str> = params.iter().map(Port::name).collect();
        let is_spare = |name: &str| {
            self.architecture.is_spare(name) || self.spare.borrow().iter().any(|prefix| name.starts_with(prefix))
        };
        let unread: Vec<&str> = weights.names().filter(|name| !read.contains(name) && !is_spare(name)).collect();
        if !unread.is_empty() {
            let names = listed(unread.iter().take(SHOWN).map(|name| format!("`{name}`")));
            let more = if unread.len() > SHOWN { format!(" and {} more", unread.len() - SHOWN) } else { String::new() };
            self.warn(format!("{} has tensors that nothing reads: {names}{more}", self.files));
        }
        if self.adapting.is_none() && self.files.find(CONFIG_FILE)?.is_some() {
            let files = &self.files;
            self.warn(format!(
                "{files} has weights of its own, so its {CONFIG_FILE} applies only if named as the adapter"
            ));
        }
        Ok(())
    }

    pub(super) fn warn(&self, warning: String) {
        self.warnings.borrow_mut().push(warning);
    }

    /// Everything that may make the model differ from the published one. Ask once all of it has been read.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.files.warnings();
        warnings.extend(self.adapting.iter().flat_map(|adapting| adapting.adapter.warnings()).cloned());
        warnings.extend(self.opened.borrow().iter().flat_map(Config::warnings));
        warnings.extend_from_slice(&self.warnings.borrow());
        warnings
    }

    /// The network, if the model is for one of these tasks; else the refusal to do what `verb` says.
    pub(super) fn labeller(&self, tasks: &[Task], verb: &str) -> Result<&dyn Labeller> {
        let labeller = self.architecture.labeller().filter(|_| tasks.contains(&self.architecture.task()));
        labeller.ok_or_else(|| self.cannot(verb))
    }

    pub(super) fn cannot(&self, task: &str) -> Error {
        let (kind, can) = match self.architecture.task() {
            Task::Generate => ("a language model", "generate and chat"),
            Task::Rerank => ("a cross-encoder", "rerank"),
            Task::EmbedText => ("a text encoder without a classifier's head", "embed texts"),
            Task::ClassifyImage => ("an image classifier", "classify and embed images"),
            Task::ClassifyText => ("a text classifier with several labels", "classify texts"),
            Task::Tag => ("a token classifier", "tag"),
            Task::EmbedTextAndImage => {
                ("a model of images and texts", "embed both, and classify images by labels that it is given")
            }
            Task::EmbedImage => ("an image encoder without a classifier's head", "embed images"),
            Task::Transcribe => ("a speech model", "transcribe"),
        };
        error!(Unsupported, "{} cannot {task}: it is {kind}, which can {can}", self.files)
    }
}
