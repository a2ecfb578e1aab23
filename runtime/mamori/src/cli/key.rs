//! `mamori key`.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, bail};
use mamori_core::config::suggest;
use mamori_gateway::wire::{BrokerAccess, RevokedKeys};
use serde_json::json;

use super::client::escaped;
use super::find_daemon::find_daemon;
use super::output::Output;
use crate::setup::reachable;

#[derive(Debug, clap::Args)]
pub struct Key {
    /// The service that the keys name
    name: String,
    /// Print them for this broker alone
    #[arg(long, value_name = "NAME")]
    broker: Option<String>,
    /// End the service's keys at every broker; the next `mamori key` prints new ones
    #[arg(long, conflicts_with = "broker")]
    revoke: bool,
}

impl Key {
    pub async fn run(self, config: &Path, out: Output) -> Result<()> {
        let (client, path) = (find_daemon(config)?, format!("/v1/keys/{}", escaped(&self.name)));
        if self.revoke {
            let revoked: RevokedKeys = client.delete(&path).await?;
            out.show(&revoked, || describe(&revoked));
            return Ok(());
        }
        let mut brokers: Vec<BrokerAccess> = client.get(&path).await?;
        brokers.retain(|it| it.port.is_some() && !it.credentials.is_empty());
        if brokers.is_empty() {
            bail!("no broker takes a stand-in key; one needs a `listen`, and keys or a password");
        }
        if let Some(name) = &self.broker {
            let names: Vec<_> = brokers.iter().map(|it| it.broker.as_str()).collect();
            if !names.contains(&name.as_str()) {
                bail!(
                    "\"{name}\" is no broker that takes a stand-in key; {}",
                    suggest(name, &names)
                );
            }
            brokers.retain(|it| it.broker == *name);
        }
        let text = if out.json { as_json(&brokers) } else { as_env_file(&brokers) };
        // `Output` would blank out a part that is also a secret, such as a short password.
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}

fn describe(RevokedKeys { service, is_known }: &RevokedKeys) -> String {
    let doubt = if *is_known { "" } else { " No such service has called lately; check the name." };
    format!("The keys of {service} are revoked: its calls are refused, exits too.{doubt}")
}

fn as_env_file(brokers: &[BrokerAccess]) -> String {
    let mut lines = Vec::new();
    for BrokerAccess { broker, port, credentials, .. } in brokers {
        lines.extend(port.map(|port| format!("# {broker}, at {}", address(port))));
        lines.extend(credentials.iter().map(|it| format!("{}={}", it.variable, it.value)));
    }
    lines.join("\n")
}

/// No bot can dial a wildcard, and only its reader knows this machine's name on another.
fn address(listen: SocketAddr) -> String {
    let here = format!("http://{}", reachable(listen));
    match listen.ip().is_unspecified() {
        true => format!("{here}, or from elsewhere at port {} of this machine", listen.port()),
        false => here,
    }
}

fn as_json(brokers: &[BrokerAccess]) -> String {
    let mut all = json!({});
    for BrokerAccess { broker, credentials, .. } in brokers {
        credentials.iter().for_each(|it| all[broker][&it.setting] = json!(it.value));
    }
    format!("{all:#}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_is_never_given_as_an_address() {
        let shown = |listen: &str| address(listen.parse().unwrap());
        assert_eq!(shown("192.0.2.1:7801"), "http://192.0.2.1:7801");
        assert!(shown("0.0.0.0:7801").starts_with("http://127.0.0.1:7801, or from elsewhere"));
        assert!(shown("[::]:7801").starts_with("http://[::1]:7801, or from elsewhere"));
    }
}
