//! Why a command stops early.

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    /// The graph, data or model is at fault.
    Fault(marline::Error),
    /// The call is at fault.
    Usage(String),
    /// Whoever read our output has had enough, as `head` does.
    ClosedPipe,
}

impl Failure {
    pub fn fault(kind: marline::ErrorKind, message: impl Into<String>) -> Failure {
        Failure::Fault(marline::Error::new(kind, message))
    }
}

impl From<marline::Error> for Failure {
    fn from(error: marline::Error) -> Failure {
        Failure::Fault(error)
    }
}
