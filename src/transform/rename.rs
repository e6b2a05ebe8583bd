//! Renaming what diagrams share by name: symbols and params.

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper};
use crate::diagram::{Builder, Diagram};
use crate::error::{Result, bail, error, suggest};
use crate::types::Dim;

struct Identity;

impl Functor for Identity {
    fn map_op<'g>(&self, _: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(OpImage::verbatim())
    }
}

impl Diagram {
    /// Replaces symbols by dims, all at once, and checks the result: `diagram.substitute([("batch", 8)])`.
    pub fn substitute<'a>(&self, sizes: impl IntoIterator<Item = (&'a str, impl Into<Dim>)>) -> Result<Diagram> {
        let frame = Frame {
            sizes: sizes.into_iter().map(|(symbol, size)| (symbol, size.into())).collect(),
            ..Frame::default()
        };
        let symbols = self.symbols();
        if let Some(unknown) = frame.sizes.keys().filter(|symbol| !symbols.iter().any(|own| own == *symbol)).min() {
            bail!(
                Shape,
                "the diagram has no symbol `{unknown}`{}",
                suggest(unknown, symbols.iter().map(String::as_str))
            );
        }
        for (label, _) in self.graph().boxes() {
            let mut conditions =
                label.conditions.iter().map(|each| each.substitute(&|symbol| frame.sizes.get(symbol).copied()));
            if let Some(broken) = conditions.find(|condition| condition.decide() == Some(false)) {
                return Err(
                    error!(Shape, "{}, but {broken} is false", broken.reason()).at(label.origin.location.clone())
                );
            }
        }
        Mapper::new(&Identity).diagram(&Builder::new(), self, &frame)
    }

    /// Puts `scope` and a dot before every param's name, so that a second use of a diagram has weights of its own.
    pub fn scoped(&self, scope: &str) -> Result<Diagram> {
        Mapper::new(&Identity).diagram(&Builder::new(), self, &Frame { scope: scope.to_owned(), ..Frame::default() })
    }
}
