//! How far the search for one record has got. A record holds it, and `search` advances it.

use std::time::Duration;

use mamori_model::Receipt;
use mamori_model::notice::OrderNote;

use super::Tick;
use crate::queue::Priority;

/// How far the search for one record has got.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Progress {
    /// The priorities of the searches that have not ended.
    pub running: Vec<Priority>,
    /// When the last one began, and when it ended.
    pub last: Option<(Tick, Tick)>,
    /// There is reason to look at once.
    pub hurry: bool,
    /// When the first one that listed the order began, and when the last one did.
    pub first_listed: Option<Tick>,
    pub listed: Option<Tick>,
    /// The same as `first_listed`, but an event does not count: positions lag with the lists.
    pub first_in_lists: Option<Tick>,
    /// Whether a feed's event answered the last one.
    pub last_was_event: bool,
    /// When the last one that found nothing began.
    pub found_nothing: Option<Tick>,
    /// For how long searches have succeeded, one after another, and found nothing.
    pub fruitless: Duration,
    /// When the last one ended, if it counted towards that.
    pub last_fruitless: Option<Tick>,
    /// The orders that fitted it in the last whole list, and when that began and first showed them.
    pub sighted: Option<Sighting>,
    /// About when it was sent by the steady clock, if another daemon or an earlier run sent it.
    pub sent_by_timer: Option<Tick>,
    /// An exit that has been sent beside it, and when to look whether this one still rests.
    pub sent_beside: Option<(Box<OrderNote>, Tick)>,
    /// It was sent more than once with only the holding to stop a second order. If one was made,
    /// a list from this time on shows it.
    pub double_listed_by: Option<Tick>,
    /// A later exit of its service has been sent that does all that it was to do.
    pub replaced: bool,
    /// When the last list that was read whole began, whether or not it held the order.
    pub read: Option<Tick>,
    /// When the first search since then began, if none has been read whole after it.
    pub unread_since: Option<Tick>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Sighting {
    pub orders: Vec<Receipt>,
    /// Whether the stored records that own any of them were known.
    pub owners_known: bool,
    pub began: Tick,
    pub first_shown: Tick,
}

impl Sighting {
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.orders.iter().filter_map(|order| order.order_id.as_ref())
    }
}

impl Progress {
    /// Whether it has been searched for, and no search is under way.
    pub fn is_resting(&self) -> bool {
        self.last.is_some() && self.running.is_empty()
    }

    /// Whether a search that began at `time` or later has ended.
    pub fn began_since(&self, time: Tick) -> bool {
        self.last.is_some_and(|(began, _)| began >= time)
    }

    /// Whether the last whole list held an order that may be this one, and that nobody owns yet.
    pub fn has_candidate(&self) -> bool {
        self.sighted.as_ref().is_some_and(|sighting| sighting.ids().next().is_some())
    }

    pub fn saw_listed(&mut self, began: Tick) {
        self.first_listed = self.first_listed.or(Some(began));
        self.first_in_lists = self.first_in_lists.or((!self.last_was_event).then_some(began));
        self.listed = Some(began);
    }

    pub fn start_over(&mut self) {
        self.fruitless = Duration::ZERO;
        self.last_fruitless = None;
    }
}
