//! What is particular to one HTTP broker.

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use mamori_model::{Coverage, Environment, Stop};
use serde::de::DeserializeOwned;

use super::request::get;
use super::upstream::Upstream;
use crate::config::Section;
use crate::keys::StandIn;
use crate::stream::Feed;
use crate::transport::{Reply, Request, Verbatim};
use crate::{
    Balance, CallError, Caller, Capabilities, Context, Fault, Intent, Lane, Limit, Lost, Order,
    OrderRequest, Position, Quote, Receipt, Route, Stamp,
};

/// What the credentials on a request to the drop-in port entitle it to.
#[derive(Debug)]
pub enum Access {
    /// They are the configured ones or a stand-in, or it needs none. It is guarded.
    Granted,
    /// They are some other account's. It goes to the broker once, as it is.
    Foreign,
    /// It gets this answer, and goes nowhere.
    Denied(Verbatim),
}

/// One HTTP broker. Write each method that returns a future as an `async fn`.
///
/// A request has a path and query but no host. Every failure is a [`Fault`], and no method
/// retries, sleeps or alerts.
pub trait HttpAdapter: Send + Sync + 'static {
    /// The JSON field of an order that takes its client id, if there is one. Dots lead into
    /// nested objects, as in `order.extensions.id`.
    const CLIENT_ID_FIELD: Option<&'static str>;

    /// Whether a service can name itself with a leading `/~name`, which breaks some signatures.
    const ALLOWS_NAME_IN_PATH: bool = true;

    /// See [`HttpDropIn::stream_origins`](crate::HttpDropIn::stream_origins).
    const STREAM_ORIGINS: &'static [&'static str] = &[];

    /// Its limits, quiet times and id rules. Asked at a start and at a reload.
    fn capabilities(&self) -> Capabilities;

    /// The host that serves a request.
    fn upstream(&self, request: &Request) -> &Upstream;

    /// Signs a request with the configured credentials, sends it once, and
    /// [judges](super::judge) the reply.
    fn send(&self, request: Request) -> impl Future<Output = Result<Reply, Fault>> + Send;

    /// What a request is, whoever sent it. `path` is its [segments](super::segments), decoded.
    /// An intent with no fingerprint is given [that of the request](super::request_fingerprint).
    fn route(&self, request: &Request, path: &[&str]) -> Route;

    /// Checks the credentials of a request that [`Self::route`] does not answer itself.
    fn access(&self, request: &Request) -> Access;

    /// See [`HttpDropIn::stand_in`](crate::HttpDropIn::stand_in).
    fn stand_in(&self, _request: &Request) -> Option<StandIn> {
        None
    }

    /// One of mamori's own errors in the broker's shape, so that a bot's SDK can read it.
    fn error(&self, error: &CallError, status: StatusCode) -> Verbatim;

    /// The request that places a typed order, or a rejection if the broker cannot take all of it.
    fn order_request(&self, order: &OrderRequest) -> Result<Request, Fault>;

    /// The request that cancels one order.
    fn cancel_request(&self, order_id: &str) -> Result<Request, Fault>;

    /// Reads the successful reply to a write.
    fn receipt(&self, intent: &Intent, reply: Verbatim) -> Result<Receipt, Fault>;

    /// A symbol's latest prices.
    fn quote(&self, symbol: &str) -> impl Future<Output = Result<Quote, Fault>> + Send;

    /// The account's money.
    fn balance(&self) -> impl Future<Output = Result<Balance, Fault>> + Send;

    /// Everything held.
    fn positions(&self) -> impl Future<Output = Result<Vec<Position>, Fault>> + Send;

    /// The orders that are still working.
    fn orders(&self) -> impl Future<Output = Result<Vec<Order>, Fault>> + Send;

    /// See [`BrokerApi::probe`](crate::BrokerApi::probe).
    fn probe(&self, lane: Lane) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Reads the orders that could show a lost write, and asks a [`Matcher`](super::Matcher).
    fn find(&self, lost: &Lost) -> impl Future<Output = Result<Vec<Receipt>, Fault>> + Send;

    /// The host that the probe of `lane` reads from, if a connection to it should be kept warm.
    fn probed_upstream(&self, _lane: Lane) -> Option<&Upstream> {
        None
    }

    /// See [`HttpDropIn::lists_positions`](crate::HttpDropIn::lists_positions).
    fn lists_positions(&self, _request: &Request, _path: &[&str]) -> Option<Coverage> {
        None
    }

    /// See [`HttpDropIn::positions_in`](crate::HttpDropIn::positions_in).
    fn positions_in(&self, _request: &Request, _reply: &Verbatim) -> Option<Vec<Position>> {
        None
    }

    /// See [`HttpDropIn::client_id_fields`](crate::HttpDropIn::client_id_fields).
    fn client_id_fields(&self, _request: &Request, _path: &[&str]) -> &'static [&'static str] {
        &[]
    }

    /// See [`BrokerApi::stops`](crate::BrokerApi::stops).
    fn stops(&self, _held: &[Position]) -> impl Future<Output = Result<Vec<Stop>, Fault>> + Send {
        async { Ok(Stop::among(self.orders().await?)) }
    }

    /// See [`BrokerApi::read_back`](crate::BrokerApi::read_back).
    fn read_back(
        &self,
        accepted: &[Lost],
    ) -> impl Future<Output = Result<Vec<Receipt>, Fault>> + Send {
        async move {
            match accepted.first() {
                Some(first) => self.find(first).await,
                None => Ok(Vec::new()),
            }
        }
    }

    /// See [`BrokerApi::time`](crate::BrokerApi::time).
    fn time(&self) -> impl Future<Output = Result<Option<Timestamp>, Fault>> + Send {
        async { Ok(None) }
    }

    /// See [`BrokerApi::market_open`](crate::BrokerApi::market_open).
    fn market_open(
        &self,
        _symbol: &str,
    ) -> impl Future<Output = Result<Option<bool>, Fault>> + Send {
        async { Ok(None) }
    }

    /// See [`BrokerApi::stated_limit`](crate::BrokerApi::stated_limit).
    fn stated_limit(&self, _allowance: &'static str) -> Option<Limit> {
        None
    }

    /// See [`BrokerApi::environment`](crate::BrokerApi::environment).
    fn environment(&self) -> Option<Environment> {
        None
    }

    /// See [`HttpDropIn::feed`](crate::HttpDropIn::feed).
    fn feed(self: Arc<Self>, _name: &str) -> Option<Arc<dyn Feed>> {
        None
    }

    /// See [`HttpDropIn::successor`](crate::HttpDropIn::successor).
    fn successor(&self, _section: &Section, _context: &Context) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// See [`BrokerApi::find_all`](crate::BrokerApi::find_all).
    fn find_all(
        &self,
        lost: &[Lost],
    ) -> impl Future<Output = Result<Vec<Result<Vec<Receipt>, Fault>>, Fault>> + Send {
        async move {
            let mut found = Vec::new();
            for one in lost {
                found.push(Ok(self.find(one).await?));
            }
            Ok(found)
        }
    }

    /// See [`BrokerApi::find_in_latest`](crate::BrokerApi::find_in_latest).
    fn find_in_latest(
        &self,
        _lost: &[Lost],
    ) -> impl Future<Output = Result<crate::Latest, Fault>> + Send {
        async { Ok(crate::Latest::default()) }
    }

    /// See [`HttpDropIn::foreign_positions`](crate::HttpDropIn::foreign_positions).
    fn foreign_positions(
        &self,
        _request: &Request,
    ) -> impl Future<Output = Option<Vec<Position>>> + Send {
        async { None }
    }

    /// An order's body with the broker's flag that lets it only reduce a position, and every other
    /// byte kept. It is asked for only if [`Capabilities::reduce_only`] is set.
    fn reduce_only(&self, _body: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// The fingerprint of a typed order, if its request differs from one time to the next.
    fn order_fingerprint(&self, _order: &OrderRequest) -> Option<String> {
        None
    }

    /// Sends a bot's request that moves no money.
    fn forward(
        &self,
        request: Request,
        _caller: &Caller,
    ) -> impl Future<Output = Result<Reply, Fault>> + Send {
        self.send(request)
    }

    /// Sends a write, which has been stamped already.
    fn submit(
        &self,
        request: Request,
        intent: &Intent,
        _stamp: &Stamp,
    ) -> impl Future<Output = Result<Receipt, Fault>> + Send {
        async move { self.receipt(intent, self.fetch(request).await?) }
    }

    /// Sends a request with the caller's own credentials, and does not judge the reply.
    fn pass(&self, request: Request) -> impl Future<Output = Result<Reply, Fault>> + Send {
        self.upstream(&request).send(request)
    }

    /// [Sends](Self::send) a request, and waits for all of the reply.
    fn fetch(&self, request: Request) -> impl Future<Output = Result<Verbatim, Fault>> + Send {
        async move { self.send(request).await?.whole().await }
    }

    /// Reads the JSON at a path and query.
    fn get<T: DeserializeOwned>(
        &self,
        target: &str,
    ) -> impl Future<Output = Result<T, Fault>> + Send {
        async move { self.fetch(get(target)?).await?.parse() }
    }
}
