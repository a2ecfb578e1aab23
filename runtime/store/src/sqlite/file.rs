//! The database file, and what to tell a person when it fails.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use mamori_core::store::StoreError;
use parking_lot::Mutex;
use rusqlite::ErrorCode;

use crate::{Result, private};

const MAKE_WRITABLE: &str = "check that its folder exists, on a working local disk with room, \
    and that this user can write both";

/// The size and time of a file, which change when it is repaired or replaced.
type FileVersion = (u64, SystemTime);

pub struct DatabaseFile {
    pub path: PathBuf,
    /// Most calls would miss a damaged page and write on, so the verdict is remembered.
    damage: Mutex<Option<(FileVersion, StoreError)>>,
}

impl DatabaseFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, damage: Mutex::default() }
    }

    /// Where its write-ahead log is.
    pub fn log(&self) -> PathBuf {
        let mut name = self.path.clone().into_os_string();
        name.push("-wal");
        name.into()
    }

    /// Makes sure that it exists, is private and is not known to be damaged.
    pub fn prepare(&self) -> Result<()> {
        if let Some((version_on_disk, error)) = &*self.damage.lock()
            && self.version_on_disk() == Some(*version_on_disk)
        {
            return Err(error.clone());
        }
        // SQLite gives its other files the permissions of this one.
        private::restrict(&self.path);
        match private::create_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(self.error(format!("cannot be created ({error}); {MAKE_WRITABLE}")))
            }
            _ => Ok(()),
        }
    }

    pub fn explain(&self, error: &rusqlite::Error) -> StoreError {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                self.error("is locked by another program; close that program")
            }
            Some(ErrorCode::DiskFull) => {
                self.error("cannot grow: its disk is full; free some space")
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                let error = self.error(format!(
                    "is damaged ({error}), and is left as it is; move it aside with its -wal and \
                     -shm files, then restore a backup or let a new one be made"
                ));
                *self.damage.lock() =
                    self.version_on_disk().map(|version_on_disk| (version_on_disk, error.clone()));
                error
            }
            _ => self.error(format!("cannot be used ({error}); {MAKE_WRITABLE}")),
        }
    }

    pub fn error(&self, problem: impl Display) -> StoreError {
        StoreError(format!("the database {} {problem}", self.path.display()))
    }

    fn version_on_disk(&self) -> Option<FileVersion> {
        let file = self.path.metadata().ok()?;
        Some((file.len(), file.modified().ok()?))
    }
}
