//! Vectorizing: from the diagram of one example to that of a batch.
//!
//! A wire that depends on a mapped input gains a first axis, and the rest stay as they are, shared by all examples. A
//! box becomes what its rule says, or else the image of its definition, or else a loop over the examples.

mod axes;
mod batch;
mod control;
mod products;
mod serial;

use std::collections::{HashMap, HashSet};

use self::batch::{Batch, Mapped, Value};
use self::control::{Batched, Request};
use crate::diagram::{Builder, Diagram, Graph, Operation, Port};
use crate::error::{ErrorKind, Result, bail, ensure, error, suggest};
use crate::ops::{Level, Op, Work};
use crate::types::Dim;

impl Diagram {
    /// The diagram that runs this one on a batch of examples. The named inputs and all the outputs gain a first axis of
    /// the size `batch`, a symbol or a number. Other inputs, and the params, are shared by all the examples.
    ///
    /// A size that is computed from mapped data would differ from example to example, and is refused.
    ///
    /// ```
    /// use marline::Builder;
    /// let g = Builder::new();
    /// let y = g.param("weight", (10, 64)).matmul(g.input("x", "f32[64]")).softmax(0);
    /// let batched = g.finish([("y", y)])?.vmap(&["x"], "batch")?;
    /// assert_eq!(batched.outputs()[0].to_string(), "y: f32[batch, 10]");
    /// # Ok::<(), marline::Error>(())
    /// ```
    #[track_caller]
    pub fn vmap(&self, inputs: &[impl AsRef<str>], batch: impl Into<Dim>) -> Result<Diagram> {
        let is_mapped = self.chosen_inputs(inputs)?;
        let size = batch.into();
        ensure!(size.constant().is_none_or(|size| size >= 0), Shape, "a batch cannot have the size {size}");
        let computed = self.graph().computed();
        if let Some(symbol) = size.symbols().into_iter().find(|symbol| computed.contains_key(symbol)) {
            bail!(Shape, "the batch cannot have the size `{symbol}`, which the diagram computes");
        }
        let g = Builder::new();
        let batch = Batch { g: &g, size };
        let inputs = batch.inputs(self, &is_mapped);
        g.status()?;
        let outputs = Vectorizer::default().copy(batch, self.graph(), inputs)?;
        let outputs = outputs.into_iter().map(|output| batch.for_each(output));
        self.derived(g.finish(self.outputs().iter().map(Port::name).zip(outputs))?)
    }

    /// For each input, whether it is one of these.
    fn chosen_inputs(&self, names: &[impl AsRef<str>]) -> Result<Vec<bool>> {
        ensure!(!names.is_empty(), Graph, "name at least one input to map");
        let ports = self.inputs();
        let mut chosen = HashSet::new();
        for name in names.iter().map(AsRef::as_ref) {
            if !ports.iter().any(|port| port.name() == name) {
                let is_param = self.graph().params().contains_key(name);
                ensure!(!is_param, Graph, "`{name}` is a param; to map it, make it an input with `params_as_inputs`");
                bail!(Graph, "there is no input `{name}`{}", suggest(name, ports.iter().map(Port::name)));
            }
            ensure!(chosen.insert(name), Graph, "the input `{name}` is named twice");
        }
        Ok(ports.iter().map(|port| chosen.contains(port.name())).collect())
    }
}

/// One pass, with the definitions that it has batched so far.
#[derive(Default)]
struct Vectorizer {
    known: HashMap<Request, Batched>,
}

impl Vectorizer {
    /// Adds the images of the boxes of `graph`, and gives its outputs.
    fn copy<'g>(&mut self, batch: Batch<'g>, graph: &Graph, inputs: Vec<Value<'g>>) -> Result<Vec<Value<'g>>> {
        let g = batch.g;
        g.with_graph(|own| own.fresh.follow(graph.fresh));
        let live = graph.live_wires();
        let images = graph.walk(inputs, |operation, operands| {
            // An unread param stays, since its stored shape may be all that gives a symbol its size.
            if !operation.gives_any(&live) && !matches!(operation.label.op, Op::Param(_)) {
                return Ok(Vec::new());
            }
            let origin = &operation.label.origin;
            let outer = g.set_origin(Some(origin.clone()));
            let mut results = self.image(batch, operation, &operands).map_err(|cause| origin.blame(cause))?;
            for (&wire, result) in operation.edge.targets.iter().zip(&mut results) {
                result.wire = result.wire.conform(&batch.ty_if(result.is_mapped, graph.ty(wire)));
                if let Some(name) = graph.given_name(wire) {
                    result.wire.named(name);
                }
            }
            g.set_origin(outer);
            g.status().map(|()| results)
        })?;
        Ok(images.of(graph.targets()))
    }

    fn image<'g>(&mut self, batch: Batch<'g>, operation: Operation, operands: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
        let op = &operation.label.op;
        // `after` gives its first operand, whatever it waits for.
        let sources = if let Op::After(_) = op { &operands[..1] } else { operands };
        if !sources.iter().any(|source| source.is_mapped) {
            let wires = Vec::from_iter(operands.iter().map(|operand| operand.wire));
            return Ok(batch.g.push_all(op.clone(), &wires).into_iter().map(Value::shared).collect());
        }
        let at = Mapped { batch, op, operands, takes: &operation.operand_types(), gives: &operation.result_types() };
        match self.all_at_once(at, operation) {
            // The size that differs stays within the op, so the examples' results can still be stacked.
            Err(cause) if cause.kind() == ErrorKind::Unsupported && op.bind_count() == 0 => at.one_by_one(),
            outcome => outcome,
        }
    }

    fn all_at_once<'g>(&mut self, at: Mapped<'_, 'g>, operation: Operation) -> Result<Vec<Value<'g>>> {
        match at.op {
            Op::Bind(_) => Err(sizes_differ()),
            Op::Invoke(call) => self.call(at, call),
            Op::If(branch) => self.branch(at, branch),
            Op::Scan(scan) => self.scan(at, scan),
            Op::While(repeat) => self.repeat(at, repeat),
            op => match at.by_product_rule().or_else(|| at.by_axis_rule()) {
                Some(wires) => Ok(wires.into_iter().map(Value::mapped).collect()),
                // A product's own kernel, run for each example, does better than its definition.
                None if op.level() != Level::Derived || op.rule().work() == Work::Product => at.one_by_one(),
                None => {
                    let mut body = op.expansion(at.takes, at.gives)?;
                    body.graph_mut().set_origins(&operation.label.origin);
                    let body = at.batch.g.with_graph(|graph| body.apart(op.binds(), &mut graph.fresh))?;
                    self.copy(at.batch, body.graph(), at.operands.to_vec())
                }
            },
        }
    }
}

fn sizes_differ() -> crate::Error {
    error!(Unsupported, "cannot be mapped: it computes a size from mapped data, which may differ between examples")
        .note("a call whose outputs do not have that size can be, and then runs once for each example")
}
