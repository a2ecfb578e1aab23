//! Becoming another program, with a companion process that outlives this one.

use std::io::{self, PipeWriter};
use std::path::PathBuf;
use std::process::Command;

/// A path that starts this program again. On Linux it does so even after the file has been
/// replaced or moved, and the new process is then listed under the name `exe`.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Keeps Ctrl-C, and other signals for this process's group, from reaching what `command` starts.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    return std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP)
    }
}

/// Turns this process into `command`, so that its signals and its exit code are the command's own.
/// `kept` stays open until the command ends. It returns only if the command cannot be started.
#[cfg(unix)]
pub fn become_program(mut command: Command, kept: PipeWriter) -> io::Error {
    match rustix::io::fcntl_setfd(&kept, rustix::io::FdFlags::empty()) {
        Ok(()) => std::os::unix::process::CommandExt::exec(&mut command),
        Err(error) => error.into(),
    }
}

/// Windows cannot replace a process, so this one waits for `command`, and exits with its code.
/// `kept` stays open until then. It returns only if the command cannot be started.
#[cfg(windows)]
pub fn become_program(mut command: Command, _kept: PipeWriter) -> io::Error {
    // The console sends Ctrl-C to the command too, which decides whether to stop.
    match crate::shutdown_signal().and_then(|_ignored| command.status()) {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
