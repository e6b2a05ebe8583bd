//! Why a command stops early, and the exit status that says so.

use std::process::ExitCode;

use super::output;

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

    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Failure::Fault(error) => (1, error.to_string()),
            Failure::Usage(message) => (2, message),
            Failure::ClosedPipe => return ExitCode::SUCCESS,
        };
        output::error(message);
        ExitCode::from(status)
    }
}

impl From<marline::Error> for Failure {
    fn from(error: marline::Error) -> Failure {
        Failure::Fault(error)
    }
}
