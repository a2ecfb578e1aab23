//! A naive client of Alpaca.

use http::{HeaderValue, Method};
use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Delivery, Fault, OrderRequest, async_trait};
use mamori_testkit::Line;
use serde_json::Value;

use super::{KEY, SECRET};
use crate::client::{KEY_HEADER, SECRET_HEADER, request};
use crate::wire::{self, escaped};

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
        let reply = self.call(Method::GET, "/v2/positions", String::new()).await?;
        Ok(reply.parse::<Vec<Value>>()?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        let body = crate::order::body(order)?.to_string();
        Ok(self.call(Method::POST, "/v2/orders", body).await?.parse::<wire::Order>()?.id)
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        let target = format!("/v2/orders/{}", escaped(order_id));
        self.call(Method::DELETE, &target, String::new()).await.map(drop)
    }
}
