//! The search for a write whose reply was lost. Orders carry no client id, so it goes by likeness.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::kit::{self, Listed, Matcher, Trace, escaped};
use mamori_core::transport::Verbatim;
use mamori_core::{Fault, Lost, Receipt};
use serde::Deserialize;
use serde_json::json;

use crate::clues::Clues;
use crate::rows::OrderRow;
use crate::session::Session;

/// How long an order may sit in the app, which sends one at a time and waits a minute for each.
const LONGEST_QUEUE: Duration = Duration::from_secs(300);

/// Looks for all of them in one read of the list.
pub async fn find_all(
    session: &Session,
    lost: &[Lost],
    now: Timestamp,
) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
    let mut filters = lost.iter().filter_map(narrowest_filters);
    let rows = match filters.next() {
        None => Vec::new(),
        Some(first) if filters.all(|other| other == first) => list(session, &first).await?,
        Some(_) => list(session, "product=0").await?,
    };
    Ok(lost.iter().map(|lost| find_in(&rows, lost, now)).collect())
}

/// When the broker received the order `id`, by its own clock.
pub async fn received(session: &Session, id: &str) -> Result<Option<Timestamp>, Fault> {
    Ok(list(session, &by_id(id)).await?.iter().find(|row| row.id == id).map(|row| row.recv_time))
}

fn narrowest_filters(lost: &Lost) -> Option<String> {
    match Trace::of(lost).ok()? {
        Trace::OrderId(id) => Some(by_id(id)),
        _ => {
            let symbol = escaped(lost.intent.symbol.as_ref()?);
            Some(format!("product={}&symbol={symbol}", clues(lost).product))
        }
    }
}

fn find_in(rows: &[OrderRow], lost: &Lost, now: Timestamp) -> Result<Vec<Receipt>, Fault> {
    let (clues, is_named) = (clues(lost), matches!(Trace::of(lost)?, Trace::OrderId(_)));
    let rows: Vec<_> = rows.iter().filter(|row| is_named || clues.fit(row)).collect();
    // The clues have compared the sub-account and the price, as the order was received.
    let as_received = |row: &&OrderRow| Listed {
        account: None,
        limit_price: None,
        quantity: Some(row.original_quantity()),
        ..row.listed()
    };
    let matcher = Matcher::new(lost, now).with_longest_way(LONGEST_QUEUE);
    let mut found = matcher.find(&rows, as_received, |row| success(&row.id))?;
    // The `Price` of a stop tells nothing, which is why its clues have none.
    for receipt in found.iter_mut().filter(|_| clues.price.is_some()) {
        let row = rows.iter().find(|row| Some(&row.id) == receipt.order_id.as_ref());
        receipt.price = row.and_then(|row| row.listed_price());
    }
    Ok(found)
}

fn clues(lost: &Lost) -> Clues {
    Clues::deserialize(&lost.intent.clues).unwrap_or_default()
}

fn by_id(id: &str) -> String {
    format!("product=0&id={}", escaped(id))
}

async fn list(session: &Session, filters: &str) -> Result<Vec<OrderRow>, Fault> {
    session.fetch(&kit::get(&format!("/kabusapi/orders?{filters}&details=true"))?).await?.parse()
}

fn success(order_id: &str) -> Verbatim {
    Verbatim::json(StatusCode::OK, &json!({ "Result": 0, "OrderId": order_id }))
}
