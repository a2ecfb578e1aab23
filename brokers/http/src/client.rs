//! The settings, and the way to the API.

use mamori_core::Context;
use mamori_core::config::{BaseUrl, ConfigError, Section};
use mamori_core::kit::Upstream;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: BaseUrl,
    probe: Option<String>,
}

pub struct Client {
    pub upstream: Upstream,
    /// The path and query of the probe.
    pub probe: Option<String>,
}

impl Client {
    pub fn new(section: &Section, context: &Context) -> Result<Self, ConfigError> {
        let Settings { url, probe } = section.extract()?;
        if probe.as_ref().is_some_and(|path| url.join(path).is_err()) {
            return Err(section.error("probe", "write a path under `url`, like \"/health\""));
        }
        Ok(Self { upstream: Upstream::new(url, context), probe })
    }
}
