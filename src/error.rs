//! The one error type: what went wrong, in which op, and where.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

/// A result whose error is marline's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`], for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Operands' ranks or dims do not fit the op.
    Shape,
    /// An op does not take this dtype.
    DType,
    /// An axis is out of range or repeated.
    Axis,
    /// An attribute is unknown, absent or has an impossible value.
    Attribute,
    /// Too many or too few operands or results.
    Arity,
    /// The wiring is wrong: a cycle, an unknown op or wire, a name used twice.
    Graph,
    /// The sizes given at run time break a condition that the checker recorded.
    Condition,
    /// An input is absent or does not have its port's type.
    Input,
    /// A param is absent from the weights, or stored with another type.
    Weights,
    /// A value has no result: an index out of range, an integer divided by zero.
    Value,
    /// A stated limit was passed, or a tensor is too large to allocate.
    Limit,
    /// A file or text is malformed.
    Format,
    /// A file could not be read or written.
    Io,
    /// A download failed.
    Network,
    /// A checkpoint is absent, incomplete or inconsistent.
    Model,
    /// An architecture, setting or op that marline does not implement.
    Unsupported,
    /// A functor's rule is absent or gave wires of the wrong types.
    Functor,
    /// A backend failed, or two backends disagree.
    Backend,
    /// A rule of rewriting is false or malformed.
    Rule,
}

/// Where an op was written: a line of Rust, or a place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location(Place);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Rust(&'static std::panic::Location<'static>),
    File { path: Arc<str>, within: Option<Arc<str>> },
}

impl Location {
    #[track_caller]
    pub(crate) fn caller() -> Self {
        Self(Place::Rust(std::panic::Location::caller()))
    }

    /// A place such as `main, op 3` or `line 7` within a file.
    pub(crate) fn in_file(path: impl Into<Arc<str>>, within: impl Into<Arc<str>>) -> Self {
        Self(Place::File { path: path.into(), within: Some(within.into()) })
    }

    /// The Rust source file or the data file.
    pub fn file(&self) -> &str {
        match &self.0 {
            Place::Rust(location) => location.file(),
            Place::File { path, .. } => path,
        }
    }

    /// The line, if the place is in Rust source.
    pub fn line(&self) -> Option<u32> {
        match &self.0 {
            Place::Rust(location) => Some(location.line()),
            Place::File { .. } => None,
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Rust(location) => location.fmt(f),
            Place::File { path, within: Some(within) } => write!(f, "{path}, {within}"),
            Place::File { path, within: None } => path.fmt(f),
        }
    }
}

/// What went wrong, where and why, in the user's own names.
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Report>);

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    message: String,
    op: Option<&'static str>,
    wire: Option<String>,
    location: Option<Location>,
    equation: Option<String>,
    notes: Vec<String>,
}

impl Error {
    /// An error of your own, for a functor's rule or a backend to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Report {
            kind,
            message,
            op: None,
            wire: None,
            location: None,
            equation: None,
            notes: Vec::new(),
        }))
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the op at fault.
    pub fn op(&self) -> Option<&str> {
        self.0.op
    }

    /// The wire at which two backends part, if [`verify`](crate::verify) has found that they do.
    pub fn wire(&self) -> Option<&str> {
        self.0.wire.as_deref()
    }

    /// Where the op, or the file at fault, was written.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    pub(crate) fn io(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// Blames an op, unless one is blamed already. The message then reads as what follows the op's name.
    pub(crate) fn in_op(mut self, op: &'static str) -> Self {
        self.0.op.get_or_insert(op);
        self
    }

    pub(crate) fn at_wire(mut self, name: String) -> Self {
        self.0.wire = Some(name);
        self
    }

    /// Says where, unless a more exact place is known already.
    pub(crate) fn at(mut self, location: Location) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.at(Location(Place::File { path: path.display().to_string().into(), within: None }))
    }

    /// Shows the box at fault, as `y = matmul(h, w)`, above its operands' types.
    pub(crate) fn showing(mut self, equation: String, operands: &[(String, String)]) -> Self {
        if self.0.equation.is_none() {
            self.0.equation = Some(equation);
            let width = operands.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
            self.0.notes.extend(operands.iter().map(|(name, ty)| format!("   {name:width$} : {ty}")));
        }
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// The first line: the op and what is wrong with it.
    pub(crate) fn headline(&self) -> String {
        self.0.headline()
    }
}

impl Report {
    fn headline(&self) -> String {
        self.op.map_or_else(|| self.message.clone(), |op| format!("{op} {}", self.message))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        match (&self.location, &self.equation) {
            (Some(location), Some(equation)) => write!(f, "\n  at {location}: {equation}")?,
            (Some(location), None) => write!(f, "\n  at {location}")?,
            (None, Some(equation)) => write!(f, "\n  in {equation}")?,
            (None, None) => {}
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n  {note}"))
    }
}

// `unwrap` and a `main` that returns an error print this, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `error!(Shape, "cannot contract {a} with {b}")`
macro_rules! error {
    ($kind:ident, $($format:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+)) };
}

/// Returns an [`error!`].
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error::error!($($error)+)) };
}

/// Returns an [`error!`] unless the first argument holds.
macro_rules! ensure {
    ($holds:expr, $($error:tt)+) => { if $holds {} else { $crate::error::bail!($($error)+) } };
}

pub(crate) use {bail, ensure, error};

/// ``; did you mean `matmul`?`` for the nearest known name, or nothing if none is near.
pub(crate) fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_TYPO: usize = 200;
    if typed.len() > LONGEST_TYPO {
        return String::new();
    }
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(typed, name);
    let scored = known.into_iter().filter(|name| name.len() <= LONGEST_TYPO).map(|name| (likeness(name), name));
    let nearest = scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0));
    nearest.map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}

/// Runs another crate's code on what a file gave. Such code may panic on a damaged file, which is the file's fault.
#[cfg(feature = "pretrained")]
pub(crate) fn guarded<T>(kind: ErrorKind, what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(kind, format!("{what} is damaged: {}", cause.unwrap_or("its reader gave up"))))
    })
}

/// The items with commas between them.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Error {
        match never {}
    }
}
