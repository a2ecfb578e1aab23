//! The part of a config that is drilled. No address, credential, notifier, job or store is read.

use std::sync::Arc;
use std::time::Duration;

use mamori_alerts::AlertSettings;
use mamori_core::config::{ConfigError, Section, check_name};
use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::{
    BrokerPlugin, Capabilities, Case, Clock, Context, Effect, Fault, OrderRequest, Side,
};
use mamori_testkit::{InProcessNetwork, SimulatorPlugin};

use super::stand_in::{ADDRESS, StandIn};
use super::{BrokerReport, Verdict};
use crate::{Config, Plan};

/// One broker's settings, with the simulator that stands in for it.
pub struct Subject {
    pub name: String,
    pub stand_in: StandIn,
    pub settings: BrokerSettings,
    pub policies: Policies,
    pub alerts: AlertSettings,
    pub capabilities: Capabilities,
    /// Whether the broker refuses an exit that would close more than is held.
    pub caps_exits: bool,
    /// The config's zone, language and closures, with a transport that refuses every address.
    pub context: Context,
}

/// A config's brokers.
pub struct Subjects {
    pub simulated: Vec<Subject>,
    pub unsimulated: Vec<BrokerReport>,
}

impl Subjects {
    /// Plans a twin of `config`, whose brokers have their simulators' addresses and credentials.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let mut root = config.rest();
        root.split(&["store", "keep", "notifiers", "jobs"]);
        let defaults = Defaults::take(&mut root)?;
        let mut alerts = root.take_section("alerts")?;
        alerts.split(&["heartbeat"]);
        let alerts: AlertSettings = alerts.extract()?;
        let sections = root.take_section("brokers")?.sections()?;
        if sections.is_empty() {
            return Err(root.error("brokers", "there is none to drill; add a [brokers.NAME] table"));
        }

        let (mut twins, mut simulated, mut unsimulated) = (String::new(), Vec::new(), Vec::new());
        for (name, mut section) in sections {
            check_name(&name).map_err(|problem| section.error("", problem))?;
            let kind = BrokerPlugin::named_in(&mut section)?.kind;
            let settings = BrokerSettings::take(&mut section, &defaults)?;
            let stand_in = StandIn::find(kind, &section)?;
            // A rule may name a broker that has no simulator, so another holds its place.
            let any = || Some(SimulatorPlugin::all().first()?.section(ADDRESS));
            if let Some(keys) = stand_in.as_ref().map(|it| it.section.clone()).or_else(any) {
                twins += &format!("[brokers.{name}]\n{keys}");
                if let Some(policies) = section.take::<Vec<String>>("policies")? {
                    twins += &format!("policies = {}\n", serde_json::json!(policies));
                }
            }
            match stand_in {
                Some(stand_in) => simulated.push((name, stand_in, settings, section)),
                None => unsimulated.push(BrokerReport {
                    name,
                    kind,
                    verdict: Verdict::NotDrilled,
                    design: Vec::new(),
                    scenarios: Vec::new(),
                }),
            }
        }

        let nowhere = Context::simulated(Arc::new(InProcessNetwork::default()), Clock::system(), 1);
        let twin = Config::new(root.over(&Section::from_toml(&twins)?))?;
        let plan = Plan::new(&twin, nowhere)?;
        let mut subjects = Vec::new();
        for (name, stand_in, settings, section) in simulated {
            let Some(twin) = plan.brokers.iter().find(|twin| twin.name == name) else { continue };
            let context = config.adapt(plan.context.clone());
            let api = stand_in.adapter(&context)?.api;
            let capabilities = api.capabilities();
            let exit =
                OrderRequest::market(Effect::Close, Side::Sell, stand_in.symbol(), stand_in.lot());
            let caps_exits = api.intent(&exit).is_ok_and(|it| it.effect == Some(Effect::Close));
            if let Some(flaw) = settings.rate_limit.flaw(&capabilities.limits) {
                return Err(section.error("rate_limit", flaw));
            }
            subjects.push(Subject {
                name,
                stand_in,
                settings,
                policies: twin.policies.clone(),
                alerts: alerts.clone(),
                capabilities,
                caps_exits,
                context,
            });
        }
        Ok(Self { simulated: subjects, unsimulated })
    }
}

impl Subject {
    pub fn is_plain_api(&self) -> bool {
        self.capabilities.plain_api
    }

    /// How often a caller is let through the open breaker, where there is no probe to send.
    pub fn caller_probes(&self) -> Option<Duration> {
        self.settings.breaker.probe_every.filter(|_| !self.capabilities.has_probe)
    }

    /// What the policies make of a fault in the drill's read, when it has `lasted` so long.
    pub fn judge(&self, fault: &Fault, lasted: Duration) -> mamori_core::Verdict {
        let case = Case {
            broker: self.name.as_str().into(),
            endpoint: self.capabilities.endpoints.balance.name,
            lasted,
            open_for: self.settings.breaker.open_for,
        };
        self.policies.judge(fault, &case)
    }

    /// The limits on one try of the drill's read, and on the whole call.
    pub fn time_limits(&self) -> (Duration, Duration) {
        let (retry, extra) = (&self.settings.retry, self.capabilities.endpoints.balance.extra_time);
        (retry.timeout.min(retry.deadline) + extra, retry.deadline + extra)
    }

    /// A gap between reads that keeps within the broker's own rate limits and the config's.
    pub fn pace(&self) -> Duration {
        let (own, endpoint) = (&self.capabilities.limits, self.capabilities.endpoints.balance);
        let configured = self.settings.rate_limit.applied_to(own);
        let limits = own.iter().chain(&configured).filter(|it| it.allowance == endpoint.allowance);
        let gaps = limits.map(|limit| limit.per * endpoint.cost / limit.calls.max(1) * 5 / 4);
        gaps.fold(Duration::from_millis(10), Duration::max)
    }
}
