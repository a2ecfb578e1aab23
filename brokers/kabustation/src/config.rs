//! The keys of a `kabustation` section.

use mamori_core::adapter::Environment;
use mamori_core::config::{BaseUrl, Secret};
use mamori_core::keys::{Credential, Redirect};
use serde::Deserialize;

const DEFAULT_URL: &str = "http://localhost:18080";
const LIVE_PORT: u16 = 18080;
const TEST_PORT: u16 = 18081;
const CREDENTIALS: [Credential; 1] = [Credential::secret("password", "KABU_API_PASSWORD")];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_url")]
    pub url: AppUrl,
    pub password: Secret,
    /// For typed orders. A bot's own orders say which they mean.
    #[serde(default)]
    pub account_type: AccountType,
    /// Whether typed cash buys are held as margin collateral, as a margin account requires.
    #[serde(default)]
    pub margin_account: bool,
}

/// Where the app listens.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct AppUrl(pub BaseUrl);

#[expect(clippy::expect_used, reason = "a constant, which a test parses")]
fn default_url() -> AppUrl {
    AppUrl(DEFAULT_URL.parse().expect("the default URL is valid"))
}

impl AppUrl {
    /// `host:port`.
    pub fn address(&self) -> String {
        format!("{}:{}", self.0.host(), self.0.url().port().unwrap_or(80))
    }

    /// What its port says. Another host or port is a tunnel, which could lead to either.
    pub fn environment(&self) -> Option<Environment> {
        match (self.0.host(), self.0.url().port()?) {
            ("localhost" | "127.0.0.1", LIVE_PORT) => Some(Environment::Live),
            ("localhost" | "127.0.0.1", TEST_PORT) => Some(Environment::Paper),
            _ => None,
        }
    }

    /// A tunnel may lead to the live account, so it never stands for the test port.
    pub fn redirect(&self) -> Redirect {
        let local = |port| format!("localhost:{port}");
        let is_test = self.environment() == Some(Environment::Paper);
        let (ours, other) = if is_test { (TEST_PORT, LIVE_PORT) } else { (LIVE_PORT, TEST_PORT) };
        Redirect {
            addresses: vec![local(ours), self.address()],
            other_addresses: vec![local(other)],
            credentials: &CREDENTIALS,
            may_leave_loopback: false,
        }
    }

    /// Whether it is the port that checks orders and places none.
    pub fn is_test_port(&self) -> bool {
        self.0.url().port() == Some(TEST_PORT)
    }
}

impl TryFrom<String> for AppUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The broker's manual gives the URL with this suffix.
        let text = text.trim().trim_end_matches('/').to_lowercase();
        match text.trim_end_matches("/kabusapi").parse::<BaseUrl>() {
            Ok(base) if base.url().scheme() == "http" && base.url().path() == "/" => Ok(Self(base)),
            _ => Err(format!(
                "the app serves plain http, to its own machine alone; write it like \"{DEFAULT_URL}\""
            )),
        }
    }
}

/// The tax account, as the app numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum AccountType {
    General = 2,
    #[default]
    Specified = 4,
    Corporate = 12,
}

impl TryFrom<String> for AccountType {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim().to_lowercase().as_str() {
            "general" | "一般" => Ok(Self::General),
            "specified" | "特定" => Ok(Self::Specified),
            "corporate" | "法人" => Ok(Self::Corporate),
            _ => Err(r#"use "specified" (特定), "general" (一般) or "corporate" (法人)"#),
        }
    }
}

#[cfg(test)]
mod tests {
    use mamori_core::config::{ConfigError, Section};

    use super::*;

    fn read(keys: &str) -> Result<Config, ConfigError> {
        Section::from_toml(&format!("password = 'config-test-password'\n{keys}"))?.extract()
    }

    #[test]
    fn only_the_password_is_required() {
        let config = read("").unwrap();
        assert_eq!(config.url.address(), "localhost:18080");
        assert_eq!(config.account_type, AccountType::Specified);
    }

    #[test]
    fn values_are_taken_as_people_write_them() {
        let config = read("url = ' HTTP://Localhost:18081/kabusapi/ '\naccount_type = ' General'");
        let config = config.unwrap();
        assert_eq!(config.url.0.join("/kabusapi/x").unwrap(), "http://localhost:18081/kabusapi/x");
        assert!(config.url.is_test_port());
        assert_eq!(config.account_type, AccountType::General);
    }

    #[test]
    fn bad_values_are_answered_with_the_fix() {
        for url in ["https://localhost:18080", "localhost:18080", "http://localhost:18080/api"] {
            assert!(read(&format!("url = '{url}'")).unwrap_err().problem.contains(DEFAULT_URL));
        }
        assert!(read("account_type = 'nisa'").unwrap_err().problem.contains("specified"));
    }
}
