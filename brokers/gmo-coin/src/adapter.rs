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
    Order, OrderRequest, Position, Quote, Receipt, Route,
};
use serde_json::{Value, json};

use crate::client::{Gmo, Query};
use crate::endpoints::{self, ASSETS, STREAM_TOKEN};
use crate::positions::{self, YEN};
use crate::wire::{Asset, FxAssets, Ticker, priced};
use crate::{Product, config, envelope, order, write};

impl HttpAdapter for Gmo {
    const CLIENT_ID_FIELD: Option<&'static str> = Some("clientOrderId");
    /// Clients sign what follows the path's first segment, whatever that is.
    const ALLOWS_NAME_IN_PATH: bool = false;
    /// GMO's sample in Go sends these. No page but GMO's own can make a browser do so.
    const STREAM_ORIGINS: &'static [&'static str] =
        &["https://api.coin.z.com", "https://forex-api.coin.z.com"];

    fn capabilities(&self) -> Capabilities {
        let redirect = config::redirect(self.product, &self.upstream);
        Capabilities { redirect, ..endpoints::capabilities(self.product, self.upstream.host()) }
    }

    fn environment(&self) -> Option<Environment> {
        config::environment(self.product, self.upstream.host())
    }

    /// With GMO's time forgotten, the first signature after a new key could be refused.
    fn successor(&self, section: &Section, context: &Context) -> Option<Self> {
        let new = config::build(self.product, section, context).ok()?;
        let streams = self.streams.carry_on_as(new.streams);
        Some(Self { clock: self.clock.copy(), streams, ..new })
    }

    fn feed(self: Arc<Self>, name: &str) -> Option<Arc<dyn Feed>> {
        self.feed_named(name)
    }

    fn upstream(&self, _: &Request) -> &Upstream {
        &self.upstream
    }

    /// One host serves all. Its public read is the one that spends nothing of the account's limit.
    fn probed_upstream(&self, lane: Lane) -> Option<&Upstream> {
        (lane == Lane::Quotes).then_some(&self.upstream)
    }

    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.sign_and_send(request).await
    }

    async fn forward(&self, request: Request, caller: &Caller) -> Result<Reply, Fault> {
        if request.method() != Method::GET && endpoints::name_in(&request) == STREAM_TOKEN.name {
            return self.token_call(request, caller).await;
        }
        self.sign_and_send(request).await
    }

    fn route(&self, request: &Request, path: &[&str]) -> Route {
        self.route_of(request, path)
    }

    fn access(&self, request: &Request) -> Access {
        self.access_of(request)
    }

    fn stand_in(&self, request: &Request) -> Option<StandIn> {
        self.stream_stand_in(request).or_else(|| self.login(request).stand_in())
    }

    fn error(&self, error: &CallError, status: StatusCode) -> Verbatim {
        self.nearest_error(error, status)
    }

    fn order_request(&self, order: &OrderRequest) -> Result<Request, Fault> {
        let (endpoint, body) = order::native(self.product, order)?;
        post(endpoint, &body)
    }

    fn cancel_request(&self, order_id: &str) -> Result<Request, Fault> {
        let id: u64 = order_id.parse().map_err(|_| {
            Fault::not_sent(Cause::Rejected, "GMO Coin's order ids are whole numbers")
        })?;
        match self.product {
            Product::Crypto => post("cancelOrder", &json!({ "orderId": id })),
            Product::Fx => post("cancelOrders", &json!({ "rootOrderIds": [id] })),
        }
    }

    fn receipt(&self, intent: &Intent, reply: Verbatim) -> Result<Receipt, Fault> {
        write::receipt(self.product, intent, reply)
            .inspect(|receipt| self.note_activity(intent, receipt.order_id.as_deref()))
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        let query: &Query = match self.product {
            Product::Crypto => &[("symbol", symbol)],
            Product::Fx => &[],
        };
        let tickers: Vec<Ticker> = self.data("/public/v1/ticker", query).await?;
        let Some(ticker) = tickers.into_iter().find(|ticker| ticker.symbol == symbol) else {
            return Err(Fault::refused(Cause::Rejected, format!("GMO Coin lists no `{symbol}`")));
        };
        let [bid, ask, last] = [ticker.bid, ticker.ask, ticker.last].map(priced);
        Ok(Quote { bid, ask, last, time: ticker.timestamp })
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        let (buying_power, cash, equity) = match self.product {
            Product::Crypto => {
                let assets: Vec<Asset> = self.data(ASSETS, &[]).await?;
                let yen = assets.iter().find(|asset| asset.symbol == YEN);
                let yen =
                    yen.ok_or_else(|| Fault::refused(Cause::Unreadable, "the assets list no yen"))?;
                (yen.available, yen.amount, None)
            }
            Product::Fx => {
                let (FxAssets::Listed([funds]) | FxAssets::Bare(funds)) =
                    self.data(ASSETS, &[]).await?;
                (funds.available_amount, funds.balance, Some(funds.equity))
            }
        };
        Ok(Balance { currency: YEN.to_owned(), buying_power, cash: Some(cash), equity })
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.held().await
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows = self.all_active_orders().await?;
        Ok(rows.iter().filter_map(|row| row.listed(self.product).working()).collect())
    }

    async fn stops(&self, held: &[Position]) -> Result<Vec<Stop>, Fault> {
        self.read_stops(held).await
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        self.probe_lane(lane).await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.note_activity(&lost.intent, None);
        self.search(lost).await
    }

    async fn read_back(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        self.read_accepted(accepted).await
    }

    async fn market_open(&self, _symbol: &str) -> Result<Option<bool>, Fault> {
        Ok(Some(self.status().await? == "OPEN"))
    }

    /// The public API can be down by itself, and its replies may come from a cache.
    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        Ok(envelope::response_time(&self.read(ASSETS, &[]).await?))
    }

    fn lists_positions(&self, request: &Request, _: &[&str]) -> Option<Coverage> {
        positions::coverage(self.product, request)
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        positions::shown(request, reply)
    }

    /// Crypto looks an order up by its client id, and FX cancels and amends by it.
    fn client_id_fields(&self, request: &Request, _: &[&str]) -> &'static [&'static str] {
        match write::action(&endpoints::name_in(request)) {
            Action::Amend | Action::Cancel => &["clientOrderId", "clientOrderIds"],
            _ if request.method() == Method::GET => &["clientOrderId"],
            _ => &[],
        }
    }
}

impl Gmo {
    /// Notes where to look for a write's events, if a stream should miss them.
    fn note_activity(&self, intent: &Intent, order_id: Option<&str>) {
        let (activity, now) = (&self.streams.activity, self.clock.now());
        if let Some(symbol) = &intent.symbol {
            activity.note_symbol(symbol, now);
        }
        if let Some(id) = order_id.and_then(|id| id.parse().ok()) {
            activity.note_placed(id, now);
        }
    }
}

fn post(endpoint: &str, body: &Value) -> Result<Request, Fault> {
    kit::request(Method::POST, &format!("/private/v1/{endpoint}"), body.to_string())
}
