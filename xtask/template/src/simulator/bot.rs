//! A naive client of the broker, which the suite sends through the drop-in port.

use mamori_core::kit::http::Method;
use mamori_core::kit::http::header::AUTHORIZATION;
use mamori_core::kit::{self, escaped};
use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Fault, OrderRequest, async_trait};
use mamori_testkit::Line;
use serde_json::json;

use super::KEY;
use crate::wire::{self, ErrorBody, NewOrder};

pub struct Bot(pub Line);

impl Bot {
    async fn call(&self, method: Method, target: &str, body: String) -> Result<Verbatim, Fault> {
        let mut request =
            kit::request(method, &format!("http://{}{target}", self.0.address), body)?;
        let key = format!("Bearer {KEY}").try_into();
        let key = key.map_err(|error| Fault::not_sent(Cause::Rejected, error))?;
        request.headers_mut().insert(AUTHORIZATION, key);
        let reply = self.0.transport.send(request).await?.whole().await?;
        if reply.status.is_success() {
            return Ok(reply);
        }
        let error = reply.parse::<ErrorBody>();
        let (code, message) = error.map(|error| (error.code, error.message)).unwrap_or_default();
        let fault = match reply.status.is_client_error() {
            true => Fault::refused(Cause::Rejected, message),
            false => Fault::maybe_accepted(Cause::ServerError, message),
        };
        Err(fault.with_code(code))
    }

    async fn get(&self, target: &str) -> Result<Verbatim, Fault> {
        self.call(Method::GET, target, String::new()).await
    }

    async fn place(&self, order: NewOrder) -> Result<String, Fault> {
        let reply = self.call(Method::POST, "/orders", json!(order).to_string()).await?;
        Ok(reply.parse::<wire::Order>()?.id)
    }
}

#[async_trait]
impl mamori_testkit::Bot for Bot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        self.get(&format!("/quotes/{}", escaped(symbol))).await?.parse::<wire::Quote>().map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(wire::positions(&self.get("/positions").await?)?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        self.place(NewOrder::of(order)?).await
    }

    async fn order_as(&mut self, order: &OrderRequest, client_id: &str) -> Result<String, Fault> {
        let order = NewOrder { client_id: Some(client_id.to_owned()), ..NewOrder::of(order)? };
        let error = match self.place(order).await {
            Err(error) if error.code.as_deref() == Some("duplicate-id") => error,
            result => return result,
        };
        let listed = self.get(&format!("/client-orders?client_id={}", escaped(client_id))).await?;
        listed.parse::<Vec<wire::Order>>()?.pop().map(|order| order.id).ok_or(error)
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        let target = format!("/orders/{}", escaped(order_id));
        self.call(Method::DELETE, &target, String::new()).await?.parse::<wire::Order>().map(drop)
    }
}
