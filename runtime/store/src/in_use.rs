//! Whether a file or folder that is in use is still at its path. Linux and macOS let one be
//! deleted, and go on writing to it as if nothing had happened.

use std::io;
use std::path::PathBuf;

/// What was at a path when it was opened.
#[derive(Debug)]
pub struct InUse {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl InUse {
    pub fn at(path: PathBuf) -> Self {
        // A program that uses the library may change its working folder.
        let path = std::path::absolute(&path).unwrap_or(path);
        Self { identity: path.metadata().ok().as_ref().map(identity), path }
    }

    /// Whether it has been deleted, moved or replaced.
    pub fn is_gone(&self) -> bool {
        self.identity.is_some_and(|opened| match self.path.metadata() {
            Ok(present) => identity(&present) != opened,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        })
    }
}

#[cfg(unix)]
fn identity(file: &std::fs::Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;

    (file.dev(), file.ino())
}

/// Windows does not let an open database be replaced.
#[cfg(not(unix))]
fn identity(_: &std::fs::Metadata) -> (u64, u64) {
    (0, 0)
}
