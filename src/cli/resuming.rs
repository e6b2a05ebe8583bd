//! What lets a command that trains be stopped and go on: its state file, and Ctrl-C.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use marline::train::Trainer;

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
        match (self.resume, path.exists()) {
            (true, false) => output::note(format_args!("there is no {} yet: starting afresh", path.display())),
            (false, true) => {
                output::warning(format_args!("{} will be replaced; --resume goes on from it", path.display()))
            }
            _ => {}
        }
        let trainer = trainer.state_file(&path).save_every(Duration::from_secs(self.save_every)).resume(self.resume);
        (trainer, Resumable { path, is_kept: self.state.is_some(), stop: StopRequest::listen() })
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
