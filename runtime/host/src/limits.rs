//! The limits that the system puts on a process.

/// Raises the limit on open files, and survives the limit on file size. Call it inside a tokio
/// runtime.
///
/// launchd allows 256 open files unless asked for more, and a write beyond a limit on file size
/// kills the process unless it listens for the signal: then the write only fails.
pub fn raise_limits() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
        use tokio::signal::unix::{SignalKind, signal};

        /// The most that macOS grants. Jobs inherit it, and some programs are slow with far more.
        const OPEN_FILES: u64 = 10_240;

        let limit = getrlimit(Resource::Nofile);
        if limit.current.is_some_and(|current| current < OPEN_FILES) {
            let current = Some(limit.maximum.map_or(OPEN_FILES, |most| most.min(OPEN_FILES)));
            let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
        }
        // tokio never removes its handler, so the listener need not be kept.
        let _ = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()));
    }
}
