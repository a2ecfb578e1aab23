//! An ordinary bot: it fetches a token when it has none or the app turns its own down.

use http::Method;
use http::header::{CONTENT_TYPE, HOST};
use jiff::tz::Offset;
use mamori_core::{Cause, Delivery, Fault, Order, OrderRequest, Position, async_trait};
use mamori_testkit::{Abilities, Bot, Interest, Line, Listen};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::PASSWORD;
use crate::classify::{has_code, judge};
use crate::codes::TOKEN_MISMATCH;
use crate::rows::{OrderRow, PositionRow};
use crate::session::TOKEN_HEADER;
use crate::ticket::{AccountSettings, Ticket};

struct SampleBot {
    line: Line,
    token: Option<String>,
}

pub fn build(line: Line) -> Box<dyn Bot> {
    Box::new(SampleBot { line, token: None })
}

impl SampleBot {
    async fn call(&mut self, method: Method, path: &str, body: &Value) -> Result<Value, Fault> {
        if self.token.is_some() {
            match self.send(method.clone(), path, body).await {
                Err(fault) if has_code(&fault, TOKEN_MISMATCH) => {}
                outcome => return outcome,
            }
        }
        let login = json!({ "APIPassword": PASSWORD });
        let issued = self.send(Method::POST, "/kabusapi/token", &login).await;
        let issued = issued.map_err(|fault| Fault { delivery: Delivery::NotSent, ..fault })?;
        self.token = Some(text(&issued, "Token")?);
        self.send(method, path, body).await
    }

    async fn list<T: DeserializeOwned>(&mut self, path: &str) -> Result<Vec<T>, Fault> {
        let rows = self.call(Method::GET, path, &Value::Null).await?;
        serde_json::from_value(rows).map_err(|why| Fault::maybe_accepted(Cause::Unreadable, why))
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, Fault> {
        let address = &self.line.address;
        let request = http::Request::builder()
            .method(method)
            .uri(format!("http://{address}{path}"))
            .header(HOST, format!("localhost:{}", address.rsplit(':').next().unwrap_or_default()))
            .header(CONTENT_TYPE, "application/json")
            .header(TOKEN_HEADER, self.token.as_deref().unwrap_or_default())
            .body(if body.is_null() { Default::default() } else { body.to_string().into() })
            .map_err(|error| Fault::not_sent(Cause::Rejected, error))?;
        judge(self.line.transport.send(request).await?).await?.whole().await?.parse()
    }
}

fn text(reply: &Value, name: &str) -> Result<String, Fault> {
    let missing = || Fault::maybe_accepted(Cause::Unreadable, format!("the reply has no {name}"));
    reply[name].as_str().map(str::to_owned).ok_or_else(missing)
}

#[async_trait]
impl Bot for SampleBot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        let path = format!("/kabusapi/board/{symbol}@1");
        self.call(Method::GET, &path, &Value::Null).await.map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(self.held().await?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        let tokyo = Offset::constant(9).to_datetime(self.line.clock.now()).time();
        let Ticket { product, body } = Ticket::new(order, AccountSettings::default(), tokyo)?;
        text(&self.call(Method::POST, product.path(), &body).await?, "OrderId")
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        let body = json!({ "OrderId": order_id });
        self.call(Method::PUT, "/kabusapi/cancelorder", &body).await.map(drop)
    }

    fn abilities(&self) -> Abilities {
        Abilities { other_symbols: &["6758", "520A"], lists: true, ..Abilities::default() }
    }

    async fn listen(&mut self, interest: Interest) -> Result<Listen, Fault> {
        let Interest::Prices(symbols) = interest else {
            return Err(Fault::not_sent(Cause::Unsupported, "PUSH tells nothing of orders"));
        };
        let slots = symbols.iter().map(|symbol| json!({ "Symbol": symbol, "Exchange": 1 }));
        let body = json!({ "Symbols": Vec::from_iter(slots) });
        self.call(Method::PUT, "/kabusapi/register", &body).await?;
        super::websocket::listen(&self.line.address)
    }

    async fn held(&mut self) -> Result<Vec<Position>, Fault> {
        let rows = self.list("/kabusapi/positions").await?;
        Ok(rows.into_iter().filter_map(PositionRow::held).collect())
    }

    async fn working(&mut self) -> Result<Vec<Order>, Fault> {
        let rows: Vec<OrderRow> = self.list("/kabusapi/orders").await?;
        Ok(rows.iter().filter_map(|row| row.listed().working()).collect())
    }
}
