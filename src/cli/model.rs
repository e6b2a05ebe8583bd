//! The arguments that name a published model.

use std::path::PathBuf;

use marline::pretrained::Model;

use super::progress;

#[derive(clap::Args)]
pub struct Named {
    /// A Hugging Face id, or a folder in that layout
    #[arg(value_name = "MODEL")]
    pub model: PathBuf,
    /// A branch, tag or commit of the model on the Hub
    #[arg(long)]
    pub revision: Option<String>,
}

impl Named {
    pub fn model(&self) -> Model {
        Model::new(
            self.revision.iter().fold(progress::source(&self.model), |source, revision| source.revision(revision)),
        )
    }
}
