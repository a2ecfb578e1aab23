//! What a feed, or the read that follows an exit, says of orders. Neither shows that an order is
//! absent, so neither ends a hold.

use mamori_model::{Receipt, Verbatim};

use super::ledger::Tag;
use super::record::Record;
use super::{OrderState, Orders};

impl Orders {
    /// Whether a record in memory made the broker's order with this id.
    pub fn has_made(&self, order_id: &str) -> bool {
        let mut named = self.ledger.tagged(Tag::Order(order_id.to_owned()));
        named.any(|(_, record)| record.order_id() == Some(order_id))
    }

    /// Brings an accepted order up to date, if more of it has filled or it has ended.
    pub(super) fn on_reported(&mut self, receipt: &Receipt) {
        let Some(id) = receipt.order_id.as_deref() else { return };
        let is_behind = |record: &Record| {
            let is_news = |known: &Receipt| {
                receipt.is_further_than(known)
                    || (receipt.status != known.status && known.is_working())
            };
            record.order_id() == Some(id)
                && self.rules.is_ours(&record.daemon)
                && record.receipt().is_some_and(|it| is_news(it) && !it.is_further_than(receipt))
        };
        for serial in self.ledger.select(Tag::Order(id.to_owned()), is_behind) {
            let known = self.ledger.get(serial).and_then(Record::receipt);
            let reply = match known.filter(|_| receipt.reply == Verbatim::default()) {
                Some(known) => known.reply.clone(),
                None => receipt.reply.clone(),
            };
            self.refresh(serial, Receipt { reply, ..receipt.clone() });
        }
    }

    /// Has a missing order looked for at once. One that has not been looked for yet is either about
    /// to be, or about to get its reply.
    pub(super) fn on_named(&mut self, client_id: &str) {
        let missing = self.ledger.all().filter(|(_, record)| {
            (record.state.is_pending() || record.state == OrderState::Lapsed)
                && record.search.last.is_some()
                && record.client_id.as_deref() == Some(client_id)
        });
        for serial in missing.map(|(serial, _)| serial).collect::<Vec<_>>() {
            self.note(serial, |record| record.search.hurry = true);
        }
    }
}
