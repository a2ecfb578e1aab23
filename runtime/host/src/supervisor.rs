//! Keeps a program running, where the system's own service manager will not.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use crate::ProcessTree;

/// How long after it ends a daemon is started again, on every system.
pub(crate) const RESTART_SECONDS: u64 = 3;
/// A log larger than this is set aside at the next start.
const LOG_LIMIT: u64 = 10 << 20;

/// Runs `program` with no window and its output in `log`, and starts it again whenever it ends.
/// The program is killed when this future is dropped or its process dies.
pub async fn supervise(program: &Path, arguments: &[OsString], log: &Path) -> ! {
    loop {
        // A log that cannot be written is no reason to stay down.
        let log = open(log).ok();
        let ending = match run(program, arguments, log.as_ref()).await {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        if let Some(mut log) = log {
            let _ = writeln!(log, "{} ended ({ending}); starting it again", program.display());
        }
        tokio::time::sleep(Duration::from_secs(RESTART_SECONDS)).await;
    }
}

fn open(log: &Path) -> io::Result<File> {
    if fs::metadata(log).is_ok_and(|log| log.len() > LOG_LIMIT) {
        let _ = fs::rename(log, log.with_extension("old.log"));
    }
    File::options().create(true).append(true).open(log)
}

async fn run(program: &Path, arguments: &[OsString], log: Option<&File>) -> io::Result<ExitStatus> {
    let output = || log.and_then(|log| log.try_clone().ok()).map_or_else(Stdio::null, Stdio::from);
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(output()).stderr(output());
    ProcessTree::spawn(command)?.wait().await
}
