//! Trying again after a failure that may pass.

use std::time::Duration;

use crate::error::{Error, Result};

/// The waits double, and come to about eight seconds.
const RETRIES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A longer wait would look like a hang.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Why an attempt failed.
pub(super) enum Setback {
    Final(Error),
    /// Worth another attempt, no sooner than the server has asked.
    Passing {
        error: Error,
        wait: Duration,
    },
}

impl Setback {
    pub(super) fn passing(error: Error) -> Setback {
        Setback::Passing { error, wait: Duration::ZERO }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        Setback::Final(error)
    }
}

/// Counts the failures in a row.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Sleeps until the next attempt is due, or gives the error if there is to be none.
    pub(super) fn wait(&mut self, setback: Setback) -> Result<()> {
        match setback {
            Setback::Final(error) => Err(error),
            Setback::Passing { error, wait } if wait > LONGEST_WAIT => {
                Err(error.note(format!("the server asks you to try again in {} seconds", wait.as_secs())))
            }
            Setback::Passing { error, .. } if self.failures == RETRIES => {
                Err(error.note(format!("tried {} times", RETRIES + 1)))
            }
            Setback::Passing { wait, .. } => {
                std::thread::sleep(wait.max(FIRST_WAIT * 2u32.pow(self.failures)));
                self.failures += 1;
                Ok(())
            }
        }
    }
}
