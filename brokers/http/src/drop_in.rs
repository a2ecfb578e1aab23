//! The port that callers use in place of the API's address.

use http::{Method, StatusCode};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{CallError, Caller, Fault, HttpDropIn, Receipt, Route, Stamp, async_trait};
use serde_json::json;

use crate::api::no_trading;
use crate::client::Client;
use crate::{classify, endpoints};

#[async_trait]
impl HttpDropIn for Client {
    fn route(&self, request: &Request) -> Route {
        match *request.method() {
            Method::GET | Method::HEAD => Route::Read(endpoints::of(request)),
            _ => Route::Once(endpoints::of(request)),
        }
    }

    async fn forward(&self, request: &Request, _: &Caller) -> Result<Reply, Fault> {
        let reply = self.upstream.send(request.clone()).await?;
        match classify::fault_in(&reply.start) {
            Some(fault) => Err(fault.with_reply(reply.whole().await?)),
            None => Ok(reply),
        }
    }

    async fn submit(&self, _: &Request, _: &Stamp) -> Result<Receipt, Fault> {
        no_trading()
    }

    async fn pass(&self, request: &Request) -> Result<Reply, Fault> {
        self.upstream.send(request.clone()).await
    }

    fn word(&self, error: &CallError, status: StatusCode) -> Verbatim {
        Verbatim::json(status, &json!({ "message": format!("mamori: {error}") }))
    }
}
