//! One request to GMO: signed, sent once and judged.

use http::HeaderValue;
use http::header::ACCEPT;
use jiff::{SignedDuration, Timestamp};
use mamori_core::keys::Keys;
use mamori_core::kit::{self, Upstream};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Cause, Fault};
use serde::de::DeserializeOwned;
use url::form_urlencoded::Serializer;

use crate::clock::{BrokerClock, SNAPSHOT_AGE};
use crate::signing::Credentials;
use crate::stream_state::StreamState;
use crate::{Product, endpoints, envelope};

/// The fields of a query string.
pub(crate) type Query<'a> = [(&'a str, &'a str)];

/// One account at one of the two products.
pub(crate) struct Gmo {
    pub product: Product,
    pub upstream: Upstream,
    pub credentials: Credentials,
    pub keys: Keys,
    pub clock: BrokerClock,
    pub streams: StreamState,
}

impl Gmo {
    /// None of a bot's headers go along.
    pub async fn sign_and_send(&self, request: Request) -> Result<Reply, Fault> {
        let mut request = kit::without_headers(&request)?;
        // FX has been seen to refuse a good signature that came without `Accept`.
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        let is_private = endpoints::is_private(&request);
        if is_private {
            let unfit = || Fault::not_sent(Cause::Misconfigured, "`key` does not fit in a header");
            self.credentials.sign(&mut request, self.clock.now()).ok_or_else(unfit)?;
        }
        let sent = self.clock.local.now();
        let judge = |reply| async move {
            let outcome = kit::judge(reply, envelope::fault_in).await;
            // A public reply may come from a cache, and so be of any age.
            if is_private {
                self.learn_the_time(&outcome, sent);
            }
            outcome
        };
        self.upstream.send_judged(request, judge).await
    }

    fn learn_the_time(&self, outcome: &Result<Reply, Fault>, sent: Timestamp) {
        let (reply, age) = match outcome {
            Ok(reply) => (Some(&reply.start), SNAPSHOT_AGE),
            Err(fault) => (fault.reply.as_deref(), SignedDuration::ZERO),
        };
        if let Some(dated) = reply.and_then(envelope::response_time) {
            self.clock.learn(dated, sent..=self.clock.local.now(), age);
        }
    }

    /// The whole of a successful reply to a GET.
    pub async fn read(&self, path: &str, query: &Query<'_>) -> Result<Verbatim, Fault> {
        let query = Serializer::new(String::new()).extend_pairs(query).finish();
        let target = if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") };
        self.sign_and_send(kit::get(&target)?).await?.whole().await
    }

    /// The `data` of a GET.
    pub async fn data<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &Query<'_>,
    ) -> Result<T, Fault> {
        envelope::data(&self.read(path, query).await?)
    }
}
