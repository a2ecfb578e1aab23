//! The limits that the system puts on a process.

/// Readies a daemon for the system's limits. Call it inside a tokio runtime.
///
/// launchd allows 256 open files unless asked for more, and a write beyond a limit on file size
/// kills the process unless it listens for the signal: then the write only fails.
pub fn ease_limits() {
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
        // tokio keeps its handler for good, so the listener need not be kept.
        let _ = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()));
    }
}
