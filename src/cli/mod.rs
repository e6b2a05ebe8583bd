//! The command line: a file for each command, and the pieces that they share.

mod compute;
mod cost;
mod failure;
mod graph;
mod inputs;
mod model;
mod output;
mod progress;
mod random;
mod sampling;
mod texts;

mod bench;
mod chat;
mod check;
mod classify;
mod completions;
mod draw;
mod embed;
mod export;
mod generate;
mod grad;
mod import;
mod rerank;
mod run;
mod show;
mod train;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::{Failure, Outcome};

/// Checks, draws and runs tensor programs written as typed string diagrams.
#[derive(Parser)]
#[command(name = "marline", version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "Example:
  marline run model.json --input x='[[1, 2], [3, 4]]'

Exit status: 0 done, 1 the graph, data or model is at fault, 2 the call is.";

/// Each command is a module with `Args`, whose doc comment and `after_help` are its help, and `fn run(Args) -> Outcome`.
macro_rules! commands {
    ($($variant:ident $module:ident,)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($variant($module::Args),)*
        }

        fn run(command: Command) -> Outcome {
            match command {
                $(Command::$variant(args) => $module::run(args),)*
            }
        }
    };
}

commands! {
    Check check,
    Show show,
    Run run,
    Bench bench,
    Verify verify,
    Draw draw,
    Import import,
    Export export,
    Generate generate,
    Chat chat,
    Embed embed,
    Rerank rerank,
    Classify classify,
    Grad grad,
    Train train,
    Completions completions,
}

pub fn main() -> ExitCode {
    run(Cli::parse().command).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
