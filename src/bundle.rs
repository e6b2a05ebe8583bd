//! A graph file together with the weights that it names, wherever they are.

use std::path::Path;

use crate::diagram::Diagram;
use crate::error::{Result, bail};
use crate::weights::Weights;

impl Diagram {
    /// Reads a graph file and opens its [own weights](Self::weights_location), ready for [`prepare`](Self::prepare).
    ///
    /// Weights on the Hub are downloaded if need be, which takes the `hub` feature.
    pub fn load_with_weights(path: impl AsRef<Path>) -> Result<(Diagram, Weights)> {
        let path = path.as_ref();
        let diagram = Diagram::load(path)?;
        let weights = match diagram.weights_location() {
            _ if diagram.graph().params().is_empty() => Weights::new(),
            #[cfg(feature = "hub")]
            Some(id) if id.starts_with("hf:") => crate::hub::Source::new(id).weights()?,
            #[cfg(not(feature = "hub"))]
            Some(id) if id.starts_with("hf:") => bail!(Unsupported, "the weights `{id}` need marline's `hub` feature"),
            Some(relative) => Weights::open(path.with_file_name(relative))?,
            None => bail!(Weights, "{} has params, but names no weights", path.display()),
        };
        Ok((diagram, weights))
    }
}
