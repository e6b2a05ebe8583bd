//! Recurrent layers, as a `scan` in each direction.

use super::activation::{elu, hard_sigmoid, leaky_relu, softplus, softsign, thresholded_relu};
use super::prelude::*;
use crate::onnx::bodies;
use crate::onnx::proto::Kind;

pub(super) const OPS: Family = &[
    ("RNN", Many(|n| layer(n, Cell::Plain))),
    ("GRU", Many(|n| layer(n, Cell::Gru { resets_last: n.flag("linear_before_reset") }))),
    ("LSTM", Many(|n| layer(n, Cell::Lstm { coupled: n.flag("input_forget") }))),
];

#[derive(Clone, Copy)]
enum Cell {
    Plain,
    Gru { resets_last: bool },
    Lstm { coupled: bool },
}

type Activation = Box<dyn for<'g> Fn(Wire<'g>) -> Wire<'g>>;

/// One direction's weights within the body, and its activations.
struct Recurrence<'a, 'g> {
    /// `[hidden, gates * hidden]`
    weights: Wire<'g>,
    bias: Option<Wire<'g>>,
    peepholes: Option<Wire<'g>>,
    activations: &'a [Activation],
    clip: Option<f64>,
}

fn activations(n: &Node, cell: Cell, directions: usize) -> Result<Vec<Activation>> {
    let defaults: &[&[u8]] = match cell {
        Cell::Plain => &[b"Tanh"],
        Cell::Gru { .. } => &[b"Sigmoid", b"Tanh"],
        Cell::Lstm { .. } => &[b"Sigmoid", b"Tanh", b"Tanh"],
    };
    let count = defaults.len() * directions;
    let stated = n.attribute("activations", Kind::Strings);
    let names = stated.map_or(defaults.repeat(directions), |stated| stated.texts.iter().map(Vec::as_slice).collect());
    ensure!(names.len() >= count, Attribute, "needs {count} activations, not {}", names.len());
    // Each activation takes the next of these, if it has such a setting.
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| n.attribute(name, Kind::Floats).into_iter().flat_map(|list| &list.floats).map(|&x| f64::from(x)));
    let read = |name: &&[u8]| {
        let mut alpha = |default| alphas.next().unwrap_or(default);
        let mut beta = |default| betas.next().unwrap_or(default);
        let with = |function: for<'g> fn(Wire<'g>, f64, f64) -> Wire<'g>, alpha, beta| -> Activation {
            Box::new(move |x| function(x, alpha, beta))
        };
        Ok(match String::from_utf8_lossy(name).to_lowercase().as_str() {
            "sigmoid" => with(|x, _, _| x.sigmoid(), 0.0, 0.0),
            "tanh" => with(|x, _, _| x.tanh(), 0.0, 0.0),
            "relu" => with(|x, _, _| x.relu(), 0.0, 0.0),
            "softsign" => with(|x, _, _| softsign(x), 0.0, 0.0),
            "softplus" => with(|x, _, _| softplus(x), 0.0, 0.0),
            "leakyrelu" => with(|x, alpha, _| leaky_relu(x, alpha), alpha(0.01), 0.0),
            "thresholdedrelu" => with(|x, alpha, _| thresholded_relu(x, alpha), alpha(1.0), 0.0),
            "elu" => with(|x, alpha, _| elu(x, alpha), alpha(1.0), 0.0),
            "hardsigmoid" => with(hard_sigmoid, alpha(0.2), beta(0.5)),
            "affine" => with(|x, alpha, beta| x * alpha + beta, alpha(1.0), beta(0.0)),
            "scaledtanh" => with(|x, alpha, beta| (x * beta).tanh() * alpha, alpha(1.0), beta(1.0)),
            other => bail!(Unsupported, "has the unknown activation `{other}`"),
        })
    };
    names[..count].iter().map(read).collect()
}

fn layer<'g>(n: &Node<'_, 'g>, cell: Cell) -> Result<Vec<Wire<'g>>> {
    let steps: &[i64] = match n.word("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => &[1],
        "reverse" => &[-1],
        _ => &[1, -1],
    };
    let activations = activations(n, cell, steps.len())?;
    let clip = n.optional_float("clip");
    let batch_first = n.flag("layout");
    let batch_second = |x: Wire<'g>| if batch_first { x.swap_axes(0, 1) } else { x };
    let (x, weights) = (widened(batch_second(n.input(0))), n.input(2));
    let ([length, batch, _], [_, width, hidden]) = (x.shape_n(), weights.shape_n());
    let agrees = n.optional_int("hidden_size").is_none_or(|stated| hidden == stated.into());
    ensure!(agrees, Attribute, "has a `hidden_size` that is not that of its weights, {}", weights.ty());
    let lengths = n.optional(4).map(|lengths| fit::shaped(lengths, &[batch]).unsqueeze(1));
    let is_live = lengths.map(|lengths| fit::counting(x, length).reshape((length, 1, 1)).lt(lengths));
    let (state_inputs, bias, peepholes) = match cell {
        Cell::Lstm { .. } => (5..7, n.optional(3), n.optional(7)),
        _ => (5..6, n.optional(3), None),
    };

    // For each of the results, what every direction gives.
    let mut results = vec![Vec::new(); 1 + state_inputs.len()];
    let directions = steps.iter().zip(activations.chunks(activations.len() / steps.len()));
    for (direction, (&stride, activations)) in directions.enumerate() {
        let initial = |index| match n.optional(index) {
            Some(state) => fit::shaped(widened(batch_second(state)).index(direction), &[batch, hidden]),
            None => n.g.full(x.dtype(), (batch, hidden), 0),
        };
        let states: Vec<Wire> = state_inputs.clone().map(initial).collect();
        let driven = fit::matmul(x, n.input(1).index(direction).t());
        let driven = bias.map_or(driven, |bias| driven + bias.index(direction).narrow(0, 0, width));
        let sequences: Vec<Wire> =
            [Some(driven), is_live].into_iter().flatten().map(|x| x.slice(0, step(.., stride))).collect();
        let captured: Vec<Wire> = [Some(weights), bias, peepholes].into_iter().flatten().collect();
        let mut finals = bodies::scan(n.sheet, "cell", [&states, &sequences, &captured], &|_, inputs, captured| {
            let (old, rows) = inputs.split_at(states.len());
            let recurrence = Recurrence {
                weights: captured[0].index(direction).t(),
                bias: bias.map(|_| captured[1].index(direction).narrow(0, width, width)),
                peepholes: peepholes.map(|_| captured[captured.len() - 1].index(direction)),
                activations,
                clip,
            };
            let new = recurrence.advance(cell, old, rows[0]);
            // Past a sequence's end, its state stands still and its output is zero.
            let Some(&is_live) = rows.get(1) else { return Ok([&new[..], &new[..1]].concat()) };
            let kept = new.iter().zip(old).map(|(&new, &old)| is_live.select(new, old));
            Ok(kept.chain([is_live.select(new[0], 0)]).collect())
        })?;
        finals.rotate_right(1);
        finals[0] = finals[0].slice(0, step(.., stride));
        results.iter_mut().zip(finals).for_each(|(parts, part)| parts.push(part.unsqueeze(-3)));
    }
    let joined = results.iter().map(|parts| n.g.concat(parts, -3).cast(n.input(0).dtype()));
    Ok(joined.map(|y| if batch_first && y.rank() == 4 { y.transpose([2, 0, 1, 3]) } else { batch_second(y) }).collect())
}

impl<'g> Recurrence<'_, 'g> {
    fn activate(&self, index: usize, x: Wire<'g>) -> Wire<'g> {
        self.activations[index](self.clip.map_or(x, |clip| x.maximum(-clip).minimum(clip)))
    }

    /// The recurrent term of `count` gates from the `first`.
    fn gates(&self, h: Wire<'g>, first: i64, count: i64) -> Wire<'g> {
        let part = |x: Wire<'g>| x.narrow(-1, h.dim(1) * first, h.dim(1) * count);
        let product = h.matmul(part(self.weights));
        self.bias.map_or(product, |bias| product + part(bias))
    }

    /// The next states, from the last ones and the input's term of every gate.
    fn advance(&self, cell: Cell, states: &[Wire<'g>], driven: Wire<'g>) -> Vec<Wire<'g>> {
        let h = states[0];
        match cell {
            Cell::Plain => vec![self.activate(0, driven + self.gates(h, 0, 1))],
            Cell::Gru { resets_last } => {
                let gates = driven.narrow(1, 0, h.dim(1) * 2) + self.gates(h, 0, 2);
                let [update, reset] = self.activate(0, gates).split_n(1);
                let recalled = if resets_last { reset * self.gates(h, 2, 1) } else { self.gates(reset * h, 2, 1) };
                let candidate = self.activate(1, driven.narrow(1, h.dim(1) * 2, h.dim(1)) + recalled);
                vec![(1.0 - update) * candidate + update * h]
            }
            Cell::Lstm { coupled } => {
                let [input, output, forget, candidate] = (driven + self.gates(h, 0, 4)).split_n(1);
                let c = states[1];
                let gate = |x: Wire<'g>, index: usize, c: Wire<'g>| {
                    let peephole = self.peepholes.map(|all| all.narrow(0, c.dim(1) * index, c.dim(1)));
                    self.activate(0, peephole.map_or(x, |weights| x + weights * c))
                };
                let input = gate(input, 0, c);
                let forget = if coupled { 1.0 - input } else { gate(forget, 2, c) };
                let c = forget * c + input * self.activate(1, candidate);
                vec![gate(output, 1, c) * self.activations[2](c), c]
            }
        }
    }
}
