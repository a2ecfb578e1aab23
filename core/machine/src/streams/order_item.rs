//! What an item says, if it is about an order.

use jiff::Timestamp;
use mamori_model::stream::{Item, ItemKind, OrderEvent};

pub(super) fn event_of(item: &Item) -> Option<&OrderEvent> {
    match &item.kind {
        ItemKind::Order(event) => Some(event),
        _ => None,
    }
}

pub(super) fn fill_of(item: &Item) -> Option<&OrderEvent> {
    event_of(item).filter(|event| event.is_fill)
}

pub(super) fn time_of(item: &Item) -> Option<Timestamp> {
    event_of(item).map(|event| event.at)
}
