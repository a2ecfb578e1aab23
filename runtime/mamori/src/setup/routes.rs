//! Which account each address that a bot under `mamori exec` may dial leads to.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use mamori_core::config::suggest;
use mamori_gateway::wire::BrokerAccess;

use super::reachable;

pub struct Routes<'a> {
    /// The brokers that the bot can reach.
    pub chosen: Vec<&'a BrokerAccess>,
    /// The addresses that its relay serves, each with a drop-in port or the reason for refusing.
    pub relayed: BTreeMap<String, Result<SocketAddr, String>>,
    /// The addresses that lead straight to a drop-in port, which is not HTTP.
    pub direct: BTreeMap<String, SocketAddr>,
}

impl<'a> Routes<'a> {
    /// With brokers `wanted`, any other that could not be guarded is refused to the bot. With
    /// none, such a broker is an error, since it may be the one that the bot uses.
    pub fn new(brokers: &'a [BrokerAccess], wanted: &[String]) -> Result<Self, String> {
        let names: Vec<_> = brokers.iter().map(|it| it.broker.as_str()).collect();
        if let Some(name) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(format!("there is no broker called \"{name}\"; {}", suggest(name, &names)));
        }
        let is_wanted = |broker: &BrokerAccess| wanted.contains(&broker.broker);
        let mut routes = Self { chosen: vec![], relayed: BTreeMap::new(), direct: BTreeMap::new() };
        for broker in brokers {
            let rivals = brokers.iter().filter(|other| !is_wanted(broker) || is_wanted(other));
            match port_of(broker, rivals) {
                Ok(port) => routes.add(broker, port),
                // A bot reaches such a broker by its drop-in port's URL, as it does without `exec`.
                Err(_) if broker.addresses.is_empty() && !is_wanted(broker) => {}
                Err(error) if wanted.is_empty() || is_wanted(broker) => return Err(error),
                Err(_) => {}
            }
        }
        if routes.chosen.is_empty() {
            return Err("the config has no broker that a bot can be redirected to".to_owned());
        }
        brokers.iter().for_each(|broker| routes.refuse_the_rest_of(broker));
        Ok(routes)
    }

    fn add(&mut self, broker: &'a BrokerAccess, port: SocketAddr) {
        self.chosen.push(broker);
        for address in &broker.addresses {
            if broker.is_http {
                self.relayed.insert(spelt(address), Ok(port));
            } else {
                self.direct.insert(spelt(address), port);
            }
        }
    }

    fn refuse_the_rest_of(&mut self, broker: &BrokerAccess) {
        let chosen: Vec<_> = self.chosen.iter().map(|it| it.broker.as_str()).collect();
        for address in broker.addresses.iter().chain(&broker.other_addresses).map(|it| spelt(it)) {
            let reason = format!(
                "the bot dialled {address}, which is not the address of an account that it was \
                 given ({}); check whether the bot and the config both mean paper, or both live",
                chosen.join(", ")
            );
            if !self.direct.contains_key(&address) {
                self.relayed.entry(address).or_insert(Err(reason));
            }
        }
    }
}

/// The drop-in port of a broker, unless a bot's calls could be meant for one of its `rivals`.
fn port_of<'a>(
    broker: &BrokerAccess,
    rivals: impl Iterator<Item = &'a BrokerAccess>,
) -> Result<SocketAddr, String> {
    let name = &broker.broker;
    if broker.addresses.is_empty() {
        return Err(format!(
            "the `url` of `brokers.{name}` has a path or a port, so it cannot be redirected"
        ));
    }
    let Some(port) = broker.port else {
        return Err(format!(
            "`brokers.{name}` has no drop-in port; give it a `listen`, and run `mamori reload`"
        ));
    };
    let ours = claims(broker);
    for other in rivals.filter(|other| other.broker != *name) {
        if let Some(shared) = claims(other).iter().find(|claim| ours.contains(claim)) {
            return Err(format!(
                "`brokers.{name}` and `brokers.{}` share {shared}; choose one with --broker, or \
                 in a job with `needs`",
                other.broker
            ));
        }
    }
    Ok(reachable(port))
}

/// The addresses and the variables that a bot knows a broker by.
fn claims(broker: &BrokerAccess) -> Vec<String> {
    let variables = broker.credentials.iter().map(|it| it.variable.clone());
    broker.addresses.iter().map(|it| spelt(it)).chain(variables).collect()
}

/// An address as the hooks look it up.
fn spelt(address: &str) -> String {
    match address.rsplit_once(':') {
        Some(("127.0.0.1" | "[::1]", port)) => format!("localhost:{port}"),
        _ => address.to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn broker(name: &str, port: u16, addresses: &[&str], others: &[&str]) -> BrokerAccess {
        let on_443 = |hosts: &[&str]| hosts.iter().map(|host| format!("{host}:443")).collect();
        BrokerAccess {
            broker: name.to_owned(),
            port: (port != 0).then(|| ([0, 0, 0, 0], port).into()),
            is_http: true,
            addresses: on_443(addresses),
            other_addresses: on_443(others),
            credentials: Vec::new(),
        }
    }

    fn ports(brokers: &[BrokerAccess], wanted: &[&str]) -> Result<String, String> {
        let wanted: Vec<_> = wanted.iter().map(|&name| name.to_owned()).collect();
        let shown = |(address, target): (String, Result<SocketAddr, String>)| {
            format!("{address} {}", target.map_or("refused".to_owned(), |it| it.to_string()))
        };
        let routes = Routes::new(brokers, &wanted)?.relayed;
        Ok(routes.into_iter().map(shown).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn of_two_accounts_that_share_a_host_a_bot_gets_the_one_that_was_chosen() {
        let brokers = [
            broker("live", 1, &["api", "data"], &["paper"]),
            broker("test", 2, &["paper", "data"], &["api"]),
            broker("fx", 3, &["fx"], &[]),
        ];
        assert_eq!(
            ports(&brokers, &["test"]).unwrap(),
            "api:443 refused, data:443 127.0.0.1:2, fx:443 127.0.0.1:3, paper:443 127.0.0.1:2"
        );
        assert_eq!(
            ports(&brokers, &["fx"]).unwrap(),
            "api:443 refused, data:443 refused, fx:443 127.0.0.1:3, paper:443 refused"
        );
        for wanted in [&[][..], &["live", "test"]] {
            assert!(ports(&brokers, wanted).unwrap_err().contains("--broker"));
        }
        assert!(ports(&brokers, &["tset"]).unwrap_err().contains("`test`"));
    }

    #[test]
    fn a_broker_with_no_port_stops_the_start_or_is_refused() {
        let brokers = [broker("typed", 0, &["api"], &[]), broker("fx", 3, &["fx"], &[])];
        assert!(ports(&brokers, &[]).unwrap_err().contains("`listen`"));
        assert_eq!(ports(&brokers, &["fx"]).unwrap(), "api:443 refused, fx:443 127.0.0.1:3");
    }
}
