//! The search for many lost orders in one page of the latest.

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::{Action, Fault, Latest, Lost, Receipt};
use serde::Deserialize;

use crate::client::Alpaca;
use crate::find::json_reply;
use crate::intent::Clue;
use crate::lists::{PAGE, Row, rows_in};

impl Alpaca {
    /// The request names no time, so that a wrong clock cannot hide an order.
    pub async fn search_latest(&self, lost: &[Lost]) -> Result<Latest, Fault> {
        let rows = rows_in(&self.read(&format!("/v2/orders?status=all&limit={PAGE}")).await?)?;
        let last = rows.last().filter(|_| rows.len() >= PAGE);
        Ok(Latest {
            found: lost.iter().map(|lost| self.find_among(&rows, lost)).collect(),
            cut_at: last.map(|row| row.order.submitted().unwrap_or(Timestamp::MAX)),
        })
    }

    fn find_among(&self, rows: &[Row], lost: &Lost) -> Option<Vec<Receipt>> {
        // How a flat list shows a spread is not documented.
        if lost.intent.action != Action::Place || !lost.intent.legs.is_empty() {
            return None;
        }
        match (Clue::deserialize(&lost.intent.clues).ok()?, &lost.client_id) {
            (Clue::ClientId, Some(id)) => self.find_named(rows, lost, id),
            (Clue::Close(name), _) => Some(self.closes_of(rows, lost, &name)),
            _ => None,
        }
    }

    fn find_named(&self, rows: &[Row], lost: &Lost, id: &str) -> Option<Vec<Receipt>> {
        let Some(Row { order, json }) = rows.iter().find(|row| row.order.has_client_id(id)) else {
            return Some(Vec::new());
        };
        // The list leaves out the legs that the bot's reply must have.
        let has_no_legs = matches!(order.order_class.as_deref(), None | Some("" | "simple"));
        let is_new = order.listed().created >= Some(lost.earliest());
        let is_it = self.matcher(lost).has_our_id() || (is_new && self.has_terms_of(lost, order));
        (has_no_legs && is_it).then(|| vec![order.receipt(json_reply(StatusCode::OK, json))])
    }
}
