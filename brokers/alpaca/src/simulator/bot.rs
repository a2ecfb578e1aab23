//! A naive client of Alpaca.

use http::{HeaderValue, Method};
use mamori_core::kit::{escaped, request};
use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Delivery, Fault, Order, OrderRequest, Position, async_trait};
use mamori_testkit::{Abilities, Interest, Line, Listen};
use serde_json::{Value, json};

use super::{KEY, SECRET};
use crate::credentials::{KEY_HEADER, SECRET_HEADER};
use crate::wire;

pub struct Bot(pub Line);

impl Bot {
    async fn call(&self, method: Method, target: &str, body: String) -> Result<Verbatim, Fault> {
        let mut request = request(method, &format!("http://{}{target}", self.0.address), body)?;
        request.headers_mut().insert(KEY_HEADER, HeaderValue::from_static(KEY));
        request.headers_mut().insert(SECRET_HEADER, HeaderValue::from_static(SECRET));
        let reply = self.0.transport.send(request).await?.whole().await?;
        if reply.status.is_success() {
            return Ok(reply);
        }
        let (cause, delivery) = if reply.status.is_client_error() {
            (Cause::Rejected, Delivery::Refused)
        } else {
            (Cause::ServerError, Delivery::MaybeAccepted)
        };
        Err(Fault::new(cause, delivery, String::from_utf8_lossy(&reply.body)).with_reply(reply))
    }
}

#[async_trait]
impl mamori_testkit::Bot for Bot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        let target = format!("/v2/stocks/quotes/latest?symbols={}", escaped(symbol));
        self.call(Method::GET, &target, String::new()).await?.parse::<Value>().map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(self.held().await?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        let body = crate::order::body(order)?.to_string();
        Ok(self.call(Method::POST, "/v2/orders", body).await?.parse::<wire::Order>()?.id)
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        let target = format!("/v2/orders/{}", escaped(order_id));
        self.call(Method::DELETE, &target, String::new()).await.map(drop)
    }

    fn abilities(&self) -> Abilities {
        let other_symbols = &["MSFT", "SPY", "TSLA"];
        Abilities { other_symbols, lists: true, amends: true, closes: true }
    }

    async fn order_as(&mut self, order: &OrderRequest, client_id: &str) -> Result<String, Fault> {
        let mut body = crate::order::body(order)?;
        body["client_order_id"] = client_id.into();
        let reply = match self.call(Method::POST, "/v2/orders", body.to_string()).await {
            Err(fault) if fault.message.contains("must be unique") => {
                let id = escaped(client_id);
                let target = format!("/v2/orders:by_client_order_id?client_order_id={id}");
                let found = self.call(Method::GET, &target, String::new()).await;
                found.map_err(|fault| Fault { delivery: Delivery::MaybeAccepted, ..fault })?
            }
            reply => reply?,
        };
        Ok(reply.parse::<wire::Order>()?.id)
    }

    async fn listen(&mut self, interest: Interest) -> Result<Listen, Fault> {
        super::streams::listen(&self.0.address, interest)
    }

    async fn held(&mut self) -> Result<Vec<Position>, Fault> {
        let reply = self.call(Method::GET, "/v2/positions", String::new()).await?;
        Ok(reply.parse::<Vec<wire::Position>>()?.into_iter().map(Position::from).collect())
    }

    async fn working(&mut self) -> Result<Vec<Order>, Fault> {
        let reply = self.call(Method::GET, "/v2/orders?status=open", String::new()).await?;
        Ok(reply.parse::<Vec<wire::Order>>()?.into_iter().flat_map(wire::Order::working).collect())
    }

    async fn amend(&mut self, order_id: &str, to: &OrderRequest) -> Result<String, Fault> {
        let body = match to.stop_price {
            Some(trigger) => json!({ "stop_price": trigger }),
            None => json!({ "limit_price": to.limit_price }),
        };
        let target = format!("/v2/orders/{}", escaped(order_id));
        Ok(self.call(Method::PATCH, &target, body.to_string()).await?.parse::<wire::Order>()?.id)
    }

    async fn close(&mut self, symbol: &str) -> Result<(), Fault> {
        let target = format!("/v2/positions/{}", escaped(symbol));
        self.call(Method::DELETE, &target, String::new()).await?.parse::<wire::Order>().map(drop)
    }

    async fn close_all(&mut self) -> Result<(), Fault> {
        let reply = self.call(Method::DELETE, "/v2/positions", String::new()).await?;
        match reply.parse::<Vec<Value>>()?.iter().find(|row| row["status"] != 200) {
            Some(failed) => Err(Fault::refused(Cause::Rejected, &failed["body"])),
            None => Ok(()),
        }
    }
}
