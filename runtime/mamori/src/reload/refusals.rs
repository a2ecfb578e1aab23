//! The changes that a running daemon cannot make.

use super::ReloadError;
use crate::Mamori;
use crate::setup::Outline;

impl Mamori {
    /// Fails if what runs cannot be changed into `new`.
    pub(super) fn check_reload(&self, new: &Outline) -> Result<(), ReloadError> {
        let refusal = fixed_setting(&self.outline, new)
            .or_else(|| changed_identity(&self.outline, new))
            .or_else(|| self.unsafe_removal(new));
        refusal.map_or(Ok(()), |reason| Err(ReloadError::NotWhileRunning(reason)))
    }

    /// Once a broker is gone, nothing searches for its orders or saves them.
    fn unsafe_removal(&self, new: &Outline) -> Option<String> {
        let mut removed = self.brokers.iter().filter(|it| !new.brokers.contains_key(it.name()));
        removed.find_map(|broker| {
            let why = if !broker.unresolved().is_empty() {
                "it has unresolved orders; settle them first (`mamori orders` lists them)"
            } else if self.journal.trouble().is_some() {
                "the journal cannot be written, so its latest orders would be forgotten"
            } else {
                return None;
            };
            Some(format!("`brokers.{}` cannot be removed yet: {why}", broker.name()))
        })
    }
}

fn fixed_setting(old: &Outline, new: &Outline) -> Option<String> {
    if old.state_dir != new.state_dir {
        let fix = "stop mamori, move the folder, and start it again";
        return Some(format!("`state_dir` cannot change while mamori runs; {fix}"));
    }
    let either_is_shared = old.store_is_shared || new.store_is_shared;
    let settings = [
        ("store", either_is_shared && old.fingerprints.differ(&new.fingerprints, &["store"])),
        ("listen", old.listen != new.listen),
        ("machine", old.machine != new.machine),
    ];
    let (key, _) = settings.into_iter().find(|&(_, has_changed)| has_changed)?;
    Some(format!("`{key}` cannot change while mamori runs; use `mamori restart`"))
}

/// A broker's orders, keys and halts go by its name, and its bots by its port.
fn changed_identity(old: &Outline, new: &Outline) -> Option<String> {
    for (name, broker) in &new.brokers {
        let former = old.brokers.get(name);
        if former.is_some_and(|former| former.kind != broker.kind) {
            return Some(format!(
                "`brokers.{name}.kind` cannot change while mamori runs; use `mamori restart`"
            ));
        }
        for (other, before) in old.brokers.iter().filter(|(other, _)| *other != name) {
            let has_its_keys =
                (before.kind, &before.fingerprint) == (broker.kind, &broker.fingerprint);
            if has_its_keys && former.is_none() && !new.brokers.contains_key(other) {
                return Some(format!(
                    "`brokers.{name}` is `brokers.{other}` under a new name, which would leave its \
                     orders, keys and halts behind; keep the name, or use `mamori restart`"
                ));
            }
            if let Some(port) =
                broker.listen.filter(|it| it.port() != 0 && before.listen == Some(*it))
            {
                return Some(format!(
                    "`brokers.{name}.listen`: bots reach `brokers.{other}` at {port}; choose \
                     another port, or use `mamori restart`"
                ));
            }
        }
    }
    None
}
