//! One `[brokers.NAME]` section.

use std::net::SocketAddr;
use std::time::Duration;

use mamori_core::config::{ConfigError, Section, check_name};
use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults, LAST_KNOWN};
use mamori_core::{Adapter, BrokerPlugin, Context, DropIn};

use super::policies::Catalogue;

/// A data API may be slow by nature, and no exit waits behind it. So its reads get longer.
const PLAIN_API_TIMEOUT: Duration = Duration::from_secs(30);
const PLAIN_API_DEADLINE: Duration = Duration::from_secs(60);

/// A broker, built and not yet started.
#[derive(Clone)]
#[non_exhaustive]
pub struct BrokerPlan {
    /// Its name in the config.
    pub name: String,
    /// Its plugin's kind.
    pub kind: &'static str,
    /// Its drop-in port.
    pub listen: Option<SocketAddr>,
    /// How it is guarded.
    pub settings: BrokerSettings,
    /// Its policies, in order.
    pub policies: Policies,
    /// Its adapter.
    pub adapter: Adapter,
    /// Its plugin's own keys, and their digest.
    pub(crate) section: Section,
    pub(crate) fingerprint: String,
}

impl BrokerPlan {
    pub(super) fn new(
        name: &str,
        mut section: Section,
        defaults: &Defaults,
        policies: &Catalogue,
        context: &Context,
    ) -> Result<Self, ConfigError> {
        check_name(name).map_err(|problem| section.error("", problem))?;
        if name == LAST_KNOWN {
            return Err(section.error("", "`fallback` reserves this name; choose another"));
        }
        let plugin = BrokerPlugin::named_in(&mut section)?;
        let listen = super::address(&mut section)?;
        let policies = policies.choose(&mut section)?;
        let has_time_limit = defaults.sets_time_limit(&section)?;
        let mut settings = BrokerSettings::take(&mut section, defaults)?;
        let fingerprint = section.fingerprint_with_files();
        let adapter = (plugin.build)(&section, context)?;
        if adapter.api.capabilities().plain_api && !has_time_limit {
            settings.retry.timeout = PLAIN_API_TIMEOUT;
            settings.retry.deadline = PLAIN_API_DEADLINE;
        }

        if let Some(flaw) = settings.rate_limit.flaw(&adapter.api.capabilities().limits) {
            return Err(section.error("rate_limit", flaw));
        }
        if listen.is_some_and(|address| !address.ip().is_loopback())
            && !adapter.api.capabilities().redirect.may_leave_loopback
        {
            let fix = "this kind serves its own machine alone, so it must be on 127.0.0.1";
            return Err(section.error("listen", fix));
        }
        if listen.is_some() && adapter.drop_in.is_none() {
            return Err(section.error("listen", "this kind has no drop-in port; remove the key"));
        }
        Ok(Self {
            name: name.to_owned(),
            kind: plugin.kind,
            listen,
            settings,
            policies,
            adapter,
            section,
            fingerprint,
        })
    }

    /// The variable that gives jobs its drop-in port: `MAMORI_URL_US` for `us`.
    pub fn variable(&self) -> String {
        format!("MAMORI_URL_{}", self.name.to_uppercase().replace('-', "_"))
    }

    /// The URL that `service` should call, which names it where the broker's signing allows.
    pub fn url_for(&self, service: Option<&str>) -> Option<String> {
        let address = super::reachable(self.listen?);
        Some(match (self.adapter.drop_in.as_ref()?, service) {
            (DropIn::Http(port), Some(name)) if port.allows_name_in_path() => {
                format!("http://{address}/~{name}")
            }
            (DropIn::Http(_), _) => format!("http://{address}"),
            (DropIn::Stream(_), _) => format!("tcp://{address}"),
        })
    }
}
