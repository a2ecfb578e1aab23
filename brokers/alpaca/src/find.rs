//! The search for a write whose reply was lost.

use std::time::Duration;

use http::StatusCode;
use mamori_core::clock::{after, between};
use mamori_core::kit::{self, Listed, escaped};
use mamori_core::transport::Verbatim;
use mamori_core::{Action, Decimal, Fault, Intent, Lost, Receipt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::client::Alpaca;
use crate::intent::Clue;
use crate::lists::{PAGE, Row};
use crate::symbol;
use crate::wire::{self, Order, plain};

/// How long an order can be queued for the market to open.
const LONGEST_QUEUE: Duration = Duration::from_secs(7 * 24 * 3600);
/// How long a fill may be missing from the positions.
const POSITIONS_LAG: Duration = Duration::from_secs(15);
const CENT: Decimal = Decimal::from_parts(1, 0, 0, false, 2);

impl Alpaca {
    pub async fn search(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        // A person who settles an order by hand can give any text for its id.
        let order_id = lost.order_id.clone().filter(|id| symbol::is_uuid(id));
        let lost = &lost.clone().with_order_id(order_id);
        let intent = &lost.intent;
        let found = match (Clue::deserialize(&intent.clues), &lost.order_id, &lost.client_id) {
            _ if intent.action == Action::Cancel => match intent.targets.first() {
                Some(id) => self.find_cancel(id).await?,
                None => self.find_cancel_all(lost).await?,
            },
            (_, Some(id), _) => {
                self.order_by_id(id).await?.map(|(order, reply)| order.receipt(reply))
            }
            (Ok(Clue::ClientId), _, Some(id)) => match self.find_order(lost, id).await? {
                None if intent.action == Action::Amend => self.find_replacement(lost).await?,
                found => found,
            },
            (Ok(Clue::Close(name)), ..) => return self.find_close(lost, &name).await,
            (Ok(Clue::CloseAll { cancel_orders }), ..) => {
                self.find_close_all(lost, cancel_orders).await?
            }
            _ => return Err(kit::no_trace()),
        };
        Ok(found.into_iter().collect())
    }

    async fn find_order(&self, lost: &Lost, id: &str) -> Result<Option<Receipt>, Fault> {
        let target = format!("/v2/orders:by_client_order_id?client_order_id={}", escaped(id));
        let Some((order, reply)) = self.look_up(&target).await? else { return Ok(None) };
        let same = self.has_terms_of(lost, &order);
        if self.matcher(lost).has_our_id() || (same && !self.is_older(&order, lost).await?) {
            return Ok(Some(order.receipt(reply)));
        }
        Err(kit::spent_id())
    }

    /// Its age is left out, since our clock alone cannot judge that.
    pub fn has_terms_of(&self, lost: &Lost, order: &Order) -> bool {
        let undated = Listed { created: None, ..order.listed() };
        self.matcher(lost).is_placed(&undated)
            && has_same_notional(&lost.intent, order)
            && lost.intent.targets.first().map(|id| id.to_ascii_lowercase()) == order.replaces
    }

    /// Whether an order was there before the lost one was sent. Our clock may be wrong, so its age
    /// by Alpaca's must say so too.
    async fn is_older(&self, order: &Order, lost: &Lost) -> Result<bool, Fault> {
        let created = order.listed().created.filter(|&created| created < lost.earliest());
        let Some(created) = created else { return Ok(false) };
        let now = self.read("/v2/clock").await?.parse::<wire::Clock>()?.timestamp;
        Ok(between(created, now) > between(lost.earliest(), self.context.clock.now()))
    }

    async fn find_cancel(&self, id: &str) -> Result<Option<Receipt>, Fault> {
        let found = self.order_by_id(id).await?;
        let reply = Verbatim { status: StatusCode::NO_CONTENT, ..Verbatim::default() };
        Ok(found.filter(|(order, _)| order.listed().state.is_cancelled()).map(|_| plain(reply)))
    }

    async fn find_cancel_all(&self, lost: &Lost) -> Result<Option<Receipt>, Fault> {
        if !self.all_cancelled(lost, &[]).await? {
            return Ok(None);
        }
        let latest = self.read(&format!("/v2/orders?status=all&limit={PAGE}")).await?;
        let rows = (latest.parse::<Vec<Order>>()?.into_iter())
            .filter(|order| order.listed().state.is_cancelled())
            .filter(|order| order.updated_at >= Some(lost.earliest()))
            .map(|order| json!({ "id": order.id, "status": 200 }));
        Ok(Some(multi_status(rows)))
    }

    async fn find_close(&self, lost: &Lost, name: &str) -> Result<Vec<Receipt>, Fault> {
        Ok(self.closes_of(&self.closes(lost).await?, lost, name))
    }

    /// Those of `rows` that a lost close of the position `name` could have made.
    pub fn closes_of(&self, rows: &[Row], lost: &Lost, name: &str) -> Vec<Receipt> {
        // The matcher cannot tell a position that was named by its asset id alone.
        let is_named = |id: &String| id.eq_ignore_ascii_case(name);
        let is_its = |order: &Order| {
            lost.intent.symbol.is_some() || order.asset_id.as_ref().is_some_and(is_named)
        };
        let closes =
            rows.iter().filter(|row| is_its(&row.order) && self.is_close(&row.order, lost));
        closes.map(|row| row.order.receipt(json_reply(StatusCode::OK, &row.json))).collect()
    }

    /// Finds it only once its work is seen to be done: nothing is left but what is being closed.
    async fn find_close_all(&self, lost: &Lost, cancels: bool) -> Result<Option<Receipt>, Fault> {
        #[derive(Serialize)]
        struct Closed {
            symbol: Option<String>,
            status: u16,
            body: Box<RawValue>,
        }
        let closes = self.closes(lost).await?;
        // With no order to show for it, an empty list of positions may only be a late one.
        if closes.is_empty() && self.context.clock.now() < lost.latest(POSITIONS_LAG) {
            return Ok(None);
        }
        let closed = self.held().await?.into_iter().all(|held| {
            closes.iter().filter_map(|close| close.order.listed().working()).any(|order| {
                order.symbol == held.symbol && order.quantity == Some(held.quantity.abs())
            })
        });
        let cancelled = !cancels || self.all_cancelled(lost, &closes).await?;
        let row = |Row { order, json }| Closed { symbol: order.symbol(), status: 200, body: json };
        Ok((closed && cancelled).then(|| multi_status(closes.into_iter().map(row))))
    }

    /// The orders that a position close could have made.
    async fn closes(&self, lost: &Lost) -> Result<Vec<Row>, Fault> {
        // The list goes by submission, which for a queued order is its release.
        let submitted = lost.earliest()..after(self.matcher(lost).latest(), LONGEST_QUEUE);
        let mut rows = self.list_orders("status=all", Some(submitted)).await?;
        rows.retain(|row| self.is_close(&row.order, lost));
        Ok(rows)
    }

    /// A position close makes a market exit, with a client id of Alpaca's own.
    fn is_close(&self, order: &Order, lost: &Lost) -> bool {
        let listed = Listed { client_id: None, ..order.listed() };
        let opens = order.position_intent.as_ref().is_some_and(|it| it.ends_with("_to_open"));
        order.is_unnamed() && listed.at_market && !opens && self.matcher(lost).is_placed(&listed)
    }

    /// Whether every order from before the lost write, but for `spared`, has ended or is about to.
    async fn all_cancelled(&self, lost: &Lost, spared: &[Row]) -> Result<bool, Fault> {
        let mut open = self.list_orders("status=open", None).await?;
        open.retain(|row| spared.iter().all(|close| close.order.id != row.order.id));
        Ok(self.matcher(lost).all_cancelled(open.iter().map(|row| row.order.listed())))
    }
}

/// Whether the sizes in dollars agree to the cent, if both have one.
fn has_same_notional(intent: &Intent, order: &Order) -> bool {
    let dollars = intent.other_size.as_ref().and_then(|size| size.strip_prefix('$')?.parse().ok());
    let is_near = |(ours, theirs): (Decimal, Decimal)| ours.saturating_sub(theirs).abs() < CENT;
    dollars.zip(order.notional).is_none_or(is_near)
}

fn multi_status(rows: impl Iterator<Item = impl Serialize>) -> Receipt {
    plain(json_reply(StatusCode::MULTI_STATUS, &rows.collect::<Vec<_>>()))
}

/// Unlike a `Value`, this keeps the text of the orders in `body`.
pub fn json_reply(status: StatusCode, body: &impl Serialize) -> Verbatim {
    let body = serde_json::to_vec(body).unwrap_or_default();
    Verbatim::new(status, "application/json; charset=utf-8", body)
}
