//! Applying a functor: the walk over a diagram's boxes, and the checks on what its rules give.

use std::collections::HashMap;

use super::definitions::DefinitionImages;
use super::functor::{Choice, Functor, OpImage, SourceOp};
use super::rename::unchanged;
use crate::diagram::{Builder, Definition, Diagram, Graph, Operation, Origin, Wire, scoped_name};
use crate::error::{Result, bail, ensure, listed};
use crate::ops::{Level, Op};
use crate::types::{Allowance, Dim, Type};

impl Diagram {
    /// The checked image of this diagram under a functor, or an error that names the rule at fault.
    pub fn map(&self, functor: &dyn Functor) -> Result<Diagram> {
        let g = Builder::for_image_of(self);
        Mapper::new(functor).diagram(&g, self, &Frame::default())
    }
}

/// How the boxes of one diagram are read: within a scope, with symbols replaced, or on behalf of another box.
#[derive(Debug, Default)]
pub(super) struct Frame<'a> {
    /// The scope of the calls around the diagram that stay calls, which therefore goes on no name.
    pub outer_scope: String,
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

/// For each of some wires of the source, the wires that stand for it.
type Bundles<'g> = Vec<Vec<Wire<'g>>>;

/// Sees each named wire under its full name, and gives the wire to go on with.
pub(super) type Tap<'a> = &'a mut dyn for<'g> FnMut(&str, Wire<'g>) -> Wire<'g>;

pub(super) struct Mapper<'f> {
    functor: &'f dyn Functor,
    definitions: DefinitionImages,
    /// Whether to leave out boxes that no output depends on.
    pub prunes: bool,
    pub tap: Option<Tap<'f>>,
}

impl<'f> Mapper<'f> {
    pub fn new(functor: &'f dyn Functor) -> Self {
        Mapper { functor, definitions: DefinitionImages::default(), prunes: false, tap: None }
    }

    pub fn diagram(&mut self, g: &Builder, diagram: &Diagram, frame: &Frame) -> Result<Diagram> {
        let (source, functor) = (diagram.graph(), self.functor);
        g.with_graph(|graph| {
            graph.fresh.follow(source.fresh);
            graph.fresh.avoid(frame.sizes.values());
        });
        let mut inputs = Vec::new();
        let mut input_metas = Vec::new();
        for (port, wire) in source.inputs() {
            let types = functor.map_type(&frame.ty(source.ty(wire)));
            let input =
                |(index, ty): (usize, &Type)| g.input(&functor.port_name(&port.name, index, types.len()), ty.clone());
            inputs.push(types.iter().enumerate().map(input).collect());
            input_metas.extend(types.iter().map(|_| port.meta.clone()));
        }
        g.status()?;
        let mut outputs = Vec::new();
        let mut output_metas = Vec::new();
        let images = Allowance::default().pay_for(|| self.splice(g, source, inputs, frame))?;
        for ((port, _), wires) in source.outputs().zip(images) {
            for (index, &wire) in wires.iter().enumerate() {
                outputs.push((functor.port_name(&port.name, index, wires.len()), wire));
                output_metas.push(port.meta.clone());
            }
        }
        let mut image = g.finish(outputs)?;
        let graph = image.graph_mut();
        // A tap may have added inputs.
        input_metas.resize(graph.sources().len(), None);
        for (port, meta) in graph.port_labels_mut().zip(input_metas.into_iter().chain(output_metas)) {
            port.meta = meta;
        }
        graph.file = source.file.clone();
        Ok(image)
    }

    /// Adds the images of all the boxes of `source` to `g`.
    fn splice<'g>(
        &mut self,
        g: &'g Builder,
        source: &Graph,
        mut inputs: Bundles<'g>,
        frame: &Frame,
    ) -> Result<Bundles<'g>> {
        for (&wire, bundle) in source.sources().iter().zip(&mut inputs) {
            self.pass_on_name(source.given_name(wire).map(AsRef::as_ref), bundle, frame, false);
        }
        let live = self.prunes.then(|| source.live_wires());
        let images = source.walk(inputs, |operation, operands| {
            if live.as_ref().is_some_and(|live| !operation.gives_any(live)) {
                return Ok(Vec::new());
            }
            let origin = frame.origin.as_ref().unwrap_or(&operation.label.origin);
            let outer = g.set_origin(Some(origin.clone()));
            let results = self.image(g, operation, &operands, frame, origin);
            g.set_origin(outer);
            let mut results = results.map_err(|cause| cause.at(origin.location.clone()))?;
            for (&wire, bundle) in operation.edge.targets.iter().zip(&mut results) {
                self.pass_on_name(source.given_name(wire).map(AsRef::as_ref), bundle, frame, true);
            }
            Ok(results)
        })?;
        Ok(images.of(source.targets()))
    }

    /// An input of an inlined definition is the caller's wire, so the tap sees its name but it does not take that.
    fn pass_on_name(&mut self, name: Option<&str>, bundle: &mut [Wire], frame: &Frame, is_result: bool) {
        let Some(name) = name.filter(|_| frame.origin.is_none() && (is_result || self.tap.is_some())) else { return };
        let (name, count) = (scoped_name(&frame.scope, name), bundle.len());
        for (index, wire) in bundle.iter_mut().enumerate() {
            let name = self.functor.port_name(&name, index, count);
            if is_result {
                wire.named(&name);
            }
            if let Some(tap) = &mut self.tap {
                *wire = tap(&name, *wire);
            }
        }
    }

    /// Asks the functor about one box, does as it chooses, and checks that the wires have the types that it promised.
    fn image<'g>(
        &mut self,
        g: &'g Builder,
        operation: Operation,
        operands: &[Vec<Wire<'g>>],
        frame: &Frame,
        origin: &Origin,
    ) -> Result<Bundles<'g>> {
        let types = |wires: &[_]| wires.iter().map(|&wire| frame.ty(operation.graph.ty(wire))).collect::<Vec<_>>();
        let op = &frame.op(&operation.label.op);
        let operand_types = &types(&operation.edge.sources);
        let result_types = &types(&operation.edge.targets);
        let name = op.name();
        let scope_was_read = self.definitions.scope_was_read();
        let source = SourceOp { g, op, operation, operands, operand_types, result_types, frame, scope_was_read };
        let choice = self.functor.map_op(&source).and_then(|OpImage(choice)| g.status().map(|()| choice));
        let choice = choice.map_err(|cause| cause.note(format!("in the functor's rule for `{name}`")))?;
        let wanted: Vec<Vec<Type>> = result_types.iter().map(|ty| self.functor.map_type(ty)).collect();
        let keep = |op: Op| keep(g, op, operation, &operands.concat(), &wanted.concat());
        let apart = |inner: &Graph, sizes| g.with_graph(|graph| inner.apart(sizes, &mut graph.fresh));
        let outer_scope = frame.outer_scope.clone();
        let wires = match (choice, op) {
            (Choice::Wires(wires), _) => wires,
            (Choice::Verbatim, _) => keep(op.clone())?,
            (Choice::Inline, Op::Invoke(call)) => {
                let sizes = apart(call.definition.graph(), call.definition.bind_all(operand_types, &call.binds));
                let frame = Frame { outer_scope, scope: call.scope.clone(), sizes, origin: None };
                self.splice(g, call.definition.graph(), operands.to_vec(), &frame)?.concat()
            }
            (_, Op::Invoke(_) | Op::If(_) | Op::Scan(_) | Op::While(_)) => {
                keep(self.control(op, operands, &outer_scope)?)?
            }
            (Choice::Keep, _) => keep(op.clone())?,
            (choice, _)
                if op.level() == Level::Derived || op.level() == Level::Basic && matches!(choice, Choice::Lower) =>
            {
                let expansion = op.expansion(operand_types, result_types)?;
                let outer_scope = scoped_name(&outer_scope, &frame.scope);
                let sizes = apart(expansion.graph(), unchanged(op.binds()));
                let frame = Frame { outer_scope, sizes, origin: Some(origin.clone()), ..Frame::default() };
                self.splice(g, expansion.graph(), operands.to_vec(), &frame)?.concat()
            }
            _ => {
                self.require_unchanged(operand_types.iter().chain(result_types), name, origin)?;
                keep(op.clone())?
            }
        };
        g.status()?;
        check_image(g, name, &wires, &wanted.concat())?;
        let mut wires = wires.into_iter();
        Ok(wanted.iter().map(|bundle| wires.by_ref().take(bundle.len()).collect()).collect())
    }

    /// An op that has no rule can stay only if its types do.
    fn require_unchanged<'a>(&self, types: impl Iterator<Item = &'a Type>, op: &str, origin: &Origin) -> Result<()> {
        let mut changed = types.filter(|&ty| self.functor.map_type(ty) != [ty.clone()]);
        let Some(changed) = changed.next() else { return Ok(()) };
        let within = if origin.op == op { String::new() } else { format!(" (in the definition of `{}`)", origin.op) };
        bail!(Functor, "the functor changes the type {changed}, but has no rule for `{op}`{within}")
    }

    /// A `call`, an `if` or a loop of the images of its definitions.
    fn control(&mut self, op: &Op, operands: &[Vec<Wire>], outer_scope: &str) -> Result<Op> {
        let has_one_condition = !matches!(op, Op::If(_)) || operands[0].len() == 1;
        ensure!(
            has_one_condition,
            Functor,
            "the functor turns the condition of an `if` into several wires, and has no rule for `if`"
        );
        let mut image = op.with_definitions(|inner, scope| self.definition(inner, scoped_name(outer_scope, scope)))?;
        if let Op::Scan(scan) = &mut image {
            scan.carries = operands[..scan.carries as usize].concat().len() as i64;
        }
        Ok(image)
    }

    /// A custom op whose body changes is an ordinary definition afterwards: its derivative and kernel were the old one's.
    fn definition(&mut self, definition: &Definition, outer_scope: String) -> Result<Definition> {
        if let Some(image) = self.definitions.get(definition) {
            return Ok(image);
        }
        let begun = self.definitions.begin();
        let body = self.diagram(&Builder::new(), definition.diagram(), &Frame { outer_scope, ..Frame::default() })?;
        let is_same_op = definition.is_custom_op() && body.equivalent(definition.diagram());
        let image = if is_same_op { definition.clone() } else { body.define(definition.name()) };
        Ok(self.definitions.end(begun, definition, image))
    }
}

/// Adds `op` in the place of `original`.
fn keep<'g>(
    g: &'g Builder,
    op: Op,
    original: Operation,
    operands: &[Wire<'g>],
    wanted: &[Type],
) -> Result<Vec<Wire<'g>>> {
    let before = g.with_graph(|graph| graph.boxes().len());
    let wires = g.push_many(op, operands, wanted.len());
    g.with_graph(|graph| {
        let is_new = graph.boxes().len() > before;
        if let Some(added) = graph.last_label().filter(|_| is_new) {
            added.meta = original.label.meta.clone();
        }
    });
    // With symbols replaced, a rule may reach the same size by other arithmetic.
    let restated = |(&wire, ty): (&Wire<'g>, &Type)| {
        if wire.dtype() == ty.dtype() && wire.rank() == ty.rank() { wire.conform(ty) } else { wire }
    };
    let wires = wires.iter().zip(wanted).map(restated).collect();
    g.status().map(|()| wires)
}

fn check_image(g: &Builder, op: &str, wires: &[Wire], needs: &[Type]) -> Result<()> {
    let are_own = wires.iter().all(|wire| std::ptr::eq(wire.builder(), g));
    ensure!(are_own, Functor, "the functor's rule for `{op}` gives a wire of another builder");
    let gave: Vec<Type> = wires.iter().map(|wire| wire.ty()).collect();
    ensure!(gave == needs, Functor, "the functor's rule for `{op}` gives ({}), not ({})", listed(&gave), listed(needs));
    Ok(())
}
