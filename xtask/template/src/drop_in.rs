//! The drop-in port: the broker's own protocol, for bots that change only a URL.

use http::StatusCode;
use mamori_core::adapter::{Coverage, exact_json, with_json_field};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    CallError, Caller, Endpoint, Endpoints, Fault, HttpDropIn, Intent, Lane, Position, Receipt,
    Route, Stamp, async_trait, fingerprint,
};
use serde_json::json;

use crate::client::Client;
use crate::wire::{self, Complaint, Operation, Ticket};

const OTHER_READ: Endpoint = Endpoint::new("other-read", Lane::Account, "all");
const OTHER_WRITE: Endpoint = Endpoint::new("other-write", Lane::Orders, "all");

#[async_trait]
impl HttpDropIn for Client {
    fn route(&self, request: &Request) -> Route {
        let is_ours = wire::bearer(request).is_some_and(|key| self.key.matches(key));
        if is_ours { own_route(request) } else { own_route(request).into_foreign() }
    }

    async fn forward(&self, request: &Request, _: &Caller) -> Result<Reply, Fault> {
        self.send(request.clone()).await.map(Reply::from)
    }

    async fn submit(&self, request: &Request, stamp: &Stamp) -> Result<Receipt, Fault> {
        let reply = self.send(stamped(request, stamp)).await?;
        match Operation::of(request) {
            Some(Operation::Place) => Ok(reply.parse::<wire::Order>()?.receipt(reply)),
            _ => Ok(Receipt { reply, ..Receipt::default() }),
        }
    }

    async fn pass(&self, request: &Request) -> Result<Reply, Fault> {
        self.relay(request.clone()).await
    }

    fn word(&self, error: &CallError, status: StatusCode) -> Verbatim {
        let complaint = Complaint { code: "mamori".to_owned(), message: error.to_string() };
        Verbatim::json(status, &json!(complaint))
    }

    fn lists_positions(&self, request: &Request) -> Option<Coverage> {
        matches!(Operation::of(request), Some(Operation::Positions)).then_some(Coverage::All)
    }

    fn positions_in(&self, _: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        Some(reply.parse::<Vec<wire::Position>>().ok()?.into_iter().map(Position::from).collect())
    }

    fn client_id_fields(&self, request: &Request) -> &'static [&'static str] {
        if request.method().is_safe() { &["client_id"] } else { &[] }
    }
}

/// What a request is, if it carries the configured key.
fn own_route(request: &Request) -> Route {
    let write = !request.method().is_safe();
    let endpoints = Endpoints::default();
    match Operation::of(request) {
        Some(Operation::Quote(_)) => Route::Read(endpoints.quote),
        Some(Operation::Account) => Route::Read(endpoints.balance),
        Some(Operation::Positions) => Route::Read(endpoints.positions),
        Some(Operation::Orders | Operation::Order(_) | Operation::ClientOrders(_)) => {
            Route::Read(endpoints.orders)
        }
        Some(Operation::Place) => {
            let ticket = exact_json::<Ticket>(request.body());
            let intent = ticket.map_or_else(|_| unrecognised(request), |it| it.intent());
            Route::Write(endpoints.place, Box::new(intent))
        }
        Some(Operation::Cancel(id)) => {
            Route::Write(endpoints.cancel, Box::new(Intent::cancel(&id)))
        }
        None if write => Route::Write(OTHER_WRITE, Box::new(unrecognised(request))),
        None => Route::Read(OTHER_READ),
    }
}

/// A write that is sent once, and treated as an entry.
fn unrecognised(request: &Request) -> Intent {
    let line = format!("{} {}", request.method(), request.uri());
    Intent { fingerprint: fingerprint(&[line.as_bytes(), request.body()]), ..Intent::default() }
}

/// The request under the guard's client id, with every other byte kept.
fn stamped(request: &Request, stamp: &Stamp) -> Request {
    let mut stamped = request.clone();
    if let Some(client_id) = &stamp.client_id
        && let Some(body) = with_json_field(request.body(), "client_id", &json!(client_id))
    {
        *stamped.body_mut() = body.into();
    }
    stamped
}
