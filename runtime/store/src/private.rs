//! Files that only their owner can read. On Windows they inherit their folder's access list.

use std::fs::{DirBuilder, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Creates a folder and its parents. One that exists may be the user's own, and is left alone.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Creates a file that does not exist yet.
pub fn create_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}

/// Takes other users' access away, as after a restore from a backup.
#[cfg(unix)]
pub fn restrict(path: &Path) {
    if let Ok(file) = path.metadata()
        && let mode = file.permissions().mode()
        && file.is_file()
        && mode & 0o077 != 0
        && let Err(error) = std::fs::set_permissions(path, PermissionsExt::from_mode(mode & 0o700))
    {
        tracing::warn!(%error, "other users can read {}; make it private", path.display());
    }
}

#[cfg(not(unix))]
pub fn restrict(_: &Path) {}
