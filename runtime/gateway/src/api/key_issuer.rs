//! What a daemon needs in order to issue and revoke stand-in keys.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use mamori_core::config::Section;
use mamori_core::keys::KeyRules;
use tokio::sync::Mutex;

use super::private_file;

/// The brokers' settings and ports, and the file of revocations.
#[derive(Clone, Default)]
pub struct KeyIssuer {
    /// Each broker's own settings, by its name.
    pub sections: BTreeMap<String, Section>,
    /// Where each drop-in port listens.
    pub ports: BTreeMap<String, SocketAddr>,
    /// It is locked during a save, so that an older list never replaces a newer one.
    file: Option<Arc<Mutex<PathBuf>>>,
}

impl KeyIssuer {
    /// Gives `rules` the revocations in `file`, and keeps later ones there. A file that cannot be
    /// read is an error, since revoked keys would work again.
    pub fn load(file: PathBuf, rules: &KeyRules) -> io::Result<Self> {
        let read = || io::Result::Ok(serde_json::from_slice(&std::fs::read(&file)?)?);
        match read() {
            Ok(revocations) => rules.restore(revocations),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                return Err(io::Error::other(format!(
                    "{} cannot be read: {error}; restore it, or delete it and `token` beside it, \
                     which ends every stand-in key",
                    file.display()
                )));
            }
        }
        Ok(Self { file: Some(Arc::new(Mutex::new(file))), ..Self::default() })
    }

    pub(super) async fn save(&self, rules: &KeyRules) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let file = file.lock().await;
        private_file::save(&file, &serde_json::to_vec_pretty(&rules.revocations())?).await
    }
}
