//! Definitions for `if`, `scan` and `while` whose bodies read wires of the diagram around them.

use std::collections::BTreeSet;

use super::facts::Fact;
use super::fit;
use super::ratio::Ratio;
use super::sheet::Sheet;
use crate::diagram::{Builder, Definition, Wire};
use crate::error::{Result, ensure};
use crate::types::{DType, Dim, Type};

/// Builds a body on its own sheet, from its own inputs and its copies of the captured wires.
pub(super) type Body<'a> = &'a dyn for<'i> Fn(&Sheet<'i>, Vec<Wire<'i>>, Vec<Wire<'i>>) -> Result<Vec<Wire<'i>>>;

/// The outer wires that a body reads.
struct Captures<'a, 'g> {
    sheet: &'a Sheet<'g>,
    wires: &'a [Wire<'g>],
    /// Those that have to be passed in, then an empty tensor for each symbol that nothing else would bind.
    operands: Vec<Wire<'g>>,
}

impl<'a, 'g> Captures<'a, 'g> {
    fn new(sheet: &'a Sheet<'g>, wires: &'a [Wire<'g>], own_inputs: &[Type]) -> Self {
        let is_source = |wire| sheet.producer(wire).is_some_and(|producer| producer.operands.is_empty());
        let mut operands: Vec<Wire> = wires.iter().copied().filter(|&wire| !is_source(wire)).collect();
        let mut symbols: BTreeSet<&str> = sheet.g.with_graph(|graph| {
            let inputs = graph.sources().iter().flat_map(|&input| graph.ty(input).shape());
            inputs.flat_map(|size| size.symbols()).collect()
        });
        // Of the sizes computed so far, which may be hundreds, a body can meet only those of what it is given.
        let elements = wires.iter().filter_map(|&wire| sheet.fact(wire).ratios());
        symbols.extend(elements.flat_map(|ratios| ratios.iter().flat_map(Ratio::symbols).collect::<Vec<_>>()));
        for ty in wires.iter().map(|wire| wire.ty()).chain(own_inputs.iter().cloned()) {
            symbols.extend(ty.symbols());
        }
        for ty in operands.iter().map(|wire| wire.ty()).chain(own_inputs.iter().cloned()) {
            for bound in ty.shape().iter().filter_map(|size| size.as_symbol()) {
                symbols.remove(bound);
            }
        }
        operands.extend(symbols.into_iter().map(|symbol| sheet.g.full(DType::Bool, (0, Dim::symbol(symbol)), false)));
        Captures { sheet, wires, operands }
    }

    /// Adds the operands as inputs of `inner`. Gives those inputs, and what stands there for each captured wire.
    fn enter<'i>(&self, inner: &Sheet<'i>) -> (Vec<Wire<'i>>, Vec<Wire<'i>>) {
        let input = |(index, &wire): (usize, &Wire<'g>)| {
            inner.input(&format!("outer{index}"), wire.ty(), self.sheet.fact(wire))
        };
        let inputs: Vec<Wire> = self.operands.iter().enumerate().map(input).collect();
        let mut passed = inputs.iter().copied();
        // Literals and params are written again inside, where they can be folded and packed.
        let copy = |&wire: &Wire<'g>| match self.sheet.producer(wire).filter(|producer| producer.operands.is_empty()) {
            Some(source) => Some(inner.g.push(source.op, &[])),
            None => passed.next(),
        };
        let copies = self.wires.iter().filter_map(copy).collect();
        (inputs, copies)
    }
}

/// A builder whose boxes are blamed on the node that `outer` is adding.
fn builder_within(outer: &Builder) -> Builder {
    let g = Builder::new().sharing();
    g.set_origin(outer.origin());
    g
}

fn define<'i>(inner: &Sheet<'i>, name: &str, results: Vec<Wire<'i>>) -> Result<Definition> {
    let names: Vec<String> = (0..results.len()).map(|index| format!("result{index}")).collect();
    Ok(inner.finish(names.iter().map(String::as_str).zip(results))?.define(name))
}

/// Runs one of two bodies, which have no inputs of their own.
pub(super) fn branch<'g>(
    sheet: &Sheet<'g>,
    condition: Wire<'g>,
    captured: &[Wire<'g>],
    bodies: [Body; 2],
) -> Result<Vec<Wire<'g>>> {
    let captures = Captures::new(sheet, captured, &[]);
    // Where the data may make the branches differ, the `if` binds a size. Other sizes are taken to be equal.
    let is_open = !matches!(sheet.fact(condition), Fact::Needs(_));
    let beside = |inner: &Sheet, own: Dim, other: Dim, like: Option<&Definition>| {
        let has = |size: Dim, sheet: &Sheet| size.symbols().iter().any(|symbol| sheet.is_computed(symbol));
        let must_differ = is_open && own.constant().and(other.constant()).is_some();
        if has(own, inner) || like.is_some_and(|like| like.computes(other)) {
            own
        } else if own != other && (must_differ || has(own, sheet) || has(other, sheet)) {
            inner.g.dim(own).bind()
        } else {
            other
        }
    };
    let arm = |name: &str, body: Body, like: Option<&Definition>| {
        let g = builder_within(sheet.g);
        let inner = Sheet::new(&g, sheet.params);
        let mut results = body(&inner, Vec::new(), captures.enter(&inner).1)?;
        for (result, port) in results.iter_mut().zip(like.iter().flat_map(|other| other.diagram().outputs())) {
            let sizes = result.shape().into_iter().zip(port.ty().shape().to_vec());
            let shape: Vec<Dim> = sizes.map(|(own, other)| beside(&inner, own, other, like)).collect();
            *result = fit::shaped(*result, if result.rank() == port.ty().rank() { &shape } else { port.ty().shape() });
        }
        define(&inner, name, results)
    };
    let then = arm("then", bodies[0], None)?;
    let otherwise = arm("else", bodies[1], Some(&then))?;
    Ok(sheet.g.root().branch(condition, &then, &otherwise, &captures.operands))
}

/// Steps along axis 0 of the sequences. The body's own inputs are the carries, then a row of each sequence.
pub(super) fn scan<'g>(
    sheet: &Sheet<'g>,
    name: &str,
    [carries, sequences, captured]: [&[Wire<'g>]; 3],
    body: Body,
) -> Result<Vec<Wire<'g>>> {
    let steps = sequences.iter().map(|sequence| sequence.dim(0)).reduce(fit::plainer).unwrap_or(Dim::ZERO);
    let sequences: Vec<Wire> = sequences.iter().map(|&sequence| fit::sized(sequence, 0, steps)).collect();
    let rows = sequences.iter().map(|&sequence| sequence.ty().with_shape(fit::split_shape(sequence, 1).1));
    let types: Vec<Type> = carries.iter().map(|carry| carry.ty()).chain(rows).collect();
    let (definition, riders) = loop_body(sheet, name, &types, carries.len(), captured, body)?;
    let results = sheet.g.root().scan(&definition, &[&riders, carries].concat(), &sequences);
    Ok(results[riders.len()..].to_vec())
}

/// Runs the body on the carries for as long as the last of them is true.
pub(super) fn repeat<'g>(
    sheet: &Sheet<'g>,
    name: &str,
    [carries, captured]: [&[Wire<'g>]; 2],
    body: Body,
) -> Result<Vec<Wire<'g>>> {
    let types: Vec<Type> = carries.iter().map(|carry| carry.ty()).collect();
    let (definition, riders) = loop_body(sheet, name, &types, carries.len(), captured, body)?;
    Ok(sheet.g.root().repeat_while(&definition, &[&riders, carries].concat())[riders.len()..].to_vec())
}

/// A body whose own inputs have these types, the first `count` of them carries. What it captures rides along before
/// those, unchanged, and is given too.
fn loop_body<'g>(
    sheet: &Sheet<'g>,
    name: &str,
    types: &[Type],
    count: usize,
    captured: &[Wire<'g>],
    body: Body,
) -> Result<(Definition, Vec<Wire<'g>>)> {
    let captures = Captures::new(sheet, captured, types);
    let g = builder_within(sheet.g);
    let inner = Sheet::new(&g, sheet.params);
    let (riders, copies) = captures.enter(&inner);
    let own =
        types.iter().enumerate().map(|(index, ty)| inner.input(&format!("input{index}"), ty.clone(), Fact::Opaque));
    let mut results = body(&inner, own.collect(), copies)?;
    ensure!(results.len() >= count, Arity, "has a body that gives {} results for {count} carries", results.len());
    results.iter_mut().zip(&types[..count]).for_each(|(carry, ty)| *carry = fit::shaped(*carry, ty.shape()));
    Ok((define(&inner, name, [riders, results].concat())?, captures.operands))
}
