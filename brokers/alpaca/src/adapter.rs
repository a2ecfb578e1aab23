//! Alpaca as the kit sees it: both hosts, behind the typed API and one drop-in port.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode, header};
use jiff::Timestamp;
use mamori_core::adapter::{Coverage, Environment, Market, Stop};
use mamori_core::calendar::Exchange;
use mamori_core::config::Section;
use mamori_core::keys::{Login, StandIn};
use mamori_core::kit::{self, Access, HttpAdapter, Upstream, escaped};
use mamori_core::stream::Feed;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    Action, Balance, CallError, Capabilities, Cause, Context, Effect, Fault, Intent, Lane, Limit,
    Lost, Order, OrderRequest, Position, Quote, Receipt, Route, Side, Stamp,
};
use serde::Deserialize;
use serde_json::json;

use crate::client::Alpaca;
use crate::credentials::{KEY_HEADER, SECRET_HEADER, holds, login};
use crate::endpoints::{self, CRYPTO, CRYPTO_HISTORY};
use crate::intent::Clue;
use crate::redirect::redirect;
use crate::{classify, order, reduce_only, symbol, wire};

impl HttpAdapter for Alpaca {
    const CLIENT_ID_FIELD: Option<&str> = Some("client_order_id");

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            host: self.trading.host().to_owned(),
            endpoints: endpoints::TYPED,
            limits: endpoints::LIMITS.to_vec(),
            market: Market::of(self.context.calendars.get(Exchange::Nyse)),
            refuses_repeated_id: true,
            nets_positions: true,
            reduce_only: true,
            finds_in_latest: true,
            order_timeout: Duration::from_secs(60),
            listing_lag: Duration::from_secs(5),
            sample_order: Some(OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 10)),
            redirect: redirect(&self.trading, &self.data),
            ..Capabilities::default()
        }
    }

    fn environment(&self) -> Option<Environment> {
        crate::redirect::environment(&self.trading)
    }

    /// An order may name a held asset by its id before the positions have been read again.
    fn successor(&self, section: &Section, context: &Context) -> Option<Self> {
        let new = Self::new(section, context).ok()?;
        new.held_assets.lock().clone_from(&self.held_assets.lock());
        (new.trading.host() == self.trading.host()).then_some(new)
    }

    fn upstream(&self, request: &Request) -> &Upstream {
        self.upstream_of(endpoints::of(request))
    }

    fn probed_upstream(&self, lane: Lane) -> Option<&Upstream> {
        Some(if lane == Lane::Quotes { &self.data } else { &self.trading })
    }

    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.send_signed(request).await
    }

    fn route(&self, request: &Request, _: &[&str]) -> Route {
        if request.method().is_safe() && request.headers().contains_key(header::SEC_WEBSOCKET_KEY) {
            return self.stream_route(request);
        }
        match endpoints::of(request) {
            endpoint if endpoint.lane == Lane::Orders => {
                Route::write(endpoint, self.intent_of(request))
            }
            endpoint if request.method().is_safe() => Route::Read(endpoint),
            endpoint => Route::Once(endpoint),
        }
    }

    fn feed(self: Arc<Self>, name: &str) -> Option<Arc<dyn Feed>> {
        self.feed_named(name)
    }

    fn access(&self, request: &Request) -> Access {
        let headers = request.headers();
        let denied = |why| Access::Denied(own_error(StatusCode::UNAUTHORIZED, why));
        match login(headers, &self.keys) {
            Some(Login::StandIn(_)) => Access::Granted,
            Some(Login::Refused(why)) => denied(why),
            Some(Login::Other) if holds(headers, &self.key, &self.secret) => Access::Granted,
            Some(Login::Other) => Access::Foreign,
            None if [CRYPTO, CRYPTO_HISTORY].contains(&endpoints::of(request)) => Access::Foreign,
            None => {
                denied("no credentials; send APCA-API-KEY-ID and APCA-API-SECRET-KEY, as to Alpaca")
            }
        }
    }

    fn stand_in(&self, request: &Request) -> Option<StandIn> {
        login(request.headers(), &self.keys)?.stand_in()
    }

    fn error(&self, error: &CallError, status: StatusCode) -> Verbatim {
        own_error(status, &error.to_string())
    }

    fn order_request(&self, order: &OrderRequest) -> Result<Request, Fault> {
        order::native(order)
    }

    fn cancel_request(&self, order_id: &str) -> Result<Request, Fault> {
        if !symbol::is_uuid(order_id) {
            return Err(Fault::not_sent(Cause::Rejected, "an Alpaca order id is a UUID"));
        }
        kit::request(Method::DELETE, &format!("/v2/orders/{order_id}"), "")
    }

    fn reduce_only(&self, body: &[u8]) -> Option<Vec<u8>> {
        reduce_only::only_to_close(str::from_utf8(body).ok()?).map(String::into_bytes)
    }

    async fn submit(
        &self,
        request: Request,
        intent: &Intent,
        stamp: &Stamp,
    ) -> Result<Receipt, Fault> {
        match self.fetch(request).await {
            Err(fault) if intent.action == Action::Amend && classify::may_have_replaced(&fault) => {
                self.check_refused_replace(intent, stamp, fault).await
            }
            reply => self.receipt(intent, reply?),
        }
    }

    fn receipt(&self, intent: &Intent, reply: Verbatim) -> Result<Receipt, Fault> {
        match Clue::deserialize(&intent.clues) {
            Ok(Clue::CloseAll { .. }) => classify::closed_all(reply).map(wire::plain),
            Ok(_) => Ok(reply.parse::<wire::Order>()?.receipt(reply)),
            Err(_) => Ok(wire::plain(reply)),
        }
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        #[derive(Deserialize)]
        struct Latest {
            quotes: HashMap<String, wire::Quote>,
        }
        let name = symbol::held_as(symbol);
        let (path, name) = match symbol::pair(&name) {
            Some(pair) => ("/v1beta3/crypto/us/latest/quotes", pair),
            None if symbol::is_option(&name) => ("/v1beta1/options/quotes/latest", name),
            None => ("/v2/stocks/quotes/latest", name),
        };
        let mut latest: Latest = self.get(&format!("{path}?symbols={}", escaped(&name))).await?;
        let unknown = || Fault::refused(Cause::Rejected, format!("Alpaca has no quote for {name}"));
        latest.quotes.remove(&name).map(Quote::from).ok_or_else(unknown)
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        let account = self.account().await?;
        let missing =
            || Fault::maybe_accepted(Cause::Unreadable, "the account has no buying power");
        Ok(Balance {
            currency: account.currency.unwrap_or_else(|| "USD".to_owned()),
            buying_power: account.buying_power.ok_or_else(missing)?,
            cash: account.cash,
            equity: account.equity,
        })
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.held().await
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows = self.list_orders("status=open&nested=true", None).await?;
        Ok(rows.into_iter().flat_map(|row| row.order.working()).collect())
    }

    async fn stops(&self, _held: &[Position]) -> Result<Vec<Stop>, Fault> {
        self.read_stops().await
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        self.probe_lane(lane).await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.search(lost).await
    }

    async fn find_in_latest(&self, lost: &[Lost]) -> Result<mamori_core::Latest, Fault> {
        self.search_latest(lost).await
    }

    async fn read_back(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        self.read_accepted(accepted).await
    }

    fn stated_limit(&self, allowance: &'static str) -> Option<Limit> {
        self.stated_limits.get(allowance)
    }

    async fn market_open(&self, symbol: &str) -> Result<Option<bool>, Fault> {
        if symbol::pair(symbol).is_some() {
            return Ok(Some(true));
        }
        Ok(Some(self.get::<wire::Clock>("/v2/clock").await?.is_open))
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        Ok(Some(self.get::<wire::Clock>("/v2/clock").await?.timestamp))
    }

    async fn foreign_positions(&self, request: &Request) -> Option<Vec<Position>> {
        let mut read = kit::get("/v2/positions").ok()?;
        for name in [KEY_HEADER, SECRET_HEADER, header::AUTHORIZATION] {
            if let Some(value) = request.headers().get(&name) {
                read.headers_mut().insert(name, value.clone());
            }
        }
        let reply = self.pass(read).await.ok()?.whole().await.ok()?;
        let held: Vec<wire::Position> = reply.parse().ok().filter(|_| reply.status.is_success())?;
        Some(held.into_iter().map(Position::from).collect())
    }

    fn lists_positions(&self, request: &Request, _: &[&str]) -> Option<Coverage> {
        self.coverage(request)
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        self.shown_positions(request, reply)
    }

    fn client_id_fields(&self, _: &Request, path: &[&str]) -> &'static [&'static str] {
        if path == ["v2", "orders:by_client_order_id"] { &["client_order_id"] } else { &[] }
    }
}

/// Alpaca's codes are the status and five digits. It uses none that go on with a 9.
fn own_error(status: StatusCode, message: &str) -> Verbatim {
    let code = u32::from(status.as_u16()) * 100_000 + 90_000;
    Verbatim::json(status, &json!({ "code": code, "message": format!("mamori: {message}") }))
}
