//! The calls that go to a broker.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue};
use mamori_core::trading::{Accepted, Outcome, SourcedQuote};
use mamori_core::transport::OUTCOME_HEADER;
use mamori_core::{Balance, Caller, Order, OrderRequest, Position};

use super::daemon::State;
use super::extract::{Body, Path, name};
use crate::wire::{Placed, Problem, Quoted};

/// A symbol's latest prices, from this broker or else from its fallbacks.
#[utoipa::path(
    get, path = "/v1/brokers/{broker}/quotes/{symbol}",
    params(("broker" = String, Path), ("symbol" = String, Path, description = "May hold a slash")),
    responses((status = OK, body = Quoted)),
)]
pub async fn quote(
    daemon: State,
    Path((broker, symbol)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Json<Quoted>, Problem> {
    let (caller, symbol) = (Caller::from_headers(&headers), name("the symbol", &symbol)?);
    let SourcedQuote { quote, source, age, tradable, .. } =
        daemon.broker(&broker)?.quote(&caller, symbol).await.map_err(Problem::of_read)?;
    Ok(Json(Quoted { quote, source, age_seconds: age.as_secs_f64(), tradable }))
}

/// The account's money.
#[utoipa::path(
    get, path = "/v1/brokers/{broker}/balance", params(("broker" = String, Path)),
    responses((status = OK, body = Balance)),
)]
pub async fn balance(
    daemon: State,
    Path(broker): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Balance>, Problem> {
    let caller = Caller::from_headers(&headers);
    daemon.broker(&broker)?.balance(&caller).await.map(Json).map_err(Problem::of_read)
}

/// Everything held.
#[utoipa::path(
    get, path = "/v1/brokers/{broker}/positions", params(("broker" = String, Path)),
    responses((status = OK, body = Vec<Position>)),
)]
pub async fn positions(
    daemon: State,
    Path(broker): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Vec<Position>>, Problem> {
    let caller = Caller::from_headers(&headers);
    daemon.broker(&broker)?.positions(&caller).await.map(Json).map_err(Problem::of_read)
}

/// The orders that are still working.
#[utoipa::path(
    get, path = "/v1/brokers/{broker}/orders", params(("broker" = String, Path)),
    responses((status = OK, body = Vec<Order>)),
)]
pub async fn orders(
    daemon: State,
    Path(broker): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Vec<Order>>, Problem> {
    let caller = Caller::from_headers(&headers);
    daemon.broker(&broker)?.orders(&caller).await.map(Json).map_err(Problem::of_read)
}

/// Places an order, at most once.
#[utoipa::path(
    post, path = "/v1/brokers/{broker}/orders", request_body = OrderRequest,
    params(
        ("broker" = String, Path),
        ("Idempotency-Key" = String, Header, description = "The same on every try of one order"),
    ),
    responses(
        (status = OK, body = Placed),
        (status = FORBIDDEN, description = "Not placed"),
        (status = CONFLICT, description = "The key belongs to another order"),
        (status = UNPROCESSABLE_ENTITY, description = "The broker rejected it"),
        (status = INTERNAL_SERVER_ERROR, description = "Unknown: ask again with the same key"),
    ),
)]
pub async fn place(
    daemon: State,
    Path(broker): Path<String>,
    headers: HeaderMap,
    Body(mut order): Body<OrderRequest>,
) -> Result<Response, Problem> {
    let (broker, caller) = (daemon.broker(&broker)?, Caller::from_headers(&headers));
    if caller.key.is_none() {
        return Err(Problem::bad_request(
            "send an Idempotency-Key header: any text that is the same on every try of this order",
        ));
    }
    order.symbol = name("`symbol`", &order.symbol)?.to_owned();
    broker.place(&caller, order).await.map(placed).map_err(Problem::of_write)
}

/// Asks for an order to be cancelled.
#[utoipa::path(
    delete, path = "/v1/brokers/{broker}/orders/{id}",
    params(("broker" = String, Path), ("id" = String, Path, description = "The broker's id")),
    responses((status = OK, body = Placed)),
)]
pub async fn cancel(
    daemon: State,
    Path((broker, id)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    // A cancel is always forwarded, even if a client sends it under the order's own key.
    let caller = Caller { key: None, ..Caller::from_headers(&headers) };
    let id = name("the order's id", &id)?;
    let mut accepted =
        daemon.broker(&broker)?.cancel(&caller, id).await.map_err(Problem::of_write)?;
    accepted.receipt.order_id.get_or_insert_with(|| id.to_owned());
    Ok(placed(accepted))
}

fn placed(Accepted { id, outcome, receipt }: Accepted) -> Response {
    let label = match outcome {
        Outcome::Answered => None,
        Outcome::Recovered => Some("recovered"),
        Outcome::Replayed => Some("replayed"),
    };
    let header = label.map(|label| [(OUTCOME_HEADER, HeaderValue::from_static(label))]);
    let body = Placed { id: receipt.order_id, journal_id: id, status: receipt.status, outcome };
    (header, Json(body)).into_response()
}
