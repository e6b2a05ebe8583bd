//! What the digit classifiers' examples do with a classifier.

use std::path::Path;

use marline::{Diagram, Result};

use crate::score;

/// Writes the classifier's graph files to the folder that the command line names, or else lists them.
pub fn write_or_list(classifier: Diagram) -> Result<()> {
    for (name, diagram) in score::graph_files(classifier)? {
        match std::env::args_os().nth(1) {
            Some(folder) => diagram.save(Path::new(&folder).join(name))?,
            None => println!("{name}\n{diagram}"),
        }
    }
    Ok(())
}
