//! The typed calls, and what else the kit asks of an adapter.

use std::sync::Arc;

use http::{Method, StatusCode};
use jiff::Timestamp;
use mamori_core::adapter::{Coverage, Environment, Stop};
use mamori_core::config::Section;
use mamori_core::keys::StandIn;
use mamori_core::kit::{self, Access, HttpAdapter, Upstream};
use mamori_core::stream::Feed;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    Action, Balance, CallError, Caller, Capabilities, Cause, Context, Fault, Intent, Lane, Lost,
    Order, OrderRequest, OrderStatus, Position, Quote, Receipt, Route, Stamp,
};
use serde::Deserialize;
use serde_json::json;

use crate::capabilities::{POSITIONS, capabilities};
use crate::clock::AcceptedOrder;
use crate::config::Config;
use crate::drop_in::{self, Operation};
use crate::positions::Filters;
use crate::push::{self, Push};
use crate::rows::{Board, OrderRow, PositionRow, Wallet};
use crate::session::TOKEN_HEADER;
use crate::symbols::Slot;
use crate::ticket::{AccountSettings, Ticket};
use crate::{Kabustation, codes, find};

const WALLET: &str = "/kabusapi/wallet/cash";

/// The reply to an order or a cancel. A `Result` other than zero is a fault before it gets here.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Acknowledgement {
    #[serde(rename = "Result")]
    _result: i64,
    order_id: Option<String>,
}

impl HttpAdapter for Kabustation {
    const CLIENT_ID_FIELD: Option<&'static str> = None;

    fn capabilities(&self) -> Capabilities {
        let redirect = self.config.url.redirect();
        Capabilities { redirect, ..capabilities(self.config.url.address(), self.calendar.clone()) }
    }

    fn environment(&self) -> Option<Environment> {
        self.config.url.environment()
    }

    fn successor(&self, section: &Section, context: &Context) -> Option<Self> {
        self.carry_on_as(Self::new(section, context).ok()?)
    }

    fn feed(self: Arc<Self>, name: &str) -> Option<Arc<dyn Feed>> {
        (name == push::NAME).then(|| Arc::new(Push::new(self)) as _)
    }

    fn upstream(&self, _: &Request) -> &Upstream {
        &self.session.upstream
    }

    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.session.send(&request).await
    }

    fn route(&self, request: &Request, _: &[&str]) -> Route {
        self.route_of(request)
    }

    fn access(&self, request: &Request) -> Access {
        self.access_of(request)
    }

    fn stand_in(&self, request: &Request) -> Option<StandIn> {
        self.keys.check_secret(request.headers().get(TOKEN_HEADER)?).stand_in()
    }

    fn error(&self, error: &CallError, status: StatusCode) -> Verbatim {
        drop_in::own_error(error, status)
    }

    async fn forward(&self, request: Request, caller: &Caller) -> Result<Reply, Fault> {
        self.forward_shared(&request, caller).await
    }

    async fn pass(&self, request: Request) -> Result<Reply, Fault> {
        // The app would say the same, and start its second of refusals again for everyone.
        if self.session.is_silenced() {
            let why = "mamori: the app is refusing calls; wait a second";
            return Ok(drop_in::error(StatusCode::TOO_MANY_REQUESTS, codes::RATE_LIMIT, why).into());
        }
        self.session.exchange(request).await
    }

    fn order_request(&self, order: &OrderRequest) -> Result<Request, Fault> {
        let tokyo = self.calendar.timezone().to_datetime(self.clock.now());
        let Config { account_type, margin_account, .. } = self.config;
        let account = AccountSettings { account_type, margin_account };
        let Ticket { product, body } = Ticket::new(order, account, tokyo.time())?;
        kit::request(Method::POST, product.path(), body.to_string())
    }

    /// The body can change with the time of day, and a repeat must still be known as one.
    fn order_fingerprint(&self, order: &OrderRequest) -> Option<String> {
        Some(Intent::of(order).fingerprint)
    }

    fn cancel_request(&self, order_id: &str) -> Result<Request, Fault> {
        let body = json!({ "OrderId": order_id });
        kit::request(Method::PUT, "/kabusapi/cancelorder", body.to_string())
    }

    async fn submit(
        &self,
        request: Request,
        intent: &Intent,
        stamp: &Stamp,
    ) -> Result<Receipt, Fault> {
        let sent = self.clock.now();
        let receipt = self.receipt(intent, self.session.write(&request, stamp).await?)?;
        if let Some(id) = receipt.order_id.clone() {
            *self.last_accepted.lock() = Some(AcceptedOrder::new(id, sent..=self.clock.now()));
        }
        Ok(receipt)
    }

    fn receipt(&self, intent: &Intent, reply: Verbatim) -> Result<Receipt, Fault> {
        if intent.action == Action::Other {
            return Ok(Receipt { reply, ..Receipt::default() });
        }
        let order_id = match reply.parse::<Acknowledgement>() {
            Ok(acknowledged) => acknowledged.order_id.filter(|id| !id.is_empty()),
            Err(fault) => return Err(fault.with_reply(reply)),
        };
        if intent.action == Action::Cancel {
            return Ok(Receipt { status: OrderStatus::Cancelled, reply, ..Receipt::default() });
        }
        if order_id.is_none() && !self.config.url.is_test_port() {
            let why = "the app took the order but gave it no id, as only its test port should";
            return Err(Fault::maybe_accepted(Cause::Unreadable, why).with_reply(reply));
        }
        Ok(Receipt { order_id, status: OrderStatus::Open, reply, ..Receipt::default() })
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        let fix = "write the symbol like 7203, or like 7203@3 for a venue";
        let slot = Slot::parse(symbol).ok_or_else(|| Fault::not_sent(Cause::Rejected, fix))?;
        let request = kit::get(&format!("/kabusapi/board/{slot}"))?;
        let reply = self.symbols.read(&request, Some(slot)).await?;
        reply.whole().await?.parse::<Board>().map(Quote::from)
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        self.get::<Wallet>(WALLET).await?.try_into()
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        let rows: Vec<_> = self.get("/kabusapi/positions?product=0&addinfo=false").await?;
        Ok(rows.into_iter().filter_map(PositionRow::held).collect())
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows: Vec<OrderRow> = self.get("/kabusapi/orders?product=0").await?;
        Ok(rows.iter().filter_map(|row| row.listed().working()).collect())
    }

    async fn stops(&self, _held: &[Position]) -> Result<Vec<Stop>, Fault> {
        let rows: Vec<OrderRow> = self.get("/kabusapi/orders?product=0&details=true").await?;
        let held_back = rows.iter().filter(|row| row.may_be_stop());
        Ok(held_back.filter_map(|row| row.listed().working()).map(Stop::suspected).collect())
    }

    /// Never `/token`, which would kill the live token, nor `/board`, which would take a slot.
    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        if lane != Lane::Quotes {
            return self.send(kit::get(WALLET)?).await.map(drop);
        }
        self.send(kit::get("/kabusapi/apisoftlimit")?).await?;
        self.symbols.restore().await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let mut found = self.find_all(std::slice::from_ref(lost)).await?;
        found.pop().unwrap_or(Ok(Vec::new()))
    }

    async fn find_all(&self, lost: &[Lost]) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
        find::find_all(&self.session, lost, self.clock.now()).await
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        let Some(order) = self.last_accepted.lock().clone() else { return Ok(None) };
        let received = find::received(&self.session, &order.id).await?;
        Ok(received.and_then(|received| order.brokers_time(received, self.clock.now())))
    }

    fn lists_positions(&self, request: &Request, _: &[&str]) -> Option<Coverage> {
        let asked = matches!(Operation::of(request), Operation::Read(it, _) if it == POSITIONS);
        asked.then(|| Filters::of(request).coverage())
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        Filters::of(request).shown(reply)
    }
}
