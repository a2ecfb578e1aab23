//! The way of an item from the link to the bots, and the checks that none is missing.

use mamori_model::stream::{Carries, FeedState, Item, ItemKind};
use mamori_model::{Cause, Fault};

use super::bots::Origin;
use super::order_log::{OrderLog, Step};
use super::{Effect, End, FeedMachine, Now, price_check};

impl FeedMachine {
    pub(super) fn received(&mut self, now: Now, item: Item) {
        self.bots.counts.received += 1;
        self.link.heard(now.instant, true);
        if self.rules.carries == Carries::Orders {
            if matches!(item.kind, ItemKind::Order(_)) {
                self.silent_links = 0;
            }
            return self.orders.live(now, item);
        }
        self.silent_links = 0;
        if self.prices.is_on() {
            self.prices.restart(now.instant);
        }
        self.bots.deliver(now.instant, item, Origin::Live);
    }

    pub(super) fn advance_checks(&mut self, now: Now) {
        if self.subscriptions.is_complete() {
            match self.rules.carries {
                Carries::Prices if !self.prices.is_on() => self.prices.restart(now.instant),
                Carries::Orders => {
                    let topics = &self.subscriptions.on_link;
                    self.orders.follow(now, topics, self.rules.all_order_events);
                }
                _ => {}
            }
        } else if self.link.is_open() && self.subscriptions.is_unused() {
            // With no topics there is no gap to read back, and nothing to call frozen.
            self.orders = OrderLog::default();
            self.silent_links = 0;
        }
        match self.prices.due(now.instant) {
            Some(price_check::Due::Sample) => {
                self.effects.push_back(Effect::Sample(self.subscriptions.on_link.clone()));
            }
            Some(price_check::Due::Silent) => self.found_silent(now),
            None => {}
        }
        self.orders.advance(now);
        self.run_order_steps(now);
    }

    pub(super) fn run_order_steps(&mut self, now: Now) {
        while let Some(step) = self.orders.steps.pop_front() {
            match step {
                Step::RecallWrites => self.effects.push_back(Effect::RecallWrites),
                Step::ReadBack(since, working) => {
                    let topics = self.subscriptions.on_link.clone();
                    self.effects.push_back(Effect::ReadBack(topics, since, working));
                }
                Step::Deliver(item, origin) => {
                    if let ItemKind::Order(event) = &item.kind
                        && !event.order_id.is_empty()
                    {
                        self.effects.push_back(Effect::Announce(event.clone()));
                    }
                    self.bots.counts.recovered += u64::from(origin.was_missed());
                    self.bots.deliver(now.instant, item, origin);
                }
                Step::Silent => self.found_silent(now),
                // With entries paused no event may come, so a clean check has to end a freeze.
                Step::Sound if self.state != FeedState::Live => self.silent_links = 0,
                Step::Sound => {}
                // With its bots gone the feed would go idle, and nobody would learn that it is down.
                Step::GaveUp if self.is_bridging_for_bots() => self.end_gap(now),
                Step::GaveUp => self.bots.end_all(&End::Dropped),
                Step::Overtaken(at) => self.bots.drop_those_served_by(at),
            }
        }
    }

    fn is_bridging_for_bots(&self) -> bool {
        self.state == FeedState::Bridging && self.bots.services().next().is_some()
    }

    fn found_silent(&mut self, now: Now) {
        self.silent_links += 1;
        self.bots.counts.silent_links += 1;
        let why = "the stream is open, and does not send what the broker's other API shows";
        self.failed(now, Fault::refused(Cause::StaleData, why));
    }
}
