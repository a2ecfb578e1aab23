//! Everything that a config describes, checked and built, with nothing started.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use mamori_alerts::{AlertSettings, Destination};
use mamori_core::Context;
use mamori_core::config::{ConfigError, Secret, Section, check_name, parse_duration, suggest};
use mamori_core::settings::{Defaults, LAST_KNOWN, ServiceSettings, read_services};
use mamori_scheduler::Job;
use mamori_store::{Location, StateDir};

use super::jobs::read_job;
use super::policies::Catalogue;
use super::{BrokerPlan, Config};

const DAY: Duration = Duration::from_hours(24);

/// Everything that a config describes. Making one writes no file and uses no network.
#[non_exhaustive]
pub struct Plan {
    /// What the plugins were built with.
    pub context: Context,
    /// Where the unified API is.
    pub listen: SocketAddr,
    /// Where the history is kept.
    pub store: Location,
    /// How long it is kept, and so how long an `Idempotency-Key` holds.
    pub keep: Duration,
    /// The brokers, by name.
    pub brokers: Vec<BrokerPlan>,
    /// When people are told.
    pub alerts: AlertSettings,
    /// Where they are told.
    pub destinations: Vec<Destination>,
    /// What is expected of services, by name.
    pub services: BTreeMap<String, ServiceSettings>,
    /// The jobs.
    pub jobs: Vec<Job>,
    pub(crate) config: Config,
}

impl Plan {
    /// Checks the whole config, and builds its plugins with `context`.
    pub fn new(config: &Config, context: Context) -> Result<Self, ConfigError> {
        let (mut context, mut root) = (config.adapt(context), config.rest());
        let store = config.take_store(&mut root)?;
        let keep = keep(&mut root)?;
        let defaults = Defaults::take(&mut root)?;
        let brokers = root.take_section("brokers")?.sections()?;
        context.brokers = brokers.iter().map(|(name, _)| name.clone()).collect();
        let policies = Catalogue::take(&mut root, &context)?;
        let alerts = root.take_section("alerts")?.extract()?;
        let notifiers = root.take_section("notifiers")?.sections()?;
        let jobs = root.take_section("jobs")?.sections()?;
        let services = read_services(&root.take_section("services")?, &context)?;
        root.finish()?;

        let mut plan = Self {
            listen: config.listen,
            store,
            keep,
            alerts,
            services,
            context,
            brokers: vec![],
            destinations: vec![],
            jobs: vec![],
            config: config.clone(),
        };
        let names: Vec<_> = brokers.iter().map(|(name, _)| name.as_str()).collect();
        for (name, section) in &brokers {
            let broker =
                BrokerPlan::new(name, section.clone(), &defaults, &policies, &plan.context)?;
            let sources: Vec<_> =
                names.iter().copied().filter(|other| other != name).chain([LAST_KNOWN]).collect();
            among(&broker.settings.fallback, &sources, section, "fallback")?;
            plan.add_broker(broker, section)?;
        }
        for (name, section) in notifiers {
            check_name(&name).map_err(|problem| section.error("", problem))?;
            plan.destinations.push(Destination::build(name, section, &plan.context)?);
        }
        for (name, section) in &jobs {
            let job = read_job(name, section.clone(), &plan.brokers, config, &plan.context)?;
            among(job.needs(), &names, section, "needs")?;
            plan.jobs.push(job);
        }
        Ok(plan)
    }

    /// Each broker's own settings, by its name.
    pub(crate) fn sections(&self) -> BTreeMap<String, Section> {
        self.brokers.iter().map(|it| (it.name.clone(), it.section.clone())).collect()
    }

    fn add_broker(&mut self, broker: BrokerPlan, section: &Section) -> Result<(), ConfigError> {
        let mut taken = self.brokers.iter().filter_map(|other| other.listen).chain([self.listen]);
        if broker
            .listen
            .is_some_and(|address| address.port() != 0 && taken.any(|other| other == address))
        {
            return Err(section
                .error("listen", "this config uses the port twice; give each `listen` its own"));
        }
        if let Some(twin) = self.brokers.iter().find(|other| other.variable() == broker.variable())
        {
            let problem = format!("jobs could not tell it from \"{}\"; rename one", twin.name);
            return Err(section.error("", problem));
        }
        self.brokers.push(broker);
        Ok(())
    }
}

impl Config {
    /// Where the history is kept.
    pub fn store(&self) -> Result<Location, ConfigError> {
        self.take_store(&mut self.rest())
    }

    fn take_store(&self, root: &mut Section) -> Result<Location, ConfigError> {
        let text = root.take::<String>("store")?;
        self.location(text.as_deref().unwrap_or("sqlite"))
            .map_err(|problem| root.error("store", problem))
    }

    /// The store that `text` names: `sqlite`, or a `postgres://` URL.
    pub(crate) fn location(&self, text: &str) -> Result<Location, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("sqlite") {
            return Ok(Location::Sqlite(StateDir::database(&self.state_dir)));
        }
        if !text.to_lowercase().starts_with("postgres") {
            return Err("write \"sqlite\", or a postgres:// URL".to_owned());
        }
        shared(Secret::new(text))
    }
}

#[cfg(feature = "postgres")]
fn shared(url: Secret) -> Result<Location, String> {
    let location = Location::Postgres(url);
    location.check().map(|()| location).map_err(|error| error.to_string())
}

#[cfg(not(feature = "postgres"))]
fn shared(_: Secret) -> Result<Location, String> {
    Err("this build has no PostgreSQL; build it with the `postgres` feature".to_owned())
}

fn keep(root: &mut Section) -> Result<Duration, ConfigError> {
    match root.take::<String>("keep")?.as_deref().map(parse_duration) {
        None => Ok(400 * DAY),
        Some(Ok(keep)) if keep >= 7 * DAY => Ok(keep),
        Some(Ok(_)) => {
            Err(root.error("keep", "a key is forgotten with its order, so keep \"7d\" or more"))
        }
        Some(Err(problem)) => Err(root.error("keep", problem)),
    }
}

fn among(
    named: &[String],
    known: &[&str],
    section: &Section,
    key: &str,
) -> Result<(), ConfigError> {
    match named.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            Err(section
                .error(key, format!("\"{name}\" cannot serve here; {}", suggest(name, known))))
        }
        None => Ok(()),
    }
}
