//! What a pass has made of the definitions that it met.

use std::cell::Cell;
use std::collections::HashMap;

use crate::diagram::Definition;

/// A new image is compared with this many earlier ones, which keeps a pass linear when all differ.
const MOST_COMPARED: usize = 8;

/// A definition is translated once for all its calls, unless a rule asks for the scope, which differs from call to
/// call. Then each call has its own translation, and those that come out equal are one definition again.
#[derive(Default)]
pub(super) struct DefinitionImages {
    /// By the identity of the original.
    known: HashMap<usize, Known>,
    scope_was_read: Cell<bool>,
}

struct Known {
    /// Held so that no other definition can take its identity.
    _original: Definition,
    images: Vec<Definition>,
    suits_every_call: bool,
}

/// The state to go back to when a definition has been translated.
pub(super) struct Begun {
    scope_was_read: bool,
}

impl DefinitionImages {
    /// To be set by whatever tells a rule its scope.
    pub fn scope_was_read(&self) -> &Cell<bool> {
        &self.scope_was_read
    }

    pub fn get(&self, original: &Definition) -> Option<Definition> {
        let known = self.known.get(&original.identity()).filter(|known| known.suits_every_call)?;
        known.images.last().cloned()
    }

    pub fn begin(&self) -> Begun {
        Begun { scope_was_read: self.scope_was_read.replace(false) }
    }

    /// Gives the definition to call: `image`, or an earlier one that equals it.
    pub fn end(&mut self, begun: Begun, original: &Definition, image: Definition) -> Definition {
        let suits_every_call = !self.scope_was_read.get();
        self.scope_was_read.set(begun.scope_was_read || !suits_every_call);
        let fresh = || Known { _original: original.clone(), images: Vec::new(), suits_every_call };
        let images = &mut self.known.entry(original.identity()).or_insert_with(fresh).images;
        if let Some(equal) = images.iter().rev().take(MOST_COMPARED).find(|&earlier| *earlier == image) {
            return equal.clone();
        }
        images.push(image.clone());
        image
    }
}
