//! Stand-in keys: credentials that name a service, and that only this daemon accepts.
//!
//! They are derived from the installation's secret, the broker's name, whether it is paper or live,
//! and the service's name. So none is stored, and each outlives a restart and a change of the real
//! key. Only revocations are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
pub use mamori_model::{Credential, DIALLED_HEADER, Redirect};
use mamori_model::{Environment, ParseError};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use crate::config::{Secret, check_name};

const KEY_PREFIX: &str = "mamori-key.";
const SECRET_PREFIX: &str = "mamori-secret.";

const WRONG: &str = "this stand-in key is mistyped, or was made for another account (paper and \
                     live have their own); get one from `mamori key`";
const REVOKED: &str = "this stand-in key was revoked; get a new one from `mamori key`";
const STAND_INS_ALONE: &str =
    "this port is open to the network, so it takes stand-in keys alone; get one from `mamori key`";

/// How many times each service's keys have been revoked, by its name in lower case.
pub type Revocations = BTreeMap<String, u32>;

/// Which keys a daemon accepts at the moment. Clones share it.
#[derive(Clone, Default)]
pub struct KeyRules(watch::Sender<Rules>);

#[derive(Default)]
struct Rules {
    revocations: Revocations,
    /// The brokers whose drop-in ports other machines can reach.
    exposed: BTreeSet<String>,
}

impl KeyRules {
    /// Ends every key of this service, at every broker. Keys that are issued afterwards work.
    pub fn revoke(&self, service: &str) {
        self.0.send_modify(|rules| {
            let count = rules.revocations.entry(service.to_lowercase()).or_default();
            *count = count.saturating_add(1);
        });
    }

    /// What has to be kept for the next start.
    pub fn revocations(&self) -> Revocations {
        self.0.borrow().revocations.clone()
    }

    /// Takes up what an earlier run kept.
    pub fn restore(&self, revocations: Revocations) {
        self.0.send_modify(|rules| rules.revocations = revocations);
    }

    /// Has these brokers, and no others, take stand-in keys alone.
    pub fn expose(&self, brokers: BTreeSet<String>) {
        self.0.send_modify(|rules| rules.exposed = brokers);
    }

    fn generation(&self, service: &str) -> u32 {
        self.0.borrow().revocations.get(&service.to_lowercase()).copied().unwrap_or(0)
    }
}

/// One broker's stand-in keys. An adapter gets them from [`Context::keys`](crate::Context::keys).
#[derive(Clone)]
pub struct Keys {
    broker: Arc<str>,
    environment: Option<Environment>,
    local_secret: Secret,
    rules: KeyRules,
}

/// What a caller's credentials are.
pub enum Login {
    /// A stand-in key. The adapter sends the real one in its place.
    StandIn(StandIn),
    /// They may not be used, for this reason, and must not be passed to the broker.
    Refused(&'static str),
    /// They are no stand-in: the real ones, or another account's.
    Other,
}

/// One service's credentials at one broker.
#[derive(Clone)]
pub struct StandIn {
    /// The service that it names.
    pub service: Arc<str>,
    /// What takes the place of a key or a key's id.
    pub key: Secret,
    /// What takes the place of a secret, a password or a token.
    pub secret: Secret,
    generation: u32,
    rules: KeyRules,
}

impl Keys {
    pub(crate) fn new(broker: &str, local_secret: Secret, rules: KeyRules) -> Self {
        Self { broker: broker.into(), environment: None, local_secret, rules }
    }

    /// The keys for an account of this kind, so that one made for paper never trades real money.
    /// An adapter gives what its [`environment`](crate::BrokerApi::environment) returns.
    #[must_use]
    pub fn in_environment(self, environment: Option<Environment>) -> Self {
        Self { environment, ..self }
    }

    /// The credentials of `service`. They are the same each time, until they are revoked.
    pub fn issue(&self, service: &str) -> Result<StandIn, ParseError> {
        check_name(service)?;
        Ok(self.stand_in(service, self.rules.generation(service)))
    }

    /// Checks a key and its secret.
    pub fn check(&self, key: impl AsRef<[u8]>, secret: impl AsRef<[u8]>) -> Login {
        match self.check_key(key) {
            Login::StandIn(stand_in) if !stand_in.secret.matches(&secret) => Login::Refused(WRONG),
            Login::Other if is_stand_in(secret) => Login::Refused(WRONG),
            login => login,
        }
    }

    /// Checks a key whose secret signs the request. The adapter must then check that signature.
    pub fn check_key(&self, key: impl AsRef<[u8]>) -> Login {
        self.login(KEY_PREFIX, key.as_ref())
    }

    /// Checks a password or a token, which comes with no key.
    pub fn check_secret(&self, secret: impl AsRef<[u8]>) -> Login {
        self.login(SECRET_PREFIX, secret.as_ref())
    }

    fn login(&self, prefix: &str, offered: &[u8]) -> Login {
        if !is_stand_in(offered) {
            let is_exposed = self.rules.0.borrow().exposed.contains(&*self.broker);
            return if is_exposed { Login::Refused(STAND_INS_ALONE) } else { Login::Other };
        }
        // No `Secret` is made before this, since each is remembered for as long as the daemon runs.
        let genuine = claim(prefix, offered).filter(|&(service, generation)| {
            self.derive(prefix, service, generation).as_bytes().ct_eq(offered).into()
        });
        match genuine {
            None => Login::Refused(WRONG),
            Some((service, generation)) if generation < self.rules.generation(service) => {
                Login::Refused(REVOKED)
            }
            Some((service, generation)) => Login::StandIn(self.stand_in(service, generation)),
        }
    }

    fn stand_in(&self, service: &str, generation: u32) -> StandIn {
        let [key, secret] = [KEY_PREFIX, SECRET_PREFIX]
            .map(|prefix| Secret::new(&self.derive(prefix, service, generation)));
        StandIn { service: service.into(), key, secret, generation, rules: self.rules.clone() }
    }

    #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
    fn derive(&self, prefix: &str, service: &str, generation: u32) -> String {
        let claim = format!("{prefix}{service}.{generation}.");
        let mac = Hmac::<Sha256>::new_from_slice(self.local_secret.expose().as_bytes())
            .expect("any length will do")
            .chain_update(&claim)
            .chain_update(&*self.broker)
            .chain_update(match self.environment {
                None => "",
                Some(Environment::Paper) => ".paper",
                Some(Environment::Live) => ".live",
            });
        claim + &hex::encode(&mac.finalize().into_bytes()[..16])
    }
}

/// The service and the generation that a credential says it has.
fn claim<'a>(prefix: &str, offered: &'a [u8]) -> Option<(&'a str, u32)> {
    let (service, rest) = str::from_utf8(offered).ok()?.strip_prefix(prefix)?.split_once('.')?;
    Some((service, rest.split_once('.')?.0.parse().ok()?))
}

/// Whether `text` has the form of a stand-in, valid or not.
pub fn is_stand_in(text: impl AsRef<[u8]>) -> bool {
    let text = text.as_ref().trim_ascii_start();
    [KEY_PREFIX, SECRET_PREFIX].iter().any(|prefix| text.starts_with(prefix.as_bytes()))
}

impl Login {
    /// The stand-in, if it is one.
    pub fn stand_in(self) -> Option<StandIn> {
        match self {
            Self::StandIn(stand_in) => Some(stand_in),
            Self::Refused(_) | Self::Other => None,
        }
    }
}

impl StandIn {
    /// Whether it has been revoked since it was checked.
    pub fn is_revoked(&self) -> bool {
        self.generation < self.rules.generation(&self.service)
    }

    /// Waits until it is revoked. A stream that it opened has to end then.
    pub async fn revoked(&self) {
        let mut rules = self.rules.0.subscribe();
        while !self.is_revoked() && rules.changed().await.is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::config::redact;

    fn keys(broker: &str, local_secret: &str) -> Keys {
        Keys::new(broker, Secret::new(local_secret), KeyRules::default())
    }

    fn verdict(keys: &Keys, key: &str, secret: &str) -> String {
        match keys.check(key, secret) {
            Login::StandIn(stand_in) => stand_in.service.to_string(),
            Login::Refused(reason) => reason.to_owned(),
            Login::Other => "other".to_owned(),
        }
    }

    #[test]
    fn a_key_names_its_service_at_one_broker_of_one_daemon() {
        let StandIn { key, secret, .. } = keys("paper", "this-daemon").issue("trend").unwrap();
        let (key, secret) = (key.expose(), secret.expose());
        let ours = keys("paper", "this-daemon");
        assert_eq!(verdict(&ours, key, secret), "trend");
        assert_eq!(verdict(&keys("live", "this-daemon"), key, secret), WRONG);
        assert_eq!(verdict(&keys("paper", "that-daemon"), key, secret), WRONG);
        assert_eq!(redact(&format!("{key} {secret}")), "[secret] [secret]");

        let renamed = |text: &str| text.replace("trend", "other");
        assert_eq!(verdict(&ours, &renamed(key), &renamed(secret)), WRONG);
        for (key, secret) in [(key, key), (secret, secret), (key, "real"), ("real", secret)] {
            assert_eq!(verdict(&ours, key, secret), WRONG);
        }
        assert_eq!(verdict(&ours, "real", "real"), "other");
        assert!(ours.issue("a.1").is_err());
    }

    #[test]
    fn a_key_does_not_follow_its_broker_from_paper_to_live() {
        let all = [None, Some(Environment::Paper), Some(Environment::Live)];
        let keys = |environment| keys("us", "this-daemon").in_environment(environment);
        for (made_in, used_in) in all.into_iter().flat_map(|one| all.map(|other| (one, other))) {
            let StandIn { key, secret, .. } = keys(made_in).issue("trend").unwrap();
            let expected = if made_in == used_in { "trend" } else { WRONG };
            assert_eq!(verdict(&keys(used_in), key.expose(), secret.expose()), expected);
        }
    }

    #[test]
    fn a_revocation_ends_one_services_keys_and_streams_for_good() {
        let keys = keys("paper", "this-daemon");
        let [old, bystander] = ["Trend", "grid"].map(|name| keys.issue(name).unwrap());
        assert!(old.revoked().now_or_never().is_none());
        keys.rules.revoke("trend");
        assert!(old.revoked().now_or_never().is_some());

        let restarted = self::keys("paper", "this-daemon");
        restarted.rules.restore(keys.rules.revocations());
        let of = |it: &StandIn| verdict(&restarted, it.key.expose(), it.secret.expose());
        assert_eq!(of(&old), REVOKED);
        assert_eq!(of(&bystander), "grid");
        assert_eq!(of(&keys.issue("Trend").unwrap()), "Trend");
    }

    #[test]
    fn a_port_on_the_network_takes_nothing_else() {
        let keys = keys("paper", "this-daemon");
        keys.rules.expose(["paper".to_owned()].into());
        let StandIn { key, secret, .. } = keys.issue("trend").unwrap();
        assert_eq!(verdict(&keys, key.expose(), secret.expose()), "trend");
        assert_eq!(verdict(&keys, "real", "real"), STAND_INS_ALONE);
    }
}
