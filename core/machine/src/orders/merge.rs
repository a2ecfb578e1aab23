//! Records that come from the store: an earlier run's, and other daemons'.
//!
//! Two copies of a record are joined, and a join never takes anything back. So it does not matter
//! in which order daemons' changes arrive, and a lost compare-and-swap is simply joined and retried.

use mamori_model::{Cause, Fault};

use super::ledger::Tag;
use super::record::{Debt, Record, Reply};
use super::wish::is_identical_but_for_id;
use super::{OrderState, Orders, Serial, StoredOrder, Tick};

impl Orders {
    pub(super) fn on_stored(&mut self, mut orders: Vec<StoredOrder>) {
        orders.sort_by_key(|order| order.columns().at);
        for stored in orders {
            let (serial, _) = self.merge(stored);
            self.share_answer(serial);
            self.join_wishes_of_key(serial);
        }
    }

    /// A retry that went while the store was down did not know of its key's first try. The two are
    /// one wish, and the earlier one's name is kept so that all daemons agree.
    fn join_wishes_of_key(&mut self, serial: Serial) {
        let Some(stored) = self.ledger.get(serial).filter(|it| it.may_be_live()) else { return };
        let Some(key) = stored.key.clone() else { return };
        // One that is being claimed has not been sent, and its claim will meet the other.
        let is_claimed = |serial| !self.requests.values().any(|it| it.is_claiming(serial));
        let twin = self.ledger.tagged(Tag::Key(key)).find(|&(other, it)| {
            it.wish != stored.wish
                && it.may_be_live()
                && it.may_belong_to(&stored.service)
                && is_identical_but_for_id(&it.intent, &stored.intent)
                && is_claimed(other)
                && is_claimed(serial)
        });
        let Some((_, twin)) = twin else { return };
        let mut wishes = [twin.wish.clone(), stored.wish.clone()];
        wishes.sort();
        let [wish, later] = wishes;
        let tries = |orders: &Self, wish: &str, is_wanted: fn(&Record) -> bool| {
            let wanted = orders.ledger.of_wish(wish).filter(|(_, it)| is_wanted(it));
            Vec::from_iter(wanted.map(|(serial, _)| serial))
        };
        for renamed in tries(self, &later, |_| true) {
            self.change(renamed, |record| record.wish.clone_from(&wish));
        }
        for accepted in tries(self, &wish, |it| it.receipt().is_some()) {
            self.fold_same_id(accepted, false);
        }
        if !tries(self, &wish, |it| it.receipt().is_some() && it.reply == Reply::Given).is_empty() {
            for owed in tries(self, &wish, |it| it.debt().is_some()) {
                self.change(owed, |record| record.set_reply(Reply::Given));
            }
        }
    }

    /// Without their store, two daemons can each have a record of one order. If one has given it to
    /// its bot, the other owes it no longer.
    fn share_answer(&mut self, serial: Serial) {
        let Some(id) = self.ledger.get(serial).and_then(Record::order_id) else { return };
        let of_order = |is_wanted: fn(&Record) -> bool| {
            let tag = Tag::Order(id.to_owned());
            self.ledger.select(tag, |it| it.order_id() == Some(id) && is_wanted(it))
        };
        if !of_order(|it| it.reply == Reply::Given).is_empty() {
            for owed in of_order(|it| it.debt().is_some()) {
                self.change(owed, |record| record.set_reply(Reply::Given));
            }
        }
    }

    pub(super) fn on_conflict(&mut self, ours: StoredOrder, theirs: StoredOrder) {
        let revision = theirs.columns().revision;
        self.merge(ours);
        let (serial, agreed) = self.merge(theirs);
        if !agreed {
            self.note(serial, |record| record.revision = revision);
            self.change(serial, |_| ());
        }
    }

    /// Takes in a stored record, and says whether memory now has nothing that it lacks.
    fn merge(&mut self, stored: StoredOrder) -> (Serial, bool) {
        let mut theirs = stored.clone().into_record(self.now);
        if let Some(since) = self.caught_up.filter(|_| theirs.state.is_pending()) {
            date_between(&mut theirs, since.tick, self.now.tick);
        }
        theirs.news_since = self.caught_up;
        let Some((serial, _)) = self.ledger.find(&theirs.id) else {
            // An open record of ours that only the store knows is left from an earlier run.
            let left_over = theirs.open && self.rules.is_ours(&theirs.daemon);
            let serial = self.enter(theirs);
            self.outdate_copies(serial);
            if left_over {
                self.inherit(serial);
            }
            return (serial, true);
        };
        let (rules, mut agreed) = (self.rules.clone(), false);
        self.note(serial, |ours| {
            let revision = std::mem::replace(&mut ours.revision, theirs.revision);
            join(ours, theirs);
            agreed = StoredOrder::of(ours, &rules.broker).is_stored_as(&stored);
            // Otherwise a save of ours is on its way, and must still be refused.
            if !agreed {
                ours.revision = revision;
            }
        });
        self.revise_book(serial);
        (serial, agreed)
    }

    pub(super) fn on_owner_died(&mut self, daemon: &str) {
        if !self.rules.is_ours(daemon) {
            let theirs = self.ledger.select(Tag::Daemon(daemon.to_owned()), |_| true);
            theirs.into_iter().for_each(|serial| self.inherit(serial));
        }
    }

    /// Answers for a record whose daemon died: its caller is gone, and its send may have arrived.
    fn inherit(&mut self, serial: Serial) {
        let Some(record) = self.ledger.get(serial) else { return };
        let (daemon, now) = (self.rules.daemon.clone(), self.now);
        let sending = record.state == OrderState::Sending;
        if record.reply == Reply::Awaited || !self.rules.is_ours(&record.daemon) {
            self.change(serial, |record| {
                record.daemon = daemon;
                // The answer may have left just before the end.
                let debt = Reply::Owed(Debt { maybe_seen: true, ..Debt::new(now) });
                let reply =
                    if record.reply == Reply::Awaited { debt } else { record.reply.clone() };
                record.set_reply(reply);
            });
        }
        if sending {
            self.note(serial, |record| record.search.sent_by_timer = Some(now.tick));
            let why = "mamori stopped while it was being sent";
            self.doubt(serial, Fault::maybe_accepted(Cause::Disconnected, why));
        }
    }
}

/// Another machine's clock may differ from ours, and must not end a hold early or mislead a search.
/// What is news in a record happened after `since`, whatever that clock said. A search then starts
/// from the earliest time that it can have been, and a hold from the latest.
fn date_between(record: &mut Record, since: Tick, now: Tick) {
    let latest = |dated: Tick| if dated < since { now } else { dated };
    record.at.tick = record.at.tick.max(since);
    record.since.tick = latest(record.since.tick);
    record.change_debt(|debt| debt.since.tick = latest(debt.since.tick));
    record.search.sent_by_timer = Some(record.at.tick);
}

fn join(ours: &mut Record, theirs: Record) {
    if theirs.state.certainty() > ours.state.certainty() {
        ours.state = theirs.state;
        ours.since = theirs.since;
        ours.news_since = theirs.news_since;
    }
    let finality = |reply: &Reply| match reply {
        Reply::Awaited | Reply::Owed(_) => 0,
        Reply::Dropped => 1,
        Reply::Given => 2,
    };
    let later =
        (finality(&theirs.reply), theirs.handovers) >= (finality(&ours.reply), ours.handovers);
    match (&mut ours.reply, theirs.reply) {
        (Reply::Owed(ours), Reply::Owed(theirs)) => {
            let by_wall = |moment: &super::Moment| moment.wall;
            ours.since = std::cmp::max_by_key(theirs.since, ours.since, by_wall);
            ours.refused = theirs.refused.into_iter().chain(ours.refused).max_by_key(by_wall);
            ours.seen = ours.seen.into_iter().chain(theirs.seen).min_by_key(by_wall);
            ours.maybe_seen |= theirs.maybe_seen;
        }
        (reply, newer) if later => {
            *reply = newer;
            ours.news_since = theirs.news_since;
        }
        _ => {}
    }
    if later {
        ours.daemon = theirs.daemon;
    }
    ours.wish = theirs.wish.min(std::mem::take(&mut ours.wish));
    ours.handovers = ours.handovers.max(theirs.handovers);
    ours.marks = ours.marks.join(theirs.marks);
    ours.exit |= theirs.exit;
    ours.capped &= theirs.capped;
    ours.opposes_until = ours.opposes_until.max(theirs.opposes_until);
    ours.alias = ours.alias.take().and(theirs.alias);
    ours.sent =
        *ours.sent.start().min(theirs.sent.start())..=*ours.sent.end().max(theirs.sent.end());
    // Only a record with nothing left to wait for is closed by another's word.
    let settled =
        finality(&ours.reply) > 0 && !ours.state.is_pending() && ours.flights.running == 0;
    ours.open = !settled || (ours.open && theirs.open);
}
