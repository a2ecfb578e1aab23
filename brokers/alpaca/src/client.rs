//! The settings, and the way to Alpaca's two hosts.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;

use http::{HeaderName, HeaderValue, header};
use mamori_core::config::{BaseUrl, ConfigError, Secret, Section};
use mamori_core::keys::Keys;
use mamori_core::kit::{self, Matcher, Upstream};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Context, Endpoint, Fault, Lost};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::credentials::{KEY_HEADER, SECRET_HEADER};
use crate::limits::StatedLimits;
use crate::{classify, endpoints};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: Option<String>,
    data_url: Option<String>,
    stream_url: Option<String>,
    key: Secret,
    secret: Secret,
}

pub struct Alpaca {
    pub context: Context,
    pub trading: Upstream,
    pub data: Upstream,
    /// Where the streams of market data are.
    pub stream_url: BaseUrl,
    pub key: Secret,
    pub secret: Secret,
    pub keys: Keys,
    credentials: [(HeaderName, HeaderValue); 2],
    /// The symbols last seen among the positions, by asset id: an order may name either.
    pub held_assets: Mutex<HashMap<String, String>>,
    /// How many probes of market data have failed, which picks the endpoint for the next.
    pub failed_probes: AtomicUsize,
    pub stated_limits: StatedLimits,
}

impl Alpaca {
    pub fn new(section: &Section, context: &Context) -> Result<Self, ConfigError> {
        let Settings { url, data_url, stream_url, key, secret } = section.extract()?;
        let upstream = |name, url: Option<String>, default| {
            // Alpaca's dashboard shows the address with its version, which every path repeats.
            let url = url.as_deref().unwrap_or(default).trim().trim_end_matches('/');
            let url = url.trim_end_matches("/v2").parse();
            url.map(|url| Upstream::new(url, context))
                .map_err(|problem| section.error(name, problem))
        };
        let data = upstream("data_url", data_url, "https://data.alpaca.markets")?;
        let stream_url = match (stream_url, data.host()) {
            (Some(url), _) => BaseUrl::of_stream(&url),
            (None, host) if host.ends_with(".alpaca.markets") => {
                format!("https://stream.{host}").parse()
            }
            (None, _) => Ok(data.url().clone()),
        };
        let trading = upstream("url", url, "https://paper-api.alpaca.markets")?;
        let keys = context.keys(section).in_environment(crate::redirect::environment(&trading));
        Ok(Self {
            context: context.clone(),
            trading,
            data,
            stream_url: stream_url.map_err(|problem| section.error("stream_url", problem))?,
            credentials: [
                (KEY_HEADER, kit::secret_header(section, "key", "", &key)?),
                (SECRET_HEADER, kit::secret_header(section, "secret", "", &secret)?),
            ],
            key,
            secret,
            keys,
            held_assets: Mutex::default(),
            failed_probes: AtomicUsize::default(),
            stated_limits: StatedLimits::default(),
        })
    }

    /// The host that serves an endpoint.
    pub fn upstream_of(&self, endpoint: Endpoint) -> &Upstream {
        if endpoint.allowance == endpoints::DATA { &self.data } else { &self.trading }
    }

    /// Sends a request once, with the configured credentials. Only a success is `Ok`.
    pub async fn send_signed(&self, mut request: Request) -> Result<Reply, Fault> {
        let endpoint = endpoints::of(&request);
        let headers = request.headers_mut();
        headers.remove(header::AUTHORIZATION);
        for (name, value) in &self.credentials {
            headers.insert(name, value.clone());
        }
        let upstream = self.upstream_of(endpoint);
        let judge = |reply: Reply| {
            self.stated_limits.note(endpoint.allowance, &reply.start);
            classify::judge(reply, endpoint, &self.context.clock)
        };
        let judged = upstream.send_judged(request, judge).await;
        judged.map_err(|fault| fault.with_host(upstream.host()))
    }

    pub fn matcher<'a>(&self, lost: &'a Lost) -> Matcher<'a> {
        Matcher::new(lost, self.context.clock.now())
    }

    /// The whole of the successful reply to a `GET`.
    pub async fn read(&self, target: &str) -> Result<Verbatim, Fault> {
        self.send_signed(kit::get(target)?).await?.whole().await
    }
}
