//! The settings, the routes and the calls.

use std::time::Duration;

use mamori_core::adapter::{Coverage, exact_json};
use mamori_core::config::{BaseUrl, ConfigError, Secret, Section};
use mamori_core::kit::http::header::AUTHORIZATION;
use mamori_core::kit::http::{HeaderValue, Method, StatusCode};
use mamori_core::kit::{self, Access, HttpAdapter, Matcher, Trace, Upstream, escaped};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    Action, Balance, CallError, Capabilities, Cause, Clock, Context, Effect, Endpoint, Endpoints,
    Fault, Intent, Lane, Limit, Lost, Order, OrderRequest, Position, Quote, Receipt, Route, Side,
};
use serde::Deserialize;
use serde_json::json;

use crate::classify::classify;
use crate::wire::{self, NewOrder};

/// A symbol that always has a quote, for the probe.
pub const LIQUID_SYMBOL: &str = "ACME";

const OTHER_READ: Endpoint = Endpoint::new("other-read", Lane::Account, "all");
const OTHER_WRITE: Endpoint = Endpoint::new("other-write", Lane::Orders, "all");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: BaseUrl,
    key: Secret,
}

pub struct Client {
    upstream: Upstream,
    key: Secret,
    authorization: HeaderValue,
    clock: Clock,
}

impl Client {
    pub fn new(section: &Section, context: &Context) -> Result<Self, ConfigError> {
        let Settings { url, key } = section.extract()?;
        let authorization = kit::secret_header(section, "key", "Bearer ", &key)?;
        let upstream = Upstream::new(url, context);
        Ok(Self { upstream, key, authorization, clock: context.clock.clone() })
    }
}

impl HttpAdapter for Client {
    const CLIENT_ID_FIELD: Option<&str> = Some("client_id");

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            host: self.upstream.host().to_owned(),
            limits: vec![Limit::new("all", 10, Duration::from_secs(1))],
            refuses_repeated_id: true,
            listing_lag: Duration::from_secs(5),
            sample_order: Some(OrderRequest::market(Effect::Open, Side::Buy, LIQUID_SYMBOL, 10)),
            ..Capabilities::default()
        }
    }

    fn upstream(&self, _: &Request) -> &Upstream {
        &self.upstream
    }

    async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        kit::judge(self.upstream.send(request).await?, classify).await
    }

    fn route(&self, request: &Request, path: &[&str]) -> Route {
        let endpoints = Endpoints::default();
        match (request.method().as_str(), path) {
            ("GET", ["quotes", ..]) => Route::Read(endpoints.quote),
            ("GET", ["account"]) => Route::Read(endpoints.balance),
            ("GET", ["positions"]) => Route::Read(endpoints.positions),
            ("GET", ["orders" | "client-orders", ..]) => Route::Read(endpoints.orders),
            ("POST", ["orders"]) => {
                let order = exact_json::<NewOrder>(request.body());
                Route::write(endpoints.place, order.map(NewOrder::intent).unwrap_or_default())
            }
            ("DELETE", ["orders", id]) => Route::write(endpoints.cancel, Intent::cancel(id)),
            _ if request.method().is_safe() => Route::Read(OTHER_READ),
            _ => Route::write(OTHER_WRITE, Intent::default()),
        }
    }

    fn access(&self, request: &Request) -> Access {
        let offered = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        match offered.and_then(|offered| offered.strip_prefix(b"Bearer ")) {
            Some(key) if self.key.matches(key) => Access::Granted,
            _ => Access::Foreign,
        }
    }

    fn error(&self, error: &CallError, status: StatusCode) -> Verbatim {
        Verbatim::json(status, &json!({ "code": "mamori", "message": error.to_string() }))
    }

    fn order_request(&self, order: &OrderRequest) -> Result<Request, Fault> {
        kit::request(Method::POST, "/orders", json!(NewOrder::of(order)?).to_string())
    }

    fn cancel_request(&self, order_id: &str) -> Result<Request, Fault> {
        kit::request(Method::DELETE, &format!("/orders/{}", escaped(order_id)), "")
    }

    fn receipt(&self, intent: &Intent, reply: Verbatim) -> Result<Receipt, Fault> {
        match intent.action {
            Action::Place => Ok(reply.parse::<wire::Order>()?.listed().receipt(reply)),
            _ => Ok(Receipt { reply, ..Receipt::default() }),
        }
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        let wire::Quote { bid, ask, time } =
            self.get(&format!("/quotes/{}", escaped(symbol))).await?;
        Ok(Quote { bid, ask, last: None, time })
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        let wire::Account { currency, cash, .. } = self.get("/account").await?;
        Ok(Balance { currency, buying_power: cash, cash: Some(cash), equity: None })
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        wire::positions(&self.fetch(kit::get("/positions")?).await?)
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows: Vec<wire::Order> = self.get("/orders").await?;
        Ok(rows.iter().filter_map(|row| row.listed().working()).collect())
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        if lane == Lane::Quotes {
            return self.quote(LIQUID_SYMBOL).await.map(drop);
        }
        let account: wire::Account = self.get("/account").await?;
        if lane == Lane::Orders && !account.may_trade {
            return Err(Fault::refused(Cause::Restricted, "the account may not trade"));
        }
        Ok(())
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let rows: Vec<wire::Order> = match Trace::of(lost)? {
            Trace::OrderId(id) => match self.get(&format!("/orders/{}", escaped(id))).await {
                Err(fault) if fault.code.as_deref() == Some("not-found") => Vec::new(),
                row => vec![row?],
            },
            Trace::ClientId(id) => {
                self.get(&format!("/client-orders?client_id={}", escaped(id))).await?
            }
            // Every order here has a client id, so none is looked for by its terms.
            Trace::Symbol(_) => return Err(kit::no_trace()),
        };
        // A row is just what placing or cancelling its order would have answered.
        let reply = |row: &wire::Order| Verbatim::json(StatusCode::OK, &json!(row));
        Matcher::new(lost, self.clock.now()).with_unique_ids().find(
            &rows,
            wire::Order::listed,
            reply,
        )
    }

    fn lists_positions(&self, _: &Request, path: &[&str]) -> Option<Coverage> {
        (path == ["positions"]).then_some(Coverage::All)
    }

    fn positions_in(&self, _: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        wire::positions(reply).ok()
    }

    fn client_id_fields(&self, _: &Request, path: &[&str]) -> &'static [&'static str] {
        if path == ["client-orders"] { &["client_id"] } else { &[] }
    }
}
