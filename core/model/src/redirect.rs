//! What it takes to send an unedited bot to a drop-in port, as plain data.

/// How bots find a broker and log in to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Redirect {
    /// What a bot dials to reach this account, each as `host:port`. Port 443 means TLS.
    pub addresses: Vec<String>,
    /// The broker's addresses for other accounts, such as the live one beside a paper account.
    /// A bot that dials one is refused, unless another broker in the config answers to it.
    pub other_addresses: Vec<String>,
    /// The settings that a stand-in key takes the place of. With none, the broker has no such keys.
    pub credentials: &'static [Credential],
    /// Whether its drop-in port may be opened to other machines.
    pub may_leave_loopback: bool,
}

/// One setting that holds a real credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credential {
    /// Its name in the broker's section.
    pub setting: &'static str,
    /// The variable that a bot is given it in, if the config names none.
    pub variable: &'static str,
    /// Whether it is replaced by a stand-in's secret, and not by its key.
    pub is_secret: bool,
}

impl Credential {
    /// A setting that says who is calling.
    pub const fn key(setting: &'static str, variable: &'static str) -> Self {
        Self { setting, variable, is_secret: false }
    }

    /// A setting that proves it.
    pub const fn secret(setting: &'static str, variable: &'static str) -> Self {
        Self { setting, variable, is_secret: true }
    }
}
