//! A program that can be started again after its file has been moved aside or replaced.

use std::fs::File;
use std::path::{Path, PathBuf};

/// A program's path and, on Linux, the file that was there.
#[derive(Debug)]
pub struct HeldProgram {
    path: PathBuf,
    file: Option<File>,
}

impl HeldProgram {
    /// Holds the file that is at `path` now, where the system can run a held file.
    pub fn open(path: &Path) -> Self {
        let can_hold = cfg!(target_os = "linux") && path.is_file();
        Self { path: path.to_owned(), file: can_hold.then(|| File::open(path).ok()).flatten() }
    }

    /// The path to start it by. That is its own, unless the file is no longer there.
    pub fn path(&self) -> PathBuf {
        let moved = self.file.as_ref().and_then(|file| path_if_moved(file, &self.path));
        moved.unwrap_or_else(|| self.path.clone())
    }
}

#[cfg(target_os = "linux")]
fn path_if_moved(file: &File, path: &Path) -> Option<PathBuf> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let held = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
    (Some(identity(&held)?) != identity(path)).then_some(held)
}

#[cfg(not(target_os = "linux"))]
fn path_if_moved(_: &File, _: &Path) -> Option<PathBuf> {
    None
}
