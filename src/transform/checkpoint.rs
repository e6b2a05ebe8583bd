//! Marking calls whose inner wires a gradient computes again rather than keeps. The reverse sweep does the rest.

use std::collections::{BTreeSet, HashMap};

use crate::diagram::{Definition, Diagram};
use crate::error::{Result, bail, listed, suggest};
use crate::ops::Op;

impl Diagram {
    /// The same program with every call of these definitions, however deep, made a
    /// [checkpoint](crate::Scope::checkpoint): a gradient keeps the call's operands, and computes the rest again.
    ///
    /// ```
    /// use marline::{Builder, nn};
    /// let g = Builder::new();
    /// let layer = g.finish([("y", nn::linear(g.root(), g.input("x", "f32[n, 8]"), 8).gelu())])?.define("layer");
    /// let g = Builder::new();
    /// let y = (0..4).fold(g.input("x", "f32[n, 8]"), |x, index| g.root().at(index).call(&layer, &[x])[0]);
    /// let frugal = g.finish([("loss", y.sum(..))])?.checkpoint(&["layer"])?.grad("loss", &["0.weight"])?;
    /// # Ok::<(), marline::Error>(())
    /// ```
    pub fn checkpoint(&self, definitions: &[impl AsRef<str>]) -> Result<Diagram> {
        let names = Vec::from_iter(definitions.iter().map(AsRef::as_ref));
        let mut marker = Marker { names: &names, called: BTreeSet::new(), known: HashMap::new() };
        let marked = marker.diagram(self)?;
        let called = marker.called;
        if let Some(name) = names.iter().find(|&&name| !called.contains(name)) {
            let hint = match suggest(name, called.iter().map(String::as_str)) {
                _ if called.is_empty() => ": the diagram has no calls".to_owned(),
                nothing if nothing.is_empty() => format!("; there are calls of {}", listed(&called)),
                nearest => nearest,
            };
            bail!(Graph, "there is no call of `{name}`{hint}");
        }
        Ok(marked)
    }
}

struct Marker<'a> {
    names: &'a [&'a str],
    /// The names of all the definitions that have been seen in a call.
    called: BTreeSet<String>,
    /// The marked definitions, by the identity of the originals.
    known: HashMap<usize, Definition>,
}

impl Marker<'_> {
    fn diagram(&mut self, diagram: &Diagram) -> Result<Diagram> {
        let mut marked = diagram.clone();
        for op in marked.graph_mut().ops_mut().filter(|op| !op.definitions().is_empty()) {
            *op = op.with_definitions(|definition, _| self.definition(definition))?;
            if let Op::Invoke(call) = op {
                call.checkpoint |= self.names.contains(&call.definition.name());
                self.called.insert(call.definition.name().to_owned());
            }
        }
        Ok(marked)
    }

    /// A custom op's body is what identifies it, and so stays as it is.
    fn definition(&mut self, definition: &Definition) -> Result<Definition> {
        if definition.is_custom_op() || !definition.graph().has_definitions() {
            return Ok(definition.clone());
        }
        if let Some(known) = self.known.get(&definition.identity()) {
            return Ok(known.clone());
        }
        let marked = self.diagram(definition.diagram())?.define(definition.name());
        self.known.insert(definition.identity(), marked.clone());
        Ok(marked)
    }
}
