//! Whom an urgent notice pings. Discord pings only those that a message both names and allows.

use serde_json::{Value, json};

pub(crate) enum Mention {
    User(String),
    Role(String),
    /// `here` or `everyone`.
    Channel(String),
    /// A name, which a webhook can show but not ping.
    Name(String),
}

impl Mention {
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.trim_matches(['<', '>', '@', '!']);
        let is_id = |id: &str| id.bytes().all(|c| c.is_ascii_digit()) && id.parse::<u64>().is_ok();
        let is_name = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
        match name.strip_prefix('&') {
            Some(role) => is_id(role).then(|| Self::Role(role.to_owned())),
            None if is_id(name) => Some(Self::User(name.to_owned())),
            None if ["here", "everyone"].contains(&name) => Some(Self::Channel(name.to_owned())),
            None if (1..=32).contains(&name.len()) && name.chars().all(is_name) => {
                tracing::warn!("Discord does not ping a name; set `mention` to a user ID");
                Some(Self::Name(name.to_owned()))
            }
            None => None,
        }
    }

    pub fn markup(&self) -> String {
        match self {
            Self::User(id) => format!("<@{id}>"),
            Self::Role(id) => format!("<@&{id}>"),
            Self::Channel(name) | Self::Name(name) => format!("@{name}"),
        }
    }

    /// The `allowed_mentions` that let this one ping, and no other.
    pub fn allowed(&self) -> Value {
        match self {
            Self::User(id) => json!({ "parse": [], "users": [id] }),
            Self::Role(id) => json!({ "parse": [], "roles": [id] }),
            Self::Channel(_) => json!({ "parse": ["everyone"] }),
            Self::Name(_) => Self::nobody(),
        }
    }

    pub fn nobody() -> Value {
        json!({ "parse": [] })
    }
}
