//! A stop that rested at the broker, and has gone.

use jiff::Timestamp;
use mamori_model::notice::{OrderNote, Topic};
use mamori_model::{Action, ExitState, Intent};

use super::followed::Followed;
use super::{Effect, Exits, StoredExit};
use crate::orders::Moment;

/// A stop that the broker no longer has.
#[derive(Clone, Debug, PartialEq)]
pub struct LostStop {
    /// Its order, as people are told of it.
    pub order: OrderNote,
    /// The broker's id for it.
    pub order_id: String,
    /// What it was to do.
    pub intent: Intent,
    /// When it was admitted, if it went through mamori.
    pub at: Option<Timestamp>,
    /// The daemon that missed it.
    pub daemon: String,
}

impl Exits {
    /// Tells of a stop that rested at the broker and has gone, while its position has not.
    pub fn on_stop_lost(&mut self, now: Moment, stop: LostStop) {
        let LostStop { order, order_id, intent, at, daemon } = stop;
        let was_lost_in_a_move = self.followed.values().any(|exit| {
            exit.stored.state == ExitState::Gone && exit.stored.intent.targets.contains(&order_id)
        });
        if was_lost_in_a_move || self.followed.contains_key(&order.id) {
            return;
        }
        let state = ExitState::Unfilled;
        // The journal has no row to name for a stop that did not go through mamori.
        let id = at.map(|_| order.id.clone()).unwrap_or_default();
        let told = OrderNote { id, ..order.clone() };
        let topic = Topic::ExitFollowed { order: told, stop: true, state };
        let stored = StoredExit {
            order,
            at: at.unwrap_or(now.wall),
            daemon,
            intent: Intent { action: Action::Place, stop: true, ..intent },
            client_id: None,
            answered: now.wall,
            subject: None,
            state,
            since: now.wall,
            needs_person: true,
            told: true,
            listed: None,
            failed: false,
        };
        self.follow(Followed::new(stored, now));
        self.effects.push(Effect::Notify(Box::new(topic)));
    }
}
