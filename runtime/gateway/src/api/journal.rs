//! The journal: what became of each order, and settling or releasing one by hand.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::Json;
use futures_util::future::{join_all, try_join_all};
use http::StatusCode;
use mamori_core::notice::Wording;
use mamori_core::status::{HistoryQuery, Manual, OpenExit, OrderRecord, OrderState, ResolveError};
use mamori_core::{Action, Broker, Intent, OrderType};
use tokio::time::timeout;

use super::daemon::{Daemon, State};
use super::extract::{Body, Path, Query, cursor, limit, name};
use super::language::AcceptLanguage;
use super::problem::redacted;
use crate::wire::{JournalEntry, JournalQuery, Owed, Problem, Resolve, Terms};

/// How long the status waits for the store to say what its cancels and amendments are of.
const TARGET_LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);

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
    language: AcceptLanguage,
    Query(query): Query<JournalQuery>,
) -> Result<Json<Vec<JournalEntry>>, Problem> {
    let (brokers, limit) = (daemon.brokers(query.broker.as_deref())?, limit(query.limit)?);
    let states = match &query.state {
        Some(names) => names.split(',').map(state_named).collect::<Result<BTreeSet<_>, _>>()?,
        None => BTreeSet::new(),
    };
    let query = HistoryQuery {
        open: query.open,
        since: query.since,
        after: cursor(query.before, query.before_id)?,
        limit: Some(limit),
        ..HistoryQuery::default()
    };
    let in_state = |&state| HistoryQuery { state: Some(state), ..query.clone() };
    let queries =
        if states.is_empty() { vec![query.clone()] } else { states.iter().map(in_state).collect() };
    let mut searches = Vec::new();
    let mut records = Vec::new();
    for broker in brokers {
        searches.extend(queries.iter().map(|query| broker.history(query.clone())));
        if states.contains("rejected") && !states.contains("accepted") {
            records.extend(broker.rejected_later(query.clone()).await?);
        }
    }
    records.extend(try_join_all(searches).await?.into_iter().flatten());
    let wording = language.wording(&daemon.api.context.timezone);
    Ok(Json(newest_first(records, wording.as_ref()).take(limit).collect()))
}

fn state_named(name: &str) -> Result<&'static str, Problem> {
    let state = STATES.into_iter().find(|state| state.eq_ignore_ascii_case(name.trim()));
    state.ok_or_else(|| Problem::bad_request(format!("`state` is one of {}", STATES.join(", "))))
}

/// The orders that wait for the search, for their bot or for a person, newest first.
pub async fn unresolved(daemon: &Daemon, wording: Option<&Wording>) -> Vec<JournalEntry> {
    let records = daemon.api.brokers.iter().flat_map(Broker::unresolved).collect();
    let mut entries: Vec<_> = newest_first(records, wording).collect();
    let _ = timeout(TARGET_LOOKUP_TIMEOUT, async {
        for entry in &mut entries {
            entry.target = target(daemon, entry).await;
        }
    })
    .await;
    entries
}

/// The order that a cancel or an amendment is of. The request itself may give no more than its id.
async fn target(daemon: &Daemon, entry: &JournalEntry) -> Option<Terms> {
    let [id] = entry.targets.as_slice() else { return None };
    let query = HistoryQuery { order_id: Some(id.clone()), limit: Some(1), ..<_>::default() };
    let record = daemon.broker(&entry.broker).ok()?.history(query).await.ok()?.pop()?;
    Some(Terms::from(&record.intent))
}

fn newest_first(
    mut records: Vec<OrderRecord>,
    wording: Option<&Wording>,
) -> impl Iterator<Item = JournalEntry> {
    records.sort_by(|a, b| (b.at, &b.id).cmp(&(a.at, &a.id)));
    records.into_iter().map(move |record| match wording {
        Some(wording) => JournalEntry { reason: reason(&record.state, wording), ..record.into() },
        None => record.into(),
    })
}

fn reason(state: &OrderState, wording: &Wording) -> Option<String> {
    match state {
        OrderState::Refused(refusal) => Some(redacted(wording.refusal(refusal))),
        OrderState::Failed(fault) | OrderState::Unknown(fault) => {
            Some(redacted(wording.fault(fault)))
        }
        _ => None,
    }
}

/// One entry of the journal.
#[utoipa::path(
    get, path = "/v1/journal/{id}", operation_id = "journal_entry",
    params(("id" = String, Path, description = "A journal id, a key, or the broker's order id")),
    responses((status = OK, body = JournalEntry)),
)]
pub async fn show(daemon: State, Path(id): Path<String>) -> Result<Json<JournalEntry>, Problem> {
    let entry = match find(&daemon, &id).await {
        Ok(record) => JournalEntry::from(record),
        Err(problem) => match open_exit(&daemon, &id).filter(|(_, exit)| exit.is_lost_stop()) {
            Some((broker, stop)) => lost_stop(broker.name(), stop),
            None => return Err(problem),
        },
    };
    Ok(Json(JournalEntry { target: target(&daemon, &entry).await, ..entry }))
}

/// A stop that was placed by hand, or long ago, is listed though it is in no journal.
fn open_exit<'a>(daemon: &'a Daemon, id: &str) -> Option<(&'a Broker, OpenExit)> {
    daemon.api.brokers.iter().find_map(|broker| {
        Some((broker, broker.open_exits().into_iter().find(|exit| exit.id == id.trim())?))
    })
}

/// All that is known of a lost stop that the journal does not have. Its time is that of its loss.
fn lost_stop(broker: &str, stop: OpenExit) -> JournalEntry {
    let OpenExit { id, service, symbol, side, quantity, trigger, state, since, .. } = stop;
    let intent = Intent { symbol, side, quantity, trigger, ..Intent::default() };
    let intent = Intent { action: Action::Place, stop: true, price: trigger, ..intent };
    JournalEntry {
        id,
        broker: broker.to_owned(),
        service: service.map(redacted),
        key: None,
        action: intent.action,
        exit: true,
        terms: Terms::from(&intent),
        targets: Vec::new(),
        target: None,
        symbols: Vec::new(),
        positions: Vec::new(),
        client_id: None,
        order_id: None,
        at: since,
        state: "accepted".to_owned(),
        order_status: None,
        filled: None,
        followed: Some(state),
        since,
        reason: None,
        known_by: None,
        unsettled: false,
        owed: None,
        repeat_of: None,
        open: false,
    }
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
    let resolution =
        match (placed, order_id.as_deref().map(|id| name("`order_id`", id)).transpose()?) {
            (true, order_id) => Manual::Placed { order_id: order_id.map(str::to_owned) },
            (false, None) => Manual::NotPlaced,
            (false, Some(_)) => {
                return Err(Problem::bad_request("an order that was not placed has no `order_id`"));
            }
        };
    let record = find_first_try(&daemon, &id).await?;
    match daemon.broker(&record.broker)?.resolve(&record.id, resolution).await {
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
    responses((
        status = OK, body = Option<JournalEntry>,
        description = "It is null for a lost stop that the journal does not have",
    )),
)]
pub async fn release(
    daemon: State,
    Path(id): Path<String>,
) -> Result<Json<Option<JournalEntry>>, Problem> {
    if let Some((broker, exit)) = open_exit(&daemon, &id) {
        return Ok(Json(broker.release(&exit.id).await.ok().map(Into::into)));
    }
    let record = find_first_try(&daemon, &id).await?;
    match daemon.broker(&record.broker)?.release(&record.id).await {
        Ok(record) => Ok(Json(Some(record.into()))),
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
            order_status: record.receipt().map(|receipt| receipt.status),
            filled: record.receipt().and_then(|receipt| receipt.filled),
            followed: record.followed,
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
            terms: Terms::from(&record.intent),
            target: None,
            symbols: record.intent.symbols,
            positions: record.intent.positions,
            targets: record.intent.targets,
            client_id: record.client_id,
            at: record.at,
            since: record.since,
            open: record.open,
        }
    }
}

impl From<&Intent> for Terms {
    fn from(intent: &Intent) -> Self {
        let order_type = match intent.action {
            Action::Place | Action::Amend if intent.stop => Some(OrderType::Stop),
            Action::Place if intent.rests => Some(OrderType::Limit),
            Action::Place => Some(OrderType::Market),
            _ => None,
        };
        // The side of a close with no size may be mamori's own guess.
        let side_is_given = !intent.whole_position || intent.quantity.is_some();
        Self {
            symbol: intent.symbol.clone(),
            account: intent.account.clone(),
            side: intent.side.filter(|_| side_is_given),
            quantity: intent.quantity,
            other_size: intent.other_size.clone(),
            whole_position: intent.whole_position,
            order_type,
            price: intent.price,
            trigger: intent.trigger,
        }
    }
}
