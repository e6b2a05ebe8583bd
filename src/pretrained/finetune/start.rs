//! From a fine-tuning's settings and examples to a run.

use std::path::Path;
use std::time::Duration;

use super::example::Example;
use super::objective::Objective;
use super::rows::{self, Row};
use super::run::{Finetuning, Plan, STATE_FILE};
use super::{Finetune, classifier, language};
use crate::error::{bail, ensure};
use crate::lora::{Adapter, CONFIG_FILE, Lora};
use crate::pretrained::architectures::{Architecture, Head};
use crate::pretrained::checkpoint::Checkpoint;
use crate::train::{Decay, Optimizer, Trainer};
use crate::{Backend, Result};

impl Finetune {
    /// Does the whole run, and leaves the adapter in the folder.
    pub fn fit<B: Backend + Clone>(
        &self,
        backend: B,
        examples: &[Example],
        folder: impl AsRef<Path>,
    ) -> Result<Adapter> {
        let mut run = self.start(backend, examples, folder)?;
        while run.step()?.is_some() {}
        run.save()?;
        run.adapter()
    }

    /// A run to step through. A folder that holds an adapter or a model is refused, unless its run is resumed.
    pub fn start<B: Backend + Clone>(
        &self,
        backend: B,
        examples: &[Example],
        folder: impl AsRef<Path>,
    ) -> Result<Finetuning<B>> {
        let folder = folder.as_ref();
        self.check(folder)?;
        let (parts, source) = self.model.parts()?;
        let mut checkpoint = Checkpoint::open(parts)?;
        let mut objective = self.objective(&mut checkpoint, examples)?;
        let (base, revision) = source.recorded();
        objective.adapter = objective.adapter.with_base_model(&base);
        objective.adapter.set("revision", revision);

        let mut warnings = checkpoint.warnings();
        let [rows, held_out] = self.split(&objective, examples, &mut warnings)?;
        let Finetune { batch_size, accumulate, seed, save_every, .. } = *self;
        let per_epoch = rows.len().div_ceil(batch_size).div_ceil(accumulate) as u64;
        let steps = self.steps.unwrap_or(per_epoch.saturating_mul(self.epochs as u64));
        let trainer = self.trainer(&objective, per_epoch).steps(steps).state_file(folder.join(STATE_FILE));
        // The folder that the model is in may move.
        let trainer = trainer
            .with_fact("model", Path::new(&base).file_name().unwrap_or_default().to_string_lossy())
            .with_fact("quantization", self.model.quantization().map(|format| format!("{format:?}")))
            .with_fact("data checksum", rows::checksum(&rows, &objective.labels));
        let plan = Plan { rows, held_out, batch_size, accumulate, per_epoch, steps, seed, save_every };
        Finetuning::new(backend, &trainer, objective, plan, folder, warnings)
    }

    fn check(&self, folder: &Path) -> Result<()> {
        let validation = self.validation;
        ensure!((0.0..1.0).contains(&validation), Attribute, "cannot hold out a share of {validation}: use 0 up to 1");
        ensure!(self.batch_size > 0 && self.accumulate > 0, Attribute, "a step needs at least one example");
        ensure!(self.max_tokens > 0, Attribute, "an example needs at least one token");
        let has = |file: &str| folder.join(file).exists();
        let name = folder.display();
        ensure!(!folder.is_file(), Io, "{name} is a file, and an adapter needs a folder");
        ensure!(!has("config.json"), Io, "{name} holds a model; name another folder for the adapter");
        match has(STATE_FILE) {
            true => ensure!(self.resumes, Io, "{name} holds an earlier run; resume it, or name another folder"),
            false => {
                ensure!(!has(CONFIG_FILE), Io, "{name} holds an adapter with no run to resume; name another folder")
            }
        }
        Ok(())
    }

    /// The first example says what is to be learnt.
    fn objective(&self, checkpoint: &mut Checkpoint, examples: &[Example]) -> Result<Objective> {
        let Some(first) = examples.first() else { bail!(Input, "there are no examples") };
        if let Some(adapting) = &checkpoint.adapting {
            ensure!(!adapting.is_merged, Attribute, "an adapter that is merged cannot be trained; write it out first");
            ensure!(
                self.lora.is_none(),
                Attribute,
                "the adapter {} has its rank and its layers already",
                adapting.files
            );
        }
        let lora = self.lora.clone().unwrap_or_else(|| Lora::new(8)).seed(self.seed);
        if first.label().is_none() {
            return match &checkpoint.architecture {
                Architecture::Decoder(decoder) if !decoder.is_two_way() => {
                    language::objective(checkpoint, decoder.as_ref(), &lora, self.max_tokens)
                }
                _ => Err(checkpoint.cannot("learn to write").note("texts with no label need a decoder-only model")),
            };
        }
        let Architecture::Encoder(encoder) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("learn labels").note("labelled texts need a text encoder, such as BERT"));
        };
        if let Some((index, other)) = examples.iter().enumerate().find(|(_, example)| example.label().is_none()) {
            return Err(other.blame(index, classifier::unlabelled()));
        }
        let labels = classifier::labels(checkpoint, encoder, examples.iter().filter_map(Example::label))?;
        if let Architecture::Encoder(encoder) = &mut checkpoint.architecture {
            encoder.head = Head::Sequence(labels.names.len());
        }
        classifier::objective(checkpoint, labels, &lora, self.max_tokens, self.seed)
    }

    /// The rows to train on, and those to score. An example's rows stay together.
    fn split(&self, objective: &Objective, examples: &[Example], warnings: &mut Vec<String>) -> Result<[Vec<Row>; 2]> {
        let rows_of = |examples: &[Example]| -> Result<Vec<Vec<Row>>> {
            let own = |(index, example): (usize, &Example)| {
                example.check().and_then(|()| (objective.rows_of)(example)).map_err(|cause| example.blame(index, cause))
            };
            examples.iter().enumerate().map(own).collect()
        };
        let mut parts = [rows_of(examples)?, rows_of(self.held_out.as_deref().unwrap_or_default())?];
        let count = parts[0].len() + parts[1].len();
        let limit = objective.max_tokens;
        let cut = parts.iter().flatten().filter(|rows| rows.iter().any(|row| row.is_cut)).count();
        for part in &mut parts {
            part.iter_mut().for_each(|rows| rows.retain(|row| !row.answers.is_empty()));
            part.retain(|rows| !rows.is_empty());
        }
        let left_out = count - parts[0].len() - parts[1].len();
        ensure!(!parts[0].is_empty(), Input, "no example has anything to learn within its first {limit} tokens");
        if cut > 0 {
            warnings.push(format!("{cut} of {count} examples are cut to {limit} tokens"));
        }
        if left_out > 0 {
            warnings.push(format!("{left_out} of {count} examples have nothing to learn that early, and are left out"));
        }
        if self.held_out.is_none() {
            let [training, held_out] = &mut parts;
            fastrand::Rng::with_seed(self.seed).shuffle(training);
            *held_out = training.split_off(training.len() - (training.len() as f64 * self.validation) as usize);
        }
        Ok(parts.map(|part| part.into_iter().flatten().collect()))
    }

    fn trainer(&self, objective: &Objective, per_epoch: u64) -> Trainer {
        const LONGEST_WARM_UP: u64 = 100;
        let usual_rate = if objective.labels.is_empty() { 2e-4 } else { 5e-4 };
        let mut trainer = Trainer::new(&objective.diagram, "loss")
            .weighted_by("answers")
            .optimizer(Optimizer::adamw().weight_decay(0.0))
            .learning_rate(self.learning_rate.unwrap_or(usual_rate))
            .warmup(self.warmup.unwrap_or(per_epoch.div_ceil(10).min(LONGEST_WARM_UP)))
            .decay(Decay::Cosine)
            .clip_norm(1.0)
            .accumulate(self.accumulate)
            .seed(self.seed)
            // The run saves, so that the adapter is written with the state.
            .save_every(Duration::MAX)
            .resume(self.resumes)
            .with_fact("batch size", self.batch_size);
        for key in ["r", "lora_alpha", "use_rslora", "lora_dropout"] {
            trainer = trainer.with_fact(key, objective.adapter.setting(key).clone());
        }
        trainer.adapter(&objective.adapter)
    }
}
