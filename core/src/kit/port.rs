//! The typed API and the drop-in port of an [`HttpAdapter`].

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use jiff::Timestamp;
use mamori_model::{Coverage, Environment, Refusal, Stop};

use super::http_adapter::{Access, HttpAdapter};
use super::json::with_text_at;
use super::path::{decoded_path, is_ambiguous, segments};
use super::request::request_fingerprint;
use crate::config::Section;
use crate::keys::StandIn;
use crate::stream::Feed;
use crate::transport::{Reply, Request, Verbatim, gzip};
use crate::{
    Action, Adapter, Balance, BrokerApi, CallError, Caller, Capabilities, Cause, Context, DropIn,
    Fault, HttpDropIn, Intent, Lane, Limit, Lost, Order, OrderRequest, Position, Quote, Receipt,
    Route, Stamp,
};

/// What a [`BrokerPlugin`](crate::BrokerPlugin) builds, for an HTTP broker.
pub fn adapter(broker: impl HttpAdapter) -> Adapter {
    let port = Arc::new(Port(Arc::new(broker)));
    Adapter { api: port.clone(), drop_in: Some(DropIn::Http(port)) }
}

struct Port<A>(Arc<A>);

impl<A: HttpAdapter> Port<A> {
    /// What a request is, if it has the configured credentials.
    fn own_route(&self, request: &Request) -> Route {
        let path = decoded_path(request);
        if is_ambiguous(&path) {
            let fix =
                Refusal::Invalid("write the path without `.`, `..` or a backslash".to_owned());
            let (error, status) = (CallError::Refused(fix), StatusCode::BAD_REQUEST);
            return Route::Answer(Verbatim { status, ..self.0.error(&error, status) });
        }
        let mut route = self.0.route(request, &segments(&path));
        if let Route::Write(_, intent) = &mut route
            && intent.fingerprint.is_empty()
        {
            intent.fingerprint = request_fingerprint(request);
        }
        route
    }

    fn intent_of(&self, request: &Request) -> Result<Intent, Fault> {
        match self.own_route(request) {
            Route::Write(_, intent) => Ok(*intent),
            _ => Err(Fault::not_sent(Cause::Rejected, "the broker has no such write")),
        }
    }

    fn order_request(&self, order: &OrderRequest) -> Result<Request, Fault> {
        match order.flaw() {
            Some(flaw) => Err(Fault::not_sent(Cause::Rejected, flaw)),
            None => self.0.order_request(order),
        }
    }

    async fn write(
        &self,
        mut request: Request,
        intent: &Intent,
        stamp: &Stamp,
    ) -> Result<Receipt, Fault> {
        if stamp.reduce_only
            && let Some(body) = self.0.reduce_only(request.body())
        {
            *request.body_mut() = body.into();
        }
        if let (Some(field), Some(id)) = (A::CLIENT_ID_FIELD, stamp.client_id.as_deref())
            && let Some(body) = with_text_at(request.body(), field, id)
        {
            *request.body_mut() = body.into();
        }
        stamp.in_time()?;
        self.0.submit(request, intent, stamp).await
    }
}

#[async_trait]
impl<A: HttpAdapter> BrokerApi for Port<A> {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        self.0.quote(symbol).await
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        self.0.balance().await
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.0.positions().await
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        // A list that is too long is this call's trouble, and no outage.
        self.0.orders().await.map_err(|fault| match fault.cause {
            Cause::StaleData => Fault { cause: Cause::Unsupported, ..fault },
            _ => fault,
        })
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        let mut intent = self.intent_of(&self.order_request(order)?)?;
        if let Some(fingerprint) = self.0.order_fingerprint(order) {
            intent.fingerprint = fingerprint;
        }
        Ok(intent)
    }

    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault> {
        let request = self.order_request(order)?;
        let intent = self.intent_of(&request)?;
        self.write(request, &intent, stamp).await
    }

    async fn cancel(&self, order_id: &str, stamp: &Stamp) -> Result<Receipt, Fault> {
        let request = self.0.cancel_request(order_id)?;
        let intent = self.intent_of(&request)?;
        // An odd id can change the request: with an empty one, it may cancel everything.
        if intent.action != Action::Cancel || intent.targets.len() != 1 {
            return Err(Fault::not_sent(Cause::Rejected, "this is not the id of an order"));
        }
        self.write(request, &intent, stamp).await
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        self.0.probe(lane).await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.0.find(lost).await
    }

    async fn find_all(&self, lost: &[Lost]) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
        self.0.find_all(lost).await
    }

    async fn find_in_latest(&self, lost: &[Lost]) -> Result<crate::Latest, Fault> {
        self.0.find_in_latest(lost).await
    }

    async fn stops(&self, held: &[Position]) -> Result<Vec<Stop>, Fault> {
        self.0.stops(held).await
    }

    async fn read_back(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        self.0.read_back(accepted).await
    }

    async fn market_open(&self, symbol: &str) -> Result<Option<bool>, Fault> {
        self.0.market_open(symbol).await
    }

    fn stated_limit(&self, allowance: &'static str) -> Option<Limit> {
        self.0.stated_limit(allowance)
    }

    fn environment(&self) -> Option<Environment> {
        self.0.environment()
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        self.0.time().await
    }
}

#[async_trait]
impl<A: HttpAdapter> HttpDropIn for Port<A> {
    fn route(&self, request: &Request) -> Route {
        let route = self.own_route(request);
        if matches!(
            route,
            Route::Answer(_) | Route::Upgrade(..) | Route::Stream(_) | Route::ForeignStream(_)
        ) {
            return route;
        }
        match self.0.access(request) {
            Access::Granted => route,
            Access::Foreign => route.into_foreign(),
            Access::Denied(reply) => Route::Answer(reply),
        }
    }

    fn stand_in(&self, request: &Request) -> Option<StandIn> {
        self.0.stand_in(request)
    }

    async fn forward(&self, request: &Request, caller: &Caller) -> Result<Reply, Fault> {
        self.0.forward(request.clone(), caller).await
    }

    async fn submit(&self, request: &Request, stamp: &Stamp) -> Result<Receipt, Fault> {
        self.write(request.clone(), &self.intent_of(request)?, stamp).await
    }

    async fn pass(&self, request: &Request) -> Result<Reply, Fault> {
        let mut request = request.clone();
        gzip::ask(&mut request);
        self.0.pass(request).await
    }

    async fn foreign_positions(&self, request: &Request) -> Option<Vec<Position>> {
        self.0.foreign_positions(request).await
    }

    fn word(&self, error: &CallError, status: StatusCode) -> Verbatim {
        self.0.error(error, status)
    }

    fn lists_positions(&self, request: &Request) -> Option<Coverage> {
        self.0.lists_positions(request, &segments(&decoded_path(request)))
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        self.0.positions_in(request, reply)
    }

    fn client_id_fields(&self, request: &Request) -> &'static [&'static str] {
        self.0.client_id_fields(request, &segments(&decoded_path(request)))
    }

    fn successor(&self, section: &Section, context: &Context) -> Option<Adapter> {
        self.0.successor(section, context).map(adapter)
    }

    fn feed(&self, name: &str) -> Option<Arc<dyn Feed>> {
        self.0.clone().feed(name)
    }

    fn stream_origins(&self) -> &'static [&'static str] {
        A::STREAM_ORIGINS
    }

    async fn until_keep_alive(&self, lane: Lane) -> bool {
        match self.0.probed_upstream(lane) {
            Some(upstream) => upstream.until_keep_alive().await,
            None => false,
        }
    }

    fn allows_name_in_path(&self) -> bool {
        A::ALLOWS_NAME_IN_PATH
    }
}
