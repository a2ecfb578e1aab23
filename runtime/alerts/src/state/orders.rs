//! The way from news of an order to a message: at once, in a summary, or through a sync.

use jiff::Timestamp;
use mamori_core::notice::{Kind, Notice, OrderNote, Topic};

use super::{AlertState, LockedState};
use crate::message::Message;
use crate::moment::Moment;
use crate::store::Batch;

impl LockedState {
    /// Whether any destination gets notices of this kind.
    pub(super) fn wants(&self, kind: Kind) -> bool {
        self.outboxes.iter().any(|outbox| outbox.destination.wants(kind))
    }

    /// Takes note of an order that a broker has accepted.
    pub(super) fn accepted(&mut self, order: &OrderNote, batch: &mut Batch) {
        self.suppressor.accepted(order);
        self.summaries.accepted(order);
        self.rejections.accepted(order, batch);
        self.incidents.accepted(&order.broker);
        self.exits.accepted(order);
        self.summaries.revise(|notice| self.exits.update(notice));
    }

    /// The broker among whose messages `topic` counts, if any. Jobs and bots fail with a broker,
    /// so their news counts for one that is in trouble.
    fn folded_under(&self, topic: &Topic, now: Moment) -> Option<String> {
        match topic {
            Topic::Job { .. } | Topic::Service { .. } if self.wants(topic.kind()) => {
                self.incidents.broker_down().or_else(|| self.summaries.latest_in_trouble(now))
            }
            _ if topic.kind() == Kind::Urgent => Some(topic.order()?.broker.clone()),
            _ => None,
        }
    }
}

impl AlertState {
    /// Tells of an exit that failed `at`, in an earlier run, if a crash has lost its notice.
    pub fn recall(&self, topic: Topic, at: Timestamp) {
        let mut state = self.locked.lock();
        if state.marker.is_none() {
            return state.recalled.push((topic, at));
        }
        let is_lost = state.stored_until.is_some_and(|until| until < at && at <= self.started_at);
        drop(state);
        if is_lost {
            self.tell(topic);
        }
    }

    /// Sends the messages about orders that are due, and stores what waits.
    pub fn send_summaries(&self, state: &mut LockedState, now: Moment, batch: &mut Batch) {
        let messages = self.take_summaries(state, now);
        self.send(messages, state, batch);
        state.summaries.save(now, batch);
    }

    /// The messages that are due, unless they are for a sync to take.
    fn take_summaries(&self, state: &mut LockedState, now: Moment) -> Vec<Message> {
        if state.alone {
            return state.summaries.take_due(now);
        }
        if state.summaries.first_due(now).is_some() {
            self.sync_wanted.notify_one();
        }
        Vec::new()
    }

    /// Raises a notice, unless it has to wait for a summary.
    pub(super) fn raise_or_fold(
        &self,
        mut notice: Notice,
        state: &mut LockedState,
        now: Moment,
        batch: &mut Batch,
    ) {
        let Some(broker) = state.folded_under(&notice.topic, now) else {
            return self.raise(state, notice, batch);
        };
        let is_untold = notice.topic.order().is_some_and(|order| state.summaries.holds(order));
        state.exits.raised(&mut notice, is_untold, now);
        state.summaries.begin(&state.incidents.affecting(&broker), now);
        let notice = notice.cleaned();
        if let Some(notice) = state.summaries.add(&broker, notice.clone(), now) {
            return self.raise(state, notice, batch);
        }
        let messages = self.take_summaries(state, now);
        if messages.iter().all(|it| !matches!(&it.news[..], [sent] if sent.id == notice.id)) {
            self.log(&notice);
        }
        if !messages.is_empty() {
            self.send(messages, state, batch);
            state.summaries.save(now, batch);
        }
        // The timer stores the rest, so that a burst of news is written once.
        self.timer.notify_one();
    }

    pub(super) fn send(&self, messages: Vec<Message>, state: &mut LockedState, batch: &mut Batch) {
        for message in messages {
            let notice = message.into_notice(&self.setup().context);
            if self.store.is_shared() {
                state.pending.sent_alone(&notice.id);
            }
            self.raise(state, notice, batch);
        }
    }
}
