//! A module for each command, with `Args`, whose doc comment and `after_help` are its help, and `run`.

mod bench;
mod chat;
mod check;
mod classify;
mod completions;
mod draw;
mod embed;
mod export;
mod finetune;
mod generate;
mod grad;
mod import;
mod merge;
mod quantize;
mod rerank;
mod rewrite;
mod run;
#[cfg(feature = "serve")]
mod serve;
mod show;
mod tag;
mod train;
mod transcribe;
mod verify;

use super::failure::Outcome;

macro_rules! commands {
    ($($(#[$only:meta])? $variant:ident $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$only])? $variant($module::Args),)*
        }

        pub fn run(command: Command) -> Outcome {
            match command {
                $($(#[$only])? Command::$variant(args) => $module::run(args),)*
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
    Tag tag,
    Transcribe transcribe,
    #[cfg(feature = "serve")]
    Serve serve,
    Rewrite rewrite,
    Quantize quantize,
    Grad grad,
    Train train,
    Finetune finetune,
    Merge merge,
    Completions completions,
}
