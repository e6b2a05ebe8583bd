//! What lets a command that trains be stopped and go on: its state file, and Ctrl-C.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use marline::train::Trainer;
use marline::{ErrorKind, Weights};

use super::failure::{Failure, Outcome};
use super::interrupt::{self, StopRequest};
use super::output;
use super::parse::file_with;

#[derive(clap::Args)]
pub struct ResumingArgs {
    /// Go on from the saved state, to the same bits as a run that never stopped
    #[arg(long)]
    resume: bool,
    /// Keep the run's state here, even when it ends [default: beside the output, until it ends]
    #[arg(long, value_name = "FILE", value_parser = |text: &str| file_with(text, &["safetensors"]))]
    state: Option<PathBuf>,
    /// The time between saves of the state
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    save_every: u64,
}

/// A run's state file, and the signal that has asked it to stop, if one has.
pub struct Resumable {
    pub path: PathBuf,
    is_kept: bool,
    stop: StopRequest,
}

impl ResumingArgs {
    /// The trainer with its state file, for a run that makes `output`.
    pub fn apply(&self, trainer: Trainer, output: &Path) -> (Trainer, Resumable) {
        let path = self.state.clone().unwrap_or_else(|| output.with_extension("state.safetensors"));
        if self.resume && !path.exists() {
            output::note(format_args!("there is no {} yet: starting afresh", path.display()));
        }
        let trainer = trainer.state_file(&path).save_every(Duration::from_secs(self.save_every)).resume(self.resume);
        (trainer, Resumable { path, is_kept: self.state.is_some(), stop: StopRequest::listen() })
    }

    /// The trainer refuses to replace an earlier run. One at the default path, which nobody asked for, must not stand
    /// in the way of starting afresh, so it moves to a free name.
    pub fn set_earlier_run_aside(&self, path: &Path) -> Outcome {
        let holds_a_run = || Weights::open(path).is_ok_and(|saved| saved.contains("run"));
        if self.resume || self.state.is_some() || !holds_a_run() {
            return Ok(());
        }
        let mut names = (1u64..).map(|number| path.with_extension(format!("{number}.safetensors")));
        let aside = names.find(|name| !name.exists()).unwrap_or_default();
        let failed = |cause| Failure::fault(ErrorKind::Io, format!("cannot move {}: {cause}", path.display()));
        std::fs::rename(path, &aside).map_err(failed)?;
        output::warning(format_args!("an earlier run is unfinished; `--resume --state {}` goes on", aside.display()));
        Ok(())
    }
}

impl Resumable {
    /// What to do after a step.
    pub fn flow(&self) -> ControlFlow<()> {
        if self.stop.signal().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Once the state is saved, ends the process as the signal would have.
    pub fn stop_if_asked(&self) {
        if let Some(signal) = self.stop.signal() {
            output::note(format_args!("saved {}; the same command with --resume goes on", self.path.display()));
            interrupt::stop(signal);
        }
    }

    /// Once the output is written, the state is needed only if it was asked for.
    pub fn finish(self) {
        if !self.is_kept
            && let Err(cause) = std::fs::remove_file(&self.path)
        {
            output::warning(format_args!("cannot remove {}: {cause}", self.path.display()));
        }
    }
}
