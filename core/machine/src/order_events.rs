//! The last word of a feed on each recent order.
//!
//! An event often comes before the reply to the order that it tells of, so it is kept until the
//! journal can use it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use mamori_model::stream::{OrderEvent, OrderTerms};
use mamori_model::{Action, ClientId, Lost, Receipt, Verbatim};

use crate::orders::Tick;

/// How many orders are remembered.
const MOST_ORDERS: usize = 1024;
/// For how many services it is remembered that they were told of one order.
const MOST_READERS: usize = 32;

/// What one broker's feeds have said of the latest orders.
#[derive(Debug, Default)]
pub struct OrderEvents {
    orders: BTreeMap<String, Heard>,
    /// Their ids, the oldest first.
    ids: VecDeque<String>,
}

#[derive(Debug, Default)]
struct Heard {
    client_id: Option<String>,
    symbol: String,
    terms: Option<OrderTerms>,
    receipt: Option<Receipt>,
    /// A later event has come that does not say how the order stands.
    is_outdated: bool,
    /// When each service was last given an event of it.
    given: BTreeMap<Option<Arc<str>>, Tick>,
}

impl OrderEvents {
    /// Takes in an event. One that was read back may be older than what is known.
    pub fn on_event(&mut self, event: &OrderEvent) {
        let heard = self.entry(event);
        let Some(mut new) = event.receipt.clone() else {
            heard.is_outdated = heard.receipt.as_ref().is_none_or(Receipt::is_working);
            return;
        };
        if heard.receipt.as_ref().is_some_and(|known| known.is_further_than(&new)) {
            return;
        }
        match heard.receipt.take().filter(|_| new.reply == Verbatim::default()) {
            Some(known) => new.reply = known.reply,
            None => new.reply.detach(),
        }
        heard.receipt = Some(new);
        heard.is_outdated = false;
    }

    /// Takes note that a service has been given an event.
    pub fn on_given(&mut self, now: Tick, service: &Option<Arc<str>>, event: &OrderEvent) {
        let given = &mut self.entry(event).given;
        if given.len() < MOST_READERS || given.contains_key(service) {
            given.insert(service.clone(), now);
        }
    }

    /// Whether any event has told of this order.
    pub fn has_told_of(&self, order_id: &str) -> bool {
        self.orders.contains_key(order_id)
    }

    /// How this order stood at its last event, if that said.
    pub fn standing(&self, order_id: &str) -> Option<&Receipt> {
        self.orders.get(order_id).filter(|heard| !heard.is_outdated)?.receipt.as_ref()
    }

    /// The order that a lost write placed, if its client id proves that and its caller can be
    /// answered with it.
    pub fn proof(&self, lost: &Lost) -> Option<&Receipt> {
        let is_new_order = lost.intent.action == Action::Place && lost.order_id.is_none();
        let id = lost.client_id.as_ref().filter(|_| is_new_order)?;
        let mut own = self.orders.values().filter(|heard| heard.client_id.as_ref() == Some(id));
        let only = own.next().filter(|heard| !heard.is_outdated && own.next().is_none())?;
        // A bot may have used its own id before, for another order.
        let fits = lost.intent.client_id == ClientId::Wanted || only.has_terms_of(lost);
        only.receipt.as_ref().filter(|receipt| fits && receipt.reply != Verbatim::default())
    }

    /// The order ids and client ids in the events that a service has been given since `from`.
    pub fn ids_given(&self, service: &Option<Arc<str>>, from: Tick) -> Vec<&str> {
        let given = self.orders.iter().filter(|(_, heard)| heard.given.get(service) >= Some(&from));
        let ids = given.flat_map(|(id, heard)| [Some(id), heard.client_id.as_ref()]);
        ids.flatten().map(String::as_str).collect()
    }

    fn entry(&mut self, event: &OrderEvent) -> &mut Heard {
        if !self.has_told_of(&event.order_id) {
            self.ids.push_back(event.order_id.clone());
            for oldest in self.ids.drain(..self.ids.len().saturating_sub(MOST_ORDERS)) {
                self.orders.remove(&oldest);
            }
        }
        let heard = self.orders.entry(event.order_id.clone()).or_default();
        if event.client_id.is_some() {
            heard.client_id.clone_from(&event.client_id);
        }
        heard.symbol.clone_from(&event.symbol);
        heard.terms = event.terms.or(heard.terms);
        heard
    }
}

impl Heard {
    fn has_terms_of(&self, lost: &Lost) -> bool {
        let intent = &lost.intent;
        self.terms.is_some_and(|OrderTerms { side, quantity, created }| {
            (intent.symbol.as_ref(), intent.side) == (Some(&self.symbol), Some(side))
                && intent.quantity == Some(quantity)
                && created >= lost.earliest()
        })
    }
}
