//! The browsers that are logged in to the status page.
//!
//! They are kept in a file and not in the store, so that the page still opens while the store is
//! down. The file holds only hashes, which are salted with the daemon's token: replacing the token
//! logs every browser out.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{after, between};
use mamori_core::config::Secret;
use mamori_core::fingerprint;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::fs;

use super::private_file;
use crate::wire::SessionInfo;

/// The most at once. One more ends the one that has gone unused for longest.
const MOST_SESSIONS: usize = 32;
/// A phone may be needed only in an outage, and those can be months apart.
const IDLE_LIMIT: Duration = Duration::from_hours(90 * 24);
const AGE_LIMIT: Duration = Duration::from_hours(365 * 24);
/// The page calls every few seconds, so a use is recorded only this often.
const RECORD_USE_EVERY: Duration = Duration::from_hours(1);
/// How many characters of a session's hash make its id.
const ID_LENGTH: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    hash: String,
    device: String,
    created_at: Timestamp,
    used_at: Timestamp,
}

impl Session {
    fn id(&self) -> &str {
        self.hash.get(..ID_LENGTH).unwrap_or(&self.hash)
    }

    fn expires_at(&self) -> Timestamp {
        after(self.used_at, IDLE_LIMIT).min(after(self.created_at, AGE_LIMIT))
    }

    fn has_hash(&self, hash: &str) -> bool {
        self.hash.as_bytes().ct_eq(hash.as_bytes()).into()
    }

    fn info(&self) -> SessionInfo {
        SessionInfo {
            id: self.id().to_owned(),
            device: self.device.clone(),
            created_at: self.created_at,
            used_at: self.used_at,
            expires_at: self.expires_at(),
        }
    }
}

pub struct Sessions {
    file: Option<PathBuf>,
    salt: Secret,
    sessions: Mutex<Vec<Session>>,
    /// Held during a save, so that an older list never replaces a newer one.
    saving: tokio::sync::Mutex<()>,
}

impl Sessions {
    /// Reads the file. If it cannot be read, nobody is logged in.
    pub async fn load(file: Option<PathBuf>, salt: Secret) -> Self {
        let read = async {
            let Some(file) = &file else { return Ok(Vec::new()) };
            io::Result::Ok(serde_json::from_slice(&fs::read(file).await?)?)
        };
        let sessions = read.await.unwrap_or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                tracing::warn!(%error, "the saved logins cannot be read; browsers must log in again");
            }
            Vec::new()
        });
        Self { file, salt, sessions: Mutex::new(sessions), saving: Default::default() }
    }

    /// Starts a session. It takes the place of `replaced`, the one that its browser had before.
    pub async fn add(&self, token: &str, replaced: Option<&str>, device: &str, now: Timestamp) {
        let replaced = replaced.map(|token| self.hash(token)).unwrap_or_default();
        {
            let mut sessions = self.sessions.lock();
            sessions.retain(|session| now < session.expires_at() && !session.has_hash(&replaced));
            sessions.sort_by_key(|session| session.used_at);
            let excess = (sessions.len() + 1).saturating_sub(MOST_SESSIONS);
            sessions.drain(..excess);
            sessions.push(Session {
                hash: self.hash(token),
                device: device.to_owned(),
                created_at: now,
                used_at: now,
            });
        }
        self.save_or_warn().await;
    }

    /// Whether `token` is a session's. If so, this counts as a use of it.
    pub async fn admit(&self, token: &str, now: Timestamp) -> bool {
        let hash = self.hash(token);
        {
            let mut sessions = self.sessions.lock();
            let found = sessions.iter_mut().find(|session| session.has_hash(&hash));
            let Some(session) = found.filter(|session| now < session.expires_at()) else {
                return false;
            };
            if between(session.used_at, now) < RECORD_USE_EVERY {
                return true;
            }
            session.used_at = now;
        }
        self.save_or_warn().await;
        true
    }

    pub fn list(&self, now: Timestamp) -> Vec<SessionInfo> {
        let sessions = self.sessions.lock();
        sessions.iter().filter(|session| now < session.expires_at()).map(Session::info).collect()
    }

    /// The id that the session with this token has.
    pub fn id_of(&self, token: &str) -> String {
        self.hash(token).chars().take(ID_LENGTH).collect()
    }

    /// Ends the session with this id or, given none, all of them. They end even if the save fails.
    pub async fn revoke(&self, id: Option<&str>) -> io::Result<Vec<SessionInfo>> {
        let is_meant =
            |session: &mut Session| id.is_none_or(|id| id.eq_ignore_ascii_case(session.id()));
        let revoked: Vec<_> = self.sessions.lock().extract_if(.., is_meant).collect();
        self.save().await?;
        Ok(revoked.iter().map(Session::info).collect())
    }

    fn hash(&self, token: &str) -> String {
        fingerprint(&[b"session", self.salt.expose().as_bytes(), token.as_bytes()])
    }

    async fn save_or_warn(&self) {
        if let Err(error) = self.save().await {
            tracing::warn!(%error, "a login cannot be saved, so it may not outlast a restart");
        }
    }

    async fn save(&self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let _saving = self.saving.lock().await;
        let json = serde_json::to_vec_pretty(&*self.sessions.lock())?;
        private_file::save(file, &json).await
    }
}
