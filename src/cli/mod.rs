//! The command line: `commands`, and beside it the pieces that they share.

mod commands;
mod compute;
mod conversation;
mod cost;
mod engine;
mod examples;
mod failure;
mod graph;
mod inputs;
mod interrupt;
mod job;
mod json_line;
mod json_rows;
mod language;
mod model;
mod output;
mod overwrite;
mod parse;
mod progress;
mod random;
mod resuming;
mod save;
#[cfg(feature = "serve")]
mod server;
mod text_file;
mod texts;
mod transcripts;
mod windows;

use std::ffi::OsString;

use clap::Parser;

use commands::Command;
use failure::Failure;

/// Check, draw, train and run tensor programs written as typed string diagrams, and run published models
#[derive(Parser)]
#[command(name = "marline", version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "Example:
  marline run model.json --input x='[[1, 2], [3, 4]]'

Exit status: 0 done, 1 the graph, data or model is at fault, 2 the call is.";

/// Gives the exit status. The first argument is the program's name.
pub fn run(arguments: Vec<OsString>) -> u8 {
    interrupt::clean_up_on_signals();
    let (status, message) = match commands::run(Cli::parse_from(arguments).command) {
        Ok(()) | Err(Failure::ClosedPipe) => return 0,
        Err(Failure::Fault(error)) => (1, error.to_string()),
        Err(Failure::Usage(message)) => (2, message),
    };
    output::error(message);
    status
}
