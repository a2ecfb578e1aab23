//! The mamori policy that reclassifies failures from config.
//!
//! A broker adds an error code more often than an adapter is released. A rule says what the new
//! code means until then:
//!
//! ```toml
#![doc = include_str!("../example.toml")]
//! ```

use std::sync::Arc;

use mamori_core::config::{ConfigError, Section, suggest};
use mamori_core::{Case, Cause, Fault, Policy, PolicyPlugin, Verdict, inventory};
use serde::{Deserialize, Deserializer};

inventory::submit! {
    PolicyPlugin {
        kind: "rules",
        about: "Reclassifies failures by broker, endpoint, code, status, cause or message",
        example: include_str!("../example.toml"),
        build: |section, context| Ok(Arc::new(Rules::new(section, &context.brokers)?)),
    }
}

/// The user's own rules, in order. The first that matches wins.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    #[serde(default, rename = "rule")]
    rules: Vec<Checked>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Rule")]
struct Checked(Rule);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    broker: Option<Text>,
    endpoint: Option<Text>,
    code: Option<Text>,
    status: Option<u16>,
    cause: Option<Cause>,
    message: Option<Text>,
    class: Treatment,
}

/// The classes that a rule can give. `Throttled` is transient, but treated as a rate limit.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Treatment {
    Rejection,
    Transient,
    Throttled,
    SemiPersistent,
    Permanent,
}

/// Text to look for, in lower case.
#[derive(Clone, Debug)]
struct Text(String);

impl Rules {
    /// Reads the rules of `[policy.rules]`. If `brokers` are given, a rule may name no other.
    pub fn new(section: &Section, brokers: &[String]) -> Result<Self, ConfigError> {
        let rules: Self = section.extract()?;
        let known: Vec<_> = brokers.iter().map(String::as_str).collect();
        let is_known = |name: &str| {
            known.is_empty() || known.iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        let mut named = rules.rules.iter().filter_map(|Checked(rule)| rule.broker.as_ref());
        if let Some(Text(name)) = named.find(|Text(name)| !is_known(name)) {
            return Err(section.error(
                "rule",
                format!("no broker is called \"{name}\"; {}", suggest(name, &known)),
            ));
        }
        Ok(rules)
    }
}

impl Policy for Rules {
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict> {
        let Checked(rule) = self.rules.iter().find(|Checked(rule)| rule.matches(fault, case))?;
        Some(match rule.class {
            Treatment::Rejection => Verdict::REJECTION,
            Treatment::Transient => Verdict::TRANSIENT,
            Treatment::Throttled => Verdict::THROTTLED,
            Treatment::SemiPersistent => Verdict::SEMI_PERSISTENT,
            Treatment::Permanent => Verdict::PERMANENT,
        })
    }
}

impl Rule {
    fn matches(&self, fault: &Fault, case: &Case) -> bool {
        let is = |wanted: &Option<Text>, found: &str| {
            wanted.as_ref().is_none_or(|Text(wanted)| *wanted == found.to_lowercase())
        };
        let in_message = |Text(part): &Text| fault.message.to_lowercase().contains(part);
        is(&self.broker, &case.broker)
            && is(&self.endpoint, case.endpoint)
            && is(&self.code, fault.code.as_deref().unwrap_or_default())
            && self.status.is_none_or(|status| fault.status == Some(status))
            && self.cause.is_none_or(|cause| fault.cause == cause)
            && self.message.as_ref().is_none_or(in_message)
    }
}

impl TryFrom<Rule> for Checked {
    type Error = &'static str;

    fn try_from(rule: Rule) -> Result<Self, Self::Error> {
        let texts = [&rule.broker, &rule.endpoint, &rule.code, &rule.message];
        if texts.iter().all(|text| text.is_none()) && rule.status.is_none() && rule.cause.is_none()
        {
            return Err("this rule would match every failure; \
                add `broker`, `endpoint`, `code`, `status`, `cause` or `message`");
        }
        if rule.status.is_some_and(|status| !(100..600).contains(&status)) {
            return Err("`status` is an HTTP status, from 100 to 599; \
                for the broker's own number, use `code`");
        }
        Ok(Self(rule))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Many brokers' codes are numbers, and people write them without quotes.
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "write one value: text in quotes, or a whole number")]
        enum Written {
            Text(String),
            Number(i64),
        }

        match Written::deserialize(deserializer)? {
            Written::Number(number) => Ok(Self(number.to_string())),
            Written::Text(text) if text.trim().is_empty() => {
                Err(serde::de::Error::custom("it is empty; give it a value, or remove it"))
            }
            Written::Text(text) => Ok(Self(text.trim().to_lowercase())),
        }
    }
}
