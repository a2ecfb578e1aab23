//! A naive client of the broker, which the suite sends through the drop-in port.

use http::header::AUTHORIZATION;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Cause, Fault, OrderRequest, async_trait};
use mamori_testkit::Line;

use super::KEY;
use crate::wire::{self, Operation, Ticket};

pub struct Bot(pub Line);

impl Bot {
    async fn call(&self, request: Request) -> Result<Verbatim, Fault> {
        let request = http::Request::builder()
            .method(request.method())
            .uri(format!("http://{}{}", self.0.address, request.uri()))
            .header(AUTHORIZATION, format!("Bearer {KEY}"))
            .body(request.into_body())
            .map_err(|error| Fault::not_sent(Cause::Rejected, error))?;
        let reply = self.0.transport.send(request).await?.whole().await?;
        match reply.status {
            status if status.is_success() => Ok(reply),
            status if status.is_client_error() => Err(Fault::refused(Cause::Rejected, status)),
            status => Err(Fault::maybe_accepted(Cause::ServerError, status)),
        }
    }
}

#[async_trait]
impl mamori_testkit::Bot for Bot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        let reply = self.call(Operation::Quote(symbol.into()).request()?).await?;
        reply.parse::<wire::Quote>().map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        let reply = self.call(Operation::Positions.request()?).await?;
        Ok(reply.parse::<Vec<wire::Position>>()?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        Ok(self.call(Ticket::of(order)?.request()?).await?.parse::<wire::Order>()?.id)
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        let reply = self.call(Operation::Cancel(order_id.into()).request()?).await?;
        reply.parse::<wire::Order>().map(drop)
    }
}
