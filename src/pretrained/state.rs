//! What a language model remembers of its text. One description of a model then gives the graph over a whole text, the
//! step that takes past keys and values, and the engine's step over pages.

use serde_json::json;

use crate::error::error;
use crate::{Attention, Builder, DType, Definition, Diagram, Dim, Result, Scope, Type, Wire};

/// Tokens in a page of the cache.
pub(super) const PAGE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// From `input_ids` to every position's `logits`.
    Whole,
    /// From `input_ids` and past keys and values to the last position's `logits` and the longer keys and values.
    Past,
    /// From the next tokens of many texts to the logits that are wanted, on a cache of this dtype.
    Paged(DType),
}

/// The keys and values of one attention.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub heads: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub window: Option<usize>,
}

/// An input that the state has added to a diagram. Attentions with one window have their pages in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Feed {
    Keys(usize),
    Values(usize),
    Positions,
    /// Each token's row in the tables of pages.
    Texts,
    /// The tokens whose logits are wanted.
    Wanted,
    /// Where each token's key and value go.
    Places(Option<usize>),
    Pages(Option<usize>),
}

/// What a diagram takes after its tokens, and the slots whose keys and values it gives after its logits.
#[derive(Clone, Debug, Default)]
pub(super) struct Ports {
    pub feeds: Vec<Feed>,
    pub slots: Vec<Slot>,
}

/// What a language model remembers of its text, as the model's description sees it. See
/// [`LanguageModel`](super::LanguageModel).
pub struct State<'g> {
    g: &'g Builder,
    form: Form,
    is_layer: bool,
    slots: Vec<Slot>,
    inputs: Vec<(Feed, String, Wire<'g>)>,
    /// Each slot's keys and values, with the new ones.
    results: Vec<Wire<'g>>,
}

/// The settings of [`State::attend`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Attend {
    window: Option<usize>,
    scale: Option<f64>,
}

impl Attend {
    /// Lets a query see only this many positions, its own included. Older ones leave the cache.
    pub fn window(self, positions: usize) -> Attend {
        Attend { window: Some(positions), ..self }
    }

    /// Multiplies the scores by this instead of `1 / sqrt(width)`.
    pub fn scale(self, scale: f64) -> Attend {
        Attend { scale: Some(scale), ..self }
    }
}

/// A definition that may use the state. [`State::layer`] makes one.
#[derive(Debug)]
pub struct Layer {
    definition: Definition,
    slots: Vec<Slot>,
    /// For each input, unless it is the caller's to give.
    feeds: Vec<Option<Feed>>,
}

/// The diagram of a model that `logits` describes.
pub(super) fn diagram(
    form: Form,
    logits: impl for<'g> FnOnce(Wire<'g>, &mut State<'g>) -> Result<Wire<'g>>,
) -> Result<(Diagram, Ports)> {
    let g = Builder::new();
    let ids = match form {
        Form::Paged(_) => g.input("tokens", "i64[tokens]").unsqueeze(0),
        _ => g.input("input_ids", "i64[batch, length]"),
    };
    let mut state = State::new(&g, form, false);
    let logits = logits(ids, &mut state)?;
    let ports = Ports { feeds: state.inputs.iter().map(|input| input.0).collect(), slots: state.slots.clone() };
    Ok((state.finish("logits", logits)?, ports))
}

impl<'g> State<'g> {
    fn new(g: &'g Builder, form: Form, is_layer: bool) -> State<'g> {
        State { g, form, is_layer, slots: Vec::new(), inputs: Vec::new(), results: Vec::new() }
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
            Form::Whole => x,
            Form::Past => x.narrow(1, x.dim(1) - 1, 1),
            Form::Paged(_) => x.gather(self.input(Feed::Wanted), 1),
        }
    }

    /// Causal attention from queries `[batch, heads, length, width]` to these keys and values and all earlier ones.
    #[track_caller]
    pub fn attend(&mut self, q: Wire<'g>, k: Wire<'g>, v: Wire<'g>, settings: Attend) -> Wire<'g> {
        let Attend { window, scale } = settings;
        let [Some(heads), Some(key_width), Some(value_width)] =
            [k.dim(1), k.dim(3), v.dim(3)].map(|size| size.constant().map(|size| size as usize))
        else {
            return self.g.fail(error!(Shape, "`attend` needs keys and values with a fixed number and width of heads"));
        };
        let slot = self.slots.len();
        self.slots.push(Slot { heads, key_width, value_width, window });
        let [k, v] = match self.form {
            Form::Whole => [k, v],
            Form::Past => {
                let all = [self.input(Feed::Keys(slot)).concat(k, 2), self.input(Feed::Values(slot)).concat(v, 2)];
                self.results.extend(all);
                all
            }
            Form::Paged(_) => return self.attend_to_pages([q, k, v], slot, settings),
        };
        let near = window.map(|window| {
            let places = self.g.arange(DType::I64, 0, k.dim(2), 1);
            places.gt(self.g.arange(DType::I64, self.past(), k.dim(2), 1).unsqueeze(1) - window as i64)
        });
        let causal = Attention::default().causal(true);
        q.attention(k, v, near, scale.map_or(causal.clone(), |scale| causal.scale(scale)))
    }

    fn attend_to_pages(&mut self, new: [Wire<'g>; 3], slot: usize, Attend { window, scale }: Attend) -> Wire<'g> {
        let [batch, heads, length, _] = new[0].shape_n();
        let [q, k, v] = new.map(|x| x.swap_axes(1, 2).reshape((batch * length, x.dim(1), x.dim(3))));
        let [keys, values, places] =
            [Feed::Keys(slot), Feed::Values(slot), Feed::Places(window)].map(|feed| self.input(feed));
        let cache = self.g.op("write_pages", json!({}), &[keys, values, k, v, places]);
        self.results.extend(&cache);
        let tables = [Feed::Pages(window), Feed::Texts, Feed::Positions].map(|feed| self.input(feed));
        let attended = self.g.op(
            "paged_attention",
            json!({"scale": scale, "window": window}),
            &[&[q], &cache[..], &tables].concat(),
        );
        attended[0].reshape((batch, length, heads, v.dim(2))).swap_axes(1, 2)
    }

    /// Defines a layer once, to be [called](Self::call) many times. `body` declares its inputs and gives its result.
    pub fn layer(
        &self,
        name: &str,
        body: impl for<'i> FnOnce(&'i Builder, &mut State<'i>) -> Wire<'i>,
    ) -> Result<Layer> {
        let g = Builder::new();
        let mut state = State::new(&g, self.form, true);
        let y = body(&g, &mut state);
        let diagram = state.finish("y", y)?;
        let feed_of = |name: &str| state.inputs.iter().find(|input| input.1 == name).map(|input| input.0);
        let feeds = diagram.inputs().iter().map(|port| feed_of(port.name())).collect();
        Ok(Layer { definition: diagram.define(name), slots: state.slots, feeds })
    }

    /// Runs a layer, with its params under `p` and with keys and values of its own.
    #[track_caller]
    pub fn call(&mut self, p: Scope<'g>, layer: &Layer, operands: &[Wire<'g>]) -> Wire<'g> {
        let first = self.slots.len();
        self.slots.extend(&layer.slots);
        let mut given = operands.iter().copied();
        let mut all = Vec::new();
        for feed in &layer.feeds {
            all.extend(match *feed {
                None => given.next(),
                Some(Feed::Keys(slot)) => Some(self.input(Feed::Keys(first + slot))),
                Some(Feed::Values(slot)) => Some(self.input(Feed::Values(first + slot))),
                Some(shared) => Some(self.input(shared)),
            });
        }
        all.extend(given);
        let results = p.call(&layer.definition, &all);
        self.results.extend(&results[1..]);
        results[0]
    }

    /// How many positions precede the new ones, in the forms that have as many for every text.
    fn past(&self) -> Dim {
        if self.form == Form::Past { "past".into() } else { 0.into() }
    }

    fn input(&mut self, feed: Feed) -> Wire<'g> {
        if let Some(input) = self.inputs.iter().find(|input| input.0 == feed) {
            return input.2;
        }
        let pool = |window: Option<usize>| window.map_or(String::new(), |window| format!("_{window}"));
        let numbers =
            |shape: &[&str]| Type::new(DType::I64, Vec::from_iter(shape.iter().map(|&name| Dim::symbol(name))));
        let (name, ty) = match feed {
            Feed::Keys(slot) | Feed::Values(slot) => {
                let Slot { heads, key_width, value_width, window } = self.slots[slot];
                let (is_key, pages) = (feed == Feed::Keys(slot), Dim::symbol(&format!("cached{}", pool(window))));
                let ty = match (self.form, is_key) {
                    (Form::Paged(dtype), true) => Type::new(dtype, (pages, heads, key_width, PAGE)),
                    (Form::Paged(dtype), false) => Type::new(dtype, (pages, heads, PAGE, value_width)),
                    _ => Type::new(DType::F32, ("batch", heads, "past", if is_key { key_width } else { value_width })),
                };
                (self.slot_name(if self.is_layer { "past" } else { "past_key_values" }, slot, is_key), ty)
            }
            Feed::Positions => ("step.positions".into(), numbers(&["tokens"])),
            Feed::Texts => ("step.texts".into(), numbers(&["tokens"])),
            Feed::Wanted => ("step.wanted".into(), numbers(&["wanted"])),
            Feed::Places(window) => (format!("step.slots{}", pool(window)), numbers(&["tokens"])),
            Feed::Pages(window) => (format!("step.pages{}", pool(window)), numbers(&["texts", "pages"])),
        };
        let wire = self.g.input(&name, ty);
        self.inputs.push((feed, name, wire));
        wire
    }

    fn slot_name(&self, prefix: &str, slot: usize, is_key: bool) -> String {
        let part = if is_key { "key" } else { "value" };
        if self.is_layer && slot == 0 { format!("{prefix}.{part}") } else { format!("{prefix}.{slot}.{part}") }
    }

    fn finish(&self, name: &str, result: Wire<'g>) -> Result<Diagram> {
        let present = self
            .results
            .iter()
            .enumerate()
            .map(|(index, &wire)| (self.slot_name("present", index / 2, index % 2 == 0), wire));
        self.g.finish([(name.to_owned(), result)].into_iter().chain(present))
    }
}

impl std::fmt::Debug for State<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("State").field("slots", &self.slots).finish_non_exhaustive()
    }
}
