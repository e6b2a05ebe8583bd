//! Everything that stands in the way of an import, to be reported at once.

use indexmap::IndexMap;

use crate::error::{Error, ErrorKind};

/// Causes that differ only in a name or a shape could fill a screen; past this many they are counted.
const MOST_LISTED: usize = 100;

/// By what is at fault and why.
#[derive(Default)]
pub(super) struct Blockers(IndexMap<(String, String), Occurrences>);

struct Occurrences {
    kind: ErrorKind,
    count: usize,
    first: String,
}

impl Blockers {
    /// `what` is an op, or a word such as `input`; `name` is the node's or the tensor's.
    pub fn add(&mut self, what: &str, name: &str, cause: &Error) {
        let fresh = || Occurrences { kind: cause.kind(), count: 0, first: name.to_owned() };
        self.0.entry((what.to_owned(), cause.headline())).or_insert_with(fresh).count += 1;
    }

    pub fn report(&self, model: &str) -> Error {
        let kind = self.0.values().next().map_or(ErrorKind::Format, |first| first.kind);
        let mut error = Error::new(kind, format!("cannot import {model}:"));
        for ((what, why), Occurrences { count, first, .. }) in self.0.iter().take(MOST_LISTED) {
            let others = if *count > 1 { format!("{count} times, first ") } else { String::new() };
            error = error.note(format!("{what} ({others}`{first}`): {why}"));
        }
        match self.0.len().saturating_sub(MOST_LISTED) {
            0 => error,
            more => error.note(format!("and {more} more")),
        }
    }
}
