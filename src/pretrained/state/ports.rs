//! The inputs and outputs that the state adds to a model's diagram.

use super::Form;
use crate::{DType, Dim, Type};

/// Tokens in a page of the cache.
pub(crate) const PAGE: usize = 16;

/// The keys and values of one attention.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub heads: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub window: Option<usize>,
}

impl Slot {
    pub fn page_bytes(&self, dtype: DType) -> usize {
        self.heads * (self.key_width + self.value_width) * PAGE * dtype.size()
    }

    /// Of its keys or its values, in a cache whose pages have this symbol.
    fn type_of(self, is_key: bool, pages: &str, form: Form) -> Type {
        let Slot { heads, key_width, value_width, .. } = self;
        let pages = Dim::symbol(pages);
        match (form, is_key) {
            (Form::Paged(dtype), true) => Type::new(dtype, (pages, heads, key_width, PAGE)),
            (Form::Paged(dtype), false) => Type::new(dtype, (pages, heads, PAGE, value_width)),
            _ => Type::new(DType::F32, ("batch", heads, "past", if is_key { key_width } else { value_width })),
        }
    }
}

/// An input that the state has added to a diagram. Attentions with one window have their pages in common, and all
/// recurrent layers the numbers of their cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Feed {
    Keys(usize),
    Values(usize),
    Cells(usize),
    Positions,
    /// Each token's row in the tables of pages.
    Texts,
    /// The tokens whose logits are wanted.
    Wanted,
    /// Where each token's key and value go.
    Places(Option<usize>),
    Pages(Option<usize>),
    /// The cell that each token reads, and the one that it writes.
    Reads,
    Writes,
    /// For each token, 1 if its text is longer than the threshold.
    IsLong,
    /// Which tokens are no padding.
    Mask,
    /// Of one cross-attention.
    SourceKeys(usize),
    SourceValues(usize),
    /// Where the keys and values go of the source that is being read.
    SourcePlaces,
    SourcePages,
    /// For each token, its source's row in that table, and its source's last position.
    Sources,
    SourceEnds,
    /// Which of the sources' tokens are no padding.
    SourceMask,
}

/// What a diagram takes after its tokens, and gives after its logits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ports {
    pub feeds: Vec<Feed>,
    /// The feeds whose next values it gives.
    pub results: Vec<Feed>,
    pub slots: Vec<Slot>,
    pub source_slots: Vec<Slot>,
    /// The shape of each recurrent layer's cell.
    pub cells: Vec<Vec<usize>>,
    /// The length beyond which all of a text is read in another way.
    pub threshold: Option<usize>,
}

impl Ports {
    /// Takes on the state of one call of a layer. Gives what each of the layer's feeds is here.
    pub(super) fn add(&mut self, layer: &Ports) -> impl Fn(Feed) -> Feed + use<> {
        let slots = self.slots.len();
        let source_slots = self.source_slots.len();
        let cells = self.cells.len();
        self.source_slots.extend(&layer.source_slots);
        self.slots.extend(&layer.slots);
        self.cells.extend_from_slice(&layer.cells);
        self.threshold = self.threshold.or(layer.threshold);
        move |feed| match feed {
            Feed::Keys(slot) => Feed::Keys(slots + slot),
            Feed::Values(slot) => Feed::Values(slots + slot),
            Feed::Cells(layer) => Feed::Cells(cells + layer),
            Feed::SourceKeys(slot) => Feed::SourceKeys(source_slots + slot),
            Feed::SourceValues(slot) => Feed::SourceValues(source_slots + slot),
            shared => shared,
        }
    }

    pub fn type_of(&self, feed: Feed, form: Form) -> Type {
        let numbers =
            |shape: &[&str]| Type::new(DType::I64, Vec::from_iter(shape.iter().map(|&name| Dim::symbol(name))));
        match feed {
            Feed::Keys(slot) | Feed::Values(slot) => {
                let own = self.slots[slot];
                own.type_of(feed == Feed::Keys(slot), &format!("cached{}", pool(own.window)), form)
            }
            Feed::SourceKeys(slot) | Feed::SourceValues(slot) => {
                self.source_slots[slot].type_of(feed == Feed::SourceKeys(slot), "encoded", form)
            }
            Feed::Cells(layer) => {
                let count = Dim::symbol(if form == Form::Past { "batch" } else { "cells" });
                let sizes = self.cells[layer].iter().map(|&size| Dim::from(size));
                Type::new(DType::F32, Vec::from_iter([count].into_iter().chain(sizes)))
            }
            Feed::Wanted => numbers(&["wanted"]),
            Feed::Pages(_) => numbers(&["texts", "pages"]),
            Feed::Mask => Type::new(DType::Bool, ("batch", "length")),
            Feed::SourcePlaces => numbers(&["source_slots"]),
            Feed::SourcePages => numbers(&["sources", "source_pages"]),
            Feed::SourceMask => Type::new(DType::Bool, ("batch", "source")),
            _ => numbers(&["tokens"]),
        }
    }
}

fn pool(window: Option<usize>) -> String {
    window.map_or(String::new(), |window| format!("_{window}"))
}

impl Feed {
    pub fn is_source_cache(self) -> bool {
        matches!(self, Feed::SourceKeys(_) | Feed::SourceValues(_))
    }

    pub fn input_name(self, is_layer: bool) -> String {
        self.name(if is_layer { "past" } else { "past_key_values" }, is_layer)
    }

    pub fn output_name(self, is_layer: bool) -> String {
        self.name("present", is_layer)
    }

    /// The name of its port. One that holds state has this prefix, and a number unless it is a layer's first.
    fn name(self, prefix: &str, is_layer: bool) -> String {
        let own = |index: usize, part: &str| match is_layer && index == 0 {
            true => format!("{prefix}.{part}"),
            false => format!("{prefix}.{index}.{part}"),
        };
        match self {
            Feed::Keys(slot) => own(slot, "key"),
            Feed::Values(slot) => own(slot, "value"),
            Feed::Cells(layer) => own(layer, "cell"),
            Feed::Positions => "step.positions".into(),
            Feed::Texts => "step.texts".into(),
            Feed::Wanted => "step.wanted".into(),
            Feed::Places(window) => format!("step.slots{}", pool(window)),
            Feed::Pages(window) => format!("step.pages{}", pool(window)),
            Feed::Reads => "step.reads".into(),
            Feed::Writes => "step.writes".into(),
            Feed::IsLong => "step.is_long".into(),
            Feed::Mask => "step.mask".into(),
            Feed::SourceKeys(slot) => own(slot, "source_key"),
            Feed::SourceValues(slot) => own(slot, "source_value"),
            Feed::SourcePlaces => "source.slots".into(),
            Feed::SourcePages => "source.pages".into(),
            Feed::Sources => "step.sources".into(),
            Feed::SourceEnds => "step.source_ends".into(),
            Feed::SourceMask => "source.mask".into(),
        }
    }
}
