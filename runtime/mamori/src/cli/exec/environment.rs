//! A bot's variables: stand-in keys in place of the real ones, and what loads the hooks.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use mamori_gateway::NODE_HOOK;
use mamori_gateway::wire::{BrokerAccess, IssuedCredential};

use super::own_keys::OwnKeys;

/// Such a variable can hold a broker's whole section, keys included.
const BROKER_OVERRIDES: &str = "MAMORI__BROKERS";

/// The changes to this process's variables. With no value, a variable is removed.
pub struct Environment(BTreeMap<OsString, Option<OsString>>);

impl Environment {
    pub fn inherited() -> Self {
        Self(BTreeMap::new())
    }

    /// Replaces every real key, under whatever name. One of a broker that is not `chosen` goes.
    pub fn replace_keys(&mut self, own: &OwnKeys, all: &[BrokerAccess], chosen: &[&BrokerAccess]) {
        let given = || chosen.iter().flat_map(|broker| &broker.credentials);
        for (name, value) in std::env::vars_os() {
            let is_it = |it: &&IssuedCredential| own.is_real(it, &value.to_string_lossy());
            let is_real = all.iter().flat_map(|broker| &broker.credentials).any(|it| is_it(&it));
            if is_real || name.to_string_lossy().starts_with(BROKER_OVERRIDES) {
                self.0.insert(name, given().find(is_it).map(|it| it.value.clone().into()));
            }
        }
        // Otherwise a bot could get one half of a pair from us, and the other from its `.env`.
        let pairs = chosen.iter().filter(|broker| broker.credentials.len() > 1);
        for credential in pairs.flat_map(|broker| &broker.credentials) {
            own.names_in_files(credential).for_each(|name| self.set(name, &credential.value));
        }
        given().for_each(|credential| self.set(&credential.variable, &credential.value));
    }

    /// Has Python and Node load the hooks in this folder, and tells the hooks where to connect.
    pub fn redirect(
        &mut self,
        service: &str,
        hooks: &Path,
        routes: &BTreeMap<String, SocketAddr>,
        certificate: &str,
    ) -> Result<()> {
        let ports: BTreeMap<_, _> =
            routes.iter().map(|(it, to)| (it, (to.ip(), to.port()))).collect();
        self.set("MAMORI_ROUTES", serde_json::to_string(&ports)?);
        self.set("MAMORI_CERTIFICATE", certificate);
        self.set("MAMORI_SERVICE", service);

        let unusable =
            || format!("{} cannot be named in a variable; move `state_dir`", hooks.display());
        let folder = std::env::join_paths([hooks]).with_context(unusable)?;
        self.prepend("PYTHONPATH", folder, if cfg!(windows) { ";" } else { ":" });
        let file = hooks.join(NODE_HOOK.0);
        let file = file.to_str().with_context(unusable)?.replace('\\', r"\\").replace('"', "\\\"");
        self.prepend("NODE_OPTIONS", format!("--require \"{file}\""), " ");

        // A proxy would be asked for the broker's name, and so get round the hooks.
        let mut hosts: Vec<_> =
            routes.keys().filter_map(|it| Some(it.rsplit_once(':')?.0)).collect();
        hosts.push("127.0.0.1");
        let before = ["no_proxy", "NO_PROXY"].into_iter().find_map(|name| std::env::var(name).ok());
        // `*` means every host, but only when it stands alone.
        if before.as_deref() != Some("*") {
            hosts.extend(before.as_deref().filter(|it| !it.is_empty()));
            self.set("no_proxy", hosts.join(","));
            self.set("NO_PROXY", hosts.join(","));
        }
        Ok(())
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), Some(value.into()));
    }

    fn prepend(&mut self, name: &str, first: impl Into<OsString>, separator: &str) {
        let rest = std::env::var_os(name).filter(|rest| !rest.is_empty());
        let parts: Vec<_> = std::iter::once(first.into()).chain(rest).collect();
        self.set(name, parts.join(OsStr::new(separator)));
    }
}
