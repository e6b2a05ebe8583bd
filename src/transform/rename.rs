//! Renaming what diagrams share by name: symbols and params.

use std::collections::HashMap;

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper};
use crate::diagram::{Builder, Diagram};
use crate::error::{Result, bail, error, suggest};
use crate::types::{Dim, Fresh};

struct Identity;

impl Functor for Identity {
    fn map_op<'g>(&self, _: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(OpImage::verbatim())
    }
}

/// Maps each of these sizes that is a symbol to itself.
pub(super) fn unchanged(sizes: &[Dim]) -> HashMap<&'static str, Dim> {
    sizes.iter().flat_map(|size| size.symbols()).map(|symbol| (symbol, Dim::symbol(symbol))).collect()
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
        let is_computed = |symbol: &&str| self.graph().binds(symbol);
        let mut sizes = frame.sizes;
        if sizes.values().any(|size| size.symbols().iter().any(is_computed)) {
            sizes = self.graph().apart(sizes, &mut self.graph().fresh.clone());
        }
        Mapper::new(&Identity).diagram(&Builder::new(), self, &Frame { sizes, ..Frame::default() })
    }

    /// With these sizes for any of its symbols, computed ones too.
    pub(crate) fn renamed(&self, sizes: HashMap<&str, Dim>) -> Result<Diagram> {
        if sizes.is_empty() {
            return Ok(self.clone());
        }
        let g = Builder::for_image_of(self);
        Mapper::new(&Identity).diagram(&g, self, &Frame { sizes, ..Frame::default() })
    }

    /// Ready to be copied into a graph that takes its symbols from `fresh`: the sizes that it computes have new names,
    /// but for those that are `shared` with that graph.
    pub(crate) fn apart(&self, shared: &[Dim], fresh: &mut Fresh) -> Result<Diagram> {
        fresh.follow(self.graph().fresh);
        self.renamed(self.graph().apart(unchanged(shared), fresh))
    }

    /// Puts `scope` and a dot before every param's name, so that a second use of a diagram has weights of its own.
    pub fn scoped(&self, scope: &str) -> Result<Diagram> {
        Mapper::new(&Identity).diagram(&Builder::new(), self, &Frame { scope: scope.to_owned(), ..Frame::default() })
    }
}
