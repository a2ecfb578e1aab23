//! `policies`, which chooses and orders them, and `[policy.KIND]`, which sets them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use mamori_core::config::{ConfigError, Section};
use mamori_core::policy::{Policies, PolicyContext};
use mamori_core::{Context, Policy, PolicyPlugin};

const USUAL: [&str; 4] = ["rules", "permanent", "semi-persistent", "transient"];

/// The policies that have a table, and the deployment's own choice among all of them.
pub struct Catalogue {
    configured: BTreeMap<&'static str, Arc<dyn Policy>>,
    context: PolicyContext,
    chosen: Policies,
}

impl Catalogue {
    pub fn take(root: &mut Section, context: &Context) -> Result<Self, ConfigError> {
        let context = PolicyContext::from(context);
        let mut configured = BTreeMap::new();
        for (kind, section) in root.take_section("policy")?.sections()? {
            let plugin = PolicyPlugin::find(&kind).map_err(|error| section.error("", error))?;
            configured.insert(plugin.kind, (plugin.build)(&section, &context)?);
        }
        let mut catalogue = Self { configured, context, chosen: Policies::default() };
        let kinds: Vec<_> =
            root.take("policies")?.unwrap_or_else(|| USUAL.map(String::from).into());
        catalogue.chosen = catalogue.chain(&kinds, root)?;
        Ok(catalogue)
    }

    /// Takes a broker's own `policies`, or else gives the deployment's.
    pub fn choose(&self, broker: &mut Section) -> Result<Policies, ConfigError> {
        let kinds: Option<Vec<String>> = broker.take("policies")?;
        kinds.map_or_else(|| Ok(self.chosen.clone()), |kinds| self.chain(&kinds, broker))
    }

    fn chain(&self, kinds: &[String], named_in: &Section) -> Result<Policies, ConfigError> {
        let policy = |kind: &String| {
            let plugin =
                PolicyPlugin::find(kind).map_err(|error| named_in.error("policies", error))?;
            let with_defaults = || (plugin.build)(&Section::default(), &self.context);
            self.configured.get(plugin.kind).cloned().map_or_else(with_defaults, Ok)
        };
        kinds.iter().map(policy).collect::<Result<_, _>>().map(Policies)
    }
}
