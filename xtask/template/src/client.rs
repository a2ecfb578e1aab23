//! The settings, and the way to the broker.

use std::sync::Arc;

use http::HeaderValue;
use http::header::AUTHORIZATION;
use mamori_core::config::{BaseUrl, ConfigError, Secret, Section};
use mamori_core::transport::{Reply, Request, Transport, Verbatim};
use mamori_core::{Context, Fault};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::classify;
use crate::wire::Operation;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: BaseUrl,
    key: Secret,
}

pub struct Client {
    pub url: BaseUrl,
    pub key: Secret,
    authorization: HeaderValue,
    transport: Arc<dyn Transport>,
}

impl Client {
    pub fn new(section: &Section, context: &Context) -> Result<Self, ConfigError> {
        let Settings { url, key } = section.extract()?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", key.expose()))
            .map_err(|_| section.error("key", "it cannot go in a header; copy it again"))?;
        authorization.set_sensitive(true);
        Ok(Self { url, key, authorization, transport: context.transport.clone() })
    }

    /// Sends a request to the broker as it is.
    pub async fn relay(&self, mut request: Request) -> Result<Reply, Fault> {
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        *request.uri_mut() = self.url.join(target)?;
        self.transport.send(request).await
    }

    /// Sends a request once, with the configured key. Only a success is `Ok`.
    pub async fn send(&self, mut request: Request) -> Result<Verbatim, Fault> {
        request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        classify::judge(self.relay(request).await?.whole().await?)
    }

    pub async fn get<T: DeserializeOwned>(&self, operation: Operation<'_>) -> Result<T, Fault> {
        self.send(operation.request()?).await?.parse()
    }
}
