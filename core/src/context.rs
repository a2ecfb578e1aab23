//! The outside world, as a plugin is given it.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use mamori_model::notice::{Language, NoticeContext};

use crate::calendar::Calendars;
use crate::clock::Random;
use crate::config::{Secret, Section};
use crate::keys::{KeyRules, Keys};
use crate::transport::Transport;
use crate::{Clock, fingerprint};

/// What a plugin is given in place of reaching for the outside world itself.
#[derive(Clone)]
pub struct Context {
    /// The way out to the network.
    pub transport: Arc<dyn Transport>,
    /// The wall clock.
    pub clock: Clock,
    /// Randomness.
    pub random: Random,
    /// The exchanges' calendars, with the user's extra closures.
    pub calendars: Calendars,
    /// The zone of times in notices.
    pub timezone: TimeZone,
    /// The language of notices.
    pub language: Language,
    /// The names of the configured brokers, for a plugin whose settings refer to them.
    pub brokers: Vec<String>,
    /// This installation's secret, the same after a restart. A plugin derives local tokens from it.
    pub local_secret: Secret,
    /// Which stand-in keys are accepted.
    pub key_rules: KeyRules,
    /// What people call this machine. Notices name it when several share a store.
    pub machine: String,
    /// Where a phone finds the status page, such as `https://pc.example.ts.net`, with no path.
    pub public_url: Option<String>,
}

impl Context {
    /// The real network, clock and zone, with a local secret that lasts for this run.
    #[cfg(feature = "network")]
    pub fn system() -> std::io::Result<Self> {
        Ok(Self {
            transport: Arc::new(crate::transport::Network::default()),
            clock: Clock::system(),
            random: Random::system(),
            calendars: Calendars::default(),
            timezone: TimeZone::system(),
            language: Language::default(),
            brokers: Vec::new(),
            local_secret: Secret::generate()?,
            key_rules: KeyRules::default(),
            machine: whoami::hostname().unwrap_or_else(|_| "localhost".to_owned()),
            public_url: None,
        })
    }

    /// A context that replays exactly, for tests and drills.
    pub fn simulated(transport: Arc<dyn Transport>, clock: Clock, seed: u64) -> Self {
        Self {
            transport,
            clock,
            random: Random::seeded(seed),
            calendars: Calendars::default(),
            timezone: TimeZone::UTC,
            language: Language::default(),
            brokers: Vec::new(),
            local_secret: Secret::new("simulated-local-secret"),
            key_rules: KeyRules::default(),
            machine: "simulated".to_owned(),
            public_url: None,
        }
    }

    /// The stand-in keys of the broker that has this section.
    pub fn keys(&self, section: &Section) -> Keys {
        Keys::new(section.name(), self.local_secret.clone(), self.key_rules.clone())
    }

    /// Which daemon this is, among those that share a store. The machine's name is part of it, so
    /// that a state folder copied to another machine does not make two daemons one.
    pub fn daemon_id(&self) -> String {
        fingerprint(&[self.machine.as_bytes(), self.local_secret.expose().as_bytes()])
    }
}

impl NoticeContext for Context {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn new_id(&self, at: Timestamp) -> String {
        self.random.id(at)
    }

    fn language(&self) -> Language {
        self.language
    }

    fn timezone(&self) -> TimeZone {
        self.timezone.clone()
    }

    fn public_url(&self) -> Option<String> {
        self.public_url.clone()
    }
}
