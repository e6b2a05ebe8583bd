//! `marline completions`

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::failure::Outcome;
use crate::cli::{Cli, output};

/// Print a script that completes marline's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline completions bash > ~/.local/share/bash-completion/completions/marline")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args) -> Outcome {
    // Into memory first, since the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "marline", &mut script);
    output::stream(|out| out.write_all(&script))
}
