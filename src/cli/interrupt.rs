//! When the process is told to stop: letting a command finish what it is doing, and leaving no temporary file.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use marline::files::AtomicFile;
use signal_hook::consts::SIGINT;

use super::output;

/// What the next signal does instead.
static GRACEFUL: Mutex<Option<Handler>> = Mutex::new(None);

type Handler = Box<dyn FnOnce(i32) + Send>;

/// Has the next signal call this. One more then stops the process.
pub fn on_first_signal(finish: impl FnOnce(i32) + Send + 'static) {
    *GRACEFUL.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(finish));
}

/// A signal's request that training stop after the step that it is in.
pub struct StopRequest(Arc<OnceLock<i32>>);

impl StopRequest {
    /// Takes the next signal as such a request.
    pub fn listen() -> StopRequest {
        let request = Arc::new(OnceLock::new());
        let heard = request.clone();
        on_first_signal(move |signal| {
            output::note("stopping after this step; a second signal stops at once");
            heard.get_or_init(|| signal);
        });
        StopRequest(request)
    }

    /// The signal, once it has come.
    pub fn signal(&self) -> Option<i32> {
        self.0.get().copied()
    }
}

/// Where a handler cannot be set, its signal keeps its usual effect.
pub fn clean_up_on_signals() {
    // This leaves Ctrl-C alone if it is ignored, as it is in a script's background job.
    let _ = ctrlc::try_set_handler(|| stop(SIGINT));
    #[cfg(unix)]
    let _ = clean_up_on_termination();
}

#[cfg(unix)]
fn clean_up_on_termination() -> std::io::Result<()> {
    // The thread sets the handler, so that there is never a handler with nobody to listen.
    let (ready, is_ready) = std::sync::mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]) {
            let _ = ready.send(());
            signals.forever().for_each(stop);
        }
    })?;
    is_ready.recv().map_err(std::io::Error::other)
}

/// Does what the signal does.
pub fn stop(signal: i32) {
    if let Some(finish) = GRACEFUL.lock().unwrap_or_else(PoisonError::into_inner).take() {
        return finish(signal);
    }
    AtomicFile::abandon_all(|| {
        // A shell ends its loop only if the command dies of the signal, not if it exits.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
        std::process::exit(128 + signal)
    });
}
