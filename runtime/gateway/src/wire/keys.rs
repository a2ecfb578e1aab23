//! The JSON of stand-in keys. It holds credentials, so it has no `Debug`.

use std::net::SocketAddr;

use mamori_core::adapter::Environment;
use mamori_core::config::{ParseError, Secret, Section};
use mamori_core::keys::{Credential, Redirect};
use mamori_core::{Context, DropIn, fingerprint};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How one service reaches one broker.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct BrokerAccess {
    /// The broker's name.
    pub broker: String,
    /// Its drop-in port, if it has one.
    #[schema(value_type = Option<String>)]
    pub port: Option<SocketAddr>,
    /// Whether that port speaks HTTP, and not a protocol of the broker's own.
    pub is_http: bool,
    /// What a bot dials to reach this account directly, each as `host:port`.
    pub addresses: Vec<String>,
    /// The broker's other addresses, which must not lead to this account.
    pub other_addresses: Vec<String>,
    /// The service's stand-in credentials. Some brokers have none.
    pub credentials: Vec<IssuedCredential>,
}

impl BrokerAccess {
    /// How `service` reaches the broker that has this section. It fails if that is no valid name.
    pub fn new(
        service: &str,
        section: &Section,
        port: Option<SocketAddr>,
        drop_in: Option<&DropIn>,
        redirect: Redirect,
        environment: Option<Environment>,
        context: &Context,
    ) -> Result<Self, ParseError> {
        let stand_in = context.keys(section).in_environment(environment).issue(service)?;
        let digest = |real: Secret| IssuedCredential::digest(&context.local_secret, real.expose());
        let issued = |&Credential { setting, variable, is_secret }: &Credential| IssuedCredential {
            setting: setting.to_owned(),
            variable: section.variable_of(setting).unwrap_or(variable).to_owned(),
            value: if is_secret { &stand_in.secret } else { &stand_in.key }.expose().to_owned(),
            real_digest: section.clone().take(setting).ok().flatten().map(digest),
        };
        Ok(Self {
            broker: section.name().to_owned(),
            port,
            is_http: !matches!(drop_in, Some(DropIn::Stream(_))),
            addresses: redirect.addresses,
            other_addresses: redirect.other_addresses,
            credentials: redirect.credentials.iter().map(issued).collect(),
        })
    }
}

/// What takes the place of one real credential.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedCredential {
    /// The setting that holds the real one.
    pub setting: String,
    /// The variable that a bot reads it from.
    pub variable: String,
    /// The stand-in.
    pub value: String,
    /// A salted digest of the real one, by which `mamori exec` finds it among a bot's variables.
    pub real_digest: Option<String>,
}

impl IssuedCredential {
    /// The digest of `text`, for the daemon that has this token.
    pub fn digest(token: &Secret, text: &str) -> String {
        fingerprint(&[b"credential", token.expose().as_bytes(), text.trim().as_bytes()])
    }
}

/// A service whose stand-in keys have ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevokedKeys {
    /// Its name.
    pub service: String,
    /// Whether the status lists a service of that name. If not, the name may be mistyped.
    pub is_known: bool,
}
