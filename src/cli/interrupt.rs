//! Leaving no temporary file when the process is told to stop.

use std::sync::{Mutex, PoisonError};

use marline::files::AtomicFile;
use signal_hook::consts::SIGINT;

/// What the next signal does instead.
static GRACEFUL: Mutex<Option<Handler>> = Mutex::new(None);

type Handler = Box<dyn FnOnce(i32) + Send>;

/// Has the next signal call this. One more then stops the process.
pub fn on_first_signal(finish: impl FnOnce(i32) + Send + 'static) {
    *GRACEFUL.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(finish));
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
