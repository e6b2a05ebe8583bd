//! An opened model: its files and settings, the way from those to a program, and what was left unread on the way.

use std::cell::RefCell;
use std::collections::HashSet;

use super::architectures::{Architecture, Imported, Labeller, text_settings};
use super::config::{Config, INERT};
use super::{Task, generation};
use crate::error::{Error, Result, error, listed};
use crate::hub::Files;
use crate::interpreter::check_weights;
use crate::{Backend, Diagram, Port, Program, Quantization, Weights};

pub(super) struct Checkpoint {
    pub(super) files: Files,
    pub(super) config: Config,
    pub(super) architecture: Architecture,
    quantization: Option<Quantization>,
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
    pub(super) fn open(files: Files, quantization: Option<Quantization>) -> Result<Checkpoint> {
        let config = text_settings(Config::require(&files, "config.json")?)?;
        let architecture = Architecture::read(&config)?;
        Ok(Checkpoint::new(files, config, architecture, quantization))
    }

    /// A text encoder that has an ONNX graph and no other weights is imported; any other model is opened.
    pub(super) fn open_or_import(files: Files, quantization: Option<Quantization>) -> Result<Checkpoint> {
        let config = Config::optional(&files, "config.json")?;
        let graph = if Imported::may_be_encoder(&config)? { files.lone_onnx_graph()? } else { None };
        let Some(path) = graph else { return Checkpoint::open(files, quantization) };
        let architecture = Architecture::Imported(Imported::open(&path, &config)?);
        Ok(Checkpoint::new(files, config, architecture, quantization))
    }

    fn new(files: Files, config: Config, architecture: Architecture, quantization: Option<Quantization>) -> Checkpoint {
        config.ignore(INERT);
        config.ignore(generation::SETTINGS);
        Checkpoint {
            architecture,
            opened: RefCell::new(vec![config.clone()]),
            added: RefCell::default(),
            // A GGUF file's rotary settings, and layers that only guess ahead.
            spare: RefCell::new(vec!["rope_freqs.", "rope_factors_", "mtp."]),
            warnings: RefCell::default(),
            files,
            config,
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

    /// The diagram that `describe` makes for the checkpoint's weights, checked against them and quantized if asked.
    pub(super) fn build(&self, describe: impl FnOnce(&Weights) -> Result<Diagram>) -> Result<(Diagram, Weights)> {
        let mut weights = match &self.architecture {
            Architecture::Imported(graph) => graph.weights.clone(),
            Architecture::Decoder(decoder) => decoder.arrange(self.files.weights()?)?,
            _ => self.files.weights()?,
        };
        let added = self.added.borrow();
        for name in added.names() {
            weights.insert(name, added.get(name)?);
        }
        let diagram = describe(&weights)?;
        check_weights(&diagram, &weights).map_err(|error| error.note(format!("in the checkpoint {}", self.files)))?;
        self.warn_of_unread_tensors(&diagram, &weights)?;
        let (diagram, weights) =
            if self.has_blocks() { diagram.on_stored_blocks(&weights)? } else { (diagram, weights) };
        match self.quantization {
            Some(quantization) => diagram.quantize(&weights, quantization),
            None => Ok((diagram, weights)),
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
        if self.files.find("adapter_config.json")?.is_some() {
            self.warn(format!("the adapter in adapter_config.json of {} is not applied; merge it first", self.files));
        }
        Ok(())
    }

    pub(super) fn warn(&self, warning: String) {
        self.warnings.borrow_mut().push(warning);
    }

    /// Everything that may make the model differ from the published one. Ask once all of it has been read.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.files.warnings();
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
            Task::Embed => ("a text encoder without a classifier's head", "embed texts"),
            Task::Classify => ("an image classifier", "classify and embed images"),
            Task::ClassifyText => ("a text classifier with several labels", "classify texts"),
            Task::Tag => ("a token classifier", "tag"),
            Task::EmbedBoth => {
                ("a model of images and texts", "embed both, and classify images by labels that it is given")
            }
            Task::EmbedImage => ("an image encoder without a classifier's head", "embed images"),
            Task::Transcribe => ("a speech model", "transcribe"),
        };
        error!(Unsupported, "{} cannot {task}: it is {kind}, which can {can}", self.files)
    }
}
