//! Applying a functor: the walk over a diagram's boxes, and the checks on what its rules give.

use std::collections::HashMap;

use super::functor::{Choice, Functor, OpImage, SourceOp};
use crate::diagram::{Builder, Definition, Diagram, Graph, Label, Origin, Wire, scoped_name};
use crate::error::{Result, bail, ensure, error, listed};
use crate::ops::control::{Call, If, Scan};
use crate::ops::{Level, Op};
use crate::types::{Allowance, Dim, Type};

impl Diagram {
    /// The checked image of this diagram under a functor, or an error that names the rule at fault.
    pub fn map(&self, functor: &dyn Functor) -> Result<Diagram> {
        let g = if self.graph().unconditional { Builder::unconditional() } else { Builder::new() };
        Mapper::new(functor).diagram(&g, self, &Frame::default())
    }
}

/// How the boxes of one diagram are read: within a scope, with symbols replaced, or on behalf of another box.
#[derive(Default)]
pub(super) struct Frame<'a> {
    pub scope: String,
    pub sizes: HashMap<&'a str, Dim>,
    pub origin: Option<Origin>,
}

impl Frame<'_> {
    fn ty(&self, ty: &Type) -> Type {
        if self.sizes.is_empty() { ty.clone() } else { ty.substitute(&|symbol| self.sizes.get(symbol).copied()) }
    }

    fn op(&self, op: &Op) -> Op {
        op.substitute(&|symbol| self.sizes.get(symbol).copied()).scoped(&self.scope)
    }
}

/// For each wire of the source, the wires that stand for it.
type Bundles<'g> = Vec<Vec<Wire<'g>>>;

pub(super) struct Mapper<'f> {
    functor: &'f dyn Functor,
    /// Each definition met so far and its image, by the identity of the former.
    images: HashMap<usize, (Definition, Definition)>,
    /// Whether to leave out boxes that no output depends on.
    pub prunes: bool,
}

impl<'f> Mapper<'f> {
    pub fn new(functor: &'f dyn Functor) -> Self {
        Mapper { functor, images: HashMap::new(), prunes: false }
    }

    pub fn diagram(&mut self, g: &Builder, diagram: &Diagram, frame: &Frame) -> Result<Diagram> {
        let (source, functor) = (diagram.graph(), self.functor);
        let (mut inputs, mut outputs, mut metas) = (Vec::new(), Vec::new(), Vec::new());
        for (port, &wire) in source.inputs.iter().zip(&source.open.sources) {
            let types = functor.map_type(&frame.ty(source.ty(wire)));
            let input =
                |(index, ty): (usize, &Type)| g.input(&functor.port_name(&port.name, index, types.len()), ty.clone());
            inputs.push(types.iter().enumerate().map(input).collect());
            metas.extend(types.iter().map(|_| port.meta.clone()));
        }
        g.status()?;
        let images = Allowance::default().pay_for(|| self.splice(g, source, inputs, frame))?;
        for (port, wires) in source.outputs.iter().zip(images) {
            outputs.extend(
                wires
                    .iter()
                    .enumerate()
                    .map(|(index, &wire)| (functor.port_name(&port.name, index, wires.len()), wire)),
            );
            metas.extend(wires.iter().map(|_| port.meta.clone()));
        }
        let mut image = g.finish(outputs)?;
        let graph = image.graph_mut();
        graph.inputs.iter_mut().chain(&mut graph.outputs).zip(metas).for_each(|(port, meta)| port.meta = meta);
        graph.file = source.file.clone();
        Ok(image)
    }

    /// Adds the images of all the boxes of `source` to `g`.
    fn splice<'g>(
        &mut self,
        g: &'g Builder,
        source: &Graph,
        inputs: Bundles<'g>,
        frame: &Frame,
    ) -> Result<Bundles<'g>> {
        let mut images = vec![Vec::new(); source.names.len()];
        source.open.sources.iter().zip(inputs).for_each(|(wire, bundle)| images[wire.0] = bundle);
        let live = self.prunes.then(|| source.live_wires());
        for (label, edge) in source.boxes() {
            if live.as_ref().is_some_and(|live| !edge.targets.iter().any(|wire| live[wire.0])) {
                continue;
            }
            let types = |wires: &[_]| wires.iter().map(|&wire| frame.ty(source.ty(wire))).collect::<Vec<_>>();
            let operands: Bundles = edge.sources.iter().map(|wire| images[wire.0].clone()).collect();
            let (op, operand_types, result_types) =
                (&frame.op(&label.op), &types(&edge.sources), &types(&edge.targets));
            let origin = frame.origin.as_ref().unwrap_or(&label.origin);
            let outer = g.set_origin(Some(origin.clone()));
            let results =
                self.image(&SourceOp { g, op, operands: &operands, operand_types, result_types }, label, origin);
            g.set_origin(outer);
            for (wire, bundle) in edge.targets.iter().zip(results.map_err(|cause| cause.at(origin.location.clone()))?) {
                for (index, image) in bundle.iter().enumerate().filter(|_| frame.origin.is_none()) {
                    if let Some(name) = &source.names[wire.0] {
                        image.named(&self.functor.port_name(&scoped_name(&frame.scope, name), index, bundle.len()));
                    }
                }
                images[wire.0] = bundle;
            }
        }
        Ok(source.open.targets.iter().map(|wire| images[wire.0].clone()).collect())
    }

    fn image<'g>(&mut self, source: &SourceOp<'_, 'g>, label: &Label, origin: &Origin) -> Result<Bundles<'g>> {
        let (g, op, name) = (source.g, source.op, source.name());
        let choice = self.functor.map_op(source).and_then(|OpImage(choice)| g.status().map(|()| choice));
        let choice = choice.map_err(|cause| cause.note(format!("in the functor's rule for `{name}`")))?;
        let wanted: Vec<Vec<Type>> = source.result_types.iter().map(|ty| self.functor.map_type(ty)).collect();
        let wires = match (choice, op) {
            (Choice::Wires(wires), _) => wires,
            (Choice::Verbatim, _) => self.keep(source, op.clone(), label, &wanted)?,
            (Choice::Inline, Op::Call(Call { definition, scope })) => {
                let frame = Frame { scope: scope.clone(), sizes: definition.bind(source.operand_types), origin: None };
                let results = self.splice(g, definition.graph(), source.operands.to_vec(), &frame)?;
                results.concat()
            }
            (_, Op::Call(_) | Op::If(_) | Op::Scan(_)) => {
                let control = self.control(source)?;
                self.keep(source, control, label, &wanted)?
            }
            (Choice::Keep, _) => self.keep(source, op.clone(), label, &wanted)?,
            (choice, _)
                if op.level() == Level::Derived || op.level() == Level::Basic && matches!(choice, Choice::Lower) =>
            {
                let expansion = op.expansion(source.operand_types, source.result_types)?;
                let frame = Frame { origin: Some(origin.clone()), ..Frame::default() };
                self.splice(g, expansion.graph(), source.operands.to_vec(), &frame)?.concat()
            }
            _ => {
                let mut types = source.operand_types.iter().chain(source.result_types);
                if let Some(changed) = types.find(|&ty| self.functor.map_type(ty) != [ty.clone()]) {
                    let within = if origin.op == name {
                        String::new()
                    } else {
                        format!(" (in the definition of `{}`)", origin.op)
                    };
                    bail!(Functor, "the functor changes the type {changed}, but has no rule for `{name}`{within}");
                }
                self.keep(source, op.clone(), label, &wanted)?
            }
        };
        g.status()?;
        let (gave, needs) = (wires.iter().map(|wire| wire.ty()).collect::<Vec<_>>(), wanted.concat());
        let own = wires.iter().all(|wire| std::ptr::eq(wire.builder(), g));
        ensure!(own, Functor, "the functor's rule for `{name}` gives a wire of another builder");
        ensure!(
            gave == needs,
            Functor,
            "the functor's rule for `{name}` gives ({}), not ({})",
            listed(&gave),
            listed(&needs)
        );
        let mut wires = wires.into_iter();
        Ok(wanted.iter().map(|bundle| wires.by_ref().take(bundle.len()).collect()).collect())
    }

    fn keep<'g>(
        &self,
        source: &SourceOp<'_, 'g>,
        op: Op,
        label: &Label,
        wanted: &[Vec<Type>],
    ) -> Result<Vec<Wire<'g>>> {
        let (g, wanted) = (source.g, wanted.concat());
        let before = g.with_graph(|graph| graph.boxes().len());
        let wires = g.push_many(op, &source.operands.concat(), wanted.len());
        g.with_graph(|graph| {
            let is_new = graph.boxes().len() > before;
            if let Some(added) = graph.last_label().filter(|_| is_new) {
                added.meta = label.meta.clone();
            }
        });
        // With symbols replaced, a rule may reach the same size by other arithmetic.
        let restated = |(&wire, ty): (&Wire<'g>, &Type)| {
            if wire.dtype() == ty.dtype() && wire.rank() == ty.rank() { wire.conform(ty) } else { wire }
        };
        let wires = wires.iter().zip(&wanted).map(restated).collect();
        g.status().map(|()| wires)
    }

    /// A `call`, `if` or `scan` of the images of its definitions.
    fn control(&mut self, source: &SourceOp) -> Result<Op> {
        Ok(match source.op.clone() {
            Op::Call(call) => Call { definition: self.definition(&call.definition)?, ..call }.into(),
            Op::If(branch) => {
                let [_] = source.operands[0][..] else {
                    return Err(error!(
                        Functor,
                        "the functor turns the condition of an `if` into several wires, and has no rule for `if`"
                    ));
                };
                If { then: self.definition(&branch.then)?, otherwise: self.definition(&branch.otherwise)?, ..branch }
                    .into()
            }
            Op::Scan(scan) => {
                let carries = source.operands[..scan.carries as usize].concat().len() as i64;
                Scan { body: self.definition(&scan.body)?, carries, ..scan }.into()
            }
            other => other,
        })
    }

    fn definition(&mut self, definition: &Definition) -> Result<Definition> {
        if let Some((_, image)) = self.images.get(&definition.identity()) {
            return Ok(image.clone());
        }
        let image = self.diagram(&Builder::new(), definition.diagram(), &Frame::default())?.define(definition.name());
        self.images.insert(definition.identity(), (definition.clone(), image.clone()));
        Ok(image)
    }
}
