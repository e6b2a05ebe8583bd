//! The diagrams that have no boxes, which make diagrams a symmetric monoidal category with copying and discarding.

use super::{Diagram, Graph, PortLabel};
use crate::error::{Result, bail};
use crate::types::Type;

impl Diagram {
    /// A diagram with no boxes, whose output `i` is input `outputs[i]`: any mix of swapping, copying and discarding.
    pub fn wiring(inputs: &[Type], outputs: &[usize]) -> Result<Diagram> {
        let mut graph = Graph::new();
        for (index, ty) in inputs.iter().enumerate() {
            graph.add_input(PortLabel::named(&format!("x{index}")), ty.clone())?;
        }
        for (index, &input) in outputs.iter().enumerate() {
            let Some(&wire) = graph.sources().get(input) else {
                bail!(Arity, "cannot wire input {input} to an output: there are {} inputs", inputs.len())
            };
            graph.add_output(PortLabel::named(&format!("y{index}")), wire);
        }
        Ok(Diagram::new(graph))
    }

    /// `A → A`: passes each wire through.
    pub fn identity(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &Vec::from_iter(0..types.len()))
    }

    /// `A ⊗ B → B ⊗ A`.
    pub fn swap(a: &[Type], b: &[Type]) -> Result<Diagram> {
        Diagram::wiring(&[a, b].concat(), &Vec::from_iter((a.len()..a.len() + b.len()).chain(0..a.len())))
    }

    /// `A → A ⊗ A`.
    pub fn copy(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &Vec::from_iter((0..types.len()).chain(0..types.len())))
    }

    /// `A → I`: takes the wires and gives nothing.
    pub fn discard(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &[])
    }
}
