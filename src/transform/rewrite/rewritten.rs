//! The outcome of rewriting: the diagram, what fired where, and the weights that go with it.

use std::fmt;
use std::sync::Arc;

use super::found::{Derivation, Derivations};
use crate::diagram::Diagram;
use crate::error::{Location, Result, ensure};
use crate::ops::source::Param;
use crate::tensor::Tensor;
use crate::weights::Weights;

/// What [`Diagram::rewrite_with_report`] gives.
#[derive(Clone)]
pub struct Rewritten {
    pub(super) diagram: Diagram,
    /// The diagram before, whose params' defaults stand in for weights that are missing.
    source: Diagram,
    firings: Vec<Firing>,
    derived: Arc<Derivations>,
}

/// One use of a rule. One within a definition counts once, however often that is called, unless rules ask for scopes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Firing {
    /// The rule's name.
    pub rule: String,
    /// The definition that it was used in; `None` for the diagram itself.
    pub definition: Option<String>,
    /// The wire that the match gave.
    pub wire: String,
    /// Where the last op of the match was written.
    pub location: Location,
}

impl Rewritten {
    pub(super) fn new(source: &Diagram, diagram: Diagram, firings: Vec<Firing>, derived: Derivations) -> Rewritten {
        Rewritten { diagram, source: source.clone(), firings, derived: Arc::new(derived) }
    }

    /// The new diagram.
    pub fn diagram(&self) -> &Diagram {
        &self.diagram
    }

    /// Each use of a rule, in order.
    pub fn firings(&self) -> &[Firing] {
        &self.firings
    }

    /// The weights of the new diagram, from those of the old: just what it reads, with the params that rules have
    /// [derived](super::Match::derive_param). Each tensor is computed when it is asked for.
    pub fn weights(&self, old: &Weights) -> Result<Weights> {
        let old = &self.source.with_defaults(old);
        let mut weights = Weights::new();
        for (name, ty) in self.diagram.graph().params() {
            let ty = match self.derived.get(name) {
                Some(derivation) => self.check_sources(derivation, old).map(|()| ty.clone())?,
                None => old.type_of(name)?,
            };
            let (derived, old, own) = (self.derived.clone(), old.clone(), name.clone());
            weights.insert_lazy(name, ty, Arc::new(move || value(&own, &derived, &old)));
        }
        Ok(weights)
    }

    fn check_sources(&self, derivation: &Derivation, old: &Weights) -> Result<()> {
        for Param { name, ty, .. } in &derivation.sources {
            if let Some(earlier) = self.derived.get(name) {
                self.check_sources(earlier, old)?;
                continue;
            }
            let stored = old.type_of(name)?;
            let fits = stored == *ty || stored.with_dtype(stored.dtype().widened()) == *ty || ty.sizes().is_none();
            ensure!(fits, Weights, "the param `{name}` is {ty}, but the weights hold {stored}");
        }
        Ok(())
    }
}

fn value(name: &str, derived: &Derivations, old: &Weights) -> Result<Tensor> {
    let Some(derivation) = derived.get(name) else { return old.get(name) };
    let sources = derivation.sources.iter().map(|source| value(&source.name, derived, old));
    (derivation.derive)(&sources.collect::<Result<Vec<_>>>()?)
}

impl fmt::Debug for Rewritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rewritten").field("firings", &self.firings).finish_non_exhaustive()
    }
}

/// ``silu at `gate` in `layer` (model.json, layer, op 7)``
impl fmt::Display for Firing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = self.definition.as_ref().map_or_else(String::new, |name| format!(" in `{name}`"));
        write!(f, "{} at `{}`{within} ({})", self.rule, self.wire, self.location)
    }
}
