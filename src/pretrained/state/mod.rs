//! What a language model remembers of its text. One description of a model then gives the graph over a whole text, the
//! step that takes past keys and values, and the engine's step over pages.

mod attention;
mod ports;
mod recurrence;
mod source;

pub use attention::CausalAttention;
pub(super) use ports::{Feed, PAGE, Ports, Slot};

use crate::{Builder, DType, Definition, Diagram, Dim, Result, Scope, Wire};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// From `input_ids` to every position's `logits`.
    Whole,
    /// As that, but tokens attend to later ones too, and a mask tells them from padding.
    TwoWay,
    /// From `input_ids` and past keys and values to the last position's `logits` and the longer keys and values.
    Past,
    /// From the next tokens of many texts to the logits that are wanted, on a cache of this dtype.
    Paged(DType),
}

/// What a language model remembers of its text, as the model's description sees it. See
/// [`LanguageModel`](super::LanguageModel).
pub struct DecoderState<'g> {
    g: &'g Builder,
    form: Form,
    is_layer: bool,
    ports: Ports,
    inputs: Vec<(Feed, Wire<'g>)>,
    /// The next value of each feed that holds state.
    results: Vec<(Feed, Wire<'g>)>,
    /// Each attention's window, and its keys and values with the new ones.
    remembered: Vec<(Option<usize>, [Wire<'g>; 2])>,
}

/// A definition that may use the state. [`DecoderState::layer`] makes one.
#[derive(Debug)]
pub struct DecoderLayer {
    definition: Definition,
    ports: Ports,
    /// For each input, unless it is the caller's to give.
    feeds: Vec<Option<Feed>>,
}

/// The diagram of a model that `logits` describes.
pub(super) fn diagram(
    form: Form,
    logits: impl for<'g> FnOnce(Wire<'g>, &mut DecoderState<'g>) -> Result<Wire<'g>>,
) -> Result<(Diagram, Ports)> {
    let g = Builder::new();
    let ids = match form {
        Form::Paged(_) => g.input("tokens", "i64[tokens]").unsqueeze(0),
        _ => g.input("input_ids", "i64[batch, length]"),
    };
    let mut state = DecoderState::new(&g, form, false);
    let logits = logits(ids, &mut state)?;
    state.finish("logits", logits)
}

impl<'g> DecoderState<'g> {
    fn new(g: &'g Builder, form: Form, is_layer: bool) -> DecoderState<'g> {
        DecoderState {
            g,
            form,
            is_layer,
            ports: Ports::default(),
            inputs: Vec::new(),
            results: Vec::new(),
            remembered: Vec::new(),
        }
    }

    /// For whole texts in a diagram of the caller's. With a mask, `bool[batch, length]`, they are read both ways.
    pub(super) fn of_whole_texts(g: &'g Builder, mask: Option<Wire<'g>>) -> DecoderState<'g> {
        let mut state = DecoderState::new(g, if mask.is_some() { Form::TwoWay } else { Form::Whole }, false);
        state.inputs.extend(mask.map(|mask| (Feed::Mask, mask)));
        state
    }

    /// The position in its text of each of the tokens `[batch, length]`, as `i64[length]`.
    pub fn positions(&mut self, ids: Wire<'g>) -> Wire<'g> {
        match self.form {
            Form::Paged(_) => self.input(Feed::Positions),
            _ => self.g.arange(DType::I64, self.past(), self.past() + ids.dim(1), 1),
        }
    }

    /// The rows of a table at those [positions](Self::positions).
    pub fn at_positions(&mut self, table: Wire<'g>, ids: Wire<'g>) -> Wire<'g> {
        match self.form {
            Form::Paged(_) => table.gather(self.input(Feed::Positions), 0),
            _ => table.narrow(0, self.past(), ids.dim(1)),
        }
    }

    /// Those of the states `[batch, length, width]` whose logits are wanted. Call it once, before the model's head.
    pub fn wanted(&mut self, x: Wire<'g>) -> Wire<'g> {
        match self.form {
            Form::Whole | Form::TwoWay => x,
            Form::Past => x.narrow(1, x.dim(1) - 1, 1),
            Form::Paged(_) => x.gather(self.input(Feed::Wanted), 1),
        }
    }

    /// Whether the whole text of each token is longer than this, as `bool[length]`. The engine reads a text again when
    /// it becomes so.
    pub(super) fn is_longer_than(&mut self, threshold: usize, ids: Wire<'g>) -> Wire<'g> {
        self.ports.threshold = Some(threshold);
        match self.form {
            Form::Paged(_) => self.input(Feed::IsLong).gt(0),
            _ => self.g.dim(self.past() + ids.dim(1)).gt(threshold as i64).broadcast([ids.dim(1)]),
        }
    }

    /// Defines a layer once, to be [called](Self::call) many times. `body` declares its inputs and gives its result.
    pub fn layer(
        &self,
        name: &str,
        body: impl for<'i> FnOnce(&'i Builder, &mut DecoderState<'i>) -> Wire<'i>,
    ) -> Result<DecoderLayer> {
        let g = Builder::new();
        let mut state = DecoderState::new(&g, self.form, true);
        let y = body(&g, &mut state);
        let (diagram, ports) = state.finish("y", y)?;
        let feed_of = |name: &str| ports.feeds.iter().copied().find(|feed| feed.input_name(true) == name);
        let feeds = diagram.inputs().iter().map(|port| feed_of(port.name())).collect();
        Ok(DecoderLayer { definition: diagram.define(name), ports, feeds })
    }

    /// Runs a layer, with its params under `p` and with a memory of its own.
    #[track_caller]
    pub fn call(&mut self, p: Scope<'g>, layer: &DecoderLayer, operands: &[Wire<'g>]) -> Wire<'g> {
        let own = self.ports.add(&layer.ports);
        let mut given = operands.iter().copied();
        let mut all = Vec::new();
        for feed in &layer.feeds {
            all.extend(feed.map(|feed| self.input(own(feed))).or_else(|| given.next()));
        }
        all.extend(given);
        let results = p.call(&layer.definition, &all);
        self.results.extend(layer.ports.results.iter().map(|&feed| own(feed)).zip(results[1..].iter().copied()));
        results[0]
    }

    /// How many positions precede the new ones, in the forms that have as many for every text.
    fn past(&self) -> Dim {
        if self.form == Form::Past { "past".into() } else { 0.into() }
    }

    fn input(&mut self, feed: Feed) -> Wire<'g> {
        if let Some(&(_, wire)) = self.inputs.iter().find(|(own, _)| *own == feed) {
            return wire;
        }
        let wire = self.g.input(&feed.input_name(self.is_layer), self.ports.type_of(feed, self.form));
        self.inputs.push((feed, wire));
        wire
    }

    fn finish(self, name: &str, result: Wire<'g>) -> Result<(Diagram, Ports)> {
        let present = self.results.iter().map(|&(feed, wire)| (feed.output_name(self.is_layer), wire));
        let diagram = self.g.finish([(name.to_owned(), result)].into_iter().chain(present))?;
        let [feeds, results] = [self.inputs, self.results].map(|all| all.iter().map(|&(feed, _)| feed).collect());
        Ok((diagram, Ports { feeds, results, ..self.ports }))
    }
}

impl std::fmt::Debug for DecoderState<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DecoderState").field("ports", &self.ports).finish_non_exhaustive()
    }
}
