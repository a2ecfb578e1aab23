//! The search: when a write is looked for at the broker, and what follows from finding nothing.

mod candidates;
mod doubles;

use std::time::Duration;

use mamori_model::notice::{Resolution, Topic};
use mamori_model::{Action, Lapse, Receipt};

use super::deadlines::SILENCE;
use super::record::{Record, Reply};
use super::request::{Request, earliest};
use super::search_window::Search;
use super::wish::covers;
use super::{Effect, Finding, KnownBy, OrderState, Orders, Rules, Searched, Serial, Tick};
use crate::queue::Priority;

const SECOND: Duration = Duration::from_secs(1);
/// The usual time between searches, where the broker allows less than one a second.
const SCARCE_PAUSE: Duration = Duration::from_secs(10);
/// Where searches are scarce, how soon one that could have ended a hold is made again if it fails.
const RETRY_PAUSE: Duration = Duration::from_secs(3);
/// Up to this many callers that wait get a search more.
const FEW: usize = 4;
/// For this long, an unknown order is searched for every few seconds.
const FRESH_FOR: Duration = Duration::from_secs(600);
/// The least fruitless searching before any lapse that the broker's day decides.
const SHORTEST_LAPSE: Duration = Duration::from_secs(120);

impl Record {
    /// When its own daemon searches next.
    pub fn search_at(&self, rules: &Rules) -> Option<Tick> {
        self.next_search(rules).filter(|_| self.search.running.is_empty())
    }

    fn next_search(&self, rules: &Rules) -> Option<Tick> {
        let since = self.since.tick;
        let start = match &self.state {
            OrderState::Sending if rules.observing => return None,
            // A reply that hangs is as good as lost. A try that is still queued cannot be listed.
            OrderState::Sending => match self.flights.departed {
                Some(departed) => departed + SILENCE,
                None => self.debt().filter(|_| self.flights.running == 0)?.since.tick,
            },
            OrderState::Unknown(_) | OrderState::Lapsed => since,
            OrderState::Accepted { .. } => {
                let beside = self.search.sent_beside.as_ref().map(|(_, at)| *at);
                return earliest([beside, self.next_look_for_double()]);
            }
            _ if self.is_watched() => since + SECOND,
            _ => return None,
        };
        let Some((began, ended)) = self.search.last.filter(|_| !self.search.hurry) else {
            return Some(if self.search.hurry { since } else { start });
        };
        let age = ended.since(start);
        let pause = match self.state {
            OrderState::Lapsed => (age / 4).clamp(5 * SECOND, FRESH_FOR),
            _ if began < start => return Some(start),
            OrderState::Failed(_) => (age * 4).max(rules.listing_lag()),
            _ if age > FRESH_FOR => 15 * SECOND,
            _ if rules.searches_are_scarce() => (age * 6).clamp(SECOND, SCARCE_PAUSE),
            _ => age.clamp(SECOND / 2, 5 * SECOND),
        };
        earliest([Some(ended + pause), self.decisive_search(rules).filter(|&at| began < at)])
    }

    /// When the search that can end its hold is due, unless a list has been read since then.
    fn decisive_search(&self, rules: &Rules) -> Option<Tick> {
        self.listed_by(rules).filter(|&by| self.holds() && self.search.read < Some(by))
    }
}

impl Orders {
    /// Keeps up the search for a record that a request waits on, and says when it is next due.
    pub(super) fn search_for(
        &mut self,
        request: &Request,
        serial: Serial,
        give_up: Option<Tick>,
    ) -> Option<Tick> {
        let (priority, now) = (request.priority(), self.now.tick);
        let record = self.ledger.get(serial)?;
        let search = &record.search;
        if search.running.iter().any(|&running| running <= priority) {
            return None;
        }
        let from = request.arrived.tick.max(record.since.tick);
        let due = match (&record.state, search.last) {
            // Another daemon is about to give it, and only the store can say when it has.
            (OrderState::Accepted { .. }, _) if record.order_id().is_none() => return None,
            (OrderState::Accepted { .. }, Some((began, ended))) if began >= from => {
                let spare = search.unread_since.is_some() && self.rules.searches_are_scarce();
                ended + if spare { SCARCE_PAUSE } else { SECOND }
            }
            (OrderState::Accepted { .. }, _) => now,
            (_, None) => record.next_search(&self.rules)?,
            (_, Some((began, ended))) => {
                let pause = if self.rules.searches_are_scarce() { SCARCE_PAUSE } else { SILENCE };
                // The answer to a try under the same client id says as much as a search.
                let is_asking = request.is_trying() && self.id_protects(record, request);
                let for_this =
                    (began < request.arrived.tick && !is_asking).then_some(ended + pause);
                // One more just before the caller would be told "unknown", and a person woken.
                let last_call = give_up.map(|at| at.minus(SECOND)).filter(|&at| ended < at);
                // And one in time for a client that gives up sooner, if the bots' reads can spare it.
                let can_spare = !self.rules.searches_are_scarce() && self.requests.len() < FEW;
                let halfway = request.arrived.tick + self.rules.deadline / 2;
                let halfway = (can_spare && ended < halfway).then_some(halfway);
                let next = record.next_search(&self.rules)?;
                let tries_ended = !request.is_trying() && record.flights.failed > Some(began);
                let after_news = (search.hurry || tries_ended).then_some(next);
                // The end of a hold changes nothing for the entry that is itself in doubt.
                let is_held = request.exit.is_some() || request.own_record() != Some(serial);
                let decisive = record.decisive_search(&self.rules).filter(|_| is_held);
                let again = if self.rules.searches_are_scarce() { RETRY_PAUSE } else { SECOND };
                let decisive = decisive.map(|at| if began < at { at } else { ended + again });
                let needed = earliest([for_this, halfway, last_call, after_news, decisive]);
                if needed.is_none_or(|at| at > now) {
                    return earliest([needed, self.search_meanwhile(serial)]);
                }
                now
            }
        };
        if due > now {
            return Some(due);
        }
        self.start_search(serial, priority);
        None
    }

    /// Keeps looking between the searches that a caller's answer depends on, and says when it looks
    /// next. These go last in the queue, or a few lost orders would use up the bots' reads.
    fn search_meanwhile(&mut self, serial: Serial) -> Option<Tick> {
        let due = self.ledger.get(serial)?.search_at(&self.rules)?;
        if due > self.now.tick {
            return Some(due);
        }
        self.start_search(serial, Priority::Internal);
        None
    }

    pub(super) fn start_search(&mut self, serial: Serial, priority: Priority) {
        let Some(record) = self.ledger.get(serial) else { return };
        self.emit(Effect::Search(Box::new(Search::new(serial, record, priority, self.now))));
        self.note(serial, |record| {
            record.search.running.push(priority);
            record.search.hurry = false;
        });
    }

    pub(super) fn on_searched(&mut self, searched: Searched) {
        let Searched { order, priority, began, sent, finding, by_event } = searched;
        let now = self.now.tick;
        let Some(record) = self.ledger.get(order) else { return };
        let gap = record.search.last_fruitless.map(|ended| now.since(ended));
        let (exit, accepted) = (record.exit, record.receipt().is_some());
        if let Some(sent) = sent.filter(|sent| *sent != record.sent) {
            self.change(order, |record| record.sent = sent);
        }
        self.note(order, |record| {
            let search = &mut record.search;
            search.running.retain(|&running| running != priority);
            search.last = Some((search.last.map_or(began, |(last, _)| last.max(began)), now));
            search.last_fruitless = None;
            search.last_was_event = by_event;
            let listed = matches!(finding, Finding::Listed { .. });
            search.read = search.read.max(listed.then_some(began));
            search.unread_since = search.unread_since.or(Some(began)).filter(|_| !listed);
        });
        let nothing = match finding {
            Finding::Listed { candidates, owners_known } if accepted => {
                if priority == Priority::Internal && owners_known {
                    self.look_for_double(order, &candidates, began);
                }
                return self.read_again(order, candidates, began);
            }
            _ if accepted => return self.read_again(order, Vec::new(), began),
            Finding::Listed { candidates, owners_known } => {
                self.consider(order, candidates, owners_known, began, priority)
            }
            // An exit that leaves no trace lapses by the clock. Anything else waits for a person.
            Finding::NoTrace => exit,
            Finding::OtherOrder(fault) => return self.id_is_anothers(order, fault),
            Finding::Failed => false,
        };
        if nothing {
            self.found_nothing(order, began, gap.unwrap_or_default());
        }
    }

    fn found(&mut self, serial: Serial, receipt: Receipt, began: Tick) {
        self.note(serial, |record| record.search.saw_listed(began));
        self.accept(serial, receipt, KnownBy::Search);
    }

    fn read_again(&mut self, serial: Serial, candidates: Vec<Receipt>, began: Tick) {
        let id = self.ledger.get(serial).and_then(Record::order_id).map(str::to_owned);
        if let Some(listed) = candidates.into_iter().find(|it| id.is_some() && it.order_id == id) {
            self.note(serial, |record| record.search.saw_listed(began));
            self.refresh(serial, listed);
        }
        let mut beside = None;
        self.note(serial, |it| beside = it.search.sent_beside.take_if(|(_, at)| *at <= began));
        let Some(((order, _), resting)) = beside.zip(id) else { return };
        let was_turned_down = self.ledger.find(&order.id).is_some_and(|(_, it)| !it.may_be_live());
        match self.ledger.get(serial).is_some_and(Record::is_resting) {
            true if was_turned_down => {}
            true => self.emit(Effect::Notify(Topic::StillResting { order: *order, resting })),
            false => self.announce_late_fill(serial, &order.id),
        }
    }

    /// The broker refuses a repeated id, so an order whose id was taken was never placed.
    fn id_is_anothers(&mut self, serial: Serial, fault: mamori_model::Fault) {
        let Some(record) = self.ledger.get(serial).filter(|it| it.flights.running == 0) else {
            return;
        };
        let fault = match &record.state {
            OrderState::Unknown(own) if record.id_was_taken() => own.clone(),
            _ => fault,
        };
        let awaited = record.reply == Reply::Awaited;
        if self.transition(serial, OrderState::Failed(fault)) && !awaited {
            self.report_failure(serial);
        }
    }

    fn found_nothing(&mut self, serial: Serial, began: Tick, gap: Duration) {
        let Some(record) = self.ledger.get(serial) else { return };
        let (fruitless, now) = (record.search.fruitless + gap, self.now.tick);
        let unknown = matches!(record.state, OrderState::Unknown(_)) && record.flights.running == 0;
        let counts = unknown && record.flights.failed <= Some(began);
        let hold_ends =
            record.holds() && record.listed_by(&self.rules).is_some_and(|by| began >= by);
        let lapses = counts && self.has_lapsed(record, fruitless);
        self.note(serial, |record| {
            record.search.found_nothing = Some(began);
            if counts {
                record.search.fruitless = fruitless;
                record.search.last_fruitless = Some(now);
            }
        });
        if hold_ends {
            self.end_hold(serial);
        }
        if lapses {
            self.lapse(serial);
        }
    }

    /// If no retry is waiting to be sent, nobody but a person will close the position.
    fn end_hold(&mut self, serial: Serial) {
        self.change(serial, |record| record.marks.hold_over = true);
        let Some(record) = self.ledger.get(serial) else { return };
        let retried = self.requests.values().any(|request| {
            let trying = request.own_record() != Some(serial) || request.is_trying();
            let replaces = request.held_by.as_ref() == Some(&record.id)
                && record.may_belong_to(&request.write.caller.service)
                && covers(request.intent(), &record.intent);
            !request.abandoned
                && (replaces || (trying && self.wish_of(request) == Some(&record.wish)))
        });
        let replaced = record.search.replaced
            || self.ledger.of_wish(&record.wish).any(|(other, it)| other > serial && it.stands());
        let wanted = matches!(record.reply, Reply::Awaited | Reply::Owed(_))
            && record.debt().is_none_or(|debt| debt.seen.is_none());
        let closes =
            record.exit && record.intent.action == Action::Place && record.state.is_pending();
        if closes && wanted && !retried && !replaced {
            let (order, service) = (record.note(&self.rules.broker), record.service.clone());
            if !record.marks.alerted {
                self.emit(Effect::Affected(service, mamori_model::event::Harm::OrderUnknown));
                self.change(serial, |record| record.marks.alerted = true);
            }
            self.emit(Effect::Notify(Topic::ExitNotFound { order }));
        }
    }

    fn lapse(&mut self, serial: Serial) {
        self.declare_unknown(serial);
        let Some(record) = self.ledger.get(serial).cloned() else { return };
        if self.transition(serial, OrderState::Lapsed) && record.reply != Reply::Given {
            self.resolved(&record, Resolution::Lapsed);
        }
    }

    fn has_lapsed(&self, record: &Record, fruitless: Duration) -> bool {
        match self.rules.lapse() {
            Lapse::After(limit) => fruitless >= limit,
            Lapse::NextTradingDay => {
                let market = &self.rules.capabilities.market;
                let today = market.trading_day(self.now.wall);
                let begun = today <= market.timezone.to_datetime(self.now.wall).date();
                fruitless >= SHORTEST_LAPSE && today > record.day && begun
            }
        }
    }
}
