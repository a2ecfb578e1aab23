//! Plugins, which register themselves at link time.
//!
//! A plugin's crate must be named somewhere in the program (`use my_plugin as _;`), or the linker
//! leaves it out without a word.

use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::calendar::Calendars;
use crate::clock::Random;
use crate::config::{ConfigError, Secret, Section, suggest};
use crate::notice::Language;
use crate::transport::Transport;
use crate::{Adapter, Clock, Notifier, Policy, fingerprint};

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
            machine: "simulated".to_owned(),
            public_url: None,
        }
    }

    /// Which daemon this is, among those that share a store. The machine's name is part of it, so
    /// that a state folder copied to another machine does not make two daemons one.
    pub fn daemon_id(&self) -> String {
        fingerprint(&[self.machine.as_bytes(), self.local_secret.expose().as_bytes()])
    }
}

/// A way to build a `T` from its section of the config. Register one with [`inventory::submit!`].
pub struct Plugin<T> {
    /// The name that selects it in the config.
    pub kind: &'static str,
    /// What it is, in a line.
    pub about: &'static str,
    /// A short, commented, working section, without its header or `kind`.
    pub example: &'static str,
    /// Builds it, with no I/O and no need of a runtime.
    pub build: fn(&Section, &Context) -> Result<T, ConfigError>,
}

/// A broker's plugin.
pub type BrokerPlugin = Plugin<Adapter>;
/// A notifier's plugin.
pub type NotifierPlugin = Plugin<Arc<dyn Notifier>>;
/// A policy's plugin. Its section is `[policy.KIND]`.
pub type PolicyPlugin = Plugin<Arc<dyn Policy>>;

inventory::collect!(BrokerPlugin);
inventory::collect!(NotifierPlugin);
inventory::collect!(PolicyPlugin);

/// Why a `kind` selects no plugin.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegistryError {
    /// No plugin has it.
    #[error("unknown kind \"{kind}\"; {}", suggest(kind, known))]
    Unknown {
        /// What was asked for.
        kind: String,
        /// What is linked in.
        known: Vec<&'static str>,
    },
    /// Two plugins have it, and link order must not choose between them.
    #[error("two linked plugins are both called \"{0}\"; rename or remove one")]
    Duplicate(&'static str),
}

impl<T> Plugin<T>
where
    Self: inventory::Collect,
{
    /// Every linked plugin of this sort, sorted by kind.
    pub fn all() -> Result<Vec<&'static Self>, RegistryError> {
        let mut plugins: Vec<_> = inventory::iter::<Self>().collect();
        plugins.sort_by_key(|plugin| plugin.kind);
        match plugins.windows(2).find(|pair| pair[0].kind == pair[1].kind) {
            Some(pair) => Err(RegistryError::Duplicate(pair[0].kind)),
            None => Ok(plugins),
        }
    }

    /// The plugin of this kind, in any letter case.
    pub fn find(kind: &str) -> Result<&'static Self, RegistryError> {
        let plugins = Self::all()?;
        let found = plugins.iter().find(|plugin| plugin.kind.eq_ignore_ascii_case(kind.trim()));
        found.copied().ok_or_else(|| RegistryError::Unknown {
            kind: kind.to_owned(),
            known: plugins.iter().map(|plugin| plugin.kind).collect(),
        })
    }

    /// Takes `kind` from a section, and finds the plugin that it names.
    pub fn named_in(section: &mut Section) -> Result<&'static Self, ConfigError> {
        let Some(kind) = section.take::<String>("kind")? else {
            return Err(section.missing("kind", "add it; `mamori plugins` lists the kinds"));
        };
        Self::find(&kind).map_err(|error| section.error("kind", error))
    }
}
