//! Which kind of layer stands where.

use crate::Result;
use crate::pretrained::config::Config;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Full,
    Sliding,
    Recurrent,
}

const WORDS: &[(&str, Kind)] = &[
    ("full_attention", Kind::Full),
    ("attention", Kind::Full),
    ("sliding_attention", Kind::Sliding),
    ("linear_attention", Kind::Recurrent),
    ("mamba", Kind::Recurrent),
    ("conv", Kind::Recurrent),
];

impl Kind {
    /// Of such a layer's definition.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Full => "decoder_layer",
            Kind::Sliding => "sliding_decoder_layer",
            Kind::Recurrent => "recurrent_layer",
        }
    }

    /// The same for one that may have experts.
    pub fn name_with(self, has_experts: bool) -> String {
        format!("{}{}", self.name(), if has_experts { "_with_experts" } else { "" })
    }
}

/// Each layer's kind, which is `Full` or `other`. Where the settings list none, `is_full` decides by the index.
pub(crate) fn kinds(config: &Config, other: Kind, is_full: impl Fn(usize) -> bool) -> Result<Vec<Kind>> {
    let listed = config.list::<String>("layer_types")?;
    let allowed = || WORDS.iter().filter(|(_, kind)| [Kind::Full, other].contains(kind));
    let kind = |index: usize| match listed.get(index) {
        None => Ok(if is_full(index) { Kind::Full } else { other }),
        Some(word) => allowed()
            .find(|(known, _)| known == word)
            .map(|&(_, kind)| kind)
            .ok_or_else(|| config.unsupported("layer_types", &crate::error::listed(allowed().map(|(word, _)| word)))),
    };
    (0..config.layers("num_hidden_layers")?).map(kind).collect()
}

/// How many positions a query sees, its own included, in the layers that slide.
pub(crate) fn window(config: &Config) -> Result<Option<usize>> {
    config.optional_size("sliding_window")
}
