//! The folder that holds one daemon's files.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use mamori_core::config::Secret;
use mamori_core::store::StoreError;

use crate::in_use::InUse;
use crate::{Result, private};

const TOKEN: &str = "token";
const ADDRESS: &str = "address";

/// A state folder, which no other daemon can open while this lives. A crash frees it.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    in_use: InUse,
    token: Secret,
    _lock: File,
}

impl StateDir {
    /// Creates the folder and its token if need be, and locks it.
    ///
    /// If a new token cannot be saved, as on a full disk, it serves from memory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |error: io::Error| {
            StoreError(format!(
                "the state folder {} cannot be used: {error}; \
                 set `state_dir` to a folder on a local disk that this user can write",
                path.display()
            ))
        };
        let lock = private::create_dir(path).and_then(|()| lockable(path)).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError(format!(
                "another mamori is using the state folder {}; \
                 stop it, or give this one its own `state_dir`",
                path.display()
            )),
            TryLockError::Error(error) => unusable(error),
        })?;

        private::restrict(&path.join(TOKEN));
        let token = saved_token(path)?.map_or_else(Secret::generate, Ok).map_err(unusable)?;
        let in_use = InUse::at(path.to_owned());
        let state = Self { path: path.to_owned(), in_use, token, _lock: lock };
        if let Err(error) = state.save_token() {
            tracing::warn!("{error}");
        }
        Ok(state)
    }

    /// The token of the daemon that uses the folder at `path`. It creates and locks nothing.
    pub fn read_token(path: impl AsRef<Path>) -> Result<Secret> {
        saved_token(path.as_ref())?.ok_or_else(|| {
            StoreError(format!(
                "there is no token in {}; start the daemon with `mamori run` and this config, \
                 on a disk with room",
                path.as_ref().display()
            ))
        })
    }

    /// Notes where the daemon listens, for [`Self::read_address`]. It is only a hint, so a full
    /// disk is no error.
    pub fn save_address(&self, address: SocketAddr) {
        Self::save_note(&self.path, ADDRESS, address);
    }

    /// Where the daemon that last used the folder at `path` listened.
    pub fn read_address(path: impl AsRef<Path>) -> Option<SocketAddr> {
        Self::read_note(path, ADDRESS)?.parse().ok()
    }

    /// Writes one line to a private file in the folder at `path`, if it can. Only the daemon that
    /// has the folder open should.
    pub fn save_note(path: impl AsRef<Path>, name: &str, line: impl Display) {
        let (file, line) = (path.as_ref().join(name), format!("{line}\n"));
        let _ = fs::remove_file(&file);
        let _ = private::create_file(&file).and_then(|mut file| file.write_all(line.as_bytes()));
    }

    /// The line that [`Self::save_note`] wrote.
    pub fn read_note(path: impl AsRef<Path>, name: &str) -> Option<String> {
        // A note that was cut short has no end of line, and may name another port.
        fs::read_to_string(path.as_ref().join(name)).ok()?.strip_suffix('\n').map(str::to_owned)
    }

    /// Fails while the folder is not at its path. No command can reach the daemon then, and nothing
    /// keeps a second daemon out.
    pub fn check_in_place(&self) -> Result<()> {
        if self.in_use.is_gone() {
            return Err(StoreError(format!(
                "the state folder {} was deleted or moved while in use; move it back, or else \
                 check the broker's open orders and then stop and start mamori",
                self.path.display()
            )));
        }
        Ok(())
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the SQLite database of the folder at `path` is.
    pub fn database(path: impl AsRef<Path>) -> PathBuf {
        path.as_ref().join("mamori.db")
    }

    /// The bearer token of the unified API.
    pub fn token(&self) -> &Secret {
        &self.token
    }

    /// Saves the token unless one is on disk. Call it again from time to time, in case the disk was
    /// full at the start.
    pub fn save_token(&self) -> Result<()> {
        if saved_token(&self.path)?.is_some() {
            return Ok(());
        }
        let (draft, file) = (self.path.join("token.new"), self.path.join(TOKEN));
        let write = || {
            let mut new = private::create_file(&draft)?;
            new.write_all(self.token.expose().as_bytes())?;
            new.sync_all()
        };
        // A crash may have left one.
        let _ = fs::remove_file(&draft);
        write().and_then(|()| fs::rename(&draft, &file)).map_err(|error| {
            StoreError(format!(
                "{} cannot be written: {error}; commands cannot reach the daemon until \
                 the folder is writable and its disk has room",
                file.display()
            ))
        })
    }
}

/// Where it can, this is the folder itself, which needs no free space and leaves no file to delete.
fn lockable(folder: &Path) -> io::Result<File> {
    if cfg!(unix) { File::open(folder) } else { File::create(folder.join("lock")) }
}

fn saved_token(folder: &Path) -> Result<Option<Secret>> {
    let file = folder.join(TOKEN);
    match fs::read_to_string(&file) {
        Ok(text) => Ok(Some(text.trim()).filter(|text| !text.is_empty()).map(Secret::new)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(StoreError(format!(
            "{} cannot be read: {error}; run as the user who owns it, \
             or delete it and restart the daemon",
            file.display()
        ))),
    }
}
