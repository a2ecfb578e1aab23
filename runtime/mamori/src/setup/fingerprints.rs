//! Which parts of two configs differ, worked out without keeping a secret.

use std::collections::BTreeMap;

use mamori_core::config::Section;
use mamori_gateway::wire::{Change, ConfigChange};

/// The tables whose sections are compared one by one.
const GROUPS: [&str; 4] = ["brokers", "notifiers", "services", "jobs"];

/// A digest of each part of a config, by its dotted name.
#[derive(Clone, Debug)]
pub(crate) struct Fingerprints(BTreeMap<String, String>);

impl Fingerprints {
    pub fn of(root: &Section) -> Self {
        let (mut root, mut parts) = (root.clone(), BTreeMap::new());
        for group in GROUPS {
            let Ok(sections) = root.clone().take_section(group).and_then(|it| it.sections()) else {
                continue;
            };
            root.split(&[group]);
            for (name, section) in sections {
                // A job's `env_file` is read at each run, so its contents are no part of the
                // config.
                let digest = match group {
                    "jobs" => section.fingerprint(),
                    _ => section.fingerprint_with_files(),
                };
                parts.insert(format!("{group}.{name}"), digest);
            }
        }
        parts.extend(root.fingerprints().map(|(key, digest)| (key.to_owned(), digest)));
        Self(parts)
    }

    /// Whether any of these parts is not as it is in `other`.
    pub fn differ(&self, other: &Self, parts: &[&str]) -> bool {
        parts.iter().any(|&part| self.0.get(part) != other.0.get(part))
    }

    /// What has to change to make this config into `newer`.
    pub fn changes_to(&self, newer: &Self) -> Vec<ConfigChange> {
        let mut changes = BTreeMap::new();
        for part in self.0.keys().chain(newer.0.keys()) {
            match (self.0.get(part), newer.0.get(part)) {
                (None, _) => changes.insert(part, Change::Added),
                (_, None) => changes.insert(part, Change::Removed),
                (old, new) if old != new => changes.insert(part, Change::Changed),
                _ => None,
            };
        }
        let named = |(part, change): (&String, _)| ConfigChange { part: part.clone(), change };
        changes.into_iter().map(named).collect()
    }
}
