//! An adapter's optional drop-in port: the broker's own protocol, for bots that change only a URL.
//!
//! It is part of this module because a [`Broker`] serves the port, and a stream calls it back.

use std::sync::Arc;

use async_trait::async_trait;
use mamori_model::Coverage;

use super::{Broker, Handover, Suspended};
use crate::config::Section;
use crate::keys::StandIn;
use crate::stream::{Feed, Opening};
use crate::transport::{Reply, Request, Stream, Verbatim};
use crate::{
    BrokerApi, CallError, Caller, Context, Endpoint, Fault, Intent, Position, Receipt, Stamp,
};

/// What a broker plugin builds.
#[derive(Clone)]
pub struct Adapter {
    /// The typed API.
    pub api: Arc<dyn BrokerApi>,
    /// The drop-in port, if the adapter has one.
    pub drop_in: Option<DropIn>,
}

/// How an adapter serves its drop-in port.
#[derive(Clone)]
pub enum DropIn {
    /// Request by request.
    Http(Arc<dyn HttpDropIn>),
    /// Connection by connection.
    Stream(Arc<dyn StreamDropIn>),
}

/// What a native request is.
#[non_exhaustive]
pub enum Route {
    /// It changes nothing, so it may be retried.
    Read(Endpoint),
    /// It changes something other than money, such as a watchlist: tried once, not journalled.
    Once(Endpoint),
    /// An order, a close, an amendment, a cancel, a transfer, or a write that is not recognised.
    Write(Endpoint, Box<Intent>),
    /// It carries credentials other than the configured ones, so it goes once, as it is.
    Foreign {
        /// What it does, if it could move money. A halt stops it if it is an entry, and
        /// otherwise a notice says that it went unguarded.
        write: Option<Box<Intent>>,
    },
    /// The adapter answers by itself: to a login, say, or to a caller without credentials.
    Answer(Verbatim),
    /// Send this `101` reply, then hand the connection over.
    Upgrade(Verbatim, Arc<dyn StreamDropIn>),
    /// It opens a WebSocket that the stream engine serves.
    Stream(Opening),
    /// It opens a WebSocket with other credentials, so it goes to this absolute URI as it is.
    ForeignStream(http::Uri),
}

impl Route {
    /// A [`Route::Write`].
    pub fn write(endpoint: Endpoint, intent: Intent) -> Self {
        Self::Write(endpoint, Box::new(intent))
    }

    /// The route of the same request when it carries other credentials.
    pub fn into_foreign(self) -> Self {
        match self {
            Self::Read(_) | Self::Once(_) => Self::Foreign { write: None },
            Self::Write(_, intent) => Self::Foreign { write: Some(intent) },
            other => other,
        }
    }
}

/// An extension of a [`Route::Once`] request in observe mode, where an adapter should send the
/// request as it is.
#[derive(Clone, Copy, Debug)]
pub struct Observing;

/// A drop-in port for an HTTP broker.
///
/// A request arrives with a path and query but no host. Its service prefix, doubled slashes,
/// hop-by-hop headers and mamori's own headers are gone.
#[async_trait]
pub trait HttpDropIn: Send + Sync {
    /// Checks the caller's credentials, and says what the request is.
    fn route(&self, request: &Request) -> Route;

    /// The stand-in key on a request, which names its caller. [`Self::route`] still checks it.
    fn stand_in(&self, _request: &Request) -> Option<StandIn> {
        None
    }

    /// Sends a [`Route::Read`] or [`Route::Once`] one time, with the configured credentials.
    /// A fault keeps the broker's reply ([`Fault::with_reply`]), which the caller then gets.
    async fn forward(&self, request: &Request, caller: &Caller) -> Result<Reply, Fault>;

    /// Sends a [`Route::Write`] one time, with the configured credentials and the stamp.
    async fn submit(&self, request: &Request, stamp: &Stamp) -> Result<Receipt, Fault>;

    /// Sends a [`Route::Foreign`] as it is. Only the transport's faults are errors.
    async fn pass(&self, request: &Request) -> Result<Reply, Fault>;

    /// The positions of the account that a [`Route::Foreign`] order is for, read with that
    /// request's own credentials. In a halt they tell an entry from an exit; with `None`, it might
    /// be an exit.
    async fn foreign_positions(&self, _request: &Request) -> Option<Vec<Position>> {
        None
    }

    /// Words one of our own errors in the broker's shape, so that the bot's SDK can parse it.
    /// `status` is what it would be in plain HTTP.
    fn word(&self, error: &CallError, status: http::StatusCode) -> Verbatim;

    /// Which positions this read asks for, if it asks for any.
    fn lists_positions(&self, _request: &Request) -> Option<Coverage> {
        None
    }

    /// The positions in the reply to such a read, unless some may be on another page. A rejection
    /// that means "not held" is an empty list.
    fn positions_in(&self, _request: &Request, _reply: &Verbatim) -> Option<Vec<Position>> {
        None
    }

    /// The query parameters and top-level JSON fields with which a read, a cancel or an amendment
    /// names an order by its client id. The guard corrects a retry's id there to the order's own.
    fn client_id_fields(&self, _request: &Request) -> &'static [&'static str] {
        &[]
    }

    /// The adapter for a changed section, if it can carry on this one's login and streams. It is
    /// asked at a reload, once the plugin has accepted the section. With `None`, what the plugin
    /// built takes over, and the streams that this one serves are closed.
    fn successor(&self, _section: &Section, _context: &Context) -> Option<Adapter> {
        None
    }

    /// The feed that an [`Opening`] names. It is asked when a link opens, and after a reload.
    fn feed(&self, _name: &str) -> Option<Arc<dyn Feed>> {
        None
    }

    /// The broker's own origins, which its sample programs send with a WebSocket's upgrade.
    fn stream_origins(&self) -> &'static [&'static str] {
        &[]
    }

    /// [`Transport::until_keep_alive`](crate::transport::Transport::until_keep_alive) for the host
    /// that the probe of `lane` reads from. The guard then makes that probe.
    async fn until_keep_alive(&self, _lane: crate::Lane) -> bool {
        false
    }

    /// Whether a service can name itself with a leading `/~name`, which breaks some signatures.
    fn allows_name_in_path(&self) -> bool {
        true
    }
}

/// A drop-in port for a raw or upgraded connection.
#[async_trait]
pub trait StreamDropIn: Send + Sync {
    /// Serves one bot until either side closes. Calls that need guarding go through `broker`.
    async fn serve(&self, stream: Box<dyn Stream>, broker: Broker, caller: Caller);

    /// [`Self::serve`] on a raw port, where a restart can keep the bot's socket open. Once the
    /// handover is asked for, it gives what the next process needs, and leaves the stream open.
    /// By default it gives nothing, and the bot has to connect again.
    async fn serve_until_handover(
        &self,
        stream: Box<dyn Stream>,
        broker: Broker,
        caller: Caller,
        handover: Handover,
    ) -> Option<Suspended> {
        if handover.resumed.is_none() {
            handover.asked.run_until_cancelled(self.serve(stream, broker, caller)).await;
        }
        None
    }

    /// See [`HttpDropIn::successor`].
    fn successor(&self, _section: &Section, _context: &Context) -> Option<Adapter> {
        None
    }

    /// Whether a new bot could be served now. While it could not, a raw port refuses connections,
    /// as the broker itself would. It is asked several times a second, so a yes must cost nothing.
    async fn is_reachable(&self) -> bool {
        true
    }
}
