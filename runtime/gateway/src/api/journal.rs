//! The journal: what became of each order, and settling or releasing one by hand.

use axum::Json;
use futures_util::future::{join_all, try_join_all};
use http::StatusCode;
use mamori_core::status::{HistoryQuery, Manual, OrderRecord, OrderState, ResolveError};
use mamori_core::{Action, Broker};

use super::extract::{Body, Path, Query, limit, name};
use super::problem::redacted;
use super::{Daemon, State};
use crate::wire::{JournalEntry, JournalQuery, Owed, Problem, Resolve};

const STATES: [&str; 9] = [
    "sending",
    "refused",
    "rejected",
    "failed",
    "accepted",
    "unknown",
    "lapsed",
    "not-placed",
    "repeated",
];

/// Orders, amendments and cancels, newest first, with those that were refused.
#[utoipa::path(
    get, path = "/v1/journal", operation_id = "journal", params(JournalQuery),
    responses((status = OK, body = Vec<JournalEntry>)),
)]
pub async fn list(
    daemon: State,
    Query(query): Query<JournalQuery>,
) -> Result<Json<Vec<JournalEntry>>, Problem> {
    let (brokers, limit) = (daemon.brokers(query.broker.as_deref())?, limit(query.limit)?);
    let state = query.state.as_deref().map(state_named).transpose()?;
    let query = HistoryQuery { state, open: query.open, limit: Some(limit), ..<_>::default() };
    let searches = brokers.iter().map(|broker| broker.history(query.clone()));
    let records = try_join_all(searches).await?.into_iter().flatten().collect();
    Ok(Json(newest_first(records).take(limit).collect()))
}

fn state_named(word: &str) -> Result<&'static str, Problem> {
    let state = STATES.into_iter().find(|state| state.eq_ignore_ascii_case(word.trim()));
    state.ok_or_else(|| Problem::bad_request(format!("`state` is one of {}", STATES.join(", "))))
}

/// The orders that wait for the search, for their bot or for a person, newest first.
pub fn unresolved(brokers: &[Broker]) -> Vec<JournalEntry> {
    newest_first(brokers.iter().flat_map(Broker::unresolved).collect()).collect()
}

fn newest_first(mut records: Vec<OrderRecord>) -> impl Iterator<Item = JournalEntry> {
    records.sort_by(|a, b| (b.at, &b.id).cmp(&(a.at, &a.id)));
    records.into_iter().map(JournalEntry::from)
}

/// One entry of the journal.
#[utoipa::path(
    get, path = "/v1/journal/{id}", operation_id = "journal_entry",
    params(("id" = String, Path, description = "A journal id, a key, or the broker's order id")),
    responses((status = OK, body = JournalEntry)),
)]
pub async fn show(daemon: State, Path(id): Path<String>) -> Result<Json<JournalEntry>, Problem> {
    Ok(Json(find(&daemon, &id).await?.into()))
}

/// Settles an unknown or lapsed order on a person's word. Nothing is sent to the broker.
#[utoipa::path(
    post, path = "/v1/journal/{id}/resolve", request_body = Resolve,
    params(("id" = String, Path, description = "A journal id or a key")),
    responses((status = OK, body = JournalEntry)),
)]
pub async fn resolve(
    daemon: State,
    Path(id): Path<String>,
    Body(Resolve { placed, order_id }): Body<Resolve>,
) -> Result<Json<JournalEntry>, Problem> {
    let word = match (placed, order_id.as_deref().map(|id| name("`order_id`", id)).transpose()?) {
        (true, order_id) => Manual::Placed { order_id: order_id.map(str::to_owned) },
        (false, None) => Manual::NotPlaced,
        (false, Some(_)) => {
            return Err(Problem::bad_request("an order that was not placed has no `order_id`"));
        }
    };
    let record = find_first_try(&daemon, &id).await?;
    match daemon.broker(&record.broker)?.resolve(&record.id, word).await {
        Ok(record) => Ok(Json(record.into())),
        // It was settled so long ago that only the store remembers it.
        Err(ResolveError::NotFound) => Err(ResolveError::NotInDoubt(record.state.name()).into()),
        Err(error) => Err(error.into()),
    }
}

/// Stops keeping an order's outcome for its caller, whose next order on that symbol and side is then
/// a new one. Nothing is sent to the broker.
#[utoipa::path(
    post, path = "/v1/journal/{id}/release",
    params(("id" = String, Path, description = "A journal id, a key, or the broker's order id")),
    responses((status = OK, body = JournalEntry)),
)]
pub async fn release(daemon: State, Path(id): Path<String>) -> Result<Json<JournalEntry>, Problem> {
    let record = find_first_try(&daemon, &id).await?;
    match daemon.broker(&record.broker)?.release(&record.id).await {
        Ok(record) => Ok(Json(record.into())),
        // It was settled so long ago that only the store remembers it.
        Err(ResolveError::NotFound) => Err(ResolveError::NotOwed.into()),
        Err(error) => Err(error.into()),
    }
}

/// A retry's own key stands for the order that the retry was joined to.
async fn find_first_try(daemon: &Daemon, id: &str) -> Result<OrderRecord, Problem> {
    let record = find(daemon, id).await?;
    match &record.state {
        OrderState::Repeated { of } => find(daemon, of).await,
        _ => Ok(record),
    }
}

/// Keys and brokers' ids are unique at one broker only, so two matches are no answer.
async fn find(daemon: &Daemon, id: &str) -> Result<OrderRecord, Problem> {
    let (named, one) =
        (Some(id.trim().to_owned()), HistoryQuery { limit: Some(1), ..<_>::default() });
    let mut failure = None;
    for query in [
        HistoryQuery { id: named.clone(), ..one.clone() },
        HistoryQuery { key: named.clone(), ..one.clone() },
        HistoryQuery { order_id: named, ..one },
    ] {
        let searches = daemon.api.brokers.iter().map(|broker| broker.history(query.clone()));
        let mut found = Vec::new();
        for answer in join_all(searches).await {
            match answer {
                Ok(records) => found.extend(records),
                Err(error) => failure = Some(error),
            }
        }
        if found.len() > 1 {
            let ids: Vec<_> =
                found.iter().map(|one| format!("{} ({})", one.id, one.broker)).collect();
            let detail = format!("several orders match; name one of {}", ids.join(", "));
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
        if let Some(record) = found.pop() {
            return Ok(record);
        }
    }
    Err(match failure {
        Some(error) => error.into(),
        None => {
            let detail = format!("no order has the id or key {id:?}; `mamori orders` lists them");
            Problem::new(StatusCode::NOT_FOUND, detail)
        }
    })
}

impl From<OrderRecord> for JournalEntry {
    fn from(record: OrderRecord) -> Self {
        let whom = || match &record.service {
            Some(service) => format!("{} and unnamed callers", redacted(service)),
            None => "every caller".to_owned(),
        };
        // A cancel or a whole close is always forwarded, so what is owed on it holds up nothing.
        let is_entry = record.intent.action == Action::Place && !record.exit;
        Self {
            owed: record.owed.filter(|owed| owed.blocks || is_entry).map(|owed| Owed {
                since: owed.since,
                until: owed.until,
                blocks: owed.blocks,
                whom: whom(),
            }),
            repeat_of: match &record.state {
                OrderState::Repeated { of } => Some(of.clone()),
                _ => None,
            },
            order_id: record.order_id().map(str::to_owned),
            unsettled: record.is_unsettled(),
            state: record.state.name().to_owned(),
            reason: record.state.reason().map(redacted),
            known_by: match record.state {
                OrderState::Accepted { known_by, .. } => Some(known_by),
                _ => None,
            },
            id: record.id,
            broker: record.broker,
            service: record.service.map(redacted),
            key: record.key.map(redacted),
            action: record.intent.action,
            exit: record.exit,
            symbol: record.intent.symbol,
            account: record.intent.account,
            side: record.intent.side,
            quantity: record.intent.quantity,
            price: record.intent.price,
            targets: record.intent.targets,
            client_id: record.client_id,
            at: record.at,
            since: record.since,
            open: record.open,
        }
    }
}
