//! Plugins, which register themselves at link time.
//!
//! A plugin's crate must be named somewhere in the program (`use my_plugin as _;`), or the linker
//! silently leaves it out.

use std::sync::Arc;

use crate::config::{ConfigError, Section, suggest};
use crate::policy::PolicyContext;
use crate::{Adapter, Context, Notifier, Policy};

/// A way to build a `T` from its section of the config and a context `C`.
///
/// Register one with [`inventory::submit!`].
pub struct Plugin<T, C = Context> {
    /// The name that selects it in the config.
    pub kind: &'static str,
    /// What it is, in a line.
    pub about: &'static str,
    /// A short, commented, working section, without its header or `kind`.
    pub example: &'static str,
    /// Builds it, with no I/O and no need of a runtime.
    pub build: fn(&Section, &C) -> Result<T, ConfigError>,
}

/// A broker's plugin.
pub type BrokerPlugin = Plugin<Adapter>;
/// A notifier's plugin.
pub type NotifierPlugin = Plugin<Arc<dyn Notifier>>;
/// A policy's plugin. Its section is `[policy.KIND]`.
pub type PolicyPlugin = Plugin<Arc<dyn Policy>, PolicyContext>;

inventory::collect!(BrokerPlugin);
inventory::collect!(NotifierPlugin);
inventory::collect!(PolicyPlugin);

/// Why a `kind` selects no plugin.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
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

impl<T, C> Plugin<T, C>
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
