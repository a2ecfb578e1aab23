//! The client that commands use to call the running daemon.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use http::header::{ACCEPT_LANGUAGE, AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request};
use mamori_core::Delivery;
use mamori_core::config::Secret;
use mamori_core::transport::{Network, Transport};
use mamori_gateway::wire::{LoginLink, Problem};
use mamori_store::StateDir;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::output::Output;
use crate::Config;
use crate::setup::reachable;

const USUAL_TIMEOUT: Duration = Duration::from_secs(30);

/// No daemon took the connection, so nothing was asked of one.
#[derive(Debug, thiserror::Error)]
#[error("mamori is not running at {address} ({reason}); start it with `mamori run`")]
pub struct NotRunning {
    address: SocketAddr,
    reason: String,
}

pub struct Client {
    address: SocketAddr,
    token: Secret,
    network: Network,
    /// How long to wait for an answer.
    pub timeout: Duration,
    /// Whether to ask for reasons in the words of notices, and not as a bot or the log has them.
    in_words: bool,
}

/// Whether a daemon answers at `listen`.
pub async fn answers(listen: SocketAddr) -> bool {
    let Ok(request) =
        Request::get(format!("http://{}/healthz", reachable(listen))).body(Default::default())
    else {
        return false;
    };
    let reply = timeout(Duration::from_secs(2), Network::default().send(request)).await;
    matches!(reply, Ok(Ok(reply)) if reply.start.status.is_success())
}

/// `text` as one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text.trim(), NON_ALPHANUMERIC).to_string()
}

impl Client {
    pub fn new(config: &Config) -> Result<Self> {
        Self::at(config.listen, &config.state_dir)
    }

    /// A client of the daemon that listens on `listen`, and has this state folder.
    pub fn at(listen: SocketAddr, state_dir: &Path) -> Result<Self> {
        let token = StateDir::read_token(state_dir).context("mamori cannot be reached")?;
        Ok(Self {
            address: reachable(listen),
            token,
            network: Network::default(),
            timeout: USUAL_TIMEOUT,
            in_words: false,
        })
    }

    /// A client whose reasons are for a person to read, unless JSON was asked for.
    pub fn worded_for(self, out: Output) -> Self {
        Self { in_words: !out.json, ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, Vec::new()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, path, serde_json::to_vec(body)?).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::DELETE, path, Vec::new()).await
    }

    pub async fn login_link(&self) -> Result<LoginLink> {
        self.call(Method::POST, "/v1/login-links", Vec::new()).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T> {
        let address = self.address;
        let mut request = Request::builder();
        if self.in_words {
            request = request.header(ACCEPT_LANGUAGE, "en");
        }
        let request = request
            .method(method)
            .uri(format!("http://{address}{path}"))
            .header(AUTHORIZATION, format!("Bearer {}", self.token.expose()))
            .header(CONTENT_TYPE, "application/json")
            .body(body.into())?;
        let reply =
            timeout(self.timeout, async { self.network.send(request).await?.whole().await })
                .await
                .with_context(|| format!("mamori at {address} does not answer"))?
                .map_err(|fault| match fault.delivery {
                    Delivery::NotSent => anyhow!(NotRunning { address, reason: fault.message }),
                    _ => anyhow!("mamori at {address} broke off its answer ({})", fault.message),
                })?;
        let stranger =
            || format!("something other than this version of mamori answers at {address}");
        if !reply.status.is_success() {
            bail!(reply.parse::<Problem>().with_context(stranger)?);
        }
        reply.parse().with_context(stranger)
    }
}
