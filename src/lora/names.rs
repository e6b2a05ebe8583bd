//! Naming layers.

use std::collections::BTreeSet;

use super::matrix::module_of;
use crate::train::wildcard;

pub(super) fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Whether the pattern, in which `*` stands for any text, is the name or all that follows one of its dots.
pub(super) fn is_named(name: &str, pattern: &str) -> bool {
    let endings = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
    [name].into_iter().chain(endings).any(|ending| wildcard::matches(pattern, ending))
}

/// The way from an adapter's names to a model's. Transformers puts a body under a prefix such as `bert` only if it has
/// a head, so an adapter may have that prefix where its checkpoint has none, or the other way round.
pub(super) struct Alignment<'a> {
    known: BTreeSet<&'a str>,
    surplus: Option<&'a str>,
    missing: Option<&'a str>,
}

impl<'a> Alignment<'a> {
    /// Both are lists of layers.
    pub fn new(own: &[&'a str], known: BTreeSet<&'a str>) -> Alignment<'a> {
        let strangers: BTreeSet<&str> = own.iter().copied().filter(|name| !known.contains(name)).collect();
        let prefix = |longer: &BTreeSet<&'a str>, shorter: &BTreeSet<&'a str>| {
            let mut parted = longer.iter().filter_map(|name| name.split_once('.'));
            parted.find(|(_, rest)| shorter.contains(rest)).map(|(first, _)| first)
        };
        Alignment { surplus: prefix(&strangers, &known), missing: prefix(&known, &strangers), known }
    }

    /// Of a layer or a param.
    pub fn of(&self, name: &str) -> String {
        let is_known = |name: &str| self.known.contains(module_of(name));
        let shorter = self.surplus.and_then(|prefix| name.strip_prefix(prefix)?.strip_prefix('.'));
        let longer = self.missing.map(|prefix| format!("{prefix}.{name}")).filter(|name| is_known(name));
        match is_known(name) {
            true => name.to_owned(),
            false => shorter.map(str::to_owned).or(longer).unwrap_or_else(|| name.to_owned()),
        }
    }
}

#[test]
fn a_pattern_names_whole_parts_at_the_end() {
    let name = "model.layers.3.mlp.up_proj";
    for pattern in [name, "up_proj", "mlp.up_proj", "*_proj", "layers.3.*", "layers.*.mlp.*", "*"] {
        assert!(is_named(name, pattern), "{pattern}");
    }
    for pattern in ["proj", "mlp", "layers.*.attn.*", "up_proj*up_proj", ""] {
        assert!(!is_named(name, pattern), "{pattern}");
    }
}
